//! The flags that `prompt` and `chat` share, and how they open a session.

use std::path::PathBuf;

use acp_core::client::{Client, Session};
use acp_core::types::NewSessionRequest;
use acp_workspace::{Disk, Processes};
use anyhow::{Context, Result};

use super::Conversation;
use super::settings::{self, Which};
use crate::agent::{self, Agent, sessions};
use crate::ask::{Policy, User};
use crate::inputs::mcp_config;
use crate::show::{Display, ShownTerminals, json};
use crate::supervisor::Progress;
use crate::target::{self, Place};
use crate::terminal;

#[derive(clap::Args)]
#[group(id = "conversation")]
pub(crate) struct Options {
    #[command(flatten)]
    place: Place,
    /// A further folder of the session; may be repeated
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// Send this file with the first prompt; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Give the agent the MCP servers in this JSON file's `mcpServers`; may be repeated
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    /// How to answer permission requests [default: ask on a terminal, else deny]
    #[arg(long, value_name = "POLICY")]
    pub(crate) permissions: Option<Policy>,
    /// Offer the agent no files and no terminals
    #[arg(long)]
    no_files: bool,
    /// With --url, offer this machine's files and terminals to the remote agent
    #[arg(long, conflicts_with_all = ["no_files", "agent_cwd"])]
    share_workspace: bool,
    /// Continue this stored session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Continue the folder's latest session
    #[arg(long = "continue", conflicts_with = "session")]
    continues: bool,
    /// Switch to this mode first
    #[arg(long, value_name = "ID")]
    mode: Option<String>,
    /// Switch to this model first
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// Set an option first; may be repeated
    #[arg(long, value_name = "ID=VALUE", value_parser = settings::assignment)]
    config: Vec<(String, String)>,
    /// Print every event to stdout as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    agent: agent::Options,
}

impl Options {
    pub(crate) async fn open<'a>(
        &self,
        user: &'a User,
        progress: &'a Progress,
    ) -> Result<Conversation<'a>> {
        let policy = self.permissions.unwrap_or(if terminal::is_attended() {
            Policy::Ask
        } else {
            Policy::Deny
        });
        let setup = self.setup()?;
        let agent = self
            .agent
            .connect(self.client(policy, user), self.place.cwd.as_deref(), user, progress)
            .await?;
        let is_here = self.is_on_this_machine() || self.share_workspace;
        let attach = |file| super::attachment(&agent, file, is_here);
        let attachments = self.attach.iter().map(|file| attach(file)).collect::<Result<_>>()?;

        let session = self.open_session(&agent, setup, user).await?;
        let hello = agent.connection.hello();
        let capabilities = &hello.agent_capabilities;
        if self.json {
            user.console.print_json(&json::session(hello, &session)?);
        } else if capabilities.load_session || capabilities.session_capabilities.resume.is_some() {
            user.console.note(&format!("[session] {}", session.id()));
        }
        self.configure(&session, policy, user).await?;
        let mut conversation = Conversation {
            display: Display::new(&user.console, session.id(), self.json, self.agent.verbose),
            agent,
            session,
            user,
            progress,
            policy,
            is_json: self.json,
            sees_files: is_here,
            attachments,
            commands: Vec::new(),
            watch: Default::default(),
        };
        if conversation.session.has_joined_turn() {
            conversation.follow_joined_turn().await?;
        }
        Ok(conversation)
    }

    fn is_on_this_machine(&self) -> bool {
        self.agent.target.is_program() && self.place.agent_cwd.is_none()
    }

    fn client(&self, policy: Policy, user: &User) -> Client {
        let client = agent::client();
        if self.no_files || !(self.is_on_this_machine() || self.share_workspace) {
            return client;
        }
        let client = client.read_files(Disk::new());
        match policy {
            Policy::Deny => client,
            _ if self.agent.verbose => {
                client.write_files(Disk::new()).terminals(ShownTerminals(user.console.clone()))
            }
            _ => client.write_files(Disk::new()).terminals(Processes),
        }
    }

    fn setup(&self) -> Result<NewSessionRequest> {
        let must_be_here = self.is_on_this_machine() || self.share_workspace;
        let mut setup = NewSessionRequest::from(self.place.session_folder(must_be_here)?);
        for folder in &self.add_dir {
            setup.additional_directories.push(match self.place.agent_cwd {
                Some(_) => folder.clone(),
                None => target::folder("--add-dir", folder, must_be_here)?,
            });
        }
        for file in &self.mcp_config {
            let servers =
                mcp_config::servers(file, self.is_on_this_machine().then_some(&setup.cwd))?;
            setup.mcp_servers.extend(servers);
        }
        Ok(setup)
    }

    async fn open_session(
        &self,
        agent: &Agent,
        setup: NewSessionRequest,
        user: &User,
    ) -> Result<Session> {
        let id = match &self.session {
            Some(id) => id.as_str().into(),
            None if self.continues => {
                let latest =
                    sessions::newest_first(agent, &setup.cwd, user).await?.into_iter().next();
                latest
                    .with_context(|| {
                        format!("there is no session in {} to continue", setup.cwd.display())
                    })?
                    .session_id
            }
            None => {
                let opening = user
                    .waiting_for("the answer to session/new", agent.connection.new_session(setup));
                return opening.await.context("cannot start a session");
            }
        };
        let opening =
            user.waiting_for("the session to open", agent.connection.continue_session(id, setup));
        opening.await.context("cannot continue the session")
    }

    async fn configure(&self, session: &Session, policy: Policy, user: &User) -> Result<()> {
        match &self.mode {
            Some(mode) => settings::choose(session, Which::Mode, mode, user).await?,
            None if policy != Policy::Allow => settings::enter_asking_mode(session, user).await?,
            None => {}
        }
        // Before the options, which may depend on it.
        if let Some(model) = &self.model {
            settings::choose(session, Which::Model, model, user).await?;
        }
        for (id, value) in &self.config {
            settings::choose(session, Which::Option(id), value, user).await?;
        }
        Ok(())
    }
}

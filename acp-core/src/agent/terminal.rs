//! Commands that run in a terminal: the client's, or under version 2 the agent's own.

use std::path::PathBuf;
use std::pin::pin;

use acp_types::*;
use futures_util::FutureExt;
use futures_util::future::{Either, select};

use super::branch::Branch;
use super::local_terminal::LocalTerminal;
use super::machine::{ConnectionId, Session};
use super::shared::AwaitedAnswer;
use super::shown_terminals::Release;
use super::tool_effect;
use super::turn::{Turn, parse_reply};
use crate::error::{Error, Result};
use crate::sync::{lock, until};
use crate::terminals::exit_response;

/// A command for [`Turn::terminal`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Command(CreateTerminalRequest);

impl Command {
    /// Runs `program` in the session's `cwd`.
    pub fn new(program: impl Into<String>) -> Self {
        Self(CreateTerminalRequest::new("", program))
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.args.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Adds an environment variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.env.push(EnvVariable::new(name, value));
        self
    }

    /// Starts in `folder`. A relative one starts at the session's `cwd`.
    pub fn cwd(self, folder: impl Into<PathBuf>) -> Self {
        Self(self.0.with_cwd(folder))
    }

    /// Has the client keep the last `bytes` of output, in place of
    /// [`Limits::terminal_output_bytes`](crate::Limits::terminal_output_bytes).
    pub fn output_limit(self, bytes: u64) -> Self {
        Self(self.0.with_output_byte_limit(bytes))
    }
}

impl Turn {
    /// Starts `command` in a terminal of the client's, and returns without waiting for it.
    ///
    /// A client of version 2 has none. The command then runs in one of the server's `local_terminals`,
    /// starting within the session's folders, and the client is shown its output and can stop it.
    pub async fn terminal(&self, command: Command) -> Result<Terminal> {
        let Command(mut request) = command;
        request.session_id = self.session_id().clone();
        request.cwd = Some(self.session().roots().resolve(request.cwd.unwrap_or_default()));
        request.output_byte_limit.get_or_insert(self.limits().terminal_output_bytes as u64);
        tool_effect::note_further_work();
        if self.session().attachment.client().conduct().has_agent_terminals {
            let started =
                until(self.stopped(), Box::pin(LocalTerminal::start(self, request))).await;
            let (id, local, branch) = self.session().yielding(started).await?;
            self.shown_terminals().note_created(id.clone(), Some(local.clone()));
            return Ok(Terminal {
                turn: self.clone(),
                id,
                host: Host::Agent { local, _branch: branch },
                branch: None,
            });
        }
        let mut host = None;
        let note_host = |machine: &Session| {
            host = machine.owner().map(|(attachment, _)| attachment.client().connection());
            Ok(())
        };
        let created = self.call_after(note_host, CreateTerminalRequest::METHOD, request);
        let CreateTerminalResponse { terminal_id: id, .. } = created.await?;
        self.shown_terminals().note_created(id.clone(), None);
        Ok(Terminal { turn: self.clone(), id, host: Host::Client(host), branch: None })
    }

    /// Releases the terminals whose handles have outlived the handler.
    pub(super) fn release_terminals(&self) {
        let all = self.shared.terminals.get().map(|shown| lock(shown).ids());
        all.into_iter().flatten().for_each(|id| self.release_terminal(id));
    }

    /// The request for the last output goes right ahead of the release, which does not wait for it.
    fn release_terminal(&self, id: TerminalId) {
        let Some(release) = self.shown_terminals().begin_release(&id) else { return };
        let (session, ticket) = (&self.session().shared, self.shared.ticket);
        let wants_output = matches!(release, Release::Shown { lacks_output: true, .. });
        // Taken first, so that the turn cannot end between the release and the task.
        let hold = self.hold();
        let answer = session.ask_client_now(|machine| machine.release_terminal(&id, wants_output));
        let Release::Shown { done, local, .. } = release else { return };
        drop(self.run_to_its_end(async move {
            let output = match local {
                Some(local) => local.kill().then(|_| local.output()).await.ok().map(|it| it.output),
                None => hold.last_output(answer).await,
            };
            let mut shown = hold.shown_terminals();
            // Still under this lock, so that a later update of the call is also recorded later.
            for update in shown.finish_release(&id, output) {
                hold.session().shared.with(|machine| machine.record(ticket, &update));
            }
            drop((shown, done));
            Ok(())
        }));
    }

    /// A turn that has stopped waits only briefly for this.
    async fn last_output(&self, answer: Option<AwaitedAnswer>) -> Option<String> {
        let too_late = async {
            self.stopped().await;
            self.runtime().sleep(self.limits().terminal_release).await;
        };
        match select(pin!(answer?.receive()), pin!(too_late)).await {
            Either::Left((answer, _)) => {
                answer.and_then(parse_reply).ok().map(|it: TerminalOutputResponse| it.output)
            }
            Either::Right(_) => None,
        }
    }
}

/// A running or finished command. It is killed and released when this is dropped, and at the latest
/// when the turn ends.
#[derive(Debug)]
#[must_use = "dropping a terminal kills its command"]
pub struct Terminal {
    turn: Turn,
    id: TerminalId,
    host: Host,
    /// What `turn` is, once the terminal is in the background.
    branch: Option<Branch>,
}

/// Where a command runs.
#[derive(Debug)]
enum Host {
    /// With the connection that it was created on.
    Client(Option<ConnectionId>),
    Agent {
        local: LocalTerminal,
        _branch: Branch,
    },
}

impl Terminal {
    /// The id that the client knows it by.
    pub fn id(&self) -> &TerminalId {
        &self.id
    }

    /// The output so far, with the exit status once there is one.
    pub async fn output(&self) -> Result<TerminalOutputResponse> {
        let had_exited = self.turn.shown_terminals().has_exited(&self.id);
        let response = match &self.host {
            Host::Client(host) => {
                self.call(*host, TerminalOutputRequest::new(self.turn.session_id(), &self.id))
                    .await?
            }
            Host::Agent { local, .. } => self.while_running(local.output()).await?,
        };
        let is_complete = had_exited || response.exit_status.is_some();
        self.turn.shown_terminals().note_output(&self.id, &response.output, is_complete);
        Ok(response)
    }

    /// Waits for the command to end, with no deadline.
    pub async fn wait(&self) -> Result<WaitForTerminalExitResponse> {
        let response = match &self.host {
            Host::Client(host) => {
                self.call(*host, WaitForTerminalExitRequest::new(self.turn.session_id(), &self.id))
                    .await?
            }
            Host::Agent { local, .. } => exit_response(self.while_running(local.wait()).await?),
        };
        self.turn.shown_terminals().note_exit(&self.id);
        Ok(response)
    }

    /// Lets the command outlive its turn. It then runs until this is dropped, and at the latest until the
    /// session is closed or changes hands.
    ///
    /// # Errors
    ///
    /// If the turn is over.
    pub fn put_in_background(&mut self) -> Result<()> {
        let branch = self.turn.branch_off(|machine, branch| match &self.host {
            Host::Client(_) => machine.move_terminal(&self.id, branch),
            Host::Agent { local, .. } => machine.release_dependent(local.branch()),
        })?;
        *branch.turn().shown_terminals() = self.turn.shown_terminals().split_off(&self.id);
        (self.turn, self.branch) = (branch.turn().clone(), Some(branch));
        Ok(())
    }

    /// Ends the command. Its output stays readable.
    pub async fn kill(&self) -> Result<()> {
        match &self.host {
            Host::Client(host) => self
                .call(*host, KillTerminalRequest::new(self.turn.session_id(), &self.id))
                .await
                .map(drop),
            Host::Agent { local, .. } => self.while_running(local.kill()).await,
        }
    }

    async fn while_running<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.turn.session().yielding(until(self.turn.stopped(), work).await).await
    }

    async fn call<R: Request>(&self, host: Option<ConnectionId>, params: R) -> Result<R::Response> {
        let (ticket, id) = (self.turn.shared.ticket, &self.id);
        let is_there = move |machine: &Session| {
            if machine.host_of(id) != host && machine.is_wanted(ticket) {
                return Err(Error::disconnected("the terminal has gone with its client"));
            }
            Ok(())
        };
        self.turn.call_after(is_there, R::METHOD, params).await
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let host = self.turn.session().shared.read(|machine| machine.host_of(&self.id));
        if host.is_none() || matches!(self.host, Host::Client(own) if own == host) {
            self.turn.release_terminal(self.id.clone());
        }
    }
}

//! The agent: what it advertises, and how each of its sessions gets one of the backend's.

use acp_core::agent::{Agent, AgentServer, OpenKind, SessionHandle, Setup, Turn};
use acp_core::client::{self, Client, Connection};
use acp_core::types::*;
use acp_core::{Error, ErrorKind, Result, async_trait};
use tokio::task::JoinHandle;

use crate::front::{Front, add_to_answer};
use crate::link::Link;

/// It takes all that the backend can say, since the library gives each editor what that can show. It
/// offers no files or terminals, so the backend uses its own.
pub(crate) fn client(front: &Front) -> Client {
    Client::new("adapter-agent", "0.1.0")
        .boolean_options()
        .forms()
        .url_elicitation()
        .notices()
        .compaction()
        .plans_by_id()
        .subagents()
        .extensions(front.to_clients())
}

/// It lacks only a store.
pub(crate) fn server(backend: &Connection, front: &Front) -> Result<AgentServer> {
    tokio::spawn(front.clone().listen(backend.listen()?));
    let adapter = Adapter { backend: backend.clone(), front: front.clone() };
    Ok(AgentServer::new("adapter-agent", "0.1.0", adapter)
        .unlisted_values()
        .login(front.login(backend))
        .extensions(front.to_backend(backend))
        .edit_hello(|ours| advertise(ours, backend.hello())))
}

/// Loading, listing and the like are the store's, whatever the backend can do.
fn advertise(hello: &mut InitializeResponse, backend: &InitializeResponse) {
    hello.meta.clone_from(&backend.meta);
    let (ours, theirs) = (&mut hello.agent_capabilities, backend.agent_capabilities.clone());
    (ours.prompt_capabilities, ours.meta) = (theirs.prompt_capabilities, theirs.meta);
    ours.mcp_capabilities.http = theirs.mcp_capabilities.http;
    ours.mcp_capabilities.sse = theirs.mcp_capabilities.sse;
    let (ours, theirs) = (&mut ours.session_capabilities, theirs.session_capabilities);
    ours.additional_directories = theirs.additional_directories;
    (ours.system_prompt, ours.fork) = (theirs.system_prompt, theirs.fork);
}

struct Adapter {
    backend: Connection,
    front: Front,
}

struct Adapted {
    link: Link,
    relay: JoinHandle<()>,
    was_prompted: bool,
}

#[async_trait]
impl Agent for Adapter {
    type Session = Adapted;

    async fn open(&self, setup: &Setup) -> Result<Adapted> {
        let _serving = self.front.note_request();
        let (session, was_prompted) = (setup.session(), !setup.remembered::<bool>()?.is_empty());
        let backend = self.open_backend(setup, was_prompted).await?;
        if matches!(setup.kind(), OpenKind::New | OpenKind::Fork) {
            // A backend that counts from 1 after each start may give an id that is stored already.
            setup.set_id(backend.id()).await.ok();
        }
        if let Some(answer) = backend.opening_answer() {
            add_to_answer(answer.meta.clone(), &answer.unknown);
        }
        let link = Link::new(session.clone(), backend.handle(), self.backend.clone());
        link.share_settings().await?;
        let relay = tokio::spawn(link.clone().relay(backend));
        self.front.add(&link);
        Ok(Adapted { link, relay, was_prompted })
    }

    async fn prompt(&self, session: &mut Adapted, turn: &Turn) -> Result<StopReason> {
        if !session.was_prompted {
            // Unlike what `save` returns, this is stored even if the turn ends in a crash.
            turn.session().remember(&true).await?;
            session.was_prompted = true;
        }
        // A cancel drops this future at once. The task's hold delays the answer until the backend's.
        let running = tokio::spawn(session.link.clone().run_turn(turn.hold()));
        running.await.map_err(Error::from_source)?
    }

    fn save(&self, session: &Adapted) -> Result<Option<Json>> {
        Ok(Some(Json::new(session.link.backend.id())?))
    }

    async fn configured(
        &self,
        session: &SessionHandle,
        option: &SessionConfigId,
        value: &SessionConfigValue,
    ) -> Result<()> {
        self.front.link(session.id())?.configure(option, value).await.map_err(Error::into_own)
    }

    async fn cancelled(&self, session: &SessionHandle, cancel: &CancelNotification) {
        self.front.link(session.id()).iter().for_each(|link| link.cancel(cancel.clone()));
    }

    async fn close(&self, Adapted { link, relay, .. }: Adapted) {
        self.front.remove(&link);
        link.close().await;
        relay.abort();
    }
}

impl Adapter {
    async fn open_backend(&self, setup: &Setup, was_prompted: bool) -> Result<client::Session> {
        let request = backend_request(setup).await?;
        let Some(id) = setup.saved::<SessionId>()? else {
            return self.backend.new_session(request).await;
        };
        let reopened = match setup.kind() {
            OpenKind::Fork => self.backend.fork_session(id, request.clone()).await,
            // The store has the history, so the backend's must not be relayed as news.
            _ => self.backend.continue_session(id, request.clone()).await,
        };
        match reopened {
            // Most engines keep a session only from its first prompt on.
            Err(_) if !was_prompted => self.backend.new_session(request).await,
            // After any other error the conversation may still be there, and must not be given up.
            Err(error)
                if matches!(error.meaning(), ErrorKind::NotFound | ErrorKind::Unsupported) =>
            {
                warn(setup, "The model no longer remembers this conversation", &error).await?;
                self.backend.new_session(request).await
            }
            reopened => reopened,
        }
    }
}

async fn backend_request(setup: &Setup) -> Result<NewSessionRequest> {
    let roots = setup.session().roots();
    let mut request = NewSessionRequest::new(&roots.cwd, []);
    request.additional_directories.clone_from(&roots.additional);
    (request.system_prompt, request.meta) = (setup.system_prompt().cloned(), setup.meta().cloned());
    for server in setup.each_mcp_server() {
        match server {
            Ok(server) => request.mcp_servers.push(server.clone()),
            Err(error) => warn(setup, "An MCP server is missing", &error).await?,
        }
    }
    Ok(request)
}

async fn warn(setup: &Setup, title: &str, cause: &Error) -> Result<()> {
    let notice = Notice::new(NoticeSeverity::Warning, title).with_description(cause.to_string());
    setup.session().update(notice).await
}

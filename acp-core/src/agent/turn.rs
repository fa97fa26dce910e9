//! The handle through which an agent takes its turn.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use acp_types::*;
use async_lock::Semaphore;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::machine::{Answer, Fence, Session, Ticket, Update};
use super::session::{Context, SessionHandle};
use super::shared::ready_value;
use super::shown_terminals::ShownTerminals;
use crate::error::{Error, Result};
use crate::extensions::check_own_name;
use crate::file_order::Queue;
use crate::limits::Limits;
use crate::runtime::{BoxFuture, Runtime};
use crate::sync::lock;

/// One prompt, and the means to answer it.
///
/// Clones are cheap and may go to other tasks. Once the turn is cancelled or answered, every clone
/// only gets errors, so nothing from it reaches the client or the next turn.
///
/// ```
/// use acp_core::agent::{Tool, Turn};
/// use acp_core::types::{StopReason, ToolKind};
///
/// async fn prompt(turn: Turn) -> acp_core::Result<StopReason> {
///     let path: String = turn.texts().collect();
///     turn.think("I had better look at it.").await?;
///
///     let tool = Tool::new(format!("Read {path}"), &path).kind(ToolKind::Read).location(&path);
///     match turn.run_tool(tool, |_| turn.files().read(&path)).await? {
///         Some(text) => turn.say(format!("It has {} lines.", text.lines().count())).await?,
///         None => turn.say("Then I will not.").await?,
///     }
///     Ok(StopReason::EndTurn)
/// }
/// ```
#[derive(Clone)]
pub struct Turn {
    pub(super) shared: Arc<SharedTurn>,
    /// That of registered work lasts longer than the handler's own.
    pub(super) fence: Fence,
}

pub(super) type Cleanup = Box<dyn FnOnce(Turn) -> BoxFuture<'static, Result<()>> + Send>;

pub(super) struct SharedTurn {
    session: SessionHandle,
    pub(super) ticket: Ticket,
    request: PromptRequest,
    /// The subagent that its requests name, in place of the session.
    subagent: Option<SessionId>,
    /// `None` once they have been taken to be run.
    pub(super) cleanups: Mutex<Option<Vec<Cleanup>>>,
    // Most turns need none of these.
    pub(super) terminals: OnceLock<Mutex<ShownTerminals>>,
    pub(super) threads: OnceLock<Arc<Semaphore>>,
    file_arrivals: OnceLock<Arc<Queue>>,
}

impl Turn {
    pub(super) fn new(
        session: SessionHandle,
        ticket: Ticket,
        request: PromptRequest,
        subagent: Option<SessionId>,
    ) -> Self {
        let shared = SharedTurn {
            session,
            ticket,
            request,
            subagent,
            cleanups: Mutex::new(Some(Vec::new())),
            terminals: OnceLock::new(),
            threads: OnceLock::new(),
            file_arrivals: OnceLock::new(),
        };
        Self { shared: Arc::new(shared), fence: Fence::Turn(ticket) }
    }

    /// The user's message. A resource link in it is only a link: nothing has fetched it.
    pub fn prompt(&self) -> &[ContentBlock] {
        &self.shared.request.prompt
    }

    /// The text blocks of the user's message.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.prompt().iter().filter_map(ContentBlock::as_text)
    }

    /// The prompt's `_meta`.
    pub fn meta(&self) -> Option<&Meta> {
        self.shared.request.meta.as_ref()
    }

    /// The session that the turn belongs to.
    pub fn session(&self) -> &SessionHandle {
        &self.shared.session
    }

    /// Sends a piece of the answer. It waits while the client is behind.
    ///
    /// # Errors
    ///
    /// If the turn is over, the text passes [`Limits::frame_bytes`], or the store has failed.
    pub async fn say(&self, text: impl AsRef<str>) -> Result<()> {
        let update = Update::Message(text.as_ref());
        self.session().send(|machine| machine.send(self.fence, update)).await
    }

    /// Sends a piece of the agent's reasoning, as [`say`](Self::say) does one of the answer.
    pub async fn think(&self, text: impl AsRef<str>) -> Result<()> {
        let update = Update::Thought(text.as_ref());
        self.session().send(|machine| machine.send(self.fence, update)).await
    }

    /// Sends any update, such as a [`Plan`], a [`Notice`] or a chunk with an image. A client that has not
    /// advertised an update gets a plainer form of it: a notice as a message, a compaction as a tool call.
    ///
    /// It also reports the tool calls of a backend that runs its own. Their ids must be unique in the
    /// session, and those still open when the turn ends are marked as failed. A diff that
    /// would not fit in a frame is cut down to its changed lines.
    pub async fn update(&self, update: impl Into<SessionUpdate>) -> Result<()> {
        self.update_in(Context::default(), update.into()).await
    }

    pub(super) async fn update_in(
        &self,
        context: Context<'_>,
        mut update: SessionUpdate,
    ) -> Result<()> {
        self.resolve_terminals(&mut update).await;
        self.session().send_update(self.fence, update, context).await
    }

    /// Waits for the next message that the user adds to this turn, if the server
    /// [accepts steering](super::AgentServer::steering). Dropping the future loses nothing.
    ///
    /// A message that is taken joins the history. One that is not by the end of the turn goes back to the
    /// client, to be sent as a prompt.
    pub async fn next_steering(&self) -> Result<Vec<ContentBlock>> {
        let (session, turn) = (self.session(), self.shared.ticket);
        session
            .yielding(session.shared.when_ready(|machine| machine.poll_steering(turn)).await)
            .await
    }

    /// As [`next_steering`](Self::next_steering), without waiting. This is for a look between two calls
    /// to a model.
    pub fn try_next_steering(&self) -> Option<Vec<ContentBlock>> {
        let taken = self.session().shared.with(|machine| machine.poll_steering(self.shared.ticket));
        ready_value(taken)?.ok()
    }

    /// For a backend that reports the whole text so far, rather than what is new.
    pub fn growing_text(&self) -> GrowingText {
        GrowingText { turn: self.clone(), sent: String::new() }
    }

    /// Sends a custom request, whose name starts with `_`. It is cancelled with the turn.
    pub async fn request<R: Request>(&self, params: R) -> Result<R::Response> {
        // The user's `Serialize` runs here, and not under the session's lock.
        let params = check_own_name(R::METHOD).and_then(|()| Ok(Json::new(&params)?));
        let params = self.session().yielding(params).await?;
        self.call_after(|_| Ok(()), R::METHOD, params).await
    }

    /// Sets the `_meta` of the turn's response.
    pub fn set_response_meta(&self, meta: Meta) {
        self.edit_response(|response| response.meta = Some(meta));
    }

    /// Adds the tokens that the turn has used to its response. The protocol has not made this stable.
    pub fn set_usage(&self, usage: Usage) {
        self.edit_response(|response| response.usage = Some(Box::new(usage)));
    }

    /// Makes `response` the turn's, as for relaying a backend's. Only its stop reason is left out, which
    /// is what the handler returns, or `cancelled`.
    pub fn set_response(&self, response: PromptResponse) {
        self.edit_response(|own| *own = response);
    }

    fn edit_response(&self, edit: impl FnOnce(&mut PromptResponse)) {
        self.session().shared.with(|machine| machine.response_mut(self.shared.ticket).map(edit));
    }

    /// The session that the turn's requests name.
    pub(super) fn session_id(&self) -> &SessionId {
        self.shared.subagent.as_ref().unwrap_or(self.session().id())
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.session().connection.driver.limits
    }

    pub(super) fn runtime(&self) -> &dyn Runtime {
        &*self.session().shared.runtime
    }

    pub(super) fn shown_terminals(&self) -> MutexGuard<'_, ShownTerminals> {
        lock(self.shared.terminals.get_or_init(Mutex::default))
    }

    /// Keeps the turn's changes to files in the order in which they were asked for.
    pub(super) fn file_arrivals(&self) -> &Arc<Queue> {
        self.shared.file_arrivals.get_or_init(Arc::default)
    }

    /// Notes which terminals `update` shows, and puts their output in place of those that are gone.
    pub(super) async fn resolve_terminals(&self, update: &mut SessionUpdate) {
        if let Some(shown) = self.shared.terminals.get() {
            let releasing = lock(shown).releasing(update);
            releasing.await;
            lock(shown).note_update(update);
        }
    }

    pub(super) fn call<R: Request>(&self, params: R) -> impl Future<Output = Result<R::Response>> {
        self.call_after(|_| Ok(()), R::METHOD, params)
    }

    /// Makes a call in one step with a `look` at the session, which may forbid it.
    pub(super) async fn call_after<T: DeserializeOwned>(
        &self,
        mut look: impl FnMut(&Session) -> Result<()>,
        method: &str,
        params: impl Serialize,
    ) -> Result<T> {
        let (session, turn) = (self.session(), self.shared.ticket);
        let answer = session.shared.ask_client(move |machine| {
            look(machine)?;
            machine.call(turn, method, &params)
        });
        session.yielding(answer.await.and_then(parse_reply)).await
    }
}

pub(super) fn parse_reply<T: DeserializeOwned>(answer: Answer) -> Result<T> {
    match answer {
        Answer::Reply(reply) => reply.parse(),
        _ => Err(mismatched_answer()),
    }
}

pub(super) fn mismatched_answer() -> Error {
    Error::other("a request was answered as one of another kind")
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("session", self.session().id()).finish_non_exhaustive()
    }
}

/// Turns snapshots of a message into chunks. From [`Turn::growing_text`].
#[derive(Debug)]
pub struct GrowingText {
    turn: Turn,
    sent: String,
}

impl GrowingText {
    /// Sends what `text` adds to all that was sent before.
    ///
    /// A chunk cannot be taken back. So if `text` contradicts what was sent, as after a backend's
    /// retry, this fails and sends nothing. A retry that repeats the same words does no harm.
    pub async fn update(&mut self, text: &str) -> Result<()> {
        if self.sent.starts_with(text) {
            return Ok(());
        }
        let new = text
            .strip_prefix(&self.sent)
            .ok_or_else(|| Error::other("the backend rewrote text that was already sent"));
        let new = self.turn.session().yielding(new).await?;
        self.turn.say(new).await?;
        self.sent.push_str(new);
        Ok(())
    }
}

//! The handle through which an agent takes its turn.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use acp_types::*;

use super::SessionHandle;
use super::machine::plain_text::{self, Template};
use super::machine::{AgentMachine, Callback, CallbackKind, Fence, Update};
use super::shown_terminals::ShownTerminals;
use super::tool_effect::ToolEffect;
use super::work::Cleanup;
use crate::engine::{Link, lock};
use crate::extensions::check_own_name;
use crate::file_order::Queue;
use crate::{Error, Result, capabilities};

/// One prompt, and the means to answer it.
///
/// Clones are cheap and may go to other tasks. Once the turn is cancelled or answered, every clone
/// only gets errors, so nothing from it reaches the client or the next turn.
#[derive(Clone)]
pub struct Turn {
    pub(super) shared: Arc<Shared>,
    /// Whether this handle is registered work's, which may still speak while the turn settles.
    pub(super) has_last_words: bool,
}

pub(super) struct Shared {
    pub(super) session: SessionHandle,
    pub(super) number: u64,
    request: PromptRequest,
    /// `None` once they have been run.
    pub(super) cleanups: Mutex<Option<Vec<Cleanup>>>,
    pub(super) response_meta: Mutex<Option<Meta>>,
    /// The tools that have started and whose end has not been reported.
    pub(super) running_tools: Mutex<BTreeMap<ToolCallId, ToolEffect>>,
    pub(super) terminals: OnceLock<Mutex<ShownTerminals>>,
    file_arrivals: OnceLock<Arc<Queue>>,
}

impl Turn {
    pub(super) fn new(session: SessionHandle, number: u64, request: PromptRequest) -> Self {
        let shared = Shared {
            session,
            number,
            request,
            cleanups: Mutex::new(Some(Vec::new())),
            response_meta: Mutex::default(),
            running_tools: Mutex::default(),
            terminals: OnceLock::new(),
            file_arrivals: OnceLock::new(),
        };
        Self { shared: Arc::new(shared), has_last_words: false }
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
    pub fn say(&self, text: impl AsRef<str>) -> impl Future<Output = Result<()>> + Send {
        self.send_text(&plain_text::MESSAGE, text.as_ref())
    }

    /// Sends a piece of the agent's reasoning.
    pub fn think(&self, text: impl AsRef<str>) -> impl Future<Output = Result<()>> + Send {
        self.send_text(&plain_text::THOUGHT, text.as_ref())
    }

    /// Sends any update, such as a [`Plan`], a [`UsageUpdate`] or a chunk with an image.
    ///
    /// It also relays the tool calls of a backend that runs its own. Their ids must be unique in the
    /// session, and those still open when the turn ends are marked as failed. A diff that
    /// would not fit in a frame is cut down to its changed lines.
    pub async fn update(&self, update: impl Into<SessionUpdate>) -> Result<()> {
        let mut update = update.into();
        self.resolve_terminals(&mut update).await;
        self.session().update_under(self.fence(), update).await
    }

    /// For a backend that reports the whole text so far, rather than what is new.
    pub fn growing_text(&self) -> GrowingText {
        GrowingText { turn: self.clone(), sent: String::new() }
    }

    /// Sends a custom request, whose name starts with `_`. It is cancelled with the turn.
    pub async fn request<R: Request>(&self, params: R) -> Result<R::Response> {
        self.session().yielding(check_own_name(R::METHOD)).await?;
        self.call(CallbackKind::Patient, params).await
    }

    /// Sets the `_meta` of the turn's response.
    pub fn set_response_meta(&self, meta: Meta) {
        *lock(&self.shared.response_meta) = Some(meta);
    }

    pub(super) fn link(&self) -> &Link<AgentMachine> {
        &self.session().connection.link
    }

    pub(super) fn shown_terminals(&self) -> MutexGuard<'_, ShownTerminals> {
        lock(self.shared.terminals.get_or_init(Mutex::default))
    }

    /// Keeps the turn's changes to files in the order in which they were asked for.
    pub(super) fn file_arrivals(&self) -> &Arc<Queue> {
        self.shared.file_arrivals.get_or_init(Arc::default)
    }

    pub(super) fn fence(&self) -> Fence {
        if self.has_last_words {
            Fence::LastWords(self.shared.number)
        } else {
            Fence::Turn(self.shared.number)
        }
    }

    fn send_text<'a>(
        &'a self,
        template: &Template,
        text: &str,
    ) -> impl Future<Output = Result<()>> + Send + use<'a> {
        let session = self.session();
        session
            .send(self.fence(), Ok(Update::text(session.id(), template, text, session.is_stored())))
    }

    pub(super) async fn call<R: Request>(
        &self,
        kind: CallbackKind,
        params: R,
    ) -> Result<R::Response> {
        let (session, number) = (self.session().id(), self.shared.number);
        let answer = async {
            let client = &self.session().attachment.client.client_capabilities;
            if let Some(capability) =
                Method::from_name(R::METHOD).and_then(|it| capabilities::client_lacks(it, client))
            {
                return Err(Error::unsupported(capability));
            }
            let reply = self.link().call(
                self.link().encode_request(R::METHOD, params)?,
                |machine, waker, _| machine.poll_may_call(session, number, waker),
                |machine, id, frame, caller| {
                    machine.call(
                        id,
                        frame,
                        Callback::new(kind, caller, Some((session.clone(), number))),
                    )
                },
            );
            reply.await?.parse()
        };
        self.session().yielding(answer.await).await
    }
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

use std::fmt;

use acp_types::*;

use super::login::Callback;
use super::machine::{Fence, Session, Ticket};
use super::session::{Context, SessionHandle};
use super::shown_terminals;
use crate::error::{ErrorKind, Result};
use crate::history::entry::Entry;
use crate::peer::Principal;

/// For an agent whose backend already keeps its conversations, in place of a store.
///
/// The agent supplies the lookup and opts into each method. Ownership, limits and ordering stay
/// with the library. Modes and config values are not kept: set them in [`open`](super::Agent::open).
///
/// ```
/// use acp_core::agent::OwnHistory;
/// use acp_core::types::{SessionInfo, SessionUpdate};
///
/// let history = OwnHistory::new(async |_user, id| Ok(Some(SessionInfo::new(id, "/project"))))
///     .resume()
///     .load(async |replay| replay.send(SessionUpdate::UserMessageChunk("Hello".into())).await);
/// ```
pub struct OwnHistory {
    pub(super) find: Callback<SessionId, Option<SessionInfo>>,
    pub(super) resumes: bool,
    pub(super) replay: Option<Callback<Replay, ()>>,
    pub(super) list: Option<Callback<ListSessionsRequest, ListSessionsResponse>>,
    pub(super) delete: Option<Callback<SessionId, ()>>,
    pub(super) set_title: Option<Callback<SetSessionTitleRequest, String>>,
}

impl OwnHistory {
    /// `find` looks a session up. It must return `None` for one that is another principal's.
    pub fn new<F>(find: impl Fn(Principal, SessionId) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<SessionInfo>>> + Send + 'static,
    {
        let find: Callback<_, _> = Box::new(move |who, id| Box::pin(find(who, id)));
        Self { find, resumes: false, replay: None, list: None, delete: None, set_title: None }
    }

    /// Serves `session/resume`.
    #[must_use]
    pub fn resume(mut self) -> Self {
        self.resumes = true;
        self
    }

    /// Serves `session/load`. `replay` sends the whole conversation, the user's messages too.
    #[must_use]
    pub fn load<F>(mut self, replay: impl Fn(Replay) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.replay = Some(Box::new(move |_, out| Box::pin(replay(out))));
        self
    }

    /// Serves `session/list`. `list` returns one page of the principal's sessions.
    #[must_use]
    pub fn list<F>(
        mut self,
        list: impl Fn(Principal, ListSessionsRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ListSessionsResponse>> + Send + 'static,
    {
        self.list = Some(Box::new(move |who, request| Box::pin(list(who, request))));
        self
    }

    /// Serves `session/set_title`. `set_title` is called for a session of the principal's, open or not,
    /// and returns the title as it has stored it.
    #[must_use]
    pub fn set_title<F>(
        mut self,
        set_title: impl Fn(Principal, SetSessionTitleRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        self.set_title = Some(Box::new(move |who, request| Box::pin(set_title(who, request))));
        self
    }

    /// Serves `session/delete`. `delete` is called once the session is closed everywhere.
    #[must_use]
    pub fn delete<F>(
        mut self,
        delete: impl Fn(Principal, SessionId) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.delete = Some(Box::new(move |who, id| Box::pin(delete(who, id))));
        self
    }
}

impl fmt::Debug for OwnHistory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnHistory").finish_non_exhaustive()
    }
}

/// Sends a session's history to the client that loads it.
#[derive(Debug)]
pub struct Replay {
    pub(super) session: SessionHandle,
    pub(super) ticket: Ticket,
}

impl Replay {
    /// The session that is being loaded.
    pub fn session(&self) -> &SessionHandle {
        &self.session
    }

    /// Sends the next update, waiting while the client is behind. Fails once the load is answered.
    pub async fn send(&self, update: impl Into<SessionUpdate>) -> Result<()> {
        self.send_in(Context::default(), update.into()).await
    }

    /// As [`send`](Self::send), for a subagent that an earlier update has announced.
    pub async fn send_as(
        &self,
        subagent: &SessionId,
        update: impl Into<SessionUpdate>,
    ) -> Result<()> {
        self.send_in(Context { speaker: Some(subagent), ..Context::default() }, update.into()).await
    }

    async fn send_in(&self, context: Context<'_>, mut update: SessionUpdate) -> Result<()> {
        shown_terminals::remove_terminals(&mut update, || {
            self.session.shared.read(Session::is_being_joined)
        });
        self.session.send_update(Fence::Replay(self.ticket), update, context).await
    }

    /// An entry can outgrow a frame, as when a tool call's updates add up. One such entry must not
    /// make the whole session impossible to load.
    pub(super) async fn send_stored(&self, Entry { speaker, update, place }: Entry) -> Result<()> {
        const NOTE: &str = "[This is too large to show.]";
        let outline = match &update {
            SessionUpdate::ToolCall(call) => Some((call.tool_call_id.clone(), call.status.clone())),
            _ => None,
        };
        let send =
            |update| self.send_in(Context { speaker: speaker.as_ref(), meta: None, place }, update);
        match (send(update).await, outline) {
            (Err(error), Some((id, status))) if error.kind() == ErrorKind::Limit => {
                let mut call = ToolCall::new(id, NOTE);
                call.status = status;
                send(call.into()).await
            }
            (Err(error), None) if error.kind() == ErrorKind::Limit => {
                send(SessionUpdate::AgentThoughtChunk(NOTE.into())).await
            }
            (sent, _) => sent,
        }
    }
}

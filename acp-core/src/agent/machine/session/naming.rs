//! What a session is called: the id that the agent chooses, and the title that a client does.

use acp_types::*;

use super::job::Fence;
use super::state::{Goal, Owner, OwnerPhase, Session, TransitionStage};
use crate::agent::machine::message::ToConnection;
use crate::error::{Error, Result};
use crate::limits::at_most;
use crate::protocol::event::News;

/// An id is in every frame of its session.
const MOST_ID_BYTES: usize = 1 << 10;

impl Session {
    /// Gives a new session or a fork an id of the agent's own, during its [`Job::Open`](super::Job::Open).
    /// Its input comes under that id from now on, so the principal must have no other session by it.
    ///
    /// # Errors
    ///
    /// At any other time, a second time, or if the id is empty or longer than 1 KiB.
    pub fn set_id(&mut self, fence: Fence, id: &SessionId) -> Result<()> {
        self.check_fence(fence)?;
        at_most("session_id_bytes", MOST_ID_BYTES, id.as_str().len())?;
        if id.as_str().is_empty() {
            return Err(Error::other("a session's id must not be empty"));
        }
        let opening = self.transition.as_ref().filter(|it| it.stage == TransitionStage::Opening);
        let (attachment, request) = match opening.map(|it| (&it.goal, &it.requester.request)) {
            Some((Goal::Open(attachment), Some(request)))
                if attachment.opening.kind.makes_session()
                    && attachment.chosen_id.get().is_none() =>
            {
                (attachment.clone(), request.clone())
            }
            _ => return Err(Error::other("only a new session can be given an id, and only once")),
        };
        self.id = attachment.chosen_id.get_or_init(|| id.clone()).clone();
        self.saving.iter_mut().for_each(|saving| saving.info.session_id = id.clone());
        if let Some(Owner { phase: OwnerPhase::Opening { deferred, .. }, .. }) = &mut self.owner {
            deferred.iter_mut().for_each(|it| readdress(it, &attachment.first_id, id));
        }
        self.output(attachment.client.connection, ToConnection::Renamed(request, attachment));
        Ok(())
    }

    /// A client has set the session's title, and the history has it. Whoever has the session open is
    /// told, and no title of the agent's replaces it.
    pub fn handle_title(&mut self, title: &str) {
        self.fixed_title = Some(title.into());
        self.announce_fixed_title();
        self.advance();
    }

    pub(super) fn announce_fixed_title(&mut self) {
        if let Some(title) = &self.fixed_title {
            let update = SessionInfoUpdate::new().with_title(&**title).into();
            self.deliver(News::of(None, &update)).ok();
        }
    }

    /// `update` with the fixed title, if it has another (TITLE-3).
    pub(super) fn with_fixed_title(&self, update: &SessionInfoUpdate) -> Option<SessionUpdate> {
        let fixed = Patch::Set(self.fixed_title.as_deref()?.to_owned());
        (update.title != Patch::Keep && update.title != fixed).then(|| {
            let mut update = update.clone();
            update.title = fixed;
            update.into()
        })
    }
}

/// For a frame that was written before the session had its id. The old one is random, so it occurs
/// nowhere by chance.
fn readdress(message: &mut ToConnection, old: &SessionId, new: &SessionId) {
    if let ToConnection::Commands(session, _) = message {
        *session = new.clone();
    }
    if let ToConnection::Frame(frame) | ToConnection::Commands(_, frame) = message {
        let [old, new] = [old, new].map(|id| Json::from(id.as_str()));
        *frame = frame.replacen(old.as_str(), new.as_str(), 1);
    }
}

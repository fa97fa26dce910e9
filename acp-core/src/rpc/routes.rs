//! The sessions of the frames in an outbox, for a transport that has a stream for each.

use std::collections::{BTreeMap, VecDeque};

use acp_types::{Method, RequestId, SessionId};

use crate::streams::{MOST_ID_BYTES, Route};

/// A frame has no entry of its own: only a change of session does.
#[derive(Debug, Default)]
pub(super) struct Routes {
    /// Each with the outbox's mark at which it is due.
    due: VecDeque<(u64, Route)>,
    /// That of the last frame that was queued.
    session: Option<SessionId>,
    /// The peer's unanswered requests that name a session.
    requests: BTreeMap<RequestId, Asked>,
}

#[derive(Debug)]
pub(super) struct Asked {
    pub(super) session: SessionId,
    pub(super) is_loading: bool,
}

impl Routes {
    pub(super) fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    pub(super) fn push(&mut self, mark: u64, route: Route) {
        self.due.push_back((mark, route));
    }

    /// The next route, if no frame is ahead of it.
    pub(super) fn pop(&mut self, taken: u64) -> Option<Route> {
        self.due.pop_front_if(|(mark, _)| *mark <= taken).map(|(_, route)| route)
    }

    /// The frame that starts at `mark` belongs to `session`.
    pub(super) fn note_frame(&mut self, mark: u64, session: Option<&SessionId>) {
        let session = session.filter(|session| is_routable(session));
        if self.session.as_ref() != session {
            self.session = session.cloned();
            self.push(mark, Route::To(session.cloned()));
        }
    }

    pub(super) fn note_request(
        &mut self,
        mark: u64,
        id: &RequestId,
        method: Option<Method>,
        session: SessionId,
    ) {
        if !is_routable(&session) {
            return;
        }
        let is_loading = matches!(method, Some(Method::SessionLoad | Method::SessionResume));
        if is_loading {
            self.push(mark, Route::Loading(session.clone()));
        }
        self.requests.insert(id.clone(), Asked { session, is_loading });
    }

    pub(super) fn take_request(&mut self, id: &RequestId) -> Option<Asked> {
        self.requests.remove(id)
    }
}

/// A client can name any session, and the routes count against no budget.
pub(super) fn is_routable(session: &SessionId) -> bool {
    session.as_str().len() <= MOST_ID_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_id_is_not_kept() {
        let (mut routes, long) =
            (Routes::default(), SessionId::from("x".repeat(MOST_ID_BYTES + 1)));
        routes.note_frame(0, Some(&long));
        routes.note_request(0, &1.into(), Some(Method::SessionLoad), long);
        assert!(routes.is_empty() && routes.take_request(&1.into()).is_none());
    }
}

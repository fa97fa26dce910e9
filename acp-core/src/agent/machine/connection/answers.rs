//! Answering the client's requests.

use acp_types::{Meta, Method, RequestId, UnknownMembers};
use serde::Serialize;

use super::state::{Connection, InService, Served};
use crate::error::Result;
use crate::rpc;

impl Connection {
    /// Answers a [`ConnectionEvent::Request`](super::ConnectionEvent::Request). It does nothing if that
    /// was answered already.
    pub fn respond<T: Serialize>(&mut self, id: &RequestId, result: Result<T>) {
        match result {
            Ok(result) => {
                if let Some(Served::Login) = self.answer(id, rpc::response(id, &result)) {
                    self.is_logged_in = Some(true);
                }
            }
            Err(error) => drop(self.rpc.fail(id, &self.config.sendable(error))),
        }
    }

    /// The method and the `_meta` of a standard request that is being served. A prompt keeps its `_meta`
    /// to itself.
    pub fn served_request(&mut self, id: &RequestId) -> Option<(Method, Option<&Meta>)> {
        let request = self.rpc.served_mut(id)?;
        Some((request.method?, request.extras.as_ref().and_then(|extras| extras.meta.as_ref())))
    }

    /// Adds to the answer that a request will get if it succeeds, whoever serves it. A member that the
    /// answer has of itself stays as it is, within `_meta` too.
    pub fn add_to_answer(&mut self, id: &RequestId, meta: Option<Meta>, members: &UnknownMembers) {
        if let Some(request) = self.rpc.served_mut(id) {
            request.extras.get_or_insert_default().additions.add(meta, members);
        }
    }

    /// Returns who has served the request, unless it was answered already.
    pub(super) fn answer(&mut self, id: &RequestId, frame: String) -> Option<Served> {
        let finish = |request: &mut InService| match request.extras.take() {
            Some(extras) if !extras.additions.is_empty() => extras.additions.apply(frame),
            _ => frame,
        };
        self.rpc.answer_with(id, finish).map(|request| request.by)
    }
}

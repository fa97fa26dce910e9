//! The parts of a request that no callback has a parameter for.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use acp_types::*;

use super::client_handle::ClientHandle;
use crate::error::Result;
use crate::protocol::additions::Additions;
use crate::protocol::form;
use crate::sync::{lock, with_local};

thread_local! {
    static POLLED_REQUEST: RefCell<Option<CurrentRequest>> = const { RefCell::new(None) };
}

/// The client's request that the calling code serves.
///
/// There is one in [`Agent::open`](super::Agent::open), in [`configured`](super::Agent::configured), in
/// [`close`](super::Agent::close) for a `session/close`, and in each callback of a
/// [`Login`](super::Login) or an [`OwnHistory`](super::OwnHistory). A prompt has its
/// [`Turn`](super::Turn) instead.
///
/// ```
/// use acp_core::agent::{CurrentRequest, Login};
/// use acp_core::types::{AuthMethodAgent, Meta};
///
/// let login = Login::new([AuthMethodAgent::new("guest", "As a guest")], async |_user, _method| {
///     if let Some(request) = CurrentRequest::get() {
///         request.add_answer_meta(Meta::new(&serde_json::json!({ "example.org/quota": 10 }))?);
///     }
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug)]
pub struct CurrentRequest(Arc<Served>);

#[derive(Debug)]
struct Served {
    client: ClientHandle,
    id: RequestId,
    method: Method,
    meta: Option<Meta>,
    /// They wait here for the callback's end, so that a handle which is kept reaches no later request
    /// of the same id.
    additions: Mutex<Additions>,
}

impl CurrentRequest {
    /// `None` outside those callbacks. To use it in a task that one spawns, give that a clone.
    pub fn get() -> Option<Self> {
        POLLED_REQUEST.with_borrow(Clone::clone)
    }

    /// The client that has made the request.
    pub fn client(&self) -> &ClientHandle {
        &self.0.client
    }

    /// The request's method. It tells by which of its two ways a mode or a model is being set.
    pub fn method(&self) -> Method {
        self.0.method
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> Option<&Meta> {
        self.0.meta.as_ref()
    }

    /// Adds the members of `meta` to the answer's `_meta`. Once the callback has returned it does nothing.
    pub fn add_answer_meta(&self, meta: Meta) {
        lock(&self.0.additions).add(Some(meta), &UnknownMembers::default());
    }

    /// Adds members that the protocol does not define to the answer, such as those of a backend's. Data
    /// of your own belongs in [`_meta`](Self::add_answer_meta).
    pub fn add_answer_members(&self, members: &UnknownMembers) {
        lock(&self.0.additions).add(None, members);
    }

    /// As [`Turn::elicit`](super::Turn::elicit), for a form or a URL that belongs to this request and to
    /// no session, as for a login. The scope of `request` does not count. Dropping the future withdraws it.
    pub async fn elicit(
        &self,
        request: &CreateElicitationRequest,
    ) -> Result<CreateElicitationResponse> {
        let mut request = request.clone();
        request.set_scope(self.0.id.clone());
        form::read_answer(&request, &self.client().call(|machine| machine.elicit(&request)).await?)
    }

    /// Runs `work` as the code that serves the request `id`.
    pub(super) async fn serve<T>(
        client: ClientHandle,
        id: RequestId,
        work: impl Future<Output = T>,
    ) -> T {
        let served = lock(&client.connection.state)
            .machine
            .served_request(&id)
            .map(|(method, meta)| (method, meta.cloned()));
        let Some((method, meta)) = served else { return work.await };
        let request =
            Self(Arc::new(Served { client, id, method, meta, additions: Mutex::default() }));
        let value = with_local(&POLLED_REQUEST, &request, work).await;
        let Served { client, id, additions, .. } = &*request.0;
        let additions = std::mem::take(&mut *lock(additions));
        if !additions.is_empty() {
            let machine = &mut lock(&client.connection.state).machine;
            machine.add_to_answer(id, additions.meta, &additions.members);
        }
        value
    }
}

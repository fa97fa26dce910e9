//! What belongs to no one session's stream: logins, custom methods, and the `_meta` of requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use acp_core::agent::{ClientHandle, CurrentRequest, Login};
use acp_core::client::{Activity, AgentHandle, Connection, Elicitation, Listener};
use acp_core::types::*;
use acp_core::{Error, Extensions, Result};
use serde::Deserialize;

use crate::link::{Link, readdress};

/// The clients' side of the adapter. They share one backend, so they must all be one user's.
#[derive(Clone, Default)]
pub(crate) struct Front {
    links: Arc<Mutex<HashMap<SessionId, Link>>>,
    /// What the backend says outside any session goes to the client that last opened one or logged in.
    latest: Arc<Mutex<Option<ClientHandle>>>,
    /// Such requests, of which a form is part of the latest that is still being served.
    requests: Arc<Mutex<Vec<Weak<CurrentRequest>>>>,
}

impl Front {
    pub(crate) fn add(&self, link: &Link) {
        lock(&self.links).insert(link.session.id().clone(), link.clone());
    }

    pub(crate) fn remove(&self, link: &Link) {
        lock(&self.links).remove(link.session.id());
    }

    pub(crate) fn link(&self, id: &SessionId) -> Result<Link> {
        lock(&self.links)
            .get(id)
            .cloned()
            .ok_or_else(|| Error::not_found("no such session is open"))
    }

    /// Keep the result for as long as the request is being served.
    pub(crate) fn note_request(&self) -> Option<Arc<CurrentRequest>> {
        let request = Arc::new(CurrentRequest::get()?);
        *lock(&self.latest) = Some(request.client().clone());
        let mut requests = lock(&self.requests);
        requests.retain(|request| request.strong_count() > 0);
        requests.push(Arc::downgrade(&request));
        Some(request)
    }

    fn latest(&self) -> Result<ClientHandle> {
        lock(&self.latest).clone().ok_or_else(|| Error::other("no client is there"))
    }

    /// The backend decides who is logged in, and its refusal reaches the client as it is.
    pub(crate) fn login(&self, backend: &Connection) -> Login {
        let methods = backend.hello().auth_methods.iter().filter_map(|method| match method {
            AuthMethod::Agent(method) => Some(method.clone()),
            _ => None,
        });
        let (methods, offered) =
            (methods.collect::<Vec<_>>(), &backend.hello().agent_capabilities.auth);
        // After a logout, a client needs a way to log in again.
        let logs_out = offered.logout.is_some() && !methods.is_empty();
        let (front, agent) = (self.clone(), backend.clone());
        let mut login = Login::new(methods, move |_, request| {
            let (serving, agent) = (front.note_request(), agent.clone());
            async move {
                let _serving = serving;
                agent.call(request).await.map(|it| add_to_answer(it.meta, &it.unknown))
            }
        });
        if logs_out {
            let agent = backend.clone();
            login =
                login.logout(move |_| {
                    let (agent, mut request) = (agent.clone(), LogoutRequest::new());
                    request.meta = request_meta();
                    async move {
                        agent.call(request).await.map(|it| add_to_answer(it.meta, &it.unknown))
                    }
                });
        }
        if offered.status.is_some() {
            let (front, agent) = (self.clone(), backend.clone());
            login = login.status(move |_| {
                front.note_request();
                let (agent, mut request) = (agent.clone(), AuthStatusRequest::new());
                request.meta = request_meta();
                async move { agent.call(request).await }
            });
        }
        login.remembered(async |_| Ok(true))
    }

    /// Passes on changes of the login, and the forms that come with a login or an opening.
    pub(crate) async fn listen(self, mut listener: Listener) {
        while let Some(activity) = listener.next_activity().await {
            let Ok(client) = self.latest() else { continue };
            match activity {
                Activity::Elicitation(form) => _ = tokio::spawn(self.clone().elicit(form)),
                Activity::ElicitationCompleted(done) => _ = client.complete_elicitation(done).await,
                Activity::AuthStatus(status) => _ = client.report_login(status).await,
                _ => {}
            }
        }
    }

    async fn elicit(self, form: Elicitation) -> Result<()> {
        let latest = lock(&self.requests).iter().rev().find_map(Weak::upgrade);
        let Some(request) = latest.map(Arc::unwrap_or_clone) else { return Ok(()) };
        tokio::select! {
            answer = request.elicit(form.params()) => form.respond(&answer?),
            () = form.settled() => Ok(()),
        }
    }

    /// Forwards a client's custom methods, steering among them.
    pub(crate) fn to_backend(&self, backend: &Connection) -> Extensions<ClientHandle> {
        let [requests, notifications] = [(); 2].map(|()| (self.clone(), backend.agent().clone()));
        Extensions::new()
            .raw_requests(move |client, method, params| {
                let (params, agent) = (requests.0.for_backend(&client, params), requests.1.clone());
                async move { agent.request_raw(&method, &params?).await }
            })
            .raw_notifications(move |client, method, params| {
                let (params, agent) =
                    (notifications.0.for_backend(&client, params), notifications.1.clone());
                async move { agent.notify_raw(&method, &params?).await }
            })
    }

    /// A client may name only a session that it has open.
    fn for_backend(&self, client: &ClientHandle, params: Json) -> Result<Json> {
        let Some(id) = session_of(&params) else { return Ok(params) };
        readdress(&params, &id, self.link(client.session(&id)?.id())?.backend.id())
    }

    /// Forwards the backend's custom methods. A notification that names a session comes in order with
    /// its updates instead, and a name without `_` is none that a client must put up with.
    pub(crate) fn to_clients(&self) -> Extensions<AgentHandle> {
        let [requests, notifications] = [(); 2].map(|()| self.clone());
        Extensions::new()
            .raw_requests(move |_, method, params| {
                let addressed = requests.for_client(params);
                async move {
                    let (client, params) = addressed?;
                    client.request_raw(&method, &params).await
                }
            })
            .raw_notifications(move |_, method, params| {
                let is_ours = method.starts_with('_') && session_of(&params).is_none();
                let latest = notifications.latest().ok().filter(|_| is_ours);
                async move {
                    let Some(client) = latest else { return Ok(()) };
                    client.notify_raw(&method, &params).await
                }
            })
    }

    fn for_client(&self, params: Json) -> Result<(ClientHandle, Json)> {
        let id = session_of(&params);
        let link =
            lock(&self.links).values().find(|it| Some(it.backend.id()) == id.as_ref()).cloned();
        match link {
            Some(Link { session, backend, .. }) => {
                Ok((session.client(), readdress(&params, backend.id(), session.id())?))
            }
            None => Ok((self.latest()?, params)),
        }
    }
}

fn session_of(params: &Json) -> Option<SessionId> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Addressed {
        session_id: SessionId,
    }
    params.parse().ok().map(|Addressed { session_id }| session_id)
}

/// The `_meta` of the client's request that is being served.
pub(crate) fn request_meta() -> Option<Meta> {
    CurrentRequest::get()?.meta().cloned()
}

/// Adds what the library does not write itself of the backend's answer to ours.
pub(crate) fn add_to_answer(meta: Option<Meta>, members: &UnknownMembers) {
    if let Some(request) = CurrentRequest::get() {
        meta.into_iter().for_each(|meta| request.add_answer_meta(meta));
        request.add_answer_members(members);
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use acp_types::*;
use futures_channel::oneshot;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::machine::{CallId, ClientInfo, Connection};
use super::shared::{SharedConnection, ready_value};
use crate::error::{Error, Result};
use crate::extensions::{check_own_name, check_raw_name};
use crate::peer::Peer;
use crate::rpc::Reply;
use crate::sync::{lock, wait_for};

/// The client at the other end of a connection: for custom methods, and for news that concerns no session.
///
/// What is sent here belongs to no turn. To have a request end with its turn, use
/// [`Turn::request`](super::Turn::request).
#[derive(Clone)]
pub struct ClientHandle {
    pub(super) connection: Arc<SharedConnection>,
    pub(super) info: Arc<ClientInfo>,
}

impl ClientHandle {
    pub(super) fn new(connection: &Arc<SharedConnection>) -> Result<Self> {
        let info = lock(&connection.state).machine.client()?.clone();
        Ok(Self { connection: connection.clone(), info })
    }

    /// What the transport knows of the client.
    pub fn peer(&self) -> &Peer {
        self.info.peer()
    }

    /// The client's `initialize` request: its name and capabilities.
    pub fn hello(&self) -> &InitializeRequest {
        self.info.hello()
    }

    /// Sends a custom request, whose name starts with `_`. Dropping the future cancels it.
    pub async fn request<R: Request>(&self, params: R) -> Result<R::Response> {
        check_own_name(R::METHOD)?;
        self.call_method(R::METHOD, params).await
    }

    /// Sends a custom notification, whose name starts with `_`.
    pub async fn notify<N: Notification>(&self, params: N) -> Result<()> {
        check_own_name(N::METHOD)?;
        self.send_method(N::METHOD, params).await
    }

    /// Sends a request of any name that the protocol does not reserve.
    pub async fn request_raw(&self, method: &str, params: &Json) -> Result<Json> {
        check_raw_name(method)?;
        self.call_method(method, params).await
    }

    /// Sends a notification of any name that the protocol does not reserve.
    pub async fn notify_raw(&self, method: &str, params: &Json) -> Result<()> {
        check_raw_name(method)?;
        self.send_method(method, params).await
    }

    /// Says that the user is done at the URL of an [elicitation](super::Turn::elicit).
    pub async fn complete_elicitation(&self, done: CompleteElicitationNotification) -> Result<()> {
        self.send_method(CompleteElicitationNotification::METHOD, done).await
    }

    /// Says that the [login's status](super::Login::status) has changed, as when a token has expired. A
    /// client that advertises nothing newer than the baseline is told only if it has asked before.
    pub async fn report_login(&self, status: AuthStatusUpdateNotification) -> Result<()> {
        self.send(|machine| machine.report_login(&status)).await
    }

    async fn send_method(&self, method: &str, params: impl Serialize) -> Result<()> {
        // A user's `Serialize` must not run under the lock.
        let params = Json::new(&params)?;
        self.send(|machine| machine.notify(method, &params)).await
    }

    async fn call_method<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T> {
        let params = Json::new(&params)?;
        self.call(|machine| machine.request(method, &params)).await?.parse()
    }

    async fn send(&self, send: impl Fn(&mut Connection) -> Poll<Result<()>>) -> Result<()> {
        let connection = &self.connection;
        let send = || ready_value(connection.with(|state| send(&mut state.machine)));
        wait_for(&connection.unblocked, send).await?;
        connection.driver.pace().await;
        Ok(())
    }

    pub(super) async fn call(
        &self,
        call: impl Fn(&mut Connection) -> Poll<Result<CallId>>,
    ) -> Result<Reply> {
        let connection = &*self.connection;
        let sent = wait_for(&connection.unblocked, || {
            connection.with(|state| {
                let id = ready_value(call(&mut state.machine))?;
                let (sender, receiver) = oneshot::channel();
                Some(id.map(|id| (state.callers.insert(id, sender), id, receiver)))
            })
        });
        let (_, id, answer) = sent.await?;
        let _withdrawal = WithdrawOnDrop(connection, id);
        answer.await.map_err(|_| Error::disconnected("the connection has ended"))?
    }
}

/// It does nothing once the request has been answered.
struct WithdrawOnDrop<'a>(&'a SharedConnection, CallId);

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        self.0.with(|state| {
            state.callers.remove(&self.1);
            state.machine.withdraw(self.1);
        });
    }
}

impl fmt::Debug for ClientHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientHandle").field("peer", self.peer()).finish_non_exhaustive()
    }
}

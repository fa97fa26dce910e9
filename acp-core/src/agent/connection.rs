//! One client's connection to an agent.

use std::sync::Arc;
use std::{fmt, io};

use acp_types::{InitializeRequest, Json, Notification, Request, SessionId};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::Instrument;

use super::machine::{AgentMachine, Call, Callback, CallbackKind, Task};
use super::{AgentServer, Peer, SessionHandle, tasks};
use crate::engine::{Input, Link, Role, drive};
use crate::extensions::{check_own_name, check_raw_name};
use crate::transport::Transport;
use crate::{Result, Runtime};

pub(super) struct Connection {
    pub(super) link: Link<AgentMachine>,
    pub(super) server: Arc<AgentServer>,
    pub(super) peer: Peer,
}

pub(super) async fn serve(
    server: Arc<AgentServer>,
    transport: impl Transport,
    runtime: Arc<dyn Runtime>,
    peer: Peer,
) -> io::Result<()> {
    let link = Link::new(AgentMachine::new(server.offer.clone(), runtime.random()), runtime);
    if peer.is_remote {
        link.lock_at_now().expect_handshake();
    }
    let (span, tap) = (
        tracing::info_span!("connection", principal = ?peer.principal.as_str()),
        server.tap.clone(),
    );
    drive(Arc::new(Connection { link, server, peer }), transport, tap).instrument(span).await
}

impl Role for Arc<Connection> {
    type Machine = AgentMachine;

    const PEER_LEFT: &str = "the client closed the connection";

    fn link(&self) -> &Link<AgentMachine> {
        &self.link
    }

    fn decode(&mut self, frame: &Bytes) -> Option<Input<Call>> {
        Input::decode(frame, &self.server.extensions)
    }

    fn start(&self, task: Task) {
        tasks::start(self.clone(), task);
    }
}

/// The client at the other end of a connection, for custom methods.
///
/// What is sent here belongs to no turn. To have a request end with its turn, use
/// [`Turn::request`](super::Turn::request).
#[derive(Clone)]
pub struct ClientHandle {
    pub(super) connection: Arc<Connection>,
    pub(super) hello: Arc<InitializeRequest>,
}

impl ClientHandle {
    pub(super) fn new(connection: &Arc<Connection>) -> Result<Self> {
        Ok(Self { hello: connection.link.lock().client()?, connection: connection.clone() })
    }

    /// What the transport knows of the client.
    pub fn peer(&self) -> &Peer {
        &self.connection.peer
    }

    /// The client's `initialize` request: its name and capabilities.
    pub fn hello(&self) -> &InitializeRequest {
        &self.hello
    }

    /// The session `id`, if this connection has it open. Use it to check an id in custom params.
    pub fn session(&self, id: &SessionId) -> Result<SessionHandle> {
        let attachment = self.connection.link.lock().attachment(id)?;
        Ok(SessionHandle { connection: self.connection.clone(), attachment })
    }

    /// Sends a custom request, whose name starts with `_`. Dropping the future cancels it.
    pub async fn request<R: Request>(&self, params: R) -> Result<R::Response> {
        check_own_name(R::METHOD)?;
        self.call(R::METHOD, params).await
    }

    /// Sends a custom notification, whose name starts with `_`.
    pub async fn notify<N: Notification>(&self, params: N) -> Result<()> {
        check_own_name(N::METHOD)?;
        self.connection.link.notify(N::METHOD, params).await
    }

    /// Sends a request of any name that the protocol does not reserve.
    pub async fn request_raw(&self, method: &str, params: &Json) -> Result<Json> {
        check_raw_name(method)?;
        self.call(method, params).await
    }

    /// Sends a notification of any name that the protocol does not reserve.
    pub async fn notify_raw(&self, method: &str, params: &Json) -> Result<()> {
        check_raw_name(method)?;
        self.connection.link.notify(method, params).await
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, params: impl Serialize) -> Result<T> {
        let link = &self.connection.link;
        let reply = link.call(
            link.encode_request(method, params)?,
            Link::unfenced,
            |machine, id, frame, caller| {
                machine.call(id, frame, Callback::new(CallbackKind::Patient, caller, None))
            },
        );
        reply.await?.parse()
    }
}

impl fmt::Debug for ClientHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientHandle").field("peer", self.peer()).finish_non_exhaustive()
    }
}

//! What a client's handles and its driver share.

use std::fmt;
use std::sync::{Arc, OnceLock};

use acp_types::{Json, Notification, Request};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::Writes;
use super::habits::Habits;
use super::machine::{Call, ClientMachine, Purpose, Task};
use super::{Client, tasks};
use crate::Result;
use crate::engine::{Input, Link, Role};
use crate::extensions::{check_own_name, check_raw_name};
use crate::rpc::AgentOutput;

pub(super) struct Shared {
    pub(super) link: Link<ClientMachine>,
    pub(super) client: Client,
    pub(super) writes: Writes,
    /// Known once the agent has given its name.
    pub(super) habits: OnceLock<Habits>,
}

pub(super) struct ClientRole {
    pub(super) agent: AgentHandle,
    pub(super) output: AgentOutput,
}

impl Role for ClientRole {
    type Machine = ClientMachine;

    const PEER_LEFT: &str = "the agent closed the connection";

    fn link(&self) -> &Link<ClientMachine> {
        self.agent.link()
    }

    fn decode(&mut self, line: &Bytes) -> Option<Input<Call>> {
        let frame = line.slice_ref(self.output.frame_in(line));
        match Input::decode(&frame, &self.agent.0.client.extensions)? {
            Input::Malformed(malformed) => {
                self.output.fault(&frame, malformed).map(Input::Malformed)
            }
            Input::Response { .. } if !self.output.is_answer(&frame) => None,
            input => Some(input),
        }
    }

    fn start(&self, task: Task) {
        tasks::start(self.agent.clone(), task);
    }
}

/// The agent at the other end of a connection, for custom methods. It does not keep the connection
/// open.
#[derive(Clone)]
pub struct AgentHandle(pub(super) Arc<Shared>);

impl AgentHandle {
    /// Sends a custom request, whose name starts with `_`. Dropping the future cancels it.
    pub async fn request<R: Request>(&self, params: R) -> Result<R::Response> {
        check_own_name(R::METHOD)?;
        self.call(R::METHOD, params, Purpose::Plain).await
    }

    /// Sends a custom notification, whose name starts with `_`.
    pub async fn notify<N: Notification>(&self, params: N) -> Result<()> {
        check_own_name(N::METHOD)?;
        self.link().notify(N::METHOD, params).await
    }

    /// Sends a request of any name that the protocol does not reserve.
    pub async fn request_raw(&self, method: &str, params: &Json) -> Result<Json> {
        check_raw_name(method)?;
        self.call(method, params, Purpose::Plain).await
    }

    /// Sends a notification of any name that the protocol does not reserve.
    pub async fn notify_raw(&self, method: &str, params: &Json) -> Result<()> {
        check_raw_name(method)?;
        self.link().notify(method, params).await
    }

    pub(super) fn link(&self) -> &Link<ClientMachine> {
        &self.0.link
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
        purpose: Purpose,
    ) -> Result<T> {
        self.send(self.link().encode_request(method, params)?, purpose).await
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        request: (i64, String),
        purpose: Purpose,
    ) -> Result<T> {
        let reply = self.link().call(request, Link::unfenced, |machine, id, frame, caller| {
            machine.call(id, frame, Some(caller), purpose)
        });
        reply.await?.parse()
    }
}

impl fmt::Debug for AgentHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentHandle").finish_non_exhaustive()
    }
}

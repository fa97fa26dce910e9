//! What the agent and the client share: a machine behind one lock, and the driver that feeds it.

mod driver;
mod endpoint;
mod input;
mod link;
pub(crate) mod outbox;
mod wakers;

use std::time::Duration;

pub(crate) use self::driver::{Role, drive};
pub(crate) use self::endpoint::{Budget, Endpoint, OnCancel};
pub(crate) use self::input::{Decode, Input, Reply, ReplySender};
pub(crate) use self::link::Link;
pub(crate) use self::wakers::Wakers;
use crate::Error;
pub(crate) use crate::sync::{guarded, lock, until};
pub(crate) use crate::timers::Timers;

/// One side of a connection, without I/O: frames and time in; frames, tasks and deadlines out.
pub(crate) trait Machine: Send + 'static {
    /// A decoded request or notification of the protocol.
    type Call;
    /// What is remembered of a request that was sent.
    type Pending;
    /// Work that runs user code, and so must be spawned.
    type Task;

    fn rpc(&mut self) -> &mut Endpoint<Self::Pending>;

    fn handle(&mut self, input: Input<Self::Call>);

    /// Fires what is due at `rpc().now`, and returns the next deadline.
    fn handle_timeouts(&mut self) -> Option<Duration>;

    /// No more input comes. A second call changes nothing.
    fn handle_end(&mut self, cause: Error);

    /// Nobody waits for the answer to request `id` any more.
    fn abandon(&mut self, id: i64);

    fn poll_task(&mut self) -> Option<Self::Task>;

    fn wants_input(&self) -> bool;

    /// Whether the connection may close once the outbox is written.
    fn is_done(&self) -> bool;
}

//! The tasks that carry out what the machine decides. All user code runs in these.

mod errand;
mod lease;
mod list;
mod open;
mod session;
mod turn;
mod writer;

use std::sync::Arc;

use tracing::Instrument;

pub(super) use self::lease::Owner;
pub(super) use self::writer::flush;
use super::ClientHandle;
use super::connection::Connection;
use super::machine::Task;
use crate::BoxFuture;
use crate::engine::Machine;
use crate::error::quoted;

pub(super) fn start(connection: Arc<Connection>, task: Task) {
    let runtime = connection.link.runtime.clone();
    let task: BoxFuture<'static, ()> = match task {
        Task::Session(id) => {
            let span = tracing::info_span!("session", id = %quoted(id.as_str()));
            Box::pin(session::SessionTask::new(connection, id).run().instrument(span))
        }
        Task::Request(id, abort, errand) => {
            Box::pin(errand::run(connection, id, abort, errand).in_current_span())
        }
        Task::Notifications => Box::pin(deliver_notifications(connection).in_current_span()),
    };
    runtime.spawn(task);
}

async fn deliver_notifications(connection: Arc<Connection>) {
    let next = || connection.link.lock().rpc().next_notification();
    while let Some(notification) = next() {
        if let Ok(client) = ClientHandle::new(&connection) {
            connection.server.extensions.deliver(client, notification).await;
        }
    }
}

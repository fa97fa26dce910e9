//! The task that owns a session's state and takes its steps one at a time.

use std::path::PathBuf;
use std::sync::Arc;

use acp_types::{CloseSessionResponse, DeleteSessionResponse, ErrorCode, SessionId};

use super::lease::Lease;
use super::writer::{Writer, flush};
use crate::Result;
use crate::agent::SessionHandle;
use crate::agent::connection::Connection;
use crate::agent::handler::AnySession;
use crate::agent::machine::Step;
use crate::agent::server::History;
use crate::engine::{guarded, lock, until};

pub(super) struct SessionTask {
    pub(super) connection: Arc<Connection>,
    pub(super) id: SessionId,
    pub(super) open: Option<(SessionHandle, AnySession)>,
    pub(super) writer: Option<Writer>,
    pub(super) lease: Option<Lease>,
}

/// A session that exists, open or not.
pub(super) struct Found {
    pub(super) cwd: PathBuf,
    /// False if it is only open, and the agent's own backend has not heard of it yet.
    pub(super) has_history: bool,
}

impl SessionTask {
    pub(super) fn new(connection: Arc<Connection>, id: SessionId) -> Self {
        Self { connection, id, open: None, writer: None, lease: None }
    }

    /// The rarer steps are boxed, so that an idle session does not carry room for them.
    pub(super) async fn run(mut self) {
        let (connection, id) = (self.connection.clone(), self.id.clone());
        let link = &connection.link;
        while let Some(step) = link.wait(|machine, waker| machine.poll_step(&id, waker)).await {
            match step {
                Step::Turn(number, request) => self.take_turn(number, request).await,
                Step::Open(opening) => Box::pin(self.open(opening)).await,
                Step::Detach => {
                    let closed = Box::pin(self.detach()).await;
                    link.lock().finish(&id, closed.map(|()| CloseSessionResponse::new()));
                }
                Step::Delete => {
                    let deleted = Box::pin(guarded(self.delete())).await;
                    if deleted.is_ok() || self.open.is_none() {
                        Box::pin(self.detach()).await.ok();
                    }
                    let mut machine = link.lock();
                    let deleted = deleted.map_err(|error| machine.screen(error));
                    machine.finish(&id, deleted.map(|()| DeleteSessionResponse::new()));
                }
            }
        }
    }

    /// Runs `work` unless the request is cancelled or the session is lost first.
    pub(super) async fn while_wanted<T>(
        &mut self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (link, id) = (&self.connection.link, &self.id);
        until(link.wait(|machine, waker| machine.poll_unwanted(id, waker)), work).await
    }

    /// To any principal but its own, a session does not exist.
    pub(super) async fn find(&mut self) -> Result<Option<Found>> {
        let (connection, id) = (self.connection.clone(), self.id.clone());
        let Connection { server, peer, .. } = &*connection;
        let known = self.while_wanted(async {
            match &server.history {
                History::Store(store) => Ok(store.find(&peer.principal, &id).await?),
                History::Own(own) => (own.find)(peer.principal.clone(), id.clone()).await,
                History::None => Ok(None),
            }
        });
        let known = known.await?.map(|info| Found { cwd: info.cwd, has_history: true });
        let live = || {
            Some(Found {
                cwd: lock(&server.registry).find(&peer.principal, &id)?.into(),
                has_history: false,
            })
        };
        Ok(known.or_else(live))
    }

    /// Makes the session ours, with no agent state. Returns the attachment's number.
    pub(super) async fn hold(&mut self, cwd: &std::path::Path, needs_room: bool) -> Result<u64> {
        let connection = self.connection.clone();
        let mut number = connection.link.lock().attach(&self.id, needs_room)?;
        if self.close().await.is_err_and(|error| error.code() == ErrorCode::RESOURCE_NOT_FOUND) {
            // Another process has had the session since, so this is a claim like any other.
            self.detach().await.ok();
            number = connection.link.lock().attach(&self.id, needs_room)?;
        }
        if self.lease.is_none() {
            let limit =
                if needs_room { connection.link.limits.server_sessions } else { usize::MAX };
            self.lease = Some(Lease::acquire(&connection, &self.id, number, cwd, limit).await?);
        }
        self.while_wanted(async { Ok(number) }).await
    }

    /// Saves what is unsaved, and lets the agent free its state.
    async fn close(&mut self) -> Result<()> {
        let Connection { link, server, .. } = &*self.connection;
        link.lock_at_now().watch(&self.id, Some(link.limits.settle));
        let mut saved = Ok(());
        if let Some(writer) = self.writer.take() {
            saved = flush(&self.connection, &self.id).await;
            link.lock().close_journal(&self.id);
            writer.finished().await;
        }
        if let Some((_, state)) = self.open.take() {
            let closed = guarded(async {
                server.agent.close(state).await;
                Ok(())
            });
            closed.await.ok();
        }
        link.lock().watch(&self.id, None);
        saved
    }

    /// It always detaches. An error means that something was left unsaved.
    pub(super) async fn detach(&mut self) -> Result<()> {
        if self.lease.is_some() {
            // Voids the session's handles.
            self.connection.link.lock().attach(&self.id, false).ok();
        }
        let saved = self.close().await;
        self.connection.link.lock().detach(&self.id);
        self.lease = None;
        // A session that has been claimed elsewhere is closed as far as anyone here can tell (GAP-5).
        saved.or_else(|error| {
            if error.code() == ErrorCode::RESOURCE_NOT_FOUND { Ok(()) } else { Err(error) }
        })
    }

    /// DEL-1, DEL-2
    async fn delete(&mut self) -> Result<()> {
        let connection = self.connection.clone();
        self.while_wanted(connection.require_login()).await?;
        let Some(found) = self.find().await? else { return Ok(()) };
        self.hold(&found.cwd, false).await?;
        let principal = &connection.peer.principal;
        match &connection.server.history {
            History::Store(store) => Ok(store.delete(principal, &self.id).await?),
            History::Own(own)
                if let Some(delete) = &own.delete
                    && found.has_history =>
            {
                delete(principal.clone(), self.id.clone()).await
            }
            _ => Ok(()),
        }
    }
}

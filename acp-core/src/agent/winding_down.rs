//! Stopping the work of a whole server, or of one of its users.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::machine::Session;
use super::server::AgentServer;
use super::shared::SharedSession;
use crate::peer::Principal;
use crate::sync::lock;

impl AgentServer {
    /// Refuses every prompt from now on, as busy, and returns when no turn is running. A network server
    /// calls this when it shuts down.
    pub async fn drain(&self) {
        self.shared.is_draining.store(true, Ordering::SeqCst);
        for session in self.sessions_of(None) {
            session.when_ready(Session::poll_idle).await;
        }
    }

    /// Cancels the turns of `principal`, or of everyone. That includes those which are
    /// [kept](crate::Limits::keep_turns) without a client.
    pub fn cancel_turns(&self, principal: Option<&Principal>) {
        for session in self.sessions_of(principal) {
            session.with(Session::cancel_turn);
        }
    }

    fn sessions_of(&self, principal: Option<&Principal>) -> Vec<Arc<SharedSession>> {
        let is_meant = |it: &&Arc<SharedSession>| principal.is_none_or(|who| *who == it.principal);
        lock(&self.shared.sessions).values().filter(is_meant).cloned().collect()
    }
}

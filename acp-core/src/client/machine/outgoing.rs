//! The client's requests, and what their answers change.
//!
//! A change is made while the answer's frame is handled, so the frame behind it already finds it.

use std::sync::Arc;

use acp_types::*;

use super::{ClientMachine, SessionKey, Task, Workspace};
use crate::engine::{Reply, ReplySender};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) enum Purpose {
    Plain,
    New(Arc<Workspace>),
    Reopen {
        session: SessionId,
        workspace: Arc<Workspace>,
        replays: bool,
    },
    SetMode(SessionKey, SessionModeId),
    SetConfig(SessionKey),
    /// Close or delete.
    Leave(SessionId),
    Prompt(SessionId),
    /// Sent for a session that was dropped.
    Unheeded,
}

#[derive(Debug)]
pub(crate) struct Pending {
    pub(super) caller: Option<ReplySender>,
    pub(super) purpose: Purpose,
}

impl ClientMachine {
    pub(crate) fn call(
        &mut self,
        id: i64,
        frame: String,
        caller: Option<ReplySender>,
        purpose: Purpose,
    ) -> Result<()> {
        let reopened = match &purpose {
            Purpose::Reopen { session, workspace, replays } => {
                self.check_vacant(session)?;
                Some((session.clone(), workspace.clone(), *replays))
            }
            Purpose::Leave(session) => {
                self.cancel(session, None);
                None
            }
            _ => None,
        };
        self.rpc.send_request(id, frame, Pending { caller, purpose })?;
        if let Some((session, workspace, replays)) = reopened {
            self.add_session(SessionKey { id: session, opened_by: id }, workspace, replays);
        }
        Ok(())
    }

    pub(super) fn complete(&mut self, id: i64, result: Result<Reply>) {
        let Some(Pending { caller, purpose }) = self.rpc.pending.remove(&id) else { return };
        let reply = result.as_ref().map_err(Error::clone);
        let applied = match purpose {
            Purpose::Plain | Purpose::Unheeded => Ok(()),
            Purpose::Prompt(session) => {
                return self.end_turn(&session, id, result.and_then(|reply| reply.parse()));
            }
            Purpose::New(workspace) => self.created(id, workspace, reply, caller.is_some()),
            Purpose::Reopen { session, .. } => {
                self.reopened(SessionKey { id: session, opened_by: id }, reply)
            }
            Purpose::SetMode(key, mode) => {
                reply.map(|_| self.confirm(&key, CurrentModeUpdate::new(mode).into()))
            }
            Purpose::SetConfig(key) => {
                reply.and_then(Reply::parse).map(|set: SetSessionConfigOptionResponse| {
                    // Some agents answer `{}`, which cannot mean that the option just set is gone.
                    if !set.config_options.is_empty() {
                        self.confirm(&key, ConfigOptionUpdate::new(set.config_options).into());
                    }
                })
            }
            Purpose::Leave(session) => {
                if reply
                    .map_or_else(|error| error.code() == ErrorCode::RESOURCE_NOT_FOUND, |_| true)
                {
                    self.end_session(&session, &Error::cancelled("the session was closed"));
                }
                Ok(())
            }
        };
        if let Some(caller) = caller {
            caller.send(applied.and(result)).ok();
        }
    }

    fn created(
        &mut self,
        request: i64,
        workspace: Arc<Workspace>,
        reply: Result<&Reply>,
        is_wanted: bool,
    ) -> Result<()> {
        let created = reply.and_then(Reply::parse).and_then(|created: NewSessionResponse| {
            self.check_vacant(&created.session_id)?;
            let key = SessionKey { id: created.session_id, opened_by: request };
            self.add_session(key.clone(), workspace.clone(), false);
            self.set_up(&key, created.modes, created.config_options);
            if !is_wanted {
                self.forget(&key);
            }
            Ok(())
        });
        if created.is_err() {
            self.start(Task::Release(workspace));
        }
        // Each goes to its session, waits for another `session/new`, or is dropped.
        for (update, bytes) in std::mem::take(&mut self.early) {
            self.unread_bytes -= bytes;
            self.route(update, bytes);
        }
        created
    }

    fn reopened(&mut self, key: SessionKey, reply: Result<&Reply>) -> Result<()> {
        // The answer to a resume has the same members.
        match reply.and_then(Reply::parse::<LoadSessionResponse>) {
            Ok(response) => {
                self.set_up(&key, response.modes, response.config_options);
                Ok(())
            }
            Err(error) => {
                self.remove_session(&key);
                Err(error)
            }
        }
    }

    /// The answer to `id` may have been in a frame that could not be read.
    pub(super) fn lose_answer(&mut self, id: i64, cause: Error) {
        if let Some(Pending { purpose: Purpose::Prompt(session), .. }) = self.rpc.pending.get(&id) {
            // Or it was not, and the turn would go on unseen.
            self.cancel(&session.clone(), Some(id));
        }
        self.complete(id, Err(cause));
    }

    pub(super) fn abandon_call(&mut self, id: i64) {
        if let Some(pending) = self.rpc.pending.get_mut(&id) {
            pending.caller = None;
            if matches!(pending.purpose, Purpose::Plain) {
                self.rpc.pending.remove(&id);
            }
            self.rpc.withdraw(id);
        }
        if let Some(key) = self.session_opened_by(id) {
            self.forget(&key);
        }
    }

    /// The workspaces of sessions that are being created.
    pub(super) fn creating(&self) -> impl Iterator<Item = &Arc<Workspace>> {
        self.rpc.pending.values().filter_map(|pending| match &pending.purpose {
            Purpose::New(workspace) => Some(workspace),
            _ => None,
        })
    }
}

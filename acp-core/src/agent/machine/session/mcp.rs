//! Requests to the MCP servers that live in a client.
//!
//! Such a server belongs to the attachment that named it. A turn can outlive that, and must then not
//! send the old client's ids to the new one, where they may mean something else.

use std::sync::Arc;
use std::task::Poll;

use acp_types::*;

use super::job::Ticket;
use super::state::{OwnerPhase, Session};
use crate::agent::machine::message::{Attachment, CallId};
use crate::error::{Error, Result};
use crate::protocol::capabilities::{hidden_speaker, tool_id};

impl Session {
    /// Sends `request` to a server that `attachment` has named, for the call `tool` of `turn`. It fills
    /// in the ids by which the client knows those, and is otherwise a [`call`](Self::call).
    ///
    /// # Errors
    ///
    /// Also if `attachment` no longer has the session.
    pub fn call_mcp(
        &mut self,
        (turn, tool): (Ticket, &ToolCallId),
        attachment: &Arc<Attachment>,
        request: &mut MessageMcpRequest,
    ) -> Poll<Result<CallId>> {
        self.check_attached(attachment)?;
        let speaker = self.speaker(turn);
        let hidden = hidden_speaker(speaker.as_ref(), attachment.client.codec.capabilities());
        request.tool_call_id = Some(tool_id(hidden, tool));
        request.session_id = Some(self.id_for(speaker.as_ref()));
        self.call(turn, MessageMcpRequest::METHOD, request)
    }

    /// The session to name in a request that belongs to no tool call, which the connection sends. There
    /// is none while the session is being opened, since the client may not know its id yet.
    ///
    /// # Errors
    ///
    /// If `attachment` no longer has the session.
    pub fn id_for_mcp(&self, attachment: &Arc<Attachment>) -> Result<Option<SessionId>> {
        self.check_attached(attachment)?;
        let is_open = self.owner.as_ref().is_some_and(|it| matches!(it.phase, OwnerPhase::Open));
        Ok(is_open.then(|| self.id.clone()))
    }

    fn check_attached(&self, attachment: &Arc<Attachment>) -> Result<()> {
        let is_owner = self.owner.as_ref().is_some_and(|owner| {
            Arc::ptr_eq(&owner.attachment, attachment)
                && !matches!(owner.phase, OwnerPhase::Evicted)
        });
        if is_owner && !self.is_detached() {
            return Ok(());
        }
        Err(Error::disconnected("the client that served it has left the session"))
    }
}

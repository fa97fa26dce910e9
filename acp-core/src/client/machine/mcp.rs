//! The agent's requests to the MCP servers that live in the client.
//!
//! A server is reached only while a session that was opened with it lasts, and only in the name of
//! that session or of its subagents.

use acp_types::*;

use super::encode::{CustomNotification, Response};
use super::event::Event;
use super::ids::{CallbackId, SessionKey};
use super::session::Phase;
use super::state::{ClientMachine, McpRequest};
use crate::error::{Error, Result, quoted};

pub(super) fn served_by_client(servers: &[McpServer]) -> Vec<McpServerAcpId> {
    let ids = servers.iter().filter_map(|server| match server {
        McpServer::Acp(server) => Some(server.server_id.clone()),
        _ => None,
    });
    ids.collect()
}

impl ClientMachine {
    /// Sends a [`MessageMcpNotification`] about the [request](Event::McpRequest) `id`.
    ///
    /// # Errors
    ///
    /// If that has been answered, or its session has ended.
    pub fn notify_mcp(&mut self, id: &CallbackId, notification: CustomNotification) -> Result<()> {
        if !self.mcp_requests.contains_key(id) {
            return Err(Error::cancelled("the MCP request is over"));
        }
        self.notify(notification)
    }

    pub(super) fn receive_mcp_request(
        &mut self,
        id: CallbackId,
        request: Box<MessageMcpRequest>,
    ) -> Result<()> {
        if request.tool_call_id.is_some() && request.session_id.is_none() {
            return Err(Error::invalid_params("toolCallId: must come with a sessionId"));
        }
        let session = self.session_of_server(&request.server_id, request.session_id.as_ref())?;
        let (server_id, request_id) = (request.server_id.clone(), request.request_id.clone());
        let is_same = |it: &McpRequest| it.server_id == server_id && it.request_id == request_id;
        if self.mcp_requests.values().any(is_same) {
            return Err(Error::invalid_params("requestId: a request with this id is under way"));
        }
        self.mcp_requests.insert(id.clone(), McpRequest { session, server_id, request_id });
        self.events.push_back(Event::McpRequest { id, session, request });
        Ok(())
    }

    pub(super) fn end_mcp_requests(&mut self, session: SessionKey) {
        let ended = self.mcp_requests.extract_if(.., |_, request| request.session == session);
        for (id, _) in ended.collect::<Vec<_>>() {
            self.respond(Response::failure(id.clone(), &Error::cancelled("the session has ended")));
            self.events.push_back(Event::Withdrawn(id));
        }
    }

    /// The session that was opened with `server`, and that goes by the id which the agent has `named`.
    fn session_of_server(
        &self,
        server: &McpServerAcpId,
        named: Option<&SessionId>,
    ) -> Result<SessionKey> {
        let owners = self.sessions.iter().filter(|(_, session)| {
            !matches!(session.phase, Phase::Queued { .. } | Phase::Ended)
                && session.mcp_servers.contains(server)
        });
        let mut owners = owners.map(|(key, _)| *key).peekable();
        if owners.peek().is_none() {
            let id = quoted(server.as_str());
            return Err(Error::not_found(format!("the MCP server {id} was not found")));
        }
        let is_meant = |key: &SessionKey| match named.map(|id| (id, self.stream_of(id))) {
            None => true,
            Some((_, Some(stream))) => stream == *key,
            // The agent may name a new session before it has told us the id.
            Some((id, None)) => self.creating.contains(key) && !self.has_ended(id),
        };
        let foreign = || Error::invalid_params("sessionId: that session does not have this server");
        owners.find(is_meant).ok_or_else(foreign)
    }
}

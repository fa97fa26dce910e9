//! What the client sends, and the end of that.

use std::collections::BTreeSet;
use std::time::Duration;

use acp_types::*;

use super::state::{Connection, ConnectionEvent, Extras, InService, Served, Timer};
use crate::agent::machine::message::ToSession;
use crate::error::Error;
use crate::limits::{Limits, at_most};
use crate::protocol::request::ClientCall;
use crate::rpc::{Input, Payload};
use crate::streams::Pace;
use crate::transport::{Arrival, Inbound, LinkState};

/// These wait outside the memory budget, so they must be small. They tell of progress, or are log lines.
const MCP_NOTIFICATION_BYTES: usize = 16 << 10;

/// A frame from a client, decoded. That can take a while and needs no machine, so it is a step of
/// its own.
#[derive(Debug)]
pub struct Received(Content);

#[derive(Debug)]
enum Content {
    Frame(Input<ClientCall>),
    Link(LinkState),
    Pace(SessionId, Pace),
}

impl Received {
    /// Decodes what a transport has read.
    pub fn decode(inbound: &Inbound, limits: &Limits) -> Self {
        Self(match inbound.arrival(limits) {
            Arrival::Frame(frame) => Content::Frame(Input::decode(frame, limits)),
            Arrival::Discarded(cause) => Content::Frame(Input::Malformed(cause)),
            Arrival::Link(state) => Content::Link(state),
            Arrival::Pace(session, pace) => Content::Pace(session.clone(), pace),
        })
    }
}

impl Connection {
    /// Takes what the transport has read next.
    pub fn handle_received(&mut self, received: Received, now: Duration) {
        match received.0 {
            _ if self.rpc.ended.is_some() => {}
            Content::Frame(input) => self.handle_input(input),
            Content::Link(LinkState::Away { silent_for }) => self.handle_away(silent_for, now),
            Content::Link(LinkState::Back) => self.handle_back(now),
            Content::Pace(session, pace) => self.handle_pace(session, pace),
        }
    }

    fn handle_input(&mut self, input: Input<ClientCall>) {
        match input {
            Input::Request { id, method, bytes, call } => {
                self.rpc.route_answer(&id, method, || call.as_ref().ok()?.session());
                let meta = call.as_ref().ok().and_then(ClientCall::meta);
                let extras = meta
                    .map(|meta| Box::new(Extras { meta: Some(meta.clone()), ..Extras::default() }));
                if self.rpc.admit(&id, bytes, InService { by: Served::Here, method, extras })
                    && let Err(error) = self.serve(&id, method, bytes, call)
                {
                    self.rpc.fail(&id, &error);
                }
            }
            Input::Notification { call: ClientCall::Cancel(cancel), .. } => {
                self.cancel(Box::new(cancel))
            }
            Input::CustomNotification { call, .. }
                if call.method == MessageMcpNotification::METHOD
                    && self.config.hello.agent_capabilities.mcp_capabilities.acp =>
            {
                self.receive_mcp_notification(&call.params);
            }
            Input::CustomNotification { bytes, call } => {
                if self.client.is_some() && self.rpc.queue_notification(call, bytes) {
                    self.events.push_back(ConnectionEvent::Notifications);
                }
            }
            Input::CancelRequest(id) => match self.rpc.served_mut(&id).map(|request| &request.by) {
                Some(Served::Session(session) | Served::Opening(session)) => {
                    let session = session.clone();
                    self.tell(session, ToSession::CancelRequest(id));
                }
                Some(_) => self.events.push_back(ConnectionEvent::Cancelled(id)),
                None => {}
            },
            Input::Response { id: RequestId::Number(id), result } => self.complete(id, result),
            Input::Malformed(malformed) => {
                for id in self.rpc.reject(&malformed) {
                    self.lose_answer(id, malformed.lost_answer());
                }
            }
            Input::Notification { .. } | Input::BadNotification(_) | Input::Response { .. } => {}
        }
    }

    fn receive_mcp_notification(&mut self, params: &Json) {
        let parsed =
            at_most("mcp_notification_bytes", MCP_NOTIFICATION_BYTES, params.as_str().len())
                .and_then(|()| Payload::new(params.as_str()).parse());
        match parsed {
            Ok(news) => self.events.push_back(ConnectionEvent::McpNotification(news)),
            Err(error) => tracing::warn!(%error, "dropped a notification"),
        }
    }

    /// Only its session knows whether an id is that of a subagent.
    fn cancel(&mut self, cancel: Box<CancelNotification>) {
        if self.routes.contains_key(&cancel.session_id) {
            return self.tell(cancel.session_id.clone(), ToSession::Cancel(cancel));
        }
        let parents = self.routes.iter().filter(|(_, route)| route.has_subagents);
        for session in parents.map(|(session, _)| session.clone()).collect::<Vec<_>>() {
            self.tell(session, ToSession::Cancel(cancel.clone()));
        }
    }

    /// Fires the deadlines that have passed.
    pub fn handle_timeout(&mut self, now: Duration) {
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::Handshake => {
                    self.handle_end(Error::disconnected("`initialize` did not come in time"), now);
                }
                Timer::Calls => self.time_out_calls(now),
                Timer::Unwatched => self.tell_all(|| ToSession::Unwatched),
                Timer::Commands(session) => self.repeat_commands(&session),
                Timer::Drain => {
                    self.abandon_sessions();
                    let closing = Error::cancelled("the connection is closing");
                    for (id, _) in self.rpc.fail_all(&closing) {
                        self.events.push_back(ConnectionEvent::Cancelled(id));
                    }
                    self.has_given_up = true;
                }
            }
        }
    }

    /// No more input comes, because of `cause`. Turns are cancelled unless they are
    /// [kept](Limits::keep_turns), and other requests are served for [`Limits::settle`] more (GAP-20).
    /// Returns false if the input had ended already.
    pub fn handle_end(&mut self, cause: Error, now: Duration) -> bool {
        if self.rpc.ended.is_some() {
            return false;
        }
        tracing::debug!(%cause, "end of input");
        self.rpc.ended = Some(cause.clone());
        let keeps_turn_for = self.time_to_keep_turns(now);
        self.tell_all(|| ToSession::Ended { keeps_turn_for });
        // No news of the streams comes any more.
        while let Some(session) = self.behind.keys().next().cloned() {
            self.handle_pace(session, Pace::Flowing);
        }
        while let Some(id) = self.rpc.pending.keys().next().copied() {
            self.lose_answer(id, cause.clone());
        }
        self.timers.set(Timer::Drain, now.saturating_add(self.rpc.limits.settle));
        true
    }

    /// No more output can be written. Call it after [`handle_end`](Self::handle_end), and at the
    /// latest before the connection is dropped, so that its sessions close.
    pub fn handle_write_failure(&mut self) {
        self.rpc.outbox.close();
        self.abandon_sessions();
        self.events.push_back(ConnectionEvent::Unblocked);
    }

    fn abandon_sessions(&mut self) {
        let asked = self.rpc.all_served().filter_map(|(_, request)| match &request.by {
            Served::Session(session) => Some(session),
            _ => None,
        });
        for session in asked.chain(self.routes.keys()).cloned().collect::<BTreeSet<_>>() {
            self.tell(session, ToSession::Abandoned);
        }
    }
}

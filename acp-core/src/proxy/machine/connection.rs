//! A relay's connection to one of its two peers.

use std::sync::Arc;
use std::time::Duration;

use acp_types::{CancelRequestNotification, Method, RequestId, SessionId};

use super::alias;
use super::jobs::Ticket;
use crate::budget::{Account, Reservation};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::rpc::{Class, Endpoint};
use crate::timers::Timers;

/// Ids are kept until they are answered, so their size must be bounded too.
pub(super) const ID_BYTES: usize = 1024;

pub(super) struct Connection {
    /// It serves this peer's requests. What it has pending are the other peer's requests that were
    /// sent here under an alias, each with its own id.
    pub(super) rpc: Endpoint<RequestId, Request>,
    /// What this peer must do in time. Its driver fires them, after it has read what has arrived.
    pub(super) timers: Timers<Deadline>,
    pub(super) write_failure: Option<Error>,
    /// The greatest id that this peer may still answer, although its answer is no longer wanted. One
    /// id stands for them all, because a peer need never answer and a list would only grow.
    greatest_abandoned: Option<RequestId>,
    /// A large frame that has left the outbox, and that the transport is still writing.
    writing: Reservation,
}

/// A peer's request that has not been answered, or one that a layer has sent in that peer's place.
#[derive(Clone)]
pub(super) struct Request {
    pub(super) method: Option<Method>,
    pub(super) session: Option<SessionId>,
    pub(super) stage: Stage,
    /// Whether it has taken its session from the other owners, who get it back if it fails.
    pub(super) is_claim: bool,
    pub(super) is_withdrawn: bool,
    /// Names it in a lane and among the jobs. Its id would not do, since a peer may use that again.
    pub(super) ticket: Option<Ticket>,
    /// The job whose layer has sent it, if the peer has not.
    pub(super) sent_by: Option<Ticket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It waits in a lane, or a layer holds it.
    BeforeLayers,
    /// The other peer has not been sent it.
    Unsent,
    Sent,
    SentUnderAlias(i64),
    /// Its answer waits in a lane, or a layer holds that.
    Answered,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deadline {
    /// For a remote client to send `initialize`.
    Handshake,
    /// For the client of an agent that has failed to send a request, whose answer can say why.
    FirstRequest,
    /// For reading what has arrived from a peer that can no longer be written to.
    LastInput,
    /// For the client to come back, before its turns are cancelled.
    Unwatched,
    /// For the turn of a prompt that was accepted to start.
    TurnStart(SessionId),
    /// For the agent to stop its work in a session that was lost, or in all of them.
    Settling(Option<SessionId>),
    /// For a layer to let go of the message that it holds.
    Job(Ticket),
    /// For the layers to pass on what an agent has said before its end.
    LastOutput,
}

impl Request {
    pub(super) fn new(method: Option<Method>, session: Option<SessionId>) -> Self {
        Self {
            method,
            session,
            stage: Stage::Unsent,
            is_claim: false,
            is_withdrawn: false,
            ticket: None,
            sent_by: None,
        }
    }

    pub(super) fn is_prompt(&self) -> bool {
        self.method == Some(Method::SessionPrompt)
    }

    pub(super) fn is_sent(&self) -> bool {
        matches!(self.stage, Stage::Sent | Stage::SentUnderAlias(_))
    }

    pub(super) fn is_unsent(&self) -> bool {
        matches!(self.stage, Stage::BeforeLayers | Stage::Unsent)
    }

    /// Whether only the other peer's answer can tell what it is doing, or which sessions it has.
    pub(super) fn has_lasting_effect(&self) -> bool {
        use Method::{Initialize, SessionClose, SessionFork, SessionNew};
        self.is_prompt()
            || self.takes_over()
            || matches!(self.method, Some(Initialize | SessionNew | SessionFork | SessionClose))
    }

    pub(super) fn is_in(&self, session: &SessionId) -> bool {
        self.session.as_ref() == Some(session)
    }

    /// Whether its method needs the session to have no other owner.
    pub(super) fn takes_over(&self) -> bool {
        matches!(
            self.method,
            Some(Method::SessionLoad | Method::SessionResume | Method::SessionDelete)
        )
    }
}

impl Connection {
    pub(super) fn new(limits: Arc<Limits>, account: Account) -> Self {
        Self {
            writing: account.empty(),
            rpc: Endpoint::new(limits, account),
            timers: Timers::new(),
            write_failure: None,
            greatest_abandoned: None,
        }
    }

    /// The ids of this peer's open requests for which `is_meant` holds.
    pub(super) fn requests(&self, is_meant: impl Fn(&Request) -> bool) -> Vec<RequestId> {
        let meant = self.rpc.all_served().filter(|(_, request)| is_meant(request));
        meant.map(|(id, _)| id.clone()).collect()
    }

    /// Leaves out those that only the layers have yet to deal with, so that no takeover or drain waits for
    /// a layer.
    pub(super) fn has_request(&self, is_meant: impl Fn(&Request) -> bool) -> bool {
        let counts = |it: &Request| !matches!(it.stage, Stage::BeforeLayers | Stage::Answered);
        self.rpc.all_served().any(|(_, request)| counts(request) && is_meant(request))
    }

    /// Whether the budget has room for `frame`. A small one always passes, since pacing bounds those.
    pub(super) fn check_room(&self, frame: &str) -> Result<()> {
        if self.is_large(frame) { self.rpc.account.reserve(frame.len()).map(drop) } else { Ok(()) }
    }

    fn is_large(&self, frame: &str) -> bool {
        frame.len() > self.rpc.limits.unsent_bytes
    }

    /// Only a client that has a stream for each session cares for `session`.
    pub(super) fn send(&mut self, session: Option<&SessionId>, frame: String) {
        self.rpc.outbox.push_in(session, frame, Class::Call);
    }

    /// Sends the other peer's request `id` to this one.
    pub(super) fn send_request(
        &mut self,
        id: &RequestId,
        session: Option<&SessionId>,
        frame: String,
    ) -> Result<Stage> {
        // An id that looks like an alias, as from a proxy before this one, could meet a real alias.
        if Some(id) > self.greatest_abandoned.as_ref() && alias::number(id).is_none() {
            self.send(session, frame);
            return Ok(Stage::Sent);
        }
        let number = self.rpc.ids.next();
        self.send(session, alias::with_id(&frame, &alias::id(number))?);
        self.rpc.pending.insert(number, id.clone());
        Ok(Stage::SentUnderAlias(number))
    }

    /// Tells this peer that the other's request `id` needs no answer any more.
    pub(super) fn withdraw(&mut self, id: &RequestId, stage: Stage, session: Option<&SessionId>) {
        let known_id = match stage {
            Stage::BeforeLayers | Stage::Unsent | Stage::Answered => return,
            Stage::Sent => id.clone(),
            Stage::SentUnderAlias(number) => alias::id(number),
        };
        self.rpc.notify_in(session, &CancelRequestNotification::new(known_id));
    }

    /// The other peer's request `id` has been answered without this one, which may answer it yet.
    pub(super) fn abandon(&mut self, id: &RequestId, stage: Stage) {
        match stage {
            Stage::Sent if Some(id) > self.greatest_abandoned.as_ref() => {
                self.greatest_abandoned = Some(id.clone());
            }
            Stage::SentUnderAlias(number) => drop(self.rpc.pending.remove(&number)),
            Stage::BeforeLayers | Stage::Unsent | Stage::Sent | Stage::Answered => {}
        }
    }

    /// The transport has written what it was given, and takes more.
    pub(super) fn handle_ready(&mut self) {
        self.writing.set(0);
    }

    /// A peer that has just left may show it here first, with its last frames still unread.
    pub(super) fn handle_write_failure(&mut self, cause: Error, now: Duration) {
        self.rpc.outbox.close();
        self.writing.set(0);
        self.write_failure = Some(cause);
        self.timers.set(Deadline::LastInput, now);
    }

    pub(super) fn poll_transmit(&mut self) -> Option<String> {
        let frame = self.rpc.outbox.pop()?;
        if self.is_large(&frame) {
            self.writing.set(frame.len());
        }
        Some(frame)
    }
}

//! One side of a relay: its transport, what waits to be written to it, and what it has asked.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::task::{Context, Poll, ready};

use acp_types::{Method, RequestId, SessionId};
use futures_util::SinkExt;

use crate::limits::at_most;
use crate::transport::Transport;
use crate::{Error, Result};

/// Ids are kept until they are answered, so their size must be bounded too.
const ID_BYTES: usize = 1024;

pub(super) struct Leg {
    pub(super) transport: Box<dyn Transport>,
    /// Each with whether it is the proxy's own answer to this side.
    queue: VecDeque<(String, bool)>,
    pub(super) queued_bytes: usize,
    pub(super) refusal_bytes: usize,
    pub(super) can_read: bool,
    can_write: bool,
    /// This side's requests that the other has not answered.
    pub(super) asked: BTreeMap<RequestId, Asked>,
}

pub(super) struct Asked {
    pub(super) method: Option<Method>,
    pub(super) session: Option<SessionId>,
    pub(super) is_withdrawn: bool,
}

impl Leg {
    pub(super) fn new(transport: Box<dyn Transport>) -> Self {
        let (queue, asked) = Default::default();
        Self {
            transport,
            queue,
            queued_bytes: 0,
            refusal_bytes: 0,
            can_read: true,
            can_write: true,
            asked,
        }
    }

    pub(super) fn send(&mut self, frame: String) {
        self.push(frame, false);
    }

    pub(super) fn refuse(&mut self, frame: String) {
        self.push(frame, true);
    }

    fn push(&mut self, frame: String, is_refusal: bool) {
        if self.can_write {
            self.queued_bytes += frame.len();
            self.refusal_bytes += if is_refusal { frame.len() } else { 0 };
            self.queue.push_back((frame, is_refusal));
        }
    }

    pub(super) fn remember(&mut self, id: &RequestId, asked: Asked, limit: usize) -> Result<()> {
        let texts = [
            asked.session.as_ref().map(SessionId::as_str),
            if let RequestId::String(id) = id { Some(id) } else { None },
        ];
        if texts.into_iter().flatten().any(|text| text.len() > ID_BYTES) {
            return Err(Error::limit("id_bytes", ID_BYTES));
        }
        if self.asked.len() >= limit {
            // Peers often leave a withdrawn request unanswered.
            self.asked.retain(|_, asked| !asked.is_withdrawn);
        }
        at_most("requests", limit, self.asked.len() + 1)?;
        self.asked.insert(id.clone(), asked);
        Ok(())
    }

    /// Hands the queue to the transport, and flushes if asked to. After an error, all is discarded.
    pub(super) fn poll_write(&mut self, cx: &mut Context<'_>, flush: bool) -> Poll<io::Result<()>> {
        let written = ready!(self.poll_drain(cx, flush));
        if written.is_err() {
            (self.queue, self.queued_bytes, self.refusal_bytes, self.can_write) =
                (VecDeque::new(), 0, 0, false);
        }
        Poll::Ready(written)
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>, flush: bool) -> Poll<io::Result<()>> {
        while !self.queue.is_empty() {
            ready!(self.transport.poll_ready_unpin(cx))?;
            let Some((frame, is_refusal)) = self.queue.pop_front() else { break };
            self.queued_bytes -= frame.len();
            self.refusal_bytes -= if is_refusal { frame.len() } else { 0 };
            self.transport.start_send_unpin(frame)?;
        }
        if flush && self.can_write {
            self.transport.poll_flush_unpin(cx)
        } else {
            Poll::Ready(Ok(()))
        }
    }
}

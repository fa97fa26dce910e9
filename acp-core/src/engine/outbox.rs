//! Frames on their way out, bounded in bytes.

use std::collections::{BTreeMap, VecDeque};
use std::task::{Poll, Waker};

/// Why a frame is sent, which decides what it counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A request or a notification.
    Call,
    /// The answer to a request that was served. The request stays in flight until it is sent.
    Reply,
    /// The answer to a request that was not. Reading pauses while too many are unsent.
    Refusal,
}

pub(crate) type Frames = VecDeque<(String, Class)>;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) bytes: usize,
    pub(crate) replies: usize,
    pub(crate) reply_bytes: usize,
    pub(crate) refusal_bytes: usize,
}

impl Tally {
    pub(crate) fn add(&mut self, bytes: usize, class: Class) {
        self.bytes += bytes;
        match class {
            Class::Call => {}
            Class::Reply => {
                self.replies += 1;
                self.reply_bytes += bytes;
            }
            Class::Refusal => self.refusal_bytes += bytes,
        }
    }

    fn subtract(&mut self, other: Self) {
        self.bytes -= other.bytes;
        self.replies -= other.replies;
        self.reply_bytes -= other.reply_bytes;
        self.refusal_bytes -= other.refusal_bytes;
    }
}

/// A sender's place in the line for credit.
#[derive(Debug)]
pub(crate) struct Ticket(u64);

/// ACP has no flow control, so senders wait here, first come first served. Control frames are
/// pushed without credit: each is owed for something that is already counted.
#[derive(Debug)]
pub(crate) struct Outbox {
    frames: Frames,
    unsent: Tally,
    limit: usize,
    line: BTreeMap<u64, Waker>,
    next_ticket: u64,
    driver: Option<Waker>,
    closed: bool,
}

impl Outbox {
    pub(crate) fn new(limit: usize) -> Self {
        let (frames, unsent, line) = Default::default();
        Self { frames, unsent, limit, line, next_ticket: 0, driver: None, closed: false }
    }

    pub(crate) fn unsent(&self) -> Tally {
        self.unsent
    }

    pub(crate) fn has_waiters(&self) -> bool {
        !self.line.is_empty()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.unsent.bytes == 0 || self.unsent.bytes + bytes <= self.limit
    }

    /// Ready when the caller may push `bytes`. Until then it holds a ticket, which it must give back
    /// through `leave` if it stops waiting.
    pub(crate) fn poll_credit(
        &mut self,
        ticket: &mut Option<Ticket>,
        bytes: usize,
        waker: &Waker,
    ) -> Poll<()> {
        let is_first = self.line.keys().next() == ticket.as_ref().map(|Ticket(number)| number);
        if self.closed || (is_first && self.has_room(bytes)) {
            self.leave(ticket.take());
            return Poll::Ready(());
        }
        if ticket.is_none() {
            // A client that has paused its reading must resume, lest the agent wait for it too.
            self.wake_driver();
        }
        let Ticket(number) = ticket.get_or_insert_with(|| {
            self.next_ticket += 1;
            Ticket(self.next_ticket)
        });
        self.line.insert(*number, waker.clone());
        Poll::Pending
    }

    pub(crate) fn leave(&mut self, ticket: Option<Ticket>) {
        if let Some(Ticket(number)) = ticket {
            self.line.remove(&number);
            self.wake_first();
        }
    }

    pub(crate) fn push(&mut self, frame: String, class: Class) {
        if !self.closed {
            self.unsent.add(frame.len(), class);
            self.frames.push_back((frame, class));
            self.wake_driver();
        }
    }

    /// Credits what the driver has `written`, and refills its `batch` if that is empty.
    pub(crate) fn exchange(&mut self, written: Tally, batch: &mut Frames, driver: &Waker) {
        if written.bytes > 0 && !self.closed {
            self.unsent.subtract(written);
            self.wake_first();
        }
        if batch.is_empty() {
            std::mem::swap(&mut self.frames, batch);
            if batch.is_empty() {
                // An idle connection keeps no room from its last burst.
                self.frames.shrink_to(16);
                batch.shrink_to(16);
            }
        }
        if !self.driver.as_ref().is_some_and(|known| known.will_wake(driver)) {
            self.driver = Some(driver.clone());
        }
    }

    /// Discards what is queued and all that follows, because it can no longer be written.
    pub(crate) fn close(&mut self) {
        (self.frames, self.unsent, self.closed) = (Frames::new(), Tally::default(), true);
        self.line.values().for_each(Waker::wake_by_ref);
    }

    pub(crate) fn wake_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }

    fn wake_first(&self) {
        if let Some(first) = self.line.values().next() {
            first.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_frame_does_not_overtake_a_large_one_that_waits() {
        let (mut outbox, waker) = (Outbox::new(10), Waker::noop());
        let (mut large, mut small) = (None, None);
        outbox.push("12345".into(), Class::Call);
        assert!(outbox.poll_credit(&mut large, 100, waker).is_pending());
        assert!(outbox.poll_credit(&mut small, 1, waker).is_pending());

        outbox.exchange(outbox.unsent(), &mut Frames::new(), waker);
        assert!(outbox.poll_credit(&mut small, 1, waker).is_pending());
        assert!(outbox.poll_credit(&mut large, 100, waker).is_ready());
        assert!(outbox.poll_credit(&mut small, 1, waker).is_ready());
    }
}

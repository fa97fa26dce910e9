//! The frames that a sender keeps, in case they must be written again.

use std::collections::VecDeque;

/// A numbered run of outgoing frames, from the oldest that the peer may lack to the newest.
///
/// A *count* is a number of frames since the very first, so it names the place behind that many.
///
/// ```
/// let mut backlog = acp_core::resumable::Backlog::default();
/// for frame in ["a", "b", "c"] {
///     backlog.push(frame.into());
///     backlog.mark_written();
/// }
/// // The link has failed, and the peer says that it has one frame.
/// assert!(backlog.rewind(1));
/// assert_eq!(backlog.next_unwritten(), Some("b"));
/// assert!(!backlog.rewind(0));
/// ```
#[derive(Debug, Default)]
pub struct Backlog {
    frames: VecDeque<String>,
    /// The count before the first of `frames`.
    forgotten: u64,
    written: u64,
    /// The highest that `written` has ever been.
    furthest: u64,
    cost: usize,
    written_cost: usize,
}

impl Backlog {
    /// The [cost](Self::cost_of) that a peer leaves unacknowledged at most, apart from one last frame.
    pub const WINDOW: usize = 1 << 20;

    /// A frame counts with its place in a queue, so that a flood of tiny ones is bounded too.
    pub fn cost_of(length: usize) -> usize {
        length + 64
    }

    /// The cost of all that is kept.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// The part of that which has been written.
    pub fn written_cost(&self) -> usize {
        self.written_cost
    }

    /// The count of frames that are no longer kept.
    pub fn forgotten(&self) -> u64 {
        self.forgotten
    }

    /// The count of frames that have been written.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Adds a frame at the end.
    pub fn push(&mut self, frame: String) {
        self.cost += Self::cost_of(frame.len());
        self.frames.push_back(frame);
    }

    /// The frame to write next.
    pub fn next_unwritten(&self) -> Option<&str> {
        self.frames.get((self.written - self.forgotten) as usize).map(String::as_str)
    }

    /// Passes that frame, which is still kept.
    pub fn mark_written(&mut self) {
        if let Some(frame) = self.next_unwritten() {
            self.written_cost += Self::cost_of(frame.len());
            self.written += 1;
            self.furthest = self.furthest.max(self.written);
        }
    }

    /// Forgets the frames up to `count`, which the peer has. Returns false and changes nothing if some of
    /// them were never written, or if later ones are forgotten already.
    pub fn acknowledge(&mut self, count: u64) -> bool {
        if !(self.forgotten..=self.furthest).contains(&count) {
            return false;
        }
        while self.written < count {
            self.mark_written();
        }
        while self.forgotten < count {
            self.forget_oldest();
        }
        true
    }

    /// As [`acknowledge`](Self::acknowledge), and all that follows `count` is to be written again.
    pub fn rewind(&mut self, count: u64) -> bool {
        let is_possible = self.acknowledge(count);
        if is_possible {
            (self.written, self.written_cost) = (count, 0);
        }
        is_possible
    }

    /// For a peer that acknowledges nothing: forgets each frame behind which at least `cost` has been
    /// written.
    pub fn keep_last(&mut self, cost: usize) {
        while let Some(oldest) = self.frames.front()
            && self.written_cost >= cost + Self::cost_of(oldest.len())
        {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let cost = self.frames.pop_front().map_or(0, |frame| Self::cost_of(frame.len()));
        (self.cost, self.written_cost) = (self.cost - cost, self.written_cost - cost);
        self.forgotten += 1;
        if self.frames.is_empty() {
            // An idle connection keeps no room from its last burst.
            self.frames.shrink_to(16);
        }
    }
}

//! The frames that wait to be posted, and which of them may go at the same time.

use std::collections::{HashSet, VecDeque};

use acp_core::types::{RequestId, SessionId};
use bytes::Bytes;

use crate::wire::POST_SLOTS;

/// No more frames are taken while so many, or so many bytes, wait or are being posted.
const MOST_FRAMES: usize = 256;
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Post {
    pub(super) frame: Bytes,
    /// The session that its header names.
    pub(super) session: Option<SessionId>,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Request(RequestId),
    Response(RequestId),
    /// A notification, or something that is no message.
    Other,
}

/// Names a POST that is under way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ticket {
    pub(super) slot: usize,
    pub(super) number: u64,
}

/// A session's frames are posted one after the other, and different sessions' side by side. A frame of no
/// session may bear on any, as a login or a `$/cancel_request` does, so nothing passes it in either direction.
#[derive(Default)]
pub(super) struct Queue {
    posts: VecDeque<(Post, Option<Ticket>)>,
    bytes: usize,
    busy_slots: [bool; POST_SLOTS],
    last_number: u64,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.posts.is_empty()
    }

    /// One frame that is larger than the bound must not keep a cancel for another session out.
    pub(super) fn has_room(&self) -> bool {
        self.posts.len() < MOST_FRAMES && (self.bytes < MOST_BYTES || self.posts.len() == 1)
    }

    pub(super) fn push(&mut self, post: Post) {
        self.bytes += post.frame.len();
        self.posts.push_back((post, None));
    }

    /// The next frame that may be posted now.
    pub(super) fn start(&mut self) -> Option<(Post, Ticket)> {
        let slot = self.busy_slots.iter().position(|is_busy| !is_busy)?;
        let place = self.first_ready()?;
        self.last_number += 1;
        self.busy_slots[slot] = true;
        let (post, ticket) = &mut self.posts[place];
        Some((post.clone(), *ticket.insert(Ticket { slot, number: self.last_number })))
    }

    pub(super) fn finish(&mut self, ticket: Ticket) -> Option<Post> {
        let place = self.posts.iter().position(|(_, its)| *its == Some(ticket))?;
        let (post, _) = self.posts.remove(place)?;
        self.bytes -= post.frame.len();
        self.busy_slots[ticket.slot] = false;
        Some(post)
    }

    fn first_ready(&self) -> Option<usize> {
        let mut sessions_ahead = HashSet::new();
        for (place, (post, ticket)) in self.posts.iter().enumerate() {
            let is_waiting = ticket.is_none();
            match &post.session {
                None => return (is_waiting && place == 0).then_some(place),
                Some(session) if is_waiting && !sessions_ahead.contains(session) => {
                    return Some(place);
                }
                Some(session) => _ = sessions_ahead.insert(session),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_go_side_by_side_and_nothing_passes_a_frame_of_none() {
        let mut queue = Queue::default();
        for frame in ["a1", "a2", "b1", "-", "c1"] {
            let session = (frame != "-").then(|| frame[..1].into());
            queue.push(Post { frame: frame.into(), session, kind: Kind::Other });
        }
        for expected in [&["a1", "b1"][..], &["a2"], &["-"], &["c1"]] {
            let started: Vec<_> = std::iter::from_fn(|| queue.start()).collect();
            assert_eq!(started.iter().map(|(post, _)| &post.frame).collect::<Vec<_>>(), expected);
            started.into_iter().for_each(|(_, ticket)| drop(queue.finish(ticket)));
        }
        assert!(queue.is_empty());
    }
}

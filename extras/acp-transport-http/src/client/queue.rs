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
    /// The frames of one lane are posted in order. Each session has one, and so have the frames of none.
    pub(super) lane: Option<SessionId>,
    pub(super) kind: Kind,
}

impl Post {
    pub(super) fn new(frame: Bytes, session: Option<SessionId>, kind: Kind) -> Self {
        Self { frame, lane: session.clone(), session, kind }
    }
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

/// Lanes go side by side, so a large prompt delays no other session's cancel.
#[derive(Default)]
pub(super) struct Queue {
    posts: VecDeque<(Post, Option<Ticket>)>,
    busy_slots: [bool; POST_SLOTS],
    last_number: u64,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.posts.is_empty()
    }

    /// One frame that is larger than the bound must not keep a cancel for another session out.
    pub(super) fn has_room(&self) -> bool {
        let lengths = self.posts.iter().map(|(post, _)| post.frame.len());
        let (all, largest) = (lengths.clone().sum::<usize>(), lengths.max().unwrap_or(0));
        self.posts.len() < MOST_FRAMES && all - largest < MOST_BYTES
    }

    pub(super) fn push(&mut self, post: Post) {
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
        self.busy_slots[ticket.slot] = false;
        Some(post)
    }

    fn first_ready(&self) -> Option<usize> {
        let mut lanes_ahead = HashSet::new();
        self.posts
            .iter()
            .position(|(post, ticket)| lanes_ahead.insert(&post.lane) && ticket.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_go_side_by_side_and_each_in_order() {
        let mut queue = Queue::default();
        for frame in ["a1", "a2", "-1", "-2", "a3", "b1"] {
            let session = (!frame.starts_with('-')).then(|| frame[..1].into());
            queue.push(Post::new(frame.into(), session, Kind::Other));
        }
        for expected in [&["a1", "-1", "b1"][..], &["a2", "-2"], &["a3"]] {
            let started: Vec<_> = std::iter::from_fn(|| queue.start()).collect();
            assert_eq!(started.iter().map(|(post, _)| &post.frame).collect::<Vec<_>>(), expected);
            started.into_iter().for_each(|(_, ticket)| drop(queue.finish(ticket)));
        }
        assert!(queue.is_empty());
    }
}

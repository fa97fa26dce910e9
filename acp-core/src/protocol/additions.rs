//! `_meta` and further members that an agent adds to an answer which the library writes.

use std::collections::BTreeMap;

use acp_types::*;

use crate::rpc::{self, Message};

#[derive(Debug, Default)]
pub(crate) struct Additions {
    pub(crate) meta: Option<Meta>,
    pub(crate) members: UnknownMembers,
}

/// This answer has no field but `_meta`, so any other reads as it with all its members unknown.
type AnyAnswer = CloseSessionResponse;

impl Additions {
    pub(crate) fn is_empty(&self) -> bool {
        self.meta.is_none() && self.members.is_empty()
    }

    pub(crate) fn add(&mut self, meta: Option<Meta>, members: &UnknownMembers) {
        self.meta = merge_meta(self.meta.take(), meta);
        self.members.merge(members);
    }

    /// Adds these to a frame that answers with success. What it has already stays as it is.
    pub(crate) fn apply(mut self, frame: String) -> String {
        let Ok(Message::Response { id, result: Ok(result) }) = Message::parse(frame.as_bytes())
        else {
            return frame;
        };
        let Ok(mut answer) = result.parse::<AnyAnswer>() else { return frame };
        self.add(answer.meta, &answer.unknown);
        (answer.meta, answer.unknown) = (self.meta, self.members);
        rpc::response(&id, &answer)
    }
}

/// The members of both. Where they share a name, the later counts.
pub(crate) fn merge_meta(earlier: Option<Meta>, later: Option<Meta>) -> Option<Meta> {
    let (Some(earlier), Some(later)) = (&earlier, &later) else { return later.or(earlier) };
    let members = |meta: &Meta| meta.parse::<BTreeMap<String, Json>>().unwrap_or_default();
    Meta::new(&members(earlier).into_iter().chain(members(later)).collect::<BTreeMap<_, _>>()).ok()
}

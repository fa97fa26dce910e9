//! What a client has been shown of the tool calls that are open, so that it is sent only what is new.

use std::collections::BTreeMap;

use acp_types::{Patch, SessionId, ToolCallContent, ToolCallUpdate, v2};

use super::tools::{write_call, write_content, write_contents};
use crate::protocol::event::ToolKey;
use crate::protocol::ongoing::is_open;

#[derive(Debug, Default)]
pub(super) struct ShownCalls(BTreeMap<ToolKey, ShownCall>);

#[derive(Debug, Default)]
struct ShownCall {
    /// `None` if the client has content that this does not know.
    content: Option<Vec<ToolCallContent>>,
    offers_cancel: bool,
}

/// A change to a tool call, before it is put into the form of version 2.
#[derive(Clone, Copy)]
pub(super) struct CallChange<'a> {
    pub(super) speaker: Option<&'a SessionId>,
    pub(super) update: &'a ToolCallUpdate,
    /// Stands in for that of `update`, so that a new call's need not be copied.
    pub(super) content: Option<&'a [ToolCallContent]>,
    pub(super) is_new: bool,
    pub(super) offers_cancel: bool,
}

impl CallChange<'_> {
    fn key(&self) -> ToolKey {
        (self.speaker.cloned(), self.update.tool_call_id.clone())
    }

    fn ends_call(&self) -> bool {
        self.update.status.as_ref().is_some_and(|status| !is_open(status))
    }
}

impl ShownCalls {
    /// The updates for `change`. Once they are certain to be sent, it must be [noted](Self::note).
    pub(super) fn write(&self, change: CallChange<'_>) -> Vec<v2::SessionUpdate> {
        let (id, shown) = (&change.update.tool_call_id, self.0.get(&change.key()));
        let mut call = write_call(change.update);
        if change.offers_cancel {
            call.capabilities = Patch::Set(
                v2::ToolCallCapabilities::new().with_cancel(v2::ToolCallCancelCapabilities::new()),
            );
        } else if change.ends_call() && shown.is_some_and(|it| it.offers_cancel) {
            call.capabilities = Patch::Clear;
        }
        let Some(content) = change.content else { return vec![call.into()] };
        let says_more = call != v2::ToolCallUpdate::new(id);
        let known = shown.and_then(|it| it.content.as_deref()).filter(|_| !change.is_new);
        // With nothing to spare the client, one frame is better than two.
        let known = known.filter(|known| !(known.is_empty() && says_more));
        let Some(added) = known.and_then(|known| content.strip_prefix(known)) else {
            call.content = Patch::Set(write_contents(content));
            return vec![call.into()];
        };
        let chunks = added
            .iter()
            .filter_map(write_content)
            .map(|item| v2::ToolCallContentChunk::new(id, item).into());
        chunks.chain(says_more.then(|| call.into())).collect()
    }

    pub(super) fn note(&mut self, change: CallChange<'_>) {
        let key = change.key();
        if change.ends_call() {
            self.0.remove(&key);
            return;
        }
        if change.is_new {
            self.0
                .insert(key.clone(), ShownCall { content: Some(Vec::new()), offers_cancel: false });
        } else if change.offers_cancel {
            self.0.entry(key.clone()).or_default();
        }
        let Some(shown) = self.0.get_mut(&key) else { return };
        shown.offers_cancel |= change.offers_cancel;
        if let Some(content) = change.content {
            let known = shown.content.get_or_insert_default();
            known.truncate(known.iter().zip(content).take_while(|(a, b)| a == b).count());
            known.extend_from_slice(&content[known.len()..]);
        }
    }

    /// The client's content of this call has been changed in some other way.
    pub(super) fn forget_content(&mut self, key: ToolKey) {
        self.0.entry(key).and_modify(|shown| shown.content = None);
    }
}

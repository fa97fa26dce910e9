//! Bounds what a message's lists take once they are decoded.

use std::cell::Cell;

thread_local! {
    /// What lists may still take. `None` once they have asked for more.
    static ROOM: Cell<Option<usize>> = const { Cell::new(Some(usize::MAX)) };
}

/// Runs `decode`, and returns with its result the bytes that this crate's lists took meanwhile.
///
/// Text takes as much memory as it did on the wire, but an item of a list can take 25 times that. So
/// decoding fails as soon as lists pass `limit`, and the count is then `None`.
///
/// ```
/// use acp_types::{PromptRequest, meter_lists};
///
/// let text = r#"{"sessionId":"s","prompt":[{"type":"text","text":""}]}"#;
/// let (prompt, bytes) = meter_lists(10, || serde_json::from_str::<PromptRequest>(text));
/// assert!(prompt.is_err() && bytes.is_none());
/// ```
pub fn meter_lists<T>(limit: usize, decode: impl FnOnce() -> T) -> (T, Option<usize>) {
    /// Lifts the limit, after a panic too.
    struct Restore(Option<usize>);

    impl Drop for Restore {
        fn drop(&mut self) {
            ROOM.set(self.0);
        }
    }

    let _outer = Restore(ROOM.replace(Some(limit)));
    let decoded = decode();
    (decoded, ROOM.get().map(|room| limit - room))
}

/// Counts one item, and returns whether there was room for it.
pub(crate) fn admit<T>() -> bool {
    // Twice, for a list's spare capacity and for the allocator's overhead on the item's strings.
    let room = ROOM.get().and_then(|room| room.checked_sub(2 * size_of::<T>()));
    // Outside `meter_lists` nothing is counted.
    if ROOM.get() != Some(usize::MAX) {
        ROOM.set(room);
    }
    room.is_some()
}

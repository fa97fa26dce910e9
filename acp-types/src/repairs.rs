//! Tells of the values that decoding has left out.

use std::cell::Cell;

use crate::wire::Invalid;

#[derive(Clone, Copy, PartialEq)]
enum Watch {
    Off,
    On,
    Found,
}

thread_local! {
    static WATCH: Cell<Watch> = const { Cell::new(Watch::Off) };
    /// Apart from the flag, because a thread's value that needs dropping is slower to reach.
    static FIRST: Cell<Option<Invalid>> = const { Cell::new(None) };
}

/// Runs `decode`, and returns with its result what was wrong with the first value that it left out.
///
/// Where the schema marks a member as repairable, a bad value reads as the default and a bad item of a
/// list is skipped. The words never quote the value.
///
/// ```
/// use acp_types::{Plan, watch_repairs};
///
/// let (plan, repair) = watch_repairs(|| serde_json::from_str::<Plan>(r#"{"entries":[7]}"#));
/// assert!(plan.unwrap().entries.is_empty());
/// assert_eq!(repair.unwrap(), "[0]: expected an object, found a number");
/// ```
pub fn watch_repairs<T>(decode: impl FnOnce() -> T) -> (T, Option<String>) {
    let outer = WATCH.replace(Watch::On);
    let decoded = decode();
    let has_found = WATCH.replace(outer) == Watch::Found;
    (decoded, has_found.then(|| FIRST.take()).flatten().map(|invalid| invalid.to_string()))
}

#[cold]
pub(crate) fn note(invalid: Invalid) {
    if WATCH.get() == Watch::On {
        WATCH.set(Watch::Found);
        FIRST.set(Some(invalid));
    }
}

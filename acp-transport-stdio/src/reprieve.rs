//! Who must be waited for before a signal may end the process.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

static GRANTED: Mutex<Vec<Weak<Duration>>> = Mutex::new(Vec::new());

/// While it is kept, a signal does not end the process before its time, counted from the signal, is up.
#[derive(Debug)]
pub(crate) struct Reprieve {
    _time: Arc<Duration>,
}

impl Reprieve {
    pub(crate) fn new(time: Duration) -> Self {
        let time = Arc::new(time);
        let mut granted = GRANTED.lock().unwrap_or_else(PoisonError::into_inner);
        granted.retain(|time| time.strong_count() > 0);
        granted.push(Arc::downgrade(&time));
        Self { _time: time }
    }

    /// Among those that are still kept.
    pub(crate) fn longest() -> Duration {
        let granted = GRANTED.lock().unwrap_or_else(PoisonError::into_inner);
        granted.iter().filter_map(Weak::upgrade).map(|time| *time).max().unwrap_or_default()
    }
}

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No user's code runs under these locks, so a panic elsewhere leaves what they guard in order.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Deadlines, at most one for each `T`.
#[derive(Debug)]
pub(crate) struct Timers<T> {
    by_time: BTreeSet<(Duration, T)>,
    by_timer: BTreeMap<T, Duration>,
}

impl<T: Ord + Clone> Timers<T> {
    pub(crate) fn new() -> Self {
        Self { by_time: BTreeSet::new(), by_timer: BTreeMap::new() }
    }

    pub(crate) fn set(&mut self, timer: T, deadline: Duration) {
        self.clear(&timer);
        self.by_timer.insert(timer.clone(), deadline);
        self.by_time.insert((deadline, timer));
    }

    pub(crate) fn clear(&mut self, timer: &T) {
        if let Some((timer, deadline)) = self.by_timer.remove_entry(timer) {
            self.by_time.remove(&(deadline, timer));
        }
    }

    pub(crate) fn is_set(&self, timer: &T) -> bool {
        self.by_timer.contains_key(timer)
    }

    pub(crate) fn next_deadline(&self) -> Option<Duration> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    pub(crate) fn pop_due(&mut self, now: Duration) -> Option<T> {
        self.next_deadline().filter(|deadline| *deadline <= now)?;
        let (_, timer) = self.by_time.pop_first()?;
        self.by_timer.remove(&timer);
        // An empty tree keeps a node, and most connections have no deadline once they are idle.
        if self.by_time.is_empty() {
            *self = Self::new();
        }
        Some(timer)
    }
}

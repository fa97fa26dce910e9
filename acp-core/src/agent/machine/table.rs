use std::cell::Cell;
use std::collections::BTreeMap;

use acp_types::SessionId;
use slab::Slab;

/// Values by session id. A task asks for its own session many times in a row, so the last one that
/// was found is tried first.
#[derive(Debug)]
pub(super) struct Table<T> {
    slots: Slab<(SessionId, T)>,
    index: BTreeMap<SessionId, usize>,
    recent: Cell<usize>,
}

impl<T> Table<T> {
    pub(super) fn new() -> Self {
        Self { slots: Slab::new(), index: BTreeMap::new(), recent: Cell::new(0) }
    }

    fn find(&self, id: &SessionId) -> Option<usize> {
        if self.slots.get(self.recent.get()).is_none_or(|(known, _)| known != id) {
            self.recent.set(*self.index.get(id)?);
        }
        Some(self.recent.get())
    }

    pub(super) fn get(&self, id: &SessionId) -> Option<&T> {
        Some(&self.slots[self.find(id)?].1)
    }

    pub(super) fn get_mut(&mut self, id: &SessionId) -> Option<&mut T> {
        let slot = self.find(id)?;
        Some(&mut self.slots[slot].1)
    }

    pub(super) fn get_or_insert_with(
        &mut self,
        id: &SessionId,
        value: impl FnOnce() -> T,
    ) -> &mut T {
        let slot = self.find(id).unwrap_or_else(|| {
            let slot = self.slots.insert((id.clone(), value()));
            self.index.insert(id.clone(), slot);
            slot
        });
        &mut self.slots[slot].1
    }

    pub(super) fn remove(&mut self, id: &SessionId) {
        if let Some(slot) = self.index.remove(id) {
            self.slots.remove(slot);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    pub(super) fn ids(&self) -> Vec<SessionId> {
        self.index.keys().cloned().collect()
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().map(|(_, (_, value))| value)
    }
}

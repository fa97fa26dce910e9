//! Lets the changes to one file take turns, in the order in which they were asked for.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};

use futures_util::future::join;

use crate::paths::Identity;
use crate::peer::Principal;
use crate::runtime::Runtime;
use crate::sync::lock;

/// First come, first served. Unlike with a lock, a place is taken at once, before any await.
#[derive(Debug, Default)]
pub(crate) struct Queue(Mutex<Places>);

#[derive(Debug, Default)]
struct Places {
    last_number: u64,
    wakers: BTreeMap<u64, Waker>,
}

/// A place in a [`Queue`]. Dropping it lets the next one go.
#[derive(Debug)]
pub(crate) struct Place {
    queue: Arc<Queue>,
    number: u64,
}

impl Queue {
    pub(crate) fn join(self: &Arc<Self>) -> Place {
        let mut places = lock(&self.0);
        places.last_number += 1;
        let number = places.last_number;
        places.wakers.insert(number, Waker::noop().clone());
        Place { queue: self.clone(), number }
    }
}

impl Place {
    /// Completes once all earlier places have been dropped.
    pub(crate) async fn reached(&self) {
        poll_fn(|cx| {
            let wakers = &mut lock(&self.queue.0).wakers;
            if wakers.keys().next() == Some(&self.number) {
                return Poll::Ready(());
            }
            wakers.insert(self.number, cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let wakers = &mut lock(&self.queue.0).wakers;
        wakers.remove(&self.number);
        wakers.values().take(1).for_each(Waker::wake_by_ref);
    }
}

/// What tells which file a path means.
#[derive(Debug)]
pub(crate) struct FileKeys {
    name: Key,
    /// Hard links share only this. It cannot stand in for the name, because a missing file has none,
    /// and an editor that saves by renaming gives the file a new one.
    number: Option<Key>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Key {
    /// On the machine of a principal's client or, without one, on ours.
    Name(Option<Principal>, Identity),
    Number(u64),
}

impl FileKeys {
    pub(crate) async fn on_this_machine(path: &Path, runtime: &dyn Runtime) -> Self {
        let (name, number) =
            join(Identity::on_this_machine(path, runtime), runtime.file_number(path)).await;
        Self { name: Key::Name(None, name), number: number.map(Key::Number) }
    }

    pub(crate) fn on_machine_of(principal: &Principal, path: &Path) -> Self {
        Self { name: Key::Name(Some(principal.clone()), Identity::of(path)), number: None }
    }
}

/// The files that are being changed.
#[derive(Debug, Default)]
pub(crate) struct FileOrder(Mutex<HashMap<Key, Weak<File>>>);

/// What is known of a file while some change to it is planned, waiting or running.
#[derive(Debug, Default)]
pub(crate) struct File {
    queue: Arc<Queue>,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    /// Of the text that was last read or written.
    hash: Option<u64>,
    foreign_changes: u64,
}

/// The right to change a file, until this is dropped.
#[derive(Debug)]
pub(crate) struct FileGuard {
    /// By its name.
    pub(crate) file: Arc<File>,
    place: Place,
    by_number: Option<(Arc<File>, Place)>,
}

impl FileOrder {
    /// Waits for the turn of a change to the file that `keys` finds.
    ///
    /// Finding the keys may look at the disk, and two such looks end in any order. So they take turns
    /// too, by their place `arrival`, which the caller took when the change was asked for.
    pub(crate) async fn lock(
        &self,
        arrival: Place,
        keys: impl Future<Output = FileKeys>,
    ) -> FileGuard {
        arrival.reached().await;
        let guard = self.join(keys.await);
        drop(arrival);
        guard.place.reached().await;
        if let Some((_, place)) = &guard.by_number {
            place.reached().await;
        }
        guard
    }

    /// Both places are taken under one lock, or two changes could each be ahead of the other.
    fn join(&self, keys: FileKeys) -> FileGuard {
        let mut files = lock(&self.0);
        let mut join = |key| {
            if files.len() == files.capacity() {
                files.retain(|_, file| file.strong_count() > 0);
            }
            let known = files.entry(key).or_default();
            let file = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&file);
            let place = file.queue.join();
            (file, place)
        };
        let (file, place) = join(keys.name);
        FileGuard { file, place, by_number: keys.number.map(join) }
    }
}

impl FileGuard {
    /// Notes what a read has found. Returns a number that stays the same for as long as the file
    /// changes only through these guards.
    pub(crate) fn note_read(&self, text: &str) -> u64 {
        let (hash, mut seen) = (hash_of(text), lock(&self.file.seen));
        seen.foreign_changes += u64::from(seen.hash.replace(hash) != Some(hash));
        seen.foreign_changes
    }

    /// Notes that an edit has left this text.
    pub(crate) fn note_edited(&self, text: &str) {
        lock(&self.file.seen).hash = Some(hash_of(text));
    }
}

fn hash_of(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    hasher.finish()
}

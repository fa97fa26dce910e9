//! Lets the changes to one file take turns, in the order in which they were asked for.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};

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

/// The files that are being changed, by a key `K` that all names of one file share.
#[derive(Debug)]
pub(crate) struct FileOrder<K>(Mutex<HashMap<K, Weak<File>>>);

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
    pub(crate) file: Arc<File>,
    _place: Place,
}

impl<K: Eq + Hash> FileOrder<K> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Waits for the turn of a change to the file that `key` finds.
    ///
    /// Finding the key may look at the disk, and two such looks end in any order. So they take turns
    /// too, by their place `arrival`, which the caller took when the change was asked for.
    pub(crate) async fn lock(&self, arrival: Place, key: impl Future<Output = K>) -> FileGuard {
        arrival.reached().await;
        let locked = self.file(key.await).lock();
        drop(arrival);
        locked.await
    }

    fn file(&self, key: K) -> Arc<File> {
        let mut files = lock(&self.0);
        if files.len() == files.capacity() {
            files.retain(|_, file| file.strong_count() > 0);
        }
        let known = files.entry(key).or_default();
        let file = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&file);
        file
    }
}

impl File {
    /// Takes a place now, and completes when it is reached.
    pub(crate) fn lock(self: Arc<Self>) -> impl Future<Output = FileGuard> {
        let place = self.queue.join();
        async {
            place.reached().await;
            FileGuard { file: self, _place: place }
        }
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

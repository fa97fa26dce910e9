//! Memory for a large message: pages that are used again while such messages come in a run, and then go
//! back to the system.

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};

/// From this size on, a message gets pages of its own.
pub(super) const LARGE_BYTES: usize = 256 << 10;
/// glibc maps an allocation of this size by itself. A smaller one may come from its heap, where what is
/// freed stays with the process as long as anything behind it is in use.
const ALWAYS_MAPPED_BYTES: usize = 32 << 20;

/// The bytes that all connections of the process may keep for their next message.
static SPARE_BYTES: Semaphore = Semaphore::const_new(32 << 20);

/// The memory of a connection's last large message. Fresh pages are most of such a message's cost.
#[derive(Default)]
pub(super) struct Spare {
    last_message: Option<Bytes>,
    /// Also held while the next message uses the memory, since that may be more than it needs.
    permit: Option<SemaphorePermit<'static>>,
}

impl Spare {
    /// An empty buffer for a large message.
    pub(super) fn take_or_allocate(&mut self) -> Vec<u8> {
        if let Some(Ok(mut unused)) = self.last_message.take().map(Bytes::try_into_mut) {
            unused.clear();
            return unused.into();
        }
        // A mapping stays one when it is resized, and then grows without a copy.
        let mut buffer = std::hint::black_box(Vec::with_capacity(ALWAYS_MAPPED_BYTES));
        buffer.shrink_to(LARGE_BYTES);
        buffer
    }

    /// Returns `buffer` as a message, and keeps a claim on its memory if there is room for that.
    pub(super) fn lend(&mut self, buffer: Vec<u8>) -> Bytes {
        self.permit = None;
        let capacity = u32::try_from(buffer.capacity()).unwrap_or(u32::MAX);
        self.permit = SPARE_BYTES.try_acquire_many(capacity).ok();
        let message = Bytes::from(buffer);
        self.last_message = self.permit.is_some().then(|| message.clone());
        message
    }

    /// Lets go of the memory, unless a message is arriving in it.
    pub(super) fn release(&mut self) {
        if self.last_message.take().is_some() {
            self.permit = None;
        }
    }
}

//! The memory of a message that is still arriving.

use std::fmt;
use std::time::{Duration, Instant};

use acp_core::{Account, Reservation};
use bytes::Bytes;

use super::pages::{LARGE_BYTES, Spare};

/// This much of a message is not counted, so that small ones are served however full the budget is.
const SMALL_BYTES: usize = 32 << 10;
/// Enough of a discarded message to find its id.
const START_BYTES: usize = 4 << 10;
/// A message has made progress when it has grown by this part of its size. A fixed rate would let a
/// trickle hold a large message's memory for hours.
const PROGRESS_PART: usize = 64;

/// What has come of a message. It takes memory as its bytes come, never on a header's word.
#[derive(Default)]
pub struct Arriving {
    bytes: Vec<u8>,
    /// The capacity that it has asked for. Spare pages may have more.
    room: usize,
    /// Counts `room`, once that is not small.
    reservation: Option<Reservation>,
    /// Its length when it was last seen to have made progress, and when that was.
    progress: Option<(usize, Instant)>,
    /// Counts the last whole message, which may wait long for a consumer that has paused.
    undelivered: Option<Reservation>,
    spare: Spare,
}

impl Arriving {
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Appends `part` to a message of at most `most` bytes. Returns whether there was room.
    pub fn append(&mut self, part: &[u8], most: usize, account: Option<&Account>) -> bool {
        let needed = self.bytes.len() + part.len();
        if needed > self.room {
            let most = if needed <= SMALL_BYTES { most.min(SMALL_BYTES) } else { most };
            let room = (2 * self.room).min(most).max(needed);
            if let Some(account) = account.filter(|_| room > SMALL_BYTES) {
                let reservation = self.reservation.get_or_insert_with(|| account.empty());
                if reservation.grow(room - reservation.bytes()).is_err() {
                    return false;
                }
            }
            if self.room < LARGE_BYTES && room >= LARGE_BYTES {
                let start = std::mem::replace(&mut self.bytes, self.spare.take_or_allocate());
                self.bytes.extend_from_slice(&start);
            }
            self.room = room;
            self.bytes.reserve_exact(room - self.bytes.len());
        }
        self.bytes.extend_from_slice(part);
        true
    }

    /// Whether it has made no progress for `patience` and keeps others out, which is when `account` has no
    /// room for one more message of `most` bytes. Call it at intervals.
    pub fn is_in_the_way(
        &mut self,
        now: Instant,
        patience: Duration,
        most: usize,
        account: &Account,
    ) -> bool {
        let length = self.bytes.len();
        self.progress.take_if(|(earlier, _)| length > *earlier + *earlier / PROGRESS_PART);
        self.reservation.is_some()
            && now - self.progress.get_or_insert((length, now)).1 >= patience
            && account.reserve(most).is_err()
    }

    /// Returns the message, which counts until the next is finished or this is dropped.
    pub fn finish(&mut self) -> Bytes {
        let Self { bytes, room, reservation, spare, .. } = std::mem::take(self);
        (self.undelivered, self.spare) = (reservation, spare);
        if room < LARGE_BYTES { bytes.into() } else { self.spare.lend(bytes) }
    }

    pub(super) fn mark_delivered(&mut self) {
        self.undelivered = None;
    }

    /// Frees the message and returns its start. `refused` is the part that could not be appended.
    pub(super) fn discard(&mut self, refused: &[u8]) -> Bytes {
        std::mem::take(self).bytes.iter().chain(refused).take(START_BYTES).copied().collect()
    }

    /// Gives back what was kept for the next large message.
    pub(super) fn shrink(&mut self) {
        self.spare.release();
    }
}

impl fmt::Debug for Arriving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arriving").field("len", &self.len()).finish_non_exhaustive()
    }
}

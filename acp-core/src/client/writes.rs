//! Keeps a connection's writes to one file in the order in which they arrived.

use std::sync::Arc;

use crate::file_order::{FileGuard, FileKeys, FileOrder, Place, Queue};

#[derive(Default)]
pub(super) struct Writes {
    arrivals: Arc<Queue>,
    order: FileOrder,
    /// Every write has a place here until it is over.
    unfinished: Arc<Queue>,
}

/// A write's places, taken while its frame is handled.
pub(super) struct Ticket {
    arrival: Place,
    unfinished: Place,
}

/// The right to write a file, until this is dropped.
pub(super) struct Permit {
    _file: FileGuard,
    _unfinished: Place,
}

impl Writes {
    pub(super) fn admit(&self) -> Ticket {
        Ticket { arrival: self.arrivals.join(), unfinished: self.unfinished.join() }
    }

    /// Waits until the earlier writes to `file` are over.
    pub(super) async fn permit(
        &self,
        ticket: Ticket,
        file: impl Future<Output = FileKeys>,
    ) -> Permit {
        Permit {
            _file: self.order.lock(ticket.arrival, file).await,
            _unfinished: ticket.unfinished,
        }
    }

    /// Completes once every write that has been admitted is over.
    pub(super) async fn finished(&self) {
        self.unfinished.join().reached().await;
    }
}

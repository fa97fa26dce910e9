//! What has been sent, what has been taken, and how long the peer has been away.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use super::backlog::Backlog;
use super::patience::{AbsentClient, Patience};
use super::wire::{self, Control, breach};
use crate::budget::{Account, Reservation};
use crate::limits::Limits;
use crate::transport::{Inbound, LinkState};

const WINDOW: usize = Backlog::WINDOW;
/// Long enough that one acknowledgement covers a whole exchange of small frames.
const ACK_DELAY: Duration = Duration::from_millis(100);
/// What is kept counts against the budget in steps of this size, since that takes a lock. It is also
/// the window while the budget is used up.
const BUDGET_STEP: usize = 16 << 10;
/// How often a connection that is away looks whether it should give up.
const REVIEW_EVERY: Duration = Duration::from_secs(1);

/// Which end of a connection a [`Machine`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The one that opens the sockets.
    Client,
    /// The one that waits for them.
    Server,
}

/// One end of a resumable connection. It does no I/O and reads no clock.
///
/// It starts with a socket. From then on:
///
/// 1. [`send`](Self::send) frames while it [`has_room`](Self::has_room), and write each
///    [`poll_transmit`](Self::poll_transmit) to the socket.
/// 2. Take the peer's frames from [`poll_inbound`](Self::poll_inbound). When that has none, read the
///    socket into [`handle_received`](Self::handle_received). Do that also while a sender waits for room
///    and it [`may_read_ahead`](Self::may_read_ahead), since acknowledgements come behind frames.
/// 3. Call [`handle_timeout`](Self::handle_timeout) at [`poll_deadline`](Self::poll_deadline).
/// 4. When the socket ends, so does the connection if that [was the last](Self::is_on_last_socket).
///    Otherwise call [`handle_loss`](Self::handle_loss), and [`handle_socket`](Self::handle_socket)
///    once there is a new one. Nothing more may be read from the old.
///
/// Each `now` is the time since any fixed moment.
#[derive(Debug)]
pub struct Machine {
    role: Role,
    patience: Patience,
    link: Link,
    /// What the user was last told.
    is_reported_away: bool,
    is_on_last_socket: bool,
    must_announce_last: bool,

    /// Our frames that the peer has not acknowledged.
    kept: Backlog,

    /// The peer's frames that were read and not yet taken. They are not acknowledged either, so the
    /// peer's window bounds them.
    inbox: VecDeque<Inbound>,
    inbox_cost: usize,
    taken: u64,
    /// The cost of what was taken since the last acknowledgement.
    owed_cost: usize,
    ack: Ack,

    account: Account,
    reservation: Reservation,
    is_short_of_memory: bool,
}

/// ```text
/// Up ──▶ Lost ──▶ Greeting ──▶ Up
///          ▲─────────┘
/// ```
#[derive(Debug)]
enum Link {
    Up,
    Lost(Absence),
    /// There is a new socket, but the peer has yet to say from which frame we must go on.
    Greeting(Absence),
}

#[derive(Clone, Copy, Debug)]
struct Absence {
    since: Duration,
    silent_for: Duration,
    next_review: Duration,
}

#[derive(Debug, PartialEq)]
enum Ack {
    NotOwed,
    DueAt(Duration),
    Due,
}

impl Machine {
    /// A new connection. The frames that it keeps count against `account`.
    pub fn new(role: Role, limits: &Limits, account: Account) -> Self {
        Self {
            role,
            patience: Patience::new(limits),
            link: Link::Up,
            is_reported_away: false,
            is_on_last_socket: false,
            must_announce_last: false,
            kept: Backlog::default(),
            inbox: VecDeque::new(),
            inbox_cost: 0,
            taken: 0,
            owed_cost: 0,
            ack: Ack::NotOwed,
            reservation: account.empty(),
            account,
            is_short_of_memory: false,
        }
    }

    /// Whether another frame may be sent, of any size.
    pub fn has_room(&self) -> bool {
        self.kept.cost() < if self.is_short_of_memory { BUDGET_STEP } else { WINDOW }
    }

    /// Queues a frame for the peer.
    pub fn send(&mut self, frame: String) {
        self.kept.push(wire::escaped(frame));
        self.count();
    }

    /// Whether some frame that was [sent](Self::send) has yet to be written to the present socket.
    pub fn has_unwritten(&self) -> bool {
        self.kept.next_unwritten().is_some()
    }

    /// Whether [`poll_transmit`](Self::poll_transmit) has a frame of the machine's own, which nobody else
    /// will ask to have flushed.
    pub fn has_control_frame(&self) -> bool {
        !matches!(self.link, Link::Lost(_)) && (self.ack == Ack::Due || self.must_announce_last)
    }

    /// The next frame for the socket.
    pub fn poll_transmit(&mut self) -> Option<String> {
        if self.has_control_frame() {
            if self.ack == Ack::Due {
                (self.ack, self.owed_cost) = (Ack::NotOwed, 0);
                return Some(wire::ack(self.taken));
            }
            self.must_announce_last = false;
            return Some(wire::LAST.to_owned());
        }
        if self.is_away() {
            return None;
        }
        let frame = self.kept.next_unwritten()?.to_owned();
        self.kept.mark_written();
        self.forget_if_last();
        Some(frame)
    }

    /// Takes what the socket has read.
    ///
    /// # Errors
    ///
    /// If the peer breaks the rules. The connection is then over.
    pub fn handle_received(&mut self, inbound: Inbound) -> io::Result<()> {
        let control = match &inbound {
            Inbound::Frame(frame) => Control::parse(frame)?,
            _ => None,
        };
        match control {
            Some(Control::Ack(count)) => self.handle_ack(count)?,
            Some(Control::Last) => self.is_on_last_socket = true,
            Some(Control::Unknown) => {}
            None if self.is_away() => return Err(breach("a frame came before the first count")),
            None => {
                self.inbox_cost += cost_of(&inbound);
                self.inbox.push_back(inbound);
                self.count();
            }
        }
        self.forget_if_last();
        Ok(())
    }

    fn handle_ack(&mut self, count: u64) -> io::Result<()> {
        if self.is_on_last_socket && !self.is_away() {
            return Ok(());
        }
        let is_possible =
            if self.is_away() { self.kept.rewind(count) } else { self.kept.acknowledge(count) };
        if !is_possible {
            return Err(breach("it has counted frames that it cannot have"));
        }
        self.link = Link::Up;
        self.note_forgotten();
        Ok(())
    }

    /// On the last socket nothing is ever sent again, so no frame waits for its acknowledgement.
    fn forget_if_last(&mut self) {
        if self.is_on_last_socket && !self.is_away() {
            self.kept.keep_last(0);
            self.note_forgotten();
        }
    }

    fn note_forgotten(&mut self) {
        if self.kept.cost() == 0 {
            // An idle connection keeps no room from its last burst.
            self.inbox.shrink_to(16);
        }
        self.count();
    }

    /// Whether the socket may be read although frames wait to be taken.
    pub fn may_read_ahead(&self) -> bool {
        // The peer's last frame may pass its window.
        let before_last = self.inbox_cost - self.inbox.back().map_or(0, cost_of);
        before_last < WINDOW && (self.is_away() || !self.account.is_exhausted())
    }

    /// The peer's next frame, or the news that it is away or back.
    pub fn poll_inbound(&mut self, now: Duration) -> Option<Inbound> {
        // The user hears of a return before the frames that follow it.
        if self.is_reported_away && !self.is_away() {
            self.is_reported_away = false;
            return Some(Inbound::Link(LinkState::Back));
        }
        let Some(inbound) = self.inbox.pop_front() else {
            let absence = self.absence().filter(|_| !self.is_reported_away)?;
            self.is_reported_away = true;
            let silent_for = absence.silent_for.saturating_add(now.saturating_sub(absence.since));
            return Some(Inbound::Link(LinkState::Away { silent_for }));
        };
        self.inbox_cost -= cost_of(&inbound);
        self.count();
        self.taken += 1;
        self.owed_cost += cost_of(&inbound);
        match self.ack {
            _ if self.is_on_last_socket => {}
            _ if self.owed_cost >= WINDOW / 4 => self.ack = Ack::Due,
            Ack::NotOwed => self.ack = Ack::DueAt(now.saturating_add(ACK_DELAY)),
            Ack::DueAt(_) | Ack::Due => {}
        }
        Some(inbound)
    }

    /// The socket has ended, after giving no sign of life for `silent_for`.
    pub fn handle_loss(&mut self, silent_for: Duration, now: Duration) {
        self.link = Link::Lost(self.absence_from(silent_for, now));
    }

    /// There is a new socket, in place of any other.
    pub fn handle_socket(&mut self, now: Duration) {
        self.link = Link::Greeting(self.absence_from(Duration::ZERO, now));
        // The peer sends these again.
        (self.inbox, self.inbox_cost, self.ack) = (VecDeque::new(), 0, Ack::Due);
        self.count();
    }

    fn absence_from(&self, silent_for: Duration, now: Duration) -> Absence {
        let next_review = now.saturating_add(REVIEW_EVERY);
        self.absence().unwrap_or(Absence { since: now, silent_for, next_review })
    }

    fn absence(&self) -> Option<Absence> {
        match self.link {
            Link::Up => None,
            Link::Lost(absence) | Link::Greeting(absence) => Some(absence),
        }
    }

    /// Whether there is no socket, or none that the peer has spoken on yet.
    pub fn is_away(&self) -> bool {
        !matches!(self.link, Link::Up)
    }

    /// Tells the peer that the connection ends with the present socket. Do this before closing that.
    pub fn stop_resuming(&mut self) {
        self.must_announce_last |= !std::mem::replace(&mut self.is_on_last_socket, true);
        self.forget_if_last();
    }

    /// Whether either side has said that the connection will not be resumed.
    pub fn is_on_last_socket(&self) -> bool {
        self.is_on_last_socket
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_deadline(&self) -> Option<Duration> {
        match (self.absence(), &self.ack) {
            (Some(absence), _) => Some(absence.next_review),
            (None, Ack::DueAt(due)) => Some(*due),
            (None, _) => None,
        }
    }

    /// Fires the deadlines that have passed.
    ///
    /// # Errors
    ///
    /// If the peer is waited for no longer. The connection is then over.
    pub fn handle_timeout(&mut self, now: Duration) -> io::Result<()> {
        if matches!(self.ack, Ack::DueAt(due) if due <= now) {
            self.ack = Ack::Due;
        }
        let (Link::Lost(absence) | Link::Greeting(absence)) = &mut self.link else { return Ok(()) };
        absence.next_review = now.saturating_add(REVIEW_EVERY);
        let away_for = now.saturating_sub(absence.since);
        match self.role {
            Role::Client => self.patience.check(away_for),
            Role::Server => self.patience.check_client(AbsentClient {
                away_for,
                silent_before: absence.silent_for,
                is_reported: self.is_reported_away,
                holds_needed_memory: self.reservation.bytes() > 0 && self.account.is_exhausted(),
            }),
        }
    }

    fn count(&mut self) {
        let held = self.kept.cost() + self.inbox_cost;
        let held = held - held % BUDGET_STEP;
        if held != self.reservation.bytes() {
            self.reservation.set(held);
            self.is_short_of_memory = self.account.is_exhausted();
        }
    }
}

fn cost_of(inbound: &Inbound) -> usize {
    Backlog::cost_of(match inbound {
        Inbound::Frame(bytes) | Inbound::Oversized(bytes) | Inbound::OverBudget(bytes) => {
            bytes.len()
        }
        Inbound::Link(_) | Inbound::Pace(..) => 0,
    })
}

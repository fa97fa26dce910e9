//! A server's connections: room for a new one, the way back into one, and ending them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use acp_core::agent::Principal;
use acp_core::resumable::Resumer;
use futures_util::FutureExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::refusal::{self, Refusal};
use super::sync::lock;
use super::telemetry;
use crate::Key;
use crate::socket::Socket;

pub(super) type ServerSocket = Socket<TokioIo<Upgraded>>;

/// An admitted connection, with or without a socket.
pub(super) struct Connection {
    pub(super) id: u128,
    pub(super) principal: Principal,
    /// Ends the input of its socket.
    pub(super) stop: CancellationToken,
    pub(super) resumption: Option<Resumption>,
    /// For one on another transport, which keeps track of that itself.
    reported_away: Mutex<Option<SystemTime>>,
    gone: CancellationToken,
}

pub(super) struct Resumption {
    pub(super) secret: Key,
    pub(super) resumer: Resumer<ServerSocket>,
}

impl Connection {
    pub(super) fn new(id: u128, principal: Principal, secret: Option<Key>) -> Self {
        let resumption = secret.map(|secret| Resumption { secret, resumer: Resumer::new() });
        Self {
            id,
            principal,
            stop: CancellationToken::new(),
            resumption,
            reported_away: Mutex::default(),
            gone: CancellationToken::new(),
        }
    }

    /// What its client presents to resume it.
    pub(super) fn token(&self) -> Option<String> {
        Some(format!("{:032x}.{}", self.id, self.resumption.as_ref()?.secret.expose()))
    }

    /// Since when its client has been away, if that may still come back.
    fn away_since(&self) -> Option<SystemTime> {
        match &self.resumption {
            Some(Resumption { resumer, .. }) => {
                resumer.away_since().filter(|_| !resumer.is_closed())
            }
            None => lock(&self.reported_away).filter(|_| !self.stop.is_cancelled()),
        }
    }

    pub(super) fn end(&self) {
        // In this order, or the end of the socket's input would pass for a failure of the link.
        self.resumption.iter().for_each(|it| it.resumer.close());
        self.stop.cancel();
    }

    pub(super) async fn ended(&self) {
        self.gone.cancelled().await;
    }
}

#[derive(Default)]
pub(super) struct Connections(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_id: HashMap<u128, Arc<Connection>>,
    counts: HashMap<Principal, usize>,
    is_closed: bool,
}

/// A connection's place among the others, until this is dropped.
pub struct Place {
    connections: Arc<Connections>,
    pub(super) connection: Arc<Connection>,
}

/// What the holder of a [`Place`] and its server tell each other.
#[cfg(feature = "extend")]
#[derive(Clone)]
pub struct Standing(Arc<Connection>);

impl Place {
    /// Keeps the place while `serving` runs on a new task, and logs the connection's start and end.
    pub fn hold_while(
        self,
        span: Span,
        is_resumable: bool,
        serving: impl Future<Output = io::Result<()>> + Send + 'static,
    ) {
        let principal = self.connection.principal.as_str();
        tracing::info!(parent: &span, ?principal, resumable = is_resumable, "a client has connected");
        // A combinator, since a block would hold `serving` twice over in each connection's task.
        let task = serving.map(move |served| {
            match served {
                Ok(()) => tracing::info!("the connection has ended"),
                Err(error) => tracing::info!(%error, "the connection has failed"),
            }
            drop(self);
        });
        tokio::spawn(task.instrument(span));
    }

    /// The way to hear from the server, and to keep it informed.
    #[cfg(feature = "extend")]
    pub fn standing(&self) -> Standing {
        Standing(self.connection.clone())
    }
}

#[cfg(feature = "extend")]
impl Standing {
    /// The connection's random id.
    pub fn id(&self) -> u128 {
        self.0.id
    }

    /// Completes when the server wants the connection ended.
    pub async fn stopped(&self) {
        self.0.stop.cancelled().await;
    }

    /// Completes when the connection has given its place up.
    pub async fn ended(&self) {
        self.0.ended().await;
    }

    /// The client is away, and may come back. Until then its place goes to any who needs it.
    pub fn note_away(&self) {
        *lock(&self.0.reported_away) = Some(SystemTime::now());
    }

    /// The client has resumed the connection.
    pub fn note_back(&self) {
        *lock(&self.0.reported_away) = None;
        telemetry::count_resumption();
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Place").finish_non_exhaustive()
    }
}

#[cfg(feature = "extend")]
impl fmt::Debug for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Standing").finish_non_exhaustive()
    }
}

impl Connections {
    fn lock(&self) -> MutexGuard<'_, Table> {
        lock(&self.0)
    }

    pub(super) fn len(&self) -> usize {
        self.lock().by_id.len()
    }

    /// Takes no new connection from now on. Those that are there can still be resumed.
    pub(super) fn close(&self) {
        self.lock().is_closed = true;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.lock().is_closed
    }

    /// Whether some client is away, and has been for less than `time`.
    pub(super) fn has_left_within(&self, time: Duration) -> bool {
        let is_recent = |since: SystemTime| since.elapsed().is_ok_and(|away| away < time);
        self.lock().by_id.values().filter_map(|it| it.away_since()).any(is_recent)
    }

    pub(super) fn of(&self, principal: Option<&Principal>) -> Vec<Arc<Connection>> {
        let is_meant = |it: &&Arc<Connection>| principal.is_none_or(|who| *who == it.principal);
        self.lock().by_id.values().filter(is_meant).cloned().collect()
    }

    /// Finds a place among `most` in all and `most_own` of its principal's. If there is none, a connection
    /// that is away gives its place up.
    pub(super) async fn enter(
        self: Arc<Self>,
        connection: Connection,
        most: usize,
        most_own: usize,
    ) -> Result<Place, Refusal> {
        let connection = Arc::new(connection);
        loop {
            let leaving = {
                let mut table = self.lock();
                let own = table.counts.get(&connection.principal).copied().unwrap_or(0);
                if table.is_closed {
                    return Err(refusal::STOPPING);
                } else if own < most_own && table.by_id.len() < most {
                    table.counts.insert(connection.principal.clone(), own + 1);
                    table.by_id.insert(connection.id, connection.clone());
                    break;
                }
                let leaving = table.first_to_go(&connection.principal, own >= most_own);
                leaving.inspect(|leaving| leaving.end()).ok_or(refusal::FULL)?
            };
            tracing::info!("a connection that was away has been ended, to make room");
            leaving.ended().await;
        }
        telemetry::count_connections(1);
        Ok(Place { connections: self, connection })
    }

    /// To anyone without the right secret, and to any other principal, a connection does not exist.
    pub(super) fn find(&self, token: &[u8], principal: &Principal) -> Option<Arc<Connection>> {
        let (id, secret) = str::from_utf8(token).ok()?.split_once('.')?;
        let (id, secret) = (u128::from_str_radix(id, 16).ok()?, Key::new(secret).ok()?);
        let connection = self.lock().by_id.get(&id)?.clone();
        let Resumption { secret: right, resumer } = connection.resumption.as_ref()?;
        let may_resume = secret == *right && connection.principal == *principal;
        (may_resume && !resumer.is_closed()).then_some(connection)
    }
}

impl Table {
    /// The one that has been away for longest. The newcomer's own go before those of others.
    fn first_to_go(&self, newcomer: &Principal, must_be_own: bool) -> Option<Arc<Connection>> {
        let away = self.by_id.values().filter_map(|connection| {
            let since = connection.away_since()?;
            let is_anothers = connection.principal != *newcomer;
            (!is_anothers || !must_be_own).then_some(((is_anothers, since), connection))
        });
        away.min_by_key(|(rank, _)| *rank).map(|(_, connection)| connection.clone())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Connection { id, principal, gone, .. } = &*self.connection;
        let mut table = self.connections.lock();
        table.by_id.remove(id);
        if let Some(count @ 2..) = table.counts.remove(principal) {
            table.counts.insert(principal.clone(), count - 1);
        }
        drop(table);
        telemetry::count_connections(-1);
        gone.cancel();
    }
}

#![doc = include_str!("../README.md")]

mod address;
mod database;
mod error;
mod format;
mod lease;
mod owners;
mod sessions;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use self::address::Address;
use self::database::Database;
pub use self::error::ConnectError;
use self::lease::Lease;
use self::owners::Owners;

/// A [`SessionStore`](acp_core::store::SessionStore) in PostgreSQL. Clones share one pool and one lease.
#[derive(Clone)]
pub struct PostgresStore(Arc<Shared>);

struct Shared {
    database: Database,
    /// This process's number among those that use the database.
    server: i64,
    lease: Duration,
    owners: Arc<Owners>,
    _lease_keeper: AbortOnDropHandle<()>,
}

/// How a [`PostgresStore`] uses its database.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The most connections in the pool. One more listens for claims. Default: 8.
    pub connections: usize,
    /// How long turns run on while the database cannot be reached. To open a session whose server has
    /// died in mid-turn takes up to a third longer than this, so keep
    /// [`Limits::store`](acp_core::Limits::store) above that. Give all servers the same. Default: 15 s.
    pub lease: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { connections: 8, lease: Duration::from_secs(15) }
    }
}

impl PostgresStore {
    /// For an option that takes a file or a database: `place` as text, if a database is meant.
    ///
    /// A mistyped URL counts as one too, so that it never becomes a file's name with a password in it.
    ///
    /// ```
    /// # use acp_store_postgres::PostgresStore;
    /// assert!(PostgresStore::url_in("postgres:/ann:secret@db/acp".as_ref()).is_some());
    /// assert!(PostgresStore::url_in("postgres.db".as_ref()).is_none());
    /// ```
    pub fn url_in(place: &Path) -> Option<&str> {
        let signs = ["://", "postgres:", "postgresql:", "password="];
        place.to_str().filter(|text| signs.iter().any(|sign| text.contains(sign)))
    }

    /// Connects to `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, and creates the tables if need be.
    ///
    /// # Errors
    ///
    /// If the URL is wrong, the database cannot be reached or refuses, or its tables are of a newer format.
    pub async fn connect(url: &str) -> Result<Self, ConnectError> {
        Self::connect_with(url, Options::default()).await
    }

    /// As [`connect`](Self::connect), with other options.
    ///
    /// # Errors
    ///
    /// As for that.
    pub async fn connect_with(url: &str, options: Options) -> Result<Self, ConnectError> {
        let address = Address::parse(url)?;
        let database = Database::new(&address, options.connections)?;
        format::prepare(&database).await?;
        let (server, owners) = (database.next_number().await?, Arc::<Owners>::default());
        let length = options.lease.clamp(Duration::from_millis(100), Duration::from_secs(86_400));
        let lease = Lease { address, server, length, owners: owners.clone() };
        let _lease_keeper = AbortOnDropHandle::new(tokio::spawn(lease.keep()));
        owners.wait_for_lease().await?;
        Ok(Self(Arc::new(Shared { database, server, lease: length, owners, _lease_keeper })))
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("server", &self.0.server).finish_non_exhaustive()
    }
}

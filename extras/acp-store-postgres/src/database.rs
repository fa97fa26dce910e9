//! Running a statement on a pooled connection, through a restart of the database.

use std::fmt;
use std::time::Duration;

use acp_core::store::StoreError;
use bytes::BytesMut;
use deadpool_postgres::{Manager, Object, Pool, Runtime};
use scopeguard::{ScopeGuard, guard};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::types::{IsNull, ToSql, Type};

use crate::address::{Address, SILENCE};
use crate::error::{of_database, of_pool};

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;
pub(crate) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

/// How long one call waits for the database to come back. The library tries a write five times.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Database(Pool);

impl Database {
    pub(crate) fn new(address: &Address, connections: usize) -> Result<Self> {
        let pool = Pool::builder(Manager::new(address.config.clone(), address.tls.clone()));
        let pool = pool.max_size(connections.max(1)).runtime(Runtime::Tokio1);
        let pool = pool.create_timeout(Some(2 * SILENCE)).build();
        pool.map(Self).map_err(|error| StoreError::Failed(error.to_string()))
    }

    pub(crate) async fn connection(&self) -> Result<Object> {
        self.0.get().await.map_err(of_pool)
    }

    /// After a lost connection nobody knows whether `sql` has taken effect, so it must do no harm to run
    /// it again.
    pub(crate) async fn rows(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>> {
        let (start, mut patience) = (Instant::now(), SILENCE);
        loop {
            let outcome = timeout(patience, self.attempt(sql, values)).await;
            if matches!(outcome, Err(_) | Ok(Err(StoreError::Unavailable(_)))) {
                // The others lead to the same place, and each would take as long to fail.
                self.0.retain(|_, _| false);
            }
            match outcome {
                // The statement may only be slow, so it gets longer each time.
                Err(_) if patience < 4 * SILENCE => patience *= 2,
                Err(_) => {
                    return Err(StoreError::Unavailable(format!(
                        "no answer came within {patience:?}"
                    )));
                }
                Ok(Err(StoreError::Unavailable(_))) if start.elapsed() < PATIENCE => {
                    sleep(PAUSE).await
                }
                Ok(outcome) => return outcome,
            }
        }
    }

    pub(crate) async fn row(&self, sql: &str, values: Values<'_>) -> Result<Option<Row>> {
        Ok(self.rows(sql, values).await?.pop())
    }

    pub(crate) async fn next_number(&self) -> Result<i64> {
        let row = self.row("SELECT nextval('acp_numbers')", &[]).await?;
        let row = row.ok_or_else(|| StoreError::Failed("there is no next number".into()))?;
        row.try_get(0).map_err(of_database)
    }

    async fn attempt(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>> {
        // A connection that has failed, or whose caller has stopped waiting, may still be open and lead
        // nowhere. So it goes back to the pool only once it has answered.
        let connection = guard(self.connection().await?, |doubtful| drop(Object::take(doubtful)));
        let unlogged: Vec<_> = values.iter().map(|value| Unlogged(*value)).collect();
        let values: Vec<_> = unlogged.iter().map(|value| value as &(dyn ToSql + Sync)).collect();
        let rows =
            async { connection.query(&connection.prepare_cached(sql).await?, &values).await };
        let rows = rows.await.map_err(of_database);
        if !matches!(rows, Err(StoreError::Unavailable(_))) {
            drop(ScopeGuard::into_inner(connection));
        }
        rows
    }
}

/// tokio-postgres writes each statement's values to `log`, and these are users' conversations.
struct Unlogged<'a>(&'a (dyn ToSql + Sync));

type Written = Result<IsNull, Box<dyn std::error::Error + Sync + Send>>;

impl ToSql for Unlogged<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Written {
        self.0.to_sql_checked(kind, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    tokio_postgres::types::to_sql_checked!();
}

impl fmt::Debug for Unlogged<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}

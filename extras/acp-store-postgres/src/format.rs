//! Creating the tables, and checking those that are there.

use crate::database::Database;
use crate::error::{ConnectError, of_database};

const VERSION: i32 = 1;

/// Servers that start together take turns at this. The number is "acp" in ASCII.
const LOCK: &str = "SELECT pg_advisory_xact_lock(6382448)";
const LOOK: &str = "SELECT current_setting('server_encoding'), EXISTS (
                        SELECT FROM pg_tables
                        WHERE schemaname = current_schema() AND tablename = 'acp_format')";

pub(crate) async fn prepare(database: &Database) -> Result<(), ConnectError> {
    let mut connection = database.connection().await?;
    let transaction = connection.transaction().await.map_err(of_database)?;
    transaction.batch_execute(LOCK).await.map_err(of_database)?;
    let found = transaction.query_one(LOOK, &[]).await.map_err(of_database)?;
    let (encoding, has_tables): (String, bool) = (found.get(0), found.get(1));
    // The second keeps whatever bytes it is given.
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        return Err(ConnectError::Encoding(encoding));
    }
    if !has_tables {
        transaction.batch_execute(include_str!("schema.sql")).await.map_err(of_database)?;
    }
    let format = transaction.query_one("SELECT version FROM acp_format", &[]).await;
    match format.and_then(|row| row.try_get(0)).map_err(of_database)? {
        VERSION => Ok(transaction.commit().await.map_err(of_database)?),
        other => Err(ConnectError::NewerFormat(other)),
    }
}

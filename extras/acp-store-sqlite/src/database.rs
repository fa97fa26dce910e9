//! The store's operations, as blocking SQL.

use acp_core::agent::Principal;
use acp_core::store::{Claim, Epoch, ListQuery, Record, StoreError};
use acp_core::types::{Json, SessionId, SessionInfo};
use rusqlite::{
    Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior, params,
};

use crate::presence::Presence;

const PAGE_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct Database {
    pub(crate) connection: Connection,
    pub(crate) presence: Presence,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("a stored value is damaged")]
    Json(#[from] serde_json::Error),
}

type Result<T> = std::result::Result<T, Failure>;

/// Whether a commit waits for the disk. Without that it survives a crash, but not a power cut.
#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Process,
    Disk,
}

fn execute(connection: &Connection, sql: &str, values: impl Params) -> Result<usize> {
    Ok(connection.prepare_cached(sql)?.execute(values)?)
}

fn one_row<T>(connection: &Connection, sql: &str, values: impl Params) -> Result<Option<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    Ok(connection.prepare_cached(sql)?.query_row(values, |row| T::try_from(row)).optional()?)
}

fn next_epoch(connection: &Connection) -> Result<i64> {
    Ok(connection.query_row(
        "UPDATE last_epoch SET epoch = epoch + 1 RETURNING epoch",
        [],
        |row| row.get(0),
    )?)
}

fn updated_at(info: &SessionInfo) -> &str {
    info.updated_at.as_deref().unwrap_or_default()
}

/// Paths that are equal are equal as text too.
fn path_key(path: &std::path::Path) -> String {
    path.components().collect::<std::path::PathBuf>().to_string_lossy().into_owned()
}

impl Database {
    /// Takes the write lock first, so that another process makes it wait rather than fail.
    fn write<T>(
        &mut self,
        durability: Durability,
        job: impl FnOnce(&Transaction<'_>, &Presence) -> Result<T>,
    ) -> Result<T> {
        self.connection.pragma_update(
            None,
            "synchronous",
            if durability == Durability::Disk { "FULL" } else { "NORMAL" },
        )?;
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = job(&transaction, &self.presence)?;
        transaction.commit()?;
        Ok(value)
    }

    pub(crate) fn create(
        &mut self,
        principal: &Principal,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch> {
        const SQL: &str = "INSERT INTO sessions (id, principal, cwd, updated_at, info, notes, in_turn, sealed, epoch, owner)
                           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let Record { info, in_turn, notes } = record;
        self.write(Durability::Process, |transaction, owner| {
            let (epoch, id, cwd, json) = (
                next_epoch(transaction)?,
                info.session_id.as_str(),
                path_key(&info.cwd),
                Json::new(info)?,
            );
            let values = params![
                id,
                principal.as_str(),
                cwd,
                updated_at(info),
                json.as_str(),
                notes.as_str(),
                in_turn,
                sealed,
                epoch,
                owner.name
            ];
            execute(transaction, SQL, values)?;
            Ok(Epoch(epoch.cast_unsigned()))
        })
    }

    pub(crate) fn find(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<SessionInfo>> {
        const SQL: &str = "SELECT info FROM sessions WHERE id = ? AND principal = ?";
        let row: Option<(String,)> =
            one_row(&self.connection, SQL, [id.as_str(), principal.as_str()])?;
        Ok(row.map(|(info,)| serde_json::from_str(&info)).transpose()?)
    }

    pub(crate) fn claim(
        &mut self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>> {
        const SQL: &str = "UPDATE sessions SET epoch = ?, owner = ?, sealed = sealed OR ? WHERE id = ? AND principal = ?
                           RETURNING info, notes, in_turn, sealed, (SELECT state FROM states WHERE session = key)";
        self.write(Durability::Process, |transaction, owner| {
            let epoch = next_epoch(transaction)?;
            let row: Option<(String, String, bool, bool, Option<String>)> = one_row(
                transaction,
                SQL,
                params![epoch, owner.name, seal, id.as_str(), principal.as_str()],
            )?;
            let Some((info, notes, in_turn, sealed, state)) = row else { return Ok(None) };
            let record =
                Record { info: serde_json::from_str(&info)?, in_turn, notes: notes.parse()? };
            let state = state.map(|state| state.parse()).transpose()?;
            Ok(Some(Claim { epoch: Epoch(epoch.cast_unsigned()), record, state, sealed }))
        })
    }

    pub(crate) fn append(
        &mut self,
        epoch: Epoch,
        record: &Record,
        lines: &str,
        state: Option<&Json>,
    ) -> Result<()> {
        const SQL: &str = "UPDATE sessions SET updated_at = ?, info = ?, notes = ?, in_turn = ?, length = length + ?
                           WHERE id = ? AND epoch = ? RETURNING key, length";
        let Record { info, in_turn, notes } = record;
        let (json, count) = (Json::new(info)?, lines.lines().count() as i64);
        self.write(
            if *in_turn { Durability::Process } else { Durability::Disk },
            |transaction, _| {
                let values = params![
                    updated_at(info),
                    json.as_str(),
                    notes.as_str(),
                    in_turn,
                    count,
                    info.session_id.as_str(),
                    epoch.0.cast_signed()
                ];
                let (key, end): (i64, i64) =
                    one_row(transaction, SQL, values)?.ok_or(StoreError::Superseded)?;
                if count > 0 {
                    execute(
                        transaction,
                        "INSERT INTO batches VALUES (?, ?, ?)",
                        params![key, end, lines],
                    )?;
                }
                if let Some(state) = state {
                    execute(
                        transaction,
                        "INSERT OR REPLACE INTO states VALUES (?, ?)",
                        params![key, state.as_str()],
                    )?;
                }
                Ok(())
            },
        )
    }

    pub(crate) fn replay(
        &mut self,
        id: &SessionId,
        epoch: Epoch,
        from: u64,
    ) -> Result<Vec<String>> {
        // One snapshot, so that a deletion cannot look like the end of the transcript.
        let snapshot = self.connection.transaction()?;
        let owned = one_row(
            &snapshot,
            "SELECT key FROM sessions WHERE id = ? AND epoch = ?",
            params![id.as_str(), epoch.0.cast_signed()],
        )?;
        let ((key,), from): ((i64,), _) =
            (owned.ok_or(StoreError::Superseded)?, from.cast_signed());

        let mut statement = snapshot.prepare_cached(
            "SELECT end, lines FROM batches WHERE session = ? AND end > ? ORDER BY end",
        )?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        for row in statement.query_map([key, from], |row| <(i64, String)>::try_from(row))? {
            let (end, lines) = row?;
            let passed = lines.lines().count().saturating_sub((end - from) as usize);
            page.extend(lines.lines().skip(passed).map(String::from));
            bytes += lines.len();
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    pub(crate) fn list(
        &self,
        principal: &Principal,
        query: &ListQuery,
    ) -> Result<Vec<SessionInfo>> {
        const SQL: &str = "SELECT info FROM sessions
                           WHERE principal = ?1 AND (?2 IS NULL OR cwd = ?2) AND (updated_at, id) < (?3, ?4)
                           ORDER BY updated_at DESC, id DESC LIMIT ?5";
        // Every time sorts below this, and a plain comparison can use the index.
        let (time, id) = query.before.as_ref().map_or(("~", ""), |(time, id)| (time, id.as_str()));
        let limit = i64::try_from(query.limit).unwrap_or(i64::MAX);
        let mut statement = self.connection.prepare_cached(SQL)?;
        let values =
            params![principal.as_str(), query.cwd.as_deref().map(path_key), time, id, limit];
        statement
            .query_map(values, |row| row.get::<_, String>(0))?
            .map(|info| Ok(serde_json::from_str(&info?)?))
            .collect()
    }

    pub(crate) fn delete(&mut self, principal: &Principal, id: &SessionId) -> Result<()> {
        self.write(Durability::Disk, |transaction, _| {
            execute(
                transaction,
                "DELETE FROM sessions WHERE id = ? AND principal = ?",
                [id.as_str(), principal.as_str()],
            )
            .map(drop)
        })
    }

    pub(crate) fn adopt(&mut self, principal: &Principal, id: &SessionId) -> Result<bool> {
        const SQL: &str = "UPDATE sessions SET sealed = FALSE WHERE id = ? AND principal = ? RETURNING in_turn, owner";
        self.write(Durability::Disk, |transaction, presence| {
            match one_row::<(bool, String)>(transaction, SQL, [id.as_str(), principal.as_str()])? {
                Some((true, owner)) if presence.is_alive(&owner) => Err(StoreError::Busy.into()),
                found => Ok(found.is_some()),
            }
        })
    }
}

//! The store's operations, as SQL. Each statement can be run again after a lost connection.

use std::time::Duration;

use acp_core::agent::Principal;
use acp_core::async_trait;
use acp_core::store::{
    Batch, Claim, Epoch, ListQuery, Record, SessionStore, Snapshot, StoreError, Watcher,
};
use acp_core::types::{Json, SessionId, SessionInfo};
use tokio::time::{Instant, sleep};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use crate::PostgresStore;
use crate::database::{Result, Values};
use crate::error::damaged;
use crate::lease::{CHANNEL, time_to_stop};

/// Whether some server may be running tools in the session.
const IS_AT_WORK: &str =
    "EXISTS (SELECT FROM acp_servers WHERE server = worker AND stopped_by > clock_timestamp())";

#[async_trait]
impl SessionStore for PostgresStore {
    async fn create(&self, principal: &Principal, record: &Record, sealed: bool) -> Result<Epoch> {
        const SQL: &str = "
            INSERT INTO acp_sessions (principal, id, epoch, sealed, in_turn, updated_at, info, notes)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT (principal, id) DO UPDATE SET epoch = $3 WHERE acp_sessions.epoch = $3
            RETURNING key";
        let ([principal, id], database) =
            (name(principal, &record.info.session_id), &self.0.database);
        let (epoch, (time, info)) = (database.next_number().await?, time_and_info(record)?);
        let (in_turn, notes) = (record.in_turn, record.notes.as_str());
        match database
            .row(SQL, &[&principal, &id, &epoch, &sealed, &in_turn, &time, &info, &notes])
            .await?
        {
            Some(_) => Ok(Epoch(epoch.cast_unsigned())),
            None => Err(StoreError::Failed("the session id is taken".into())),
        }
    }

    async fn find(&self, principal: &Principal, id: &SessionId) -> Result<Option<SessionInfo>> {
        const SQL: &str = "SELECT info, title FROM acp_sessions WHERE principal = $1 AND id = $2";
        let [principal, id] = name(principal, id);
        self.0.database.row(SQL, &[&principal, &id]).await?.as_ref().map(read_info).transpose()
    }

    async fn read(&self, principal: &Principal, id: &SessionId) -> Result<Option<Snapshot>> {
        const SQL: &str = "
            SELECT info, title, in_turn, notes, state, epoch, sealed, revision, length, ARRAY (
                SELECT item FROM acp_items WHERE session = key AND number < item_count ORDER BY number
            ) AS items
            FROM acp_sessions WHERE principal = $1 AND id = $2";
        let [principal, id] = name(principal, id);
        self.0.database.row(SQL, &[&principal, &id]).await?.as_ref().map(read_snapshot).transpose()
    }

    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>> {
        // The number is taken first, so that a run of this which was given up and lands late evicts nobody.
        let sql = format!(
            "WITH old AS (
                 SELECT key, epoch FROM acp_sessions WHERE principal = $1 AND id = $2 FOR NO KEY UPDATE
             )
             UPDATE acp_sessions SET epoch = greatest(old.epoch, $4), sealed = sealed OR $3
             FROM old WHERE acp_sessions.key = old.key
             RETURNING acp_sessions.epoch, revision, sealed, {IS_AT_WORK} AS is_at_work,
                       CASE WHEN old.epoch < $4 THEN pg_notify({CHANNEL}, old.epoch::text)::text END"
        );
        let ([principal, id], own) = (name(principal, id), self.0.database.next_number().await?);
        let Some(row) = self.0.database.row(&sql, &[&principal, &id, &seal, &own]).await? else {
            return Ok(None);
        };
        let epoch = Epoch(own.cast_unsigned());
        if number(&row, "epoch")? != epoch.0 {
            return Err(StoreError::Superseded);
        }
        if get(&row, "is_at_work")? {
            self.wait_for_old_owner(epoch).await?;
        }
        Ok(Some(Claim::new(epoch, number(&row, "revision")?, get(&row, "sealed")?)))
    }

    fn watch(&self, _: &SessionId, epoch: Epoch, watcher: Watcher) {
        self.0.owners.add(epoch, watcher);
    }

    fn release(&self, _: &SessionId, epoch: Epoch) {
        self.0.owners.remove(epoch);
    }

    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<()> {
        const IS_OWNER: &str = "SELECT FROM acp_sessions WHERE epoch = $1 AND id = $2";
        let Batch { record, state, .. } = batch;
        let worker = (record.in_turn || batch.has_background_work).then_some(self.0.server);
        if worker.is_some() {
            self.0.owners.wait_for_lease().await?;
        }
        let (owner, id) = (signed(epoch.0), record.info.session_id.as_str().as_bytes());
        let [revision, length, kept] = [batch.revision, batch.length, batch.items_kept].map(signed);
        let items: Vec<_> = batch.items.iter().map(Json::as_str).collect();
        let ((time, info), notes) = (time_and_info(record)?, record.notes.as_str());
        let state = state.as_ref().map(Json::as_str);
        let (numbers, entries): (Vec<_>, Vec<_>) =
            batch.entries.iter().map(|(number, entry)| (signed(*number), entry.as_str())).unzip();
        let database = &self.0.database;
        let in_turn = record.in_turn;
        let values: Values<'_> = &[
            &owner, &id, &revision, &length, &kept, &items, &in_turn, &time, &info, &notes, &state,
            &worker, &numbers, &entries,
        ];
        let stored = database.row(include_str!("append.sql"), values).await?;
        // It has not been stored if it was overtaken, which is no failure.
        if stored.is_none() && database.row(IS_OWNER, &[&owner, &id]).await?.is_none() {
            self.0.owners.note_lost(epoch);
            return Err(StoreError::Superseded);
        }
        Ok(())
    }

    async fn replay(&self, id: &SessionId, epoch: Epoch, from: u64) -> Result<Vec<String>> {
        const SQL: &str = "
            SELECT length, ARRAY (
                SELECT entry FROM (
                    SELECT number, entry, sum(octet_length(entry)) OVER (ORDER BY number) AS bytes,
                           row_number() OVER (ORDER BY number) AS place
                    FROM acp_entries
                    WHERE session = key AND number >= $3 AND number < least(length, $3 + 1024)
                ) AS next
                WHERE bytes - octet_length(entry) < 262144 AND number = $3 + place - 1
                ORDER BY number
            ) AS page
            FROM acp_sessions WHERE epoch = $1 AND id = $2";
        let (owner, id, start) =
            (signed(epoch.0), id.as_str().as_bytes(), signed(from.min(1 << 62)));
        let row = self.0.database.row(SQL, &[&owner, &id, &start]).await?;
        let row = row.ok_or(StoreError::Superseded)?;
        let page: Vec<String> = get(&row, "page")?;
        if page.is_empty() && from < number(&row, "length")? {
            return Err(StoreError::Failed(format!("entry {from} of the session is missing")));
        }
        Ok(page)
    }

    async fn list(&self, principal: &Principal, query: &ListQuery) -> Result<Vec<SessionInfo>> {
        const SQL: &str = "SELECT info, title FROM acp_sessions
                           WHERE principal = $1 AND (updated_at, id) < ($2, $3)
                           ORDER BY updated_at DESC, id DESC LIMIT $4";
        // Every time sorts below `~`, and a plain comparison can use the index.
        let (time, id) = query.before.as_ref().map_or(("~", ""), |(time, id)| (time, id.as_str()));
        let (principal, id, limit) =
            (principal.as_str().as_bytes(), id.as_bytes(), signed(query.limit));
        self.0
            .database
            .rows(SQL, &[&principal, &time, &id, &limit])
            .await?
            .iter()
            .map(read_info)
            .collect()
    }

    async fn set_title(&self, principal: &Principal, id: &SessionId, title: &str) -> Result<bool> {
        const SQL: &str =
            "UPDATE acp_sessions SET title = $3 WHERE principal = $1 AND id = $2 RETURNING key";
        let [principal, id] = name(principal, id);
        Ok(self.0.database.row(SQL, &[&principal, &id, &title.as_bytes()]).await?.is_some())
    }

    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<()> {
        let sql = format!(
            "DELETE FROM acp_sessions WHERE principal = $1 AND id = $2
             RETURNING pg_notify({CHANNEL}, epoch::text)::text"
        );
        let [principal, id] = name(principal, id);
        self.0.database.row(&sql, &[&principal, &id]).await.map(drop)
    }

    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool> {
        let sql = format!(
            "UPDATE acp_sessions SET sealed = sealed AND in_turn AND {IS_AT_WORK}
             WHERE principal = $1 AND id = $2 RETURNING in_turn AND {IS_AT_WORK} AS is_busy"
        );
        let [principal, id] = name(principal, id);
        match self.0.database.row(&sql, &[&principal, &id]).await? {
            Some(row) if get(&row, "is_busy")? => Err(StoreError::Busy),
            found => Ok(found.is_some()),
        }
    }
}

impl PostgresStore {
    /// The old owner can write nothing any more, but its tools run until it has heard and stopped them.
    async fn wait_for_old_owner(&self, epoch: Epoch) -> Result<()> {
        let sql = format!("SELECT {IS_AT_WORK} AS is_at_work FROM acp_sessions WHERE epoch = $1");
        let (start, mut pause) = (Instant::now(), Duration::from_millis(2));
        loop {
            // By then, one that is still at work is alive, and cannot stop.
            let is_last_look = start.elapsed() > time_to_stop(self.0.lease);
            let row = self.0.database.row(&sql, &[&signed(epoch.0)]).await?;
            match get(&row.ok_or(StoreError::Superseded)?, "is_at_work")? {
                false => return Ok(()),
                true if is_last_look => return Err(StoreError::Busy),
                true => sleep(pause).await,
            }
            pause = (2 * pause).min(Duration::from_millis(200));
        }
    }
}

fn name<'a>(principal: &'a Principal, id: &'a SessionId) -> [&'a [u8]; 2] {
    [principal.as_str().as_bytes(), id.as_str().as_bytes()]
}

fn time_and_info(Record { info, .. }: &Record) -> Result<(&str, String)> {
    Ok((
        info.updated_at.as_deref().unwrap_or_default(),
        serde_json::to_string(info).map_err(damaged)?,
    ))
}

fn read_info(row: &Row) -> Result<SessionInfo> {
    let mut info: SessionInfo = serde_json::from_str(get(row, "info")?).map_err(damaged)?;
    if let Some(title) = get(row, "title")? {
        info.title = Some(String::from_utf8(title).map_err(damaged)?);
    }
    Ok(info)
}

fn read_snapshot(row: &Row) -> Result<Snapshot> {
    let json = |text: &str| text.parse::<Json>().map_err(damaged);
    let mut snapshot = Snapshot::new(Record::new(
        read_info(row)?,
        get(row, "in_turn")?,
        json(get(row, "notes")?)?,
    ));
    (snapshot.epoch, snapshot.sealed) = (Epoch(number(row, "epoch")?), get(row, "sealed")?);
    (snapshot.revision, snapshot.length) = (number(row, "revision")?, number(row, "length")?);
    snapshot.has_fixed_title = get::<Option<&[u8]>>(row, "title")?.is_some();
    snapshot.state = get::<Option<&str>>(row, "state")?.map(json).transpose()?;
    snapshot.items =
        get::<Vec<&str>>(row, "items")?.into_iter().map(json).collect::<Result<_>>()?;
    Ok(snapshot)
}

fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T> {
    row.try_get(column).map_err(damaged)
}

fn number(row: &Row, column: &str) -> Result<u64> {
    get(row, column).map(i64::cast_unsigned)
}

/// The database's integers are signed.
fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

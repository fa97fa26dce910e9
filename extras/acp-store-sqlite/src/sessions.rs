//! The store's operations, as blocking SQL.

use acp_core::agent::Principal;
use acp_core::store::{Batch, Claim, Epoch, ListQuery, Record, Snapshot, StoreError};
use acp_core::types::{Json, SessionId, SessionInfo};
use rusqlite::{Connection, params};

use crate::database::{Database, Durability};
use crate::entries::Entries;
use crate::error::Result;
use crate::sql::Sql;

/// What a principal calls one of its sessions.
pub(crate) struct SessionName(Principal, SessionId);

impl SessionName {
    pub(crate) fn new(principal: &Principal, id: &SessionId) -> Self {
        Self(principal.clone(), id.clone())
    }

    fn parts(&self) -> [&str; 2] {
        [self.0.as_str(), self.1.as_str()]
    }
}

impl Database {
    pub(crate) fn create(
        &mut self,
        name: &SessionName,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch> {
        const SQL: &str =
            "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, 0, 0, FALSE, '', '', '', NULL)
                           ON CONFLICT (principal, id) DO NOTHING RETURNING key";
        let [principal, id] = name.parts();
        self.write(Durability::Process, |database @ Self { connection, presence, .. }, _| {
            let epoch = next_epoch(connection)?;
            let values = params![principal, id, epoch, presence.name, sealed];
            let Some((session,)) = connection.optional_row(SQL, values)? else {
                return Err(StoreError::Failed("the session id is taken".into()).into());
            };
            set_record(connection, session, record, 0, 0)?;
            database.cover_growth()?;
            Ok(Epoch(epoch.cast_unsigned()))
        })
    }

    pub(crate) fn find(&mut self, name: &SessionName) -> Result<Option<SessionInfo>> {
        const SQL: &str = "SELECT info, title FROM records WHERE principal = ? AND id = ?";
        self.read(|moment| moment.optional_row(SQL, name.parts()))?.map(parse_info).transpose()
    }

    pub(crate) fn snapshot(&mut self, name: &SessionName) -> Result<Option<Snapshot>> {
        const RECORD: &str =
            "SELECT key, revision, length, epoch, sealed, info, title, in_turn, notes, state
                              FROM records LEFT JOIN states ON session = key
                              WHERE principal = ? AND id = ?";
        const ITEMS: &str = "SELECT item FROM items WHERE session = ? ORDER BY number";
        type Row = (i64, i64, i64, i64, bool, String, Option<String>, bool, String, Option<String>);
        self.read(|moment| {
            let Some((
                session,
                revision,
                length,
                epoch,
                sealed,
                info,
                title,
                in_turn,
                notes,
                state,
            )) = moment.optional_row::<Row>(RECORD, name.parts())?
            else {
                return Ok(None);
            };
            let has_fixed_title = title.is_some();
            let mut snapshot =
                Snapshot::new(Record::new(parse_info((info, title))?, in_turn, notes.parse()?));
            (snapshot.epoch, snapshot.sealed) = (Epoch(epoch.cast_unsigned()), sealed);
            snapshot.has_fixed_title = has_fixed_title;
            (snapshot.revision, snapshot.length) =
                (revision.cast_unsigned(), length.cast_unsigned());
            snapshot.state = state.map(|state| state.parse()).transpose()?;
            for (item,) in moment.rows::<(String,)>(ITEMS, [session])? {
                snapshot.items.push(item.parse()?);
            }
            Ok(Some(snapshot))
        })
    }

    pub(crate) fn claim(&mut self, name: &SessionName, seal: bool) -> Result<Option<Claim>> {
        const SQL: &str = "UPDATE records SET epoch = ?, owner = ?, sealed = sealed OR ?
                           WHERE principal = ? AND id = ? RETURNING revision, sealed";
        let [principal, id] = name.parts();
        self.write(Durability::Process, |Self { connection, presence, .. }, _| {
            let epoch = next_epoch(connection)?;
            let row =
                connection.optional_row(SQL, params![epoch, presence.name, seal, principal, id])?;
            Ok(row.map(|(revision, sealed): (i64, bool)| {
                Claim::new(Epoch(epoch.cast_unsigned()), revision.cast_unsigned(), sealed)
            }))
        })
    }

    pub(crate) fn append(&mut self, epoch: Epoch, batch: &Batch) -> Result<()> {
        const SET_STATE: &str = "INSERT OR REPLACE INTO states VALUES (?, ?)";
        let Batch { record, revision, .. } = batch;
        let durability = if record.in_turn { Durability::Process } else { Durability::Disk };
        self.write(durability, |database @ Self { connection, .. }, _| {
            let (mut entries, stored_revision) = owned(connection, &record.info.session_id, epoch)?;
            if *revision <= stored_revision {
                return Ok(());
            }
            let (session, length) = (entries.session, saturate(batch.length));
            for (number, entry) in &batch.entries {
                entries.set(saturate(*number), entry)?;
            }
            entries.truncate(length)?;
            set_items(connection, session, saturate(batch.items_kept), &batch.items)?;
            if let Some(state) = &batch.state {
                connection.run(SET_STATE, params![session, state.as_str()])?;
            }
            set_record(connection, session, record, revision.cast_signed(), length)?;
            database.cover_growth()
        })
    }

    pub(crate) fn replay(
        &mut self,
        id: &SessionId,
        epoch: Epoch,
        from: u64,
    ) -> Result<Vec<String>> {
        self.read(|moment| owned(moment, id, epoch)?.0.page(saturate(from)))
    }

    pub(crate) fn list(
        &mut self,
        principal: &Principal,
        query: &ListQuery,
    ) -> Result<Vec<SessionInfo>> {
        // All text sorts below a blob, and a plain comparison can use the index.
        const SQL: &str = "SELECT info, title FROM records
                           WHERE principal = ? AND (updated_at, id) < (coalesce(?, x''), ?)
                           ORDER BY updated_at DESC, id DESC LIMIT ?";
        let (time, id) = query.before.as_ref().map(|(time, id)| (time, id.as_str())).unzip();
        let values =
            params![principal.as_str(), time, id.unwrap_or_default(), saturate(query.limit)];
        self.read(|moment| moment.rows(SQL, values))?.into_iter().map(parse_info).collect()
    }

    pub(crate) fn set_title(&mut self, name: &SessionName, title: &str) -> Result<bool> {
        const SQL: &str =
            "UPDATE records SET title = ? WHERE principal = ? AND id = ? RETURNING key";
        let [principal, id] = name.parts();
        self.write(Durability::Disk, |database, _| {
            let found = database.connection.optional_row::<(i64,)>(SQL, [title, principal, id])?;
            database.cover_growth().map(|()| found.is_some())
        })
    }

    /// From here on the session is gone for everyone. Returns its key, for erasing what it held.
    pub(crate) fn mark_deleted(&mut self, name: &SessionName) -> Result<Option<i64>> {
        const SQL: &str = "UPDATE records
                           SET principal = NULL, id = NULL, epoch = NULL, info = '', notes = '', title = NULL,
                               owner = ?
                           WHERE principal = ? AND id = ? RETURNING key";
        let [principal, id] = name.parts();
        self.write(Durability::Disk, |Self { connection, presence, .. }, _| {
            Ok(connection.optional_row(SQL, [&*presence.name, principal, id])?.map(|(key,)| key))
        })
    }

    pub(crate) fn adopt(&mut self, name: &SessionName) -> Result<bool> {
        const SQL: &str = "UPDATE records SET sealed = FALSE WHERE principal = ? AND id = ?
                           RETURNING in_turn, owner";
        self.write(Durability::Disk, |Self { connection, presence, .. }, _| {
            match connection.optional_row::<(bool, String)>(SQL, name.parts())? {
                Some((true, owner)) if presence.is_alive(&owner) => Err(StoreError::Busy.into()),
                found => Ok(found.is_some()),
            }
        })
    }
}

/// The entries and the revision of the session, if `epoch` is its latest.
fn owned<'a>(
    connection: &'a Connection,
    id: &SessionId,
    epoch: Epoch,
) -> Result<(Entries<'a>, u64)> {
    const SQL: &str = "SELECT key, length, revision FROM records WHERE epoch = ? AND id = ?";
    let row = connection.optional_row(SQL, params![epoch.0.cast_signed(), id.as_str()])?;
    let (session, length, revision): (_, _, i64) = row.ok_or(StoreError::Superseded)?;
    Ok((Entries { connection, session, length }, revision.cast_unsigned()))
}

fn next_epoch(connection: &Connection) -> Result<i64> {
    let (epoch,) = connection.row("UPDATE last_epoch SET epoch = epoch + 1 RETURNING epoch", [])?;
    Ok(epoch)
}

fn set_record(
    connection: &Connection,
    session: i64,
    Record { info, in_turn, notes, .. }: &Record,
    revision: i64,
    length: i64,
) -> Result<()> {
    const SQL: &str = "UPDATE records
                       SET revision = ?, length = ?, in_turn = ?, updated_at = ?, info = ?, notes = ?
                       WHERE key = ?";
    let (time, info) = (info.updated_at.as_deref().unwrap_or_default(), Json::new(info)?);
    connection
        .run(SQL, params![revision, length, in_turn, time, info.as_str(), notes.as_str(), session])
}

fn set_items(connection: &Connection, session: i64, kept: i64, added: &[Json]) -> Result<()> {
    const COUNT: &str = "SELECT coalesce(max(number) + 1, 0) FROM items WHERE session = ?";
    connection.run("DELETE FROM items WHERE session = ? AND number >= ?", [session, kept])?;
    let (count,): (i64,) = connection.row(COUNT, [session])?;
    (count..).zip(added).try_for_each(|(number, item)| {
        connection
            .run("INSERT INTO items VALUES (?, ?, ?)", params![session, number, item.as_str()])
    })
}

fn parse_info((json, fixed_title): (String, Option<String>)) -> Result<SessionInfo> {
    let mut info: SessionInfo = serde_json::from_str(&json)?;
    info.title = fixed_title.or(info.title);
    Ok(info)
}

/// SQLite's integers are signed.
fn saturate(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

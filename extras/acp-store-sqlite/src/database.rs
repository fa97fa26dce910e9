//! Transactions that can be trusted when the disk is full, or the files are taken away.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::error::{Failure, Result};
use crate::location::{Location, Whereabouts};
use crate::presence::Presence;
use crate::reserve::Reserve;
use crate::sql::Sql;

/// How often a lock is tried. SQLite's own pauses grow to 100 ms, and so would miss the short gaps
/// that a busy process leaves.
pub(crate) const LOCK_POLL: Duration = Duration::from_millis(1);
const LOCK_PATIENCE: Duration = Duration::from_secs(4);
/// A checkpoint keeps writers out while it waits for readers.
const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(50);

pub(crate) fn wait_for_lock(tries: i32) -> bool {
    wait_within(LOCK_PATIENCE, tries)
}

fn wait_within(patience: Duration, tries: i32) -> bool {
    sleep(LOCK_POLL);
    LOCK_POLL * tries.unsigned_abs() < patience
}

/// Whether a commit waits for the disk. Without that it survives a crash, but not a power cut.
#[derive(Clone, Copy)]
pub(crate) enum Durability {
    Process,
    Disk,
}

/// How much disk space a write can count on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Room {
    Plenty,
    /// The disk is full, and the reserve was given up for this write.
    Scarce,
}

#[derive(Debug)]
pub(crate) struct Database {
    pub(crate) connection: Connection,
    pub(crate) presence: Presence,
    location: Location,
    reserve: Reserve,
    last_write: Option<Footprint>,
    was_overwritten: bool,
}

/// How a write left the files. It shows when one is overwritten in place, as by `cp`.
#[derive(Clone, Copy, Debug)]
struct Footprint {
    /// Changes when another connection commits, or empties the log.
    data_version: i64,
    main_modified: SystemTime,
    wal_bytes: u64,
}

impl Database {
    pub(crate) fn new(path: &Path, connection: Connection, presence: Presence) -> Result<Self> {
        let (location, reserve) = (Location::of(path)?, Reserve::of(path));
        Ok(Self {
            connection,
            presence,
            location,
            reserve,
            last_write: None,
            was_overwritten: false,
        })
    }

    /// `job` sees the store at one moment.
    pub(crate) fn read<T>(&mut self, job: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        self.check_location()?;
        job(&self.connection.transaction()?)
    }

    /// Commits all that `job` does, or nothing. On a full disk it makes room, and runs `job` again.
    pub(crate) fn write<T>(
        &mut self,
        durability: Durability,
        job: impl Fn(&Self, Room) -> Result<T>,
    ) -> Result<T> {
        self.check_location()?;
        let outcome = match self.commit(durability, |database| job(database, Room::Plenty)) {
            Err(failure) if failure.may_be_lack_of_room() => {
                self.reserve.release();
                self.wait_to_empty_log().ok();
                let outcome = self.commit(durability, |database| job(database, Room::Scarce));
                // Even a write that failed has made the log longer.
                self.try_to_empty_log().ok();
                self.refill_reserve();
                outcome
            }
            outcome => outcome,
        };
        // Only now is it certain that the commit went where the next process will look.
        self.check_location().and(outcome)
    }

    fn commit<T>(
        &mut self,
        durability: Durability,
        job: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let level = match durability {
            Durability::Process => "NORMAL",
            Durability::Disk => "FULL",
        };
        self.connection.pragma_update(None, "synchronous", level)?;
        // Taking the write lock first means that another process makes this wait rather than fail.
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let (data_version,) = transaction.row("PRAGMA data_version", [])?;
        if let Some(before) = self.last_write {
            let now = self.footprint(data_version)?;
            if now.data_version == before.data_version && now.wal_bytes < before.wal_bytes {
                self.was_overwritten = true;
                return Err(Failure::Displaced);
            }
            if now.main_modified != before.main_modified {
                // That may have been a checkpoint. If not, the cached pages are no longer true.
                transaction.execute_batch("PRAGMA shrink_memory")?;
            }
        }
        let value = job(self)?;
        let outcome = transaction.commit();
        self.last_write = self.footprint(data_version).ok();
        Ok(outcome.map(|()| value)?)
    }

    fn footprint(&self, data_version: i64) -> Result<Footprint> {
        let (main, wal) = (self.location.main.metadata()?, self.location.wal.metadata()?);
        Ok(Footprint { data_version, main_modified: main.modified()?, wal_bytes: wal.len() })
    }

    /// Ends a write that adds to the store, so that it cannot use up the room that a deletion needs.
    pub(crate) fn cover_growth(&self) -> Result<()> {
        let (pages,): (i64,) = self.connection.row("PRAGMA page_count", [])?;
        let (page_bytes,): (i64,) = self.connection.row("PRAGMA page_size", [])?;
        let on_disk = self.location.main.metadata()?.len();
        Ok(self.reserve.cover((pages * page_bytes).cast_unsigned().saturating_sub(on_disk))?)
    }

    /// Takes what room there is, before another program does.
    pub(crate) fn refill_reserve(&self) {
        self.cover_growth().ok();
    }

    /// Moves all commits into the main file, and cuts both files to size.
    pub(crate) fn empty_log(&mut self) -> Result<()> {
        match self.wait_to_empty_log() {
            Err(failure) if failure.may_be_lack_of_room() => {
                self.reserve.release();
                let outcome = self.wait_to_empty_log();
                self.refill_reserve();
                outcome
            }
            outcome => outcome,
        }
    }

    fn wait_to_empty_log(&mut self) -> Result<()> {
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match self.try_to_empty_log() {
                Err(Failure::StillRead) if Instant::now() < deadline => sleep(LOCK_POLL * 5),
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn try_to_empty_log(&mut self) -> Result<()> {
        self.last_write = None;
        self.connection.busy_handler(Some(|tries| wait_within(CHECKPOINT_PATIENCE, tries)))?;
        let outcome =
            self.connection.row::<(bool, i64, i64)>("PRAGMA wal_checkpoint(TRUNCATE)", []);
        self.connection.busy_handler(Some(wait_for_lock))?;
        let (is_blocked, ..) = outcome?;
        if is_blocked { Err(Failure::StillRead) } else { Ok(()) }
    }

    fn check_location(&mut self) -> Result<()> {
        match self.location.whereabouts()? {
            // SQLite discards the log of an empty file.
            Whereabouts::InPlace
                if !self.was_overwritten && self.location.main.metadata()?.len() > 0 =>
            {
                return Ok(());
            }
            // Saves what is in a log that was removed, and completes a main file that was renamed.
            Whereabouts::Removed => drop(self.try_to_empty_log()),
            _ => {}
        }
        Err(Failure::Displaced)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.check_location().is_err() {
            // Closing would copy our log into the main file and then remove the log by its name,
            // and either may be someone else's by now.
            self.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).ok();
        }
    }
}

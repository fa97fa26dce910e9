//! A session's entries, which are stored in runs.
//!
//! Each entry that is written gets a row of its own, so that replacing it costs only its own size.
//! Longer runs come from format 1, which has an entry for every chunk that was streamed.

use rusqlite::{Connection, params};

use crate::error::{Failure, Result};
use crate::sql::Sql;

const PAGE_BYTES: usize = 256 << 10;

const RUNS_FROM: &str = "SELECT end, lines FROM entries WHERE session = ? AND end > ? ORDER BY end";
const PUT: &str =
    "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET lines = excluded.lines";

pub(crate) struct Entries<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) session: i64,
    pub(crate) length: i64,
}

impl Entries<'_> {
    pub(crate) fn set(&mut self, number: i64, entry: &str) -> Result<()> {
        self.start_run_at(number)?;
        self.length = self.length.max(number + 1);
        self.start_run_at(number + 1)?;
        self.connection.run(PUT, params![self.session, number + 1, entry])
    }

    pub(crate) fn truncate(self, length: i64) -> Result<()> {
        self.start_run_at(length)?;
        self.connection
            .run("DELETE FROM entries WHERE session = ? AND end > ?", [self.session, length])
    }

    /// Whole runs, but for the start of the first, until the page is full.
    pub(crate) fn page(&self, from: i64) -> Result<Vec<String>> {
        let mut statement = self.connection.prepare_cached(RUNS_FROM)?;
        let mut runs = statement.query([self.session, from])?;
        let (mut page, mut next, mut bytes) = (Vec::new(), from, 0);
        while next < self.length && bytes < PAGE_BYTES {
            let (end, lines): (i64, String) =
                runs.next()?.ok_or(Failure::MissingEntry(next))?.try_into()?;
            let (_, wanted) = split_run(&lines, end, next)?;
            page.extend(wanted.split('\n').map(String::from));
            (next, bytes) = (end, bytes + wanted.len());
        }
        Ok(page)
    }

    /// If the entry of this number is inside a run, cuts the run in two before it.
    fn start_run_at(&self, number: i64) -> Result<()> {
        const ENDS_AT: &str = "SELECT 1 FROM entries WHERE session = ? AND end = ?";
        let place = [self.session, number];
        if number > self.length {
            return Err(Failure::MissingEntry(self.length));
        }
        if number == 0
            || number == self.length
            || self.connection.optional_row::<(i64,)>(ENDS_AT, place)?.is_some()
        {
            return Ok(());
        }
        let (end, lines): (i64, String) = self.connection.row(RUNS_FROM, place)?;
        let (before, after) = split_run(&lines, end, number)?;
        self.connection.run(PUT, params![self.session, number, before])?;
        self.connection.run(PUT, params![self.session, end, after])
    }
}

/// The lines before the entry `number`, and those from it on, of a run that ends at `end`.
fn split_run(lines: &str, end: i64, number: i64) -> Result<(&str, &str)> {
    let mut from_the_end = lines.rsplit('\n');
    let after = (number..end).map(|_| from_the_end.next().map(|line| line.len() + 1));
    let after = after.sum::<Option<usize>>().ok_or(Failure::MissingEntry(number))?;
    let start = lines.len() + 1 - after;
    Ok((&lines[..start.saturating_sub(1)], &lines[start..]))
}

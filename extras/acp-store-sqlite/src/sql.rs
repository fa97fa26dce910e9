//! Short ways to run a statement, which is prepared only once.

use rusqlite::{Connection, OptionalExtension, Params, Row};

use crate::error::Result;

/// A tuple of a row's columns.
pub(crate) trait Columns: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error> {}

impl<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>> Columns for T {}

pub(crate) trait Sql {
    fn run(&self, sql: &str, values: impl Params) -> Result<()>;

    fn rows<T: Columns>(&self, sql: &str, values: impl Params) -> Result<Vec<T>>;

    /// For a statement that always gives a row.
    fn row<T: Columns>(&self, sql: &str, values: impl Params) -> Result<T>;

    fn optional_row<T: Columns>(&self, sql: &str, values: impl Params) -> Result<Option<T>>;
}

impl Sql for Connection {
    fn run(&self, sql: &str, values: impl Params) -> Result<()> {
        self.rows::<()>(sql, values).map(drop)
    }

    fn rows<T: Columns>(&self, sql: &str, values: impl Params) -> Result<Vec<T>> {
        let mut statement = self.prepare_cached(sql)?;
        statement.query_map(values, |row| T::try_from(row))?.map(|row| Ok(row?)).collect()
    }

    fn row<T: Columns>(&self, sql: &str, values: impl Params) -> Result<T> {
        Ok(self.prepare_cached(sql)?.query_row(values, |row| T::try_from(row))?)
    }

    fn optional_row<T: Columns>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.prepare_cached(sql)?.query_row(values, |row| T::try_from(row)).optional()?)
    }
}

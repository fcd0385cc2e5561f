//! Values on their way into a statement, and out of a row.

use onefold_model::{Grid, Result};
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Decode, Postgres, Row as _, Sqlite};

use crate::fault;

#[derive(Clone, Copy)]
pub enum Param<'a> {
    Int(i64),
    Flag(bool),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
    /// An array on PostgreSQL, and a JSON array on SQLite. See `Db::among`.
    Ints(&'a [i64]),
    Texts(&'a [&'a str]),
}

impl Param<'_> {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Int(_) | Self::Flag(_) => 8,
            Self::Text(text) => text.map_or(0, str::len),
            Self::Bytes(bytes) => bytes.len(),
            Self::Ints(numbers) => 8 * numbers.len(),
            Self::Texts(texts) => texts.iter().map(|text| 4 + text.len()).sum(),
        }
    }
}

impl From<i64> for Param<'_> {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<bool> for Param<'_> {
    fn from(value: bool) -> Self {
        Self::Flag(value)
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(Some(value))
    }
}

impl<'a> From<&'a String> for Param<'a> {
    fn from(value: &'a String) -> Self {
        Self::Text(Some(value))
    }
}

pub enum Row {
    Postgres(PgRow),
    Sqlite(SqliteRow),
}

impl Row {
    pub fn get<'r, T: Decode<'r, Postgres> + Decode<'r, Sqlite>>(&'r self, column: usize) -> Result<T> {
        match self {
            Self::Postgres(row) => row.try_get_unchecked(column),
            Self::Sqlite(row) => row.try_get_unchecked(column),
        }
        .map_err(fault)
    }

    /// An empty grid takes this row's width.
    pub(crate) fn append_to(&self, grid: &mut Grid) -> Result<()> {
        if grid.is_empty() {
            *grid = Grid::new(self.width());
        }
        (0..grid.width()).try_for_each(|column| self.text_bytes(column).map(|text| grid.push_bytes(text)))
    }

    fn width(&self) -> usize {
        match self {
            Self::Postgres(row) => row.len(),
            Self::Sqlite(row) => row.len(),
        }
    }

    /// The column's text as the database holds it. SQLite does not check that it is UTF-8.
    fn text_bytes(&self, column: usize) -> Result<Option<&[u8]>> {
        match self {
            Self::Postgres(row) => Ok(row.try_get_raw(column).map_err(fault)?.as_bytes().ok()),
            Self::Sqlite(_) => self.get(column),
        }
    }
}

/// A string in a row's JSON. It borrows from the row unless it has escapes.
#[derive(serde::Deserialize)]
pub struct JsonText<'a>(#[serde(borrow)] pub std::borrow::Cow<'a, str>);

//! What each kind of database must provide. Everything else is written once, on top of this.

use async_trait::async_trait;
use itertools::Itertools;
use jiff::tz::TimeZone;
use onefold_model::{Database, FaultKind, Grid, Micros, Result, TableSource};

use crate::plan::Plan;
use crate::shape::{Column, Shape};
use crate::{mysql, postgres, sqlite, sqlserver};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Such a connection gives way at once when it meets a lock.
    Write,
}

pub fn place(source: &TableSource) -> String {
    format!("source {} at {}", source.name, source.origin.database)
}

pub async fn connect(source: &TableSource, access: Access) -> Result<Box<dyn Server>> {
    // The drivers' futures are large enough to crowd the stack of each caller that holds one.
    Box::pin(connect_to(&source.origin.database, place(source), access)).await
}

pub async fn connect_to(database: &Database, place: String, access: Access) -> Result<Box<dyn Server>> {
    Ok(match database {
        Database::Postgres(url) => Box::new(postgres::Postgres::connect(url, place, access).await?),
        Database::Mysql(url) => Box::new(mysql::Mysql::connect(url, place, access).await?),
        Database::SqlServer(url) => Box::new(sqlserver::SqlServer::connect(url, place, access).await?),
        Database::Sqlite(path) => Box::new(sqlite::Sqlite::connect(path, place, access).await?),
    })
}

/// `None` if the server lacks what the statement names, or this user may not see it.
pub async fn if_allowed(server: &mut dyn Server, sql: &str) -> Result<Option<Grid>> {
    match server.run(sql).await {
        Err(fault) if fault.kind == FaultKind::Setup => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// One connection. After an outage, or a cancelled call, drop it.
#[async_trait]
pub trait Server: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    /// Runs one or more statements, and gives their rows as text.
    async fn run(&mut self, sql: &str) -> Result<Grid> {
        self.run_within(sql, usize::MAX).await
    }

    /// The same, but once it holds this many bytes, it lets the other rows pass.
    async fn run_within(&mut self, sql: &str, bytes: usize) -> Result<Grid>;

    /// The same, for one query that gives many rows of this many columns.
    async fn page(&mut self, query: &str, _width: usize, bytes: usize) -> Result<Grid> {
        self.run_within(query, bytes).await
    }

    /// `None` if there is no such table.
    async fn describe(&mut self, table: &str) -> Result<Option<Shape>>;

    async fn table_names(&mut self) -> Result<Grid>;

    /// The zone in which the server's sessions write local times.
    async fn zone(&mut self) -> Result<TimeZone>;

    async fn activity(&mut self) -> Result<Activity>;

    /// Whether reading a row waits for an open transaction that has written it.
    fn waits_to_read(&self) -> bool {
        false
    }

    /// Sets back-references in one short transaction, and touches no row that is right already.
    async fn write(&mut self, plan: &Plan, rows: &[Assignment]) -> Result<()>;
}

/// One row's key and the value for its back-reference, as SQL literals.
pub struct Assignment {
    pub key: Vec<String>,
    pub id: String,
}

/// What an audit poll must know about the work that is under way on a server.
pub struct Activity {
    pub now: Micros,
    /// The same as last time only if nothing was committed in between.
    pub commits: Option<String>,
    pub open: Open,
}

pub enum Open {
    Seen(Vec<OpenWork>),
    /// The server's list was out of date this time.
    Stale,
    /// This login may not see it.
    Hidden,
}

/// Work that may yet commit rows with old stamps.
#[derive(Debug, Clone, PartialEq)]
pub struct OpenWork {
    pub session: String,
    /// `None` for a statement that is running but has not begun its transaction.
    pub transaction: Option<String>,
    pub started: Option<Micros>,
}

pub trait Dialect: Sync {
    fn quote(&self, name: &str) -> String {
        onefold_sql::quoted(name)
    }

    /// An expression whose result is `expression`'s as text. `column` is given if it is a plain column.
    fn value_text(&self, expression: &str, column: Option<&Column>) -> String;

    /// The same for a key, whose text must lead back to the row through `literals`.
    fn key_text(&self, expression: &str, column: &Column) -> String {
        self.value_text(expression, Some(column))
    }

    /// Each value of the column's type that `key_text` would turn into this text. Users' text only
    /// ever enters a statement through here.
    fn literals(&self, column: &Column, text: &str) -> Vec<String>;

    /// An expression whose result is a literal for the value, where `literals` can give several.
    fn exact_literal(&self, _expression: &str) -> Option<String> {
        None
    }

    /// Whether `(a, b) > (1, 2)` uses an index.
    fn compares_rows(&self) -> bool {
        true
    }

    /// What to select for `stamp::parse`.
    fn stamp_text(&self, expression: &str, column: &Column) -> String {
        self.value_text(expression, Some(column))
    }

    /// A condition that holds for stamps from `since` on, or `None` if the column holds no times.
    fn stamped_since(&self, expression: &str, column: &Column, since: &jiff::Zoned) -> Option<String>;

    /// What follows FROM to select only rows that nobody has locked, if that can be done.
    fn unlocked(&self, table: &str, condition: &str) -> Option<String> {
        Some(format!("{table} WHERE {condition} FOR UPDATE SKIP LOCKED"))
    }

    /// What goes before such a query inside a transaction.
    fn before_unlocked(&self) -> &'static str {
        ""
    }

    /// A query for the first rows of a selection, which is all that follows SELECT.
    fn first(&self, count: usize, selection: &str) -> String {
        format!("SELECT {selection} LIMIT {count}")
    }

    /// A query for one row of an ordered selection.
    fn nth(&self, skipped: usize, selection: &str) -> String {
        format!("SELECT {selection} LIMIT 1 OFFSET {skipped}")
    }

    /// What ends a query that will not be sent again.
    fn uncached(&self) -> &'static str {
        ""
    }

    fn begin(&self) -> &'static str {
        "BEGIN"
    }

    /// What begins a transaction that spans round trips, and what follows its end. The server is to end
    /// it if this process freezes, so that its locks cannot hold up an application.
    fn brief(&self) -> [&'static str; 2] {
        [self.begin(), ""]
    }

    /// How many values a list takes.
    fn longest_list(&self) -> usize {
        5_000
    }

    /// What ends the definition of a column that `SELECT *` and a bare `INSERT` should not see.
    fn hidden(&self) -> &'static str {
        ""
    }

    /// The statement that adds a column for golden ids.
    fn add_backref(&self, shape: &Shape, column: &str) -> String {
        format!("ALTER TABLE {} ADD {} BIGINT{}", self.table(shape), self.quote(column), self.hidden())
    }

    fn table(&self, shape: &Shape) -> String {
        [&shape.schema, &shape.name]
            .iter()
            .filter(|name| !name.is_empty())
            .map(|name| self.quote(name))
            .join(".")
    }
}

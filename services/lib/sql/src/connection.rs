//! One connection.

use std::convert::identity;
use std::sync::Arc;

use futures::stream::{BoxStream, Stream, StreamExt, TryStreamExt};
use futures::{FutureExt, TryFutureExt};
use onefold_model::{Fault, Grid, Result, SecretUrl};
use onefold_runtime::unless_silent;
use sqlx::postgres::PgArguments;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions};
use sqlx::{Arguments, AssertSqlSafe, ConnectOptions, Executor, PgConnection, SqliteConnection};

use crate::backend::Backend;
use crate::deferred::{Deferred, Encoded};
use crate::{Param, Row, fault};

/// A statement with more to carry gains nothing by waiting.
const DEFERRED_BYTES: usize = 4096;

pub struct Db {
    pub driver: Driver,
    /// Names the database in errors.
    place: String,
    backend: Option<Arc<Backend>>,
    deferred: Deferred,
}

pub enum Driver {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

/// The two drivers' arguments share no trait that takes all these types, so this is written once for both.
macro_rules! bind {
    ($arguments:expr, $params:expr, $array:expr) => {
        $params
            .iter()
            .try_for_each(|param| match *param {
                Param::Int(value) => $arguments.add(value),
                Param::Flag(value) => $arguments.add(value),
                Param::Text(value) => $arguments.add(value),
                Param::Bytes(value) => $arguments.add(value),
                Param::Ints(values) => $arguments.add($array(values)),
                Param::Texts(values) => $arguments.add($array(values)),
            })
            .map_err(Fault::setup)?
    };
}

macro_rules! bound {
    ($sql:expr, $params:expr, $kind:ty, $array:expr) => {{
        let mut arguments = <$kind>::default();
        bind!(arguments, $params, $array);
        sqlx::query_with(AssertSqlSafe($sql), arguments)
    }};
}

fn json<T: Copy + Into<serde_json::Value>>(values: &[T]) -> String {
    values.iter().copied().collect::<serde_json::Value>().to_string()
}

/// Gives up on a statement that the server is not running.
async fn watched<T>(backend: Option<Arc<Backend>>, statement: impl Future<Output = Result<T>>) -> Result<T> {
    match backend {
        Some(backend) => unless_silent(statement, || backend.is_at_work()).await,
        None => statement.await,
    }
}

impl Db {
    fn new(driver: Driver, place: String, backend: Option<Arc<Backend>>) -> Self {
        Self { driver, place, backend, deferred: Deferred::default() }
    }

    pub async fn postgres(url: &SecretUrl, place: String) -> Result<Self> {
        match Backend::start(url).await {
            Ok((connection, backend)) => {
                Ok(Self::new(Driver::Postgres(connection), place, Some(backend.into())))
            }
            Err(fault) => {
                Err(fault.advise("Check the user, the password and the database in its URL").at(place))
            }
        }
    }

    pub async fn sqlite(options: SqliteConnectOptions, place: String) -> Result<Self> {
        match options.row_buffer_size(1024).disable_statement_logging().connect().await {
            Ok(connection) => Ok(Self::new(Driver::Sqlite(connection), place, None)),
            Err(error) => Err(fault(error).advise("Check the path and its permissions").at(place)),
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.driver, Driver::Postgres(_))
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    /// SQL to follow a column, which holds if the column is in the list that is parameter `number`.
    pub fn among(&self, number: usize) -> String {
        match self.driver {
            Driver::Postgres(_) => format!("= ANY(${number})"),
            Driver::Sqlite(_) => format!("IN (SELECT value FROM json_each(${number}))"),
        }
    }

    /// Runs a prepared statement, and gives the number of rows that it changed.
    pub async fn execute(&mut self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        self.settle().await?;
        let statement = match &mut self.driver {
            Driver::Postgres(db) => db
                .execute(bound!(sql, params, PgArguments, identity))
                .map_ok(|done| done.rows_affected())
                .left_future(),
            Driver::Sqlite(db) => db
                .execute(bound!(sql, params, SqliteArguments, json))
                .map_ok(|done| done.rows_affected())
                .right_future(),
        };
        watched(self.backend.clone(), statement.map_err(fault)).await.map_err(|fault| fault.at(&self.place))
    }

    /// Inside a transaction: runs a statement now, or before the next one that is not deferred. Those that
    /// are deferred together run in order, but none of them sees the rows that another has changed.
    pub async fn defer(&mut self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        if !self.is_postgres() || params.iter().map(Param::bytes).sum::<usize>() > DEFERRED_BYTES {
            return self.execute(sql, params).await.map(drop);
        }
        let arguments = self.add_step(sql).await?;
        bind!(arguments, params, identity);
        Ok(())
    }

    /// The same, for PostgreSQL alone, with each parameter in the binary form of its type.
    pub async fn defer_encoded(&mut self, sql: &str, params: &[Option<&[u8]>]) -> Result<()> {
        let arguments = self.add_step(sql).await?;
        params.iter().try_for_each(|param| arguments.add(param.map(Encoded))).map_err(Fault::setup)
    }

    async fn add_step(&mut self, sql: &str) -> Result<&mut PgArguments> {
        if self.deferred.is_full() {
            self.settle().await?;
        }
        self.deferred.push(sql);
        Ok(&mut self.deferred.arguments)
    }

    /// Runs what is deferred, and gives the number of rows that the last statement changed or selected.
    pub async fn settle(&mut self) -> Result<i64> {
        let (Some((sql, arguments)), Driver::Postgres(db)) = (self.deferred.take(), &mut self.driver) else {
            return Ok(0);
        };
        let statement = db.fetch_one(sqlx::query_with(AssertSqlSafe(sql), arguments)).map_err(fault);
        Row::Postgres(watched(self.backend.clone(), statement).await.map_err(|fault| fault.at(&self.place))?)
            .get(0)
    }

    fn stream<'a>(&'a mut self, sql: &str, params: &[Param<'_>]) -> Result<BoxStream<'a, Result<Row>>> {
        let rows = match &mut self.driver {
            Driver::Postgres(db) => {
                db.fetch(bound!(sql, params, PgArguments, identity)).map_ok(Row::Postgres).left_stream()
            }
            Driver::Sqlite(db) => {
                db.fetch(bound!(sql, params, SqliteArguments, json)).map_ok(Row::Sqlite).right_stream()
            }
        };
        Ok(rows.map_err(|error| fault(error).at(&self.place)).boxed())
    }

    /// Appends rows to a PostgreSQL table, by a `COPY ... FROM STDIN`.
    pub async fn copy_in(&mut self, sql: &str, rows: Vec<u8>) -> Result<()> {
        self.settle().await?;
        let Driver::Postgres(db) = &mut self.driver else {
            return Err(Fault::setup("only PostgreSQL has COPY"));
        };
        let copy = async {
            let mut copy = db.copy_in_raw(sql).await?;
            copy.send(rows).await?;
            copy.finish().await.map(drop)
        };
        watched(self.backend.clone(), copy.map_err(fault)).await.map_err(|fault| fault.at(&self.place))
    }

    /// Gives each row to `take` as it arrives.
    pub async fn each(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        mut take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        self.settle().await?;
        let (backend, place) = (self.backend.clone(), self.place.clone());
        let mut rows = self.stream(sql, params)?;
        loop {
            // The server may have sent its last row long before that is taken, so only a wait is watched.
            let next = match rows.try_next().now_or_never() {
                Some(next) => next,
                None => watched(backend.clone(), rows.try_next()).await.map_err(|fault| fault.at(&place)),
            };
            let Some(row) = next? else { return Ok(()) };
            take(&row)?;
        }
    }

    pub async fn rows(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.settle().await?;
        let rows = watched(self.backend.clone(), self.stream(sql, params)?.try_collect()).await;
        rows.map_err(|fault| fault.at(&self.place))
    }

    pub async fn first(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Option<Row>> {
        Ok(self.rows(sql, params).await?.into_iter().next())
    }

    pub async fn one(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Row> {
        self.first(sql, params).await?.ok_or_else(|| Fault::outage("a row that should exist is gone"))
    }

    /// Runs one or more statements without preparing them, and gives their rows as text.
    pub async fn run(&mut self, sql: &str) -> Result<Grid> {
        self.run_within(sql, usize::MAX).await
    }

    /// The same, but once it holds this many bytes, it lets the other rows pass.
    pub async fn run_within(&mut self, sql: &str, bytes: usize) -> Result<Grid> {
        self.settle().await?;
        watched(self.backend.clone(), self.grid(sql, bytes)).await.map_err(|fault| fault.at(&self.place))
    }

    async fn grid(&mut self, sql: &str, most_bytes: usize) -> Result<Grid> {
        let (mut rows, mut grid) = (self.driver.script(sql), Grid::default());
        while let Some(row) = rows.try_next().await.map_err(fault)? {
            if grid.bytes() < most_bytes {
                row.append_to(&mut grid)?;
            }
        }
        Ok(grid)
    }
}

impl Driver {
    /// The rows of statements that are not prepared.
    pub(crate) fn script<'a>(
        &'a mut self,
        sql: &str,
    ) -> impl Stream<Item = sqlx::Result<Row>> + Send + use<'a> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Postgres(db) => db.fetch(script).map_ok(Row::Postgres).left_stream(),
            Self::Sqlite(db) => db.fetch(script).map_ok(Row::Sqlite).right_stream(),
        }
    }
}

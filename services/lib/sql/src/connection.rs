//! One connection.

use std::convert::identity;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use onefold_model::{Fault, Grid, Result, SecretUrl};
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgConnection, SqliteConnection};

use crate::{Param, Row, fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Db {
    pub driver: Driver,
    /// Names the database in errors.
    place: String,
}

pub enum Driver {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

/// The two drivers' query types share no trait that binds, so this is written once for both.
macro_rules! bound {
    ($sql:expr, $params:expr, $array:expr) => {
        $params.iter().fold(sqlx::query(AssertSqlSafe($sql)), |query, param| match *param {
            Param::Int(value) => query.bind(value),
            Param::Flag(value) => query.bind(value),
            Param::Text(value) => query.bind(value),
            Param::Bytes(value) => query.bind(value),
            Param::Ints(values) => query.bind($array(values)),
            Param::Texts(values) => query.bind($array(values)),
        })
    };
}

fn json<T: Copy + Into<serde_json::Value>>(values: &[T]) -> String {
    values.iter().copied().collect::<serde_json::Value>().to_string()
}

impl Db {
    pub async fn postgres(url: &SecretUrl, place: String) -> Result<Self> {
        let connect = async {
            url.tls().check_files()?;
            let options = PgConnectOptions::from_url(url.expose()).map_err(fault)?;
            // Statements hold users' values, so sqlx may not log even the slow ones.
            let options = options.application_name("onefold").disable_statement_logging();
            let connection = tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await;
            connection.map_err(|_| Fault::outage("no answer"))?.map_err(fault)
        };
        match connect.await {
            Ok(connection) => Ok(Self { driver: Driver::Postgres(connection), place }),
            Err(fault) => {
                Err(fault.advise("Check the user, the password and the database in its URL").at(place))
            }
        }
    }

    pub async fn sqlite(options: SqliteConnectOptions, place: String) -> Result<Self> {
        match options.row_buffer_size(1024).disable_statement_logging().connect().await {
            Ok(connection) => Ok(Self { driver: Driver::Sqlite(connection), place }),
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
        match &mut self.driver {
            Driver::Postgres(db) => {
                db.execute(bound!(sql, params, identity)).await.map(|done| done.rows_affected())
            }
            Driver::Sqlite(db) => {
                db.execute(bound!(sql, params, json)).await.map(|done| done.rows_affected())
            }
        }
        .map_err(|error| fault(error).at(&self.place))
    }

    pub fn stream<'a>(&'a mut self, sql: &str, params: &[Param<'_>]) -> BoxStream<'a, Result<Row>> {
        let rows = match &mut self.driver {
            Driver::Postgres(db) => {
                db.fetch(bound!(sql, params, identity)).map_ok(Row::Postgres).left_stream()
            }
            Driver::Sqlite(db) => db.fetch(bound!(sql, params, json)).map_ok(Row::Sqlite).right_stream(),
        };
        rows.map_err(|error| fault(error).at(&self.place)).boxed()
    }

    pub async fn rows(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.stream(sql, params).try_collect().await
    }

    pub async fn first(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Option<Row>> {
        Ok(self.rows(sql, params).await?.into_iter().next())
    }

    pub async fn one(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Row> {
        self.first(sql, params).await?.ok_or_else(|| Fault::outage("a row that should exist is gone"))
    }

    /// Runs one or more statements without preparing them, and gives their rows as text.
    pub async fn run(&mut self, sql: &str) -> Result<Grid> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        let mut rows = match &mut self.driver {
            Driver::Postgres(db) => db.fetch(script).map_ok(Row::Postgres).left_stream(),
            Driver::Sqlite(db) => db.fetch(script).map_ok(Row::Sqlite).right_stream(),
        };
        let mut grid = Grid::default();
        while let Some(row) = rows.try_next().await.map_err(|error| fault(error).at(&self.place))? {
            if grid.is_empty() {
                grid = Grid::new(row.width());
            }
            for column in 0..grid.width() {
                grid.push_bytes(row.text_bytes(column)?);
            }
        }
        Ok(grid)
    }
}

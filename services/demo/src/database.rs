//! One connection that speaks plain SQL and text values, as a legacy application would.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use mysql_async::prelude::Queryable;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection, raw_sql};
use url::Url;

pub type Row = Vec<Option<String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    MySql,
    Postgres,
    Sqlite,
}

impl Dialect {
    pub fn of(url: &str) -> Result<Self> {
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("mysql") => Ok(Self::MySql),
            Some("postgres" | "postgresql") => Ok(Self::Postgres),
            Some("sqlite") => Ok(Self::Sqlite),
            _ => bail!("a database URL starts with mysql://, postgres:// or sqlite:"),
        }
    }

    pub fn literal(self, value: Option<&str>) -> String {
        match value {
            None => "NULL".into(),
            Some(text) if self == Self::MySql => mysql_async::Value::from(text).as_sql(false),
            Some(text) => format!("'{}'", text.replace('\'', "''")),
        }
    }

    pub fn identifier(self, name: &str) -> String {
        let quote = if self == Self::MySql { "`" } else { "\"" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// An INSERT of one or more rows into `table (column, ...)`.
    pub fn insert(self, target: &str, rows: &[Row]) -> String {
        let values = |row: &Row| row.iter().map(|value| self.literal(value.as_deref())).join(", ");
        format!("INSERT INTO {target} VALUES ({})", rows.iter().map(values).format("), ("))
    }
}

pub enum Database {
    MySql(mysql_async::Conn),
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

impl Database {
    /// Connects. A missing SQLite file is made.
    pub async fn connect(url: &str) -> Result<Self> {
        Ok(match Dialect::of(url)? {
            Dialect::MySql => {
                let options = mysql_async::OptsBuilder::from_opts(mysql_async::Opts::from_url(url)?);
                Self::MySql(mysql_async::Conn::new(options.prefer_socket(false)).await?)
            }
            Dialect::Postgres => Self::Postgres(PgConnection::connect(url).await?),
            Dialect::Sqlite => {
                let options = SqliteConnectOptions::new()
                    .filename(url.trim_start_matches("sqlite:"))
                    .create_if_missing(true)
                    .busy_timeout(Duration::from_secs(60));
                Self::Sqlite(SqliteConnection::connect_with(&options).await?)
            }
        })
    }

    /// Connects, first making the database if its server does not have it.
    pub async fn connect_or_create(url: &str) -> Result<Self> {
        let error = match Self::connect(url).await {
            Err(error) => error,
            connected => return connected,
        };
        let always_there = match (error.downcast_ref(), error.downcast_ref()) {
            (Some(mysql_async::Error::Server(error)), _) if error.code == 1049 => "information_schema",
            (_, Some(sqlx::Error::Database(error))) if error.code().as_deref() == Some("3D000") => "postgres",
            _ => return Err(error),
        };
        let mut server = Url::parse(url)?;
        let name = Dialect::of(url)?.identifier(server.path().trim_start_matches('/'));
        server.set_path(always_there);
        Self::connect(server.as_str()).await?.execute(&format!("CREATE DATABASE {name}")).await?;
        Self::connect(url).await
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::MySql(_) => Dialect::MySql,
            Self::Postgres(_) => Dialect::Postgres,
            Self::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// Runs one or more statements.
    pub async fn execute(&mut self, sql: &str) -> Result<()> {
        match self {
            Self::MySql(connection) => connection.query_drop(sql).await?,
            Self::Postgres(connection) => _ = raw_sql(AssertSqlSafe(sql)).execute(connection).await?,
            Self::Sqlite(connection) => _ = raw_sql(AssertSqlSafe(sql)).execute(connection).await?,
        }
        Ok(())
    }

    pub async fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        match self {
            Self::MySql(connection) => {
                let rows: Vec<mysql_async::Row> = connection.query(sql).await?;
                let text = |value| mysql_async::from_value_opt(value).context("a value is not text");
                rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect()
            }
            Self::Postgres(connection) => as_text(raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?),
            Self::Sqlite(connection) => as_text(raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?),
        }
    }

    /// The first value of the first row, unless there is no row or it is NULL.
    pub async fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(self.rows(sql).await?.into_iter().flatten().next().flatten())
    }
}

/// An unprepared query returns every type as text.
fn as_text<R>(rows: Vec<R>) -> Result<Vec<Row>>
where
    R: sqlx::Row,
    usize: sqlx::ColumnIndex<R>,
    for<'r> Option<String>: sqlx::Decode<'r, R::Database>,
{
    rows.iter().map(|row| (0..row.len()).map(|column| Ok(row.try_get_unchecked(column)?)).collect()).collect()
}

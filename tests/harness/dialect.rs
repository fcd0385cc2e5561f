//! The kinds of database, and a session on any of them.

use anyhow::Result;
use itertools::Itertools;
use onefold_demo::database::{self, Database, Row};
use tiberius::{AuthMethod, Client, ColumnData, Config};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    MySql,
    Postgres,
    Sqlite,
    SqlServer,
}

impl Dialect {
    pub fn of(url: &str) -> Self {
        match url.split(':').next().unwrap() {
            "mysql" => Self::MySql,
            "sqlite" => Self::Sqlite,
            "sqlserver" => Self::SqlServer,
            _ => Self::Postgres,
        }
    }

    pub fn literal(self, value: Option<&str>) -> String {
        match (self, value) {
            (Self::MySql, _) => database::Dialect::MySql.literal(value),
            (Self::SqlServer, Some(text)) if !text.is_ascii() => {
                format!("N{}", Self::Postgres.literal(value))
            }
            _ => database::Dialect::Postgres.literal(value),
        }
    }

    /// Inserts rows into `table (column, ...)`.
    pub fn insert(self, target: &str, rows: &[Row]) -> String {
        let values = |row: &Row| row.iter().map(|value| self.literal(value.as_deref())).join(", ");
        let insert = |rows: &[Row]| {
            format!("INSERT INTO {target} VALUES ({})", rows.iter().map(values).format("), ("))
        };
        rows.chunks(if self == Self::SqlServer { 1_000 } else { usize::MAX }).map(insert).join("; ")
    }
}

pub enum Session {
    Common(Database),
    SqlServer(Box<Client<Compat<TcpStream>>>),
}

impl Session {
    pub async fn connect(url: &str) -> Result<Self> {
        if Dialect::of(url) != Dialect::SqlServer {
            return Database::connect(url).await.map(Self::Common);
        }
        let (url, mut config) = (Url::parse(url)?, Config::new());
        let password =
            percent_encoding::percent_decode_str(url.password().unwrap_or_default()).decode_utf8()?;
        config.authentication(AuthMethod::sql_server(url.username(), password));
        config.database(&url.path()[1..]);
        config.command_timeout(Some(super::TIMEOUT));
        config.trust_cert();
        let socket = TcpStream::connect((url.host_str().unwrap(), url.port().unwrap_or(1433))).await?;
        socket.set_nodelay(true)?;
        Ok(Self::SqlServer(Box::new(Client::connect(config, socket.compat_write()).await?)))
    }

    pub async fn execute(&mut self, sql: &str) -> Result<()> {
        match self {
            Self::Common(database) => database.execute(sql).await,
            Self::SqlServer(_) => self.rows(sql).await.map(drop),
        }
    }

    pub async fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        match self {
            Self::Common(database) => database.rows(sql).await,
            Self::SqlServer(client) => {
                let results = client.simple_query(transact_sql(sql)).await?.into_results().await?;
                Ok(results.into_iter().flatten().map(|row| row.into_iter().map(text).collect()).collect())
            }
        }
    }
}

/// The few statements of the shared tests that SQL Server spells otherwise.
fn transact_sql(sql: &str) -> String {
    match sql.strip_prefix("BEGIN").filter(|rest| rest.is_empty() || rest.starts_with(';')) {
        Some(rest) => format!("BEGIN TRANSACTION{rest}"),
        None => sql.replace(" ADD COLUMN ", " ADD ").replace("TRUNCATE client", "TRUNCATE TABLE client"),
    }
}

/// Other types are only ever compared with each other.
fn text(cell: ColumnData) -> Option<String> {
    match cell {
        ColumnData::String(text) => text.map(Into::into),
        ColumnData::I32(number) => number.map(|number| number.to_string()),
        ColumnData::I64(number) => number.map(|number| number.to_string()),
        ColumnData::Numeric(Some(number)) if number.scale() == 0 => Some(number.value().to_string()),
        ColumnData::Numeric(number) => number.map(|number| number.to_string()),
        other => Some(format!("{other:?}")).filter(|text| !text.ends_with("(None)")),
    }
}

//! Connects to PostgreSQL, and keeps an eye on the server's end of the connection.

use std::time::Duration;

use onefold_model::{Fault, Result, SecretUrl};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, Row};
use tokio::time::timeout;

use crate::fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The state is hidden from a session that has taken another role.
const AT_WORK: &str = "SELECT 1 FROM pg_stat_activity WHERE pid = $1 AND pid <> pg_backend_pid() \
    AND usename = session_user AND coalesce(state, '') NOT LIKE 'idle%'";

/// The server's process for one connection.
pub struct Backend {
    options: PgConnectOptions,
    pid: i32,
}

impl Backend {
    pub async fn start(url: &SecretUrl) -> Result<(PgConnection, Self)> {
        url.tls().check_files()?;
        let options = PgConnectOptions::from_url(url.expose()).map_err(fault)?;
        // Statements hold users' values, so sqlx may not log even the slow ones.
        let options = options.application_name("onefold").disable_statement_logging();
        let start = async {
            let mut connection = options.connect().await?;
            let pid = connection.fetch_one("SELECT pg_backend_pid()").await?.try_get(0)?;
            Ok((connection, pid))
        };
        let started = timeout(CONNECT_TIMEOUT, start).await.map_err(|_| Fault::outage("no answer"))?;
        let (connection, pid) = started.map_err(fault)?;
        Ok((connection, Self { options, pid }))
    }

    /// A server that refuses to say, as when it is full, is at least there.
    pub async fn is_at_work(&self) -> bool {
        let ask = async {
            let mut connection = self.options.connect().await?;
            let found = connection.fetch_optional(sqlx::query(AT_WORK).bind(self.pid)).await?;
            connection.close().await.map(|()| found.is_some())
        };
        matches!(timeout(CONNECT_TIMEOUT, ask).await, Ok(Ok(true) | Err(sqlx::Error::Database(_))))
    }
}

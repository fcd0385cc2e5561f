//! MySQL or SQL Server, for a job's imports and exports.

use futures::stream::BoxStream;
use onefold_model::{Grid, Result, SecretUrl};

use crate::mysql::{self, Mysql};
use crate::server::{Access, Server};
use crate::sqlserver::{self, SqlServer};

/// Each column's name and type, and the rows as text.
pub type Streamed<'a> = (Vec<(String, String)>, BoxStream<'a, Result<Grid>>);

pub struct Remote(Kind);

enum Kind {
    Mysql(Box<Mysql>),
    SqlServer(Box<SqlServer>),
}

impl Remote {
    /// Unlike the write-back, a job waits for locks. Its reader may also pause for long.
    pub async fn mysql(url: &SecretUrl, writes: bool) -> Result<Self> {
        let mut server = Mysql::connect(url, url.to_string(), access(writes)).await?;
        let own = match writes {
            true => "SET innodb_lock_wait_timeout = 30, lock_wait_timeout = 30",
            false => "SET SESSION TRANSACTION READ ONLY",
        };
        server.run(&format!("SET time_zone = '+00:00', net_write_timeout = 3600; {own}")).await?;
        Ok(Self(Kind::Mysql(Box::new(server))))
    }

    pub async fn sql_server(url: &SecretUrl, writes: bool) -> Result<Self> {
        let mut server = SqlServer::connect(url, url.to_string(), access(writes)).await?;
        server.run("SET LOCK_TIMEOUT 30000").await?;
        Ok(Self(Kind::SqlServer(Box::new(server))))
    }

    pub fn server(&mut self) -> &mut dyn Server {
        match &mut self.0 {
            Kind::Mysql(server) => server.as_mut(),
            Kind::SqlServer(server) => server.as_mut(),
        }
    }

    pub fn quote(&self, name: &str) -> String {
        match &self.0 {
            Kind::Mysql(server) => server.dialect().quote(name),
            Kind::SqlServer(server) => server.dialect().quote(name),
        }
    }

    pub fn literal(&self, text: &str) -> String {
        match self.0 {
            Kind::Mysql(_) => mysql::text_literal(text),
            Kind::SqlServer(_) => sqlserver::text_literal(text),
        }
    }

    pub async fn read(&mut self, sql: &str) -> Result<Streamed<'_>> {
        match &mut self.0 {
            Kind::Mysql(server) => server.stream(sql).await,
            Kind::SqlServer(server) => server.stream(sql).await,
        }
    }
}

fn access(writes: bool) -> Access {
    if writes { Access::Write } else { Access::Read }
}

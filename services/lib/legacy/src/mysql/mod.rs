//! MySQL and MariaDB as sources.

mod activity;
pub(crate) mod binlog;
mod bulk;
mod connection;
mod dialect;
mod faults;
mod grants;

use async_trait::async_trait;
pub use binlog::{Binlog, check_log};
pub use dialect::{MysqlDialect, text_literal};
use faults::fault;
pub use grants::Grants;
use jiff::tz::{Offset, TimeZone};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};
use onefold_model::{Fault, FaultKind, Grid, Result, SecretUrl};
use onefold_runtime::unless_silent;

use crate::plan::Plan;
use crate::predicate::{self, ROWS_PER_CASE, Run};
use crate::server::{Access, Activity, Assignment, Dialect, Server};
use crate::shape::{self, Column, Shape};

const SESSION: &str = "SET NAMES utf8mb4; SET autocommit = 1, sql_select_limit = 18446744073709551615, \
    sql_safe_updates = 0, sql_big_selects = 1; SELECT VERSION(), @@binlog_format";

/// MariaDB turns a list of a thousand keys into a subquery.
const ROWS_PER_RUN: usize = 500;

pub struct Mysql {
    connection: Conn,
    place: String,
    is_mariadb: bool,
    /// How many polls will leave the list of transactions unread. `None` if it may not be read at all.
    polls_to_skip: Option<u8>,
}

impl Mysql {
    pub async fn connect(url: &SecretUrl, place: String, access: Access) -> Result<Self> {
        let remedy = "Check the user, the password and the database in its URL";
        let connection = connection::open(url).await.map_err(|fault| fault.advise(remedy).at(&place))?;
        let mut server = Self { connection, place, is_mariadb: false, polls_to_skip: Some(0) };
        let facts = server.run(SESSION).await?;
        server.is_mariadb = facts.text(0, 0).contains("MariaDB");
        // This level takes no gap locks, but cannot write to a log of statements.
        if access == Access::Read || facts.text(0, 1) != "STATEMENT" {
            server.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
        }
        if access == Access::Write {
            // InnoDB ends a deadlock by failing the smaller transaction, which would be the application's.
            // So the writer never waits. Strict mode refuses an id that the column would cut short.
            let wait = u8::from(!server.is_mariadb);
            let sql = format!(
                "SET innodb_lock_wait_timeout = {wait}, lock_wait_timeout = {wait}, sql_mode = 'STRICT_ALL_TABLES'"
            );
            server.run(&sql).await?;
        }
        Ok(server)
    }

    /// `information_schema` leaves out a table whose definition is locked, and only warns of it.
    async fn catalog(&mut self, sql: &str) -> Result<Grid> {
        let grid = self.run(sql).await?;
        if self.connection.get_warnings() > 0 {
            let warnings = self.run("SHOW WARNINGS").await?;
            if (0..warnings.len()).any(|row| matches!(warnings.text(row, 1), "1205" | "1684")) {
                return Err(Fault::new(FaultKind::Busy, "a table is being altered").at(&self.place));
            }
        }
        Ok(grid)
    }

    async fn rows(&mut self, sql: &str, most_bytes: usize) -> mysql_async::Result<Grid> {
        let mut result = self.connection.query_iter(sql).await?;
        let mut grid = Grid::default();
        loop {
            while let Some(row) = result.next().await? {
                if grid.is_empty() {
                    grid = Grid::new(row.len());
                } else if grid.bytes() >= most_bytes {
                    continue;
                }
                for column in 0..grid.width() {
                    grid.push_bytes(match row.as_ref(column) {
                        Some(Value::Bytes(bytes)) => Some(bytes),
                        _ => None,
                    });
                }
            }
            if result.is_empty() {
                // A later statement's error looks like the end, and only this brings it out.
                return result.drop_result().await.map(|()| grid);
            }
        }
    }
}

#[async_trait]
impl Server for Mysql {
    fn dialect(&self) -> &'static dyn Dialect {
        &MysqlDialect
    }

    async fn run_within(&mut self, sql: &str, bytes: usize) -> Result<Grid> {
        let (options, id) = (self.connection.opts().clone(), self.connection.id());
        let statement = async { self.rows(sql, bytes).await.map_err(fault) };
        let outcome = unless_silent(statement, || connection::is_at_work(&options, id)).await;
        outcome.map_err(|fault| fault.at(&self.place))
    }

    async fn describe(&mut self, table: &str) -> Result<Option<Shape>> {
        let (schema, name) = shape::split_name(table);
        let (schema, name) = (schema.map_or("DATABASE()".to_owned(), text_literal), text_literal(name));
        let this = format!("table_schema = {schema} AND table_name = {name}");
        let sql = format!(
            "SELECT table_schema, table_name, table_type = 'VIEW' OR EXISTS (\
                 SELECT 1 FROM information_schema.referential_constraints \
                 WHERE constraint_schema = {schema} AND table_name = {name} \
                   AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))) \
             FROM information_schema.tables WHERE {this}"
        );
        let found = self.catalog(&sql).await?;
        if found.is_empty() {
            return Ok(None);
        }
        let sql = format!(
            "SELECT column_name, LOWER(data_type), LOWER(column_type), character_set_name, is_nullable, LOWER(extra), \
                 ordinal_position - 1 FROM information_schema.columns WHERE {this} ORDER BY ordinal_position"
        );
        let grid = self.catalog(&sql).await?;
        let column = |row| Column {
            name: grid.text(row, 0).to_owned(),
            position: grid.text(row, 6).parse().unwrap_or(row),
            class: dialect::class(grid.text(row, 1)),
            sql_type: grid.text(row, 2).to_owned(),
            charset: grid.get(row, 3).map(str::to_owned),
            nullable: grid.text(row, 4) == "YES",
            stamps_updates: grid.text(row, 5).contains("on update"),
        };
        let sql = format!(
            "SELECT index_name, column_name FROM information_schema.statistics WHERE {this} AND non_unique = 0 \
             ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index"
        );
        Ok(Some(Shape {
            schema: found.text(0, 0).to_owned(),
            name: found.text(0, 1).to_owned(),
            columns: (0..grid.len()).map(column).collect(),
            unique: shape::indexes(&self.catalog(&sql).await?),
            changes_unlogged: found.text(0, 2) == "1",
        }))
    }

    async fn table_names(&mut self) -> Result<Grid> {
        self.run("SHOW TABLES").await
    }

    /// A server that follows its system's zone does not name it, so only today's offset is known.
    async fn zone(&mut self) -> Result<TimeZone> {
        let grid = self.run("SELECT @@time_zone, TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())").await?;
        let offset = grid.text(0, 1).parse().ok().and_then(|seconds| Offset::from_seconds(seconds).ok());
        let named =
            grid.get(0, 0).filter(|name| name.contains('/')).and_then(|name| TimeZone::get(name).ok());
        Ok(named.unwrap_or(TimeZone::fixed(offset.unwrap_or(Offset::UTC))))
    }

    async fn activity(&mut self) -> Result<Activity> {
        activity::look(self).await
    }

    async fn write(&mut self, plan: &Plan, rows: &[Assignment]) -> Result<()> {
        let quote = |column: &Column| MysqlDialect.quote(&column.name);
        let Some(backref) = plan.backref.as_ref().map(quote) else { return Ok(()) };
        let (table, key) = (MysqlDialect.table(&plan.main().shape), plan.bare_key());
        let unstamped = plan.unstamped();
        let among = |rows: &[Assignment]| predicate::among(&key, rows.iter().map(|row| &row.key));
        let mut sql = "BEGIN;".to_owned();
        if !self.is_mariadb && self.connection.server_version().0 >= 8 {
            // MySQL's shortest timeout is a second.
            sql += &format!("SELECT count(*) FROM {table} WHERE {} FOR UPDATE NOWAIT;", among(rows));
        }
        // The keys are always listed, since a range would lock other rows too.
        let mut update = |rows: &[Assignment], id: String| {
            let is_wrong = format!("({backref} IS NULL OR {backref} <> {id})");
            sql += &format!(
                "UPDATE {table} SET {backref} = {id}{unstamped} WHERE {} AND {is_wrong};",
                among(rows)
            );
        };
        for rows in rows.chunks(ROWS_PER_RUN) {
            match Run::of(plan, rows) {
                Some(run) => {
                    update(
                        rows,
                        format!("CAST(ELT({}, {}) AS SIGNED)", run.position(&key[0]), run.ids.join(",")),
                    );
                }
                None => rows.chunks(ROWS_PER_CASE).for_each(|rows| update(rows, predicate::case(&key, rows))),
            }
        }
        let outcome = self.run(&(sql + "COMMIT")).await;
        if outcome.as_ref().is_err_and(|fault| fault.kind != FaultKind::Outage) {
            self.run("ROLLBACK").await?;
        }
        outcome.map(drop)
    }
}

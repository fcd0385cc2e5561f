//! SQL Server as a source.

mod bulk;
mod connection;
mod dialect;
mod faults;
mod rowversion;
pub mod tracking;

use async_trait::async_trait;
use connection::Connection;
pub use dialect::{SqlServerDialect, text_literal};
use itertools::Itertools;
use jiff::tz::{Offset, TimeZone};
use onefold_model::{Fault, Grid, Result, SecretUrl};
pub use rowversion::RowversionPoll;

use crate::plan::Plan;
use crate::server::{Access, Activity, Assignment, Dialect, Open, OpenWork, Server};
use crate::shape::{self, Column, Shape};
use crate::stamp;

/// A table with a filtered index or an indexed view takes writes only under the first of these. In a
/// deadlock, the low priority makes Onefold the one that fails.
const SESSION: &str = "SET ANSI_NULLS, ANSI_PADDING, ANSI_WARNINGS, ARITHABORT, CONCAT_NULL_YIELDS_NULL, \
    QUOTED_IDENTIFIER, NOCOUNT, XACT_ABORT ON; SET NUMERIC_ROUNDABORT, IMPLICIT_TRANSACTIONS OFF; \
    SET DEADLOCK_PRIORITY LOW; SET DATEFORMAT ymd; SET TEXTSIZE 2147483647; \
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED";

const VERSIONING: &str = "SELECT is_read_committed_snapshot_on, snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()";

/// This view also has the transaction of a lone statement. Its times are local, so ages are asked for.
const TRANSACTIONS: &str = "SELECT transaction_id, DATEDIFF(second, transaction_begin_time, GETDATE()) \
    FROM sys.dm_tran_active_transactions WHERE transaction_type IN (1, 4)";

pub struct SqlServer {
    connection: Connection,
    place: String,
    waits_to_read: bool,
    sees_transactions: bool,
}

impl SqlServer {
    pub async fn connect(url: &SecretUrl, place: String, access: Access) -> Result<Self> {
        let connection = Connection::open(url).await.map_err(|fault| fault.at(&place))?;
        let mut server = Self { connection, place, waits_to_read: true, sees_transactions: true };
        // A read that waits gives up in the end, so that `status` can say why the source lags.
        let patience = if access == Access::Write { 10 } else { 30_000 };
        let versioning = server.run(&format!("{SESSION}; SET LOCK_TIMEOUT {patience}; {VERSIONING}")).await?;
        server.waits_to_read = versioning.text(0, 0) != "1";
        if server.waits_to_read && versioning.text(0, 1) == "1" && access == Access::Read {
            server.run("SET TRANSACTION ISOLATION LEVEL SNAPSHOT").await?;
            server.waits_to_read = false;
        }
        Ok(server)
    }
}

/// Changes when the database is restored, after which its counters hand out old numbers again.
async fn incarnation(server: &mut dyn Server) -> Result<String> {
    let sql = "SELECT CONVERT(nvarchar(60), recovery_fork_guid) FROM sys.database_recovery_status \
               WHERE database_id = DB_ID()";
    Ok(crate::server::if_allowed(server, sql).await?.unwrap_or_default().text(0, 0).to_owned())
}

/// A table's name, as the catalog's functions take it.
pub fn object(shape: &Shape) -> String {
    text_literal(&SqlServerDialect.table(shape))
}

fn column(grid: &Grid, row: usize) -> Column {
    let [name, type_name, bytes, precision, scale] = std::array::from_fn(|at| grid.text(row, at));
    let type_name = if type_name == "timestamp" { "rowversion" } else { type_name };
    let size = match (type_name, bytes.parse::<i32>().unwrap_or(-1)) {
        ("varchar" | "nvarchar" | "varbinary", ..0) => "(max)".to_owned(),
        ("char" | "varchar" | "binary" | "varbinary", bytes) => format!("({bytes})"),
        ("nchar" | "nvarchar", bytes) => format!("({})", bytes / 2),
        ("decimal" | "numeric", _) => format!("({precision}, {scale})"),
        _ => String::new(),
    };
    Column {
        name: name.to_owned(),
        position: row,
        class: dialect::class(type_name),
        sql_type: type_name.to_owned() + &size,
        charset: grid.get(row, 5).map(str::to_owned),
        nullable: grid.text(row, 6) == "1",
        stamps_updates: false,
    }
}

#[async_trait]
impl Server for SqlServer {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqlServerDialect
    }

    async fn run_within(&mut self, sql: &str, bytes: usize) -> Result<Grid> {
        self.connection.run(sql, bytes).await.map_err(|fault| fault.at(&self.place))
    }

    async fn describe(&mut self, table: &str) -> Result<Option<Shape>> {
        let name = text_literal(&table.splitn(2, '.').map(|part| SqlServerDialect.quote(part)).join("."));
        let sql = format!(
            "SELECT object_id, SCHEMA_NAME(schema_id), name, CASE type WHEN 'V' THEN 1 ELSE 0 END \
             FROM sys.objects WHERE object_id = OBJECT_ID({name}) AND type IN ('U', 'V')"
        );
        let found = self.run(&sql).await?;
        let Some(id) = found.get(0, 0) else { return Ok(None) };
        let sql = format!(
            "SELECT name, COALESCE(TYPE_NAME(system_type_id), TYPE_NAME(user_type_id)), max_length, [precision], \
                 scale, collation_name, is_nullable FROM sys.columns \
             WHERE object_id = {id} AND HAS_PERMS_BY_NAME({name}, 'OBJECT', 'SELECT', QUOTENAME(name), 'COLUMN') = 1 \
             ORDER BY column_id"
        );
        let columns = self.run(&sql).await?;
        let sql = format!(
            "SELECT i.index_id, COL_NAME(i.object_id, c.column_id) FROM sys.indexes i \
             JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id \
             WHERE i.object_id = {id} AND c.object_id = {id} AND i.is_unique = 1 AND i.has_filter = 0 \
               AND i.is_disabled = 0 AND c.key_ordinal > 0 ORDER BY i.is_primary_key DESC, i.index_id, c.key_ordinal"
        );
        Ok(Some(Shape {
            schema: found.text(0, 1).to_owned(),
            name: found.text(0, 2).to_owned(),
            columns: (0..columns.len()).map(|row| column(&columns, row)).collect(),
            unique: shape::indexes(&self.run(&sql).await?),
            changes_unlogged: found.text(0, 3) == "1",
        }))
    }

    async fn table_names(&mut self) -> Result<Grid> {
        self.run(&format!(
            "SELECT {} FROM sys.objects o WHERE o.type IN ('U', 'V') AND o.is_ms_shipped = 0 ORDER BY 1",
            short_name("o")
        ))
        .await
    }

    /// The server names its zone in Windows's terms, so only today's offset is known.
    async fn zone(&mut self) -> Result<TimeZone> {
        let minutes = self.run("SELECT DATEPART(tzoffset, SYSDATETIMEOFFSET())").await?;
        let offset =
            minutes.text(0, 0).parse().ok().and_then(|minutes: i32| Offset::from_seconds(minutes * 60).ok());
        Ok(TimeZone::fixed(offset.unwrap_or(Offset::UTC)))
    }

    async fn activity(&mut self) -> Result<Activity> {
        let clock = self.run("SELECT CONVERT(nvarchar(60), SYSUTCDATETIME())").await?;
        let now = stamp::parse(clock.text(0, 0), &TimeZone::UTC);
        let now = now.ok_or_else(|| Fault::outage("its clock cannot be read").at(&self.place))?;
        let open =
            if self.sees_transactions { crate::server::if_allowed(self, TRANSACTIONS).await? } else { None };
        self.sees_transactions = open.is_some();
        let Some(open) = open else { return Ok(Activity { now, commits: None, open: Open::Hidden }) };
        let work = |row| OpenWork {
            session: String::new(),
            transaction: Some(open.text(row, 0).to_owned()),
            started: open.text(row, 1).parse().ok().map(|age: i64| now - (age + 1) * 1_000_000),
        };
        Ok(Activity { now, commits: None, open: Open::Seen((0..open.len()).map(work).collect()) })
    }

    fn waits_to_read(&self) -> bool {
        self.waits_to_read
    }

    /// It has no `OUTPUT`, which a table with triggers would refuse.
    async fn write(&mut self, plan: &Plan, rows: &[Assignment]) -> Result<()> {
        let Some(backref) = &plan.backref else { return Ok(()) };
        let key = &plan.main().key;
        // A bare NULL counts as an integer, which some types cannot be compared with.
        let typed = |(literal, column): (&String, &Column)| match literal.as_str() {
            "NULL" => format!("CONVERT({}, NULL)", column.sql_type),
            _ => literal.clone(),
        };
        let values = |row: &Assignment| {
            row.key.iter().chain([&row.id]).zip(key.iter().chain([backref])).map(typed).join(",")
        };
        let given = |name: String, column: &Column| match &column.charset {
            Some(collation) => format!("onefold.{name} COLLATE {collation}"),
            None => format!("onefold.{name}"),
        };
        let same = |(at, column): (usize, &Column)| {
            format!("{} = {}", plan.name(0, column), given(format!("k{at}"), column))
        };
        let (target, id) = (plan.name(0, backref), given("id".to_owned(), backref));
        let sql = format!(
            "UPDATE {} SET {} = onefold.id FROM {} WITH (ROWLOCK) JOIN (VALUES ({})) onefold ({}, id) ON {} \
             WHERE {target} IS NULL OR {target} <> {id} OPTION (LOOP JOIN, RECOMPILE)",
            SqlServerDialect.quote(&plan.main().shape.name),
            SqlServerDialect.quote(&backref.name),
            plan.unfiltered(0),
            rows.iter().map(values).join("),("),
            (0..key.len()).map(|at| format!("k{at}")).join(", "),
            key.iter().enumerate().map(same).join(" AND "),
        );
        self.run(&sql).await.map(drop)
    }
}

/// The name of a row of `sys.objects`, with its schema unless that is the user's own.
pub fn short_name(alias: &str) -> String {
    format!(
        "CONVERT(nvarchar(300), CASE SCHEMA_NAME({alias}.schema_id) WHEN SCHEMA_NAME() THEN {alias}.name \
         ELSE SCHEMA_NAME({alias}.schema_id) + N'.' + {alias}.name END)"
    )
}

/// Selects 1 if this user can make a table in a schema, read it, and insert and delete there. The
/// table would belong to the schema's owner. `schema` is an expression for its quoted name.
pub fn may_keep_table(schema: &str, more_rights: &[&str]) -> String {
    let has = |right: &&str| format!("HAS_PERMS_BY_NAME({schema}, 'SCHEMA', '{right}') = 1");
    format!(
        "SELECT CASE WHEN HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'CREATE TABLE') = 1 AND {} THEN 1 ELSE 0 END",
        ["ALTER", "SELECT", "INSERT", "DELETE"].iter().chain(more_rights).map(has).join(" AND ")
    )
}

//! SQLite as a source.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use jiff::Zoned;
use jiff::tz::TimeZone;
use onefold_model::{Fault, Grid, Result};
use onefold_sql::{Db, literal, quoted};
use sqlx::sqlite::SqliteConnectOptions;
use tokio::time::Instant;

use crate::plan::Plan;
use crate::predicate::{self, ROWS_PER_CASE};
use crate::server::{Access, Activity, Assignment, Dialect, Open, OpenWork, Server};
use crate::shape::{self, Class, Column, Shape};
use crate::stamp;

const PACKED_ROW_BYTES: usize = 2_000;

pub struct Sqlite {
    db: Db,
    /// The file has one lock, which applications get only between Onefold's transactions.
    next_write: Instant,
}

impl Sqlite {
    pub async fn connect(path: &Path, place: String, access: Access) -> Result<Self> {
        let options = SqliteConnectOptions::new().filename(path).foreign_keys(false);
        let options = match access {
            Access::Read => options.busy_timeout(Duration::from_secs(30)).pragma("query_only", "ON"),
            Access::Write => options.busy_timeout(Duration::from_millis(100)),
        };
        Ok(Self { db: Db::sqlite(options, place).await?, next_write: Instant::now() })
    }
}

/// By SQLite's rules of affinity. `Other` is a column that keeps whatever type it is given.
fn class(sql_type: &str) -> Class {
    match sql_type {
        _ if sql_type.contains("int") => Class::Integer,
        _ if ["char", "clob", "text"].iter().any(|word| sql_type.contains(word)) => Class::Text,
        "" | "any" | "blob" => Class::Other,
        _ => Class::Decimal,
    }
}

#[async_trait]
impl Server for Sqlite {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqliteDialect
    }

    async fn run_within(&mut self, sql: &str, bytes: usize) -> Result<Grid> {
        self.db.run_within(sql, bytes).await
    }

    /// As one JSON text, since the driver takes several times longer to hand over a row than SQLite to find it.
    /// Wide rows gain nothing by that, and come one by one.
    async fn page(&mut self, query: &str, width: usize, bytes: usize) -> Result<Grid> {
        let names = (0..width).map(|column| format!("c{column}")).collect_vec();
        let sql = format!(
            "WITH onefold_page ({}) AS ({query}\n) \
             SELECT json_group_array(CASE WHEN {} <= {PACKED_ROW_BYTES} THEN json_array({} || '') END) FROM onefold_page",
            names.join(", "),
            names.iter().map(|name| format!("ifnull(octet_length({name}), 0)")).join(" + "),
            names.join(" || '', ")
        );
        let packed = self.run(&sql).await?;
        let rows: Vec<Option<Vec<Option<onefold_sql::JsonText>>>> =
            serde_json::from_str(packed.text(0, 0))
                .map_err(|_| Fault::outage("a page of rows is garbled"))?;
        if rows.iter().any(Option::is_none) {
            return self.run_within(query, bytes).await;
        }
        let mut grid = Grid::new(width);
        rows.iter().flatten().flatten().for_each(|cell| grid.push(cell.as_ref().map(|text| &*text.0)));
        Ok(grid)
    }

    async fn describe(&mut self, table: &str) -> Result<Option<Shape>> {
        let name = literal(table);
        let grid = self
            .run(&format!("SELECT name, lower(type), \"notnull\", pk FROM pragma_table_xinfo({name})"))
            .await?;
        if grid.is_empty() {
            return Ok(None);
        }
        let sql = format!(
            "SELECT i.name, c.name FROM pragma_index_list({name}) i, pragma_index_info(i.name) c \
             WHERE i.\"unique\" AND NOT i.partial ORDER BY i.seq, c.seqno"
        );
        let mut unique = shape::indexes(&self.run(&sql).await?);
        let primary: Vec<usize> = (0..grid.len()).filter(|&row| grid.text(row, 3) != "0").collect();
        let is_rowid = |row| primary == [row] && grid.text(row, 1) == "integer";
        let column = |row| Column {
            name: grid.text(row, 0).to_owned(),
            position: row,
            class: class(grid.text(row, 1)),
            sql_type: grid.text(row, 1).to_owned(),
            charset: None,
            nullable: grid.text(row, 2) == "0" && !is_rowid(row),
            stamps_updates: false,
        };
        let columns: Vec<Column> = (0..grid.len()).map(column).collect();
        if !primary.is_empty() {
            unique.insert(0, primary.iter().map(|&row| columns[row].name.clone()).collect());
        }
        Ok(Some(Shape {
            schema: String::new(),
            name: table.to_owned(),
            columns,
            unique,
            changes_unlogged: false,
        }))
    }

    async fn table_names(&mut self) -> Result<Grid> {
        self.run("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%'")
            .await
    }

    async fn zone(&mut self) -> Result<TimeZone> {
        Ok(TimeZone::UTC)
    }

    /// A writer cannot be seen, but there is only one at a time: whatever commits next took its lock
    /// after the last commit. So the time since that commit counts as one open transaction.
    async fn activity(&mut self) -> Result<Activity> {
        let now = jiff::Timestamp::now().as_microsecond();
        let version = self.run("PRAGMA data_version").await?.get(0, 0).map(str::to_owned);
        let writer = OpenWork { session: String::new(), transaction: version.clone(), started: None };
        Ok(Activity { now, commits: version, open: Open::Seen(vec![writer]) })
    }

    async fn write(&mut self, plan: &Plan, rows: &[Assignment]) -> Result<()> {
        let Some(backref) = plan.backref.as_ref().map(|column| quoted(&column.name)) else { return Ok(()) };
        let (table, key) = (SqliteDialect.table(&plan.main().shape), plan.bare_key());
        let mut sql = "BEGIN IMMEDIATE;".to_owned();
        for rows in rows.chunks(ROWS_PER_CASE) {
            let (id, among) =
                (predicate::case(&key, rows), predicate::among(&key, rows.iter().map(|row| &row.key)));
            // OR ABORT overrides a column's own ON CONFLICT REPLACE, which would delete rows.
            sql += &format!(
                "UPDATE OR ABORT {table} SET {backref} = {id} WHERE {among} AND {backref} IS NOT {id};"
            );
        }
        tokio::time::sleep_until(self.next_write).await;
        let start = Instant::now();
        let outcome = self.run(&(sql + "COMMIT")).await;
        if outcome.is_err() {
            // It fails if the transaction never began.
            let _ = self.run("ROLLBACK").await;
        }
        self.next_write = Instant::now() + start.elapsed() / 4;
        outcome.map(drop)
    }
}

struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn value_text(&self, expression: &str, _: Option<&Column>) -> String {
        format!("CAST({expression} AS TEXT)")
    }

    fn key_text(&self, expression: &str, _: &Column) -> String {
        format!(
            "CASE typeof({expression}) WHEN 'blob' THEN quote({expression}) ELSE CAST({expression} AS TEXT) END"
        )
    }

    /// The number comes last, since that is the one to write as a back-reference.
    fn literals(&self, column: &Column, text: &str) -> Vec<String> {
        let hex = text.strip_prefix("X'").and_then(|rest| rest.strip_suffix('\''));
        let is_blob =
            hex.is_some_and(|hex| hex.len() % 2 == 0 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match column.class {
            _ if text.contains('\0') => Vec::new(),
            _ if is_blob => vec![literal(text), text.to_owned()],
            Class::Integer | Class::Decimal if shape::is_decimal(text) => vec![text.to_owned()],
            Class::Other if shape::is_decimal(text) => vec![literal(text), text.to_owned()],
            _ => vec![literal(text)],
        }
    }

    fn exact_literal(&self, expression: &str) -> Option<String> {
        Some(format!("quote({expression})"))
    }

    /// Any column may hold a count or text. The text's range lets an index help, whatever its zone.
    fn stamped_since(&self, expression: &str, column: &Column, since: &Zoned) -> Option<String> {
        let (instant, day_before) = (since.timestamp().as_second(), since.date().yesterday().ok()?);
        let local = instant + i64::from(since.offset().seconds());
        let has_offset = format!("substr({expression}, 11) GLOB '*[Z+-]*'");
        let as_text = format!(
            "({expression} >= '{day_before}' AND unixepoch({expression}) \
              + CASE length({expression}) WHEN 10 THEN 86400 ELSE 0 END \
              >= CASE WHEN {has_offset} THEN {instant} ELSE {local} END)"
        );
        match column.class {
            Class::Text => Some(as_text),
            _ => Some(format!("({as_text} OR {})", stamp::counted_since(expression, since))),
        }
    }

    fn brief(&self) -> [&'static str; 2] {
        ["BEGIN IMMEDIATE", ""]
    }

    fn unlocked(&self, _: &str, _: &str) -> Option<String> {
        None
    }
}

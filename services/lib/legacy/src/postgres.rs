//! PostgreSQL as a source.

use async_trait::async_trait;
use itertools::Itertools;
use jiff::Zoned;
use jiff::tz::{Offset, TimeZone};
use onefold_model::{Grid, Result, SecretUrl};
use onefold_sql::{Db, postgres_literal, quoted};

use crate::plan::Plan;
use crate::predicate::Run;
use crate::server::{Access, Activity, Assignment, Dialect, Open, OpenWork, Server};
use crate::shape::{self, Class, Column, Shape};
use crate::stamp;

/// Every statement here finds a few rows by an index. The planner would often rather scan a whole
/// table for each of them, which makes a pass over that table quadratic. A row that a policy
/// hid would pass for deleted, so a query that one applies to must fail.
const SESSION: &str = "SET jit = off; SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; \
    SET default_transaction_isolation = 'read committed'; SET bytea_output = hex; SET max_parallel_workers_per_gather = 0; \
    SET row_security = off;";

/// A database that declares no encoding holds any bytes, and one that is not UTF-8 would fail a whole page.
const RAW_BYTES: &str = "SELECT set_config('client_encoding', 'SQL_ASCII', false) \
    WHERE current_setting('server_encoding') = 'SQL_ASCII';";

/// Far below `deadlock_timeout`, so that the application is never the one chosen to fail.
const GIVE_WAY: &str = "SET lock_timeout = '10ms'";

/// Statements that change or drop a table, for one round trip. The application queues behind their lock, so they
/// wait briefly. Autovacuum yields only to one who waits for `deadlock_timeout`, so that wait is for a weaker lock,
/// which holds up no reader or writer.
pub fn past_autovacuum(table: &str, statements: &str) -> String {
    format!(
        "SELECT set_config('lock_timeout', (setting::bigint * 3 / 2)::text, true) \
             FROM pg_settings WHERE name = 'deadlock_timeout'; \
         LOCK TABLE {table} IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL lock_timeout = '200ms'; {statements}"
    )
}

/// Every open transaction holds a lock on its own virtual id, and anyone may see those locks.
const ACTIVITY: &str = "\
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint::text, txid_current_snapshot()::text, NULL \
    UNION ALL SELECT l.pid::text, l.virtualxid, (extract(epoch FROM a.xact_start) * 1000000)::bigint::text \
    FROM pg_locks l JOIN pg_stat_activity a USING (pid) \
    WHERE l.locktype = 'virtualxid' AND l.granted AND l.pid <> pg_backend_pid() AND a.datname = current_database() \
      AND a.backend_type IS DISTINCT FROM 'autovacuum worker' \
    UNION ALL SELECT 'prepared', transaction::text, NULL FROM pg_prepared_xacts WHERE database = current_database()";

/// sqlx overrides `TimeZone`, which hides the server's. `initdb` gives `log_timezone` the same value.
/// Selects the zone's name, and then its offset now.
const ZONE: &str = "\
    SELECT set_config('TimeZone', coalesce((SELECT substr(setting, 10) FROM pg_db_role_setting, unnest(setconfig) setting \
        WHERE setrole = 0 AND setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database()) \
          AND setting ILIKE 'TimeZone=%'), current_setting('log_timezone')), true); \
    SELECT extract(timezone FROM now())::integer";

pub struct Postgres {
    db: Db,
    zone: Option<TimeZone>,
}

impl Postgres {
    pub async fn connect(url: &SecretUrl, place: String, access: Access) -> Result<Self> {
        let mut db = Db::postgres(url, place).await?;
        let own = if access == Access::Write { GIVE_WAY } else { "SET default_transaction_read_only = on" };
        db.run(&[SESSION, RAW_BYTES, own].concat()).await?;
        Ok(Self { db, zone: None })
    }
}

fn class(sql_type: &str, category: &str) -> Class {
    match (sql_type, category) {
        ("smallint" | "integer" | "bigint", _) => Class::Integer,
        ("numeric" | "real" | "double precision", _) => Class::Decimal,
        ("bytea", _) => Class::Binary,
        ("date", _) => Class::Date,
        ("timestamp without time zone", _) => Class::LocalTime,
        ("timestamp with time zone", _) => Class::Instant,
        (_, "S") => Class::Text,
        _ => Class::Other,
    }
}

#[async_trait]
impl Server for Postgres {
    fn dialect(&self) -> &'static dyn Dialect {
        &PostgresDialect
    }

    async fn run_within(&mut self, sql: &str, bytes: usize) -> Result<Grid> {
        self.db.run_within(sql, bytes).await
    }

    async fn describe(&mut self, table: &str) -> Result<Option<Shape>> {
        let exact = postgres_literal(&table.splitn(2, '.').map(quoted).join("."));
        let sql = format!(
            "SELECT c.oid, n.nspname, c.relname, c.relkind <> 'p' AND (c.relkind <> 'r' OR c.relhassubclass) \
             FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
             WHERE c.oid = coalesce(to_regclass({exact}), to_regclass(lower({exact})))"
        );
        let found = self.run(&sql).await?;
        let Some(oid) = found.get(0, 0) else { return Ok(None) };
        let sql = format!(
            "SELECT a.attname, format_type(CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END, -1), \
                 t.typcategory, a.attnotnull, a.attnum - 1 FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid \
             WHERE a.attrelid = {oid} AND a.attnum > 0 AND NOT a.attisdropped \
               AND has_column_privilege(a.attrelid, a.attnum, 'SELECT') ORDER BY a.attnum"
        );
        let grid = self.run(&sql).await?;
        let column = |row| Column {
            name: grid.text(row, 0).to_owned(),
            position: grid.text(row, 4).parse().unwrap_or(row),
            class: class(grid.text(row, 1), grid.text(row, 2)),
            sql_type: grid.text(row, 1).to_owned(),
            charset: None,
            nullable: grid.text(row, 3) != "t",
            stamps_updates: false,
        };
        let sql = format!(
            "SELECT i.indexrelid, a.attname FROM pg_index i CROSS JOIN generate_series(0, i.indnkeyatts - 1) n \
             LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[n] \
             WHERE i.indrelid = {oid} AND i.indisunique AND i.indisvalid AND i.indpred IS NULL \
             ORDER BY i.indisprimary DESC, i.indexrelid, n"
        );
        Ok(Some(Shape {
            schema: found.text(0, 1).to_owned(),
            name: found.text(0, 2).to_owned(),
            columns: (0..grid.len()).map(column).collect(),
            unique: shape::indexes(&self.run(&sql).await?),
            changes_unlogged: found.text(0, 3) == "t",
        }))
    }

    async fn table_names(&mut self) -> Result<Grid> {
        self.run(
            "SELECT CASE WHEN table_schema = ANY(current_schemas(false)) THEN table_name::text \
                 ELSE table_schema || '.' || table_name END \
             FROM information_schema.tables WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1",
        )
        .await
    }

    /// Of a zone that this machine does not know, only today's offset is known.
    async fn zone(&mut self) -> Result<TimeZone> {
        if let Some(zone) = &self.zone {
            return Ok(zone.clone());
        }
        let grid = self.run(ZONE).await?;
        let offset = grid.text(1, 0).parse().ok().and_then(|seconds| Offset::from_seconds(seconds).ok());
        self.zone = TimeZone::get(grid.text(0, 0)).ok();
        Ok(self.zone.clone().unwrap_or(TimeZone::fixed(offset.unwrap_or(Offset::UTC))))
    }

    async fn activity(&mut self) -> Result<Activity> {
        // Prepared, since planning it costs more than running it.
        let rows = self.db.rows(ACTIVITY, &[]).await?;
        let (mut activity, mut open) = (Activity { now: 0, commits: None, open: Open::Hidden }, Vec::new());
        for (at, row) in rows.iter().enumerate() {
            let (first, second, third): (&str, String, Option<&str>) =
                (row.get(0)?, row.get(1)?, row.get(2)?);
            if at == 0 {
                (activity.now, activity.commits) = (first.parse().unwrap_or(0), Some(second));
            } else {
                let started = third.and_then(|time| time.parse().ok());
                open.push(OpenWork { session: first.to_owned(), transaction: Some(second), started });
            }
        }
        Ok(Activity { open: Open::Seen(open), ..activity })
    }

    async fn write(&mut self, plan: &Plan, rows: &[Assignment]) -> Result<()> {
        let Some(backref) = &plan.backref else { return Ok(()) };
        let (key, table) = (&plan.main().key, plan.unfiltered(0));
        let (column, held) = (quoted(&backref.name), plan.name(0, backref));
        if let Some(run) = Run::of(plan, rows) {
            let key = plan.name(0, &key[0]);
            let id = format!("onefold.ids[{}]", run.position(&key));
            let sql = format!(
                "UPDATE {table} SET {column} = {id} FROM (SELECT '{{{}}}'::bigint[]) AS onefold (ids) \
                 WHERE {key} BETWEEN {} AND {} AND {id} <> 0 AND {held} IS DISTINCT FROM {id}",
                run.ids.join(","),
                run.low,
                run.high,
            );
            return self.run(&sql).await.map(drop);
        }
        let array = |column: &Column, values: &mut dyn Iterator<Item = &String>| {
            // One literal is parsed much faster than thousands.
            let (open, close) = if column.class == Class::Integer { ("'{", "}'") } else { ("ARRAY[", "]") };
            format!("{open}{}{close}::{}[]", values.format(","), column.sql_type)
        };
        let arrays = key
            .iter()
            .enumerate()
            .map(|(at, column)| array(column, &mut rows.iter().map(|row| &row.key[at])));
        let arrays = arrays.chain([array(backref, &mut rows.iter().map(|row| &row.id))]).join(", ");
        let names = (0..key.len()).map(|at| format!("k{at}")).join(", ");
        let same_key = plan
            .names(0, key)
            .iter()
            .enumerate()
            .map(|(at, name)| format!("{name} = onefold.k{at}"))
            .join(" AND ");
        let sql = format!(
            "UPDATE {table} SET {column} = onefold.id FROM unnest({arrays}) AS onefold ({names}, id) \
             WHERE {same_key} AND {held} IS DISTINCT FROM onefold.id"
        );
        self.run(&sql).await.map(drop)
    }
}

struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn value_text(&self, expression: &str, column: Option<&Column>) -> String {
        match column {
            // Results come as text anyway. Only the cast strips `char(n)` of its padding.
            Some(column) if column.class != Class::Other && column.sql_type != "bpchar" => {
                expression.to_owned()
            }
            _ => format!("{expression}::text"),
        }
    }

    fn literals(&self, column: &Column, text: &str) -> Vec<String> {
        let is_uuid =
            || text.len() == 36 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let literal = match column.class {
            Class::Integer => text.parse::<i64>().is_ok().then(|| text.to_owned()),
            Class::Decimal => shape::is_decimal(text).then(|| text.to_owned()),
            _ if column.sql_type == "uuid" && !is_uuid() || text.contains('\0') => None,
            _ => Some(postgres_literal(text)),
        };
        literal.into_iter().collect()
    }

    fn stamped_since(&self, expression: &str, column: &Column, since: &Zoned) -> Option<String> {
        stamp::since(expression, column, since)
    }

    fn brief(&self) -> [&'static str; 2] {
        ["BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'", ""]
    }

    fn unlocked(&self, table: &str, condition: &str) -> Option<String> {
        Some(format!("{table} WHERE {condition} FOR NO KEY UPDATE SKIP LOCKED"))
    }
}

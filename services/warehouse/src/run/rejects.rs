//! The error table of a working database.

use itertools::Itertools;
use onefold_model::{Fault, Result};
use onefold_sql::{Db, Param, literal, quoted};
use onefold_store::jobs::JobRun;
use onefold_store::{Cell, Sheet};

use super::scope::Bound;
use crate::connection::{Columns, Connection};

const TABLE: &str = "onefold_job_errors";
const COLUMNS: [&str; 6] = ["run", "job", "step", "line", "reason", "content"];
const OF_STEP: &str = "onefold_job_errors WHERE run = $1 AND job = $2 AND step = $3";

/// Makes the table, and deletes what belongs to runs that are no longer remembered.
pub async fn prepare(db: &mut Db, job: &str, oldest: i64) -> Result<()> {
    // Two jobs may find it missing at once.
    let turn =
        if db.is_postgres() { "SELECT pg_advisory_xact_lock(hashtext('onefold_job_errors'));" } else { "" };
    let columns =
        "run bigint NOT NULL, job text NOT NULL, step text, line bigint, reason text NOT NULL, content text";
    db.run(&format!("{turn} CREATE TABLE IF NOT EXISTS {TABLE} ({columns})")).await?;
    db.execute(&format!("DELETE FROM {TABLE} WHERE job = $1 AND run < $2"), &[job.into(), oldest.into()])
        .await?;
    Ok(())
}

/// Why a run failed. A server's own words may quote a row, so they go to the error table alone.
pub async fn explain(db: &mut Db, run: &JobRun, fault: &Fault) -> String {
    let (shown, whole) = (fault.to_string(), fault.in_full());
    let sql = format!("INSERT INTO {TABLE} (run, job, reason) VALUES ($1, $2, $3)");
    match whole != shown
        && db.execute(&sql, &[run.run.into(), (&run.job).into(), (&whole).into()]).await.is_ok()
    {
        true => format!(
            "{shown}. For its words: SELECT reason FROM {TABLE} WHERE run = {} AND step IS NULL",
            run.run
        ),
        false => shown,
    }
}

/// One step's part of the table.
#[derive(Clone)]
pub struct Rejects {
    pub run: i64,
    pub job: String,
    pub step: String,
    pub count: u64,
}

impl Rejects {
    fn params(&self) -> [Param<'_>; 3] {
        [self.run.into(), (&self.job).into(), (&self.step).into()]
    }

    pub async fn forget(&self, db: &mut Db) -> Result<()> {
        db.execute(&format!("DELETE FROM {OF_STEP}"), &self.params()).await.map(drop)
    }

    pub async fn example(&self, db: &mut Db) -> Result<String> {
        let sql = format!(
            "SELECT coalesce('line ' || line || ': ', '') || reason FROM {OF_STEP} ORDER BY line LIMIT 1"
        );
        db.one(&sql, &self.params()).await?.get(0)
    }

    pub fn push(&self, sheet: &mut Sheet, line: u64, reason: &str, content: &str) {
        let content = content.replace('\0', "\u{fffd}");
        let [job, step, reason, content] = [&self.job, &self.step, reason, &content].map(Cell::Text);
        sheet.push([Cell::Int(self.run), job, step, Cell::Int(line as i64), reason, content]);
    }

    pub async fn append(db: &mut Db, sheet: Sheet) -> Result<()> {
        sheet.append_to(db, TABLE, &COLUMNS).await
    }

    /// Moves a table's rows here, if they meet the condition.
    pub async fn take(
        &mut self,
        working: &mut Connection,
        table: &str,
        columns: &Columns,
        reason: &str,
        condition: &Bound,
    ) -> Result<()> {
        let pairs =
            || columns.iter().map(|(name, _)| format!("{}, {}", literal(name), quoted(name))).join(", ");
        let content = if working.is_postgres() {
            format!("to_json({table})::text")
        } else {
            format!("json_object({})", pairs())
        };
        let texts = [&self.job, &self.step, reason].map(|text| working.literal(text)).join(", ");
        let (rows, db) = (format!("FROM {table} WHERE {}", condition.sql), working.db()?);
        let copy = format!(
            "INSERT INTO {TABLE} (run, job, step, reason, content) SELECT {}, {texts}, {content}",
            self.run
        );
        if condition.execute(db, &format!("{copy} {rows}")).await? > 0 {
            self.count += condition.execute(db, &format!("DELETE {rows}")).await?;
        }
        Ok(())
    }
}

//! What warehouse jobs need of the store: their locks, and the record of their runs.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;

use onefold_model::{Database, Fault, Micros, Result};
use onefold_sql::{Db, Param, Row};
use serde::{Deserialize, Serialize};

use crate::migrations::lock_file;
use crate::{Session, Store, parse_stored};

/// How many runs of each job are remembered.
const RUNS_KEPT: i64 = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    #[default]
    Running,
    Succeeded,
    Failed,
    /// Its process ended first.
    Interrupted,
}

impl RunState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
        }
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct JobRun {
    pub run: i64,
    pub job: String,
    pub state: RunState,
    pub started_at: Micros,
    pub ended_at: Option<Micros>,
    pub error: Option<String>,
    /// Kept for resuming. They may be personal.
    #[serde(skip)]
    pub arguments: BTreeMap<String, String>,
    /// Those that are done.
    pub steps: Vec<StepRun>,
    /// The steps that must not be done twice, and whose commit may or may not have happened.
    pub in_doubt: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StepRun {
    pub step: String,
    pub rows: u64,
    pub rejected: u64,
    pub seconds: f64,
    /// The name and type of each column of its table.
    pub columns: Vec<(String, String)>,
    /// Changes with what the step was told to do.
    pub fingerprint: String,
}

impl JobRun {
    pub fn seconds(&self) -> Option<f64> {
        self.ended_at.map(|end| (end - self.started_at) as f64 / 1e6)
    }

    pub fn rejected(&self) -> u64 {
        self.steps.iter().map(|step| step.rejected).sum()
    }

    /// `db` is any connection to the store, so that a run can end in the commit of its own work.
    pub async fn save(&self, db: &mut Db) -> Result<()> {
        let sql = "UPDATE onefold_job_runs SET state = $2, ended_at = $3, error = $4, arguments = $5, steps = $6, \
                   in_doubt = $7 WHERE id = $1";
        let arguments = serde_json::to_string(&self.arguments).map_err(Fault::setup)?;
        let steps = serde_json::to_string(&self.steps).map_err(Fault::setup)?;
        let in_doubt = serde_json::to_string(&self.in_doubt).map_err(Fault::setup)?;
        let (state, end, error) = (self.state.name(), self.ended_at.unwrap_or(0), self.error.as_deref());
        let params = [
            self.run.into(),
            state.into(),
            end.into(),
            Param::Text(error),
            (&arguments).into(),
            (&steps).into(),
            (&in_doubt).into(),
        ];
        db.execute(sql, &params).await.map(drop)
    }

    fn read(row: &Row) -> Result<Self> {
        let state: &str = row.get(2)?;
        let states = [RunState::Running, RunState::Succeeded, RunState::Failed];
        Ok(Self {
            run: row.get(0)?,
            job: row.get(1)?,
            state: states.into_iter().find(|known| known.name() == state).unwrap_or(RunState::Interrupted),
            started_at: row.get(3)?,
            ended_at: Some(row.get(4)?).filter(|&end| end != 0),
            error: row.get(5)?,
            arguments: parse_stored(row.get(6)?)?,
            steps: parse_stored(row.get(7)?)?,
            in_doubt: parse_stored(row.get(8)?)?,
        })
    }
}

impl fmt::Display for JobRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = jiff::Timestamp::from_microsecond(self.started_at).unwrap_or_default();
        write!(f, "job {}, run {} of {start:.0}: {}", self.job, self.run, self.state.name())?;
        self.seconds().map_or(Ok(()), |seconds| write!(f, " in {seconds:.1} s"))?;
        if self.rejected() > 0 {
            write!(f, ", rejecting {} of its rows", self.rejected())?;
        }
        self.error.as_ref().map_or(Ok(()), |error| write!(f, ": {error}"))
    }
}

/// The right to run some jobs. It ends when this is dropped, or its process dies.
pub struct JobLock {
    pub db: Db,
    _files: Vec<File>,
}

impl JobLock {
    /// The job's latest run. One that never ended was interrupted, since the lock is here.
    pub async fn latest(&mut self, job: &str) -> Result<Option<JobRun>> {
        let sql = "UPDATE onefold_job_runs SET state = 'interrupted' WHERE job = $1 AND state = 'running'";
        self.db.execute(sql, &[job.into()]).await?;
        Ok(runs(&mut self.db, "job = $1 ORDER BY id DESC LIMIT 1", &[job.into()]).await?.pop())
    }

    /// Numbers a new run. Gives the oldest run of its job that is still remembered.
    pub async fn open(&mut self, run: &mut JobRun) -> Result<i64> {
        let (job, start) = (Param::from(&run.job), run.started_at.into());
        let sql = "INSERT INTO onefold_job_runs (job, started_at) VALUES ($1, $2) RETURNING id";
        run.run = self.db.one(sql, &[job, start]).await?.get(0)?;
        let sql = "SELECT min(id) FROM (SELECT id FROM onefold_job_runs WHERE job = $1 ORDER BY id DESC LIMIT $2) kept";
        let oldest: i64 = self.db.one(sql, &[job, RUNS_KEPT.into()]).await?.get(0)?;
        self.db
            .execute("DELETE FROM onefold_job_runs WHERE job = $1 AND id < $2", &[job, oldest.into()])
            .await?;
        Ok(oldest)
    }
}

async fn runs(db: &mut Db, condition: &str, params: &[Param<'_>]) -> Result<Vec<JobRun>> {
    let columns = "id, job, state, started_at, ended_at, error, arguments, steps, in_doubt";
    let sql = format!("SELECT {columns} FROM onefold_job_runs WHERE {condition}");
    db.rows(&sql, params).await?.iter().map(JobRun::read).collect()
}

fn lock_key(job: &str) -> i64 {
    xxhash_rust::xxh3::xxh3_64(format!("job.{job}").as_bytes()).cast_signed()
}

impl Store {
    /// `None` if one of these jobs is running.
    pub async fn lock_jobs(&self, jobs: &[&str]) -> Result<Option<JobLock>> {
        let (Session { mut db, .. }, mut files) = (self.connect().await?, Vec::new());
        for job in jobs {
            let is_free = match &self.database {
                Database::Sqlite(path) => {
                    files.push_mut(lock_file(path, &format!("job.{job}"))?).try_lock().is_ok()
                }
                _ => db.one("SELECT pg_try_advisory_lock($1)", &[lock_key(job).into()]).await?.get(0)?,
            };
            if !is_free {
                return Ok(None);
            }
        }
        Ok(Some(JobLock { db, _files: files }))
    }

    /// Each job's latest run.
    pub async fn latest_job_runs(&self, session: &mut Session) -> Result<Vec<JobRun>> {
        let latest = "id IN (SELECT max(id) FROM onefold_job_runs GROUP BY job) ORDER BY job";
        self.checked_runs(&mut session.db, latest, &[]).await
    }

    /// Oldest first.
    pub async fn job_runs(&self, session: &mut Session, job: &str) -> Result<Vec<JobRun>> {
        self.checked_runs(&mut session.db, "job = $1 ORDER BY id", &[job.into()]).await
    }

    async fn checked_runs(&self, db: &mut Db, condition: &str, params: &[Param<'_>]) -> Result<Vec<JobRun>> {
        let mut found = runs(db, condition, params).await?;
        for run in found.iter_mut().filter(|run| run.state == RunState::Running) {
            let is_free = match &self.database {
                Database::Sqlite(path) => {
                    lock_file(path, &format!("job.{}", run.job))?.try_lock_shared().is_ok()
                }
                _ => {
                    let key = lock_key(&run.job).into();
                    db.one("SELECT pg_try_advisory_xact_lock_shared($1)", &[key]).await?.get(0)?
                }
            };
            // It may have ended since it was read.
            if is_free && let Some(again) = runs(db, "id = $1", &[run.run.into()]).await?.pop() {
                let state =
                    if again.state == RunState::Running { RunState::Interrupted } else { again.state };
                *run = JobRun { state, ..again };
            }
        }
        Ok(found)
    }
}

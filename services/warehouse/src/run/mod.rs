//! Runs a plan.
//!
//! Steps that only make working tables run side by side, and each commits its own, which is what a resumed
//! run starts from. The steps that change targets come last, in one transaction for each database.

mod closing;
mod export;
mod import;
mod rejects;
mod scope;
mod sql;
mod step;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use indicatif::MultiProgress;
use itertools::Itertools;
use onefold_model::{Fault, FaultKind, Micros, Result};
use onefold_runtime::now;
use onefold_sql::quoted;
use onefold_store::jobs::{JobLock, JobRun, RunState, StepRun};

use self::export::Outputs;
use self::scope::{Scope, table_prefix};
use self::step::Runner;
use crate::Project;
use crate::connection::Connection;
use crate::job::{Node, Plan};

#[derive(Default)]
pub struct Options {
    pub arguments: BTreeMap<String, String>,
    pub resume: bool,
    /// Which of the steps in doubt took effect, if the operator has said.
    pub arrived: Option<Vec<String>>,
    /// When the schedule called for it. A run since then, as by another process, stands in for this one.
    pub due: Option<Micros>,
}

/// An error means that no step ran.
pub async fn run(
    project: &Project,
    plan: &Plan,
    options: Options,
    progress: MultiProgress,
) -> Result<JobRun> {
    let job = plan.job();
    let mut lock = lock(project, plan, options.due.is_none()).await?;
    let mut earlier = lock.latest(&job.name).await?;
    if let Some(run) = earlier.take_if(|run| options.due.is_some_and(|due| run.started_at >= due)) {
        return Ok(run);
    }
    let mut working = Connection::to_write(&job.database).await?;
    let mut run = match (earlier.filter(|run| run.state != RunState::Succeeded), options.resume) {
        (Some(run), true) => JobRun { state: RunState::Running, ended_at: None, error: None, ..run },
        (None, true) => return Err(Fault::setup("there is no failed run to resume; leave out --resume")),
        (_, false) => JobRun { job: job.name.clone(), started_at: now(), ..JobRun::default() },
    };
    closing::settle_doubts(&mut run, options.arrived)?;
    let today = jiff::Timestamp::now().to_zoned(job.timezone.clone()).date();
    run.arguments.entry("run_date".into()).or_insert(today.to_string());
    run.arguments.extend(options.arguments);
    plan.check_arguments(&run.arguments.keys().map(String::as_str).collect_vec()).map_err(Fault::setup)?;
    if !options.resume {
        sweep(&mut lock, &job.name, &mut working).await?;
        let oldest = lock.open(&mut run).await?;
        rejects::prepare(working.db()?, &job.name, oldest).await?;
    }
    let outcome = async {
        run.save(&mut lock.db).await?;
        let scopes = Scope::all(plan, &run, &mut working).await?;
        let runner = Runner { project, plan, scopes, run: run.run, progress };
        run.steps = runner.reusable(std::mem::take(&mut run.steps), &mut working).await?;
        runner.prepare(&mut run, &mut lock).await?;
        runner.close(&mut run, &mut lock).await
    };
    let outcome = outcome.await;
    (run.state, run.ended_at) =
        (if outcome.is_ok() { RunState::Succeeded } else { RunState::Failed }, Some(now()));
    if let Err(fault) = outcome {
        run.error = Some(rejects::explain(working.db()?, &run, &fault).await);
    }
    let mut tidied = run.save(&mut lock.db).await;
    if run.state == RunState::Succeeded {
        tidied = tidied.and(drop_tables(&mut working, &run).await);
    }
    tidied.unwrap_or_else(|fault| {
        tracing::warn!("the next run of {} will tidy up after this one: {fault}", job.name)
    });
    Ok(run)
}

/// `status` tries the lock for a moment too, and so a refusal may be tried again.
async fn lock(project: &Project, plan: &Plan, is_patient: bool) -> Result<JobLock> {
    let jobs = plan.frames.iter().map(|frame| frame.job.name.as_str()).sorted().dedup().collect_vec();
    for _ in 0..if is_patient { 5 } else { 2 } {
        if let Some(lock) = project.store.lock_jobs(&jobs).await? {
            return Ok(lock);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(Fault::new(FaultKind::Busy, format!("job {} is running already", jobs.join(" or "))))
}

/// Drops the working tables that the job's latest run left.
pub async fn clean(project: &Project, plan: &Plan) -> Result<()> {
    let (mut lock, job) = (lock(project, plan, true).await?, plan.job());
    sweep(&mut lock, &job.name, &mut Connection::to_write(&job.database).await?).await
}

async fn sweep(lock: &mut JobLock, job: &str, working: &mut Connection) -> Result<()> {
    match lock.latest(job).await? {
        Some(run) => drop_tables(working, &run).await,
        None => Ok(()),
    }
}

async fn drop_tables(working: &mut Connection, run: &JobRun) -> Result<()> {
    let names = match working.is_postgres() {
        true => "SELECT relname::text AS name FROM pg_class WHERE relkind = 'r' AND pg_table_is_visible(oid)",
        false => "SELECT name FROM sqlite_schema WHERE type = 'table'",
    };
    let tables = working
        .run(&format!("SELECT * FROM ({names}) AS t WHERE name LIKE '{}%'", table_prefix(run)))
        .await?;
    for row in 0..tables.len() {
        working.run(&format!("DROP TABLE {}", quoted(tables.text(row, 0)))).await?;
    }
    Ok(())
}

fn is_done(steps: &[StepRun], name: &str) -> bool {
    steps.iter().any(|step| step.step == name)
}

impl Runner<'_> {
    /// The steps of a failed run that need not be done again. A crash of PostgreSQL empties working tables.
    async fn reusable(&self, earlier: Vec<StepRun>, working: &mut Connection) -> Result<Vec<StepRun>> {
        let mut kept = Vec::new();
        for node in &self.plan.nodes {
            let Some(step) = earlier.iter().find(|step| step.step == node.name) else { continue };
            let mut stands = node.is_closing
                || step.fingerprint == self.fingerprint(node)
                    && node.needs.iter().all(|need| is_done(&kept, need));
            if stands && node.action.makes_table() {
                let table = self.scopes[0].table_of(&node.name);
                stands = !working.columns(&table).await?.is_empty()
                    && working.run(&format!("SELECT count(*) FROM {table}")).await?.text(0, 0)
                        == step.rows.to_string();
            }
            kept.extend(stands.then(|| step.clone()));
        }
        Ok(kept)
    }

    /// After a failure, the steps that are under way finish, and no other starts.
    async fn prepare(&self, run: &mut JobRun, lock: &mut JobLock) -> Result<()> {
        let is_due = |node: &&Node| !node.is_closing && !is_done(&run.steps, &node.name);
        let (mut waiting, job) = (self.plan.nodes.iter().filter(is_due).collect_vec(), self.plan.job());
        let (mut running, mut outcome) = (FuturesUnordered::new(), Ok(()));
        let mut saved = 0;
        loop {
            let is_ready = |node: &&Node| node.needs.iter().all(|need| is_done(&run.steps, need));
            while outcome.is_ok()
                && running.len() < job.parallel
                && let Some(ready) = waiting.iter().position(is_ready)
            {
                let node = waiting.remove(ready);
                running.push(async move {
                    let mut working = Connection::to_write(&job.database).await?;
                    self.step(node, &mut working, &mut Outputs::default()).await
                });
            }
            // On SQLite the record may wait for a step's lock, so the steps go on meanwhile.
            let save = async { if run.steps.len() > saved { run.save(&mut lock.db).await } else { Ok(()) } };
            let (recorded, next) = tokio::join!(save, running.next());
            (saved, outcome) = (run.steps.len(), outcome.and(recorded));
            match next {
                Some(Ok(step)) => run.steps.push(step),
                Some(Err(fault)) => outcome = outcome.and(Err(fault)),
                None => return outcome,
            }
        }
    }
}

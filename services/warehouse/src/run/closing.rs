//! Runs the steps that change targets, and commits them, one database after another.
//!
//! Only the store can commit a step together with the record of it. A step that changes any other database,
//! and would do harm twice, is on record as in doubt until its outcome is known.

use itertools::Itertools;
use onefold_model::{Fault, Result};
use onefold_runtime::now;
use onefold_store::jobs::{JobLock, JobRun, RunState, StepRun};

use super::export::Outputs;
use super::is_done;
use super::step::Runner;
use crate::connection::Connection;
use crate::job::{Action, Mode, Node, Target};

/// Takes the operator's word on the steps in doubt, without which a run that has any cannot go on.
pub fn settle_doubts(run: &mut JobRun, arrived: Option<Vec<String>>) -> Result<()> {
    let doubts = std::mem::take(&mut run.in_doubt);
    match arrived {
        None if doubts.is_empty() => Ok(()),
        Some(arrived) if arrived.iter().all(|step| doubts.contains(step)) => {
            run.steps.extend(arrived.into_iter().map(|step| StepRun { step, ..StepRun::default() }));
            Ok(())
        }
        _ if doubts.is_empty() => Err(Fault::setup("no step is in doubt; leave out --arrived")),
        _ => Err(Fault::setup(format!(
            "run {} broke off, and these steps may or may not have been committed: {}. Look at their tables, \
             then resume with --arrived, followed by the ones that were, if any",
            run.run,
            doubts.join(" ")
        ))),
    }
}

impl Runner<'_> {
    /// Whatever is not committed when this returns is rolled back with its connection.
    pub(super) async fn close(&self, run: &mut JobRun, lock: &mut JobLock) -> Result<()> {
        let is_due = |node: &&Node| node.is_closing && !is_done(&run.steps, &node.name);
        let (job, nodes) = (self.plan.job(), self.plan.nodes.iter().filter(is_due).collect_vec());
        let risky =
            nodes.iter().filter(|node| self.is_risky(node)).map(|node| node.name.clone()).collect_vec();
        // Now, since on SQLite the steps' transaction will hold the store's one lock.
        JobRun { in_doubt: risky.clone(), ..run.clone() }.save(&mut lock.db).await?;

        let (mut working, mut outputs) = (Connection::to_write(&job.database).await?, Outputs::default());
        let (mut closed, mut has_begun) = (run.clone(), false);
        for node in nodes {
            let only_reads = match &node.action {
                Action::Export { target: Target::Table { database, .. }, .. } => *database != job.database,
                action => matches!(action, Action::Export { .. } | Action::Call { .. }),
            };
            if !only_reads && !std::mem::replace(&mut has_begun, true) {
                working.begin().await?;
            }
            closed.steps.push(self.step(node, &mut working, &mut outputs).await?);
        }
        // The lock lasts as long as its connection, and a deferred constraint must fail before any commit.
        lock.db.run("SELECT 1").await?;
        if has_begun && working.is_postgres() {
            working.run("SET CONSTRAINTS ALL IMMEDIATE").await?;
        }
        // A commit that fails may still have happened.
        let doubt = |is_among: &dyn Fn(&String) -> bool| {
            risky.iter().filter(|step| is_among(step)).cloned().collect()
        };
        for (database, steps) in outputs.steps().into_iter().enumerate() {
            outputs
                .commit(database)
                .await
                .inspect_err(|_| run.in_doubt = doubt(&|step| steps.contains(step)))?;
            run.steps.extend(closed.steps.iter().filter(|step| steps.contains(&step.step)).cloned());
        }
        outputs.name_files()?;
        if has_begun {
            if job.database == self.project.config.store {
                (closed.state, closed.ended_at) = (RunState::Succeeded, Some(now()));
                closed.save(working.db()?).await?;
            }
            working
                .run("COMMIT")
                .await
                .inspect_err(|_| run.in_doubt = doubt(&|step| !is_done(&run.steps, step)))?;
        }
        run.steps = closed.steps;
        Ok(())
    }

    /// Whether it must not be done twice, and commits apart from the record of it.
    fn is_risky(&self, node: &Node) -> bool {
        let (working, store) = (&self.plan.job().database, &self.project.config.store);
        match &node.action {
            Action::Export { target: Target::Table { database, mode, .. }, .. } => {
                matches!(mode, Mode::Append | Mode::Versions(_)) && (database != working || working != store)
            }
            Action::Run(_) => working != store,
            _ => false,
        }
    }
}

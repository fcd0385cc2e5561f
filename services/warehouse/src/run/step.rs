//! Runs one step.

use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use onefold_model::{Fault, MaxDeletes, Result};
use onefold_store::jobs::StepRun;
use xxhash_rust::xxh3::xxh3_64;

use super::export::{Export, Outputs};
use super::rejects::Rejects;
use super::scope::Scope;
use super::{import, sql};
use crate::Project;
use crate::connection::{Connection, shape};
use crate::job::{Action, Node, Plan};

pub struct Runner<'a> {
    pub project: &'a Project,
    pub plan: &'a Plan,
    pub scopes: Vec<Scope>,
    pub run: i64,
    pub progress: MultiProgress,
}

/// What one step works with.
pub struct Work<'a> {
    pub project: &'a Project,
    pub scope: &'a Scope,
    pub working: &'a mut Connection,
    /// The table that it makes, if it makes one.
    pub table: String,
    pub rejects: Rejects,
    pub bar: ProgressBar,
}

impl Runner<'_> {
    pub fn fingerprint(&self, node: &Node) -> String {
        let filled = node.action.templates().into_iter().map(|text| self.scopes[node.frame].path(text));
        let region = self.plan.frames[node.frame].job.region;
        format!("{:x}", xxh3_64(format!("{:?}{region}{:?}", node.action, filled.collect_vec()).as_bytes()))
    }

    pub async fn step(
        &self,
        node: &Node,
        working: &mut Connection,
        outputs: &mut Outputs,
    ) -> Result<StepRun> {
        let (start, scope) = (Instant::now(), &self.scopes[node.frame]);
        let rejects =
            Rejects { run: self.run, job: self.plan.job().name.clone(), step: node.name.clone(), count: 0 };
        let (table, bar) = (scope.table_of(&node.name), self.bar(node));
        let mut work = Work { project: self.project, scope, working, table, rejects, bar };
        let step = self
            .act(node, &mut work, outputs)
            .await
            .map_err(|fault| fault.within(format!("step {}", node.name)))?;
        let (seconds, fingerprint) = (start.elapsed().as_secs_f64(), self.fingerprint(node));
        Ok(StepRun { step: node.name.clone(), rejected: work.rejects.count, seconds, fingerprint, ..step })
    }

    async fn act(&self, node: &Node, work: &mut Work<'_>, outputs: &mut Outputs) -> Result<StepRun> {
        if node.action.makes_table() {
            work.working.run(&format!("DROP TABLE IF EXISTS {}", work.table)).await?;
            work.rejects.forget(work.working.db()?).await?;
        }
        let rows = match &node.action {
            Action::Import(import, _) => import::import(work, import).await?,
            Action::Select { query, hash, .. } => sql::select(work, query, hash).await?,
            Action::Run(statements) => sql::run(work, statements).await?,
            Action::Define(statements) => {
                let statements =
                    statements.iter().map(|sql| work.scope.written(sql, work.working)).collect_vec();
                crate::ddl::define(work.working, &statements).await.map(|()| 0)?
            }
            Action::Call { .. } => 0,
            Action::Export { input, target } => {
                let (input, database) = (work.scope.table(input), &self.plan.job().database);
                Export { work, outputs, input, step: &node.name }.to(target, database).await?
            }
        };
        let Some(checks) = node.action.checks() else { return Ok(StepRun { rows, ..StepRun::default() }) };
        let (total, sample) = (rows + work.rejects.count, format!("SELECT * FROM {} LIMIT 100", work.table));
        let (columns, _) = shape(work.working.db()?, &sample).await?;
        for (reason, condition) in &checks.reject {
            let condition = work.scope.bound(condition, work.working.is_postgres());
            work.rejects.take(work.working, &work.table, &columns, reason, &condition).await?;
        }
        let rejected = work.rejects.count;
        let limit = checks.max_rejects.unwrap_or_else(|| strays(total));
        if !limit.allows(rejected as usize, total as usize) {
            let example = work.rejects.example(work.working.db()?).await?;
            return Err(Fault::setup(format!(
                "it rejected {rejected} of {total} rows, and `max_rejects` is {limit}. The first: {example}"
            )));
        }
        sql::finish(work, &checks.unique).await?;
        let columns = columns.into_iter().map(|(name, kind)| (name, kind.name().into())).collect();
        Ok(StepRun { rows: total - rejected, columns, ..StepRun::default() })
    }

    /// Drawn only on a terminal.
    fn bar(&self, node: &Node) -> ProgressBar {
        let counts = matches!(node.action, Action::Import(..) | Action::Export { .. });
        let template =
            format!("{{spinner}} {{msg}}  {{elapsed}}{}", if counts { "  {human_pos} rows" } else { "" });
        let style =
            ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = self
            .progress
            .add(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear));
        bar.set_message(node.name.clone());
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        bar
    }
}

/// More rejected rows than this point to a fault in the input as a whole, which must not reach the targets.
fn strays(total: u64) -> MaxDeletes {
    MaxDeletes::Rows((total / 100).max((total / 5).min(10)))
}

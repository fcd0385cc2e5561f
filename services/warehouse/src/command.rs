//! `onefold job`.

use std::io::{Write, stdout};

use anyhow::{Result, bail};
use indicatif::MultiProgress;
use itertools::Itertools;
use onefold_store::jobs::{JobRun, RunState};

use crate::Project;
use crate::job::{Action, Plan};
use crate::run::{self, Options};

#[derive(clap::Subcommand)]
pub enum JobCommand {
    /// Run jobs/NAME.toml
    Run {
        name: String,
        /// Give a parameter its value
        #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
        arguments: Vec<(String, String)>,
        /// Go on with the failed run, keeping the steps that it finished
        #[arg(long)]
        resume: bool,
        /// After a crash, those of the steps in doubt whose changes are in their tables, if any
        #[arg(long, value_name = "STEP", num_args = 0.., requires = "resume")]
        arrived: Option<Vec<String>>,
        /// Check the job and print its steps, without touching any database
        #[arg(long, conflicts_with_all = ["resume", "json"])]
        dry_run: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List a job's runs, or each job's latest
    Runs {
        name: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Drop the working tables that a failed run keeps for --resume
    Clean { name: String },
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

impl JobCommand {
    pub async fn run(self, project: Project) -> Result<()> {
        match self {
            Self::Run { name, arguments, dry_run: true, .. } => {
                let plan = Plan::load(&project, &name)?;
                plan.check_arguments(&arguments.iter().map(|(name, _)| name.as_str()).collect_vec())?;
                print_plan(&plan)
            }
            Self::Run { name, arguments, resume, arrived, json, .. } => {
                let options =
                    Options { arguments: arguments.into_iter().collect(), resume, arrived, due: None };
                let run =
                    run::run(&project, &Plan::load(&project, &name)?, options, MultiProgress::new()).await?;
                if json {
                    writeln!(stdout(), "{}", serde_json::to_string_pretty(&run)?)?
                } else {
                    print_run(&run)?
                }
                match run.error {
                    Some(error) => {
                        bail!("job {name} failed: {error}\nTo go on: onefold job run {name} --resume")
                    }
                    None => Ok(()),
                }
            }
            Self::Runs { name, json } => {
                let (store, mut session) = (&project.store, project.store.connect().await?);
                let runs = match name {
                    Some(name) => store.job_runs(&mut session, &name).await?,
                    None => store.latest_job_runs(&mut session).await?,
                };
                let text = match &runs[..] {
                    _ if json => serde_json::to_string_pretty(&runs)?,
                    [] => "There are no runs".into(),
                    _ => runs.iter().join("\n"),
                };
                Ok(writeln!(stdout(), "{text}")?)
            }
            Self::Clean { name } => Ok(run::clean(&project, &Plan::load(&project, &name)?).await?),
        }
    }
}

fn print_plan(plan: &Plan) -> Result<()> {
    let mut out = stdout();
    for (is_closing, title) in [(false, "Side by side"), (true, "Then, committed together")] {
        let mut nodes = plan.nodes.iter().filter(|node| node.is_closing == is_closing).peekable();
        if nodes.peek().is_some() {
            writeln!(out, "{title}:")?;
        }
        for node in nodes {
            let after = if node.needs.is_empty() {
                String::new()
            } else {
                format!(", after {}", node.needs.join(", "))
            };
            writeln!(out, "  {}: {}{after}", node.name, node.action.summary())?;
            if matches!(node.action, Action::Select { .. } | Action::Run(_) | Action::Define(_)) {
                let sql = node.action.templates().into_iter().join(";\n");
                sql.lines().try_for_each(|line| writeln!(out, "      {line}"))?;
            }
        }
    }
    Ok(())
}

fn print_run(run: &JobRun) -> Result<()> {
    let (mut out, width) =
        (stdout(), run.steps.iter().map(|step| step.step.chars().count()).fold(4, usize::max));
    if !run.steps.is_empty() {
        writeln!(out, "{:width$}  {:>10}  {:>8}  {:>8}", "STEP", "ROWS", "REJECTED", "TIME")?;
    }
    for step in &run.steps {
        writeln!(
            out,
            "{:width$}  {:>10}  {:>8}  {:>6.1} s",
            step.step, step.rows, step.rejected, step.seconds
        )?;
    }
    if run.state == RunState::Succeeded {
        writeln!(out, "\n{run}")?;
    }
    if run.rejected() > 0 {
        writeln!(out, "For the rejected rows: SELECT * FROM onefold_job_errors WHERE run = {}", run.run)?;
    }
    Ok(())
}

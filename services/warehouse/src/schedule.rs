//! Runs jobs on their schedules.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use indicatif::{MultiProgress, ProgressDrawTarget};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use onefold_model::{FaultKind, Result};
use onefold_store::jobs::RunState;

use crate::Project;
use crate::job::{Job, Plan};
use crate::run::{self, Options};

/// A run that falls due while the last is going, or while no process is, is left out.
pub async fn schedule(project: &Project) -> Infallible {
    let (mut files, mut jobs) = (Vec::new(), Vec::<(Rc<Job>, Timestamp)>::new());
    let (mut running, mut tidying) = (FuturesUnordered::new(), std::pin::pin!(tidy(project)));
    let (mut ticks, mut is_tidy) = (tokio::time::interval(Duration::from_secs(1)), false);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            Some(()) = running.next() => continue,
            () = &mut tidying, if !is_tidy => is_tidy = true,
        }
        let now = Timestamp::now();
        jobs.retain_mut(|(job, due)| {
            if *due <= now {
                running.push(run_due(project, job.name.clone(), *due));
            }
            *due > now || next_run(job, now).map(|next| *due = next).is_some()
        });
        let stamp =
            |name: String| (project.job_file(&name).metadata().and_then(|file| file.modified()).ok(), name);
        let found: Vec<_> = project.job_names().into_iter().map(stamp).collect();
        if found != files {
            let load = |name| {
                Job::load(project, name).map_err(|why| tracing::error!("job {name} cannot run: {why:#}"))
            };
            let loaded = found.iter().filter_map(|(_, name)| load(name).ok());
            jobs = loaded.filter_map(|job| next_run(&job, now).map(|due| (Rc::new(job), due))).collect();
            files = found;
        }
    }
}

fn next_run(job: &Job, after: Timestamp) -> Option<Timestamp> {
    next_time(job.schedule.as_ref()?, &job.timezone, after)
}

/// A time that the clocks skip comes an hour late.
fn next_time(cron: &croner::Cron, zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
    let local: chrono::NaiveDateTime = format!("{:.0}", zone.to_datetime(after)).parse().ok()?;
    let next: DateTime = cron.find_next_occurrence(&local, false).ok()?.to_string().parse().ok()?;
    let next = zone.to_ambiguous_timestamp(next);
    next.compatible().ok().filter(|time| *time > after).or(next.later().ok())
}

async fn run_due(project: &Project, name: String, due: Timestamp) {
    let plan = match Plan::load(project, &name) {
        Ok(plan) => plan,
        Err(why) => return tracing::error!("job {name} cannot run: {why:#}"),
    };
    let options = Options { due: Some(due.as_microsecond()), ..Options::default() };
    match run::run(project, &plan, options, MultiProgress::with_draw_target(ProgressDrawTarget::hidden()))
        .await
    {
        Ok(run) if run.state == RunState::Succeeded => tracing::info!("{run}"),
        Ok(run) => tracing::error!("{run}"),
        Err(fault) if fault.kind == FaultKind::Busy => tracing::warn!("leaving out a run: {fault}"),
        Err(fault) => tracing::error!("job {name} cannot run: {fault}"),
    }
}

/// Drops the working tables of runs whose processes died.
async fn tidy(project: &Project) {
    let tidied = async {
        if project.job_names().is_empty() {
            return Ok(());
        }
        let runs = project.store.latest_job_runs(&mut project.store.connect().await?).await?;
        let interrupted = runs.iter().filter(|run| run.state == RunState::Interrupted);
        for plan in interrupted.filter_map(|run| Plan::load(project, &run.job).ok()) {
            run::clean(project, &plan).await?;
        }
        Result::<()>::Ok(())
    };
    tidied
        .await
        .unwrap_or_else(|fault| tracing::warn!("working tables are left for their job's next run: {fault}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nightly_job_runs_once_when_the_clocks_change() -> anyhow::Result<()> {
        let (cron, zone) = (
            "30 2 * * *".parse().map_err(anyhow::Error::msg)?,
            TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3")?,
        );
        for (after, next) in [
            ("2026-03-28T12:00:00Z", "2026-03-29T01:30:00Z"),
            ("2026-10-24T12:00:00Z", "2026-10-25T00:30:00Z"),
            ("2026-10-25T00:30:00.9Z", "2026-10-26T01:30:00Z"),
        ] {
            assert_eq!(next_time(&cron, &zone, after.parse()?), Some(next.parse()?));
        }
        Ok(())
    }
}

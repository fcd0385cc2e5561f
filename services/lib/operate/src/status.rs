//! Each source's state and lag, as the store knows them.

use std::io::Write;

use onefold_model::{Config, Micros, Result, Source};
use onefold_runtime::now;
use onefold_store::jobs::JobRun;
use onefold_store::{Backlog, Progress, Report, Role, Session, Store};
use serde::Serialize;

/// Less lag than this is ordinary.
const BEHIND_FROM_SECONDS: f64 = 3.0;

#[derive(Default, Serialize)]
pub struct Status {
    pub sources: Vec<SourceStatus>,
    pub entities: Vec<EntityStatus>,
    /// Parked items whose source the config lacks, as after a misspelt routing key.
    pub parked_without_source: i64,
    /// Each job's latest run.
    pub jobs: Vec<JobRun>,
    /// The roles whose holders are at work.
    #[serde(skip)]
    pub working: Vec<String>,
}

#[derive(Serialize)]
pub struct SourceStatus {
    pub source: String,
    pub entity: String,
    pub state: &'static str,
    /// The age of the oldest change that is known and not yet through. Unknown while the agent is away.
    pub lag_seconds: Option<f64>,
    /// The same, on the way to the store.
    pub ingest_lag_seconds: Option<f64>,
    /// The same, on the way back.
    pub write_back_lag_seconds: f64,
    pub rows: i64,
    /// Golden ids that are still to be written back.
    pub unwritten: i64,
    pub parked: i64,
    pub waiting_for: Vec<String>,
}

#[derive(Serialize)]
pub struct EntityStatus {
    pub entity: String,
    /// Unknown until the first load is resolved.
    pub golden_records: Option<i64>,
    /// Golden events that the broker does not have yet.
    pub unsent_events: i64,
    pub events_lag_seconds: f64,
}

fn age(since: Option<Micros>) -> f64 {
    since.map_or(0.0, |since| ((now() - since).max(0) / 1_000) as f64 / 1e3)
}

pub async fn gather(config: &Config, store: &Store) -> Result<Status> {
    read(config, store, &mut store.connect().await?).await
}

pub async fn read(config: &Config, store: &Store, session: &mut Session) -> Result<Status> {
    let mut status = Status::default();
    let mut parked = session.parked_counts().await?;
    for entity in config.entities.iter().map(|entity| &entity.name) {
        let (mut progress, backlogs) = (session.progress(entity).await?, session.backlogs(entity).await?);
        let transformer = store.report(session, Role::Transformer(entity)).await?;
        for source in config.sources_of(entity) {
            let name = &source.name;
            let agent = store.report(session, Role::Agent(name)).await?;
            let mut waiting_for = Vec::from_iter(status.obstacle(Role::Agent(name), agent.as_ref()));
            waiting_for.extend(status.obstacle(Role::Transformer(entity), transformer.as_ref()));
            if source.takes_backrefs() {
                let subscriber = store.report(session, Role::Subscriber(name)).await?;
                waiting_for.extend(status.obstacle(Role::Subscriber(name), subscriber.as_ref()));
            }
            waiting_for.dedup();
            let backlog = backlogs.iter().find(|backlog| backlog.source.as_ref() == Some(name));
            let described =
                describe(source, &progress.remove(name).unwrap_or_default(), agent, backlog, waiting_for);
            status.sources.push(SourceStatus { parked: parked.remove(name).unwrap_or(0), ..described });
        }
        let events = backlogs.iter().find(|backlog| backlog.source.is_none());
        status.entities.push(EntityStatus {
            entity: entity.clone(),
            golden_records: session.golden_count(entity).await?,
            unsent_events: events.map_or(0, |backlog| backlog.items),
            events_lag_seconds: age(events.map(|backlog| backlog.since)),
        });
    }
    status.parked_without_source = parked.values().sum();
    status.jobs = store.latest_job_runs(session).await?;
    Ok(status)
}

fn describe(
    source: &Source,
    progress: &Progress,
    agent: Option<Report>,
    backlog: Option<&Backlog>,
    waiting_for: Vec<String>,
) -> SourceStatus {
    let ingest_lag_seconds = agent.as_ref().filter(|report| report.waiting_for.is_none()).map(|report| {
        // A report is up to a second old, and what it waited for may have been committed since.
        let is_overtaken =
            progress.loaded && report.behind_until.is_some_and(|last| last <= progress.sequence);
        age(report.behind_since.filter(|_| !is_overtaken))
    });
    let write_back_lag_seconds = age(backlog.map(|backlog| backlog.since));
    let lag_seconds = ingest_lag_seconds.map(|seconds| seconds.max(write_back_lag_seconds));
    let state = match agent {
        None => "stopped",
        Some(Report { is_blocked: true, .. }) => "blocked",
        Some(_) if !waiting_for.is_empty() => "waiting",
        Some(_) if !progress.loaded => "loading",
        Some(_) if lag_seconds > Some(BEHIND_FROM_SECONDS) => "behind",
        Some(_) => "following",
    };
    let (source, entity) = (source.name.clone(), source.entity.clone());
    let unwritten = backlog.map_or(0, |backlog| backlog.items);
    SourceStatus {
        source,
        entity,
        state,
        lag_seconds,
        ingest_lag_seconds,
        write_back_lag_seconds,
        rows: progress.records,
        unwritten,
        parked: 0,
        waiting_for,
    }
}

impl Status {
    /// Why a service is not working, or else notes that it is.
    fn obstacle(&mut self, role: Role, report: Option<&Report>) -> Option<String> {
        let Some(report) = report else {
            return Some(format!("{} to be started", role.to_string().replace('.', " ")));
        };
        self.working.extend(report.waiting_for.is_none().then(|| role.to_string()));
        report.waiting_for.clone()
    }

    /// What stands between the sources and a quiet loop.
    pub fn obstacles(&self) -> Vec<String> {
        let describe = |status: &SourceStatus| match status {
            _ if !status.waiting_for.is_empty() => {
                Some(format!("{} is waiting for {}", status.source, status.waiting_for.join(", and for ")))
            }
            SourceStatus { unwritten: 1.., .. } => Some(format!(
                "{} has {} ids to write back, or rows that are locked",
                status.source, status.unwritten
            )),
            SourceStatus { state: "following", .. } => None,
            SourceStatus { state: "loading", .. } => {
                Some(format!("{} is loading its rows for the first time", status.source))
            }
            _ => Some(format!("{} is {}", status.source, status.state)),
        };
        let is_stuck = |status: &&EntityStatus| status.events_lag_seconds > BEHIND_FROM_SECONDS;
        let unsent = |status: &EntityStatus| {
            format!("{} has {} events that wait for the broker", status.entity, status.unsent_events)
        };
        self.sources
            .iter()
            .filter_map(describe)
            .chain(self.entities.iter().filter(is_stuck).map(unsent))
            .collect()
    }

    pub fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        let width = self.sources.iter().map(|status| status.source.len()).fold("SOURCE".len(), usize::max);
        writeln!(
            out,
            "{:width$}  {:9}  {:>9}  {:>10}  {:>9}  {:>6}",
            "SOURCE", "STATE", "LAG", "ROWS", "UNWRITTEN", "PARKED"
        )?;
        for SourceStatus { source, state, lag_seconds, rows, unwritten, parked, .. } in &self.sources {
            let lag = lag_seconds.map_or("-".to_owned(), |seconds| format!("{seconds:.1} s"));
            writeln!(out, "{source:width$}  {state:9}  {lag:>9}  {rows:>10}  {unwritten:>9}  {parked:>6}")?;
        }
        writeln!(out)?;
        for EntityStatus { entity, golden_records, .. } in &self.entities {
            match golden_records {
                Some(count) => writeln!(out, "{entity}: {count} golden records")?,
                None => {
                    writeln!(out, "{entity}: no golden records until every source's first load has ended")?
                }
            }
        }
        self.jobs.iter().try_for_each(|run| writeln!(out, "{run}"))?;
        if self.parked_without_source > 0 {
            writeln!(out, "{} parked items name no source of this config", self.parked_without_source)?;
        }
        self.obstacles().iter().try_for_each(|obstacle| writeln!(out, "{obstacle}"))
    }
}

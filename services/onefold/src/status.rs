//! `onefold status`.

use std::io::Write;

use onefold_model::{Config, Result, Source};
use onefold_runtime::now;
use onefold_store::{Backlog, Progress, Report, Role, Store};
use serde::Serialize;

/// Less lag than this is ordinary.
const BEHIND_FROM_SECONDS: f64 = 3.0;

#[derive(Serialize)]
pub struct Status {
    sources: Vec<SourceStatus>,
    entities: Vec<EntityStatus>,
}

#[derive(Serialize)]
struct SourceStatus {
    source: String,
    entity: String,
    state: &'static str,
    /// The age of the oldest change that is known and not yet through. Unknown while the agent is away.
    lag_seconds: Option<f64>,
    rows: i64,
    /// Golden ids that are still to be written back.
    unwritten: i64,
    parked: i64,
    waiting_for: Vec<String>,
}

#[derive(Serialize)]
struct EntityStatus {
    entity: String,
    /// Unknown until the first load is resolved.
    golden_records: Option<i64>,
}

/// Why a service is not working, if it is not.
fn obstacle(role: Role, report: Option<&Report>) -> Option<String> {
    match report {
        None => Some(format!("{} to be started", role.to_string().replace('.', " "))),
        Some(report) => report.waiting_for.clone(),
    }
}

pub async fn gather(config: &Config, store: &Store) -> Result<Status> {
    let mut session = store.connect().await?;
    let mut status = Status { sources: Vec::new(), entities: Vec::new() };
    let parked = session.parked_counts().await?;
    for entity in config.entities.iter().map(|entity| &entity.name) {
        let (mut progress, backlogs) = (session.progress(entity).await?, session.backlogs(entity).await?);
        let transformer = store.report(&mut session, Role::Transformer(entity)).await?;
        for source in config.sources_of(entity) {
            let name = &source.name;
            let agent = store.report(&mut session, Role::Agent(name)).await?;
            let mut waiting_for: Vec<String> =
                obstacle(Role::Agent(name), agent.as_ref()).into_iter().collect();
            waiting_for.extend(obstacle(Role::Transformer(entity), transformer.as_ref()));
            if source.takes_backrefs() {
                let subscriber = store.report(&mut session, Role::Subscriber(name)).await?;
                waiting_for.extend(obstacle(Role::Subscriber(name), subscriber.as_ref()));
            }
            waiting_for.dedup();
            let backlog = backlogs.iter().find(|backlog| backlog.source.as_ref() == Some(name));
            let described =
                describe(source, &progress.remove(name).unwrap_or_default(), agent, backlog, waiting_for);
            status.sources.push(SourceStatus { parked: parked.get(name).copied().unwrap_or(0), ..described });
        }
        status.entities.push(EntityStatus {
            entity: entity.clone(),
            golden_records: session.golden_count(entity).await?,
        });
    }
    Ok(status)
}

fn describe(
    source: &Source,
    progress: &Progress,
    agent: Option<Report>,
    backlog: Option<&Backlog>,
    waiting_for: Vec<String>,
) -> SourceStatus {
    let lag_seconds = agent.as_ref().filter(|report| report.waiting_for.is_none()).map(|report| {
        // A report is up to a second old, and what it waited for may have been committed since.
        let is_overtaken =
            progress.loaded && report.behind_until.is_some_and(|last| last <= progress.sequence);
        let since = report
            .behind_since
            .filter(|_| !is_overtaken)
            .into_iter()
            .chain(backlog.map(|backlog| backlog.since))
            .min();
        since.map_or(0.0, |since| ((now() - since).max(0) / 1_000) as f64 / 1e3)
    });
    let state = match agent {
        None => "stopped",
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
        rows: progress.records,
        unwritten,
        parked: 0,
        waiting_for,
    }
}

impl Status {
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
            _ => Some(format!("{} is {}", status.source, status.state)),
        };
        self.sources.iter().filter_map(describe).collect()
    }

    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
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
        for EntityStatus { entity, golden_records } in &self.entities {
            match golden_records {
                Some(count) => writeln!(out, "{entity}: {count} golden records")?,
                None => {
                    writeln!(out, "{entity}: no golden records until every source's first load has ended")?
                }
            }
        }
        self.obstacles().iter().try_for_each(|obstacle| writeln!(out, "{obstacle}"))
    }
}

pub async fn command(config: &Config, store: &Store, json: bool) -> anyhow::Result<()> {
    let (status, mut out) = (gather(config, store).await?, std::io::stdout());
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&status)?)?
    } else {
        status.print(&mut out)?
    }
    Ok(())
}

//! Detectors say which keys may have changed.

use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashSet;
use onefold_model::{Capture, Database, Fault, GoldenId, Grid, Micros, Result, TableSource};
use xxhash_rust::xxh3::xxh3_64;

use crate::audit;
use crate::mysql::Binlog;
use crate::pgoutput::Pgoutput;
use crate::server::{self, Server};
use crate::sqlserver::tracking::ChangeTracking;
use crate::trigger::ChangeTable;

/// About how many keys a detector holds, however large a transaction is.
pub(crate) const KEYS_AT_ONCE: usize = 10_000;

/// Every change committed after a detector's position leads either to its key, or to a call for a
/// sweep, and only once other connections can see it. Naming a key needlessly is harmless.
#[async_trait]
pub trait Detector: Send {
    /// False if some changes leave no trace here, so that only a sweep finds them.
    fn sees_everything(&self) -> bool;

    /// Waits until `take` has something to give. Safe to cancel.
    async fn ready(&mut self) -> Result<()>;

    /// What was found since the last call. It may be nothing, with a later position.
    async fn take(&mut self) -> Result<Detected>;

    /// Aims at everything that is committed by now. See `Detected::reached_goal`.
    async fn set_goal(&mut self) -> Result<()>;

    /// The store has committed everything up to this position, so the source need keep it no longer.
    async fn stored(&mut self, _position: &str) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct Detected {
    pub keys: Vec<String>,
    /// Changed rows of joined tables: the join's position, and that table's side of it.
    pub joined: Vec<(usize, String)>,
    /// Rows in which only the back-reference changed, and what it became. They need not be read.
    pub backrefs: Vec<(String, GoldenId)>,
    /// Why a sweep is due.
    pub sweep: Option<&'static str>,
    /// Where to resume once all of this is stored. Empty if resuming needs a sweep.
    pub position: String,
    pub reached_goal: bool,
    /// When the newest of these changes was made, if more are known to follow.
    pub behind_since: Option<Micros>,
}

impl Detected {
    /// `table` is a position in the plan: the source's table, then each join.
    pub(crate) fn add(&mut self, table: usize, key: String) {
        match table.checked_sub(1) {
            None => self.keys.push(key),
            Some(join) => self.joined.push((join, key)),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.keys.len() + self.joined.len() + self.backrefs.len() + usize::from(self.sweep.is_some())
    }
}

/// How a source suits its capture mode.
#[derive(Debug, Default)]
pub struct Findings {
    /// Why the mode is refused, each with its remedy.
    pub faults: Vec<String>,
    /// Which changes leave no trace, and so wait for a sweep.
    pub gaps: Vec<String>,
}

impl Findings {
    /// Fails on any fault. Gives whether every change leaves a trace.
    pub(crate) fn accept(self, source: &TableSource) -> Result<bool> {
        if !self.faults.is_empty() {
            return Err(Fault::setup(self.faults.join("\nAlso, ")).at(server::place(source)));
        }
        self.gaps.iter().for_each(|gap| tracing::warn!("some changes wait for a sweep: {gap}"));
        Ok(self.gaps.is_empty())
    }
}

/// Resumes from a position. With none, or a lost one, the detector starts from now and calls for a sweep.
pub async fn detector(source: &TableSource, position: &str) -> Result<Box<dyn Detector>> {
    Ok(match source.origin.capture {
        Capture::Log if matches!(source.origin.database, Database::Postgres(_)) => {
            Box::new(Pgoutput::open(source, position).await?)
        }
        Capture::Log if matches!(source.origin.database, Database::SqlServer(_)) => {
            Box::new(ChangeTracking::open(source, position).await?)
        }
        Capture::Log => Box::new(Binlog::open(source, position).await?),
        Capture::Trigger => Box::new(ChangeTable::open(source, position).await?),
        Capture::Audit => audit::open(source, position).await?,
        Capture::Sweep => Box::new(Blind { has_started: false }),
    })
}

pub(crate) const NO_POSITION: &str = "there is no position to resume from";

/// What the names of a source's slot, publication, triggers and change table start with. It needs no
/// quotes, and has at most 48 bytes.
pub(crate) fn own_name(source: &TableSource) -> String {
    let is_plain = |c: &char| matches!(c, 'a'..='z' | '0'..='9' | '_');
    let plain: String = source.name.chars().filter(is_plain).collect();
    match plain == source.name {
        true => format!("onefold_{plain}"),
        false => format!("onefold_{plain:.31}_{:08x}", xxh3_64(source.name.as_bytes()) as u32),
    }
}

/// Reports why a saved position is of no use.
pub(crate) fn gap(reason: &'static str) -> &'static str {
    tracing::warn!("changes may have been missed, and a sweep will find them: {reason}");
    reason
}

/// Repeats a query, quickly at first, until its result will do.
pub(crate) async fn wait_until(
    server: &mut dyn Server,
    sql: &str,
    mut will_do: impl FnMut(&Grid) -> bool,
) -> Result<()> {
    let mut pause = Duration::ZERO;
    while !will_do(&server.run(sql).await?) {
        if !pause.is_zero() {
            tokio::time::sleep(pause / 8).await;
        }
        pause = (pause * 2).clamp(Duration::from_millis(1), Duration::from_millis(400));
    }
    Ok(())
}

/// Waits until each thing that a query lists now has been missing from its list.
pub(crate) async fn outlast(server: &mut dyn Server, sql: &str) -> Result<()> {
    let mut waiting: Option<HashSet<String>> = None;
    wait_until(server, sql, |grid| {
        let listed = (0..grid.len()).map(|row| grid.text(row, 0).to_owned());
        let still =
            listed.filter(|item| waiting.as_ref().is_none_or(|waiting| waiting.contains(item))).collect();
        waiting.insert(still).is_empty()
    })
    .await
}

/// Leaves everything to the sweeps.
struct Blind {
    has_started: bool,
}

#[async_trait]
impl Detector for Blind {
    fn sees_everything(&self) -> bool {
        false
    }

    async fn ready(&mut self) -> Result<()> {
        std::future::pending().await
    }

    async fn take(&mut self) -> Result<Detected> {
        let sweep = (!std::mem::replace(&mut self.has_started, true)).then_some(NO_POSITION);
        Ok(Detected { sweep, reached_goal: true, ..Detected::default() })
    }

    async fn set_goal(&mut self) -> Result<()> {
        Ok(())
    }
}

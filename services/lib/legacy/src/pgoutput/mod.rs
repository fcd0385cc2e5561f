//! Finds changed rows through PostgreSQL's logical replication.
//!
//! A commit is in the WAL before other connections can see it, and under synchronous replication long
//! before. So keys are handed on only once a snapshot shows their transaction, and a new slot is used
//! only once every transaction that may lie before it has ended.
//!
//! The slot is confirmed only up to what the store has committed. While the tables are quiet, the
//! server's keepalives carry the position forward. The stream says nothing of partitions that come and
//! go, or of a changed publication, so the catalog is watched beside it.

pub(crate) mod message;
mod owners;
mod publication;
mod slot;
mod stream;
mod watch;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use onefold_model::{Fault, Grid, Micros, Result, TableSource};
use owners::Owners;
use pgwire_replication::{Lsn, ReplicationClient, ReplicationEvent};
pub use publication::tables_digest;
use publication::{IS_TAKEN_FOR_STANDBY, Publication, State};
use serde::{Deserialize, Serialize};
pub use slot::{Slot, detach, limit_wal};
pub use stream::TEXT_SETTINGS;
use watch::{Found, Watched};

use crate::detect::{Detected, Detector, Findings, KEYS_AT_ONCE, NO_POSITION, gap, wait_until};
use crate::plan::Plan;
use crate::server::{self, Server};

/// This also ends the stream when the server shuts down, which would otherwise wait for it.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// How long to wait for the rest of a transaction, so that its keys go in large batches.
const REST_FOLLOWS: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
struct Position {
    lsn: u64,
    state: State,
}

pub struct Pgoutput {
    place: String,
    server: Box<dyn Server>,
    slot: Slot,
    publication: Publication,
    stream: ReplicationClient,
    watches: Vec<Watched>,
    owners: Option<Owners>,
    sees_everything: bool,
    position: Position,
    /// The transaction that is being received, and where its commit lies.
    open: Option<(u32, u64)>,
    /// The transactions that `found` comes from.
    transactions: Vec<u32>,
    found: Found,
    goal: Option<u64>,
    /// The server cannot put the next change into the stream's encoding.
    is_stuck: bool,
    checked_at: Instant,
    last_commit_time: Micros,
}

pub async fn check(server: &mut dyn Server, source: &TableSource, plan: &Plan) -> Result<Findings> {
    let mut findings = Publication::plan(server, source, plan).await?.findings;
    findings.faults.extend(Slot::of(server, source).await?.shortages(server).await?);
    Ok(findings)
}

impl Pgoutput {
    pub async fn open(source: &TableSource, position: &str) -> Result<Self> {
        let (mut connection, slot) = slot::connect(source).await?;
        let server = connection.as_mut();
        let plan = Plan::make(server, source).await?;
        let mut publication = Publication::plan(server, source, &plan).await?;
        if publication.would_harm {
            // The table may have lost its identity since it was published.
            detach(source, &mut Vec::new()).await?;
        }
        let sees_everything = std::mem::take(&mut publication.findings).accept(source)?;
        let state = publication.install(server).await?;
        let (lsn, sweep) = match serde_json::from_str::<Position>(position) {
            Ok(saved)
                if saved.state.publication == state.publication && slot.covers(server, saved.lsn).await? =>
            {
                slot.free(server).await?;
                (saved.lsn, (saved.state != state).then_some("a table's columns or partitions changed"))
            }
            Ok(_) => {
                (slot.renew(server).await?, Some(gap("the slot or the publication was lost or made anew")))
            }
            Err(_) => (slot.renew(server).await?, Some(NO_POSITION)),
        };
        let watches: Vec<Watched> =
            publication.tables.iter().map(|table| watch::watched(&plan, table)).collect();
        Ok(Self {
            place: server::place(source),
            owners: Owners::read(server, &plan, &watches).await?,
            stream: stream::follow(source, &slot.name, lsn).await?,
            server: connection,
            slot,
            publication,
            watches,
            sees_everything,
            position: Position { lsn, state },
            open: None,
            transactions: Vec::new(),
            found: Found { detected: Detected { sweep, ..Detected::default() }, ..Found::default() },
            goal: None,
            is_stuck: false,
            checked_at: Instant::now(),
            last_commit_time: 0,
        })
    }

    fn absorb(&mut self, event: pgwire_replication::Result<Option<ReplicationEvent>>) -> Result<()> {
        self.is_stuck |= event.as_ref().is_err_and(stream::is_unencodable);
        if self.is_stuck {
            return Ok(());
        }
        let event = event
            .map_err(stream::fault)
            .and_then(|event| event.ok_or_else(|| Fault::outage("it closed the log")));
        match event.map_err(|fault| fault.at(&self.place))? {
            ReplicationEvent::Begin { xid, final_lsn, commit_time_micros } => {
                self.open = Some((xid, final_lsn.0));
                self.last_commit_time = onefold_sql::POSTGRES_EPOCH + commit_time_micros;
            }
            ReplicationEvent::XLogData { data, .. } => {
                let (xid, commit) = self.open.unwrap_or_default();
                watch::absorb(&mut self.watches, &data, &mut self.found);
                if self.open.is_some() && self.transactions.last() != Some(&xid) {
                    self.transactions.push(xid);
                }
                if self.owners.as_ref().is_some_and(|owners| commit < owners.read_at)
                    && std::mem::take(&mut self.found.has_lost_a_key)
                {
                    self.found.detected.sweep = Some("a joined row changed before its owner was known");
                }
            }
            ReplicationEvent::Commit { end_lsn, .. } => {
                self.open = None;
                self.position.lsn = self.position.lsn.max(end_lsn.0);
            }
            ReplicationEvent::KeepAlive { wal_end, .. } if self.open.is_none() => {
                self.position.lsn = self.position.lsn.max(wal_end.0);
            }
            _ => {}
        }
        Ok(())
    }

    fn has_reached_goal(&self) -> bool {
        self.goal.is_none_or(|goal| self.position.lsn >= goal)
    }

    /// A fault makes the agent open the stream again, and `open` knows what to do about each change.
    async fn check_catalog(&mut self) -> Result<()> {
        self.checked_at = Instant::now();
        let server = self.server.as_mut();
        if self.publication.state(server).await? != self.position.state
            || server.run(&format!("SELECT {IS_TAKEN_FOR_STANDBY}")).await?.text(0, 0) == "t"
        {
            return Err(Fault::outage("the source's tables, publication or standbys have changed"));
        }
        match self.slot.is_followed(server).await? {
            true => Ok(()),
            false => Err(Fault::outage("it closed the log").at(&self.place)),
        }
    }
}

/// A snapshot is `xmin:xmax:running,running`, in 64 bits. The log's ids have 32, and wrap round.
fn shows_all(snapshot: &str, transactions: &[u32]) -> bool {
    let ids: Vec<u32> =
        snapshot.split([':', ',']).filter_map(|id| Some(id.parse::<u64>().ok()? as u32)).collect();
    let [_, next, running @ ..] = &ids[..] else { return false };
    transactions.iter().all(|xid| xid.wrapping_sub(*next).cast_signed() < 0 && !running.contains(xid))
}

#[async_trait]
impl Detector for Pgoutput {
    fn sees_everything(&self) -> bool {
        self.sees_everything
    }

    async fn ready(&mut self) -> Result<()> {
        while !self.is_stuck && self.found.len() == 0 && !(self.goal.is_some() && self.has_reached_goal()) {
            let event = self.stream.recv().await;
            self.absorb(event)?;
        }
        Ok(())
    }

    async fn take(&mut self) -> Result<Detected> {
        for _ in 0..10 * KEYS_AT_ONCE {
            let event = match tokio::task::unconstrained(self.stream.recv()).now_or_never() {
                None if self.open.is_some() => {
                    tokio::time::timeout(REST_FOLLOWS, self.stream.recv()).await.ok()
                }
                event => event,
            };
            let Some(event) = event else { break };
            self.absorb(event)?;
            if self.is_stuck || self.found.len() >= KEYS_AT_ONCE {
                break;
            }
        }
        if self.is_stuck {
            // With no slot, the next start makes a new one, and sweeps.
            self.slot.remove(self.server.as_mut()).await?;
            return Err(Fault::outage("its log holds text that is not valid").at(&self.place));
        }
        if self.checked_at.elapsed() > CHECK_EVERY {
            self.check_catalog().await?;
        }
        let (mut found, transactions) =
            (std::mem::take(&mut self.found), std::mem::take(&mut self.transactions));
        let behind_since = (found.len() >= KEYS_AT_ONCE).then_some(self.last_commit_time);
        if !transactions.is_empty() {
            let is_visible = |grid: &Grid| shows_all(grid.text(0, 0), &transactions);
            wait_until(self.server.as_mut(), "SELECT txid_current_snapshot()", is_visible).await?;
        }
        if let Some(owners) = &mut self.owners {
            owners.trace(&mut found).await?;
        }
        let reached_goal = self.has_reached_goal();
        self.goal.take_if(|_| reached_goal);
        let position = serde_json::json!(self.position).to_string();
        Ok(Detected { position, reached_goal, behind_since, ..found.detected })
    }

    /// Only flushed WAL is sent, and an asynchronous commit is visible before that. The commit of this
    /// empty transaction has the server flush past the goal.
    async fn set_goal(&mut self) -> Result<()> {
        self.check_catalog().await?;
        let grid = self.server.run("SELECT pg_current_wal_insert_lsn() - '0/0', txid_current()").await?;
        self.goal = Some(grid.text(0, 0).parse().map_err(Fault::outage)?);
        Ok(())
    }

    async fn stored(&mut self, position: &str) -> Result<()> {
        if let Ok(Position { lsn, .. }) = serde_json::from_str(position) {
            self.stream.update_applied_lsn(Lsn(lsn.min(self.position.lsn)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_shows_what_ended_before_it_even_across_a_wraparound() {
        let snapshot = "4294967290:4294967300:4294967290,4294967299";
        assert!(shows_all(snapshot, &[4294967280, 4294967295]));
        assert!([4294967290, 3, 4, 9].iter().all(|&xid| !shows_all(snapshot, &[4294967280, xid])));
        assert!(shows_all("7:7:", &[6]));
    }
}

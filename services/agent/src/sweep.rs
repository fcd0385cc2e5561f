//! Compares every row with the store, beside the detector.
//!
//! A sweep only names keys, and the follower reads them again like any others. So it cannot reorder
//! changes, and a scan that fails deletes nothing. It starts once the agent's earlier batches are
//! committed: a key that is published after that is at least as fresh as the sweep could make it.

use std::io;
use std::time::{Duration, Instant};

use onefold_legacy::{Reader, Rows, Scan};
use onefold_model::{Fault, Result, TableSource};
use onefold_store::{Addressee, Lease, Session, Suppressed};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::ledger::{self, ANY, Entry, Ledger, no_room};
use crate::schedule::Pace;

const KEYS_AT_ONCE: usize = 10_000;
const CHECK_STORE_EVERY: Duration = Duration::from_millis(20);

/// A subscriber that has written nothing for this long is not waited for.
const WRITE_BACK_STALLED: Duration = Duration::from_secs(3);

pub enum Finding {
    /// Sent before any keys. It knows the tables as they are now.
    Reader(Box<Reader>),
    Keys(Vec<String>),
    /// Rows past a limit.
    Rejected(Rows),
    /// The digests of erased rows that the source no longer has.
    ErasedAndGone(Vec<String>),
    /// With the time that it spent working.
    Ended(Duration),
}

/// Dropping it ends the sweep.
pub struct Sweep {
    findings: mpsc::Receiver<Result<Finding>>,
    _task: JoinSet<()>,
}

impl Sweep {
    /// `after` is the number of the agent's last batch.
    pub fn start(source: TableSource, lease: Lease, after: i64, pace: Pace) -> Self {
        let (sender, findings) = mpsc::channel(2);
        let mut task = JoinSet::new();
        let work = async move {
            let outcome = sweep(&source, &lease, after, pace, &sender).await;
            let _ = sender.send(outcome.map(Finding::Ended)).await;
        };
        task.spawn(work.in_current_span());
        Self { findings, _task: task }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Finding> {
        self.findings.recv().await.unwrap_or_else(|| Err(Fault::outage("a sweep broke off")))
    }
}

type Sender = mpsc::Sender<Result<Finding>>;

async fn sweep(
    source: &TableSource,
    lease: &Lease,
    after: i64,
    pace: Pace,
    sender: &Sender,
) -> Result<Duration> {
    let connecting = Instant::now();
    let (mut store, mut reader) = (lease.connect().await?, Reader::open(source).await?);
    let mut cost = connecting.elapsed();
    let records = wait_for_commit(&mut store, source, after).await?;
    // Ids that are still on their way would all look wrong, and be sent a second time.
    let checks_ids =
        source.origin.takes_backrefs() && (write_back_ends(&mut store, source).await? || pace == Pace::Full);

    let start = Instant::now();
    let mut erased = store.suppressed(&source.entity, Some(&source.name)).await?;
    let (mut stored, mut found) = (Ledger::new(records), Ledger::new(records));
    let note = |key: &str, hash, id: Option<i64>| {
        stored.add(key, Entry { hash, id: id.filter(|_| checks_ids).unwrap_or(ANY) }).map_err(no_room)
    };
    store.each_hash(&source.entity, &source.name, note).await?;
    drop(store);
    cost += start.elapsed();

    let (mut scan, mut start) = (Scan::default(), Instant::now());
    while let Some(page) = reader.scan(&mut scan).await? {
        for rows in page {
            entries(source, &rows, &mut erased)
                .try_for_each(|(key, row)| found.add(key, row))
                .map_err(no_room)?;
            if !rows.rejected.is_empty() {
                let _ = sender
                    .send(Ok(Finding::Rejected(Rows { rejected: rows.rejected, ..Rows::default() })))
                    .await;
            }
        }
        cost += start.elapsed();
        if pace == Pace::Gentle {
            tokio::time::sleep(start.elapsed()).await;
        }
        start = Instant::now();
    }
    for digests in erased.unsighted().chunks(KEYS_AT_ONCE) {
        let _ = sender.send(Ok(Finding::ErasedAndGone(digests.to_vec()))).await;
    }
    while checks_ids && let Some(keys) = reader.strays(&mut scan).await? {
        if !keys.is_empty() {
            let _ = sender.send(Ok(Finding::Keys(keys))).await;
        }
    }
    let _ = sender.send(Ok(Finding::Reader(Box::new(reader)))).await;
    let sender = sender.clone();
    let comparing = tokio::task::spawn_blocking(move || report_differences(stored, found, &sender));
    comparing.await.map_err(Fault::outage)?.map_err(no_room)?;
    Ok(cost)
}

/// Gives the number of the source's stored records.
async fn wait_for_commit(store: &mut Session, source: &TableSource, sequence: i64) -> Result<usize> {
    let mut pause = Duration::from_millis(1);
    loop {
        let progress = store.progress_of(source).await?;
        if progress.sequence >= sequence {
            return Ok(progress.records as usize);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(10 * CHECK_STORE_EVERY);
    }
}

/// Waits for the ids that are in the outbox now, and gives false if their subscriber has stalled.
async fn write_back_ends(store: &mut Session, source: &TableSource) -> Result<bool> {
    let unsent = store.unsent(&source.entity, Addressee::Source(&source.name)).await?;
    let (mut first, mut moved_at) = (0, Instant::now());
    while moved_at.elapsed() < WRITE_BACK_STALLED {
        let Some(now_first) = unsent.first(store).await? else { return Ok(true) };
        if std::mem::replace(&mut first, now_first) != first {
            moved_at = Instant::now();
        }
        tokio::time::sleep(CHECK_STORE_EVERY).await;
    }
    Ok(false)
}

/// Each row's key, content hash and back-reference. A row that is erased, or past a limit, agrees
/// with anything.
pub fn entries<'a>(
    source: &TableSource,
    rows: &'a Rows,
    erased: &mut Suppressed,
) -> impl Iterator<Item = (&'a str, Entry)> {
    const UNCOMPARED: Entry = Entry { hash: ANY, id: ANY };
    let taken = (0..rows.grid.len()).map(move |row| {
        let hash = rows.hash(source, row);
        (rows.grid.text(row, 0), Entry { hash, id: rows.backrefs.get(row).copied().unwrap_or(ANY) })
    });
    let all = taken.chain(rows.rejected.iter().map(|row| (row.key.as_str(), UNCOMPARED)));
    all.map(move |(key, entry)| (key, if erased.sight(&source.name, key) { UNCOMPARED } else { entry }))
}

fn report_differences(stored: Ledger, found: Ledger, sender: &Sender) -> io::Result<()> {
    let send =
        |keys| sender.blocking_send(Ok(Finding::Keys(keys))).map_err(|_| io::Error::other("cancelled"));
    let mut keys = Vec::new();
    ledger::compare(stored, found, |key| {
        keys.push(key);
        if keys.len() == KEYS_AT_ONCE { send(std::mem::take(&mut keys)) } else { Ok(()) }
    })?;
    if keys.is_empty() { Ok(()) } else { send(keys) }
}

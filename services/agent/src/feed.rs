//! One epoch's numbered batches.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use onefold_bus::{Publisher, Route};
use onefold_legacy::Rows;
use onefold_model::{Fault, Micros, Result, Source};
use onefold_proto::{self as proto, ChangeBatch, Message};
use onefold_runtime::metrics::ROWS_PUBLISHED;
use onefold_runtime::{crash_point, now, paced};
use onefold_store::Progress;

use crate::bookmark::Bookmark;

/// While a batch is uncommitted, empty ones follow it, so that its loss shows as a gap.
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);

/// How often a position that moves with no changes is saved.
const IDLE_POSITION_EVERY: Duration = Duration::from_secs(15);

/// Lag is known to about this precision.
const LAG_STEP: Micros = 100_000;

pub struct Feed {
    source: String,
    fields: Vec<String>,
    route: Route,
    publisher: Box<dyn Publisher>,
    epoch: i64,
    sequence: i64,
    /// Held back, so that the last of several batches can carry the position that they all reach.
    held: Option<ChangeBatch>,
    position: String,
    sent_at: Instant,
    /// The sequence numbers that are not yet committed, with the time from which they have waited.
    uncommitted: VecDeque<(i64, Micros)>,
}

impl Feed {
    pub fn new<O>(source: &Source<O>, route: Route, publisher: Box<dyn Publisher>, start: &Progress) -> Self {
        Self {
            source: source.name.clone(),
            fields: source.fields.iter().map(|mapping| mapping.field.clone()).collect(),
            route,
            publisher,
            epoch: start.epoch,
            sequence: 0,
            held: None,
            position: start.position.clone(),
            sent_at: Instant::now(),
            uncommitted: VecDeque::new(),
        }
    }

    pub fn sequence(&self) -> i64 {
        self.sequence
    }

    pub fn silence(&self) -> Duration {
        self.sent_at.elapsed()
    }

    pub fn waiting_since(&self) -> Option<Micros> {
        self.uncommitted.front().map(|&(_, since)| since)
    }

    /// The batch that is still open, for adding small things to.
    pub fn open_batch(&mut self) -> &mut ChangeBatch {
        self.held.get_or_insert_default()
    }

    pub async fn add_rows(&mut self, rows: Rows, first_load: bool) -> Result<()> {
        let (text, lengths) = rows.grid.into_lengths();
        let reject = |row: onefold_legacy::Rejected| proto::Rejected {
            key: row.key,
            reason: row.reason,
            remedy: row.remedy,
            raw: row.raw,
        };
        let (fields, backrefs, stamps) = (self.fields.clone(), rows.backrefs, rows.stamps);
        self.add(ChangeBatch {
            rows: Some(proto::Rows { fields, text, lengths, backrefs, stamps }),
            rejected: rows.rejected.into_iter().map(reject).collect(),
            seen_at: now(),
            first_load,
            ..ChangeBatch::default()
        })
        .await
    }

    pub async fn add(&mut self, batch: ChangeBatch) -> Result<()> {
        match self.held.replace(batch) {
            Some(earlier) => self.send(earlier).await,
            None => Ok(()),
        }
    }

    /// Sends what is held, as reaching `bookmark`. With nothing held, it sends only if that is due.
    pub async fn reach(&mut self, bookmark: &Bookmark) -> Result<()> {
        let (position, silence) = (bookmark.to_text(), self.sent_at.elapsed());
        let is_due = !self.uncommitted.is_empty() && silence > paced(HEARTBEAT_EVERY)
            || position != self.position && silence > IDLE_POSITION_EVERY;
        if let Some(batch) = self.held.take().or(is_due.then(ChangeBatch::default)) {
            self.position = position;
            self.send(batch).await?;
        }
        Ok(())
    }

    async fn send(&mut self, batch: ChangeBatch) -> Result<()> {
        self.sequence += 1;
        let rows = batch.rows.as_ref().map_or(0, |rows| rows.lengths.len() / (1 + rows.fields.len()));
        ROWS_PUBLISHED.add(&self.source, (rows + batch.deleted.len()) as f64);
        let (source, position) = (self.source.clone(), self.position.clone());
        let batch = ChangeBatch { source, position, epoch: self.epoch, sequence: self.sequence, ..batch };
        match self.uncommitted.back_mut() {
            Some((sequence, since)) if now() - *since < LAG_STEP => *sequence = self.sequence,
            _ => self.uncommitted.push_back((self.sequence, now())),
        }
        self.sent_at = Instant::now();
        crash_point("before_send").await;
        self.publisher.send(&self.route, batch.encode_to_vec().into()).await?;
        crash_point("after_send").await;
        Ok(())
    }

    /// Takes note of what the store has. Fails if this epoch cannot go on.
    pub async fn committed(&mut self, progress: &Progress) -> Result<()> {
        if progress.epoch != self.epoch {
            return Err(Fault::outage("the transformer asks for the changes since its last commit"));
        }
        self.uncommitted.retain(|&(sequence, _)| sequence > progress.sequence);
        // A busy feed checks its confirmations as it sends.
        if self.sent_at.elapsed() > HEARTBEAT_EVERY / 2 {
            self.publisher.flush().await?;
        }
        Ok(())
    }
}

//! The subscriber: writes golden ids, and the values that the config names, back into a legacy store.
//!
//! Batches come over the bus, and each names the one before it. On any doubt the subscriber reads
//! the store's outbox instead, where a batch stays until all of it is written or parked.

mod values;
mod writers;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use onefold_bus::{Bus, Consumer, Queue};
use onefold_legacy::Writer;
use onefold_model::{Fault, GoldenId, Result, TableSource};
use onefold_proto::{BackrefBatch, Message};
use onefold_runtime::metrics::IDS_WRITTEN;
use onefold_runtime::{Retry, crash_point, paced, unless_away};
use onefold_store::{Lease, Parked, Role, Session, Stage, Store};
use values::Values;
use writers::Writers;

/// How long a batch that the bus has lost can go unnoticed.
const CHECK_OUTBOX_EVERY: Duration = Duration::from_secs(2);
const RETRY_LOCKED_EVERY: Duration = Duration::from_millis(100);

/// Past this many locked rows, no more batches are taken on.
const MOST_LOCKED: usize = 50_000;

/// Serves one source for ever. It returns only a mistake in the set-up.
pub async fn run(source: TableSource, store: Store, bus: Arc<dyn Bus>) -> Result<Infallible> {
    unless_away(Writer::open(&source).await)?;
    unless_away(Values::open(&source).await)?;
    let (source, bus, retry) = (&source, bus.as_ref(), &Retry::default());
    let attempt =
        |lease: Lease| async move { Subscriber::start(source, bus, &lease).await?.run(retry).await };
    // The lease is kept through an outage of the source or the broker, so that `status` can name it.
    store
        .serve(Role::Subscriber(&source.name), retry, |lease| retry.forever(move || attempt(lease.clone())))
        .await
}

struct Subscriber<'a> {
    source: &'a TableSource,
    lease: &'a Lease,
    store: Session,
    writers: Writers<'a>,
    consumer: Box<dyn Consumer>,
    /// The sequence number of the last batch taken on.
    last: i64,
    /// The batches taken on that are still in the outbox.
    open: Vec<i64>,
    /// What is left of them. A later id for a key replaces an earlier one.
    unwritten: HashMap<String, GoldenId>,
    values: Values<'a>,
}

impl<'a> Subscriber<'a> {
    async fn start(source: &'a TableSource, bus: &dyn Bus, lease: &'a Lease) -> Result<Self> {
        let (writers, values) = (Writers::open(source).await?, Values::open(source).await?);
        let consumer = bus.consumer(&Queue::backrefs(&source.entity, &source.name)).await?;
        let mut store = lease.connect().await?;
        store.relax_durability().await?;
        Ok(Self {
            source,
            lease,
            store,
            writers,
            consumer,
            last: 0,
            open: Vec::new(),
            unwritten: HashMap::new(),
            values,
        })
    }

    async fn run(mut self, retry: &Retry) -> Result<Infallible> {
        self.read_outbox(retry).await?;
        retry.succeeded();
        tracing::info!("writing golden ids back");
        loop {
            let patience = if self.waiting() == 0 { CHECK_OUTBOX_EVERY } else { RETRY_LOCKED_EVERY };
            let Ok(deliveries) = tokio::time::timeout(paced(patience), self.consumer.receive()).await else {
                self.read_outbox(retry).await?;
                continue;
            };
            let mut has_gap = false;
            for delivery in deliveries? {
                match BackrefBatch::decode(delivery.body) {
                    Ok(batch) if batch.sequence <= self.last => {}
                    Ok(batch) if batch.previous == self.last && self.last != 0 && self.has_room() => {
                        self.take_on(batch)
                    }
                    _ => has_gap = true,
                }
            }
            self.consumer.acknowledge().await?;
            if has_gap { self.read_outbox(retry).await? } else { self.write().await? }
        }
    }

    fn waiting(&self) -> usize {
        self.unwritten.len() + self.values.waiting()
    }

    fn has_room(&self) -> bool {
        self.waiting() < MOST_LOCKED
    }

    fn take_on(&mut self, batch: BackrefBatch) {
        self.last = batch.sequence;
        self.open.push(batch.sequence);
        self.unwritten.extend(batch.keys.into_iter().zip(batch.ids));
        self.values.take_on(batch.writes, batch.creations);
    }

    async fn read_outbox(&mut self, retry: &Retry) -> Result<()> {
        self.write().await?;
        while self.has_room() {
            let after = self.open.last().copied().unwrap_or(0);
            let envelopes = self.store.outbox(&self.source.entity, Some(&self.source.name), after).await?;
            if envelopes.is_empty() {
                break;
            }
            for envelope in envelopes {
                self.take_on(BackrefBatch::decode(envelope.body).map_err(Fault::setup)?);
                self.write().await?;
                retry.succeeded();
            }
        }
        Ok(())
    }

    async fn write(&mut self) -> Result<()> {
        if self.open.is_empty() {
            return Ok(());
        }
        let due = self.unwritten.len();
        crash_point("before_write").await;
        // A successor may have written later ids, which these must not replace.
        let write = Box::pin(self.writers.write(self.unwritten.drain().collect()));
        let unwritten = self.lease.while_held(&mut self.store, write).await?;
        crash_point("after_write").await;
        IDS_WRITTEN.add(&self.source.name, (due - unwritten.refused.len() - unwritten.locked.len()) as f64);
        for ((key, id), fault) in unwritten.refused {
            let item = Parked {
                source: self.source.name.clone(),
                stage: Stage::Write,
                key,
                reason: fault.in_full(),
                remedy: "Mend the row, or the constraint or trigger that refuses its golden id".to_owned(),
                raw: id.to_string().into_bytes(),
            };
            self.store.park(&item).await?;
        }
        self.unwritten.extend(unwritten.locked);
        Box::pin(self.values.write(self.lease, &mut self.store)).await?;
        if self.waiting() == 0 {
            self.store.delivered(&self.source.entity, &std::mem::take(&mut self.open)).await?;
        }
        Ok(())
    }
}

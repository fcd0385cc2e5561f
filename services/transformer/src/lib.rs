//! The transformer: the one writer of an entity type.
//!
//! It keeps the records in memory, and the store is the durable copy. For each run of batches it
//! resolves, commits once, and only then acknowledges. After any fault of the store, memory may be
//! ahead of it: so the lease is taken anew, which fences the old commit, and everything is reloaded.

mod audit;
mod columns;
mod dead_letters;
mod desk;
mod erasure;
mod foreign_ids;
mod inspect;
mod intake;
mod journal;
mod json_events;
mod memory;
mod messages;
mod persist;
mod push;
mod relay;
mod reload;
mod retention;
mod settings;

use std::convert::Infallible;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

pub use audit::{Flaw, audit};
use erasure::Erasure;
pub use inspect::{Preview, Regrouping, explain, preview};
use intake::{Intake, Staged};
use memory::Memory;
use onefold_bus::{Bus, Delivery, Incoming, Queue};
use onefold_model::{Config, Fault, GoldenId, Result};
use onefold_runtime::Retry;
use onefold_runtime::metrics::{COMMIT_SECONDS, COMMITS, ROWS_STORED};
use onefold_store::{Delta, Lease, Order, ParkedItem, Role, Session, Stage, Store};
use settings::Settings;
use tokio::sync::{Notify, mpsc};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::Instant;
use tracing::Instrument;

/// For the fuzz targets.
#[doc(hidden)]
pub mod decoders {
    pub use crate::intake::decode as change_batch;
    pub use crate::push::{read as pushed_row, rows as pushed_rows};
}

/// How long the first resolve waits for a source from which nothing is heard.
const FIRST_LOAD_PATIENCE: Duration = Duration::from_secs(120);

const CHECK_EVERY: Duration = Duration::from_millis(500);

/// Each may bring a whole message into memory.
const ORDERS_AT_ONCE: usize = 32;

/// After a restart, records are compared again in idle moments, for about a millisecond at a time.
const SEARCHED_AT_ONCE: usize = 128;
const IDLE_AFTER: Duration = Duration::from_millis(2);

/// A commit resolves about this many changes at a time, so that the store writes some while the next are resolved.
const STEP_ROWS: usize = 20_000;
const DELTAS_WAITING: usize = 8;

/// Serves one entity for ever. It returns only a mistake in the set-up.
pub async fn run(config: &Config, entity: &str, store: Store, bus: Arc<dyn Bus>) -> Result<Infallible> {
    let settings = Arc::new(Settings::new(config, entity, bus.is_shared())?);
    let retry = Retry::default();
    store.serve(Role::Transformer(entity), &retry, |lease| serve(&settings, lease, &bus, &retry)).await
}

async fn serve(
    settings: &Arc<Settings>,
    lease: Lease,
    bus: &Arc<dyn Bus>,
    retry: &Retry,
) -> Result<Infallible> {
    loop {
        let (mut transformer, session) = Transformer::start(settings, &lease).await?;
        let mut helpers = JoinSet::new();
        let committed = transformer.committed.clone();
        helpers.spawn(relay::run(settings.clone(), lease.clone(), bus.clone(), committed).in_current_span());
        if bus.is_shared() {
            helpers.spawn(dead_letters::run(settings.clone(), lease.clone(), bus.clone()).in_current_span());
        }
        helpers.spawn(retention::run(settings.clone(), lease.clone()).in_current_span());
        let (caller, calls) = mpsc::channel(desk::WAITING);
        helpers.spawn(desk::listen(settings.entity.name.clone(), bus.clone(), caller).in_current_span());
        transformer.run(session, bus.as_ref(), calls, retry).await?;
    }
}

struct Transformer {
    memory: Memory,
    lease: Lease,
    committed: Arc<Notify>,
    /// When a source that is still loading last sent anything.
    last_heard: Instant,
}

/// What one commit takes in.
#[derive(Default)]
struct Work {
    deliveries: Vec<Delivery>,
    staged: Staged,
    /// The parked items that are among the deliveries.
    replayed: Vec<ParkedItem>,
    erased: Vec<GoldenId>,
    /// The requests that it meets.
    requests: Vec<i64>,
    accepted: Vec<desk::Accepted>,
}

impl Transformer {
    async fn start(settings: &Arc<Settings>, lease: &Lease) -> Result<(Self, Session)> {
        let (mut session, mut work) = (lease.connect().await?, Work::default());
        let orders = session.orders(&settings.entity.name).await?;
        work.requests.extend(orders.iter().filter(|(_, order)| *order == Order::Mend).map(|&(id, _)| id));
        let mends = !work.requests.is_empty();
        let mut memory = Memory::load(settings.clone(), lease, mends).await?;
        if mends {
            work.staged = audit::stage_repair(&mut memory, &mut lease.connect().await?).await?;
        }
        retention::expire(settings, &mut session).await?;
        session.declare_keys(&settings.entity.name).await?;
        session.plan_for_changes().await?;
        let mut transformer =
            Self { memory, lease: lease.clone(), committed: Arc::default(), last_heard: Instant::now() };
        // A changed config is applied, and a first load that was cut short is resolved, by this commit.
        let session = transformer.commit(session, work).await?;
        Ok((transformer, session))
    }

    /// Returns when it must be loaded anew. Orders are carried out even while the broker is away.
    async fn run(
        &mut self,
        mut session: Session,
        bus: &dyn Bus,
        mut calls: mpsc::Receiver<Incoming>,
        retry: &Retry,
    ) -> Result<()> {
        let entity = self.memory.settings.entity.name.clone();
        let (queue, mut subscription, mut next_check) = (Queue::changes(&entity), None, Instant::now());
        let (mut called, mut busy_until) = (Vec::new(), Instant::now());
        loop {
            if next_check <= Instant::now() {
                let was_patient = next_check - CHECK_EVERY < self.last_heard + FIRST_LOAD_PATIENCE;
                next_check = Instant::now() + CHECK_EVERY;
                if was_patient && self.last_heard.elapsed() >= FIRST_LOAD_PATIENCE && !self.memory.is_resolved
                {
                    session = self.commit(session, Work::default()).await?;
                }
                let orders = session.orders(&entity).await?;
                if orders.iter().any(|&(_, order)| order == Order::Mend) {
                    return Ok(());
                }
                // One kind at a time, so that no row arrives in the commit that erases its party.
                let kinds: Vec<_> =
                    orders.chunk_by(|a, b| discriminant(&a.1) == discriminant(&b.1)).collect();
                for kind in kinds {
                    for orders in kind.chunks(ORDERS_AT_ONCE) {
                        let work = self.prepare(&mut session, orders).await?;
                        session = self.commit(session, work).await?;
                    }
                }
                session = self.attend_stored(session).await?;
            }
            let outcome = match &mut subscription {
                None => bus.consumer(&queue).await.map(|consumer| {
                    subscription = Some(consumer);
                    retry.succeeded();
                }),
                Some(consumer) => tokio::select! {
                    received = consumer.receive() => match received {
                        Ok(deliveries) => {
                            session = self.commit(session, Work { deliveries, ..Work::default() }).await?;
                            busy_until = Instant::now() + IDLE_AFTER;
                            consumer.acknowledge().await
                        }
                        Err(fault) => Err(fault),
                    },
                    1.. = calls.recv_many(&mut called, desk::WAITING) => {
                        session = self.attend(session, std::mem::take(&mut called)).await?;
                        busy_until = Instant::now() + IDLE_AFTER;
                        Ok(())
                    }
                    () = tokio::time::sleep_until(next_check) => Ok(()),
                    () = tokio::time::sleep_until(busy_until), if !self.memory.resolver.is_searched() => {
                        block_in_place(|| self.memory.resolver.search_on(SEARCHED_AT_ONCE));
                        Ok(())
                    }
                },
            };
            if let Err(fault) = outcome {
                subscription = None;
                retry.failed(fault).await?;
            }
        }
    }

    async fn prepare(&mut self, session: &mut Session, orders: &[(i64, Order)]) -> Result<Work> {
        let (entity, mut work) = (self.memory.settings.entity.name.clone(), Work::default());
        for &(request, order) in orders {
            work.requests.push(request);
            match order {
                Order::Mend => {}
                Order::Train => self.memory.must_train = true,
                Order::Erase(id) => work.erased.push(id),
                Order::Lift(id) => {
                    work.staged.lift(&mut self.memory, session.suppressed_under(&entity, id).await?)
                }
                Order::Replay(id) => {
                    let Some((item, body)) = session.parked_item(id).await? else { continue };
                    if item.stage == Stage::Message.name() {
                        let routing_key = format!("{entity}.{}", item.source);
                        work.deliveries.push(Delivery { routing_key, body: body.into() });
                        work.replayed.push(item);
                    } else if let Some(source) =
                        self.memory.sources.iter().position(|name| *name == item.source)
                    {
                        self.memory.journal.replay(&self.memory.resolver, source, &item);
                    }
                }
            }
        }
        Ok(work)
    }

    async fn commit(&mut self, mut session: Session, work: Work) -> Result<Session> {
        let (Work { deliveries, staged, replayed, erased, requests, mut accepted }, start) =
            (work, Instant::now());
        let entity = self.memory.settings.entity.name.clone();
        session.begin().await?;
        let before = session.lock_progress(&entity).await?;
        let mut intake = Intake::new(before.clone(), staged);
        let deliveries = intake.take_pushed(&mut self.memory, &mut session, deliveries).await?;
        let erasure = Erasure::stage(&erased, &mut self.memory, &mut intake);
        for change in &mut accepted {
            change.stage(&mut self.memory, &mut session, &mut intake).await?;
        }
        let at = self.memory.next_commit_time();
        let blank = session.delta(&self.memory.settings.columns.layout, at);

        // Rows are written by a task of their own while the next are encoded.
        let ((sender, mut deltas), mut writer) = (mpsc::channel(DELTAS_WAITING), JoinSet::new());
        writer.spawn(async move {
            while let Some(delta) = deltas.recv().await {
                session.write(delta).await?;
            }
            Ok::<_, Fault>(session)
        });
        let (totals, was_resolved) = (self.memory.totals(), self.memory.is_resolved);
        let has_new_model = block_in_place(|| self.take_in(deliveries, &mut intake, &blank, sender));
        let written = writer.join_next().await.ok_or_else(|| Fault::outage("the writer is gone"))?;
        let mut session = written.map_err(Fault::outage)??;

        session.lift(&intake.staged.lifted).await?;
        let has_forgotten = erasure.finish(&mut self.memory, &mut session, at).await?;
        desk::stored::save(&mut self.memory, &mut session).await?;
        for change in &mut accepted {
            change.settle(&self.memory, &mut session).await?;
        }
        if has_new_model || has_forgotten {
            session.save_entity_state(&entity, &self.memory.state()?).await?;
        }
        if self.memory.totals() != totals {
            let (next_id, goldens) = self.memory.totals();
            session.save_counts(&entity, next_id, goldens).await?;
        }
        for (source, progress) in intake.progress.iter().filter(|(name, now)| before.get(*name) != Some(now))
        {
            session.save_progress(&entity, source, progress).await?;
        }
        intake.parked.append(&mut self.memory.journal.parked);
        for item in &intake.parked {
            session.park(item).await?;
        }
        for item in &replayed {
            session.unpark(item).await?;
        }
        intake.answers.extend(requests);
        session.close_requests(&intake.answers).await?;
        session.commit(&self.lease).await?;
        self.committed.notify_one();
        COMMITS.add(&entity, 1.0);
        COMMIT_SECONDS.add(&entity, start.elapsed().as_secs_f64());
        intake
            .taken
            .iter()
            .for_each(|(&source, &rows)| ROWS_STORED.add(&self.memory.sources[source], rows as f64));
        accepted.into_iter().for_each(desk::Accepted::reply);
        if self.memory.is_resolved && !was_resolved {
            session.declare_keys(&entity).await?;
        }
        Ok(session)
    }

    /// Gives whether the entity's state must be saved too.
    fn take_in(
        &mut self,
        deliveries: Vec<Delivery>,
        intake: &mut Intake,
        blank: &Delta,
        sender: mpsc::Sender<Delta>,
    ) -> bool {
        // If the writer has failed, it holds the fault.
        let sink = &mut |delta| _ = sender.blocking_send(delta);
        let (mut deliveries, mut at, mut has_new_model) = (deliveries.into_iter(), blank.at(), false);
        loop {
            while intake.staged.written.len() < STEP_ROWS
                && let Some(delivery) = deliveries.next()
            {
                intake.accept(&mut self.memory, delivery);
            }
            let may_resolve = self.may_resolve(intake);
            self.memory.journal.note_progress(&self.memory.settings, &intake.progress);
            let staged = intake.staged.take();
            has_new_model |=
                persist::changes(&mut self.memory, &staged, may_resolve, blank.another(at), sink);
            if deliveries.len() == 0 {
                return has_new_model;
            }
            at = self.memory.next_commit_time();
        }
    }

    /// The first resolve waits for every source, so that no id is written back and then withdrawn.
    fn may_resolve(&mut self, intake: &Intake) -> bool {
        if self.memory.is_resolved {
            return true;
        }
        if intake.heard_first_load {
            self.last_heard = Instant::now();
        }
        let sources = &self.memory.settings.sources;
        let is_loaded = |name: &&str| intake.progress.get(*name).is_some_and(|progress| progress.loaded);
        let missing: Vec<&str> =
            sources.iter().map(|source| source.name.as_str()).filter(|name| !is_loaded(name)).collect();
        let gives_up = missing.len() < sources.len() && self.last_heard.elapsed() >= FIRST_LOAD_PATIENCE;
        if gives_up && !missing.is_empty() {
            tracing::warn!(?missing, "resolving without the sources that have not been heard from");
        }
        missing.is_empty() || gives_up
    }
}

//! The transformer: the one writer of an entity type.
//!
//! It keeps the records in memory, and the store is the durable copy. For each run of batches it
//! resolves, commits once, and only then acknowledges. After any fault of the store, memory may be
//! ahead of it: so the lease is taken anew, which fences the old commit, and everything is reloaded.

mod audit;
mod columns;
mod commit;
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
mod staged;

use std::convert::Infallible;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

pub use audit::{Flaw, audit};
use commit::Work;
pub use inspect::{Preview, Regrouping, explain, preview};
use memory::Memory;
use onefold_bus::{Bus, Delivery, Incoming, Queue};
use onefold_model::{Config, Result};
use onefold_runtime::Retry;
use onefold_store::{Lease, Order, Role, Session, Stage, Store};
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
                    for (digest, _) in session.suppressed_under(&entity, id).await? {
                        self.memory.suppressed.lift(digest);
                    }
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
}

//! The transformer: the one writer of an entity type.
//!
//! It keeps the records in memory, and the store is the durable copy. For each run of batches it
//! resolves, commits once, and only then acknowledges. After any fault of the store, memory may be
//! ahead of it: so the lease is taken anew, which fences the old commit, and everything is reloaded.

mod columns;
mod inspect;
mod intake;
mod memory;
mod messages;
mod persist;
mod push;
mod relay;
mod settings;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

pub use inspect::{Preview, Regrouping, explain, preview};
use intake::Intake;
use memory::Memory;
use onefold_bus::{Bus, Consumer, Delivery, Queue};
use onefold_model::{Config, Fault, Result};
use onefold_runtime::Retry;
use onefold_store::{Lease, Role, Session, Store};
use settings::Settings;
use tokio::sync::Notify;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::Instant;
use tracing::Instrument;

/// How long the first resolve waits for a source from which nothing is heard.
const FIRST_LOAD_PATIENCE: Duration = Duration::from_secs(120);

const CHECK_EVERY: Duration = Duration::from_millis(500);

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
    let memory = Memory::load(settings.clone(), &lease).await?;
    let mut session = lease.connect().await?;
    session.plan_for_changes().await?;
    let committed = Arc::new(Notify::new());
    let mut relay = JoinSet::new();
    relay
        .spawn(relay::run(settings.clone(), lease.clone(), bus.clone(), committed.clone()).in_current_span());
    let mut transformer = Transformer {
        memory,
        lease,
        committed,
        last_heard: Instant::now(),
        next_check: Instant::now(),
        requests: Vec::new(),
    };
    transformer.check_requests(&mut session).await?;
    // A changed config is applied, and a first load that was cut short is resolved, by an empty commit.
    session = transformer.commit(session, Vec::new()).await?;

    let queue = Queue::changes(&settings.entity.name);
    loop {
        let mut consumer = retry.run(|| bus.consumer(&queue)).await?;
        let fault = loop {
            let deliveries = match transformer.receive(&mut session, consumer.as_mut()).await? {
                Ok(deliveries) => deliveries,
                Err(fault) => break fault,
            };
            session = transformer.commit(session, deliveries).await?;
            if let Err(fault) = consumer.acknowledge().await {
                break fault;
            }
        };
        retry.failed(fault).await?;
    }
}

struct Transformer {
    memory: Memory,
    lease: Lease,
    committed: Arc<Notify>,
    /// When a source that is still loading last sent anything.
    last_heard: Instant,
    next_check: Instant,
    /// The requests that the next commit meets.
    requests: Vec<i64>,
}

impl Transformer {
    /// Waits until there is something to commit: batches, a request to train, or the end of the wait
    /// for a first load. The outer fault is the store's, and the inner the broker's.
    async fn receive(
        &mut self,
        session: &mut Session,
        consumer: &mut dyn Consumer,
    ) -> Result<Result<Vec<Delivery>>> {
        loop {
            if self.next_check <= Instant::now() {
                let was_patient = self.next_check - CHECK_EVERY < self.last_heard + FIRST_LOAD_PATIENCE;
                let gives_up = was_patient && self.last_heard.elapsed() >= FIRST_LOAD_PATIENCE;
                if self.check_requests(session).await? || gives_up && !self.memory.is_resolved {
                    return Ok(Ok(Vec::new()));
                }
            }
            if let Ok(received) = tokio::time::timeout_at(self.next_check, consumer.receive()).await {
                return Ok(received);
            }
        }
    }

    async fn check_requests(&mut self, session: &mut Session) -> Result<bool> {
        self.next_check = Instant::now() + CHECK_EVERY;
        self.requests = session.training_requests(&self.memory.settings.entity.name).await?;
        self.memory.must_train = !self.requests.is_empty();
        Ok(self.memory.must_train)
    }

    async fn commit(&mut self, mut session: Session, deliveries: Vec<Delivery>) -> Result<Session> {
        let entity = self.memory.settings.entity.name.clone();
        session.begin().await?;
        let before = session.lock_progress(&entity).await?;
        let mut intake = Intake::new(before.clone());
        let deliveries = intake.take_pushed(&mut self.memory, &mut session, deliveries).await?;
        let at = self.memory.next_commit_time();
        let first = session.delta(&self.memory.settings.columns.layout, at);

        // Rows are written by a task of their own while the next are encoded.
        let (sender, mut deltas) = tokio::sync::mpsc::channel(2);
        let mut writer = JoinSet::new();
        writer.spawn(async move {
            while let Some(delta) = deltas.recv().await {
                session.write(delta).await?;
            }
            Ok::<_, Fault>(session)
        });
        let totals = self.memory.totals();
        let has_new_model = block_in_place(|| {
            deliveries.into_iter().for_each(|delivery| intake.accept(&mut self.memory, delivery));
            let may_resolve = self.may_resolve(&intake);
            persist::changes(&mut self.memory, &intake.staged, may_resolve, first, sender)
        });
        let written = writer.join_next().await.ok_or_else(|| Fault::outage("the writer is gone"))?;
        let mut session = written.map_err(Fault::outage)??;

        if has_new_model {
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
        for item in &intake.parked {
            session.park(item).await?;
        }
        intake.answers.append(&mut self.requests);
        session.close_requests(&intake.answers).await?;
        session.commit(&self.lease).await?;
        self.committed.notify_one();
        Ok(session)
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

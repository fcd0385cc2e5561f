//! One commit: takes the work in, resolves it, and writes all that follows from it.

use onefold_bus::Delivery;
use onefold_model::{Fault, GoldenId, Result};
use onefold_runtime::metrics::{COMMIT_SECONDS, COMMITS, ROWS_STORED};
use onefold_store::{Delta, ParkedItem, Session};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::Instant;

use crate::erasure::Erasure;
use crate::intake::Intake;
use crate::staged::Staged;
use crate::{FIRST_LOAD_PATIENCE, Transformer, desk, persist};

/// A commit resolves about this many changes at a time, so that the store writes some while the next are resolved.
const STEP_ROWS: usize = 4_000;
const DELTAS_WAITING: usize = 8;

/// What one commit takes in.
#[derive(Default)]
pub struct Work {
    pub deliveries: Vec<Delivery>,
    pub staged: Staged,
    /// The parked items that are among the deliveries.
    pub replayed: Vec<ParkedItem>,
    pub erased: Vec<GoldenId>,
    /// The requests that it meets.
    pub requests: Vec<i64>,
    pub accepted: Vec<desk::Accepted>,
}

impl Transformer {
    pub(crate) async fn commit(&mut self, mut session: Session, work: Work) -> Result<Session> {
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

        session.save_suppressed(&mut self.memory.suppressed).await?;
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
            let staged = std::mem::take(&mut intake.staged);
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

//! Decides which batches count.
//!
//! Only the next batch of a source's current epoch is taken. An older one is a repeat, or comes from
//! an agent that has been replaced. After a gap the epoch is ended, and its agent starts again from
//! the position that was committed.

use std::collections::BTreeMap;

use foldhash::HashMap;
use onefold_bus::Delivery;
use onefold_model::{Grid, Origin, Result, limits};
use onefold_proto::{ChangeBatch, Message, Rows};
use onefold_store::{Parked, Progress, Session, Stage};

use crate::memory::Memory;
use crate::settings::arrange;
use crate::staged::Staged;
use crate::{foreign_ids, push};

pub struct Intake {
    pub progress: BTreeMap<String, Progress>,
    pub staged: Staged,
    pub parked: Vec<Parked>,
    pub answers: Vec<i64>,
    pub heard_first_load: bool,
    /// How many rows and deletes were taken, by source.
    pub taken: HashMap<usize, usize>,
}

/// The source that a routing key names.
pub fn sender(delivery: &Delivery) -> &str {
    delivery.routing_key.rsplit('.').next().unwrap_or_default()
}

/// A batch with its rows checked.
pub fn decode(body: &[u8]) -> Option<(ChangeBatch, Rows, Grid)> {
    let mut batch =
        ChangeBatch::decode(body).ok().filter(|batch| !batch.source.is_empty() && batch.sequence > 0)?;
    let mut rows = batch.rows.take().unwrap_or_default();
    let grid = Grid::from_lengths(1 + rows.fields.len(), std::mem::take(&mut rows.text), &rows.lengths)?;
    let is_key = |key: &str| key.len() <= limits::KEY_BYTES && !key.contains('\0');
    let is_sound = !batch.erased_and_gone.iter().chain([&batch.position]).any(|text| text.contains('\0'))
        && (0..grid.len()).all(|row| grid.get(row, 0).is_some_and(is_key));
    is_sound.then_some((batch, rows, grid))
}

impl Intake {
    pub fn new(progress: BTreeMap<String, Progress>, staged: Staged) -> Self {
        Self {
            progress,
            staged,
            parked: Vec::new(),
            answers: Vec::new(),
            heard_first_load: false,
            taken: HashMap::default(),
        }
    }

    /// Stages the rows that applications have pushed, and gives back the agents' messages.
    pub async fn take_pushed(
        &mut self,
        memory: &mut Memory,
        session: &mut Session,
        mut deliveries: Vec<Delivery>,
    ) -> Result<Vec<Delivery>> {
        let is_too_large = |delivery: &mut Delivery| delivery.body.len() > limits::MESSAGE_BYTES;
        for delivery in deliveries.extract_if(.., is_too_large) {
            let (bytes, limit) = (delivery.body.len(), limits::MESSAGE_BYTES);
            let reason = format!("the message takes {bytes} bytes, and the limit is {limit}");
            self.park_message(delivery, &reason, "Publish its rows in several messages");
        }
        let settings = memory.settings.clone();
        for (place, source) in settings.sources.iter().enumerate() {
            let Origin::Push(origin) = &source.origin else { continue };
            let is_pushed =
                |delivery: &mut Delivery| sender(delivery) == source.name && decode(&delivery.body).is_none();
            let messages: Vec<Delivery> = deliveries.extract_if(.., is_pushed).collect();
            if messages.is_empty() {
                continue;
            }
            let source = source.with_origin(origin.clone());
            let changes =
                push::newest(&source, &messages, &memory.suppressed, session, &mut self.parked).await?;
            *self.taken.entry(place).or_default() += changes.len();
            let names: Vec<String> = source.fields.iter().map(|mapping| mapping.field.clone()).collect();
            let (places, before) = (settings.places_of(&names), memory.resolver.len() as i64);
            for change in &changes {
                match &change.values {
                    None => self.staged.remove(memory, place, &change.key),
                    Some(cells) => {
                        let mut values = vec![None; settings.field_names.len()];
                        arrange(&mut values, &places, cells.iter().map(Option::as_deref));
                        self.staged.put(memory, place, &change.key, &values, Some(change.at));
                    }
                }
            }
            if let Some(progress) = self.progress.get_mut(&source.name) {
                progress.records += memory.resolver.len() as i64 - before;
                self.heard_first_load |= !progress.loaded;
            }
        }
        Ok(deliveries)
    }

    pub fn accept(&mut self, memory: &mut Memory, delivery: Delivery) {
        let Some((batch, rows, grid)) = decode(&delivery.body) else {
            let remedy = "Find the program that publishes it to onefold.changes. JSON rows need a source of that \
                          name with capture = \"push\"";
            return self.park_message(delivery, "the message is not a ChangeBatch", remedy);
        };
        if batch.source != sender(&delivery) {
            let remedy = "Find the program that publishes it. The broker's permissions go by the routing key";
            return self.park_message(
                delivery,
                "the batch names another source than its routing key",
                remedy,
            );
        }
        // A source that this config lacks is left for a transformer that has it, which will see a gap.
        let source = memory.settings.sources.iter().position(|source| source.name == batch.source);
        let (Some(source), Some(progress)) = (source, self.progress.get_mut(&batch.source)) else { return };
        if batch.epoch != progress.epoch || batch.sequence <= progress.sequence {
            return;
        }
        if batch.sequence > progress.sequence + 1 {
            tracing::warn!(source = batch.source, "a batch is missing; its agent will go back for it");
            *progress = progress.disowned();
            return;
        }
        self.heard_first_load |= !progress.loaded;
        if !progress.loaded && matches!(memory.settings.sources[source].origin, Origin::Push(_)) {
            // Rows may have been pushed before there was anywhere to count them.
            let resolver = &memory.resolver;
            progress.records =
                resolver.records().filter(|&id| resolver.record(id).source() == source).count() as i64;
        }
        let before = memory.resolver.len() as i64;
        foreign_ids::heed(memory, &rows.backrefs);
        self.staged.add(memory, source, &batch, &rows, &grid);
        batch.erased_and_gone.into_iter().for_each(|digest| memory.suppressed.note_gone(digest));
        *self.taken.entry(source).or_default() += grid.len() + batch.deleted.len();
        progress.records += memory.resolver.len() as i64 - before;
        (progress.sequence, progress.position) = (batch.sequence, batch.position);
        progress.loaded |= batch.loaded;
        self.answers.extend(batch.answers);
        self.parked.extend(batch.rejected.into_iter().map(|row| Parked {
            source: batch.source.clone(),
            stage: Stage::Read,
            key: row.key,
            reason: row.reason,
            remedy: row.remedy,
            raw: row.raw,
        }));
    }

    /// Deletes a record whose row is still there.
    pub fn erase(&mut self, memory: &mut Memory, source: usize, key: &str) {
        self.staged.remove(memory, source, key);
        if memory.settings.sources.get(source).is_some_and(|source| source.has_link_table()) {
            self.staged.unlinked.push((source, key.to_owned()));
        }
        if let Some(progress) = self.progress.get_mut(&memory.sources[source]) {
            progress.records -= 1;
        }
    }

    fn park_message(&mut self, delivery: Delivery, reason: &str, remedy: &str) {
        self.parked.push(Parked {
            source: sender(&delivery).to_owned(),
            stage: Stage::Message,
            key: String::new(),
            reason: reason.to_owned(),
            remedy: remedy.to_owned(),
            raw: delivery.body.into(),
        });
    }
}

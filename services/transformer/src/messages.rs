//! Gathers a commit's golden events and back-references into numbered messages.

use onefold_model::{GoldenId, limits};
use onefold_proto::{BackrefBatch, Creation, GoldenBatch, GoldenRecord, Link, Message, Retirement, RowWrite};
use onefold_store::{Delta, Envelope};

use crate::settings::Settings;

const BACKREFS_PER_MESSAGE: usize = 10_000;

/// Several rows that are each within their limit can give one record more than this.
const RECORD_BYTES: usize = limits::MESSAGE_BYTES - 4 * limits::BATCH_BYTES;

/// What an item adds to a message beside its text.
const OVERHEAD: usize = 16;

pub struct Numbering {
    last: i64,
    /// For each source, the number of its last batch of back-references.
    last_of_source: Vec<i64>,
}

impl Numbering {
    pub fn new(last: i64, sources: usize) -> Self {
        Self { last, last_of_source: vec![0; sources] }
    }

    fn next(&mut self) -> i64 {
        self.last += 1;
        self.last
    }
}

pub struct Messages<'a> {
    settings: &'a Settings,
    numbering: &'a mut Numbering,
    events: GoldenBatch,
    event_bytes: usize,
    /// For each of the config's sources, with its size in bytes.
    backrefs: Vec<(BackrefBatch, usize)>,
}

impl<'a> Messages<'a> {
    pub fn new(settings: &'a Settings, numbering: &'a mut Numbering) -> Self {
        let backrefs = vec![Default::default(); settings.sources.len()];
        Self { settings, numbering, events: GoldenBatch::default(), event_bytes: 0, backrefs }
    }

    pub fn record(&mut self, id: GoldenId, version: i64, values: impl Iterator<Item = String>) {
        if self.settings.sends_events {
            let values: Vec<String> = values.collect();
            let bytes: usize = values.iter().map(|value| 2 + value.len()).sum();
            let too_large = bytes > RECORD_BYTES;
            let (values, bytes) = if too_large { (Vec::new(), 0) } else { (values, bytes) };
            // JSON repeats the names in every record.
            let names = self.settings.field_names.iter().take_while(|_| self.settings.json_events);
            self.event_bytes += OVERHEAD + bytes + names.map(String::len).sum::<usize>();
            self.events.records.push(GoldenRecord { id, version, values, too_large });
        }
    }

    pub fn link(&mut self, source: &str, key: &str, id: Option<GoldenId>) {
        if self.settings.sends_events {
            self.event_bytes += OVERHEAD + source.len() + key.len();
            self.events.links.push(Link {
                source: source.to_owned(),
                key: key.to_owned(),
                id: id.unwrap_or(0),
            });
        }
    }

    pub fn retirement(&mut self, id: GoldenId, into: Option<GoldenId>) {
        if self.settings.sends_events {
            self.event_bytes += OVERHEAD;
            self.events.retirements.push(Retirement { id, merged_into: into.unwrap_or(0) });
        }
    }

    pub fn erasure(&mut self, ids: &[GoldenId]) {
        if self.settings.sends_events {
            self.event_bytes += OVERHEAD * ids.len();
            self.events.erased.extend(ids);
        }
    }

    pub fn backref(&mut self, source: usize, key: &str, id: GoldenId) {
        if self.settings.sources.get(source).is_some_and(|source| source.takes_backrefs()) {
            let (batch, bytes) = &mut self.backrefs[source];
            batch.keys.push(key.to_owned());
            batch.ids.push(id);
            *bytes += OVERHEAD + key.len();
        }
    }

    pub fn write(&mut self, source: usize, write: RowWrite) {
        let (batch, bytes) = &mut self.backrefs[source];
        *bytes += OVERHEAD + write.encoded_len();
        batch.writes.push(write);
    }

    pub fn create(&mut self, source: usize, creation: Creation) {
        let (batch, bytes) = &mut self.backrefs[source];
        *bytes += OVERHEAD + creation.encoded_len();
        batch.creations.push(creation);
    }

    /// Moves the messages that are full into the delta, or at the commit's end all of them.
    pub fn close(&mut self, delta: &mut Delta, is_end: bool) {
        let is_due = |bytes: usize| bytes >= if is_end { 1 } else { limits::BATCH_BYTES };
        for (source, (batch, bytes)) in self.backrefs.iter_mut().enumerate() {
            if is_due(*bytes) || batch.ids.len() >= BACKREFS_PER_MESSAGE {
                let sequence = self.numbering.next();
                let previous = std::mem::replace(&mut self.numbering.last_of_source[source], sequence);
                let batch = BackrefBatch { sequence, previous, ..std::mem::take(batch) };
                let source = Some(self.settings.sources[source].name.clone());
                delta.enqueue(Envelope {
                    sequence,
                    source,
                    items: batch.ids.len() + batch.writes.len() + batch.creations.len(),
                    body: batch.encode_to_vec().into(),
                });
                *bytes = 0;
            }
        }
        if is_due(self.event_bytes) {
            let batch = GoldenBatch {
                entity: self.settings.entity.name.clone(),
                sequence: self.numbering.next(),
                committed_at: delta.at(),
                fields: self.settings.field_names.clone(),
                ..std::mem::take(&mut self.events)
            };
            let items =
                batch.records.len() + batch.links.len() + batch.retirements.len() + batch.erased.len();
            delta.enqueue(Envelope {
                sequence: batch.sequence,
                source: None,
                items,
                body: batch.encode_to_vec().into(),
            });
            self.event_bytes = 0;
        }
    }
}

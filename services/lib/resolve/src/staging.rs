//! What has changed since the last resolve.

use foldhash::HashMap;

use crate::corpus::Corpus;
use crate::profile::Profile;
use crate::storage::{RecordId, Slab, ValueId};

/// Records whose profiles are behind their values.
#[derive(Default)]
pub(crate) struct Staged {
    records: Vec<RecordId>,
    flags: Vec<bool>,
}

impl Staged {
    pub fn insert(&mut self, record: RecordId) {
        if self.flags.len() <= record.index() {
            self.flags.resize(record.index() + 1, false);
        }
        if !std::mem::replace(&mut self.flags[record.index()], true) {
            self.records.push(record);
        }
    }

    pub fn contains(&self, record: RecordId) -> bool {
        self.flags.get(record.index()) == Some(&true)
    }

    pub fn records(&self) -> &[RecordId] {
        &self.records
    }

    pub fn take(&mut self) -> Vec<RecordId> {
        self.records.iter().for_each(|record| self.flags[record.index()] = false);
        std::mem::take(&mut self.records)
    }
}

/// Linked records that were edited or removed, as they were when last resolved.
#[derive(Default)]
pub(crate) struct Edits {
    records: Vec<RecordId>,
    positions: HashMap<RecordId, u32>,
    cells: Vec<ValueId>,
    times: Slab,
    profiles: Slab,
}

impl Edits {
    /// Call before the record changes.
    pub fn remember(&mut self, corpus: &Corpus, record: RecordId) {
        self.positions.entry(record).or_insert_with(|| {
            let position = self.records.len() as u32;
            self.records.push(record);
            self.cells.extend_from_slice(corpus.records.cells(record));
            self.times.set(position, &[corpus.records.packed_times(record)]);
            self.profiles.set(position, &[corpus.profile(record).0]);
            position
        });
    }

    pub fn restamp(&mut self, corpus: &Corpus) {
        self.profiles.rewrite(|profile| corpus.scorer.stamp(&corpus.schema, profile));
    }

    pub fn records(&self) -> &[RecordId] {
        &self.records
    }

    pub fn contains(&self, record: RecordId) -> bool {
        self.positions.contains_key(&record)
    }

    pub fn cells_before(&self, record: RecordId) -> &[ValueId] {
        let fields = self.cells.len() / self.records.len();
        &self.cells[self.positions[&record] as usize * fields..][..fields]
    }

    pub fn times_before(&self, record: RecordId) -> &[u8] {
        self.times.get(self.positions[&record])
    }

    pub fn profile_before(&self, record: RecordId) -> Profile<'_> {
        Profile(self.profiles.get(self.positions[&record]))
    }
}

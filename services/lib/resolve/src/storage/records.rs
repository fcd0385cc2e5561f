//! The table of records: keys, values and change times.

use std::cmp::Ordering;

use onefold_model::{Field, Micros, limits};
use rayon::prelude::*;
use smallvec::SmallVec;

use super::column::Column;
use super::interner::{Interner, LAST_TAG};
use super::{Cleaners, Slab, ValueId, ValueView};
use crate::parallel::{grain, warm};

/// Names a record in memory only. It may be reused once the record is removed and resolved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId(pub(crate) u32);

impl RecordId {
    /// The blocking index packs a record beside its key in 64 bits.
    pub(crate) const BITS: u32 = 28;

    /// A small number that no other held record has, for indexing arrays.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Free,
    Live,
    /// Removed, but kept until the next resolve, since its key may come back.
    Removed,
    Ghost,
}

/// Stands in for the source in a ghost's key.
const GHOST_TAG: u16 = LAST_TAG;
const UNKNOWN_TIME: Micros = Micros::MIN;
const _: () = assert!(limits::FIELDS <= 256, "a byte must be able to choose among a record's times");

/// Some rows' values, looked up together. They last until the next resolve.
pub struct Interned {
    /// Field by field.
    ids: Vec<ValueId>,
    rows: usize,
}

impl Interned {
    pub(crate) fn row(&self, row: usize) -> SmallVec<[ValueId; 16]> {
        self.ids[row..].iter().step_by(self.rows).copied().collect()
    }
}

pub(crate) struct Records {
    pub cleaners: Cleaners,
    columns: Vec<Column>,
    /// A record's id is that of its source and key.
    keys: Interner,
    states: Vec<State>,
    cells: Vec<ValueId>,
    /// Nothing, one time for all fields, or the distinct times and then a byte for each field to say which is its own.
    times: Slab,
    /// Of each record's profile.
    digests: Vec<u64>,
    live: usize,
}

impl Records {
    pub fn new(fields: &[Field], cleaners: Cleaners) -> Self {
        let columns = fields.iter().map(|field| Column::new(field.kind)).collect();
        let (keys, states, cells, times, digests, live) = Default::default();
        Self { cleaners, columns, keys, states, cells, times, digests, live }
    }

    pub fn live(&self) -> usize {
        self.live
    }

    /// Above every record's index.
    pub fn bound(&self) -> usize {
        self.states.len()
    }

    pub fn in_state(&self, state: State) -> impl Iterator<Item = RecordId> {
        (0..self.bound() as u32).map(RecordId).filter(move |&record| self.state(record) == state)
    }

    pub fn state(&self, record: RecordId) -> State {
        self.states[record.index()]
    }

    pub fn is_live(&self, record: RecordId) -> bool {
        self.state(record) == State::Live
    }

    pub fn set_state(&mut self, record: RecordId, state: State) {
        self.live -= usize::from(self.is_live(record));
        self.states[record.index()] = state;
        self.live += usize::from(state == State::Live);
    }

    pub fn find(&self, source: usize, key: &str) -> Option<RecordId> {
        self.keys
            .find(self.keys.query(source as u16, key))
            .map(RecordId)
            .filter(|&record| self.is_live(record))
    }

    pub fn warm_key(&self, source: usize, key: &str) {
        self.keys.query(source as u16, key);
    }

    /// The row for this key. A new one is `State::Free` and all null.
    pub fn row(&mut self, source: usize, key: &str) -> RecordId {
        let record = RecordId(self.keys.intern(self.keys.query(source as u16, key)).0);
        if record.index() == self.bound() {
            assert!(record.0 < 1 << RecordId::BITS, "one entity type holds at most 268 million records");
            self.states.push(State::Free);
            self.digests.push(0);
            self.cells.resize(self.cells.len() + self.columns.len(), ValueId::NULL);
        }
        record
    }

    pub fn ghost_row(&mut self, number: i64) -> RecordId {
        let record = self.row(GHOST_TAG.into(), &compact_str::format_compact!("{number}"));
        self.set_state(record, State::Ghost);
        record
    }

    pub fn free(&mut self, record: RecordId) {
        (0..self.columns.len()).for_each(|field| self.replace(record, field, ValueId::NULL));
        self.set_state(record, State::Free);
        self.times.clear(record.0);
        self.keys.remove(record.0);
    }

    pub fn source(&self, record: RecordId) -> usize {
        self.keys.bytes(record.0).0.into()
    }

    pub fn key(&self, record: RecordId) -> &str {
        self.keys.get(record.0).1
    }

    /// By source, then by key, with numeric keys in numeric order.
    pub fn order(&self, record: RecordId) -> (u16, usize, &[u8]) {
        let (source, key) = self.keys.bytes(record.0);
        (source, key.len(), key)
    }

    /// Sorts by `order`.
    pub fn sort(&self, records: &mut [RecordId]) {
        if records.is_sorted_by_key(|&record| self.order(record)) {
            return;
        }
        // Most comparisons end within a key's first bytes, which are kept at hand.
        let head = |&record: &RecordId| {
            let (source, len, key) = self.order(record);
            let mut head = [0; 8];
            head[..len.min(8)].copy_from_slice(&key[..len.min(8)]);
            ((source, len as u32, u64::from_be_bytes(head)), record)
        };
        let mut heads: Vec<_> = records.iter().map(head).collect();
        heads.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| self.order(a.1).cmp(&self.order(b.1))));
        records.iter_mut().zip(heads).for_each(|(record, head)| *record = head.1);
    }

    pub fn digest(&self, record: RecordId) -> u64 {
        self.digests[record.index()]
    }

    pub fn set_digest(&mut self, record: RecordId, digest: u64) {
        self.digests[record.index()] = digest;
    }

    /// A random order that follows what the records say. Source and key settle it only between records
    /// that say the same, so the same rows under other keys give the same clusters.
    pub fn by_lot(&self, a: RecordId, b: RecordId) -> Ordering {
        self.digest(a).cmp(&self.digest(b)).then_with(|| self.order(a).cmp(&self.order(b)))
    }

    pub fn cells(&self, record: RecordId) -> &[ValueId] {
        &self.cells[record.index() * self.columns.len()..][..self.columns.len()]
    }

    pub fn raw(&self, record: RecordId, field: usize) -> Option<&str> {
        self.columns[field].raw(self.cells(record)[field])
    }

    pub fn cleaned(&self, record: RecordId, field: usize) -> Option<ValueView<'_>> {
        self.columns[field].cleaned(self.cells(record)[field])
    }

    /// `cell` gives a row's value in a field, with the row's source.
    pub fn intern<'a>(
        &mut self,
        rows: usize,
        cell: impl Fn(usize, usize) -> Option<(usize, &'a str)> + Sync,
    ) -> Interned {
        let (mut ids, cleaners) = (vec![ValueId::NULL; rows * self.columns.len()], &self.cleaners);
        let columns = self.columns.par_iter_mut().zip(ids.par_chunks_mut(rows.max(1))).enumerate();
        columns.with_min_len(grain(rows / 8)).with_max_len(1).for_each(|(field, (column, ids))| {
            column.intern(ids, |row| cell(row, field).map(|(source, text)| (cleaners.tag(source), text)));
        });
        Interned { ids, rows }
    }

    pub fn restore_values(&mut self, record: RecordId, source: usize, values: &[Option<String>]) {
        let values = self.intern(1, |_, field| Some((source, values.get(field)?.as_deref()?)));
        self.copy_cells(record, &values.row(0));
    }

    /// Starts to bring a few records' keys and values into the cache. Each pass needs what the one before fetched.
    pub fn warm(&self, records: &[RecordId]) {
        let values = |&record: &RecordId| self.columns.iter().zip(self.cells(record));
        for &record in records {
            warm(self.cells(record).first());
            self.keys.locate(record.0);
        }
        records.iter().flat_map(values).for_each(|(column, &value)| column.locate(value));
        records.iter().for_each(|record| self.keys.warm_entry(record.0));
        records.iter().flat_map(values).for_each(|(column, &value)| column.warm(value));
    }

    /// Gives the record values that were interned or held since the last `sweep`.
    pub fn copy_cells(&mut self, record: RecordId, cells: &[ValueId]) {
        for (field, &value) in cells.iter().enumerate() {
            if self.cells(record)[field] != value {
                self.columns[field].retain(value);
                self.replace(record, field, value);
            }
        }
    }

    fn replace(&mut self, record: RecordId, field: usize, value: ValueId) {
        let cell = &mut self.cells[record.index() * self.columns.len() + field];
        self.columns[field].release(std::mem::replace(cell, value));
    }

    pub fn changed_at(&self, record: RecordId, field: usize) -> Option<Micros> {
        let packed = self.times.get(record.0);
        let is_shared = packed.len() <= size_of::<Micros>();
        let choice = if is_shared { 0 } else { packed[packed.len() - self.columns.len() + field] };
        let time = Micros::from_le_bytes(*packed.as_chunks().0.get(usize::from(choice))?);
        (time != UNKNOWN_TIME).then_some(time)
    }

    /// All of the record's change times, in a form that only `copy_times` reads.
    pub fn packed_times(&self, record: RecordId) -> &[u8] {
        self.times.get(record.0)
    }

    pub fn copy_times(&mut self, record: RecordId, packed: &[u8]) {
        self.times.set(record.0, &[packed]);
    }

    /// Gives the record the other's change time for each value that they share. Says whether any time moved.
    pub fn date_from(&mut self, record: RecordId, other: RecordId) -> bool {
        let fields = 0..self.columns.len();
        let is_shared = |field: usize| self.cells(record)[field] == self.cells(other)[field];
        let time = |field| self.changed_at(if is_shared(field) { other } else { record }, field);
        let times: SmallVec<[_; 16]> = fields.clone().map(time).collect();
        let moves = fields.into_iter().any(|field| times[field] != self.changed_at(record, field));
        self.set_times(record, &times);
        moves
    }

    /// `times` has one entry for each field, or one for all.
    pub fn set_times(&mut self, record: RecordId, times: &[Option<Micros>]) {
        let (mut distinct, mut choices) = (SmallVec::<[[u8; 8]; 16]>::new(), SmallVec::<[u8; 16]>::new());
        for time in times.iter().map(|time| time.unwrap_or(UNKNOWN_TIME).to_le_bytes()) {
            let known = distinct.iter().position(|&known| known == time);
            choices.push(known.unwrap_or(distinct.len()) as u8);
            distinct.extend(known.is_none().then_some(time));
        }
        match distinct[..] {
            [only] if only == UNKNOWN_TIME.to_le_bytes() => self.times.clear(record.0),
            [only] => self.times.set(record.0, &[&only]),
            _ => self.times.set(record.0, &[distinct.as_flattened(), &choices]),
        }
    }

    pub fn clean(&mut self) {
        self.columns.iter_mut().for_each(|column| column.clean(&self.cleaners));
    }

    /// Forgets the values that no record holds.
    pub fn sweep(&mut self) {
        self.columns.iter_mut().for_each(Column::sweep);
    }
}

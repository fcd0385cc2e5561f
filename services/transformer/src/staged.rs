//! Tells the resolver of rows and deletes, and remembers what the commit must write for them.

use foldhash::HashMap;
use onefold_model::{GoldenId, Grid, Micros};
use onefold_proto::{ChangeBatch, Rows};
use onefold_resolve::{Interned, RecordId};

use crate::memory::Memory;

/// A stamp this far ahead may only be in another time zone. One further ahead is a placeholder.
const CLOCK_SKEW: i64 = 26 * 3600 * 1_000_000;

/// What the resolver has been told since the last commit.
#[derive(Default)]
pub struct Staged {
    /// Records whose values changed, and whether each is new.
    pub written: HashMap<RecordId, bool>,
    /// Keys that were deleted, though some may have come back.
    pub removed: Vec<(usize, String)>,
    /// Keys that have no row, and may have an entry in a side table.
    pub unlinked: Vec<(usize, String)>,
    /// The ids that rows were seen to hold.
    pub backrefs: HashMap<RecordId, GoldenId>,
    /// Golden records that a repair found wrong. They go, unless records are linked to them.
    pub doubtful: Vec<GoldenId>,
    pub erased: Vec<GoldenId>,
}

impl Staged {
    pub fn add(&mut self, memory: &mut Memory, source: usize, batch: &ChangeBatch, rows: &Rows, grid: &Grid) {
        let settings = memory.settings.clone();
        memory.resolver.warm_keys(batch.backref_keys.iter().map(|key| (source, key.as_str())));
        for (key, &id) in batch.backref_keys.iter().zip(&batch.backref_ids) {
            self.backrefs.extend(memory.resolver.find(source, key).map(|record| (record, id)));
        }
        let (columns, mut values) = (settings.columns_in(&rows.fields), Vec::new());
        let cell = |row, field: usize| grid.get(row, 1 + columns[field]?);
        let interned = memory.resolver.intern(grid.len(), |row, field| Some((source, cell(row, field)?)));
        memory.resolver.warm_keys((0..grid.len()).map(|row| (source, grid.text(row, 0))));
        for row in 0..grid.len() {
            let key = grid.text(row, 0);
            // A stamp from the future would win for ever. An edit is dated by when it was seen, since
            // not every application stamps what it changes.
            let stamp = rows.stamps.get(row).copied().filter(|&stamp| stamp != 0);
            let at = match stamp {
                _ if batch.first_load => stamp.filter(|&stamp| stamp <= batch.seen_at + CLOCK_SKEW),
                Some(stamp) if memory.resolver.find(source, key).is_none() => Some(stamp.min(batch.seen_at)),
                _ => Some(batch.seen_at),
            };
            let (at, held) =
                (at.map(|at| at.min(batch.seen_at)), rows.backrefs.get(row).copied().unwrap_or(0));
            let record = if memory.journal.concerns(source) {
                values.clear();
                values.extend((0..columns.len()).map(|field| cell(row, field)));
                let created =
                    memory.journal.recognise(&settings, &mut memory.resolver, (source, key), &values, held);
                self.written.extend(created.map(|record| (record, true)));
                self.put_row(memory, (source, key), (&values, held), at, !batch.first_load)
            } else {
                let is_erased = memory.keeps_out(source, key, |field| cell(row, field));
                (!is_erased).then(|| self.put_interned(memory, source, key, (&interned, row), at))
            };
            if let Some((record, &id)) = record.zip(rows.backrefs.get(row)).filter(|_| memory.is_resolved) {
                self.backrefs.insert(record, id);
            }
        }
        if settings.sources[source].has_link_table() {
            self.unlinked.extend(batch.deleted.iter().map(|key| (source, key.clone())));
        }
        batch.deleted.iter().for_each(|key| self.remove(memory, source, key));
    }

    /// Leaves out whatever Onefold has written into the row.
    fn put_row(
        &mut self,
        memory: &mut Memory,
        (source, key): (usize, &str),
        (row, held): (&[Option<&str>], GoldenId),
        at: Option<Micros>,
        is_fresh: bool,
    ) -> Option<RecordId> {
        let Some(reading) = memory.journal.read(&memory.settings, &memory.resolver, (source, key), row, held)
        else {
            return self.put(memory, source, key, row, at);
        };
        let values: Vec<Option<&str>> = reading.values.iter().map(Option::as_deref).collect();
        if is_fresh && !reading.reasserted.is_empty() {
            // A change time moves only with its value.
            let mut blanked = values.clone();
            reading.reasserted.iter().for_each(|&field| blanked[field] = None);
            self.put(memory, source, key, &blanked, at);
        }
        let record = self.put(memory, source, key, &values, at)?;
        if reading.has_changed {
            self.written.entry(record).or_insert(false);
        }
        memory.journal.note(record, reading, is_fresh);
        Some(record)
    }

    /// `None` for an erased party's row.
    pub fn put(
        &mut self,
        memory: &mut Memory,
        source: usize,
        key: &str,
        values: &[Option<&str>],
        at: Option<Micros>,
    ) -> Option<RecordId> {
        if memory.keeps_out(source, key, |field| values[field]) {
            return None;
        }
        let values = memory.resolver.intern(1, |_, field| Some((source, values[field]?)));
        Some(self.put_interned(memory, source, key, (&values, 0), at))
    }

    fn put_interned(
        &mut self,
        memory: &mut Memory,
        source: usize,
        key: &str,
        values: (&Interned, usize),
        at: Option<Micros>,
    ) -> RecordId {
        let before = memory.resolver.len();
        let (record, has_changed) = memory.resolver.put_interned(source, key, values, at);
        let is_new = memory.resolver.len() > before;
        if has_changed || is_new {
            self.written.entry(record).or_insert(is_new);
        }
        record
    }

    pub fn remove(&mut self, memory: &mut Memory, source: usize, key: &str) {
        if let Some(digest) = memory.suppressed.find(&memory.sources[source], key) {
            memory.suppressed.note_gone(digest);
        }
        if let Some(record) = memory.resolver.find(source, key) {
            memory.journal.remove(&memory.settings, &memory.resolver, record);
            self.written.remove(&record);
            self.backrefs.remove(&record);
            memory.resolver.remove(source, key);
            self.removed.push((source, key.to_owned()));
        }
    }
}

//! The last values of departed records, by which a party that returns finds its id again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use onefold_model::{GoldenId, Micros};
use smallvec::SmallVec;

use super::Link;
use crate::block::{Index, Move};
use crate::corpus::Corpus;
use crate::model::weight::{CERTAIN, Weight};
use crate::parallel::gather;
use crate::schema::Schema;
use crate::storage::RecordId;

/// A departed party's last values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ghost {
    /// Unique among the ghosts held. Even for a deleted record, and odd for an overwritten one.
    pub number: i64,
    pub source: usize,
    pub link: Link,
    pub values: Vec<Option<String>>,
    pub changed_at: Vec<Option<Micros>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    Deleted = 0,
    /// The key lives on, for another party.
    Overwritten = 1,
}

/// The oldest ghosts of deleted records go only beyond this many, or beyond the number of live records.
const DELETED_KEPT: usize = 10_000_000;
/// The same for overwritten records, which endless edits make without end.
const OVERWRITTEN_KEPT: usize = 10_000;

struct Held {
    number: i64,
    source: usize,
    link: Link,
}

pub(crate) struct Ghosts {
    held: HashMap<RecordId, Held>,
    /// By `Departure`.
    by_number: [BTreeMap<i64, RecordId>; 2],
    /// Apart from the live records', whose blocks must not feel them.
    index: Index,
    unindexed: Vec<RecordId>,
}

impl Ghosts {
    pub fn new(schema: &Schema) -> Self {
        let (held, by_number, unindexed) = Default::default();
        Self { held, by_number, index: Index::new(schema), unindexed }
    }

    pub fn next_number(&self, departure: Departure) -> i64 {
        let last = self.by_number.iter().filter_map(|ghosts| ghosts.keys().next_back()).max();
        (last.unwrap_or(&0) | 1) + 1 + departure as i64
    }

    /// Holds a ghost's row, whose values are set. It can be found after the next `index`.
    pub fn hold(&mut self, row: RecordId, number: i64, source: usize, link: Link) {
        self.by_number[(number & 1) as usize].insert(number, row);
        self.held.insert(row, Held { number, source, link });
        self.unindexed.push(row);
    }

    pub fn source(&self, row: RecordId) -> usize {
        self.held[&row].source
    }

    pub fn link(&self, row: RecordId) -> &Link {
        &self.held[&row].link
    }

    /// Those that have had any of these ids.
    pub fn having(&self, ids: &[GoldenId]) -> impl Iterator<Item = RecordId> {
        let has_had = |link: &Link| ids.contains(&link.id) || link.former.iter().any(|id| ids.contains(id));
        self.held.iter().filter(move |(_, held)| has_had(&held.link)).map(|(&row, _)| row)
    }

    pub fn export(&self, corpus: &Corpus, row: RecordId) -> Ghost {
        let Held { number, source, link } = &self.held[&row];
        let fields = 0..corpus.records.cells(row).len();
        let changed_at = fields.clone().map(|field| corpus.records.changed_at(row, field)).collect();
        let values = fields.map(|field| corpus.records.raw(row, field).map(str::to_owned)).collect();
        Ghost { number: *number, source: *source, link: link.clone(), values, changed_at }
    }

    pub fn index(&mut self, corpus: &mut Corpus) {
        let fresh = std::mem::take(&mut self.unindexed);
        let mut bytes = Vec::new();
        for &row in &fresh {
            bytes.clear();
            let digest = corpus.build_profile(row, self.held[&row].source, &mut bytes);
            corpus.records.set_digest(row, digest);
            corpus.profiles.set(row.0, &[&bytes]);
        }
        let moves: Vec<Move> =
            fresh.iter().map(|&record| Move { record, from: &[], to: corpus.profile(record).0 }).collect();
        self.index.narrow(corpus.breadth());
        self.index.update(&corpus.schema, &corpus.records, &moves);
        if !self.held.is_empty() {
            self.index.widen(corpus.breadth(), corpus.parts(), || self.held.keys().copied().collect());
        }
    }

    /// Pairs arrivals, which come in the order of source and key, with the ghosts that they match best.
    pub fn recognise(
        &self,
        corpus: &Corpus,
        arrivals: &[RecordId],
        threshold: Weight,
    ) -> HashMap<RecordId, RecordId> {
        if self.held.is_empty() {
            return HashMap::default();
        }
        let matches = gather(arrivals, |&arrival, matches| {
            let (profile, source) = (corpus.profile(arrival), corpus.records.source(arrival));
            let mut rows = SmallVec::<[RecordId; 16]>::new();
            self.index.mates(corpus.breadth(), &corpus.schema, profile, None, |row| rows.push(row));
            rows.sort_unstable();
            rows.dedup();
            let start = matches.len();
            for row in rows {
                let Held { number, source: origin, .. } = self.held[&row];
                // A reloaded row is the same party, even if it says too little to match itself.
                let reloaded = origin == source && corpus.profile(row).0 == profile.0;
                let weight = if reloaded { CERTAIN + 1 } else { corpus.score(profile, corpus.profile(row)) };
                matches.extend((weight >= threshold).then_some((
                    arrival,
                    (weight, origin == source, Reverse(number)),
                    row,
                )));
            }
            matches[start..].sort_unstable_by_key(|&(_, merit, _)| Reverse(merit));
        });
        let mut taken = HashSet::default();
        let choose = |options: &[(RecordId, _, RecordId)]| {
            let &(arrival, _, row) =
                options.iter().find(|option| taken.insert(option.2)).unwrap_or(&options[0]);
            (arrival, row)
        };
        matches.chunk_by(|a, b| a.0 == b.0).map(choose).collect()
    }

    /// Drops these ghosts, and the oldest of those beyond the limits. Gives each one's row and number.
    pub fn drop(
        &mut self,
        corpus: &mut Corpus,
        rows: impl Iterator<Item = RecordId>,
    ) -> Vec<(RecordId, i64)> {
        let mut dropped = Vec::new();
        for row in rows {
            if let Some(Held { number, .. }) = self.held.remove(&row) {
                self.by_number[(number & 1) as usize].remove(&number);
                dropped.push((row, number));
            }
        }
        for (ghosts, kept) in self.by_number.iter_mut().zip([DELETED_KEPT, OVERWRITTEN_KEPT]) {
            let excess = ghosts.len().saturating_sub(kept.max(corpus.records.live()));
            for (number, row) in std::iter::from_fn(|| ghosts.pop_first()).take(excess) {
                self.held.remove(&row);
                dropped.push((row, number));
            }
        }
        let moves: Vec<Move> = dropped
            .iter()
            .map(|&(record, _)| Move { record, from: corpus.profile(record).0, to: &[] })
            .collect();
        self.index.update(&corpus.schema, &corpus.records, &moves);
        for &(row, _) in &dropped {
            corpus.profiles.clear(row.0);
            corpus.records.free(row);
        }
        dropped
    }
}

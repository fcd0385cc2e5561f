//! The pairs that training looks at. They are chosen by lot, which depends on what the records say.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::block::Pair;
use crate::block::keys::{SMALL_STORE, breadth};
use crate::corpus::Corpus;
use crate::parallel::gather;
use crate::storage::RecordId;

/// In a large store, the records whose blocked pairs stand for everyone's.
const ANCHORS: usize = 12_000;
/// The records that pairs of strangers are drawn from, and whose words are counted.
const DRAWN: usize = 40_000;
const BLOCKED_PAIRS: usize = 80_000;
const RANDOM_PAIRS: usize = 30_000;
const WITHIN_PAIRS: usize = 6_000;

/// A random number for each record, by its index. Records that say the same get different ones.
pub(super) struct Lots(Vec<u64>);

impl Lots {
    pub fn new(corpus: &Corpus, records: &[RecordId]) -> Self {
        let mut sorted = gather(records, |&record, all| all.push((corpus.records.digest(record), record)));
        sorted.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| corpus.records.by_lot(a.1, b.1)));
        let mut lots = vec![0; corpus.records.bound()];
        for alike in sorted.chunk_by(|a, b| a.0 == b.0) {
            for (&(digest, record), copy) in alike.iter().zip(0..) {
                lots[record.index()] = xxh3_64_with_seed(&digest.to_le_bytes(), copy);
            }
        }
        Self(lots)
    }

    /// Up to `DRAWN` records, in the order of their lots.
    pub fn draw(&self, records: &[RecordId]) -> Vec<RecordId> {
        let mut lots: Vec<_> = records.iter().map(|&record| (self.0[record.index()], record)).collect();
        if lots.len() > DRAWN {
            lots.select_nth_unstable(DRAWN);
            lots.truncate(DRAWN);
        }
        lots.par_sort_unstable();
        lots.into_iter().map(|(_, record)| record).collect()
    }

    /// About `BLOCKED_PAIRS` of the pairs at most, and the share of them that those are.
    pub fn thin(&self, pairs: &[Pair]) -> (Vec<Pair>, f64) {
        let share = (BLOCKED_PAIRS as f64 / pairs.len() as f64).min(1.0);
        let kept = gather(pairs, |&pair, kept| {
            let (a, b) = pair.records();
            let lot = self.0[a.index()].wrapping_add(self.0[b.index()]).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            kept.extend((lot as f64 <= share * u64::MAX as f64).then_some(pair));
        });
        (kept, share)
    }
}

/// Blocked pairs, and the share of all blocked pairs that they are.
pub(super) fn blocked(corpus: &Corpus, records: &[RecordId], drawn: &[RecordId]) -> (Vec<Pair>, f64) {
    let anchors = if records.len() <= SMALL_STORE { records } else { &drawn[..ANCHORS] };
    let mut is_anchor = vec![false; corpus.records.bound()];
    anchors.iter().for_each(|anchor| is_anchor[anchor.index()] = true);
    let anchored = |a: RecordId, b: RecordId| is_anchor[a.index()] || is_anchor[b.index()];
    let pairs = corpus.index.pairs(breadth(records.len()), corpus.parts(), anchors, anchored);
    (pairs, 1.0 - (1.0 - anchors.len() as f64 / records.len() as f64).powi(2))
}

pub(super) fn random(drawn: &[RecordId]) -> Vec<Pair> {
    let at_distance = |distance: usize| drawn.iter().zip(&drawn[distance..]).map(|(&a, &b)| Pair::new(a, b));
    (1..drawn.len().min(12)).flat_map(at_distance).take(RANDOM_PAIRS).collect()
}

/// Random pairs among those that agree on the attribute's parents.
pub(super) fn within(corpus: &Corpus, drawn: &[RecordId], attribute: usize) -> Vec<Pair> {
    let attributes = &corpus.schema.attributes;
    if attributes[attribute].parents.is_empty() {
        return Vec::new();
    }
    let key = |&record: &RecordId| {
        let hash = attributes[attribute].parents.iter().try_fold(0, |hash, &parent| {
            let mut texts = attributes[parent].slots.iter().map(|&slot| corpus.profile(record).text(slot));
            Some(xxh3_64_with_seed(texts.find(|text| !text.is_empty())?, hash))
        });
        Some((hash?, record))
    };
    let mut keyed: Vec<(u64, RecordId)> = drawn.iter().filter_map(key).collect();
    keyed.sort_by_key(|&(key, _)| key);
    let pairs: Vec<Pair> = keyed
        .windows(2)
        .filter(|two| two[0].0 == two[1].0)
        .map(|two| Pair::new(two[0].1, two[1].1))
        .collect();
    pairs.iter().copied().step_by(pairs.len().div_ceil(WITHIN_PAIRS).max(1)).collect()
}

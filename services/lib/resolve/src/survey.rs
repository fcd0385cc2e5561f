//! Figures about the whole store, from a sample, so that they cost the same at any size.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use onefold_model::GoldenId;

use crate::clean::Status;
use crate::cluster::cluster;
use crate::model::weight::{BIT, CERTAIN, from_probability};
use crate::resolver::Resolver;
use crate::search::Search;
use crate::storage::RecordId;

/// Up to this many records are all looked at, and of more, about `SAMPLE`.
const ALL_UP_TO: usize = 6_000;
const SAMPLE: usize = 2_000;

/// The histogram's bins: their width, and the lowest and the highest bound, in bits.
const BIN: i32 = 2;
const BINS: (i32, i32) = (-24, 40);

const EXAMPLES: usize = 5;

/// One source's rows. All counts but `rows` are of the sampled ones.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SourceSurvey {
    pub rows: usize,
    pub sampled: usize,
    /// Those that share their id with another row.
    pub linked: usize,
    /// For each field: the valid values, and the invalid ones. The rest are empty or fillers.
    pub fields: Vec<(usize, usize)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct WeightSurvey {
    pub sampled: usize,
    /// By each bin's lower bound in bits: the compared pairs that have one id, and those that have two.
    pub bins: BTreeMap<i32, (usize, usize)>,
    pub trials: Vec<Trial>,
}

/// What another merge threshold would do, scaled to the whole store.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trial {
    /// The change in the number of golden records.
    pub change: f64,
    /// Records whose clusters would grow, and would shrink.
    pub joined: f64,
    pub parted: f64,
    pub merges: BTreeSet<(GoldenId, GoldenId)>,
    pub splits: BTreeSet<GoldenId>,
}

/// Scatters records' positions, so that a sample follows no pattern in the order of loading.
fn is_drawn(record: RecordId, among: usize) -> bool {
    let lot = (record.index() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
    among <= ALL_UP_TO || lot * (among as u64) < (SAMPLE as u64) << 32
}

impl Resolver {
    /// For each source.
    pub fn survey_sources(&self) -> Vec<SourceSurvey> {
        let (records, fields) = (&self.corpus.records, vec![(0, 0); self.entity.fields.len()]);
        let mut surveys = vec![SourceSurvey { fields, ..SourceSurvey::default() }; self.sources.len()];
        let sources: Vec<u16> = self.records().map(|record| records.source(record) as u16).collect();
        sources.iter().for_each(|&source| surveys[usize::from(source)].rows += 1);
        for (record, source) in self.records().zip(sources) {
            let survey = &mut surveys[usize::from(source)];
            if !is_drawn(record, survey.rows) {
                continue;
            }
            survey.sampled += 1;
            survey.linked += usize::from(self.links.id(record).is_some() && !self.links.is_alone(record));
            for (field, (valid, invalid)) in survey.fields.iter_mut().enumerate() {
                match records.cleaned(record, field).map(|value| value.status()) {
                    Some(Status::Valid) => *valid += 1,
                    Some(Status::Invalid(_)) => *invalid += 1,
                    _ => {}
                }
            }
        }
        surveys
    }

    /// With a trial for each of these merge thresholds.
    pub fn survey_weights(&self, thresholds: &[f64]) -> WeightSurvey {
        let sample: Vec<RecordId> = self.records().filter(|&record| is_drawn(record, self.len())).collect();
        let mut bins: BTreeMap<_, _> =
            (BINS.0..=BINS.1).step_by(BIN as usize).map(|bin| (bin, (0, 0))).collect();
        for (pair, weight) in self.corpus.links(&sample, -2 * CERTAIN, |_, _| true) {
            let (a, b) = pair.records();
            let bin = bins.entry((weight.div_euclid(BIN * BIT) * BIN).clamp(BINS.0, BINS.1)).or_default();
            *(if self.links.id(a) == self.links.id(b) { &mut bin.0 } else { &mut bin.1 }) += 1;
        }

        let mut hood =
            Search::default().around(&self.corpus, &self.links, sample.clone(), self.thresholds().2);
        let ids: Vec<GoldenId> =
            hood.records.iter().map(|&record| self.links.id(record).unwrap_or_default()).collect();
        let drawn: HashSet<RecordId> = sample.iter().copied().collect();
        let drawn: Vec<bool> = hood.records.iter().map(|record| drawn.contains(record)).collect();
        let scale = self.len() as f64 / sample.len().max(1) as f64;
        let trial = |&threshold: &f64| {
            let mut leaders = cluster(&self.corpus, &mut hood, from_probability(threshold));
            self.rulings.constrain(&hood, &mut leaders, from_probability(threshold));
            compare(&ids, &leaders, &drawn, scale)
        };
        WeightSurvey { sampled: sample.len(), bins, trials: thresholds.iter().map(trial).collect() }
    }
}

/// A record stands for one part in its cluster's size of a golden record, so large clusters, which a
/// sample meets more often, count no more than small ones.
fn compare(ids: &[GoldenId], leaders: &[u32], drawn: &[bool], scale: f64) -> Trial {
    let (mut before, mut after) = (HashMap::<GoldenId, f64>::default(), vec![0.0; ids.len()]);
    for (&id, &leader) in ids.iter().zip(leaders) {
        *before.entry(id).or_default() += 1.0;
        after[leader as usize] += 1.0;
    }
    let mut trial = Trial::default();
    for (position, (&id, &leader)) in ids.iter().zip(leaders).enumerate() {
        let (old, new, first) = (before[&id], after[leader as usize], ids[leader as usize]);
        if first != id && trial.merges.len() < EXAMPLES {
            trial.merges.insert((first.min(id), first.max(id)));
        }
        if new < old && trial.splits.len() < EXAMPLES {
            trial.splits.insert(id);
        }
        if drawn[position] {
            trial.change += scale * (1.0 / new - 1.0 / old);
            trial.joined += if new > old { scale } else { 0.0 };
            trial.parted += if new < old { scale } else { 0.0 };
        }
    }
    trial
}

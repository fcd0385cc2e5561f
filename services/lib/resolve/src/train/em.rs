//! Expectation-maximisation, held near the priors: each estimate starts with some pairs' worth of them.

use rayon::prelude::*;

use crate::compare::{LEVELS, Level, Pattern};
use crate::model::weight::{Weight, bits, either};
use crate::model::{
    ABSENT, BRANCHES, HOUSEHOLD, KIN, Model, NEIGHBOURS, Scorer, TWINS, Weights, kin_of, priors,
};
use crate::parallel::chunks;
use crate::schema::{Kind, Schema};

const ROUNDS: usize = 14;
/// The first rounds learn only how common one party and households are, so that the later ones start
/// from the right proportions.
const OPENING_ROUNDS: usize = 2;
/// What the priors count for, in pairs.
const PRIOR_SAME: f64 = 40.0;
const PRIOR_KIN: f64 = 200.0;
const PRIOR_STRANGERS: f64 = 1000.0;
/// Even a store with no duplicates must expect some later: this many pairs for each record.
const FEWEST_SAME: f64 = 0.05;
/// However clean the data, a later record may err, this much less often than the priors say, or move.
const RAREST_ERROR: f32 = 1.0 / 50.0;
const FEWEST_MOVES: f32 = 0.03;
/// Kin of each kind that are assumed, unseen, for each pair of one party.
const FEWEST_HOUSEHOLDS: f64 = 0.06;
const FEWEST_BRANCHES: f64 = 0.07;
const FEWEST_NEIGHBOURS: f64 = 0.02;
/// Twins for each other pair in a household: the fewest assumed, and the most believed.
const TWINS_IN_HOUSEHOLDS: (f64, f64) = (0.02, 0.15);

pub(super) struct Sample {
    pub records: usize,
    pub blocked: Vec<Pattern>,
    /// The share of the store's blocked pairs that `blocked` holds.
    pub share: f64,
    pub random: Vec<Pattern>,
    /// For each attribute, random pairs that agree on its parents.
    pub within: Vec<Vec<Pattern>>,
}

/// A sum of probabilities in fixed point, so that the order of its terms does not matter.
#[derive(Clone, Copy, Default)]
struct Sum(u64);

impl Sum {
    const ONE: f64 = (1u64 << 24) as f64;

    fn add(&mut self, chance: f64) {
        self.0 += (chance * Self::ONE) as u64;
    }

    fn get(self) -> f64 {
        self.0 as f64 / Self::ONE
    }
}

/// Expected counts.
struct Tally {
    same: Sum,
    /// Among pairs of one party: those at one address, and all that have addresses.
    addresses: [Sum; 2],
    kin: [Sum; KIN],
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Default)]
struct Row {
    levels: [Sum; LEVELS],
    /// For each kind of kin: the pairs that share the attribute, and all that have it.
    sharing: [[Sum; 2]; KIN],
}

/// The chances that a pair is one party, kin of its two kinds, and strangers.
fn chances(scorer: &Scorer, weights: &Weights, vetoed: bool) -> (f64, [f64; 2], f64) {
    let found = scorer.posterior(weights);
    let others = either(either(0, found.kin[0]), found.kin[1]);
    let total = if vetoed { others } else { either(found.same, others) };
    let chance = |weight: Weight| if total - weight > 1536 { 0.0 } else { bits(weight - total).exp2() };
    (if vetoed { 0.0 } else { chance(found.same) }, found.kin.map(chance), chance(0))
}

impl Tally {
    fn new(attributes: usize) -> Self {
        let (same, addresses, kin) = Default::default();
        Self { same, addresses, kin, rows: vec![Row::default(); attributes] }
    }

    fn sums(&mut self) -> impl Iterator<Item = &mut Sum> {
        let rows =
            self.rows.iter_mut().flat_map(|row| row.levels.iter_mut().chain(row.sharing.as_flattened_mut()));
        rows.chain(&mut self.kin).chain(&mut self.addresses).chain([&mut self.same])
    }

    fn expect(schema: &Schema, scorer: &Scorer, patterns: &[Pattern]) -> Self {
        let empty = || Self::new(schema.attributes.len());
        let of_chunk = |patterns: &[Pattern]| {
            let mut tally = empty();
            patterns.iter().for_each(|pattern| tally.observe(schema, scorer, pattern));
            tally
        };
        chunks(patterns).map(of_chunk).reduce(empty, |mut all, mut more| {
            all.sums().zip(more.sums()).for_each(|(sum, more)| sum.0 += more.0);
            all
        })
    }

    fn observe(&mut self, schema: &Schema, scorer: &Scorer, pattern: &Pattern) {
        let weights = scorer.weights(schema, pattern);
        let (same, kin, _) = chances(scorer, &weights, pattern.vetoed);
        for (class, chance) in
            kin_of(pattern.people).into_iter().zip(kin).filter(|&(_, chance)| chance > 1e-3)
        {
            self.observe_kin(scorer, &weights, class, chance);
        }
        if same > 0.0 {
            self.observe_same(schema, scorer, pattern, &weights, same);
        }
    }

    fn observe_kin(&mut self, scorer: &Scorer, weights: &Weights, class: usize, chance: f64) {
        self.kin[class].add(chance);
        for (attribute, (row, &weight)) in self.rows.iter_mut().zip(&weights.columns).enumerate() {
            if weight != ABSENT {
                row.sharing[class][0].add(chance * scorer.shared(attribute, class).posterior(weight));
                row.sharing[class][1].add(chance);
            }
        }
    }

    /// Another given name or birth date may be an error or a relative, and another address a move or a branch.
    /// Such a disagreement counts by the square of its chance. So unless other evidence shows that the errors
    /// are real, or there are more of them than kin could explain, the doubt goes to kin.
    fn observe_same(
        &mut self,
        schema: &Schema,
        scorer: &Scorer,
        pattern: &Pattern,
        weights: &Weights,
        chance: f64,
    ) {
        self.same.add(chance);
        let mut stayed = 1.0;
        if weights.address() != ABSENT {
            stayed = scorer.same_address.posterior(weights.address());
            let moved = (1.0 - stayed) * if pattern.people { 1.0 } else { chance };
            self.addresses[0].add(chance * stayed);
            self.addresses[1].add(chance * (stayed + moved));
        }
        for (attribute, (definition, row)) in schema.attributes.iter().zip(&mut self.rows).enumerate() {
            let level = pattern.level(attribute);
            let trust = match definition.kind {
                kind if kind.is_address() => stayed,
                Kind::Given | Kind::BirthDate if level >= Level::Loose || level == Level::Lookalike => chance,
                _ => 1.0,
            };
            if let Some(sum) = row.levels.get_mut(level as usize) {
                sum.add(chance * trust);
            }
        }
    }
}

fn blend(count: f64, total: f64, prior: f32, strength: f64) -> f32 {
    ((count + strength * f64::from(prior)) / (total + strength)) as f32
}

pub(super) fn fit(schema: &Schema, sample: &Sample, priors: &Model, model: &mut Model) {
    for round in 0..ROUNDS {
        if [0, OPENING_ROUNDS, ROUNDS / 2].contains(&round) {
            fit_strangers(schema, sample, priors, model);
        }
        let tally = Tally::expect(schema, &Scorer::unlisting(model), &sample.blocked);
        fit_odds(sample, &tally, round >= OPENING_ROUNDS, model);
        if round >= OPENING_ROUNDS {
            fit_agreement(&tally, priors, model);
        }
    }
}

fn fit_odds(sample: &Sample, tally: &Tally, count_twins: bool, model: &mut Model) {
    let (records, same) = (sample.records as f64, tally.same.get() / sample.share);
    let mut kin = tally.kin.map(|sum| sum.get() / sample.share);
    let twins = if count_twins { kin[TWINS].min(TWINS_IN_HOUSEHOLDS.1 * kin[HOUSEHOLD]) } else { 0.0 };
    kin[HOUSEHOLD] = kin[HOUSEHOLD].max(FEWEST_HOUSEHOLDS * same.min(records));
    kin[NEIGHBOURS] = kin[NEIGHBOURS].max(FEWEST_NEIGHBOURS * same.min(records));
    kin[BRANCHES] = kin[BRANCHES].max(FEWEST_BRANCHES * same);
    kin[TWINS] = twins.max(TWINS_IN_HOUSEHOLDS.0 * kin[HOUSEHOLD]);
    // Pairs that are expected but were not seen come with kin, in the priors' proportions.
    let unseen = (FEWEST_SAME * records - same).max(0.0);
    let strangers = records * (records - 1.0) / 2.0 + f64::from(priors::STRANGER_PAIRS);
    model.same.odds = ((same + unseen + f64::from(priors::SAME_PAIRS)) / strangers) as f32;
    for ((class, seen), prior) in model.kin.iter_mut().zip(kin).zip(priors::KIN_PAIRS.map(f64::from)) {
        class.odds = ((seen.max(unseen * prior / f64::from(priors::SAME_PAIRS)) + prior) / strangers) as f32;
    }
}

fn fit_agreement(tally: &Tally, priors: &Model, model: &mut Model) {
    for ((attribute, prior), row) in model.attributes.iter_mut().zip(&priors.attributes).zip(&tally.rows) {
        // Suffixes are too few to learn from, and are written to tell a father from his son.
        if attribute.kind == Kind::Suffix {
            continue;
        }
        let total = row.levels.iter().map(|sum| sum.get()).sum();
        attribute.m = std::array::from_fn(|level| {
            blend(row.levels[level].get(), total, prior.m[level], PRIOR_SAME)
                .max(prior.m[level] * RAREST_ERROR)
        });
        for (class, [sharing, all]) in row.sharing.iter().enumerate() {
            let prior = prior.shared[class];
            let most = match attribute.kind {
                Kind::Family | Kind::Phone | Kind::Email | Kind::Date | Kind::Category | Kind::Text => {
                    prior.sqrt()
                }
                Kind::Given => 2.0 * prior,
                // What defines a kind of kin is not learnt, or they could come to stand for one party.
                _ => continue,
            };
            attribute.shared[class] =
                blend(sharing.get(), all.get(), prior, PRIOR_KIN).clamp(prior / 8.0, most);
        }
    }
    let [stayed, all] = tally.addresses.map(Sum::get);
    model.same.same_address =
        blend(stayed, all, priors.same.same_address, PRIOR_SAME).min(1.0 - FEWEST_MOVES);
}

/// Sets every `u` but that of exact agreement, which counting gives.
fn fit_strangers(schema: &Schema, sample: &Sample, priors: &Model, model: &mut Model) {
    let scorer = Scorer::unlisting(model);
    let count = |patterns: &[Pattern]| {
        let empty = || vec![[Sum::default(); LEVELS]; schema.attributes.len()];
        let of_chunk = |patterns: &[Pattern]| {
            let mut rows = empty();
            for pattern in patterns {
                let (_, _, strangers) = chances(&scorer, &scorer.weights(schema, pattern), pattern.vetoed);
                let sums = rows
                    .iter_mut()
                    .enumerate()
                    .filter_map(|(at, row)| row.get_mut(pattern.level(at) as usize));
                sums.for_each(|sum| sum.add(strangers));
            }
            rows
        };
        chunks(patterns).map(of_chunk).reduce(empty, |mut all, more| {
            all.as_flattened_mut()
                .iter_mut()
                .zip(more.as_flattened())
                .for_each(|(sum, more)| sum.0 += more.0);
            all
        })
    };
    let estimate = |row: &[Sum; LEVELS], prior: &[f32; LEVELS]| -> [f32; LEVELS] {
        let total: f64 = row.iter().map(|sum| sum.get()).sum();
        // A sample this small cannot show that a rare level is rarer than the prior says.
        let floor = |level: usize| prior[level].min(0.5 / total as f32);
        std::array::from_fn(|level| {
            blend(
                row[level].get(),
                total,
                prior[level],
                PRIOR_STRANGERS.min(2.0 / f64::from(prior[level])).max(50.0),
            )
            .max(floor(level))
        })
    };
    let random = count(&sample.random);
    for (at, (attribute, prior)) in model.attributes.iter_mut().zip(&priors.attributes).enumerate() {
        let exact = attribute.u[Level::Exact as usize];
        attribute.u = estimate(&random[at], &prior.u);
        attribute.u[Level::Exact as usize] = exact;
        attribute.u_within = estimate(&count(&sample.within[at])[at], &prior.u_within);
    }
}

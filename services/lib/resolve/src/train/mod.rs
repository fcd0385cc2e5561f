//! Learns a model without labels. The result depends on the records alone, not on their order.

mod counts;
mod em;
mod sample;

use self::counts::Census;
use self::em::Sample;
use self::sample::Lots;
use crate::block::Pair;
use crate::block::keys::{SMALL_STORE, breadth};
use crate::compare::{Pattern, compare};
use crate::corpus::Corpus;
use crate::disjoint::DisjointSets;
use crate::model::weight::{BIT, Weight};
use crate::model::{Model, Scorer, priors};
use crate::parallel::{gather, gather_warm};
use crate::profile::Profile;
use crate::storage::{RecordId, Slab, State};

/// Records that match with these odds count as one party when values are counted.
const SURE: Weight = 6 * BIT;

/// Every live record must be in the index.
pub(crate) fn train(corpus: &Corpus) -> Model {
    let records: Vec<RecordId> = corpus.records.in_state(State::Live).collect();
    let priors = priors::model(&corpus.schema);
    let mut model = Model { trained_on: records.len(), ..priors.clone() };
    if corpus.schema.exact || records.len() < 2 {
        return model;
    }
    // A party with thousands of records must not make its values look common, or swamp the other pairs.
    let mut parties = Parties { corpus, sets: DisjointSets::new(corpus.records.bound()) };
    parties.unite(&priors, &corpus.index.hub_pairs(breadth(records.len())));
    let roots = parties.roots(&records);

    let lots = Lots::new(corpus, &records);
    let drawn = lots.draw(&records);
    let (mut blocked, anchored) = sample::blocked(corpus, &records, &drawn);
    blocked.retain(|pair| roots[pair.records().0.index()] != roots[pair.records().1.index()]);
    let (thinned, kept) = lots.thin(&blocked);
    let within: Vec<_> = (0..priors.attributes.len()).map(|at| sample::within(corpus, &drawn, at)).collect();
    let random = sample::random(&drawn);
    let learn = |model: &mut Model, parties: &[u32]| {
        Census { corpus, records: &records, sample: &drawn, parties }.count(model, &priors);
        let sampled = [&thinned, &random].into_iter().chain(&within).flatten();
        let trial = Trial::new(corpus, model, sampled);
        let sample = Sample {
            records: records.len(),
            blocked: trial.patterns(&thinned),
            share: anchored * kept,
            random: trial.patterns(&random),
            within: within.iter().map(|pairs| trial.patterns(pairs)).collect(),
        };
        em::fit(&corpus.schema, &sample, &priors, model);
    };
    learn(&mut model, &roots);
    // A small store has had all its pairs found, so its values can be counted by party instead of by record.
    if records.len() <= SMALL_STORE {
        parties.unite(&model, &blocked);
        model = Model { trained_on: records.len(), ..priors.clone() };
        learn(&mut model, &parties.roots(&records));
    }
    model
}

/// Copies of some profiles, stamped by a model that is not installed.
struct Trial<'a> {
    corpus: &'a Corpus,
    scorer: Scorer,
    profiles: Slab,
}

impl<'a> Trial<'a> {
    fn new<'p>(corpus: &'a Corpus, model: &Model, pairs: impl Iterator<Item = &'p Pair>) -> Self {
        let (scorer, mut profiles) = (Scorer::new(model), Slab::default());
        let mut wanted = vec![false; corpus.records.bound()];
        pairs
            .flat_map(|pair| <[RecordId; 2]>::from(pair.records()))
            .for_each(|record| wanted[record.index()] = true);
        for record in (0..wanted.len() as u32).map(RecordId).filter(|record| wanted[record.index()]) {
            profiles.set(record.0, &[corpus.profile(record).0]);
        }
        profiles.rewrite(|profile| scorer.stamp(&corpus.schema, profile));
        Self { corpus, scorer, profiles }
    }

    fn pattern(&self, pair: Pair) -> Pattern {
        let (a, b) = pair.records();
        compare(&self.corpus.schema, Profile(self.profiles.get(a.0)), Profile(self.profiles.get(b.0)))
    }

    fn patterns(&self, pairs: &[Pair]) -> Vec<Pattern> {
        gather_warm(
            pairs,
            |pair| pair.warm(&self.profiles),
            |&pair, patterns| patterns.push(self.pattern(pair)),
        )
    }
}

/// Records that are surely one party.
struct Parties<'a> {
    corpus: &'a Corpus,
    sets: DisjointSets,
}

impl Parties<'_> {
    fn unite(&mut self, model: &Model, pairs: &[Pair]) {
        let trial = Trial::new(self.corpus, model, pairs.iter());
        let is_sure = |pair| trial.scorer.odds(&self.corpus.schema, &trial.pattern(pair)) >= SURE;
        for (a, b) in gather(pairs, |&pair, sure| sure.extend(is_sure(pair).then(|| pair.records()))) {
            self.sets.unite(a.0, b.0);
        }
    }

    /// For each record, the first of its party by lot.
    fn roots(&mut self, records: &[RecordId]) -> Vec<u32> {
        let roots = self.sets.roots();
        let mut firsts = roots.clone();
        for &record in records.iter().filter(|record| roots[record.index()] != record.0) {
            let first = &mut firsts[roots[record.index()] as usize];
            if self.corpus.records.by_lot(record, RecordId(*first)).is_lt() {
                *first = record.0;
            }
        }
        roots.iter().map(|&root| firsts[root as usize]).collect()
    }
}

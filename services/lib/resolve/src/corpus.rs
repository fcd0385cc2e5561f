//! The records with all that is derived from them under one model: profiles and the blocking index.

use rayon::prelude::*;

use crate::block::keys::breadth;
use crate::block::table::Upheaval;
use crate::block::{Index, Move, Pair};
use crate::model::weight::Weight;
use crate::model::{Model, Scorer, priors};
use crate::parallel::{WAVE, gather_warm, large_chunks, warming};
use crate::profile::{self, Profile};
use crate::schema::Schema;
use crate::storage::{RecordId, Records, Slab, State};

pub(crate) struct Corpus {
    pub schema: Schema,
    pub records: Records,
    /// A record that is not a ghost has a profile exactly while it is in the index.
    pub profiles: Slab,
    pub index: Index,
    pub model: Model,
    pub scorer: Scorer,
}

/// By their positions among `records`. A removed record's profile is empty.
struct Built<'a> {
    records: &'a [RecordId],
    profiles: Slab,
    digests: Vec<u64>,
}

impl Corpus {
    pub fn new(schema: Schema, records: Records) -> Self {
        let model = priors::model(&schema);
        let (index, scorer) = (Index::new(&schema), Scorer::new(&model));
        Self { schema, records, profiles: Slab::default(), index, model, scorer }
    }

    pub fn profile(&self, record: RecordId) -> Profile<'_> {
        Profile(self.profiles.get(record.0))
    }

    pub fn has_profile(&self, record: RecordId) -> bool {
        !self.profile(record).0.is_empty()
    }

    pub fn score(&self, a: Profile, b: Profile) -> Weight {
        self.scorer.score(&self.schema, a, b)
    }

    pub fn breadth(&self) -> usize {
        breadth(self.model.trained_on)
    }

    pub fn parts(&self) -> (&Schema, &Records, &Slab) {
        (&self.schema, &self.records, &self.profiles)
    }

    pub fn set_model(&mut self, model: Model) {
        self.model = model.fitted_to(&self.schema);
        self.scorer = Scorer::new(&self.model);
        self.profiles.rewrite(|profile| self.scorer.stamp(&self.schema, profile));
        self.index.narrow(self.breadth());
    }

    /// Makes sure that the first `breadth` rules have their tables, and counts new blocks over the cap.
    pub fn widen(&mut self, breadth: usize) -> usize {
        let Self { schema, records, profiles, index, .. } = self;
        index.widen(breadth, (schema, records, profiles), || {
            let held = records.in_state(State::Live).chain(records.in_state(State::Removed));
            held.filter(|record| !profiles.get(record.0).is_empty()).collect()
        })
    }

    /// The pairs with an end in `frontier` that `wanted` accepts and that weigh at least `floor`.
    pub fn links(
        &self,
        frontier: &[RecordId],
        floor: Weight,
        wanted: impl Fn(RecordId, RecordId) -> bool + Sync,
    ) -> Vec<(Pair, Weight)> {
        let pairs = self.index.pairs(self.breadth(), self.parts(), frontier, wanted);
        gather_warm(
            &pairs,
            |&pair| pair.warm(&self.profiles),
            |&pair, links| {
                let (a, b) = pair.records();
                let weight = self.score(self.profile(a), self.profile(b));
                links.extend((weight >= floor).then_some((pair, weight)));
            },
        )
    }

    /// Brings these records' profiles and index entries in line with their values.
    pub fn refresh(&mut self, changed: &[RecordId]) -> Upheaval {
        self.records.clean();
        let mut upheaval = Upheaval::default();
        // A wave may pass over the whole index, so there must be few of them.
        let wave = if self.index.is_built() { WAVE.max(changed.len() / 4) } else { WAVE };
        for wave in changed.chunks(wave) {
            let built: Vec<_> = large_chunks(wave).map(|records| self.build_profiles(records)).collect();
            let digests = wave.iter().zip(built.iter().flat_map(|built| &built.digests));
            digests.for_each(|(&record, &digest)| self.records.set_digest(record, digest));
            if self.index.is_built() {
                let moves = built.iter().flat_map(|Built { records, profiles, .. }| {
                    let from = |record: RecordId| self.profiles.get(record.0);
                    (0..).zip(*records).map(move |(at, &record)| Move {
                        record,
                        from: from(record),
                        to: profiles.get(at),
                    })
                });
                let moves: Vec<Move> = moves.filter(|change| change.from != change.to).collect();
                let Upheaval { stirred, capped } = self.index.update(&self.schema, &self.records, &moves);
                upheaval.stirred.extend(stirred);
                upheaval.capped += capped;
            }
            for Built { records, profiles, .. } in built {
                self.profiles.take_over(records.iter().map(|record| record.0), profiles);
            }
        }
        upheaval
    }

    fn build_profiles<'a>(&self, records: &'a [RecordId]) -> Built<'a> {
        let (mut profiles, mut digests) = (Slab::default(), Vec::with_capacity(records.len()));
        let mut bytes = Vec::new();
        for (&record, at) in warming(records, |few| self.records.warm(few)).zip(0..) {
            bytes.clear();
            digests.push(match self.records.is_live(record) {
                true => self.build_unstamped(record, self.records.source(record), &mut bytes),
                false => 0,
            });
            profiles.set(at, &[&bytes]);
        }
        // In a pass of its own, so that the model's lists stay in the cache.
        profiles.rewrite(|profile| self.stamp(profile));
        Built { records, profiles, digests }
    }

    /// Appends the stamped profile of a record whose values are cleaned, and gives its digest.
    pub fn build_profile(&self, record: RecordId, source: usize, out: &mut Vec<u8>) -> u64 {
        let start = out.len();
        let digest = self.build_unstamped(record, source, out);
        self.stamp(&mut out[start..]);
        digest
    }

    fn build_unstamped(&self, record: RecordId, source: usize, out: &mut Vec<u8>) -> u64 {
        let (start, cleaner) = (out.len(), self.records.cleaners.of(source));
        profile::build(&self.schema, cleaner, |field| self.records.cleaned(record, field), out);
        Profile(&out[start..]).digest(&self.schema).unwrap_or_default()
    }

    fn stamp(&self, profile: &mut [u8]) {
        if self.model.trained_on > 0 {
            self.scorer.stamp(&self.schema, profile);
        }
    }
}

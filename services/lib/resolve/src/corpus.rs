//! The records with all that is derived from them under one model: profiles and the blocking index.

use rayon::prelude::*;

use crate::block::keys::breadth;
use crate::block::table::Upheaval;
use crate::block::{Index, Move, Pair};
use crate::model::weight::Weight;
use crate::model::{Model, Scorer, priors};
use crate::parallel::{FEW, WAVE, chunks, gather_warm};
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

/// Profiles end to end. A removed record's is empty.
struct Built {
    bytes: Vec<u8>,
    bounds: Vec<usize>,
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
            let built: Vec<_> = chunks(wave).map(|records| self.build_profiles(records)).collect();
            let fresh = || {
                let profiles = built.iter().flat_map(|Built { bytes, bounds, .. }| {
                    bounds.windows(2).map(|span| &bytes[span[0]..span[1]])
                });
                wave.iter().copied().zip(profiles)
            };
            let digests = wave.iter().zip(built.iter().flat_map(|built| &built.digests));
            digests.for_each(|(&record, &digest)| self.records.set_digest(record, digest));
            if self.index.is_built() {
                let moves =
                    fresh().map(|(record, to)| Move { record, from: self.profiles.get(record.0), to });
                let moves: Vec<Move> = moves.filter(|change| change.from != change.to).collect();
                let Upheaval { stirred, capped } = self.index.update(&self.schema, &self.records, &moves);
                upheaval.stirred.extend(stirred);
                upheaval.capped += capped;
            }
            fresh().for_each(|(record, profile)| self.profiles.set(record.0, &[profile]));
        }
        upheaval
    }

    fn build_profiles(&self, records: &[RecordId]) -> Built {
        let (mut bytes, mut bounds, mut digests) = (Vec::new(), vec![0], Vec::with_capacity(records.len()));
        let mut build = |&record: &RecordId| {
            digests.push(match self.records.is_live(record) {
                true => self.build_profile(record, self.records.source(record), &mut bytes),
                false => 0,
            });
            bounds.push(bytes.len());
        };
        for few in records.chunks(FEW) {
            self.records.warm(few);
            few.iter().for_each(&mut build);
        }
        Built { bytes, bounds, digests }
    }

    /// Appends the stamped profile of a record whose values are cleaned, and gives its digest.
    pub fn build_profile(&self, record: RecordId, source: usize, out: &mut Vec<u8>) -> u64 {
        let start = out.len();
        profile::build(
            &self.schema,
            self.records.cleaners.of(source),
            |field| self.records.cleaned(record, field),
            out,
        );
        if self.model.trained_on > 0 {
            self.scorer.stamp(&self.schema, &mut out[start..]);
        }
        Profile(&out[start..]).digest(&self.schema).unwrap_or_default()
    }
}

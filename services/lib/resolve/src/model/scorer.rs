//! A model compiled to integer weights: from a pattern of agreement to the odds of one party.

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::weight::{BIT, CERTAIN, Mixture, Weight, either, from_ratio};
use super::{AttributeModel, KIN, Model, fingerprint, kin_of, priors};
use crate::compare::{Agreement, LEVELS, Level, Pattern, compare};
use crate::profile::{self, Profile, Rarity, UNLISTED};
use crate::schema::{Kind, Schema};

/// In place of the weight of an attribute that gives no evidence.
pub(crate) const ABSENT: Weight = Weight::MIN;

/// What each of two swapped names costs.
const SWAP: Weight = -3 * BIT / 2;

/// Evidence for one party against strangers.
#[derive(Debug, Clone)]
pub(crate) struct Weights {
    /// One for each attribute, the parts of an address being absent. Then one for the address as a
    /// whole, and one for how well the names suit twins or neighbours.
    pub columns: SmallVec<[Weight; 26]>,
    pub people: bool,
}

impl Weights {
    pub fn address(&self) -> Weight {
        self.columns[self.columns.len() - 2]
    }

    fn named_alike(&self) -> Weight {
        self.columns[self.columns.len() - 1]
    }
}

/// The likelihood of each explanation of a pair, against that of strangers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Likelihoods {
    pub same: Weight,
    /// In the order of `kin_of`.
    pub kin: [Weight; 2],
}

impl Likelihoods {
    pub fn against_fewer_strangers(self, by: Weight) -> Self {
        Self { same: self.same + by, kin: self.kin.map(|kin| kin + by) }
    }

    /// The odds of one party against every other explanation.
    pub fn odds(self) -> Weight {
        self.same - either(either(0, self.kin[0]), self.kin[1])
    }
}

struct AttributeScorer {
    kind: Kind,
    m: [Weight; LEVELS],
    u: [Weight; LEVELS],
    /// What agreeing parents add to `u`. For `Level::Different`, what takes its place.
    within: [Weight; LEVELS],
    /// Each level's chance for kin who are named alike, against `m`.
    named_alike: [Weight; LEVELS],
    shared: [Mixture; KIN],
    unlisted: Weight,
    values: HashMap<u64, Rarity>,
    words: HashMap<u64, Rarity>,
}

impl AttributeScorer {
    fn new(model: &AttributeModel) -> Self {
        let within = |level: usize| match level {
            _ if level == Level::Different as usize => model.u_within[level],
            // The city is already discounted by an equal postcode.
            _ if level == Level::Exact as usize && model.kind == Kind::Postcode => 0.0,
            _ => (model.u_within[level] - model.u[level]).max(0.0),
        };
        Self {
            kind: model.kind,
            m: model.m.map(from_ratio),
            u: model.u.map(from_ratio),
            within: std::array::from_fn(|level| from_ratio(within(level))),
            named_alike: Level::EVIDENCE
                .map(|level| from_ratio(priors::named_alike(model.kind, level) / model.m[level as usize])),
            shared: model.shared.map(Mixture::new),
            unlisted: from_ratio(model.unlisted),
            values: HashMap::default(),
            words: HashMap::default(),
        }
    }

    fn weight(&self, Agreement { level, rarity }: Agreement, parents_agree: bool) -> Weight {
        const EXACT: usize = Level::Exact as usize;
        let at = level as usize;
        if level == Level::Different {
            return (self.m[at] - if parents_agree { self.within[at] } else { self.u[at] }).min(0);
        }
        let frequency = if rarity == UNLISTED { self.unlisted } else { -Weight::from(rarity) * BIT / 4 };
        let against =
            |level: usize, u| self.m[level] - if parents_agree { either(u, self.within[level]) } else { u };
        // Strangers come near a common value more often than near a rare one.
        let commonness = frequency - self.u[EXACT];
        let u = match level {
            Level::Exact => return against(EXACT, frequency),
            Level::Typo | Level::Variant => self.u[at] + commonness,
            Level::Similar | Level::Lookalike => self.u[at] + commonness / 2,
            _ => return against(at, self.u[at]),
        };
        against(at, u).min(against(EXACT, frequency))
    }
}

pub(crate) struct Scorer {
    attributes: Vec<AttributeScorer>,
    same_odds: Weight,
    kin_odds: [Weight; KIN],
    pub same_address: Mixture,
    pub kin_address: [Mixture; KIN],
}

impl Scorer {
    pub fn new(model: &Model) -> Self {
        let mut scorer = Self::unlisting(model);
        for (scorer, model) in scorer.attributes.iter_mut().zip(&model.attributes) {
            scorer.values = model.values.iter().copied().collect();
            scorer.words = model.words.iter().copied().collect();
        }
        scorer
    }

    /// Quick to make, for patterns that are already known. It lists no values, so it cannot `stamp`.
    pub fn unlisting(model: &Model) -> Self {
        Self {
            attributes: model.attributes.iter().map(AttributeScorer::new).collect(),
            same_odds: from_ratio(model.same.odds),
            kin_odds: model.kin.map(|kin| from_ratio(kin.odds)),
            same_address: Mixture::new(model.same.same_address),
            kin_address: model.kin.map(|kin| Mixture::new(kin.same_address)),
        }
    }

    /// Writes this model's rarities into a profile.
    pub fn stamp(&self, schema: &Schema, profile: &mut [u8]) {
        let rarity = |listed: &HashMap<u64, Rarity>, text: &[u8]| match listed.is_empty() {
            true => UNLISTED,
            false => listed.get(&fingerprint(text)).copied().unwrap_or(UNLISTED),
        };
        profile::stamp(
            schema,
            profile,
            |attribute, value| rarity(&self.attributes[attribute].values, value),
            |attribute, word| rarity(&self.attributes[attribute].words, word),
        );
    }

    pub fn shared(&self, attribute: usize, kin: usize) -> Mixture {
        self.attributes[attribute].shared[kin]
    }

    /// The attribute's evidence for one party against strangers.
    pub fn attribute_weight(&self, schema: &Schema, pattern: &Pattern, attribute: usize) -> Weight {
        let (scorer, agreement) = (&self.attributes[attribute], pattern.agreements[attribute]);
        if agreement.level == Level::Missing {
            return ABSENT;
        }
        let swapped = pattern.swapped && matches!(scorer.kind, Kind::Given | Kind::Family);
        let weight = scorer.weight(agreement, pattern.parents_agree(schema, attribute));
        if swapped && weight > 0 { (weight + SWAP).max(0) } else { weight }
    }

    pub fn weights(&self, schema: &Schema, pattern: &Pattern) -> Weights {
        let count = self.attributes.len();
        let mut columns: SmallVec<_> = smallvec![ABSENT; count + 2];
        for (attribute, scorer) in self.attributes.iter().enumerate() {
            match self.attribute_weight(schema, pattern, attribute) {
                ABSENT => {}
                weight if !scorer.kind.is_address() => columns[attribute] = weight,
                weight if columns[count] == ABSENT => columns[count] = weight,
                weight => columns[count] += weight,
            }
        }
        if let Some(name) = if pattern.people { schema.given } else { schema.org }
            && columns[name] != ABSENT
        {
            columns[count + 1] =
                either(0, columns[name] + self.attributes[name].named_alike[pattern.level(name) as usize]);
        }
        Weights { columns, people: pattern.people }
    }

    /// From the evidence alone, without how common each kind of pair is.
    pub fn likelihoods(&self, weights: &Weights) -> Likelihoods {
        let kinds = kin_of(weights.people);
        let mut found = Likelihoods { same: 0, kin: [0; 2] };
        for (scorer, &weight) in self.attributes.iter().zip(&weights.columns).filter(|(_, w)| **w != ABSENT) {
            found.same += weight;
            (0..2).for_each(|at| found.kin[at] += scorer.shared[kinds[at]].of(weight));
        }
        if weights.address() != ABSENT {
            found.same += self.same_address.of(weights.address());
            (0..2).for_each(|at| found.kin[at] += self.kin_address[kinds[at]].of(weights.address()));
        }
        if weights.named_alike() != ABSENT {
            found.kin[1] += weights.named_alike();
        }
        found
    }

    pub fn posterior(&self, weights: &Weights) -> Likelihoods {
        let (Likelihoods { same, kin }, kinds) = (self.likelihoods(weights), kin_of(weights.people));
        Likelihoods { same: same + self.same_odds, kin: [0, 1].map(|at| kin[at] + self.kin_odds[kinds[at]]) }
    }

    /// The odds that a pair with this pattern is one party.
    pub fn odds(&self, schema: &Schema, pattern: &Pattern) -> Weight {
        if schema.exact {
            return if pattern.level(0) == Level::Exact { CERTAIN } else { -CERTAIN };
        }
        if pattern.vetoed { -CERTAIN } else { self.posterior(&self.weights(schema, pattern)).odds() }
    }

    pub fn score(&self, schema: &Schema, a: Profile, b: Profile) -> Weight {
        self.odds(schema, &compare(schema, a, b))
    }
}

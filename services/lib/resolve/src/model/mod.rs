//! The match model: what training learns, in a form that can be stored.
//!
//! A pair of records is one party, two strangers, or two *kin*: distinct parties that share some
//! attributes. Kin agree on a shared attribute as one party would, and on the rest as strangers do.

pub(crate) mod priors;
mod scorer;
pub(crate) mod weight;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::scorer::{ABSENT, Scorer, Weights};
use crate::compare::LEVELS;
use crate::profile::Rarity;
use crate::schema::{Kind, Schema};
use crate::storage::RecordId;

/// Members of one household.
pub(crate) const HOUSEHOLD: usize = 0;
pub(crate) const TWINS: usize = 1;
/// Organisations with one name at different addresses.
pub(crate) const BRANCHES: usize = 2;
/// Organisations at one address.
pub(crate) const NEIGHBOURS: usize = 3;
pub(crate) const KIN: usize = 4;

/// The kinds of kin that people have, or that organisations and things have.
pub(crate) fn kin_of(people: bool) -> [usize; 2] {
    if people { [HOUSEHOLD, TWINS] } else { [BRANCHES, NEIGHBOURS] }
}

/// A frozen model. It names values only by short hashes, and only those that several parties share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub(crate) trained_on: usize,
    pub(crate) same: Class,
    pub(crate) kin: [Class; KIN],
    pub(crate) attributes: Vec<AttributeModel>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Class {
    /// Such pairs for each pair of strangers.
    pub odds: f32,
    /// The chance that the two records give one address.
    pub same_address: f32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct AttributeModel {
    pub name: String,
    pub kind: Kind,
    /// The chance of each level for one party. For a part of an address: given that it is one address.
    pub m: [f32; LEVELS],
    /// The chance of each level for strangers.
    pub u: [f32; LEVELS],
    /// The same, for strangers who agree on the attribute's parents.
    pub u_within: [f32; LEVELS],
    /// The chance that kin of each kind share the attribute.
    pub shared: [f32; KIN],
    /// The chance that a stranger holds a given unlisted value.
    pub unlisted: f32,
    /// By `fingerprint`, ascending.
    pub values: Vec<(u64, Rarity)>,
    pub words: Vec<(u64, Rarity)>,
}

/// A hash of a value that leaves room for a record beside it in 64 bits.
pub(crate) fn fingerprint(text: &[u8]) -> u64 {
    xxh3_64(text) >> RecordId::BITS
}

impl Model {
    /// The number of records that it was trained on: 0 for the priors alone.
    pub fn trained_on(&self) -> usize {
        self.trained_on
    }

    /// The model for this schema. An attribute that it was not trained on keeps its priors.
    pub(crate) fn fitted_to(mut self, schema: &Schema) -> Self {
        let mut known = std::mem::take(&mut self.attributes);
        for prior in priors::model(schema).attributes {
            let found = known.iter().position(|other| other.name == prior.name && other.kind == prior.kind);
            self.attributes.push(found.map_or(prior, |position| known.swap_remove(position)));
        }
        self
    }
}

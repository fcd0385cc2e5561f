//! What each kind of value is worth before any training. The figures are model-written estimates for
//! customer records, and training moves away from them as far as the data warrant.

use super::{AttributeModel, Class, KIN, Model};
use crate::compare::{LEVELS, Level};
use crate::schema::{Attribute, Kind, Schema};

/// The priors count as this many pairs of strangers, beside the pairs in `SAME_PAIRS` and `KIN_PAIRS`.
pub(crate) const STRANGER_PAIRS: f32 = 500_000.0;
pub(crate) const SAME_PAIRS: f32 = 8.0;
pub(crate) const KIN_PAIRS: [f32; KIN] = [10.0, 0.4, 0.5, 2.0];

/// Twins are given names that are alike, and so are firms at one address. The chance of each such level.
pub(crate) fn named_alike(kind: Kind, level: Level) -> f32 {
    match (kind, level) {
        (Kind::Given, Level::Lookalike) => 0.4,
        (Kind::Given, Level::Similar) => 0.01,
        (Kind::Org, Level::Similar | Level::Lookalike) => 0.04,
        (Kind::Org, Level::Loose) => 0.08,
        _ => 0.0,
    }
}

/// For a level that a kind never gives.
const NEVER: f32 = 1e-6;

pub(crate) fn model(schema: &Schema) -> Model {
    let class = |pairs: f32, same_address| Class { odds: pairs / STRANGER_PAIRS, same_address };
    let same_address = [0.9, 0.9, 0.002, 0.98];
    Model {
        trained_on: 0,
        same: class(SAME_PAIRS, 0.8),
        kin: std::array::from_fn(|kin| class(KIN_PAIRS[kin], same_address[kin])),
        attributes: schema.attributes.iter().map(attribute).collect(),
    }
}

fn attribute(attribute: &Attribute) -> AttributeModel {
    let (mut m, mut u) = ([NEVER; LEVELS], [NEVER; LEVELS]);
    for &(level, for_one_party, for_strangers) in agreement(attribute.kind) {
        (m[level as usize], u[level as usize]) = (for_one_party, for_strangers);
    }
    let mut u_within = u;
    for &(level, chance) in agreement_within(attribute.kind) {
        u_within[level as usize] = chance;
    }
    for chances in [&mut m, &mut u, &mut u_within] {
        chances[Level::Different as usize] = 1.0 - chances.iter().sum::<f32>();
    }
    AttributeModel {
        name: attribute.name.clone(),
        kind: attribute.kind,
        m,
        u,
        u_within,
        shared: shared(attribute.kind),
        unlisted: u[Level::Exact as usize],
        values: Vec::new(),
        words: Vec::new(),
    }
}

/// Each level's chance for one party and for strangers. `Level::Different` takes what is left.
#[rustfmt::skip]
fn agreement(kind: Kind) -> &'static [(Level, f32, f32)] {
    use Level::*;
    match kind {
        Kind::Given => &[
            (Exact, 0.79, 4e-3), (Typo, 0.08, 5e-4), (Variant, 0.05, 1.5e-3), (Similar, 0.02, 1e-3),
            (Lookalike, 0.005, 4e-3), (Initial, 0.025, 2e-3), (Loose, 0.007, 2e-3),
        ],
        Kind::Middle => &[
            (Exact, 0.4, 4e-3), (Typo, 0.02, 5e-4), (Variant, 0.01, 5e-4), (Similar, 0.005, 1e-3),
            (Initial, 0.5, 0.05), (Loose, 0.003, 1e-3),
        ],
        Kind::Family => &[
            (Exact, 0.82, 5e-4), (Typo, 0.09, 1.5e-4), (Variant, 0.02, 2e-4), (Similar, 0.02, 6e-4),
            (Initial, 0.003, 3e-4), (Loose, 0.007, 1e-3),
        ],
        Kind::Suffix => &[(Exact, 0.9998, 0.5)],
        Kind::Org => &[
            (Exact, 0.6, 2e-7), (Typo, 0.1, 2e-7), (Variant, 0.15, 3e-5), (Similar, 0.07, 3e-4),
            (Lookalike, 0.005, 1e-5), (Loose, 0.045, 1e-2),
        ],
        Kind::BirthDate => &[(Exact, 0.92, 5e-5), (Typo, 0.05, 1.5e-3), (Similar, 0.01, 0.02), (Loose, 0.008, 0.025)],
        Kind::Date => &[(Exact, 0.7, 2e-3), (Typo, 0.04, 0.02), (Similar, 0.04, 0.08), (Loose, 0.07, 0.2)],
        Kind::Sex => &[(Exact, 0.985, 0.5)],
        Kind::NationalId => &[(Exact, 0.95, 1e-8), (Typo, 0.035, 1e-6), (Similar, 0.007, 3e-5), (Lookalike, 0.003, 1e-4)],
        Kind::CompanyId => &[(Exact, 0.95, 1e-8), (Typo, 0.035, 1e-6), (Similar, 0.007, 3e-5)],
        Kind::Id => &[(Exact, 0.85, 1e-6), (Typo, 0.04, 1e-4), (Variant, 0.005, 1e-6), (Similar, 0.01, 2e-3)],
        Kind::Email => &[
            (Exact, 0.68, 1e-7), (Typo, 0.04, 3e-7), (Variant, 0.03, 1e-5), (Similar, 0.015, 2e-5), (Loose, 0.01, 1e-4),
        ],
        Kind::Phone => &[(Exact, 0.7, 5e-7), (Typo, 0.035, 1e-5), (Variant, 0.005, 1e-7), (Similar, 0.007, 2e-4)],
        Kind::Postcode => &[(Exact, 0.9, 2e-3), (Typo, 0.05, 0.01), (Variant, 0.005, 1e-5), (Similar, 0.015, 0.01)],
        Kind::City => &[
            (Exact, 0.85, 0.03), (Typo, 0.07, 2e-3), (Variant, 0.025, 2e-3), (Similar, 0.01, 1e-3), (Loose, 0.005, 2e-3),
        ],
        Kind::Street => &[
            (Exact, 0.72, 5e-4), (Typo, 0.13, 2e-4), (Variant, 0.06, 2e-4), (Similar, 0.03, 1e-3),
            (Lookalike, 0.003, 5e-4), (Loose, 0.025, 0.08),
        ],
        Kind::HouseNumber => &[(Exact, 0.9, 0.015), (Typo, 0.04, 0.12), (Variant, 0.03, 2e-3)],
        Kind::Unit => &[(Exact, 0.93, 0.08)],
        Kind::Country => &[(Exact, 0.99, 0.85)],
        Kind::Category => &[(Exact, 0.85, 0.25), (Typo, 0.01, 5e-3)],
        Kind::Text => &[
            (Exact, 0.5, 5e-3), (Typo, 0.07, 1e-3), (Variant, 0.05, 3e-3), (Similar, 0.04, 5e-3),
            (Lookalike, 0.005, 2e-3), (Loose, 0.05, 0.04),
        ],
        Kind::ExactKey => &[(Exact, 0.999, 1e-9)],
    }
}

/// The levels that strangers reach more often when they agree on the kind's parents.
fn agreement_within(kind: Kind) -> &'static [(Level, f32)] {
    use Level::*;
    match kind {
        Kind::Sex => &[(Exact, 0.95)],
        Kind::NationalId => &[(Typo, 2e-4), (Similar, 3e-3), (Lookalike, 0.015)],
        Kind::Email => &[(Exact, 1e-4), (Typo, 3e-3), (Variant, 0.03), (Similar, 0.02), (Loose, 0.03)],
        Kind::City => &[(Exact, 0.8), (Typo, 0.06), (Variant, 0.025), (Similar, 0.01)],
        Kind::Postcode => &[(Exact, 0.2), (Typo, 0.2), (Similar, 0.2)],
        Kind::Street => &[(Exact, 0.02), (Typo, 4e-3), (Variant, 2e-3)],
        Kind::HouseNumber => &[(Exact, 0.02)],
        Kind::Country => &[(Exact, 0.99)],
        _ => &[],
    }
}

/// The chance that a household, twins, branches and neighbours share the attribute.
fn shared(kind: Kind) -> [f32; KIN] {
    match kind {
        Kind::Given => [0.02, 0.0, 0.0, 0.0],
        Kind::Middle => [0.02, 0.02, 0.0, 0.0],
        Kind::Family => [0.8, 0.97, 0.0, 0.0],
        Kind::Org => [0.5, 0.5, 0.98, 0.002],
        Kind::BirthDate => [0.0, 0.999, 0.0, 0.0],
        Kind::Sex => [0.0, 0.35, 0.0, 0.0],
        Kind::NationalId => [0.0002, 0.0005, 0.002, 0.001],
        Kind::Id => [0.001, 0.002, 0.002, 0.001],
        Kind::CompanyId => [0.3, 0.3, 0.01, 0.001],
        Kind::Email => [0.2, 0.4, 0.3, 0.02],
        Kind::Phone => [0.5, 0.7, 0.4, 0.04],
        Kind::Date | Kind::Category | Kind::Text => [0.4, 0.6, 0.6, 0.2],
        _ => [0.0; KIN],
    }
}

//! Logarithms of odds as integers, so that sums are exact and the same in any order.

use std::sync::LazyLock;

/// Base-2 log odds, in units of `1 / BIT`.
pub(crate) type Weight = i32;

pub(crate) const BIT: Weight = 64;
/// Beyond any weight of evidence, and still safe to add to.
pub(crate) const CERTAIN: Weight = 1000 * BIT;

pub(crate) fn from_ratio(ratio: f32) -> Weight {
    ((f64::from(ratio).log2() * f64::from(BIT)).round() as Weight).clamp(-CERTAIN, CERTAIN)
}

pub(crate) fn from_probability(probability: f64) -> Weight {
    from_ratio((probability / (1.0 - probability)) as f32)
}

pub(crate) fn bits(weight: Weight) -> f64 {
    f64::from(weight) / f64::from(BIT)
}

pub(crate) fn probability(weight: Weight) -> f64 {
    1.0 / (1.0 + (-bits(weight)).exp2())
}

/// The weight of the sum of two odds.
#[inline]
pub(crate) fn either(a: Weight, b: Weight) -> Weight {
    static EXCESS: LazyLock<[u8; 8 * BIT as usize]> = LazyLock::new(|| {
        std::array::from_fn(|gap| from_ratio(1.0 + (-bits(gap as Weight)).exp2() as f32) as u8)
    });
    a.max(b) + EXCESS.get(a.abs_diff(b) as usize).map_or(0, |&excess| Weight::from(excess))
}

/// A chance that some evidence applies, and that otherwise it says nothing.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mixture {
    applies: Weight,
    otherwise: Weight,
}

impl Mixture {
    pub fn new(chance: f32) -> Self {
        Self { applies: from_ratio(chance), otherwise: from_ratio(1.0 - chance) }
    }

    #[inline]
    pub fn of(self, evidence: Weight) -> Weight {
        either(self.applies + evidence, self.otherwise)
    }

    /// The chance that the evidence did apply, having seen it.
    pub fn posterior(self, evidence: Weight) -> f64 {
        probability(self.applies + evidence - self.otherwise)
    }
}

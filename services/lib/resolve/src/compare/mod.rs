//! Compares two profiles, attribute by attribute, into levels of agreement.

mod levels;
pub(crate) mod text;

use serde::Serialize;
use smallvec::{SmallVec, smallvec};

use self::levels::Side;
use crate::profile::{Profile, Rarity, UNLISTED};
use crate::schema::{Kind, Schema};

/// How closely two values agree, closest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Exact,
    /// A slip of the hand.
    Typo,
    /// Another form of the value: a nickname, an acronym, or a part of it.
    Variant,
    Similar,
    /// Spelt alike, yet each a value in its own right.
    Lookalike,
    /// An initial that fits the other name.
    Initial,
    Loose,
    Different,
    /// One record or both have no value, so there is no evidence either way.
    Missing,
}

/// The levels that carry evidence.
pub(crate) const LEVELS: usize = Level::Missing as usize;

impl Level {
    pub(crate) const EVIDENCE: [Self; LEVELS] = [
        Self::Exact,
        Self::Typo,
        Self::Variant,
        Self::Similar,
        Self::Lookalike,
        Self::Initial,
        Self::Loose,
        Self::Different,
    ];

    pub fn name(self) -> &'static str {
        ["exact", "typo", "variant", "similar", "lookalike", "initial", "loose", "different", "missing"]
            [self as usize]
    }

    /// A rough worth, for choosing which values to pair up before any weight is known.
    fn merit(self) -> i32 {
        [4, 3, 3, 2, 1, 1, 0, -1, 0][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Agreement {
    pub level: Level,
    /// That of the commoner value.
    pub rarity: Rarity,
}

const MISSING: Agreement = Agreement { level: Level::Missing, rarity: UNLISTED };

#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    pub agreements: SmallVec<[Agreement; 24]>,
    /// One record's given name was paired with the other's family name.
    pub swapped: bool,
    /// The records are people, whose likely confusions are relatives, rather than organisations or things.
    pub people: bool,
    pub vetoed: bool,
}

impl Pattern {
    pub fn level(&self, attribute: usize) -> Level {
        self.agreements[attribute].level
    }

    /// Whether the attribute has parents, and the records agree on all of them.
    pub fn parents_agree(&self, schema: &Schema, attribute: usize) -> bool {
        let parents = &schema.attributes[attribute].parents;
        !parents.is_empty() && parents.iter().all(|&parent| self.level(parent) == Level::Exact)
    }
}

/// Gives the same pattern for `(a, b)` as for `(b, a)`.
pub(crate) fn compare(schema: &Schema, a: Profile, b: Profile) -> Pattern {
    let pair = Pair { schema, a, b };
    let mut agreements: SmallVec<_> = smallvec![MISSING; schema.attributes.len()];
    for (attribute, agreement) in schema.attributes.iter().zip(&mut agreements) {
        *agreement = match attribute.slots[..] {
            [slot] => pair.slots(attribute.kind, slot, slot),
            _ if attribute.kind.is_address() => continue,
            _ => pair.best(attribute.kind, &attribute.slots, &attribute.slots),
        };
    }
    if schema.addresses > 1 {
        pair.best_addresses(&mut agreements);
    }
    pair.cross_ids(&mut agreements);
    let swapped = pair.cross_names(&mut agreements);
    let people = pair.are_people();
    Pattern { agreements, swapped, people, vetoed: pair.is_vetoed(people) }
}

/// Whether the records hold different ids that both pass a checksum.
pub(crate) fn is_vetoed(schema: &Schema, a: Profile, b: Profile) -> bool {
    let pair = Pair { schema, a, b };
    pair.is_vetoed(pair.are_people())
}

/// The record's ids that passed a checksum.
pub(crate) fn sure_ids<'a>(
    schema: &Schema,
    profile: Profile<'a>,
    kind: Kind,
) -> impl Iterator<Item = &'a [u8]> {
    let terms = schema.slots_of(schema.find(kind)).iter().filter_map(move |&slot| profile.term(slot));
    terms.filter(|term| term.vouched).map(|term| term.text)
}

struct Pair<'a> {
    schema: &'a Schema,
    a: Profile<'a>,
    b: Profile<'a>,
}

impl Pair<'_> {
    #[inline]
    fn slots(&self, kind: Kind, of_a: usize, of_b: usize) -> Agreement {
        let (Some(a), Some(b)) = (self.a.term(of_a), self.b.term(of_b)) else { return MISSING };
        let notes = |slot: usize| {
            let holder = &self.schema.attributes[self.schema.slots[slot].attribute];
            (holder.kind.has_notes() || holder.kind == Kind::NationalId).then_some(slot + 1)
        };
        let left = Side { term: a, profile: self.a, notes: notes(of_a) };
        let right = Side { term: b, profile: self.b, notes: notes(of_b) };
        Agreement { level: levels::level(kind, &left, &right), rarity: a.rarity.min(b.rarity) }
    }

    fn best(&self, kind: Kind, of_a: &[usize], of_b: &[usize]) -> Agreement {
        let all = of_a.iter().flat_map(|&a| of_b.iter().map(move |&b| self.slots(kind, a, b)));
        all.min().unwrap_or(MISSING)
    }

    /// Pairs whole addresses, so that a street from one never joins a postcode from another.
    fn best_addresses(&self, agreements: &mut [Agreement]) {
        let parts = || self.schema.attributes.iter().enumerate().filter(|(_, part)| part.kind.is_address());
        let count = self.schema.addresses;
        let pairings = (0..count * count).map(|pairing| -> SmallVec<[Agreement; 8]> {
            let (of_a, of_b) = (pairing / count, pairing % count);
            parts().map(|(_, part)| self.slots(part.kind, part.slots[of_a], part.slots[of_b])).collect()
        });
        let best = pairings.max_by_key(|found| {
            let merit: i32 = found.iter().map(|agreement| agreement.level.merit()).sum();
            (found.iter().any(|agreement| *agreement != MISSING), merit, std::cmp::Reverse(found.clone()))
        });
        parts().zip(best.unwrap_or_default()).for_each(|((part, _), found)| agreements[part] = found);
    }

    /// A code that the other record holds in another `id` field is a variant.
    fn cross_ids(&self, agreements: &mut [Agreement]) {
        let ids = || self.schema.attributes.iter().enumerate().filter(|(_, id)| id.kind == Kind::Id);
        for (first, one) in ids() {
            for (second, other) in ids().filter(|&(second, _)| second > first) {
                let (one, other) = (one.slots[0], other.slots[0]);
                let crossed = self.slots(Kind::Id, one, other).min(self.slots(Kind::Id, other, one));
                if crossed.level == Level::Exact
                    && agreements[first].min(agreements[second]).level >= Level::Different
                {
                    agreements[first] = Agreement { level: Level::Variant, ..crossed };
                    agreements[second] = MISSING;
                }
            }
        }
    }

    /// Pairs given names with family names where that fits better, and says whether it did.
    fn cross_names(&self, agreements: &mut [Agreement]) -> bool {
        let (Some(given), Some(family)) = (self.schema.given, self.schema.family) else { return false };
        // "Lee Joseph" and "Lee Anna" may be two of the Lees, as well as a Lee who changed her name.
        let could_be_given = |profile: Profile| {
            self.schema
                .slots_of(Some(family))
                .iter()
                .any(|&slot| profile.term(slot).is_some_and(|term| term.vouched))
        };
        if agreements[family].level == Level::Different
            && agreements[given].level <= Level::Typo
            && could_be_given(self.a)
            && could_be_given(self.b)
        {
            agreements.swap(given, family);
        }
        let straight = agreements[given].level.merit() + agreements[family].level.merit();
        if straight >= 3 {
            return false;
        }
        let (givens, families) = (self.schema.slots_of(Some(given)), self.schema.slots_of(Some(family)));
        // This rules out most strangers, for a fraction of what their levels cost.
        let any_slip = |of_a: &[usize], of_b: &[usize]| {
            of_a.iter().any(|&a| of_b.iter().any(|&b| levels::is_slip(self.a.text(a), self.b.text(b))))
        };
        if !any_slip(givens, families) && !any_slip(families, givens) {
            return false;
        }
        let (one, other) =
            (self.best(Kind::Given, givens, families), self.best(Kind::Given, families, givens));
        let (better, worse) = (one.min(other), one.max(other));
        if better.level > Level::Typo || better.level.merit() + worse.level.merit() <= straight {
            return false;
        }
        // Which name is which is unknown, so any disagreement counts against the given name.
        (agreements[family], agreements[given]) = (better, worse);
        true
    }

    fn are_people(&self) -> bool {
        let schema = self.schema;
        if schema.org.is_none() {
            return schema.given.or(schema.family).is_some();
        }
        let mut names = schema.slots_of(schema.given).iter().chain(schema.slots_of(schema.family));
        names.any(|&slot| self.a.term(slot).is_some() || self.b.term(slot).is_some())
    }

    fn is_vetoed(&self, people: bool) -> bool {
        let conflict = |kind| {
            let ids = |profile| sure_ids(self.schema, profile, kind);
            ids(self.a).next().is_some()
                && ids(self.b).next().is_some()
                && !ids(self.a).any(|id| ids(self.b).any(|other| other == id))
        };
        conflict(Kind::NationalId) || !people && conflict(Kind::CompanyId)
    }
}

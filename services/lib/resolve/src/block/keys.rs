//! Blocking keys: two records are compared only if they share one.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::table::CAP;
use crate::compare::text::sound;
use crate::profile::{Profile, name_code, words};
use crate::schema::{Kind, Schema};
use crate::storage::RecordId;

/// One ingredient of a key. Each may take several values for one record.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Atom {
    /// Everything that the record says.
    Digest,
    Value(Kind),
    Sound(Kind),
    /// The first bytes.
    Start(Kind, usize),
    /// The last bytes.
    End(Kind, usize),
    Words(Kind),
    /// The initials of an organisation's name, or the name itself if it is that short.
    Acronym,
    Mailbox,
    /// The given name, or the name that it is short for, with the family name, in either order.
    FullName,
    FullNameSound,
    /// The first bytes of the given name, and of the family name, so that a swap does no harm.
    EitherName(usize),
}

use Atom::*;
use Kind::*;

const WHOLE: usize = usize::MAX;

/// The most telling keys come first. A large store uses only the first few that its fields allow.
const RULES: &[&[Atom]] = &[
    &[Digest],
    &[Value(NationalId)],
    &[Value(CompanyId)],
    &[Value(Id)],
    &[Value(Email)],
    &[Value(Phone)],
    &[FullName],
    &[Value(Org)],
    &[Value(BirthDate), EitherName(3)],
    &[Value(Postcode), Sound(Street)],
    &[Value(Postcode), EitherName(WHOLE)],
    &[Value(HouseNumber), Sound(Street), EitherName(3)],
    &[Value(Postcode), Value(BirthDate)],
    &[Value(HouseNumber), Value(BirthDate), Start(Street, 1)],
    &[Value(HouseNumber), Words(Org)],
    &[Value(Postcode), Words(Org)],
    &[Acronym, Start(Postcode, 3)],
    &[Value(City), Value(BirthDate)],
    &[Value(HouseNumber), Sound(Street)],
    &[FullNameSound],
    &[Value(City), EitherName(WHOLE)],
    &[Words(Org)],
    &[Value(BirthDate)],
    &[Value(Postcode), Value(HouseNumber)],
    &[Mailbox],
    &[Value(Family)],
    &[Value(Postcode)],
    &[Start(BirthDate, 4), EitherName(4)],
    &[End(BirthDate, 4), EitherName(4)],
    &[Start(Postcode, 3), EitherName(3)],
    &[Value(HouseNumber), EitherName(3)],
    &[Value(City), Value(Category), Start(BirthDate, 3)],
    &[Value(Given)],
    &[Acronym],
    &[Sound(Street)],
    &[Value(Text)],
    &[Value(Date), Value(Category)],
    &[Start(Given, 1), Start(Family, 1)],
    &[Start(BirthDate, 4), EitherName(1)],
    &[End(BirthDate, 4)],
    &[EitherName(3)],
    &[End(Family, 3)],
    &[Start(Email, 4)],
    &[End(Email, 8)],
    &[Start(Org, 4)],
];

/// Stores up to this size can afford loose keys.
pub(crate) const SMALL_STORE: usize = 100_000;

/// Each atom with the slots that it reads.
pub(crate) struct Rule(Vec<(Atom, Vec<usize>)>);

/// The rules that the schema's fields allow.
pub(crate) fn rules(schema: &Schema) -> Vec<Rule> {
    let slots = |kinds: &[Kind]| -> Vec<usize> {
        let attributes = schema.attributes.iter().filter(|attribute| kinds.contains(&attribute.kind));
        attributes.flat_map(|attribute| attribute.slots.clone()).collect()
    };
    let bind = |&atom: &Atom| {
        let read = match atom {
            Digest => return Some((atom, Vec::new())),
            Value(kind) | Sound(kind) | Start(kind, _) | End(kind, _) | Words(kind) => slots(&[kind]),
            Acronym => slots(&[Org]),
            Mailbox => slots(&[Email]),
            FullName | FullNameSound => {
                slots(&[Given]).into_iter().filter(|_| schema.family.is_some()).collect()
            }
            EitherName(_) => slots(&[Given, Family]),
        };
        (!read.is_empty()).then_some((atom, read))
    };
    RULES.iter().filter_map(|atoms| atoms.iter().map(bind).collect::<Option<_>>().map(Rule)).collect()
}

/// How many rules a model trained on this many records uses.
pub(crate) fn breadth(trained_on: usize) -> usize {
    match trained_on {
        0..=10_000 => RULES.len(),
        10_001..=SMALL_STORE => 22,
        _ => 10,
    }
}

fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x9E37_79B9_7F4A_7C15) * u128::from(b ^ 0xD1B5_4A32_D192_ED03);
    (product >> 64) as u64 ^ product as u64
}

impl Rule {
    pub fn cap(&self) -> usize {
        // Namesakes are most of the pairs in a large store, and one party's records share other keys too.
        if self.0[0].0 == FullName { 8 } else { CAP }
    }

    /// Calls `found` with each of the record's distinct keys, their low bits clear. They do not depend on the model.
    #[inline]
    pub fn each_key(&self, schema: &Schema, profile: Profile, mut found: impl FnMut(u64)) {
        let mut keys = Few::new();
        keys.push(0);
        let mut values = Few::new();
        for (atom, slots) in &self.0 {
            values.len = 0;
            if let Some(digest) = (*atom == Digest).then(|| profile.digest(schema)).flatten() {
                values.push(digest);
            }
            slots.iter().for_each(|&slot| atom.read(schema, profile, slot, &mut values));
            let Some((&first, others)) = values.as_slice().split_first() else { return };
            let count = keys.len;
            for &value in others {
                (0..count).for_each(|at| keys.push(mix(keys.items[at], value)));
            }
            keys.items[..count].iter_mut().for_each(|key| *key = mix(*key, first));
        }
        let high = |key: u64| key & u64::MAX << RecordId::BITS;
        for (at, &key) in keys.as_slice().iter().enumerate() {
            if !keys.items[..at].iter().any(|&earlier| high(earlier) == high(key)) {
                found(high(key));
            }
        }
    }

    pub fn keys(&self, schema: &Schema, profile: Profile) -> SmallVec<[u64; 4]> {
        let mut keys = SmallVec::new();
        if !profile.0.is_empty() {
            self.each_key(schema, profile, |key| keys.push(key));
        }
        keys
    }
}

/// The first few hashes that are pushed. A rule gives no record more keys than that.
struct Few {
    items: [u64; 12],
    len: usize,
}

impl Few {
    fn new() -> Self {
        Self { items: [0; _], len: 0 }
    }

    #[inline]
    fn push(&mut self, item: u64) {
        if let Some(free) = self.items.get_mut(self.len) {
            *free = item;
            self.len += 1;
        }
    }

    fn as_slice(&self) -> &[u64] {
        &self.items[..self.len]
    }
}

impl Atom {
    #[inline]
    fn read(self, schema: &Schema, profile: Profile, slot: usize, values: &mut Few) {
        let text = profile.text(slot);
        let families = || {
            schema
                .slots_of(schema.family)
                .iter()
                .map(|&slot| profile.text(slot))
                .filter(|family| !family.is_empty())
        };
        let both = |a: u64, b: u64| mix(a.min(b), a.max(b));
        match self {
            _ if text.is_empty() => {}
            Digest => {}
            Value(_) => values.push(xxh3_64(text)),
            Sound(_) => values.push(sound(text)),
            Start(_, len) | EitherName(len) => values.push(xxh3_64(&text[..len.min(text.len())])),
            End(_, len) => values.push(xxh3_64(&text[text.len().saturating_sub(len)..])),
            Words(_) => words(text).filter(|word| word.len() > 2).for_each(|word| values.push(sound(word))),
            Acronym if text.contains(&b' ') => {
                let initials: SmallVec<[u8; 16]> =
                    words(text).filter_map(|word| word.first().copied()).collect();
                values.push(xxh3_64(&initials));
            }
            Acronym => values.push(xxh3_64(text)),
            Mailbox => values.push(xxh3_64(text.split(|&byte| byte == b'@').next().unwrap_or(text))),
            FullName => {
                let number = |code: [u8; 4]| u64::from(u32::from_le_bytes(code));
                for family in families().map(|family| number(name_code(family))) {
                    values.push(both(number(name_code(text)), family));
                    let roots = profile.text(slot + 1).as_chunks().0.iter().take(2);
                    roots.for_each(|&root| values.push(both(number(root), family)));
                }
            }
            FullNameSound => families().for_each(|family| values.push(both(sound(text), sound(family)))),
        }
    }
}

//! A resolver that takes rows as text with `|` between the values, and made-up people.

use std::collections::{BTreeMap, BTreeSet};

use onefold_model::{Entity, Field, GoldenId, Micros, Region};
use rand::prelude::*;

use crate::clean::Dictionaries;
use crate::{Outcome, Resolver, Source};

pub const PEOPLE: &str = "person_name birth_date street postcode phone email";

/// Each field is named after its type.
pub fn entity(region: Region, types: &str) -> Entity {
    Entity::new(
        "client",
        region,
        types.split(' ').map(|kind| Field::new(kind, kind.parse().unwrap())).collect(),
    )
}

pub struct Store {
    pub resolver: Resolver,
}

/// A row's name is its source, `a` or `b`, and then its key.
pub fn locate(name: &str) -> (usize, &str) {
    (usize::from(name.starts_with('b')), &name[1..])
}

pub fn values(row: &str) -> Vec<Option<&str>> {
    row.split('|').map(|value| Some(value).filter(|value| !value.is_empty())).collect()
}

impl Store {
    pub fn new(entity: &Entity) -> Self {
        Self::with_dictionaries(entity, &Dictionaries::default())
    }

    pub fn with_dictionaries(entity: &Entity, dictionaries: &Dictionaries) -> Self {
        let sources = ["a", "b"].map(|name| Source { name: name.into(), region: entity.region });
        Self { resolver: Resolver::new(entity, &sources, dictionaries) }
    }

    pub fn people() -> Self {
        Self::new(&entity(Region::Us, PEOPLE))
    }

    pub fn stage_at(&mut self, name: &str, row: &str, at: Option<Micros>) -> bool {
        let (source, key) = locate(name);
        self.resolver.put(source, key, &values(row), at).1
    }

    pub fn stage(&mut self, name: &str, row: &str) {
        self.stage_at(name, row, None);
    }

    /// Stages rows under the keys from `first` up.
    pub fn stage_all(&mut self, first: usize, rows: impl IntoIterator<Item = impl AsRef<str>>) {
        rows.into_iter().zip(first..).for_each(|(row, key)| self.stage(&format!("a{key}"), row.as_ref()));
    }

    pub fn stage_delete(&mut self, name: &str) {
        let (source, key) = locate(name);
        self.resolver.remove(source, key);
    }

    pub fn put(&mut self, name: &str, row: &str) -> Outcome {
        self.stage(name, row);
        self.resolver.resolve()
    }

    pub fn delete(&mut self, name: &str) -> Outcome {
        self.stage_delete(name);
        self.resolver.resolve()
    }

    pub fn train(&mut self) -> Outcome {
        let model = self.resolver.train();
        self.resolver.set_model(model);
        self.resolver.resolve()
    }

    pub fn id(&self, name: &str) -> GoldenId {
        let (source, key) = locate(name);
        self.resolver.record(self.resolver.find(source, key).unwrap()).id().unwrap()
    }

    pub fn name(&self, record: crate::RecordId) -> String {
        let record = self.resolver.record(record);
        format!("{}{}", ["a", "b"][record.source()], record.key())
    }

    pub fn golden(&self, name: &str) -> String {
        let golden = self.resolver.golden(self.id(name)).unwrap();
        let fields = 0..self.resolver.entity.fields.len();
        fields.map(|field| golden.value(field).map_or("", |value| value.text())).collect::<Vec<_>>().join("|")
    }

    pub fn clusters(&self) -> BTreeSet<BTreeSet<String>> {
        let mut by_id = BTreeMap::<_, BTreeSet<_>>::new();
        for record in self.resolver.records() {
            by_id.entry(self.resolver.record(record).id()).or_default().insert(self.name(record));
        }
        by_id.into_values().collect()
    }

    pub fn doubts(&self) -> Vec<(String, String)> {
        self.resolver.doubts().iter().map(|doubt| (self.name(doubt.a), self.name(doubt.b))).collect()
    }
}

pub fn word(random: &mut StdRng, syllables: usize) -> String {
    let mut letter = |letters: &[u8]| char::from(*letters.choose(random).unwrap());
    let mut word: String =
        (0..syllables).flat_map(|_| [letter(b"bdfgklmnprstvz"), letter(b"aeiou")]).collect();
    word[..1].make_ascii_uppercase();
    word
}

pub fn birth_date(random: &mut StdRng) -> String {
    let [year, month, day] = [1930..2005, 1..13, 1..29].map(|range| random.random_range(range));
    format!("{year}-{month:02}-{day:02}")
}

/// The values of a stranger to all others, in the order of `PEOPLE`.
pub fn person(random: &mut StdRng) -> [String; 6] {
    [
        format!("{} {}", word(random, 3), word(random, 4)),
        birth_date(random),
        format!("{} {} Road", random.random_range(1..900), word(random, 3)),
        random.random_range(10_001..99_000).to_string(),
        format!("415{}", random.random_range(6_000_000..9_000_000)),
        format!("{}@mail.org", word(random, 5)),
    ]
}

pub fn strangers(seed: u64, count: usize) -> Vec<String> {
    let mut random = StdRng::seed_from_u64(seed);
    (0..count).map(|_| person(&mut random).join("|")).collect()
}

/// Changes the last letter but one.
pub fn misspell(text: &str, random: &mut StdRng) -> String {
    let mut letters: Vec<char> = text.chars().collect();
    let position = letters.len() - 2;
    letters[position] = *['c', 'h', 'j', 'q', 'w', 'x', 'y'].choose(random).unwrap();
    letters.into_iter().collect()
}

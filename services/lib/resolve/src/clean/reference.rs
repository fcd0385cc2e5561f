//! Fills in or corrects a postcode from the user's reference of streets, cities and postcodes.

use std::sync::{Arc, OnceLock};

use compact_str::CompactString;
use foldhash::HashMap;
use onefold_model::FieldType;
use smallvec::SmallVec;

use super::lexicon::Lexicon;
use super::text::{key, tidy};
use super::{Cleaned, read};

#[derive(Clone)]
pub(super) struct Place {
    pub street: CompactString,
    pub city: CompactString,
    pub postcode: CompactString,
}

/// The postcodes of each (city, street). An empty street stands for the whole city.
type Index = HashMap<(CompactString, CompactString), SmallVec<[CompactString; 1]>>;

pub(super) struct Reference {
    places: Arc<Vec<Place>>,
    index: OnceLock<Index>,
}

impl Reference {
    pub fn new(places: Arc<Vec<Place>>) -> Self {
        Self { places, index: OnceLock::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn postcode_for(
        &self,
        words: &Lexicon,
        street: Option<&Cleaned>,
        city: &Cleaned,
        postcode: Option<&Cleaned>,
    ) -> Option<&str> {
        if self.is_empty() {
            return None;
        }
        let index = self.index.get_or_init(|| self.build(words));
        let city = key(city.part("city")?);
        let of_street = |street: &str| index.get(&(city.clone(), key(street)));
        let known = street.and_then(|street| of_street(street.part("street")?)).or_else(|| of_street(""))?;
        let given = postcode.and_then(|postcode| postcode.part("postcode").or(Some(&postcode.value)));
        if given.is_some_and(|given| known.iter().any(|postcode| postcode == given)) {
            return None;
        }
        // Of several postcodes, take one only if it alone is a slip of the finger away.
        let near = |postcode: &&CompactString| {
            known.len() == 1 || given.is_some_and(|given| strsim::osa_distance(given, postcode) == 1)
        };
        let mut candidates = known.iter().filter(near);
        candidates.next().filter(|_| candidates.next().is_none()).map(CompactString::as_str)
    }

    fn build(&self, words: &Lexicon) -> Index {
        let clean = |kind, raw: &str| read(words, kind, &tidy(raw, kind));
        let mut index = Index::default();
        let mut add = |city: &CompactString, street: &str, postcode: &CompactString| {
            let known = index.entry((city.clone(), key(street))).or_default();
            if !known.contains(postcode) {
                known.push(postcode.clone());
            }
        };
        for place in self.places.iter() {
            let (city, postcode) =
                (clean(FieldType::City, &place.city), clean(FieldType::Postcode, &place.postcode));
            if let Some(city) = city.part("city").filter(|_| postcode.is_valid()) {
                // A row for one street says nothing about the city's other streets.
                let street = clean(FieldType::Street, &place.street);
                add(&key(city), street.part("street").unwrap_or(&place.street), &postcode.value);
            }
        }
        index
    }
}

//! Turns a raw value into its standard form, and says whether it is a value at all.

mod address;
mod cleaned;
mod company_id;
mod date;
mod dictionaries;
mod email;
mod filler;
mod identifier;
mod lexicon;
mod national_id;
mod number;
mod organisation;
mod person;
mod phone;
mod place;
mod reference;
mod street;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use compact_str::CompactString;
use onefold_model::{FieldType, Region};

pub use cleaned::{Cleaned, Status, part_names};
pub use date::AMBIGUOUS_DATE;
pub use dictionaries::{Dictionaries, DictionaryError};
use lexicon::{Lexicon, List};
pub use number::AMBIGUOUS_NUMBER;
use reference::Reference;
pub use text::fold;

/// No name, code or address comes near this many bytes. Only `text` may be longer.
const LONGEST_VALUE: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sex {
    Male,
    Female,
}

impl Sex {
    pub fn name(self) -> &'static str {
        match self {
            Self::Male => "male",
            Self::Female => "female",
        }
    }
}

/// Cleans values as one region writes them. Cheap to make and to clone: word lists load on first use.
#[derive(Clone)]
pub struct Cleaner {
    lexicon: Arc<Lexicon>,
    reference: Arc<Reference>,
}

impl Cleaner {
    pub fn new(region: Region, dictionaries: &Dictionaries) -> Self {
        Self { lexicon: Lexicon::new(region, dictionaries), reference: dictionaries.reference(region) }
    }

    pub fn region(&self) -> Region {
        self.lexicon.region
    }

    /// A pure function of its arguments, so callers may cache it by raw value.
    pub fn clean(&self, kind: FieldType, raw: &str) -> Cleaned {
        let tidied = text::tidy(raw, kind);
        let (text, words) = (tidied.as_ref(), self.lexicon.as_ref());
        if text.is_empty() {
            return Cleaned::empty();
        }
        if text.len() > LONGEST_VALUE && kind != FieldType::Text {
            return Cleaned::invalid("", "longer than 1,000 bytes");
        }
        let code = || identifier::as_typed(text).unwrap_or_default();
        let listed = match kind {
            FieldType::Sex => words.list(List::Sexes).standard(&code()),
            FieldType::Boolean => words.list(List::Booleans).standard(&code()),
            FieldType::Country if text != "N/A" && text != "n/a" => {
                words.list(List::Countries).standard(text)
            }
            _ => None,
        };
        match listed {
            Some(standard) => Cleaned::valid(standard),
            None if filler::is_filler(words, kind, text) => Cleaned::filler(),
            None => read(words, kind, text),
        }
    }

    /// The formal names that a folded nickname may stand for: "bob" gives "robert".
    pub fn given_name_roots(&self, folded: &str) -> &[CompactString] {
        self.lexicon.list(List::Nicknames).roots(folded)
    }

    /// Whether a folded word is a listed given name or nickname, of any sex.
    pub fn is_given_name(&self, folded: &str) -> bool {
        [List::GivenNames, List::Nicknames]
            .iter()
            .any(|&list| self.lexicon.list(list).get_key(folded).is_some())
    }

    /// Whether [`Self::postcode_for`] can ever answer.
    pub fn has_reference(&self) -> bool {
        !self.reference.is_empty()
    }

    /// The postcode that the reference file gives this place, if `postcode` is missing or is not one of its own.
    pub fn postcode_for(
        &self,
        street: Option<&Cleaned>,
        city: &Cleaned,
        postcode: Option<&Cleaned>,
    ) -> Option<&str> {
        self.reference.postcode_for(&self.lexicon, street, city, postcode)
    }
}

fn read(words: &Lexicon, kind: FieldType, text: &str) -> Cleaned {
    let region = words.region;
    match kind {
        FieldType::PersonName => person::whole_name(words, text),
        FieldType::GivenName => person::given_name(words, text),
        FieldType::MiddleName => person::middle_name(words, text),
        FieldType::FamilyName => person::family_name(words, text),
        FieldType::OrgName => organisation::clean(words, text),
        FieldType::BirthDate | FieldType::Date => date::clean(words, text, kind == FieldType::BirthDate),
        FieldType::Sex if matches!(text, "0" | "9" | "U" | "u" | "N" | "n") => Cleaned::filler(),
        FieldType::Sex => Cleaned::invalid(text, "not a known word or code for a sex"),
        FieldType::NationalId => national_id::clean(region, text),
        FieldType::CompanyId => company_id::clean(region, text),
        FieldType::Id => identifier::clean(text),
        FieldType::Email => email::clean(words, text),
        FieldType::Phone => phone::clean(region, text),
        FieldType::Address => address::clean(words, text),
        FieldType::Street => street::clean(words, text),
        FieldType::HouseNumber => street::house_number(words, text),
        FieldType::City => place::city(words, text),
        FieldType::Postcode => place::postcode(region, text),
        FieldType::Country => Cleaned::invalid(text, "not a known country"),
        FieldType::Number => number::clean(words, text),
        FieldType::Boolean => Cleaned::invalid(text, "neither yes nor no"),
        FieldType::Category | FieldType::Text => Cleaned::valid(text),
    }
}

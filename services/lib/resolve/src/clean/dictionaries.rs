//! Users' additions to the word lists, and their reference of streets, cities and postcodes.

use std::fmt;
use std::sync::{Arc, OnceLock};

use onefold_model::{Region, UnknownName};

use super::lexicon::{Line, List, parse_list};
use super::reference::{Place, Reference};
use super::text::key;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DictionaryError {
    #[error(transparent)]
    UnknownFile(UnknownName),
    #[error("{file}, line {line}: {problem}")]
    BadLine { file: String, line: usize, problem: String },
}

#[derive(Default, Clone)]
pub struct Dictionaries {
    lists: Vec<(List, Arc<str>)>,
    places: Arc<Vec<Place>>,
    /// Shared by all cleaners of a region, since a country's reference is large.
    references: Arc<[OnceLock<Arc<Reference>>; Region::ALL.len()]>,
}

impl Dictionaries {
    /// The file whose rows go to [`Self::add_place`].
    pub const REFERENCE_FILE: &str = "postcodes.csv";

    /// Adds the lines of a word list, such as `nicknames.txt`, to the built-in list of that name.
    pub fn add(&mut self, file_name: &str, text: &str) -> Result<(), DictionaryError> {
        let known = || List::ALL.iter().copied();
        let Some(list) = known().find(|list| list.file_name().eq_ignore_ascii_case(file_name)) else {
            let names = known().map(List::file_name).chain([Self::REFERENCE_FILE]);
            return Err(DictionaryError::UnknownFile(UnknownName::new("word list", file_name, names)));
        };
        for line in parse_list(text) {
            line.and_then(|line| check(list, &line).map_err(|problem| (line.number, problem.to_owned())))
                .map_err(|(line, problem)| DictionaryError::BadLine {
                    file: file_name.to_owned(),
                    line,
                    problem,
                })?;
        }
        self.lists.push((list, text.into()));
        self.references = Arc::default();
        Ok(())
    }

    /// Adds a row of the reference. With an empty `street`, the postcode is one of the whole city's.
    pub fn add_place(&mut self, street: &str, city: &str, postcode: &str) {
        let place = Place { street: street.into(), city: city.into(), postcode: postcode.into() };
        Arc::make_mut(&mut self.places).push(place);
        self.references = Arc::default();
    }

    pub(super) fn lists(&self) -> &[(List, Arc<str>)] {
        &self.lists
    }

    pub(super) fn reference(&self, region: Region) -> Arc<Reference> {
        self.references[region as usize].get_or_init(|| Arc::new(Reference::new(self.places.clone()))).clone()
    }
}

impl fmt::Debug for Dictionaries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dictionaries({} lists, {} places)", self.lists.len(), self.places.len())
    }
}

fn check(list: List, line: &Line) -> Result<(), &'static str> {
    let is_one_of = |allowed: &[&str]| allowed.contains(&line.standard) && !line.variants.is_empty();
    if key(line.standard).is_empty() {
        return Err("write a word, or `Standard = variant, variant`");
    }
    if line.standard.chars().any(char::is_control) {
        return Err("holds a tab or another control character; write `Standard = variant, variant`");
    }
    match list {
        List::Nicknames if line.variants.is_empty() => Err("write `Formal name = nickname, nickname`"),
        List::GivenNames if !is_one_of(&["male", "female", "either"]) => {
            Err("start the line with `male =`, `female =` or `either =`")
        }
        List::Sexes if !is_one_of(&["male", "female", "other"]) => {
            Err("start the line with `male =`, `female =` or `other =`")
        }
        List::Booleans if !is_one_of(&["true", "false"]) => Err("start the line with `true =` or `false =`"),
        List::Months
            if !line.variants.is_empty()
                && !line.standard.parse().is_ok_and(|month: u8| (1..=12).contains(&month)) =>
        {
            Err("start the line with the month's number, as in `3 = March`")
        }
        _ => Ok(()),
    }
}

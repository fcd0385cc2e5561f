//! The word lists, as one region sees them.

use std::sync::{Arc, OnceLock};

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use onefold_model::Region;
use smallvec::SmallVec;

use super::dictionaries::Dictionaries;
use super::text::{self, key};

macro_rules! lists {
    ($($variant:ident = $file:literal, $reach:ident;)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(super) enum List { $($variant),+ }

        impl List {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn file_name(self) -> &'static str {
                match self { $(Self::$variant => $file),+ }
            }

            pub fn built_in(self) -> &'static str {
                match self { $(Self::$variant => include_str!(concat!("../../data/", $file))),+ }
            }

            fn reach(self) -> Reach {
                match self { $(Self::$variant => Reach::$reach),+ }
            }
        }
    };
}

lists! {
    Booleans = "booleans.txt", Abroad;
    Cities = "cities.txt", Home;
    Countries = "countries.txt", Abroad;
    Directions = "directions.txt", Home;
    FamilyNames = "family_names.txt", Abroad;
    Fillers = "fillers.txt", Home;
    GivenNames = "given_names.txt", Abroad;
    LegalForms = "legal_forms.txt", Abroad;
    Measures = "measures.txt", Abroad;
    Months = "months.txt", Abroad;
    Nicknames = "nicknames.txt", Abroad;
    OrgWords = "org_words.txt", Home;
    Particles = "particles.txt", Abroad;
    PlaceWords = "place_words.txt", Home;
    Sexes = "sexes.txt", Abroad;
    States = "states.txt", Home;
    StreetTypes = "street_types.txt", Home;
    Suffixes = "suffixes.txt", Abroad;
    Titles = "titles.txt", Abroad;
    Units = "units.txt", Home;
}

/// Whether other regions' lines count too, for words that the region's own lines lack.
#[derive(PartialEq)]
enum Reach {
    Home,
    Abroad,
}

pub(super) struct Lexicon {
    pub region: Region,
    additions: Vec<(List, Arc<str>)>,
    lists: [OnceLock<WordList>; List::ALL.len()],
}

impl Lexicon {
    pub fn new(region: Region, dictionaries: &Dictionaries) -> Arc<Self> {
        static BUILT_IN: [OnceLock<Arc<Lexicon>>; Region::ALL.len()] = [const { OnceLock::new() }; _];
        let additions = dictionaries.lists();
        let make = || {
            Arc::new(Self { region, additions: additions.to_vec(), lists: [const { OnceLock::new() }; _] })
        };
        if additions.is_empty() { BUILT_IN[region as usize].get_or_init(make).clone() } else { make() }
    }

    pub fn list(&self, list: List) -> &WordList {
        self.lists[list as usize].get_or_init(|| self.load(list))
    }

    pub fn has_additions(&self) -> bool {
        !self.additions.is_empty()
    }

    /// English addresses start with the house number, and end the street's name with its type.
    pub fn is_english(&self) -> bool {
        matches!(self.region, Region::Gb | Region::Us | Region::Au)
    }

    fn load(&self, list: List) -> WordList {
        let mut words = WordList::default();
        let lines = |text| parse_list(text).filter_map(Result::ok);
        for (_, text) in self.additions.iter().filter(|(of, _)| *of == list) {
            // Users' nicknames add to a word's meanings. In other lists they overrule the built-in one.
            let rank = if list == List::Nicknames { Rank::Home } else { Rank::User };
            lines(text)
                .filter(|line| line.applies_to(self.region))
                .for_each(|line| words.add(list, &line, rank));
        }
        let (home, abroad): (Vec<_>, Vec<_>) =
            lines(list.built_in()).partition(|line| line.applies_to(self.region));
        home.iter().for_each(|line| words.add(list, line, Rank::Home));
        if list.reach() == Reach::Abroad {
            abroad.iter().for_each(|line| words.add(list, line, Rank::Abroad));
        }
        words
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Rank {
    User,
    Home,
    Abroad,
}

pub(super) struct Entry {
    /// What the word stands for, best first.
    meanings: SmallVec<[CompactString; 1]>,
    /// The word is also an ordinary name or word, so it takes more evidence to read it this way.
    pub doubtful: bool,
    is_phrase: bool,
    rank: Rank,
}

impl Entry {
    pub fn standard(&self) -> &str {
        &self.meanings[0]
    }

    pub fn is_foreign(&self) -> bool {
        self.rank == Rank::Abroad
    }
}

#[derive(Default)]
pub(super) struct WordList {
    entries: HashMap<CompactString, Entry>,
    /// Endings of compound words, and their standard form: ("str.", "straße").
    pub endings: Vec<(CompactString, CompactString)>,
    longest_key: usize,
    /// The words of all phrases, so that most text needs no look-up of phrases.
    phrase_words: HashSet<CompactString>,
}

impl WordList {
    pub fn get(&self, word: &str) -> Option<&Entry> {
        // Accents and punctuation make a word longer than its key, but not by this much.
        if word.len() > 2 * self.longest_key + 4 {
            return None;
        }
        self.get_key(&key(word))
    }

    pub fn get_key(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub fn standard(&self, word: &str) -> Option<&str> {
        self.get(word).map(Entry::standard)
    }

    /// The longest listed phrase that `words` start with, and its number of words.
    pub fn leading(&self, words: &[&str], most: usize) -> Option<(&Entry, usize)> {
        self.longest(words.first()?, most.min(words.len()), |count| &words[..count])
    }

    /// The longest listed phrase that `words` end with, and its number of words.
    pub fn trailing(&self, words: &[&str], most: usize) -> Option<(&Entry, usize)> {
        self.longest(words.last()?, most.min(words.len()), |count| &words[words.len() - count..])
    }

    fn longest<'w>(
        &self,
        edge: &str,
        most: usize,
        run: impl Fn(usize) -> &'w [&'w str],
    ) -> Option<(&Entry, usize)> {
        let key = key(edge);
        let may_be_in_phrase =
            key.len() == 1 || edge.contains(['.', '-']) || self.phrase_words.contains(&key);
        let phrase = || (2..=most).rev().find_map(|count| Some((self.phrase(run(count))?, count)));
        may_be_in_phrase
            .then(phrase)
            .flatten()
            .or_else(|| Some((self.get_key(&key).filter(|_| most > 0)?, 1)))
    }

    fn phrase(&self, words: &[&str]) -> Option<&Entry> {
        match words {
            _ if words.iter().map(|word| word.len()).sum::<usize>() > self.longest_key + 8 => None,
            [first, .., last] if text::has_letter(first) && text::has_letter(last) => {
                {
                    // "L. L. C." spells one word, but "Mr S" is not "Mrs".
                    let spelt_out = || words.iter().all(|word| key(word).len() == 1);
                    self.get(&text::join(words)).filter(|entry| entry.is_phrase || spelt_out())
                }
            }
            _ => None,
        }
    }

    pub fn roots(&self, folded: &str) -> &[CompactString] {
        self.get_key(folded).map_or(&[], |entry| &entry.meanings)
    }

    fn add(&mut self, list: List, line: &Line, rank: Rank) {
        let standard = line.standard.trim_end_matches('?');
        if let Some(ending) = standard.strip_prefix('-') {
            let spellings = if line.variants.is_empty() { line.standard } else { line.variants };
            let spelling = |written: &str| written.trim().trim_start_matches('-').to_lowercase().into();
            return self
                .endings
                .extend(spellings.split(',').map(|written| (spelling(written), ending.into())));
        }
        match list {
            List::Nicknames => {
                let root = text::fold(standard);
                line.variants().for_each(|nickname| self.insert(nickname, &root, rank));
            }
            List::GivenNames => line.variants().for_each(|name| self.insert(name, standard, rank)),
            _ if line.variants.is_empty() => {
                line.standard.split(',').map(str::trim).for_each(|word| self.insert(word, word, rank));
            }
            _ => [line.standard]
                .into_iter()
                .chain(line.variants())
                .for_each(|word| self.insert(word, standard, rank)),
        }
    }

    fn insert(&mut self, word: &str, meaning: &str, rank: Rank) {
        let (key, meaning) = (key(word), meaning.trim_end_matches('?'));
        if key.is_empty() {
            return;
        }
        self.longest_key = self.longest_key.max(key.len());
        let new =
            || Entry { meanings: SmallVec::new(), doubtful: word.ends_with('?'), is_phrase: false, rank };
        let entry = self.entries.entry(key).or_insert_with(new);
        if word.trim_end_matches(['.', '?']).contains([' ', '.', '-']) {
            entry.is_phrase = true;
            self.phrase_words.extend(text::fold(word).split(' ').map(CompactString::from));
        }
        if entry.rank == rank && !entry.meanings.iter().any(|known| known == meaning) {
            entry.meanings.push(meaning.into());
        }
    }
}

/// `Standard = variant, variant`, or `word, word`.
pub(super) struct Line<'a> {
    pub number: usize,
    /// A bit for each region.
    regions: u32,
    pub standard: &'a str,
    pub variants: &'a str,
}

impl Line<'_> {
    fn applies_to(&self, region: Region) -> bool {
        self.regions & (1 << region as u32) != 0
    }

    fn variants(&self) -> impl Iterator<Item = &str> {
        self.variants.split(',').map(str::trim).filter(|variant| !variant.is_empty())
    }
}

/// The lines of a word list, or a line's number and what is wrong with it.
pub(super) fn parse_list(text: &str) -> impl Iterator<Item = Result<Line<'_>, (usize, String)>> {
    let mut regions = u32::MAX;
    text.trim_start_matches('\u{feff}').lines().zip(1..).filter_map(move |(line, number)| {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            return None;
        }
        if let Some(names) = line.strip_prefix('[') {
            return section(names).map(|named| regions = named).err().map(|why| Err((number, why)));
        }
        let (standard, variants) = line.split_once('=').unwrap_or((line, ""));
        Some(Ok(Line { number, regions, standard: standard.trim(), variants: variants.trim() }))
    })
}

fn section(names: &str) -> Result<u32, String> {
    let names = names.strip_suffix(']').ok_or("a heading needs its closing `]`")?;
    names.split([' ', ',']).filter(|name| !name.is_empty()).try_fold(0, |regions, name| match name {
        "all" => Ok(u32::MAX),
        _ => name
            .parse::<Region>()
            .map(|region| regions | 1 << region as u32)
            .map_err(|error| error.to_string()),
    })
}

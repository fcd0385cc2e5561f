//! Guesses each column's field type from its name and its values.

use compact_str::CompactString;
use foldhash::HashSet;
use onefold_model::FieldType;
use onefold_resolve::clean::{AMBIGUOUS_DATE, Cleaned, Cleaner, Status, fold};

/// Values of a column that are enough to judge it by.
const ENOUGH: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Guess {
    pub kind: FieldType,
    /// False for a column that may say nothing about who a record is, such as a date of entry.
    pub matched: bool,
}

/// One guess for each of a table's columns, given as its name and a sample of its values.
pub fn infer_types(cleaner: &Cleaner, columns: &[(&str, Vec<&str>)]) -> Vec<Guess> {
    use FieldType::{BirthDate, FamilyName, GivenName, NationalId, OrgName, PersonName, Sex};
    let guess = |(name, values): &(&str, Vec<&str>)| Column::new(cleaner, values).guess(name);
    let mut guesses: Vec<Guess> = columns.iter().map(guess).collect();
    // A party has one of each of these. A second is a spouse's, a contact's or a copy, and would mislead.
    for kind in [PersonName, GivenName, FamilyName, OrgName, BirthDate, Sex, NationalId] {
        let rivals: Vec<_> =
            (0..columns.len()).filter(|&at| guesses[at] == Guess { kind, matched: true }).collect();
        let fullest = rivals.iter().map(|&at| columns[at].1.len()).max().unwrap_or(0);
        let rank = |&&at: &&usize| {
            let (name, values) = &columns[at];
            (
                values.len() * 2 < fullest,
                matches!(by_name(name), Named::Unknown),
                words_of(name).split(' ').count(),
            )
        };
        let best = rivals.iter().min_by_key(rank);
        rivals.iter().for_each(|at| guesses[*at].matched = Some(at) == best);
    }
    // A name that only its values gave away may be anyone's, such as a director's, if the party has a name already.
    let is_name = |guess: &Guess| guess.matched && matches!(guess.kind, PersonName | GivenName | OrgName);
    let is_labelled = |at: usize| !matches!(by_name(columns[at].0), Named::Unknown);
    if (0..columns.len()).any(|at| is_name(&guesses[at]) && is_labelled(at)) {
        (0..columns.len()).for_each(|at| guesses[at].matched &= is_labelled(at) || !is_name(&guesses[at]));
    }
    let has = |guesses: &[Guess], kind| guesses.iter().any(|guess| guess.kind == kind && guess.matched);
    // A whole name beside its parts would count the same evidence twice.
    let name_is_split = has(&guesses, FieldType::GivenName) && has(&guesses, FieldType::FamilyName);
    for guess in guesses.iter_mut().filter(|guess| guess.kind == FieldType::PersonName) {
        guess.matched &= !name_is_split;
    }
    guesses
}

/// The type that a name alone suggests.
pub fn type_by_name(name: &str) -> Option<FieldType> {
    match by_name(name) {
        Named::Type(kind) => Some(kind),
        Named::Carried | Named::Unknown => None,
    }
}

enum Named {
    Type(FieldType),
    Carried,
    Unknown,
}

/// "billingZip2" gives "billing zip 2".
pub fn words_of(name: &str) -> CompactString {
    let mut spaced = String::new();
    for (previous, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if previous.is_lowercase() && letter.is_uppercase() || previous.is_alphabetic() && letter.is_numeric()
        {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    fold(&spaced)
}

fn by_name(name: &str) -> Named {
    let words = format!(" {} ", words_of(name));
    let is_named = |known: &str| match known.strip_suffix('!') {
        Some(whole) => words.trim() == whole,
        None => words.contains(&format!(" {known} ")) || words.replace(' ', "") == known.replace(' ', ""),
    };
    let mut lines = include_str!("column_names.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(" = "));
    match lines.find(|(_, names)| names.split(", ").any(is_named)) {
        Some((kind, _)) => kind.parse().map_or(Named::Carried, Named::Type),
        None => Named::Unknown,
    }
}

struct Column<'a> {
    cleaner: &'a Cleaner,
    /// Without fillers, and spread over the sample.
    values: Vec<&'a str>,
}

impl<'a> Column<'a> {
    fn new(cleaner: &'a Cleaner, sample: &[&'a str]) -> Self {
        let spread = sample.iter().copied().step_by(sample.len().div_ceil(ENOUGH).max(1));
        Self {
            cleaner,
            values: spread.filter(|value| cleaner.clean(FieldType::Text, value).is_valid()).collect(),
        }
    }

    fn guess(&self, name: &str) -> Guess {
        let matched = match by_name(name) {
            // "Program name" and "Product name" name no party.
            Named::Type(FieldType::PersonName)
                if words_of(name).contains(' ')
                    && self.given_names() < 0.15
                    && self.legal_forms() < 0.3
                    && self.repeats() =>
            {
                None
            }
            Named::Type(kind) => self.confirm(kind),
            Named::Carried => None,
            Named::Unknown => self.identifying_type(),
        };
        Guess { kind: matched.unwrap_or_else(|| self.plain_type()), matched: matched.is_some() }
    }

    /// The share of values that pass `test` when cleaned as `kind`, leaving out that type's fillers.
    fn share(&self, kind: FieldType, test: impl Fn(&str, &Cleaned) -> bool) -> f64 {
        let cleaned = self.values.iter().map(|value| (value, self.cleaner.clean(kind, value)));
        let results: Vec<bool> = cleaned
            .filter(|(_, cleaned)| cleaned.status != Status::Filler)
            .map(|(raw, cleaned)| test(raw, &cleaned))
            .collect();
        results.iter().filter(|passed| **passed).count() as f64 / results.len().max(1) as f64
    }

    fn valid(&self, kind: FieldType) -> f64 {
        self.share(kind, |_, cleaned| cleaned.is_valid() || cleaned.status == Status::Invalid(AMBIGUOUS_DATE))
    }

    fn raw_share(&self, test: impl Fn(&str) -> bool) -> f64 {
        self.values.iter().filter(|value| test(value)).count() as f64 / self.values.len().max(1) as f64
    }

    fn given_names(&self) -> f64 {
        self.share(FieldType::PersonName, |_, name| {
            name.part("given").is_some_and(|given| self.cleaner.is_given_name(&fold(given)))
        })
    }

    fn legal_forms(&self) -> f64 {
        self.share(FieldType::OrgName, |_, name| name.part("legal_form").is_some())
    }

    fn repeats(&self) -> bool {
        self.values.len() > 4 * self.values.iter().collect::<HashSet<_>>().len()
    }

    fn is_wording(&self) -> bool {
        self.raw_share(|value| value.chars().any(char::is_alphabetic)) >= 0.5
    }

    fn several_words(&self) -> f64 {
        self.raw_share(|value| value.trim().contains([' ', ',']))
    }

    /// The type that a name suggests, unless the values say otherwise.
    fn confirm(&self, kind: FieldType) -> Option<FieldType> {
        use FieldType::*;
        let has_digits =
            |least| self.raw_share(|value| value.bytes().filter(u8::is_ascii_digit).count() >= least) >= 0.5;
        match kind {
            _ if self.values.is_empty() => Some(kind),
            PersonName | OrgName | Address | Street | City | GivenName | FamilyName if !self.is_wording() => {
                None
            }
            FamilyName if self.several_words() > 0.7 && self.given_names() > 0.5 => Some(PersonName),
            PersonName if self.several_words() < 0.3 => {
                Some(if self.given_names() > 0.4 { GivenName } else { FamilyName })
            }
            PersonName
                if self.legal_forms() > 0.3
                    || self.raw_share(|name| name.split_whitespace().count() > 3) > 0.3
                        && self.given_names() < 0.3 =>
            {
                Some(OrgName)
            }
            Address if self.share(Address, |_, address| address.part("city").is_some()) < 0.5 => Some(Street),
            NationalId | CompanyId if self.valid(kind) < 0.5 || self.raw_share(|id| id.len() < 8) > 0.8 => {
                has_digits(4).then_some(Id)
            }
            Phone => has_digits(6).then_some(Phone),
            Postcode => has_digits(1).then_some(Postcode),
            Email | BirthDate | Sex | Country | HouseNumber if self.valid(kind) < 0.5 => None,
            _ => Some(kind),
        }
    }

    /// A type whose values cannot be taken for anything else.
    fn identifying_type(&self) -> Option<FieldType> {
        use FieldType::*;
        let checksummed = |kind| self.share(kind, |raw, id| id.checksummed && raw.len() >= 8) > 0.8;
        let is_dialled = |raw: &str, phone: &Cleaned| {
            phone.is_valid() && phone.value.starts_with('+') && raw.contains(['+', '(', ' ', '-'])
        };
        let has_part = |kind, part| {
            self.share(kind, |_, cleaned| cleaned.is_valid() && cleaned.part(part).is_some()) > 0.8
        };
        let tests: [(FieldType, &dyn Fn() -> bool); 9] = [
            (Email, &|| self.valid(Email) > 0.7),
            (NationalId, &|| checksummed(NationalId)),
            (CompanyId, &|| checksummed(CompanyId)),
            (Phone, &|| self.valid(Date) < 0.5 && self.share(Phone, is_dialled) > 0.7),
            (Sex, &|| self.share(Sex, |raw, sex| sex.is_valid() && raw.len() > 1) > 0.9),
            (OrgName, &|| self.legal_forms() > 0.5),
            (PersonName, &|| self.several_words() > 0.7 && self.given_names() > 0.5),
            (GivenName, &|| self.given_names() > 0.6),
            (Address, &|| self.is_wording() && has_part(Address, "postcode") && has_part(Address, "street")),
        ];
        tests.into_iter().find(|(_, test)| test()).map(|(kind, _)| kind)
    }

    /// The type of a column that is not matched on.
    fn plain_type(&self) -> FieldType {
        let is_code = |value: &str| {
            value.starts_with(['0', '+']) && value[1..].starts_with(|next: char| next.is_ascii_digit())
        };
        let is_bare_number = |value: &str| value.parse::<f64>().is_ok();
        if self.raw_share(is_bare_number) == 0.0 && self.valid(FieldType::Date) == 1.0 {
            FieldType::Date
        } else if self.raw_share(is_code) == 0.0 && self.raw_share(is_bare_number) == 1.0 {
            FieldType::Number
        } else if self.repeats() {
            FieldType::Category
        } else {
            FieldType::Text
        }
    }
}

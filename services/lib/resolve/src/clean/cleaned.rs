//! What cleaning gives back.

use compact_str::CompactString;
use onefold_model::FieldType;

/// Cleaned text holds no control characters, so this one can separate parts.
const SEPARATOR: char = '\u{1f}';

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    Valid,
    Empty,
    /// Stands for "no value", as "unknown" and 1900-01-01 do.
    Filler,
    /// With the reason.
    Invalid(&'static str),
}

impl Status {
    /// Why a value does not count, unless it does.
    pub fn reason(self) -> Option<&'static str> {
        match self {
            Self::Valid => None,
            Self::Empty => Some("empty"),
            Self::Filler => Some("a filler, which stands for no value"),
            Self::Invalid(why) => Some(why),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cleaned {
    /// The standard display form. If invalid, a tidied form that may still be compared loosely.
    pub value: CompactString,
    pub status: Status,
    /// True for an id that passed a real checksum.
    pub checksummed: bool,
    kind: FieldType,
    /// In the order of `part_names(kind)`, in one string so that short ones need no allocation.
    parts: CompactString,
}

/// The parts that values of a type are split into.
pub fn part_names(kind: FieldType) -> &'static [&'static str] {
    match kind {
        FieldType::PersonName => &["title", "given", "middle", "family", "suffix"],
        FieldType::GivenName => &["title"],
        FieldType::FamilyName => &["suffix"],
        FieldType::OrgName => &["name", "legal_form"],
        FieldType::NationalId => &["birth_date", "sex"],
        FieldType::Phone | FieldType::Postcode => &["extension"],
        FieldType::Address => &["street", "number", "unit", "city", "postcode"],
        FieldType::Street => &["street", "number", "unit"],
        FieldType::City => &["city", "district"],
        _ => &[],
    }
}

impl Cleaned {
    pub fn is_valid(&self) -> bool {
        self.status == Status::Valid
    }

    pub fn part(&self, name: &str) -> Option<&str> {
        self.parts().find_map(|(part, text)| (part == name).then_some(text))
    }

    /// The parts that this value has, by name.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = part_names(self.kind).iter().copied();
        names.zip(self.parts.split([SEPARATOR])).filter(|(_, text)| !text.is_empty())
    }

    fn new(value: CompactString, status: Status) -> Self {
        Self { value, status, checksummed: false, kind: FieldType::Text, parts: CompactString::default() }
    }

    pub(super) fn valid(value: impl Into<CompactString>) -> Self {
        Self::new(value.into(), Status::Valid)
    }

    pub(super) fn invalid(value: impl Into<CompactString>, why: &'static str) -> Self {
        Self::new(value.into(), Status::Invalid(why))
    }

    /// An id that is valid if it passes its checksum.
    pub(super) fn checked(value: impl Into<CompactString>, passes: bool) -> Self {
        match passes {
            true => Self { checksummed: true, ..Self::valid(value) },
            false => Self::invalid(value, "the check digit is wrong"),
        }
    }

    pub(super) fn empty() -> Self {
        Self::new(CompactString::default(), Status::Empty)
    }

    pub(super) fn filler() -> Self {
        Self::new(CompactString::default(), Status::Filler)
    }

    pub(super) fn with_parts(mut self, kind: FieldType, parts: &[&str]) -> Self {
        assert_eq!(parts.len(), part_names(kind).len());
        self.kind = kind;
        let used = parts.iter().rposition(|part| !part.is_empty()).map_or(0, |last| last + 1);
        for (position, part) in parts[..used].iter().enumerate() {
            if position > 0 {
                self.parts.push(SEPARATOR);
            }
            self.parts.push_str(part);
        }
        self
    }
}

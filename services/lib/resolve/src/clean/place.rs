//! Cities with their districts, and postcodes.

use compact_str::{CompactString, format_compact};
use onefold_model::{FieldType, Region};

use super::Cleaned;
use super::identifier::{as_typed, compact, pad};
use super::lexicon::{Lexicon, List};
use super::text::{self, has_letter, is_digits, push_proper, push_word, starts_with_digit};

pub(super) fn city(lexicon: &Lexicon, text: &str) -> Cleaned {
    if !has_letter(text) {
        return Cleaned::invalid(text, "holds no letter");
    }
    let cased = text::is_mixed_case(text);
    let (name, district) = split_district(lexicon, without_postcode(text));
    let name = match lexicon.list(List::Cities).standard(name) {
        Some(standard) => standard.into(),
        None => place_name(lexicon, name, cased),
    };
    let mut standard_district = CompactString::default();
    for word in text::split_words(district.trim_matches([' ', ',', '-', '(', ')', '/'])) {
        if word.len() <= 4
            && (text::has_digit(word)
                || text::is_roman_numeral(word)
                || lexicon.list(List::States).get(word).is_some())
        {
            push_word(&mut standard_district, &word.to_uppercase());
        } else {
            push_place_word(lexicon, &mut standard_district, word, cased);
        }
    }
    if name.is_empty() {
        return Cleaned::invalid(text, "holds no name");
    }
    Cleaned::valid(name.as_str()).with_parts(FieldType::City, &[&name, &standard_district])
}

/// "110 00 Praha", but not "29 Palms".
fn without_postcode(text: &str) -> &str {
    let name = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ' ');
    if text.len() - name.len() > 4 && text[..text.len() - name.len()].ends_with(' ') { name } else { text }
}

/// A district follows a comma, a spaced hyphen or a number. After a plain hyphen or space, the city must be
/// a listed one, since Frýdek-Místek and London Colney are towns of their own.
fn split_district<'a>(lexicon: &Lexicon, text: &'a str) -> (&'a str, &'a str) {
    let cities = lexicon.list(List::Cities);
    if !text.contains([' ', ',', '-', '(']) && !text.ends_with(|letter: char| letter.is_ascii_digit())
        || cities.get(text).is_some()
    {
        return (text, "");
    }
    for (at, letter) in text.char_indices().skip(1) {
        let (name, rest) = text.split_at(at);
        let next_word = || rest[1..].split([' ', '-', ',']).next().unwrap_or("");
        let is_district = match letter {
            ',' | '(' => true,
            ' ' if rest.starts_with(" - ") || starts_with_digit(&rest[1..]) => true,
            ' ' => {
                let word = next_word();
                let is_numbered =
                    text::is_roman_numeral(word) || matches!(word, "I" | "V") || text::has_digit(word);
                // "Brno střed" is in Brno, but "Teplice nad Metují" is not in Teplice.
                let may_be_named =
                    || !lexicon.is_english() && lexicon.list(List::PlaceWords).get(word).is_none();
                (is_numbered && word.len() <= 4 && !lexicon.is_english())
                    || ((is_numbered || (lexicon.region != Region::Neutral && may_be_named()))
                        && cities.get(name).is_some())
            }
            '-' => !lexicon.is_english() && cities.get(name).is_some(),
            '0'..='9' => is_digits(rest) && cities.get(name).is_some(),
            _ => false,
        };
        if is_district {
            return (name.trim_end(), rest);
        }
    }
    (text, "")
}

fn place_name(lexicon: &Lexicon, text: &str, cased: bool) -> CompactString {
    let mut name = CompactString::default();
    if !text.contains([' ', '.', '-']) {
        push_proper(&mut name, text);
        return name;
    }
    text::split_words(text).iter().for_each(|word| push_place_word(lexicon, &mut name, word, cased));
    name
}

/// Appends a word of a place's name. Where the writer used both cases, a later word may stay in lower case.
pub(super) fn push_place_word(lexicon: &Lexicon, name: &mut CompactString, word: &str, cased: bool) {
    let listed = |word: &str| {
        let entry = lexicon.list(List::PlaceWords).get(word)?;
        (!entry.doubtful || word.ends_with('.')).then(|| entry.standard())
    };
    match listed(word) {
        Some(standard) if name.is_empty() => push_proper(name, standard),
        Some(standard) => push_word(name, standard),
        None if text::is_roman_numeral(word) && !name.is_empty() => push_word(name, &word.to_uppercase()),
        None if cased
            && !name.is_empty()
            && !lexicon.is_english()
            && (text::has_lower(word) || word.chars().count() <= 3) =>
        {
            push_word(name, word)
        }
        None => {
            let start = name.len();
            push_proper(name, word);
            // "Stoke-on-Trent"
            for inner in
                word.split('-').skip(1).filter_map(listed).filter(|inner| !text::is_capitalised(inner))
            {
                let found = name[start..].to_ascii_lowercase().find(format_compact!("-{inner}-").as_str());
                if let Some(at) = found.map(|at| start + at + 1) {
                    name.replace_range(at..at + inner.len(), inner);
                }
            }
        }
    }
}

pub(super) fn postcode(region: Region, text: &str) -> Cleaned {
    let text = as_typed(text).unwrap_or(text.into());
    let whole = compact(&text);
    if whole.bytes().all(|digit| digit == b'0') || matches!(whole.as_str(), "99999" | "999999999" | "ZZ999ZZ")
    {
        return Cleaned::filler();
    }
    let code = match region {
        Region::Cz | Region::Sk | Region::Fi | Region::De => ["CZ", "SK", "FIN", "FI", "DE", "D"]
            .iter()
            .find_map(|country| whole.strip_prefix(country))
            .unwrap_or(&whole),
        _ => &whole,
    };
    match (region, if is_digits(code) { code.len() } else { 0 }) {
        (Region::Cz, 5) | (Region::Sk | Region::De, 4 | 5) | (Region::Fi | Region::Us, 3..=5) => {
            Cleaned::valid(pad(code, 5))
        }
        (Region::Us, 7..=9) => {
            let code = pad(code, 9);
            Cleaned::valid(&code[..5]).with_parts(FieldType::Postcode, &[&code[5..]])
        }
        (Region::Au, 3 | 4) => Cleaned::valid(pad(code, 4)),
        (Region::Gb | Region::Neutral, _) if is_british(code) => {
            let (outward, inward) = code.split_at(code.len() - 3);
            Cleaned::valid(text::join(&[outward, inward]))
        }
        (Region::Neutral, _) if text::has_digit(code) && (3..=10).contains(&code.len()) => {
            Cleaned::valid(code)
        }
        _ => Cleaned::invalid(code, "not a postcode of its region"),
    }
}

fn is_british(code: &str) -> bool {
    let shape: CompactString = code
        .chars()
        .map(|letter| match letter {
            '0'..='9' => '9',
            'A'..='Z' => 'A',
            _ => '?',
        })
        .collect();
    matches!(shape.strip_suffix("9AA"), Some("A9" | "A99" | "A9A" | "AA9" | "AA99" | "AA9A"))
        || code == "GIR0AA"
}

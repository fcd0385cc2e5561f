//! Values that stand for "no value". Those that many strangers merely share are the matcher's to find.

use onefold_model::FieldType;

use super::lexicon::{Lexicon, List};
use super::text::{is_capitalised, key};

/// Longer than any filler, with its punctuation.
const LONGEST: usize = 48;

pub(super) fn is_filler(words: &Lexicon, kind: FieldType, text: &str) -> bool {
    if text.len() > LONGEST || (kind == FieldType::Email && text.contains('@')) {
        return false;
    }
    if matches!(text.as_bytes(), [b'1'..=b'9', ..]) && !words.has_additions() {
        // No built-in filler starts with a digit.
        return false;
    }
    let key = key(text);
    if key.is_empty() {
        // "+" and "<" can be grades or codes, but no other type is written without a letter or digit.
        let is_sign = matches!(kind, FieldType::Category | FieldType::Text);
        return !is_sign || text.bytes().all(|byte| b"-?._ ".contains(&byte));
    }
    if key.bytes().all(|byte| byte == b'x') {
        return match kind {
            FieldType::Category | FieldType::Id | FieldType::Text => key.len() > 2,
            FieldType::GivenName | FieldType::MiddleName | FieldType::OrgName => key.len() > 1,
            _ => true,
        };
    }
    let is_spreadsheet_error = text.starts_with('#') && text.ends_with(['!', '?']) && !text.contains(' ');
    if is_spreadsheet_error || text == "\\N" || (key == "0" && is_wording(kind)) {
        return true;
    }
    let Some(entry) = words.list(List::Fillers).get_key(&key) else { return false };
    // Null and Na are family names, and "none" is a fair answer in a category.
    let may_be_meant = match kind {
        FieldType::Category | FieldType::Id | FieldType::Text => key != "null" && key != "nan",
        _ => is_wording(kind) && is_capitalised(text) && key != "none",
    };
    !(entry.doubtful && may_be_meant && text.chars().all(char::is_alphabetic))
}

fn is_wording(kind: FieldType) -> bool {
    use FieldType::{Address, City, FamilyName, GivenName, MiddleName, OrgName, PersonName, Street};
    matches!(kind, PersonName | GivenName | MiddleName | FamilyName | OrgName | Address | Street | City)
}

/// Digits typed to get past a required field: 000000000, 999999999, 123456789.
pub(super) fn is_made_up(digits: &str) -> bool {
    let Some(first) = digits.bytes().next().filter(u8::is_ascii_digit) else { return false };
    let repeats = digits.bytes().all(|digit| digit == first);
    let counts = || "01234567890".contains(digits) || "9876543210".contains(digits);
    (repeats && (first == b'0' || digits.len() >= 7)) || (digits.len() >= 9 && counts())
}

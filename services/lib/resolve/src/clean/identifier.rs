//! Codes of any kind, and what spreadsheets do to them.

use std::borrow::Cow;

use compact_str::CompactString;

use super::text::is_digits;
use super::{Cleaned, filler, number};

/// From this many digits a code has a fixed layout, so its separators say nothing.
const LONG_CODE: usize = 7;

pub(super) fn clean(text: &str) -> Cleaned {
    let Some(text) = as_typed(text) else { return rounded() };
    let code = compact(&text);
    if filler::is_made_up(&code) {
        return Cleaned::filler();
    }
    if code.len() == text.len() {
        return Cleaned::valid(code);
    }
    // Lot 1/23 is not lot 12/3, and grade A+ is not grade A.
    let short = code.bytes().filter(u8::is_ascii_digit).count() < LONG_CODE;
    let is_digit = |letter: char| letter.is_ascii_digit();
    let mut kept = CompactString::default();
    for piece in text.split([' ', '-', '.', '/', '_', '{', '}']).filter(|piece| !piece.is_empty()) {
        if short && kept.ends_with(is_digit) && piece.starts_with(is_digit) {
            kept.push('-');
        }
        kept.extend(piece.chars().flat_map(char::to_uppercase));
    }
    if text.starts_with('-') && is_digits(&kept) {
        kept.insert(0, '-');
    }
    Cleaned::valid(kept)
}

/// Undoes a spreadsheet's `'00123`, `123455.0` and `7.804123459E+09`. `None` if it has rounded digits away.
pub(super) fn as_typed(text: &str) -> Option<Cow<'_, str>> {
    let text = text.trim_start_matches('\'');
    let Some((whole, rest)) = text.split_once(['.', ',']).filter(|(whole, _)| is_digits(whole)) else {
        return Some(text.into());
    };
    if matches!(rest, "0" | "00") {
        return Some(whole.into());
    }
    let scientific =
        rest.split_once(['E', 'e']).filter(|(fraction, _)| whole.len() == 1 && is_digits(fraction));
    match scientific.and_then(|(fraction, exponent)| Some((fraction, exponent.parse::<u8>().ok()?))) {
        Some((fraction, exponent)) if fraction.len() < usize::from(exponent) => None,
        Some((fraction, exponent)) => {
            Some(number::plain(false, whole, fraction, exponent.into()).into_string().into())
        }
        None => Some(text.into()),
    }
}

/// Strangers' codes round to the same number, so none of it is kept for comparing.
pub(super) fn rounded() -> Cleaned {
    Cleaned::invalid("", "a spreadsheet has rounded its last digits away")
}

/// Letters and digits alone, in upper case.
pub(super) fn compact(text: &str) -> CompactString {
    if is_digits(text) {
        return text.into();
    }
    text.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_uppercase).collect()
}

/// Restores the zeros that a numeric column drops from the front.
pub(super) fn pad(digits: &str, width: usize) -> CompactString {
    std::iter::repeat_n('0', width.saturating_sub(digits.len())).chain(digits.chars()).collect()
}

pub(super) fn digit_at(digits: &str, at: usize) -> u32 {
    u32::from(digits.as_bytes()[at] - b'0')
}

pub(super) fn weighted_sum(digits: &str, weights: &[u32]) -> u32 {
    digits.bytes().zip(weights).map(|(digit, weight)| u32::from(digit - b'0') * weight).sum()
}

/// ISO 7064 MOD 11,10, over digits that end in their check digit.
pub(super) fn passes_mod_11_10(digits: &str) -> bool {
    let step = |check: u32, digit: u8| {
        ((if check == 0 { 10 } else { check }) * 2 % 11 + u32::from(digit - b'0')) % 10
    };
    digits.bytes().fold(5, step) == 1
}

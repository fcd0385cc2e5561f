//! Spacing, letter case and accents.

use std::borrow::Cow;

use compact_str::CompactString;
use onefold_model::FieldType;
use smallvec::SmallVec;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_canonical, is_combining_mark};

pub(super) type Words<'a> = SmallVec<[&'a str; 8]>;

/// The form for comparing: lower case, no accents, no apostrophes, other punctuation as single spaces.
pub fn fold(text: &str) -> CompactString {
    fold_with(text, true)
}

/// The form that word lists are keyed by: folded, without spaces. "s. r. o." and "SRO" are one key.
pub(super) fn key(text: &str) -> CompactString {
    fold_with(text, false)
}

/// Each ASCII character's folded form: a space for punctuation, and 0 for an apostrophe.
const FOLDED: [u8; 128] = {
    let mut table = [b' '; 128];
    let mut byte = 0_u8;
    while byte < 128 {
        if byte.is_ascii_alphanumeric() {
            table[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    (table[b'\'' as usize], table[b'`' as usize]) = (0, 0);
    table
};

fn fold_with(text: &str, spaces: bool) -> CompactString {
    let mut folded = [0; 64];
    if text.len() > folded.len() || !text.is_ascii() {
        return fold_any(text, spaces);
    }
    let (mut length, mut in_word) = (0, false);
    for byte in text.bytes().map(|byte| FOLDED[usize::from(byte & 0x7f)]).filter(|&byte| byte != 0) {
        folded[length & 63] = byte;
        length += usize::from(byte != b' ' || (spaces && in_word));
        in_word = byte != b' ';
    }
    CompactString::from_utf8(folded[..length].trim_ascii_end()).unwrap_or_default()
}

fn fold_any(text: &str, spaces: bool) -> CompactString {
    let mut folded = SmallVec::<[u8; 64]>::new();
    let mut gap = false;
    let mut push = |letter: char| {
        if letter.is_alphanumeric() {
            if std::mem::take(&mut gap) && !folded.is_empty() {
                folded.push(b' ');
            }
            if letter.is_ascii() {
                folded.push(letter.to_ascii_lowercase() as u8);
            } else {
                for lower in letter.to_lowercase() {
                    let buffer = &mut [0; 4];
                    let plain = plain_letters(lower).unwrap_or_else(|| lower.encode_utf8(buffer));
                    folded.extend_from_slice(plain.as_bytes());
                }
            }
        } else if !matches!(letter, '\'' | '’' | '‘' | '`' | '´') {
            gap = spaces;
        }
    };
    for letter in text.chars() {
        if letter.is_ascii() {
            push(letter);
        } else {
            decompose_canonical(letter, |piece| {
                if !is_accent(piece) {
                    push(piece);
                }
            });
        }
    }
    CompactString::from_utf8(folded).unwrap_or_default()
}

/// Vowel signs of Indic and other scripts are combining marks too, but they spell the word.
fn is_accent(letter: char) -> bool {
    letter == 'ʼ' || (is_combining_mark(letter) && !letter.is_alphabetic())
}

/// Latin letters that Unicode does not decompose.
fn plain_letters(letter: char) -> Option<&'static str> {
    Some(match letter {
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'þ' => "th",
        'ı' => "i",
        'ħ' => "h",
        _ => return None,
    })
}

/// Trims, composes accents, and drops what cannot be seen. Only `text` keeps its inner spacing,
/// and line breaks in an address become commas.
pub(super) fn tidy(raw: &str, kind: FieldType) -> Cow<'_, str> {
    let raw = raw.trim();
    let raw = raw.strip_prefix("=\"").and_then(|inner| inner.strip_suffix('"')).map_or(raw, str::trim);
    // Without an early exit, these loops compile to vector instructions.
    let bytes = raw.as_bytes();
    let printable = bytes.iter().fold(true, |all, byte| all & (b' '..=b'~').contains(byte));
    if printable
        && !bytes.iter().zip(bytes.iter().skip(1)).fold(false, |any, pair| any | (pair == (&b' ', &b' ')))
    {
        return Cow::Borrowed(raw);
    }
    let mut tidied = String::with_capacity(raw.len());
    for letter in raw.nfc() {
        match letter {
            '\n' | '\t' | ' ' if kind == FieldType::Text => tidied.push(letter),
            '\r' if kind == FieldType::Text => {}
            '\n' if matches!(kind, FieldType::Address | FieldType::Street) => {
                tidied.truncate(tidied.trim_end_matches([' ', ',']).len());
                tidied.push_str(", ");
            }
            _ if letter.is_whitespace() => {
                if !tidied.ends_with(' ') {
                    tidied.push(' ');
                }
            }
            '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}' => {}
            _ if letter.is_control() => {}
            _ if kind == FieldType::Text => tidied.push(letter),
            '’' | '‘' | '´' | 'ʼ' => tidied.push('\''),
            '‐'..='—' | '−' => tidied.push('-'),
            // Full-width letters and digits, as East Asian keyboards type them.
            '！'..='～' => tidied.extend(char::from_u32(u32::from(letter) - 0xfee0)),
            _ => tidied.push(letter),
        }
    }
    Cow::Owned(tidied.trim().to_owned())
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

pub(super) fn starts_with_digit(text: &str) -> bool {
    text.as_bytes().first().is_some_and(u8::is_ascii_digit)
}

pub(super) fn has_letter(text: &str) -> bool {
    text.chars().any(char::is_alphabetic)
}

pub(super) fn has_lower(text: &str) -> bool {
    text.chars().any(char::is_lowercase)
}

/// Whether the writer used both cases, so that case carries meaning.
pub(super) fn is_mixed_case(text: &str) -> bool {
    has_lower(text) && text.chars().any(char::is_uppercase)
}

/// "Anna", but neither "ANNA" nor "anna".
pub(super) fn is_capitalised(word: &str) -> bool {
    let mut letters = word.chars();
    letters.next().is_some_and(char::is_uppercase) && !letters.any(char::is_uppercase) && has_lower(word)
}

/// Starts a new word in `out`.
pub(super) fn space(out: &mut CompactString) {
    if !out.is_empty() {
        out.push(' ');
    }
}

pub(super) fn push_word(out: &mut CompactString, word: &str) {
    if !word.is_empty() {
        space(out);
        out.push_str(word);
    }
}

pub(super) fn join(words: &[&str]) -> CompactString {
    let mut joined = CompactString::default();
    words.iter().for_each(|word| push_word(&mut joined, word));
    joined
}

/// Appends a word as a proper name: "O'Brien", "McDonald", "Smith-Jones", "Mary's", "71st".
/// Case that looks deliberate ("MacLeod", "d'Arcy") is kept.
pub(super) fn push_proper(out: &mut CompactString, word: &str) {
    space(out);
    let is_plain =
        matches!(word.as_bytes(), [b'A'..=b'Z', rest @ ..] if rest.iter().all(u8::is_ascii_lowercase));
    if (is_plain && !word.starts_with("Mc")) || has_deliberate_case(word) {
        return out.push_str(word);
    }
    let mut start = out.len();
    for (at, letter) in word.char_indices() {
        let rest = word.len() - at;
        let begins = match &out.as_bytes()[start..] {
            [] => true,
            b"Mc" | [_, b'\''] => rest > 2,
            _ => false,
        };
        match (begins, letter.is_ascii()) {
            (true, true) => out.push(letter.to_ascii_uppercase()),
            (false, true) => out.push(letter.to_ascii_lowercase()),
            (true, false) => out.extend(letter.to_uppercase()),
            (false, false) => out.extend(letter.to_lowercase()),
        }
        if matches!(letter, '-' | '.' | '/' | '(' | '"' | '&') {
            start = out.len();
        }
    }
}

fn has_deliberate_case(word: &str) -> bool {
    let (mut upper, mut lower, mut after_upper) = (false, false, false);
    for letter in word.chars() {
        if letter.is_uppercase() && after_upper {
            return false;
        }
        after_upper = letter.is_uppercase();
        upper |= after_upper;
        lower |= letter.is_lowercase();
    }
    let half_capitalised =
        |piece: &[u8]| matches!(piece, [b'-' | b'\'', next, ..] if next.is_ascii_lowercase());
    upper && lower && !word.as_bytes().windows(4).any(half_capitalised) && !starts_with_plain_mc(word)
}

fn starts_with_plain_mc(word: &str) -> bool {
    matches!(word.as_bytes(), [b'M', b'c', next, ..] if next.is_ascii_lowercase())
}

/// Splits at spaces, and after a full stop that runs into the next word ("nám.Míru", "Dr.Smith").
pub(super) fn split_words(text: &str) -> Words<'_> {
    let mut words = Words::new();
    let (bytes, mut start) = (text.as_bytes(), 0);
    for (at, &byte) in bytes.iter().enumerate() {
        let runs_on = byte == b'.' && {
            let next_word =
                text[at + 1..].chars().take_while(|letter| letter.is_alphabetic()).take(3).count();
            next_word == 3 || (starts_with_digit(&text[at + 1..]) && has_letter(&text[start..at]))
        };
        if byte == b' ' || runs_on {
            let end = at + usize::from(runs_on);
            if end > start {
                words.push(&text[start..end]);
            }
            start = at + 1;
        }
    }
    if start < text.len() {
        words.push(&text[start..]);
    }
    words
}

pub(super) fn is_roman_numeral(word: &str) -> bool {
    word.len() <= 6
        && ["II", "III", "IV", "VI", "VII", "VIII", "IX", "XI", "XII", "XIII", "XXIII"]
            .iter()
            .any(|numeral| numeral.eq_ignore_ascii_case(word.trim_end_matches('.')))
}

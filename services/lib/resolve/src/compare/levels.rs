//! How closely two unequal values of each kind agree.

use smallvec::SmallVec;

use super::Level;
use super::text::{common_prefix, edits, is_prefix, same_but_for_spaces, share_a_word, sound, within};
use crate::profile::{Profile, Term, UNLISTED, name_code, words};
use crate::schema::Kind;

/// A value, and the slot that holds its notes. Those of a national id are the birth date in it.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub term: Term<'a>,
    pub profile: Profile<'a>,
    pub notes: Option<usize>,
}

impl<'a> Side<'a> {
    fn notes(&self) -> &'a [u8] {
        self.notes.map_or(&[], |slot| self.profile.text(slot))
    }
}

pub(super) fn level(kind: Kind, left: &Side, right: &Side) -> Level {
    let (a, b) = (left.term.text, right.term.text);
    let is_name = matches!(kind, Kind::Given | Kind::Middle | Kind::Family);
    if is_name && (is_initial(a) || is_initial(b)) {
        return if is_prefix(a, b, 1) { Level::Initial } else { Level::Different };
    }
    if a == b {
        return Level::Exact;
    }
    match kind {
        Kind::Given => given_name(left, right),
        Kind::Middle | Kind::Family | Kind::City => name(a, b, spelling(a, b)),
        Kind::Org | Kind::Text | Kind::Street => phrase(left, right),
        Kind::BirthDate | Kind::Date => date(a, b),
        // Everyone born on one day has nearly the same such id, so a near miss is hardly a slip.
        Kind::NationalId if !left.notes().is_empty() && !right.notes().is_empty() => match code(a, b) {
            Level::Typo => Level::Lookalike,
            _ => Level::Different,
        },
        Kind::NationalId | Kind::CompanyId | Kind::Id => code(a, b),
        Kind::Phone if a.len().min(b.len()) >= 6 && (a.ends_with(b) || b.ends_with(a)) => Level::Variant,
        Kind::Phone => code(a, b),
        Kind::Email => email(a, b),
        Kind::Postcode => postcode(a, b),
        Kind::HouseNumber => house_number(a, b),
        Kind::Category if a.len().max(b.len()) > 4 && can_be_misspelt(a, b) && edits(a, b, 1) == 1 => {
            Level::Typo
        }
        Kind::Category | Kind::Suffix | Kind::Sex | Kind::Unit | Kind::Country | Kind::ExactKey => {
            Level::Different
        }
    }
}

/// One letter of an alphabet. One ideograph, which takes three bytes, is a whole name.
fn is_initial(name: &[u8]) -> bool {
    name.len() == 1 || name.len() == 2 && !name[0].is_ascii()
}

/// The most edits in a typo, in a similar spelling and in a loose one. Longer texts may hold more slips.
fn allowances(a: &[u8], b: &[u8]) -> [usize; 3] {
    match a.len().max(b.len()) {
        0..=3 => [1, 1, 1],
        4 => [1, 1, 2],
        5..=6 => [1, 2, 2],
        7..=10 => [1, 2, 3],
        _ => [2, 3, 3],
    }
}

/// Holds for all names that are at `Level::Typo` or closer.
pub(super) fn is_slip(a: &[u8], b: &[u8]) -> bool {
    within(a, b, allowances(a, b)[0]) || same_but_for_spaces(a, b)
}

fn spelling(a: &[u8], b: &[u8]) -> Level {
    let [typo, similar, loose] = allowances(a, b);
    match edits(a, b, loose) {
        found if found <= typo => Level::Typo,
        _ if same_but_for_spaces(a, b) => Level::Typo,
        found if found <= similar => Level::Similar,
        found if found <= loose => Level::Loose,
        _ => Level::Different,
    }
}

/// "Garcia" is a variant of "Garcia Lopez". "Garcia Ruiz" is only loosely like it, however rare each whole is.
fn name(a: &[u8], b: &[u8], spelling: Level) -> Level {
    let share = share_a_word(a, b, 4);
    let is_within = |part, whole| words(part).all(|word| words(whole).any(|other| other == word));
    if spelling == Level::Typo {
        Level::Typo
    } else if is_prefix(a, b, 3) || share && (is_within(a, b) || is_within(b, a)) {
        Level::Variant
    } else if spelling != Level::Different {
        spelling
    } else if share || a[0] == b[0] && (common_prefix(a, b) >= 4 || sound(a) == sound(b)) {
        Level::Loose
    } else {
        Level::Different
    }
}

fn given_name(left: &Side, right: &Side) -> Level {
    let (a, b) = (left.term.text, right.term.text);
    let (roots_a, roots_b) = (left.notes().as_chunks::<4>().0, right.notes().as_chunks::<4>().0);
    let has_root = |roots: &[[u8; 4]], name| !roots.is_empty() && roots.contains(&name_code(name));
    if has_root(roots_a, b) || has_root(roots_b, a) || roots_a.iter().any(|root| roots_b.contains(root)) {
        return Level::Variant;
    }
    let spelling = spelling(a, b);
    if spelling <= Level::Similar && are_two_names(left.term, right.term) {
        return Level::Lookalike;
    }
    match name(a, b, spelling) {
        Level::Loose if left.term.vouched && right.term.vouched => Level::Different,
        Level::Different if share_a_word(a, b, 2) => Level::Variant,
        level => level,
    }
}

/// Björn folds to "bjorn", and is also written Bjoern.
fn without_umlaut_e(name: &[u8]) -> impl Iterator<Item = u8> {
    let is_umlaut = |at: usize| at > 0 && name[at] == b'e' && matches!(name[at - 1], b'a' | b'o' | b'u');
    (0..name.len()).filter(move |&at| !is_umlaut(at)).map(|at| name[at])
}

/// Whether two close spellings are more likely two names, as twins have, than one name and a slip.
fn are_two_names(a: Term, b: Term) -> bool {
    /// A slip is far rarer than the name: by this many quarters of a bit, at least.
    const SLIP: u8 = 10;
    let (commoner, rarer) = if a.rarity <= b.rarity { (a, b) } else { (b, a) };
    // Victor and Viktor are one name. Daniel and Daniela, or Mara and Mira, are two.
    if a.text.len().min(b.text.len()) > 5 && a.text.last() == b.text.last() && sound(a.text) == sound(b.text)
    {
        return false;
    }
    if without_umlaut_e(a.text).eq(without_umlaut_e(b.text)) {
        return false;
    }
    if a.vouched && b.vouched {
        return true;
    }
    if commoner.rarity != UNLISTED {
        return rarer.rarity - commoner.rarity < SLIP;
    }
    let changed = || a.text.iter().zip(b.text).filter(|(a, b)| a != b).count();
    a.text.len() <= 4 && a.text.len() == b.text.len() && changed() == 1
}

/// Names of organisations and streets: by spelling, then by the share of rare words in common.
fn phrase(left: &Side, right: &Side) -> Level {
    let (a, b) = (left.term.text, right.term.text);
    let digit = |byte: &&u8| byte.is_ascii_digit();
    let spelling = spelling(a, b);
    if spelling == Level::Typo {
        // "School 12" is no slip for "School 13".
        let same_numbers = a.iter().filter(digit).eq(b.iter().filter(digit));
        return if same_numbers { Level::Typo } else { Level::Lookalike };
    }
    if is_acronym(a, b) || is_acronym(b, a) {
        return Level::Variant;
    }
    if !words(a).any(|word| words(b).any(|other| same_word(word, other))) {
        return spelling;
    }
    let (in_b, in_a) = (share_found(left, b), share_found(right, a));
    let by_words = match (in_a.max(in_b), in_a.min(in_b)) {
        (95.., 20..) => Level::Variant,
        (60.., 15..) => Level::Similar,
        (35.., _) => Level::Loose,
        _ => Level::Different,
    };
    by_words.min(spelling)
}

fn is_acronym(short: &[u8], long: &[u8]) -> bool {
    if short.len() < 2 || short.len() * 2 > long.len() || short[0] != long[0] {
        return false;
    }
    let letters = || short.iter().filter(|&&byte| byte != b' ');
    let initials = |least| words(long).filter(move |word| word.len() >= least).map(|word| &word[0]);
    letters().eq(initials(1)) || letters().eq(initials(4))
}

/// The percentage of this side's words, weighted by rarity, that the other text has too.
fn share_found(side: &Side, other: &[u8]) -> u32 {
    /// An unlisted word's rarity, in quarters of a bit.
    const RAREST: u32 = 48;
    let others: SmallVec<[&[u8]; 16]> = words(other).collect();
    let (mut found, mut total) = (0, 1);
    for (word, &rarity) in words(side.term.text).zip(side.notes()) {
        let worth = u32::from(rarity).min(RAREST).min(12 * word.len() as u32).pow(2);
        total += worth;
        found += if others.iter().any(|other| same_word(word, other)) { worth } else { 0 };
    }
    100 * found / total
}

/// Two numbers or short codes that nearly agree are just different.
fn can_be_misspelt(a: &[u8], b: &[u8]) -> bool {
    a.len().min(b.len()) >= 4 && (a[0].is_ascii_alphabetic() || b[0].is_ascii_alphabetic())
}

fn same_word(a: &[u8], b: &[u8]) -> bool {
    let is_near = || (a[0] == b[0] || a.last() == b.last()) && (is_prefix(a, b, 4) || edits(a, b, 1) == 1);
    a == b || can_be_misspelt(a, b) && is_near()
}

/// Dates are eight digits, year first, unless they could not be read.
fn date(a: &[u8], b: &[u8]) -> Level {
    let (Ok(a), Ok(b)) = (<&[u8; 8]>::try_from(a), <&[u8; 8]>::try_from(b)) else {
        let close = edits(a, b, 1) == 1 || is_prefix(a, b, 4);
        return if close { Level::Similar } else { Level::Different };
    };
    let changed = (0..8).filter(|&digit| a[digit] != b[digit]).count();
    let transposed = changed == 2
        && (0..7).any(|digit| a[digit] == b[digit + 1] && a[digit + 1] == b[digit] && a[digit] != b[digit]);
    let day_for_month = a[..4] == b[..4] && a[4..6] == b[6..] && a[6..] == b[4..6];
    let number = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + i32::from(digit & 15));
    let months = |date: &[u8; 8]| number(&date[..4]) * 12 + number(&date[4..6]);
    if changed == 1 || transposed || day_for_month {
        Level::Typo
    } else if changed == 2 {
        Level::Similar
    } else if months(a).abs_diff(months(b)) <= 14 {
        Level::Loose
    } else {
        Level::Different
    }
}

fn code(a: &[u8], b: &[u8]) -> Level {
    match (edits(a, b, 2), a.len().min(b.len())) {
        (1, 4..) => Level::Typo,
        (2, 7..) => Level::Similar,
        _ => Level::Different,
    }
}

fn email(a: &[u8], b: &[u8]) -> Level {
    let mailbox = |email: &[u8]| email.iter().position(|&byte| byte == b'@').unwrap_or(email.len());
    let (box_a, box_b) = (&a[..mailbox(a)], &b[..mailbox(b)]);
    let shorter = box_a.len().min(box_b.len());
    let unnumbered =
        |mailbox: &[u8]| mailbox.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
    let (name_a, name_b) = (&box_a[..unnumbered(box_a)], &box_b[..unnumbered(box_b)]);
    match edits(box_a, box_b, 2) {
        // A number at the end is how a provider tells namesakes apart.
        1..=2 if name_a == name_b && !name_a.is_empty() => Level::Different,
        0..=2 if edits(a, b, 1) == 1 => Level::Typo,
        0 if shorter >= 5 || edits(a, b, 3) <= 3 => Level::Variant,
        1..=2 if edits(a, b, 3) <= 3 => Level::Similar,
        1..=2 if shorter >= 8 => Level::Loose,
        _ => Level::Different,
    }
}

fn postcode(a: &[u8], b: &[u8]) -> Level {
    if is_prefix(a, b, 5) {
        Level::Variant
    } else if edits(a, b, 1) == 1 {
        Level::Typo
    } else if common_prefix(a, b) >= a.len().min(b.len()).saturating_sub(3).max(3) {
        Level::Similar
    } else {
        Level::Different
    }
}

/// "1511 230" is a variant of "230", and "15a" of "15".
fn house_number(a: &[u8], b: &[u8]) -> Level {
    let digits = |number: &[u8]| number.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if share_a_word(a, b, 1) || digits(a) > 0 && a[..digits(a)] == b[..digits(b)] {
        Level::Variant
    } else if a.len().max(b.len()) > 1 && edits(a, b, 1) == 1 {
        Level::Typo
    } else {
        Level::Different
    }
}

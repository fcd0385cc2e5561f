//! People's national ids, with their checksums and what they say about the holder.

use compact_str::format_compact;
use onefold_model::{FieldType, Region};

use super::date::Day;
use super::identifier::{as_typed, compact, digit_at, pad, passes_mod_11_10, rounded, weighted_sum};
use super::text::is_digits;
use super::{Cleaned, Sex, filler};

const NO_BIRTH_DATE: &str = "its birth date does not exist";

pub(super) fn clean(region: Region, text: &str) -> Cleaned {
    let Some(text) = as_typed(text) else { return rounded() };
    let code = compact(&text);
    if filler::is_made_up(&code) {
        return Cleaned::filler();
    }
    match region {
        Region::Cz | Region::Sk => {
            birth_number(code.trim_start_matches("RČ").trim_start_matches("RC"), is_digits(&text))
        }
        Region::Fi => finnish(&text, &code),
        Region::De => german(&code),
        Region::Gb => british(&code),
        Region::Us => social_security_number(&code, is_digits(&text)),
        Region::Au => australian(&code),
        Region::Neutral => Cleaned::valid(code),
    }
}

fn with_holder(id: Cleaned, born: Day, sex: Sex) -> Cleaned {
    if id.is_valid() { id.with_parts(FieldType::NationalId, &[&born.iso(), sex.name()]) } else { id }
}

/// A Czech or Slovak birth number. Kept as a number, one from 2000 to 2009 has lost its leading zeros.
fn birth_number(code: &str, may_have_lost_zeros: bool) -> Cleaned {
    let as_written = whole_birth_number(code);
    if !as_written.is_valid() && may_have_lost_zeros && (7..=9).contains(&code.len()) {
        let padded = whole_birth_number(&pad(code, 10));
        if padded.is_valid() {
            return padded;
        }
    }
    as_written
}

fn whole_birth_number(code: &str) -> Cleaned {
    if !is_digits(code) || !matches!(code.len(), 9 | 10) {
        return Cleaned::invalid(code, "a birth number has 9 or 10 digits");
    }
    let pair = |at| digit_at(code, at) * 10 + digit_at(code, at + 1);
    let year = match (code.len(), pair(0)) {
        (9, 54..) => return Cleaned::invalid(code, "from 1954 a birth number has 10 digits"),
        (10, year @ ..54) => 2000 + year,
        (_, year) => 1900 + year,
    };
    // Women add 50 to the month. Anyone adds 20 once a day's numbers have run out.
    let sex = if pair(2) > 50 { Sex::Female } else { Sex::Male };
    let month = pair(2) % 50;
    let born =
        Day { year, month: if month > 20 && code.len() == 10 { month - 20 } else { month }, day: pair(4) };
    if !born.exists() {
        return Cleaned::invalid(code, NO_BIRTH_DATE);
    }
    if code.len() == 9 {
        return with_holder(Cleaned::valid(code), born, sex);
    }
    let remainder = code[..9].parse::<u32>().unwrap_or(0) % 11;
    // Until 1985, a remainder of 10 was written as 0.
    let check = if year <= 1985 { remainder % 10 } else { remainder };
    with_holder(Cleaned::checked(code, check == digit_at(code, 9)), born, sex)
}

fn finnish(text: &str, code: &str) -> Cleaned {
    const CHECKS: &[u8; 31] = b"0123456789ABCDEFHJKLMNPRSTUVWXY";
    let malformed = || Cleaned::invalid(code, "a personal id looks like 131052-308T");
    if !code.is_ascii() || !matches!(code.len(), 10 | 11) {
        return malformed();
    }
    let (date, end) = (&code[..6], &code[code.len() - 4..]);
    let sign = match code.len() {
        11 => char::from(code.as_bytes()[6]),
        _ if text.contains('+') => '+',
        _ => '-',
    };
    let century = match sign {
        '+' => 1800,
        '-' | 'U'..='Y' => 1900,
        'A'..='F' => 2000,
        _ => return malformed(),
    };
    if !is_digits(date) || !is_digits(&end[..3]) {
        return malformed();
    }
    let value = format_compact!("{date}{sign}{end}");
    let pair = |at| digit_at(date, at) * 10 + digit_at(date, at + 1);
    let born = Day { year: century + pair(4), month: pair(2), day: pair(0) };
    if !born.exists() {
        return Cleaned::invalid(value, NO_BIRTH_DATE);
    }
    let number =
        date.bytes().chain(end[..3].bytes()).fold(0, |number, digit| number * 10 + usize::from(digit - b'0'));
    let sex = if digit_at(end, 2) % 2 == 1 { Sex::Male } else { Sex::Female };
    with_holder(Cleaned::checked(value, CHECKS[number % 31] == end.as_bytes()[3]), born, sex)
}

/// A tax id. Of its first ten digits, exactly one occurs two or three times.
fn german(code: &str) -> Cleaned {
    if !is_digits(code) || code.len() != 11 {
        return Cleaned::invalid(code, "a tax id has 11 digits");
    }
    let mut repeats = ('0'..='9').map(|digit| code[..10].matches(digit).count()).filter(|&count| count > 1);
    match (repeats.next(), repeats.next()) {
        (Some(2 | 3), None) if !code.starts_with('0') => Cleaned::checked(code, passes_mod_11_10(code)),
        _ => Cleaned::invalid(code, "no such tax id is issued"),
    }
}

/// An NHS number, or a National Insurance number, which has no checksum.
fn british(code: &str) -> Cleaned {
    if is_digits(code) && code.len() == 10 {
        return Cleaned::checked(
            code,
            weighted_sum(code, &[10, 9, 8, 7, 6, 5, 4, 3, 2, 1]).is_multiple_of(11),
        );
    }
    let issued = |letter: &u8| letter.is_ascii_uppercase() && !b"DFIQUV".contains(letter);
    match code.as_bytes() {
        // A temporary number is a birth date and a sex, which many people share.
        [b'T', b'N', ..] => Cleaned::filler(),
        [first, second, digits @ .., b'A'..=b'D']
            if issued(first)
                && issued(second)
                && *second != b'O'
                && !matches!(&code[..2], "BG" | "GB" | "KN" | "NK" | "NT" | "ZZ")
                && digits.len() == 6
                && digits.iter().all(u8::is_ascii_digit) =>
        {
            Cleaned::valid(code)
        }
        _ => Cleaned::invalid(code, "neither a National Insurance number nor an NHS number"),
    }
}

/// Also takes a taxpayer number, which starts with 9. Neither has a checksum.
fn social_security_number(code: &str, may_have_lost_zeros: bool) -> Cleaned {
    let code = if may_have_lost_zeros && code.len() >= 7 { pad(code, 9) } else { code.into() };
    if !is_digits(&code) || code.len() != 9 {
        return Cleaned::invalid(code, "a Social Security number has 9 digits");
    }
    // Printed on sample cards, and since used by thousands.
    if matches!(code.as_str(), "078051120" | "219099999") {
        return Cleaned::filler();
    }
    let (area, group, serial) = (&code[..3], &code[3..5], &code[5..]);
    if matches!(area, "000" | "666") || group == "00" || serial == "0000" || (area >= "900" && group < "50") {
        return Cleaned::invalid(code, "no such Social Security number is issued");
    }
    Cleaned::valid(code)
}

/// A tax file number, or a Medicare number.
fn australian(code: &str) -> Cleaned {
    match code.len() {
        8 if is_digits(code) => {
            Cleaned::checked(code, weighted_sum(code, &[10, 7, 8, 4, 6, 3, 5, 1]).is_multiple_of(11))
        }
        9 if is_digits(code) => {
            Cleaned::checked(code, weighted_sum(code, &[1, 4, 3, 7, 5, 8, 6, 9, 10]).is_multiple_of(11))
        }
        10 | 11 if is_digits(code) => {
            let card = Cleaned::checked(
                code,
                weighted_sum(code, &[1, 3, 7, 9, 1, 3, 7, 9]) % 10 == digit_at(code, 8),
            );
            // A person can be on two cards, and gets new ones, so different numbers prove nothing.
            if card.is_valid() { Cleaned::valid(code) } else { card }
        }
        _ => Cleaned::invalid(code, "neither a tax file number nor a Medicare number"),
    }
}

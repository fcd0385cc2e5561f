//! Phone numbers to E.164, on libphonenumber's metadata.

use compact_str::{CompactString, ToCompactString};
use onefold_model::{FieldType, Region};
use rlibphonenumber::{NumberLengthType, PHONE_NUMBER_UTIL, PhoneNumber, Region as Country};

use super::identifier::{as_typed, rounded};
use super::text::{has_digit, is_digits};
use super::{Cleaned, filler};

fn country(region: Region) -> Option<Country> {
    match region {
        Region::Neutral => None,
        Region::Cz => Some(Country::CZ),
        Region::Sk => Some(Country::SK),
        Region::Fi => Some(Country::FI),
        Region::De => Some(Country::DE),
        Region::Gb => Some(Country::GB),
        Region::Us => Some(Country::US),
        Region::Au => Some(Country::AU),
    }
}

pub(super) fn clean(region: Region, text: &str) -> Cleaned {
    let Some(text) = as_typed(text) else { return rounded() };
    // Letters after a number are a remark, as in "603 123 456 (mobil)", unless they spell it: 1-800-FLOWERS.
    let is_spelt =
        matches!(region, Region::Us | Region::Au) && text.bytes().filter(u8::is_ascii_digit).count() < 7;
    let text = if is_spelt { &text } else { text.trim_end_matches(|letter: char| !letter.is_ascii_digit()) };
    let whole = read(region, text);
    if whole.is_valid() {
        return whole;
    }
    // "603 123 456, 777 123 456": the first of several.
    let first = text
        .split([',', ';', '/', '|'])
        .find(|piece| has_digit(piece))
        .filter(|first| first.len() < text.len());
    first.map(|first| read(region, first)).filter(Cleaned::is_valid).unwrap_or(whole)
}

fn read(region: Region, text: &str) -> Cleaned {
    let digits: CompactString =
        if is_digits(text) { text.into() } else { text.chars().filter(char::is_ascii_digit).collect() };
    if filler::is_made_up(&digits) {
        return Cleaned::filler();
    }
    if let Some(value) = as_national(region, text, &digits) {
        return Cleaned::valid(value);
    }
    // Czechia dialled a 0 first until 2002.
    let text = if region == Region::Cz && digits.len() == 10 {
        text.strip_prefix('0').unwrap_or(text)
    } else {
        text
    };
    let abroad = digits.strip_prefix("00").filter(|_| matches!(region, Region::Neutral | Region::Us));
    let parsed = match abroad {
        Some(number) => PHONE_NUMBER_UTIL.parse(format!("+{number}"), None),
        None if region == Region::Neutral && !text.contains('+') => {
            // Without a region there is no E.164 form, but the digits are still the number.
            return match digits.len() {
                6..=15 if text.len() <= 2 * digits.len() => Cleaned::valid(digits),
                _ => Cleaned::invalid(digits, "not a phone number"),
            };
        }
        None => PHONE_NUMBER_UTIL.parse(text, country(region)),
    };
    match parsed {
        Ok(number) => judge(&number, digits),
        Err(_) => Cleaned::invalid(digits, "not a phone number"),
    }
}

/// Most numbers are the national digits and nothing else. They need no parsing, only the library's lengths.
fn as_national(region: Region, text: &str, digits: &str) -> Option<CompactString> {
    let country_code = PHONE_NUMBER_UTIL.get_country_code_for_region(country(region)?)?;
    let mut value = e164(country_code, "");
    // Finland also dials abroad with 99.
    let dials_out = digits.starts_with(['0', '1']) || (region == Region::Fi && digits.starts_with("99"));
    let has_prefix = dials_out || digits.starts_with(&value[1..]);
    if has_prefix || !text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b' ' | b'-' | b'.' | b'(' | b')'))
    {
        return None;
    }
    let number =
        PhoneNumber { country_code, national_number: digits.parse().ok()?, ..PhoneNumber::default() };
    value.push_str(digits);
    matches!(PHONE_NUMBER_UTIL.is_possible_number_with_reason(&number), Ok(NumberLengthType::IsPossible))
        .then_some(value)
}

fn e164(country_code: i32, national: &str) -> CompactString {
    let mut value = CompactString::const_new("+");
    value.push_str(&country_code.to_compact_string());
    value.push_str(national);
    value
}

/// A number is judged by its length, not by the ranges allocated so far: those grow after every release,
/// and looking them up costs ten times the parsing. Only an unusual first digit earns that look-up.
fn judge(number: &PhoneNumber, digits: CompactString) -> Cleaned {
    let national = rlibphonenumber::get_national_significant_number_owned(number);
    if filler::is_made_up(&national)
        && !(national.starts_with(['2', '3', '4', '5', '6', '7', '8']) && number.is_valid())
    {
        return Cleaned::filler();
    }
    match PHONE_NUMBER_UTIL.is_possible_number_with_reason(number) {
        Ok(NumberLengthType::IsPossible) if national.starts_with(['0', '1']) && !number.is_valid() => {
            Cleaned::invalid(digits, "no number in its country starts so")
        }
        Ok(NumberLengthType::IsPossible) => Cleaned::valid(e164(number.country_code, &national))
            .with_parts(FieldType::Phone, &[number.extension()]),
        Ok(NumberLengthType::IsPossibleLocalOnly) => Cleaned::invalid(digits, "has no area code"),
        Err(_) => Cleaned::invalid(digits, "too short or too long for its country"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_agrees_with_the_parser() {
        let mut taken = 0;
        for (&region, seed) in
            Region::ALL.iter().flat_map(|region| (1..400_u64).map(move |seed| (region, seed)))
        {
            let digits = &seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_string()[2..8 + seed as usize % 7];
            if let Some(value) = as_national(region, digits, digits) {
                let parsed = PHONE_NUMBER_UTIL.parse(digits, country(region)).unwrap();
                assert_eq!(
                    judge(&parsed, digits.into()),
                    Cleaned::valid(value).with_parts(FieldType::Phone, &[""]),
                    "{region} {digits}"
                );
                taken += 1;
            }
        }
        assert!(taken > 500);
    }
}

//! Companies' register and tax numbers.

use compact_str::format_compact;
use onefold_model::Region;

use super::identifier::{as_typed, compact, digit_at, pad, passes_mod_11_10, rounded, weighted_sum};
use super::text::is_digits;
use super::{Cleaned, filler};

/// What people write before the number, longest first.
fn labels(region: Region) -> &'static [&'static str] {
    match region {
        Region::Cz | Region::Sk => &["IČO", "ICO", "IČ", "IC", "DIČ", "DIC", "CZ"],
        Region::Fi => &["YTUNNUS", "FI"],
        Region::De => &["USTIDNR", "DE"],
        Region::Gb => &["VAT", "GB"],
        Region::Us => &["EIN"],
        Region::Au => &["ABN", "ACN"],
        Region::Neutral => &[],
    }
}

pub(super) fn clean(region: Region, text: &str) -> Cleaned {
    let Some(text) = as_typed(text) else { return rounded() };
    let whole = compact(&text);
    let code =
        labels(region).iter().fold(whole.as_str(), |code, label| code.strip_prefix(label).unwrap_or(code));
    if filler::is_made_up(code) || code == "12345678" {
        return Cleaned::filler();
    }
    let digits = if is_digits(code) { code.len() } else { 0 };
    match (region, digits) {
        (Region::Cz | Region::Sk, 3..=8) => {
            let code = pad(code, 8);
            let check = (11 - weighted_sum(&code, &[8, 7, 6, 5, 4, 3, 2]) % 11) % 10;
            Cleaned::checked(code.as_str(), check == digit_at(&code, 7))
        }
        (Region::Cz | Region::Sk, _) => Cleaned::invalid(code, "an IČO has 8 digits"),
        (Region::Fi, 7 | 8) => {
            let code = pad(code, 8);
            let passes = weighted_sum(&code, &[7, 9, 10, 5, 8, 4, 2, 1]).is_multiple_of(11);
            Cleaned::checked(format_compact!("{}-{}", &code[..7], &code[7..]), passes)
        }
        (Region::Fi, _) => Cleaned::invalid(code, "a business id looks like 0112038-9"),
        (Region::De, 9) => Cleaned::checked(format_compact!("DE{code}"), passes_mod_11_10(code)),
        (Region::De, _)
            if ["HRA", "HRB", "GNR", "VR", "PR"].iter().any(|register| code.contains(register)) =>
        {
            Cleaned::valid(code)
        }
        (Region::De, _) => Cleaned::invalid(code, "neither a VAT id nor a register number"),
        (Region::Gb, _) => british(code, digits),
        (Region::Us, 8 | 9) => Cleaned::valid(pad(code, 9)),
        (Region::Us, _) => Cleaned::invalid(code, "an EIN has 9 digits"),
        (Region::Au, 11) => {
            // The rule takes 1 off the first digit, whose weight is 10.
            Cleaned::checked(code, weighted_sum(code, &[10, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19]) % 89 == 10)
        }
        (Region::Au, 5..=9) => {
            let code = pad(code, 9);
            Cleaned::checked(
                code.as_str(),
                weighted_sum(&code, &[8, 7, 6, 5, 4, 3, 2, 1, 1]).is_multiple_of(10),
            )
        }
        (Region::Au, _) => Cleaned::invalid(code, "an ABN has 11 digits, and an ACN 9"),
        (Region::Neutral, _) => Cleaned::valid(code),
    }
}

/// A Companies House number, which has no checksum, or a VAT number.
fn british(code: &str, digits: usize) -> Cleaned {
    let register = code.split_at_checked(2).filter(|(letters, number)| {
        letters.bytes().all(|letter| letter.is_ascii_uppercase()) && is_digits(number) && number.len() <= 6
    });
    match (digits, register) {
        (1..=8, _) => Cleaned::valid(pad(code, 8)),
        (9 | 12, _) => {
            let remainder = weighted_sum(code, &[8, 7, 6, 5, 4, 3, 2, 10, 1]) % 97;
            Cleaned::checked(format_compact!("GB{code}"), matches!(remainder, 0 | 42))
        }
        (_, Some((letters, number))) => Cleaned::valid(format_compact!("{letters}{}", pad(number, 6))),
        _ => Cleaned::invalid(code, "neither a company number nor a VAT number"),
    }
}

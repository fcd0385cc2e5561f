//! Numbers as each region writes them, to plain decimals. No digit passes through a float.

use compact_str::CompactString;
use onefold_model::Region;

use super::Cleaned;
use super::lexicon::{Lexicon, List};
use super::text::is_digits;

/// Why 1,234 is invalid in the neutral region.
pub const AMBIGUOUS_NUMBER: &str = "the comma could mark decimals or thousands, so it needs a region";
const NOT_A_NUMBER: &str = "not a number";

/// Beyond a double's range, an exponent is a way to ask for a huge string.
const LARGEST_EXPONENT: i32 = 330;

pub(super) fn clean(lexicon: &Lexicon, text: &str) -> Cleaned {
    match read(lexicon, text) {
        Ok(number) => Cleaned::valid(number),
        Err(why) => Cleaned::invalid(text, why),
    }
}

fn read(lexicon: &Lexicon, text: &str) -> Result<CompactString, &'static str> {
    let text = text.trim_start_matches('\'');
    let bracketed = text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
    let text = bracketed.unwrap_or(text);
    let is_digit = |letter: char| letter.is_ascii_digit();
    let first = text.find(is_digit).ok_or(NOT_A_NUMBER)?;
    let bare_point =
        text[..first].strip_suffix(['.', ',']).filter(|before| !before.ends_with(char::is_alphabetic));
    let (before, rest) = text.split_at(bare_point.map_or(first, str::len));
    let length =
        rest.find(|letter: char| !is_digit(letter) && !" .,'".contains(letter)).unwrap_or(rest.len());
    let (written, after) = rest.split_at(length);
    let (exponent, after) = exponent(after)?;
    // "1 598,-" is a whole sum of money, and "1598-" is a debt.
    let whole_sum = written.ends_with([',', '.']) && after.starts_with('-');
    let after = if whole_sum { after.trim_start_matches('-') } else { after };
    let signs =
        before.matches('-').count() + usize::from(after.ends_with('-')) + usize::from(bracketed.is_some());
    let is_measure = |text: &str| {
        let word = text.trim_matches([' ', '-', '+', '$', '€', '£', '¥', '%', '°']);
        word.is_empty() || lexicon.list(List::Measures).get(word).is_some()
    };
    if signs > 1 || !is_measure(before) || !is_measure(after) {
        return Err(NOT_A_NUMBER);
    }
    let (whole, fraction) =
        split_decimals(lexicon, written.trim_end_matches([' ', ',', '.']), exponent != 0)?;
    Ok(plain(signs == 1, &whole, fraction, exponent))
}

fn exponent(text: &str) -> Result<(i32, &str), &'static str> {
    match text.strip_prefix(['e', 'E']).map(str::parse::<i32>) {
        Some(Ok(exponent)) if exponent.unsigned_abs() <= LARGEST_EXPONENT as u32 => Ok((exponent, "")),
        Some(Ok(_)) => Err("the exponent is too large"),
        _ => Ok((0, text)),
    }
}

/// The digits before and after the decimal mark. A lone point is always one, since databases write so.
fn split_decimals<'a>(
    lexicon: &Lexicon,
    text: &'a str,
    scientific: bool,
) -> Result<(CompactString, &'a str), &'static str> {
    let mark = text.rfind(['.', ',']).filter(|&at| !text[..at].contains(&text[at..=at]));
    let (mut whole, mut fraction) = mark.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    let may_group = is_digits(whole) && whole.len() <= 3 && !whole.starts_with('0') && fraction.len() == 3;
    if may_group && text.contains(',') && !scientific {
        if lexicon.region == Region::Neutral {
            return Err(AMBIGUOUS_NUMBER);
        } else if lexicon.is_english() {
            (whole, fraction) = (text, "");
        }
    }
    let groups: Vec<&str> = whole.split([' ', '.', ',', '\'']).collect();
    let grouped = match groups[..] {
        [only] => only.is_empty() || is_digits(only),
        // Indian grouping has pairs in the middle.
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && last.len() == 3
                && middle.iter().all(|group| group.len() == 3 || (group.len() == 2 && whole.contains(',')))
        }
        [] => false,
    };
    if grouped && (fraction.is_empty() || is_digits(fraction)) {
        Ok((groups.into_iter().collect(), fraction))
    } else {
        Err(NOT_A_NUMBER)
    }
}

/// The shortest plain decimal for `whole.fraction` times ten to the `exponent`.
pub(super) fn plain(negative: bool, whole: &str, fraction: &str, exponent: i32) -> CompactString {
    let point = whole.len() as i32 + exponent;
    let zeros = |count: i32| std::iter::repeat_n('0', count.max(0) as usize);
    let digits: CompactString = zeros(-point)
        .chain(whole.chars())
        .chain(fraction.chars())
        .chain(zeros(exponent - fraction.len() as i32))
        .collect();
    let (whole, fraction) = digits.split_at(point.max(0) as usize);
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let mut number = CompactString::default();
    if negative && !(whole.is_empty() && fraction.is_empty()) {
        number.push('-');
    }
    number.push_str(if whole.is_empty() { "0" } else { whole });
    if !fraction.is_empty() {
        number.push('.');
        number.push_str(fraction);
    }
    number
}

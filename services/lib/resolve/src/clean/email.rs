//! Email addresses.

use compact_str::CompactString;

use super::Cleaned;
use super::lexicon::{Lexicon, List};
use super::text::has_digit;

pub(super) fn clean(lexicon: &Lexicon, text: &str) -> Cleaned {
    let is_bare = text
        .bytes()
        .fold(true, |all, byte| all & matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-' | b'@'));
    let address = if is_bare && !text.ends_with('.') { text.into() } else { lower_case(first_address(text)) };
    let Some((local, domain)) = address.split_once('@') else { return Cleaned::invalid(address, "has no @") };
    if is_filler(lexicon, local, domain) {
        Cleaned::filler()
    } else if !is_local_part(local) {
        Cleaned::invalid(address, "the part before the @ is malformed")
    } else if !is_domain(domain) {
        Cleaned::invalid(address, "the domain is malformed")
    } else {
        Cleaned::valid(address)
    }
}

/// The address in "Jan <jan@x.cz>", "mailto:jan@x.cz" or "jan@x.cz; eva@x.cz".
fn first_address(text: &str) -> &str {
    let Some(at) = text.find('@') else { return text };
    let start = text[..at].rfind(['<', ':', '(']).map_or(0, |mark| mark + 1);
    let several = text[at + 1..].contains('@');
    let ends =
        |letter| matches!(letter, '>' | ';' | '(' | ')') || (several && matches!(letter, ',' | ' ' | '/'));
    let domain = text[at + 1..].trim_start();
    let end = text.len() - domain.len() + domain.find(ends).unwrap_or(domain.len());
    text[start..end].trim_matches([' ', '\'', '"']).trim_end_matches(['.', ','])
}

fn lower_case(address: &str) -> CompactString {
    let address = CompactString::from_str_to_lowercase(address);
    match address.split_once('@').filter(|_| address.contains(' ')) {
        Some((local, domain)) => [local.trim(), "@", domain.trim()].into_iter().collect(),
        None => address,
    }
}

/// "unknown@anywhere" is a filler. "na@" may be someone's initials, unless the domain is a filler too.
fn is_filler(lexicon: &Lexicon, local: &str, domain: &str) -> bool {
    let fillers = lexicon.list(List::Fillers);
    let is_crosses = |word: &str| !word.is_empty() && word.bytes().all(|letter| letter == b'x');
    let entry = if has_digit(local) { None } else { fillers.get(local) };
    if local == "none" || local == "null" || entry.is_some_and(|entry| !entry.doubtful && local.len() > 3) {
        return true;
    }
    let site = || domain.split('.').next().unwrap_or(domain);
    let is_placeholder = || matches!(local, "a" | "no" | "test" | "email" | "mail") || is_crosses(local);
    (entry.is_some() || is_placeholder())
        && (site() == local
            || matches!(site(), "email" | "mail" | "test")
            || is_crosses(site())
            || fillers.get(site()).is_some())
}

/// Bytes beyond ASCII pass, for international addresses.
fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

fn is_local_part(local: &str) -> bool {
    let allowed = |byte: &u8| is_word_byte(byte) || b"_-+'!#$%&*/=?^`{|}~".contains(byte);
    let mut atoms = local.as_bytes().split(|byte| *byte == b'.');
    local.len() <= 64 && atoms.all(|atom| !atom.is_empty() && atom.iter().all(allowed))
}

fn is_domain(domain: &str) -> bool {
    let is_label = |label: &[u8]| {
        label.len() <= 63
            && label.first().is_some_and(is_word_byte)
            && label.last().is_some_and(is_word_byte)
            && label.iter().all(|byte| is_word_byte(byte) || *byte == b'-')
    };
    let is_top_level =
        |top: &str| top.len() >= 2 && (top.chars().all(char::is_alphabetic) || top.starts_with("xn--"));
    let mut labels = domain.as_bytes().split(|byte| *byte == b'.');
    domain.rsplit_once(['.']).is_some_and(|(_, top)| is_top_level(top)) && labels.all(is_label)
}

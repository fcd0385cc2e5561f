//! Email addresses.

use compact_str::CompactString;

use super::Cleaned;
use super::lexicon::{Lexicon, List};

pub(super) fn clean(lexicon: &Lexicon, text: &str) -> Cleaned {
    let address = lower_case(first_address(text));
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
    let entry = fillers.get(local);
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

fn is_local_part(local: &str) -> bool {
    let allowed = |letter: char| letter.is_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(letter);
    local.len() <= 64 && local.split(['.']).all(|atom| !atom.is_empty() && atom.chars().all(allowed))
}

fn is_domain(domain: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|letter| letter.is_alphanumeric() || letter == '-')
    };
    let is_top_level =
        |top: &str| top.len() >= 2 && (top.chars().all(char::is_alphabetic) || top.starts_with("xn--"));
    domain.rsplit_once(['.']).is_some_and(|(rest, top)| is_top_level(top) && rest.split(['.']).all(is_label))
}

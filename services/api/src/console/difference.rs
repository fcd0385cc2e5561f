//! Marks where one value differs from another. Case, accents and the order of words are no difference.

use maud::{Markup, html};
use onefold_resolve::clean::fold;

/// The bytes at the start and at the end of `word` that its likeness has too.
fn shared_ends(word: &str, likeness: &str) -> (usize, usize) {
    let same = |(a, b): &(char, char)| fold(&a.to_string()) == fold(&b.to_string());
    let head: Vec<_> = word.chars().zip(likeness.chars()).take_while(same).collect();
    let start: usize = head.iter().map(|pair| pair.0.len_utf8()).sum();
    let rest = &likeness[head.iter().map(|pair| pair.1.len_utf8()).sum()..];
    let tail = word[start..].chars().rev().zip(rest.chars().rev()).take_while(same);
    (start, tail.map(|pair| pair.0.len_utf8()).sum())
}

pub fn marked(value: &str, other: &str) -> Markup {
    let word = |word: &str| {
        let folded = fold(word);
        let distances =
            other.split_whitespace().map(|theirs| (strsim::osa_distance(&folded, &fold(theirs)), theirs));
        let (start, end) = match distances.min() {
            Some((0, _)) => return html! { (word) },
            Some((distance, likeness)) if 2 * distance < folded.len() => shared_ends(word, likeness),
            _ => (0, 0),
        };
        // Where a letter is missing, there is nothing to mark but the word.
        let (start, end) = if start + end < word.len() { (start, word.len() - end) } else { (0, word.len()) };
        html! { (word[..start]) mark { (word[start..end]) } (word[end..]) }
    };
    html! { @for (place, text) in value.split_whitespace().enumerate() { @if place > 0 { " " } (word(text)) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_slip_is_marked() {
        assert_eq!(marked("Olag Vinařová", "VINAROVA Olga").0, "Ol<mark>ag</mark> Vinařová");
        assert_eq!(marked("Žofie <b>", "Zofia").0, "Žofi<mark>e</mark> <mark>&lt;b&gt;</mark>");
        assert_eq!(marked("Novk", "Novák").0, "<mark>Novk</mark>");
    }
}

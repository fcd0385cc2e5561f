//! People's names: titles, order, particles and suffixes.

use compact_str::CompactString;
use onefold_model::{FieldType, Region};

use super::Cleaned;
use super::lexicon::{Lexicon, List};
use super::text::{self, Words, has_lower, is_capitalised, push_proper, push_word};

const COMMA: &str = ",";

/// A name's words, with its titles and suffixes taken off.
struct Name<'a> {
    /// Commas are words of their own.
    words: Words<'a>,
    title: CompactString,
    suffix: CompactString,
}

pub(super) fn whole_name(lexicon: &Lexicon, text: &str) -> Cleaned {
    let name = Name::read(lexicon, text, 2);
    if name.words.iter().all(|word| is_placeholder(lexicon, word)) {
        return Cleaned::filler();
    }
    let (given, family) = split(lexicon, &name);
    let (first, rest) = given.split_at(given.len().min(1));
    let (first, middle, family) = (proper(lexicon, first), proper(lexicon, rest), proper(lexicon, &family));
    let mut value = text::join(&[&name.title, &first, &middle, &family]);
    let is_generation = |suffix: &str| matches!(suffix, "Jr." | "Sr." | "II" | "III" | "IV" | "ml." | "st.");
    if !name.suffix.is_empty() && !is_generation(&name.suffix) {
        value.push(',');
    }
    push_word(&mut value, &name.suffix);
    judged(value).with_parts(FieldType::PersonName, &[&name.title, &first, &middle, &family, &name.suffix])
}

pub(super) fn given_name(lexicon: &Lexicon, text: &str) -> Cleaned {
    let mut name = Name::new(text);
    name.take_titles(lexicon, 1);
    if name.words.is_empty() {
        return Cleaned::filler();
    }
    judged(proper(lexicon, &name.words)).with_parts(FieldType::GivenName, &[&name.title])
}

pub(super) fn middle_name(lexicon: &Lexicon, text: &str) -> Cleaned {
    judged(proper(lexicon, &Name::new(text).words))
}

pub(super) fn family_name(lexicon: &Lexicon, text: &str) -> Cleaned {
    let name = if text.contains([' ', ',', '.']) { Name::read(lexicon, text, 1) } else { Name::new(text) };
    if name.words.is_empty() {
        return Cleaned::filler();
    }
    judged(proper(lexicon, &name.words)).with_parts(FieldType::FamilyName, &[&name.suffix])
}

fn judged(value: CompactString) -> Cleaned {
    if !text::has_letter(&value) {
        Cleaned::invalid(value, "holds no letter")
    } else if value.bytes().any(|byte| byte.is_ascii_digit() || byte == b'@') {
        Cleaned::invalid(value, "holds a digit or an @")
    } else {
        Cleaned::valid(value)
    }
}

fn is_placeholder(lexicon: &Lexicon, word: &str) -> bool {
    word == COMMA || super::filler::is_filler(lexicon, FieldType::FamilyName, word)
}

impl<'a> Name<'a> {
    fn new(text: &'a str) -> Self {
        let mut words = Words::new();
        if text.bytes().all(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii()) {
            words.push(text);
        } else if text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b' ') {
            words.extend(text.split([' ']));
        } else {
            for piece in text.split([',', ';']) {
                words.extend(without_asides(text::split_words(piece)));
                if words.last().is_some_and(|word| *word != COMMA) {
                    words.push(COMMA);
                }
            }
            words.pop();
        }
        Self { words, title: CompactString::default(), suffix: CompactString::default() }
    }

    /// `least` is how many words a name of this field needs: a doubtful title must leave that many.
    fn read(lexicon: &Lexicon, text: &'a str, least: usize) -> Self {
        let mut name = Self::new(text);
        name.take_titles(lexicon, least);
        name.take_trailing(lexicon, name.words.len(), least, has_lower(text));
        if let Some(comma) = name.words.iter().position(|word| *word == COMMA) {
            // "Reeve Jr., Dr. Anton"
            name.take_titles_at(lexicon, comma + 1, least);
            name.take_trailing(lexicon, comma, least, has_lower(text));
        } else if name.words.len() > 2 {
            // "Novák Ing. Jan"
            let is_title = |word: &str| word.len() > 2 && word.ends_with('.');
            if is_title(name.words[1]) {
                name.take_titles_at(lexicon, 1, least);
            }
        }
        name
    }

    fn count(&self) -> usize {
        self.words.iter().filter(|word| **word != COMMA).count()
    }

    fn take_titles(&mut self, lexicon: &Lexicon, least: usize) {
        self.take_titles_at(lexicon, 0, least);
    }

    fn take_titles_at(&mut self, lexicon: &Lexicon, at: usize, least: usize) {
        // In "Dr. H. C. Berg" the capitals are initials.
        let is_initial = |word: &&str| are_initials(&[word]) && !has_lower(word);
        let reach = |words: &[&str]| words.iter().take(3).take_while(|word| !is_initial(word)).count();
        while let Some((entry, length)) =
            lexicon.list(List::Titles).leading(&self.words[at..], reach(&self.words[at..]))
        {
            let found = &self.words[at..at + length];
            let left = self.count() - length.min(self.count());
            let dotted = found[length - 1].ends_with('.') && left > 0;
            // "Major" may be a given name, and abroad so may "Pan" or "Ing".
            let stands_out =
                !entry.is_foreign() && left >= least && self.words.get(at + length) != Some(&COMMA);
            if are_initials(found) || (entry.doubtful || entry.is_foreign()) && !dotted && !stands_out {
                break;
            }
            push_word(&mut self.title, entry.standard());
            self.words.drain(at..at + length);
            match self.words[at..] {
                [COMMA, ..] => drop(self.words.remove(at)),
                // "Mgr. et Mgr.", "Mr and Mrs"
                [joiner @ ("et" | "and" | "&" | "und"), next, ..]
                    if lexicon.list(List::Titles).get(next).is_some() =>
                {
                    push_word(&mut self.title, joiner);
                    self.words.remove(at);
                }
                _ => {}
            }
        }
    }

    /// Takes the suffixes and titles that end at `end`.
    fn take_trailing(&mut self, lexicon: &Lexicon, mut end: usize, least: usize, cased: bool) {
        let mut titles = CompactString::default();
        while end > 1 {
            let before = &self.words[1..end];
            let suffix = lexicon.list(List::Suffixes).trailing(before, 2);
            let Some((entry, length)) = suffix.or_else(|| lexicon.list(List::Titles).trailing(before, 3))
            else {
                break;
            };
            let found = &self.words[end - length..end];
            let left = self.count() - length.min(self.count());
            let after_comma = self.words[end - length - 1] == COMMA;
            let dotted = found[length - 1].ends_with('.');
            let marked = after_comma || dotted || (cased && !is_capitalised(found[0]));
            let doubtful = entry.doubtful || are_initials(found) || (suffix.is_none() && entry.is_foreign());
            if doubtful && !(marked && left >= least) || are_initials(found) && length > 1 {
                break;
            }
            let (taken, gap) = if suffix.is_some() { (&mut self.suffix, ", ") } else { (&mut titles, " ") };
            taken.insert_str(0, if taken.is_empty() { "" } else { gap });
            taken.insert_str(0, entry.standard());
            let start = end - length - usize::from(after_comma);
            self.words.drain(start..end);
            end = start;
        }
        push_word(&mut self.title, &titles);
    }
}

/// Drops a nickname or maiden name, marked by quotes, brackets or "née", if there is a name beside it.
fn without_asides(mut words: Words<'_>) -> Words<'_> {
    words.retain(|word| word.chars().any(char::is_alphanumeric) || *word == "&");
    let is_born_as = |word: &&str| {
        ["roz.", "rod.", "geb.", "née", "o.s."].iter().any(|mark| mark.eq_ignore_ascii_case(word))
    };
    words.truncate(words.iter().position(is_born_as).filter(|&at| at > 0).unwrap_or(words.len()));
    let opens = words.iter().position(|word| word.starts_with(['(', '"', '“', '„']));
    let closes = words.iter().rposition(|word| word.ends_with([')', '"', '”', '“']));
    if let (Some(opens), Some(closes)) = (opens, closes)
        && opens <= closes
        && closes - opens + 1 < words.len()
    {
        words.drain(opens..=closes);
    }
    words
}

/// "J", "J.", "J.R." or "M. R.".
fn are_initials(words: &[&str]) -> bool {
    let single = |piece: &str| piece.chars().count() <= 1;
    let is_word = |word: &str| matches!(word.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b'A'..=u8::MAX, ..]);
    words.iter().all(|word| !is_word(word) && *word != COMMA && word.split(['.', '-']).all(single))
}

fn is_particle(lexicon: &Lexicon, word: &str) -> bool {
    lexicon.list(List::Particles).get(word).is_some()
}

/// The given names and the family name.
fn split<'a>(lexicon: &Lexicon, name: &Name<'a>) -> (Words<'a>, Words<'a>) {
    let words = name.words.as_slice();
    let (mut given, mut family): (Words, Words) = match words.iter().position(|word| *word == COMMA) {
        Some(comma) => (
            words[comma + 1..].iter().copied().filter(|word| *word != COMMA).collect(),
            words[..comma].into(),
        ),
        None if words.len() == 1 && name.title.is_empty() && givenness(lexicon, words[0]) > 1 => {
            (words.into(), Words::new())
        }
        None => match family_first(lexicon, words) {
            Some(length) => (words[length..].into(), words[..length].into()),
            None => {
                let start = family_start(lexicon, words);
                (words[..start].into(), words[start..].into())
            }
        },
    };
    // "Berg, Ursula von"
    while let [_, .., last] = given[..]
        && !are_initials(&[last])
        && lexicon
            .list(List::Particles)
            .get(last)
            .is_some_and(|entry| !entry.doubtful || !is_capitalised(last))
    {
        given.pop();
        family.insert(0, last);
    }
    // "J.R. Ewing"
    if let Some(&first) = given.first()
        && let Some((initial, rest)) = first.split_once('.')
        && text::has_letter(rest)
        && !rest.starts_with('-')
    {
        given[0] = initial;
        given.insert(1, rest);
    }
    (given, family)
}

/// Where the family name starts, when it comes last.
fn family_start(lexicon: &Lexicon, words: &[&str]) -> usize {
    // In "John Smith V" the lone letter is no family name.
    let last = words.len().saturating_sub(if words.len() > 2 && are_initials(&words[words.len() - 1..]) {
        2
    } else {
        1
    });
    let joins = |word: &&str| {
        !are_initials(&[word])
            && lexicon
                .list(List::Particles)
                .get(word)
                .is_some_and(|entry| !entry.doubtful || !is_capitalised(word))
    };
    if let Some(particle) =
        words[..last].iter().position(joins).filter(|&at| at > 0 || !is_capitalised(words[0]))
    {
        return particle;
    }
    // "Jana Nováková Svobodová", "Gabriel GARCIA MARQUEZ"
    let shouted = |word: &str| !has_lower(word) && !are_initials(&[word]) && has_lower(words[0]);
    (1..last)
        .find(|&at| has_family_ending(lexicon, words[at]) || words[at..].iter().all(|word| shouted(word)))
        .unwrap_or(last)
}

/// How many words the family name has, if it comes first.
fn family_first(lexicon: &Lexicon, words: &[&str]) -> Option<usize> {
    let [first, .., last] = *words else { return None };
    if are_initials(&[first]) {
        return None;
    }
    let particles =
        words.iter().take_while(|word| is_particle(lexicon, word) && givenness(lexicon, word) <= 0).count();
    let mut length = (particles + 1).min(words.len());
    if length == words.len() {
        return None;
    }
    let shouted = |word: &str| !has_lower(word) && !are_initials(&[word]) && has_lower(last);
    while length + 1 < words.len() && (has_family_ending(lexicon, words[length]) || shouted(words[length])) {
        length += 1;
    }
    let head = words[particles];
    // Two capitals are more often initials, as in "JR Ewing".
    if shouted(head) && head.chars().count() > 2 && givenness(lexicon, head) <= givenness(lexicon, last) {
        return Some(length);
    }
    if are_initials(&[last]) {
        let after = if are_initials(&words[length..]) { 1 } else { givenness(lexicon, words[length]) };
        return (givenness(lexicon, head) <= after).then_some(length);
    }
    if has_lower(head) && !has_lower(last) && givenness(lexicon, last) <= 0 {
        return None;
    }
    // English family names are often given names too, so it takes more to turn a name round there.
    let needed = if lexicon.is_english() || lexicon.region == Region::Neutral { 2 } else { 1 };
    let tail = givenness(lexicon, last).min(givenness(lexicon, words[length]));
    let head = if particles > 0 { -2 } else { givenness(lexicon, head) };
    (tail >= 0 && tail - head >= needed).then_some(length)
}

/// From -2 for a sure family name to 2 for a sure given name.
fn givenness(lexicon: &Lexicon, word: &str) -> i32 {
    let key = text::key(word.split(['-']).next().unwrap_or(word));
    let given = lexicon.list(List::GivenNames).get_key(&key);
    let family =
        lexicon.list(List::FamilyNames).get_key(&key).filter(|entry| given.is_none() || !entry.is_foreign());
    match (given, family) {
        (Some(_), Some(_)) => 1,
        (Some(entry), None) => 2 - i32::from(entry.is_foreign() && lexicon.region != Region::Neutral),
        (None, Some(_)) => -2,
        _ if has_family_ending(lexicon, word) => -2,
        _ => i32::from(lexicon.list(List::Nicknames).get_key(&key).is_some_and(|entry| !entry.is_foreign())),
    }
}

fn has_family_ending(lexicon: &Lexicon, word: &str) -> bool {
    let endings = &lexicon.list(List::FamilyNames).endings;
    let key = text::key(word);
    endings.iter().any(|(ending, _)| key.len() > ending.len() + 1 && key.ends_with(ending.as_str()))
        && lexicon.list(List::GivenNames).get_key(&key).is_none()
}

/// The words in their proper case. An initial loses its full stop, so that "J." equals "J".
fn proper(lexicon: &Lexicon, words: &[&str]) -> CompactString {
    let mut out = CompactString::default();
    for (at, word) in words.iter().enumerate().filter(|(_, word)| **word != COMMA) {
        let word = word.trim_matches(['"', '(', ')', '*', '_']);
        let particle = || lexicon.list(List::Particles).get(word).filter(|entry| !entry.doubtful || at > 0);
        if word.contains('.') && are_initials(&[word]) {
            word.split('.').filter(|initial| !initial.is_empty()).for_each(|initial| {
                if initial.starts_with('-') {
                    out.push_str(&initial.to_uppercase())
                } else {
                    push_proper(&mut out, initial)
                }
            });
        } else if at > 0 && words[at - 1].eq_ignore_ascii_case("mc") {
            let mut rest = CompactString::default();
            push_proper(&mut rest, word);
            out.push_str(&rest);
        } else if at + 1 < words.len()
            && !is_capitalised(word)
            && let Some(particle) = particle()
        {
            push_word(&mut out, particle.standard());
        } else if !word.is_empty() {
            push_proper(&mut out, word);
        }
    }
    out
}

//! A whole address on one line.

use std::ops::Range;

use compact_str::CompactString;
use onefold_model::{FieldType, Region};
use smallvec::SmallVec;

use super::lexicon::{Lexicon, List};
use super::street::{self, Street, is_house_number};
use super::text::{self, Words, has_digit, is_digits};
use super::{Cleaned, place};

/// The words of an address, and where its commas stood.
struct Line<'a> {
    words: Words<'a>,
    /// The positions of the words that follow a comma.
    breaks: SmallVec<[usize; 4]>,
}

pub(super) fn clean(lexicon: &Lexicon, text: &str) -> Cleaned {
    let mut line = Line::new(text);
    line.drop_country(lexicon);
    let (postcode_at, postcode) =
        line.find_postcode(lexicon).unwrap_or((line.words.len()..line.words.len(), "".into()));
    let (before, after) = (&line.words[..postcode_at.start], &line.words[postcode_at.end..]);
    let state = line.state(lexicon, postcode_at.start, !postcode.is_empty());
    let (street_words, city_words) = if after.is_empty() || lexicon.is_english() {
        let end = postcode_at.start - state.map_or(0, |(_, length)| length);
        let (street, city) = line.words[..end].split_at(line.city_start(lexicon, end, !postcode.is_empty()));
        (street, if city.is_empty() { after } else { city })
    } else if before.is_empty() {
        // "110 00 Praha, Dlouhá 5"
        let comma = line
            .breaks
            .iter()
            .find(|&&at| at > postcode_at.end)
            .map_or(after.len(), |at| at - postcode_at.end);
        (&after[comma..], &after[..comma])
    } else {
        (before, after)
    };
    let street = Street::read(lexicon, street_words.into(), text::is_mixed_case(text));
    let city = place::city(lexicon, &text::join(city_words));
    let (name, district) = (city.part("city").unwrap_or(""), city.part("district").unwrap_or(""));
    let place = match lexicon.is_english() || street.is_number_first() {
        true => text::join(&[name, district, state.map_or("", |(state, _)| state), &postcode]),
        false => text::join(&[&postcode, name, district]),
    };
    let mut value = street.line();
    if !value.is_empty() && !place.is_empty() {
        value.push(',');
    }
    text::push_word(&mut value, &place);
    if street.name.is_empty() && name.is_empty() {
        return Cleaned::invalid(text, "has neither a street nor a city");
    }
    Cleaned::valid(value)
        .with_parts(FieldType::Address, &[&street.name, &street.number, &street.unit, name, &postcode])
}

impl<'a> Line<'a> {
    fn new(text: &'a str) -> Self {
        let mut line = Self { words: Words::new(), breaks: SmallVec::new() };
        for piece in text.split([',', ';']).map(street::words_of).filter(|piece| !piece.is_empty()) {
            if !line.words.is_empty() {
                line.breaks.push(line.words.len());
            }
            line.words.extend(piece);
        }
        line
    }

    fn drop_country(&mut self, lexicon: &Lexicon) {
        let Some((_, length)) = lexicon.list(List::Countries).trailing(&self.words, 4) else { return };
        let start = self.words.len() - length;
        let stands_apart = self.breaks.contains(&start)
            || (start > 1 && lexicon.is_english() && has_digit(self.words[start - 1]));
        // CA and Georgia are states, and Lebanon after a street is a town.
        let is_state = lexicon.list(List::States).trailing(&self.words, 1).is_some();
        let follows_place = self.breaks.iter().any(|&at| at < start)
            || self.words[..start].iter().filter(|word| has_digit(word)).count() > 1;
        if stands_apart && follows_place && !is_state {
            self.words.truncate(start);
            self.breaks.retain(|at| *at < start);
        }
    }

    /// The last words that are a whole postcode. One that has lost a zero must follow a state or a comma.
    fn find_postcode(&self, lexicon: &Lexicon) -> Option<(Range<usize>, CompactString)> {
        let (words, region) = (&self.words, lexicon.region);
        let read = |range: Range<usize>| {
            let found = words.get(range.clone())?;
            let digits =
                found.iter().map(|word| word.bytes().filter(u8::is_ascii_digit).count()).sum::<usize>();
            let apart =
                || self.breaks.contains(&range.start) || self.state(lexicon, range.start, true).is_some();
            let fits = match found {
                [first, second] if is_digits(first) => {
                    first.len() == 3 && second.len() == 2 && digits == 5 && !lexicon.is_english()
                }
                [first, second] => {
                    !is_digits(second)
                        && has_digit(first)
                        && second.len() == 3
                        && text::starts_with_digit(second)
                }
                [only] if only.contains('/') => false,
                [only] if region == Region::Gb => has_digit(only),
                _ => {
                    digits >= 5
                        || (digits == 4 && (apart() || (region == Region::Au && range.end == words.len())))
                }
            };
            // In English the first word is the house number, however long.
            let leads = range.start == 0 && (lexicon.is_english() || region == Region::Neutral);
            let postcode = (fits && !leads).then(|| place::postcode(region, &text::join(found)))?;
            postcode.is_valid().then_some((range, postcode.value))
        };
        (1..=words.len()).rev().find_map(|end| {
            end.checked_sub(2).and_then(|start| read(start..end)).or_else(|| read(end - 1..end))
        })
    }

    /// The state that ends at `end`, and its number of words. "12 Oak Ct" does not end in Connecticut.
    fn state<'l>(&self, lexicon: &'l Lexicon, end: usize, has_postcode: bool) -> Option<(&'l str, usize)> {
        let (entry, length) = lexicon.list(List::States).trailing(&self.words[..end], 3)?;
        let start = end - length;
        let is_short = length == 1 && self.words[start].len() <= 3;
        let follows_city = self
            .breaks
            .iter()
            .any(|&at| at < start && !self.words[at..start].iter().any(|word| has_digit(word)));
        let is_street_word = [List::StreetTypes, List::Directions]
            .iter()
            .any(|&list| lexicon.list(list).get(self.words[start]).is_some());
        let stands_out =
            is_short && (!is_street_word || (has_postcode && start > 3) || self.breaks.contains(&start));
        (start > 0 && (follows_city || stands_out)).then(|| (entry.standard(), length))
    }

    /// Where the city starts among the first `end` words.
    fn city_start(&self, lexicon: &Lexicon, end: usize, has_postcode: bool) -> usize {
        let words = &self.words[..end];
        let is_unit = |at: usize| {
            words[at].starts_with('#')
                || words[at..].iter().take(2).any(|word| {
                    lexicon.list(List::Units).get(word).is_some() && has_digit(&text::join(&words[at..]))
                })
        };
        let names_street = |at: usize| {
            words[..at].iter().any(|word| !has_digit(word) && lexicon.list(List::Units).get(word).is_none())
                || words[..at].len() > 2
        };
        let is_place =
            |at: usize| at < end && !is_unit(at) && !is_house_number(words[at]) && names_street(at);
        let mut places = self.breaks.iter().copied().filter(|&at| is_place(at));
        // English addresses name a locality before the town. Others name the district after it.
        if let Some(start) = if lexicon.is_english() { places.next_back() } else { places.next() } {
            return start;
        }
        let number_first = lexicon.is_english()
            || words.first().is_some_and(|word| is_house_number(word) && !word.ends_with('.'));
        let street_end =
            if number_first { english_street_end(lexicon, words) } else { continental_street_end(words) };
        let is_town_alone = !words.iter().any(|word| has_digit(word))
            && (has_postcode || lexicon.list(List::Cities).get(&text::join(words)).is_some());
        street_end.unwrap_or(if is_town_alone { 0 } else { end })
    }
}

/// After the street's type, with its direction and unit.
fn english_street_end(lexicon: &Lexicon, words: &[&str]) -> Option<usize> {
    let name = words.iter().position(|word| !is_house_number(word))?;
    let kind = |doubtful| {
        (name + 1..words.len()).find(|&at| {
            lexicon.list(List::StreetTypes).get(words[at]).is_some_and(|entry| entry.doubtful == doubtful)
        })
    };
    let mut end = kind(false).or_else(|| kind(true))? + 1;
    while let Some(&word) = words.get(end) {
        if lexicon.list(List::Units).get(word).is_some() && end + 1 < words.len() {
            end += 2;
        } else if has_digit(word) || (word.len() <= 2 && lexicon.list(List::Directions).get(word).is_some()) {
            end += 1;
        } else {
            break;
        }
    }
    Some(end)
}

/// After the house number, with its letter or staircase.
fn continental_street_end(words: &[&str]) -> Option<usize> {
    let number = (1..words.len()).find(|&at| is_house_number(words[at]) && !words[at].ends_with('.'))?;
    Some(number + words[number..].iter().take_while(|word| has_digit(word) || word.len() == 1).count())
}

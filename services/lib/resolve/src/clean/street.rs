//! A street line, split into the street's name, the house number and the unit.

use compact_str::CompactString;
use onefold_model::{FieldType, Region};

use super::lexicon::{Lexicon, List};
use super::text::{self, Words, has_digit, has_letter, is_digits, push_proper, push_word, starts_with_digit};
use super::{Cleaned, identifier, place};

/// The meanings in `units.txt` that are not units.
const NUMBER_LABEL: &str = "number";
const BOX: &str = "PO Box";

#[derive(Default)]
pub(super) struct Street {
    pub name: CompactString,
    pub number: CompactString,
    pub unit: CompactString,
    number_first: bool,
}

pub(super) fn clean(lexicon: &Lexicon, text: &str) -> Cleaned {
    let mut street = Street::read(lexicon, words_of(text), text::is_mixed_case(text));
    if street.name.is_empty()
        && street.unit.is_empty()
        && has_letter(text)
        && matches!(lexicon.region, Region::Cz | Region::Sk)
    {
        // A village without streets numbers its houses.
        street.name = "č.p.".into();
    }
    let cleaned = match street.name.is_empty() {
        true => Cleaned::invalid(street.line(), "has no street name"),
        false => Cleaned::valid(street.line()),
    };
    cleaned.with_parts(FieldType::Street, &[&street.name, &street.number, &street.unit])
}

pub(super) fn house_number(lexicon: &Lexicon, text: &str) -> Cleaned {
    let text = identifier::as_typed(text).unwrap_or(text.into());
    let mut words = words_of(&text);
    words.retain(|word| !is_number_label(lexicon, word));
    match standard_number(&words) {
        number if number.bytes().all(|digit| digit == b'0') => Cleaned::filler(),
        number if has_digit(&number) => Cleaned::valid(number),
        _ => Cleaned::invalid(text.as_ref(), "holds no digit"),
    }
}

pub(super) fn words_of(text: &str) -> Words<'_> {
    if text.contains([',', ';']) {
        text.split([',', ';']).flat_map(text::split_words).collect()
    } else {
        text::split_words(text)
    }
}

fn is_number_label(lexicon: &Lexicon, word: &str) -> bool {
    word == "#"
        || (!starts_with_digit(word) && lexicon.list(List::Units).standard(word) == Some(NUMBER_LABEL))
}

/// "12", "15a", "1511/230" or "12-14", but not "71st" or the "28." of a date.
pub(super) fn is_house_number(word: &str) -> bool {
    if !starts_with_digit(word) || is_digits(word) {
        return is_digits(word);
    }
    let tail = word.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let is_ordinal =
        ["st", "nd", "rd", "th"].iter().any(|end| end.eq_ignore_ascii_case(tail.trim_end_matches('.')));
    !is_ordinal && tail.chars().filter(|letter| letter.is_alphabetic()).count() <= 2
}

fn is_one_letter(word: &str) -> bool {
    word.len() == 1 && has_letter(word)
}

/// "012 B" gives "12b", and "12 - 14" gives "12-14".
fn standard_number(words: &[&str]) -> CompactString {
    let mut number = CompactString::default();
    for word in words {
        if starts_with_digit(word) && number.ends_with(|letter: char| letter.is_ascii_alphanumeric()) {
            number.push(' ');
        }
        let word = word.trim_matches(['#', '.']);
        let unpadded = word.trim_start_matches('0');
        number.push_str(if starts_with_digit(unpadded) { unpadded } else { word });
    }
    number.make_ascii_lowercase();
    number
}

impl Street {
    pub fn read<'a>(lexicon: &Lexicon, mut words: Words<'a>, cased: bool) -> Self {
        let mut street = Self::default();
        if street.take_box(lexicon, &words) {
            return street;
        }
        street.take_units(lexicon, &mut words);
        let leads = words.first().is_some_and(|word| is_house_number(word) && !word.ends_with('.'));
        let trails = words.iter().skip(1).any(|word| is_house_number(word));
        street.number_first =
            lexicon.is_english() || (leads && (!trails || lexicon.region == Region::Neutral));
        if street.number_first {
            street.bring_number_forward(lexicon, &mut words);
            street.take_leading_number(lexicon, &mut words);
        } else {
            street.take_trailing_number(lexicon, &mut words);
        }
        let english = lexicon.is_english() || (lexicon.region == Region::Neutral && street.number_first);
        street.name =
            if english { english_name(lexicon, &words) } else { continental_name(lexicon, &words, cased) };
        street.number_first &= english;
        street
    }

    pub fn is_number_first(&self) -> bool {
        self.number_first
    }

    pub fn line(&self) -> CompactString {
        let order = if self.number_first { [&self.number, &self.name] } else { [&self.name, &self.number] };
        let mut line = text::join(&order.map(CompactString::as_str));
        if !self.unit.is_empty() && !line.is_empty() {
            line.push(',');
        }
        push_word(&mut line, &self.unit);
        line
    }

    fn take_box(&mut self, lexicon: &Lexicon, words: &[&str]) -> bool {
        let [label @ .., number] = words else { return false };
        let is_box = has_digit(number)
            && label.first().is_some_and(|word| !starts_with_digit(word))
            && lexicon.list(List::Units).leading(label, 4).is_some_and(|(entry, length)| {
                entry.standard() == BOX && label[length..].iter().all(|word| is_number_label(lexicon, word))
            });
        if is_box {
            (self.name, self.number) = (BOX.into(), standard_number(&[number]));
        }
        is_box
    }

    /// Takes "Apt 4B", "#12" and "2nd Floor" from anywhere, and drops labels such as "č.p.".
    fn take_units(&mut self, lexicon: &Lexicon, words: &mut Words) {
        let is_code = |word: &str| has_digit(word) || is_one_letter(word);
        let mut at = 0;
        while at < words.len() {
            let next = words.get(at + 1).copied().filter(|next| is_code(next));
            let ordinal = at.checked_sub(1).map(|before| words[before]).filter(|before| {
                starts_with_digit(before) && (!is_house_number(before) || before.ends_with('.'))
            });
            let (word, may_be_label) = (words[at], next.is_some() || ordinal.is_some());
            let label = may_be_label.then(|| lexicon.list(List::Units).standard(word)).flatten();
            let (kind, code, taken) = match (label, next, ordinal) {
                (Some(NUMBER_LABEL), Some(next), _)
                    if starts_with_digit(next) && (at == 0 || !lexicon.is_english()) =>
                {
                    words.remove(at);
                    at = at.saturating_sub(1);
                    continue;
                }
                // "Unit 4/12 George St" is read as "4/12 George St".
                (Some(_), Some(next), _) if at == 0 && lexicon.region == Region::Au && next.contains('/') => {
                    words.remove(0);
                    continue;
                }
                (Some(NUMBER_LABEL | BOX), ..) => ("", "", 0..0),
                (Some(kind), Some(next), _) => (kind, next, at..at + 2),
                (Some(kind), None, Some(ordinal)) if at > 1 => {
                    (kind, ordinal.trim_end_matches(|end: char| !end.is_ascii_digit()), at - 1..at + 1)
                }
                (_, Some(next), _) if word == "#" && at > 0 => ("Unit", next, at..at + 2),
                _ if word.starts_with('#') && at > 0 && is_code(&word[1..]) => ("Unit", word, at..at + 1),
                _ => ("", "", 0..0),
            };
            if taken.is_empty() {
                at += 1;
            } else {
                push_word(&mut self.unit, kind);
                push_word(&mut self.unit, &code.trim_matches(['#', '.']).to_uppercase());
                at = taken.start;
                words.drain(taken);
            }
        }
    }

    /// "Rose Cottage, 5 Mill Lane" and "Main Street 12". In "Highway 12" the number is part of the name.
    fn bring_number_forward(&mut self, lexicon: &Lexicon, words: &mut Words) {
        let Some(at) = words.iter().position(|word| is_house_number(word)).filter(|&at| at > 0) else {
            return;
        };
        let kind = |word: &str| lexicon.list(List::StreetTypes).standard(word);
        if at + 1 == words.len()
            && at > 1
            && matches!(kind(words[at - 1]), Some("Street" | "Avenue" | "Lane" | "Drive"))
        {
            words.rotate_right(1);
        } else if at + 2 < words.len()
            && kind(words[at - 1]).is_none()
            && kind(words[words.len() - 1]).is_some()
        {
            words.drain(..at).for_each(|word| push_proper(&mut self.unit, word));
        }
    }

    fn take_leading_number(&mut self, lexicon: &Lexicon, words: &mut Words) {
        let Some(first) =
            words.first().map(|word| word.trim_start_matches('#')).filter(|word| is_house_number(word))
        else {
            return;
        };
        words[0] = first;
        // In Australia and Scotland, 3/25 is unit 3 of number 25.
        if let Some((unit, number)) = first.split_once('/')
            && lexicon.region != Region::Us
            && lexicon.is_english()
            && starts_with_digit(number)
        {
            push_word(&mut self.unit, "Unit");
            push_word(&mut self.unit, &unit.to_uppercase());
            words[0] = number;
        }
        let length = match words[1..] {
            ["-" | "/", second, _, ..] if is_house_number(second) => 3,
            ["1/2", _, ..] => 2,
            // "12 B Baker Street", but not "12 N Main" or "12 K Street".
            [letter, _, _, ..]
                if is_one_letter(letter)
                    && lexicon.list(List::Directions).get(letter).is_none()
                    && lexicon.region != Region::Us =>
            {
                2
            }
            _ => 1,
        };
        self.number = standard_number(&words[..length]);
        words.drain(..length);
    }

    fn take_trailing_number<'a>(&mut self, lexicon: &Lexicon, words: &mut Words<'a>) {
        // "Hauptstraße12"
        if let Some(&last) = words.last()
            && let Some(digit) = last.find(|letter: char| letter.is_ascii_digit()).filter(|&at| at > 3)
        {
            words.pop();
            words.extend([&last[..digit], &last[digit..]]);
        }
        // In "třída 1. máje 5" and "Straße des 17. Juni 4" the first number belongs to the name.
        let in_name = |at: usize| {
            words.get(at + 1).is_some_and(|next| !has_digit(next) && next.len() > 2)
                && (words[at].ends_with('.') || lexicon.list(List::Months).get(words[at + 1]).is_some())
        };
        let Some(start) = (1..words.len()).find(|&at| is_house_number(words[at]) && !in_name(at)) else {
            return;
        };
        // "3A 12" is flat 12 on staircase A.
        let number = words[start].trim_end_matches(|letter: char| letter.is_ascii_uppercase());
        if lexicon.region == Region::Fi && number.len() < words[start].len() && start + 1 < words.len() {
            let staircase = &words[start][number.len()..];
            words[start] = number;
            words.insert(start + 1, staircase);
        }
        let mut end = start + 1;
        while let Some(&next) = words.get(end) {
            // A capital after a Finnish number is the staircase.
            let is_staircase =
                lexicon.region == Region::Fi && (!text::has_lower(next) || end + 1 < words.len());
            let joined = next.starts_with(['-', '/']) || words[end - 1].ends_with(['-', '/']);
            if !(joined && (!has_letter(next) || is_house_number(next))
                || is_one_letter(next) && !is_staircase)
            {
                break;
            }
            end += 1;
        }
        self.number = standard_number(&words[start..end]);
        let mut unit = CompactString::default();
        words[end..].iter().for_each(|word| push_proper(&mut unit, word));
        self.unit = text::join(&[&unit, &self.unit]);
        words.truncate(start);
    }
}

/// "N ST MARYS RD SW" gives "North Saint Marys Road Southwest".
fn english_name(lexicon: &Lexicon, words: &[&str]) -> CompactString {
    let (types, directions) = (lexicon.list(List::StreetTypes), lexicon.list(List::Directions));
    let direction = |word: &str| directions.standard(word);
    let trailing = words.last().filter(|_| words.len() > 2).and_then(|word| direction(word));
    let words = &words[..words.len() - usize::from(trailing.is_some())];
    let mut name = CompactString::default();
    for (at, word) in words.iter().enumerate() {
        let (is_last, next) = (at + 1 == words.len(), words.get(at + 1));
        let standard = if is_last {
            types.standard(word).filter(|_| at > 0)
        } else if next.is_some_and(|next| is_digits(next))
            && at <= 1
            && let Some(kind) = types.standard(word)
        {
            Some(kind)
        } else if word.len() > 5 && !word.ends_with('.') {
            None
        } else {
            // In "E Street" the letter is the name.
            let is_name = || words.len() == 2 && types.get(words[1]).is_some_and(|kind| !kind.doubtful);
            let leading = (at == 0).then(|| direction(word)).flatten().filter(|_| !is_name());
            let follows_name = at > 1 || (at == 1 && direction(words[0]).is_none());
            let inner_type =
                || types.get(word).filter(|kind| follows_name && !kind.doubtful).map(|kind| kind.standard());
            leading.or_else(inner_type).or_else(|| {
                lexicon
                    .list(List::PlaceWords)
                    .standard(word)
                    .filter(|standard| at > 0 || !standard.starts_with(char::is_lowercase))
            })
        };
        match standard {
            Some(standard) => push_word(&mut name, standard),
            None => push_proper(&mut name, word.trim_end_matches('.')),
        }
    }
    push_word(&mut name, trailing.unwrap_or(""));
    name
}

/// "NÁM. MÍRU" gives "náměstí Míru", and "Hauptstr." gives "Hauptstraße".
fn continental_name(lexicon: &Lexicon, words: &[&str], cased: bool) -> CompactString {
    let types = lexicon.list(List::StreetTypes);
    let mut name = CompactString::default();
    for (at, word) in words.iter().enumerate() {
        let kind =
            types.get(word).filter(|entry| words.len() > 1 && (!entry.doubtful || word.ends_with('.')));
        let is_month =
            at > 0 && starts_with_digit(words[at - 1]) && matches!(lexicon.region, Region::Cz | Region::Sk);
        match kind.map(|entry| entry.standard()) {
            // Czech and Slovak leave the plain word for "street" out.
            Some("ulice" | "ulica") => {}
            Some(standard) => push_word(&mut name, standard),
            None if is_month && lexicon.list(List::Months).get(word).is_some() => {
                push_word(&mut name, &word.to_lowercase())
            }
            None => {
                let start = name.len();
                place::push_place_word(lexicon, &mut name, word, cased);
                expand_ending(&mut name, start, &types.endings);
            }
        }
    }
    name
}

fn expand_ending(name: &mut CompactString, word_start: usize, endings: &[(CompactString, CompactString)]) {
    for (short, full) in endings {
        let Some(stem) = name.len().checked_sub(short.len()).filter(|&stem| stem > word_start + 2) else {
            continue;
        };
        if name.get(stem..).is_some_and(|ending| ending.eq_ignore_ascii_case(short)) {
            // The first letter keeps its case, as in "Karl-Marx-Straße".
            let mut letters = full.chars();
            let capital = name[..stem].ends_with('-');
            name.truncate(stem);
            name.extend(letters.next().map(|first| if capital { first.to_ascii_uppercase() } else { first }));
            return name.push_str(letters.as_str());
        }
    }
}

//! A record as matching sees it: the folded text of every slot, in one run of bytes.
//!
//! Comparing two records reads two such runs and nothing else. The layout is a header of three bytes
//! for each slot (where its text starts, and its stamp), and then the texts.

use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use crate::clean::{Cleaner, fold};
use crate::schema::{Input, Kind, Schema};
use crate::storage::ValueView;

/// How seldom a value occurs, in quarters of a bit.
pub(crate) type Rarity = u8;
/// The rarity of a value that the model does not list.
pub(crate) const UNLISTED: Rarity = 127;
/// The rarity of a value that so many strangers share that it is no value.
pub(crate) const FILLER: Rarity = 126;
/// The stamp's top bit: a given name from the dictionary, or an id that passed its checksum.
const VOUCHED: u8 = 128;

const HEADER: usize = 3;
const LONGEST_TEXT: usize = 160;
/// A phone is known by its last digits, which are the same with and without a country code.
const PHONE_DIGITS: usize = 9;

#[derive(Clone, Copy)]
pub(crate) struct Profile<'a>(pub &'a [u8]);

#[derive(Clone, Copy)]
pub(crate) struct Term<'a> {
    pub text: &'a [u8],
    pub rarity: Rarity,
    pub vouched: bool,
}

impl<'a> Profile<'a> {
    /// A slot's text. Each header entry holds a start, and one more entry closes the last slot.
    #[inline]
    pub fn text(self, slot: usize) -> &'a [u8] {
        &self.0[self.span(slot)]
    }

    #[inline]
    fn span(self, slot: usize) -> std::ops::Range<usize> {
        let header = &self.0[slot * HEADER..][..HEADER + 2];
        u16::from_le_bytes([header[0], header[1]]).into()..u16::from_le_bytes([header[3], header[4]]).into()
    }

    /// `None` for an empty slot and for a filler.
    #[inline]
    pub fn term(self, slot: usize) -> Option<Term<'a>> {
        let (text, stamp) = (self.text(slot), self.0[slot * HEADER + 2]);
        let rarity = stamp & !VOUCHED;
        (!text.is_empty() && rarity != FILLER).then_some(Term { text, rarity, vouched: stamp >= VOUCHED })
    }

    pub fn is_filler(self, slot: usize) -> bool {
        self.0.get(slot * HEADER + 2).is_some_and(|stamp| stamp & !VOUCHED == FILLER)
    }

    /// Equal for records that say the same, under any model and in any order of the fields.
    /// `None` for a record that says nothing.
    pub fn digest(self, schema: &Schema) -> Option<u64> {
        let hashes = schema.attributes.iter().flat_map(|attribute| {
            let texts = attribute.slots.iter().map(|&slot| self.text(slot)).filter(|text| !text.is_empty());
            texts.map(|text| xxh3_64_with_seed(text, attribute.kind as u64))
        });
        hashes.reduce(u64::wrapping_add)
    }

    /// The slots that mostly repeat what other fields say, as a display name does. They would count it twice.
    fn repetitions(self, schema: &Schema) -> SmallVec<[usize; 4]> {
        let slots = |alone| {
            let attributes = schema.attributes.iter().filter(move |it| it.kind.stands_alone() == alone);
            attributes.flat_map(|attribute| attribute.slots.iter().copied())
        };
        let is_said =
            |word: &&[u8]| slots(false).any(|slot| words(self.text(slot)).any(|said| said == *word));
        let repeats = |text: &[u8]| {
            2 * words(text).filter(is_said).map(|word| word.len() + 1).sum::<usize>() > text.len()
        };
        slots(true).filter(|&slot| !self.text(slot).is_empty() && repeats(self.text(slot))).collect()
    }
}

pub(crate) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(|&byte| byte == b' ')
}

/// Appends a record's profile to `out`, with every value unlisted. `value` gives a field's cleaned value.
pub(crate) fn build<'a>(
    schema: &Schema,
    cleaner: &Cleaner,
    value: impl Fn(usize) -> Option<ValueView<'a>>,
    out: &mut Vec<u8>,
) {
    let base = out.len();
    write(schema, cleaner, &value, &[], out);
    let repetitions = Profile(&out[base..]).repetitions(schema);
    if !repetitions.is_empty() {
        out.truncate(base);
        write(schema, cleaner, &value, &repetitions, out);
    }
}

fn write<'a>(
    schema: &Schema,
    cleaner: &Cleaner,
    value: &impl Fn(usize) -> Option<ValueView<'a>>,
    left_empty: &[usize],
    out: &mut Vec<u8>,
) {
    let base = out.len();
    let header = schema.slots.len() * HEADER + 2;
    let longest = LONGEST_TEXT.min(usize::from(u16::MAX).saturating_sub(header) / schema.slots.len().max(1));
    out.resize(base + header, 0);
    let open = |out: &mut Vec<u8>, slot: usize| {
        let start = (out.len() - base) as u16;
        out[base + slot * HEADER..][..2].copy_from_slice(&start.to_le_bytes());
        out.len()
    };
    // Neighbouring slots often read parts of one field.
    let mut last = (usize::MAX, None);
    let mut read = |input: &Input| {
        if last.0 != input.field {
            last = (input.field, value(input.field));
        }
        last.1.and_then(|value| Some((text_of(input, &value)?, value.is_checksummed())))
    };
    let mut position = 0;
    while let Some(slot) = schema.slots.get(position) {
        let kind = schema.attributes[slot.attribute].kind;
        let start = open(out, position);
        let mut vouched = false;
        if kind == Kind::ExactKey {
            let texts: Option<Vec<&str>> = slot.inputs.iter().map(|input| Some(read(input)?.0)).collect();
            out.extend(
                texts
                    .iter()
                    .flat_map(|texts| xxh3_128(texts.join("\0").to_lowercase().as_bytes()).to_le_bytes()),
            );
        } else if !left_empty.contains(&position)
            && let Some((text, checksummed)) = slot.inputs.iter().find_map(&mut read)
        {
            write_term(kind, text, out);
            out.truncate(start + longest);
            vouched = match kind {
                Kind::NationalId | Kind::CompanyId => checksummed,
                Kind::Family if slot.inputs[0].part.is_some() => is_given_name(cleaner, &out[start..]),
                _ => false,
            };
        }
        if kind.has_notes() {
            let notes = open(out, position + 1);
            vouched = write_notes(kind, cleaner, start, out);
            out.truncate(notes + longest);
        }
        out[base + position * HEADER + 2] = UNLISTED | if vouched { VOUCHED } else { 0 };
        position += 1 + usize::from(kind.has_notes());
    }
    open(out, position);
}

fn text_of<'a>(input: &Input, value: &ValueView<'a>) -> Option<&'a str> {
    let text = match input.part {
        None => value.text(),
        Some(part) => value.part_at(part).or((input.or_whole && !value.is_valid()).then(|| value.text()))?,
    };
    (!text.is_empty()).then_some(text)
}

/// Appends the bytes that `keep` accepts, in lower case, with no branch to mispredict.
fn write_kept(text: &str, keep: impl Fn(u8) -> bool, out: &mut Vec<u8>) {
    let mut end = out.len();
    out.extend_from_slice(text.as_bytes());
    for byte in text.bytes() {
        out[end] = byte.to_ascii_lowercase();
        end += usize::from(keep(byte));
    }
    out.truncate(end);
}

fn write_term(kind: Kind, text: &str, out: &mut Vec<u8>) {
    use Kind::*;
    let start = out.len();
    match kind {
        Phone => {
            write_kept(text, |byte| byte.is_ascii_digit(), out);
            out.drain(start..out.len().saturating_sub(PHONE_DIGITS).max(start));
        }
        BirthDate | Date | NationalId | CompanyId | Id | Postcode | Unit => {
            write_kept(text, |byte| byte.is_ascii_alphanumeric() | !byte.is_ascii(), out);
        }
        Email | Sex => out.extend(text.bytes().map(|byte| byte.to_ascii_lowercase())),
        // Signs and decimal points tell numbers apart.
        Category if text.parse::<f64>().is_ok() => out.extend_from_slice(text.as_bytes()),
        Suffix => out.extend_from_slice(generation(&fold(text)).as_bytes()),
        _ if text.bytes().all(|byte| byte.is_ascii_alphanumeric() | (byte == b' ')) => {
            out.extend(text.bytes().map(|byte| byte.to_ascii_lowercase()));
        }
        _ => out.extend_from_slice(fold(text).as_bytes()),
    }
}

/// The part of a suffix that tells a son from his father. Degrees come and go, so they are left out.
fn generation(suffix: &str) -> &'static str {
    let of_word = |word| match word {
        "sr" | "snr" | "sen" | "senior" | "st" => Some("1"),
        "jr" | "jnr" | "jun" | "junior" | "ml" | "ii" => Some("2"),
        "iii" => Some("3"),
        "iv" => Some("4"),
        _ => None,
    };
    suffix.split(' ').find_map(of_word).unwrap_or_default()
}

/// Writes the notes on the text from `start`, and says whether the dictionary knows it as a name.
fn write_notes(kind: Kind, cleaner: &Cleaner, start: usize, out: &mut Vec<u8>) -> bool {
    if out.len() == start {
        return false;
    }
    if kind.has_words() {
        out.resize(out.len() + words(&out[start..]).count(), UNLISTED);
        return false;
    }
    let name = str::from_utf8(&out[start..]).unwrap_or_default();
    let roots = cleaner.given_name_roots(name);
    let known = !roots.is_empty() || cleaner.is_given_name(name);
    roots.iter().for_each(|root| out.extend_from_slice(&name_code(root.as_bytes())));
    known
}

fn is_given_name(cleaner: &Cleaner, folded: &[u8]) -> bool {
    str::from_utf8(folded).is_ok_and(|name| cleaner.is_given_name(name))
}

/// Stands for a name in a list of roots.
pub(crate) fn name_code(name: &[u8]) -> [u8; 4] {
    (xxh3_64(name) as u32).to_le_bytes()
}

/// Sets every rarity. The closures take an attribute, and a whole value or one word.
pub(crate) fn stamp(
    schema: &Schema,
    bytes: &mut [u8],
    of_value: impl Fn(usize, &[u8]) -> Rarity,
    of_word: impl Fn(usize, &[u8]) -> Rarity,
) {
    for (attribute, definition) in schema.attributes.iter().enumerate() {
        for &slot in &definition.slots {
            let span = Profile(bytes).span(slot);
            if span.is_empty() {
                continue;
            }
            let rarity = of_value(attribute, &bytes[span.clone()]);
            bytes[slot * HEADER + 2] = bytes[slot * HEADER + 2] & VOUCHED | rarity;
            if definition.kind.has_words() {
                let notes = Profile(bytes).span(slot + 1).len();
                let (text, notes) = bytes[span.start..span.end + notes].split_at_mut(span.len());
                words(text).zip(notes).for_each(|(word, note)| *note = of_word(attribute, word));
            }
        }
    }
}

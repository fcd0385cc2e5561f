//! Golden records by their words, in memory.
//!
//! A record that changes gets a new number, and its old entries stay behind as dead ones.

use std::cmp::Reverse;

use compact_str::CompactString;
use foldhash::HashMap;
use onefold_model::{Field, FieldType, GoldenId};
use onefold_resolve::clean::fold;
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Of a long text, only this many words can be searched for.
const WORDS_OF_A_VALUE: usize = 200;
/// A phone is also known by its last digits, without its country's code.
const PHONE_DIGITS: usize = 9;
const DEAD: GoldenId = 0;

const EXACT: u8 = 8;
const PREFIX: u8 = 5;
/// By the number of slips.
const SLIPPED: [u8; 3] = [EXACT, 4, 2];

#[derive(Default)]
pub struct Words {
    /// By number.
    ids: Vec<GoldenId>,
    numbers: HashMap<GoldenId, u32>,
    /// By the hash of a word or of an address's id.
    entries: HashMap<u64, SmallVec<[u32; 2]>>,
    /// The words that have no digit, each with its set of letters.
    vocabulary: Vec<(CompactString, u32)>,
}

fn is_spelt(word: &str) -> bool {
    !word.bytes().any(|byte| byte.is_ascii_digit())
}

fn letters(word: &str) -> u32 {
    word.chars().fold(0, |set, letter| set | 1 << (letter as u32 % 32))
}

fn address_hash(address: i64) -> u64 {
    xxh3_64_with_seed(&address.to_le_bytes(), 1)
}

impl Words {
    pub fn live(&self) -> usize {
        self.numbers.len()
    }

    pub fn dead(&self) -> usize {
        self.ids.len() - self.live()
    }

    pub fn remove(&mut self, id: GoldenId) {
        if let Some(number) = self.numbers.remove(&id) {
            self.ids[number as usize] = DEAD;
        }
    }

    pub fn put(&mut self, fields: &[Field], id: GoldenId, values: &[Option<&str>], addresses: &[i64]) {
        self.remove(id);
        let number = self.ids.len() as u32;
        self.ids.push(id);
        self.numbers.insert(id, number);
        for (field, value) in fields.iter().zip(values).filter_map(|(field, value)| Some((field, (*value)?)))
        {
            for word in fold(value).split_ascii_whitespace().take(WORDS_OF_A_VALUE) {
                if self.enter(xxh3_64(word.as_bytes()), number) && is_spelt(word) {
                    self.vocabulary.push((word.into(), letters(word)));
                }
                if let Some(last) =
                    word.as_bytes().last_chunk::<PHONE_DIGITS>().filter(|_| field.kind == FieldType::Phone)
                {
                    self.enter(xxh3_64(last), number);
                }
            }
        }
        addresses.iter().for_each(|&address| _ = self.enter(address_hash(address), number));
    }

    /// Says whether the hash is new.
    fn enter(&mut self, hash: u64, number: u32) -> bool {
        let numbers = self.entries.entry(hash).or_default();
        let is_new = numbers.is_empty();
        if numbers.last() != Some(&number) {
            numbers.push(number);
        }
        is_new
    }

    fn holders(&self, hash: u64) -> impl Iterator<Item = usize> {
        self.entries.get(&hash).into_iter().flatten().map(|&number| number as usize)
    }

    pub fn at_address(&self, address: i64) -> impl Iterator<Item = GoldenId> {
        self.holders(address_hash(address)).map(|number| self.ids[number]).filter(|&id| id != DEAD)
    }

    /// The hashes of the words that may be meant, each with its score.
    fn readings(&self, typed: &str) -> Vec<(u64, u8)> {
        let mut readings = vec![(xxh3_64(typed.as_bytes()), EXACT)];
        let (length, set) = (typed.chars().count(), letters(typed));
        if length < 2 || !is_spelt(typed) {
            return readings;
        }
        let slips = (length / 4).min(2);
        for (word, its_set) in &self.vocabulary {
            let score = if its_set & set == set && word.starts_with(typed) {
                PREFIX
            } else if (its_set ^ set).count_ones() as usize <= 2 * slips
                && word.chars().count().abs_diff(length) <= slips
            {
                SLIPPED[..=slips].get(strsim::osa_distance(word, typed)).copied().unwrap_or(0)
            } else {
                0
            };
            readings.extend((score > 0).then(|| (xxh3_64(word.as_bytes()), score)));
        }
        readings
    }

    /// The records that have every word of a folded query, or one like it, each with its mean score.
    pub fn find(&self, query: &str) -> Vec<(Reverse<usize>, GoldenId)> {
        let words: Vec<&str> = query.split_ascii_whitespace().collect();
        let (mut found, mut scores) = (Vec::new(), vec![0_u8; self.ids.len()]);
        for (place, word) in words.iter().enumerate() {
            scores.fill(0);
            for (hash, score) in self.readings(word) {
                self.holders(hash).for_each(|number| scores[number] = scores[number].max(score));
            }
            if place == 0 {
                found
                    .extend((0..scores.len()).filter(|&number| scores[number] > 0).map(|number| (number, 0)));
            }
            found.retain_mut(|(number, total)| {
                *total += usize::from(scores[*number]);
                scores[*number] > 0 && self.ids[*number] != DEAD
            });
            if found.is_empty() {
                break;
            }
        }
        found
            .into_iter()
            .map(|(number, total)| (Reverse(100 * total / words.len()), self.ids[number]))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn exact_words_come_before_beginnings_and_slips_and_old_versions_never() {
        let (fields, mut words) = ([Field::new("name", FieldType::PersonName)], Words::default());
        for (id, name) in
            [(1, "Jan Nowak"), (2, "Jana Nováková"), (3, "Jan Novák"), (4, "Jan Novák"), (4, "Ivo Král")]
        {
            words.put(&fields, id, &[Some(name)], &[]);
        }
        let ids = |query| words.find(query).into_iter().sorted().map(|found| found.1).collect_vec();
        assert_eq!(ids("novak jan"), [3, 1, 2]);
        assert_eq!(ids("karl"), [4]);
        assert_eq!(ids("novak ivo"), [0; 0]);
    }
}

//! One column's counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use compact_str::CompactString;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use onefold_model::FieldType;
use onefold_resolve::clean::{Cleaner, Status};
use serde::Serialize;

/// Distinct values wait in a batch of this size, so that a repeated one is cleaned once.
const BATCH: usize = 20_000;
const BATCH_BYTES: usize = 4 << 20;
/// How many values a ranking remembers, and how many it shows.
const REMEMBERED: usize = 1000;
const SHOWN: usize = 5;
/// Distinct values are counted exactly up to here, and beyond it to about 1.5%.
const HASHES: usize = 4096;
const LONGEST_PATTERN: usize = 24;

#[derive(Debug, Serialize)]
pub(super) struct ColumnProfile {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    pub nulls: usize,
    pub valid: usize,
    pub fillers: usize,
    pub invalid: usize,
    pub distinct: usize,
    /// Then `distinct` is an estimate, and a ranking's counts may be a little low.
    pub approximate: bool,
    pub patterns: Vec<Counted>,
    pub top_values: Vec<Counted>,
    pub top_fillers: Vec<Counted>,
    pub invalid_reasons: Vec<Reason>,
}

#[derive(Debug, Serialize)]
pub(super) struct Counted {
    pub value: String,
    pub count: usize,
}

#[derive(Debug, Serialize)]
pub(super) struct Reason {
    pub reason: &'static str,
    pub count: usize,
    pub examples: Vec<Counted>,
}

/// The commonest values. Rare ones are forgotten between batches.
#[derive(Default)]
struct Ranking {
    counts: HashMap<CompactString, usize>,
    total: usize,
}

impl Ranking {
    fn add(&mut self, value: CompactString, count: usize) {
        *self.counts.entry(value).or_default() += count;
        self.total += count;
    }

    fn keep(&mut self, most: usize) {
        if self.counts.len() > most {
            let mut ranked: Vec<_> =
                self.counts.drain().map(|(value, count)| (Reverse(count), value)).collect();
            ranked.select_nth_unstable(most);
            self.counts.extend(ranked.into_iter().take(most).map(|(count, value)| (value, count.0)));
        }
    }

    fn top(mut self) -> Vec<Counted> {
        self.keep(SHOWN);
        let mut top: Vec<_> =
            self.counts.into_iter().map(|(value, count)| Counted { value: value.into(), count }).collect();
        top.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.value.cmp(&b.value)));
        top
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub name: String,
    pub kind: Option<FieldType>,
    batch: HashMap<CompactString, usize>,
    batch_bytes: usize,
    /// The smallest hashes of the values. How small they are tells how many values there were.
    hashes: BTreeSet<u64>,
    batches: usize,
    patterns: Ranking,
    values: Ranking,
    fillers: Ranking,
    invalid: BTreeMap<&'static str, Ranking>,
}

impl Tally {
    pub fn new(name: String, kind: Option<FieldType>) -> Self {
        Self { name, kind, ..Self::default() }
    }

    pub fn add(&mut self, value: Option<&str>, cleaner: &Cleaner) {
        let Some(value) = value.filter(|value| !value.trim().is_empty()) else { return };
        if let Some(count) = self.batch.get_mut(value) {
            return *count += 1;
        }
        if self.kind.is_some() && (self.batch.len() >= BATCH || self.batch_bytes >= BATCH_BYTES) {
            self.count_batch(cleaner);
        }
        self.batch.insert(value.into(), 1);
        self.batch_bytes += value.len();
    }

    /// The values so far, in an order that does not depend on hashing.
    pub fn sample(&self) -> Vec<&str> {
        let mut values: Vec<_> = self
            .batch
            .iter()
            .flat_map(|(value, &count)| std::iter::repeat_n(value.as_str(), count))
            .collect();
        values.sort_unstable();
        values
    }

    fn count_batch(&mut self, cleaner: &Cleaner) {
        for (value, count) in self.batch.drain() {
            let hash = FixedState::default().hash_one(&value);
            if self.hashes.len() < HASHES {
                self.hashes.insert(hash);
            } else if self.hashes.last().is_some_and(|&largest| hash < largest) && self.hashes.insert(hash) {
                self.hashes.pop_last();
            }
            let status = cleaner.clean(self.kind.unwrap_or(FieldType::Text), &value).status;
            match status {
                Status::Empty => continue,
                Status::Filler => self.fillers.add(value.clone(), count),
                Status::Invalid(reason) => self.invalid.entry(reason).or_default().add(value.clone(), count),
                Status::Valid => {}
            }
            self.patterns.add(pattern(&value), count);
            self.values.add(value, count);
        }
        let rankings = [&mut self.patterns, &mut self.values, &mut self.fillers];
        rankings.into_iter().chain(self.invalid.values_mut()).for_each(|ranking| ranking.keep(REMEMBERED));
        (self.batch_bytes, self.batches) = (0, self.batches + 1);
    }

    pub fn finish(mut self, rows: usize, cleaner: &Cleaner) -> ColumnProfile {
        let exact = (self.batches == 0).then_some(self.batch.len());
        self.count_batch(cleaner);
        let estimate = match self.hashes.last() {
            Some(&largest) if self.hashes.len() == HASHES => {
                ((HASHES - 1) as f64 * u64::MAX as f64 / largest as f64) as usize
            }
            _ => self.hashes.len(),
        };
        let reason = |(reason, ranking): (_, Ranking)| Reason {
            reason,
            count: ranking.total,
            examples: ranking.top(),
        };
        let mut invalid_reasons: Vec<_> = self.invalid.into_iter().map(reason).collect();
        invalid_reasons.sort_by_key(|reason| Reverse(reason.count));
        let (present, invalid) = (self.values.total, invalid_reasons.iter().map(|reason| reason.count).sum());
        ColumnProfile {
            name: self.name,
            kind: self.kind.unwrap_or(FieldType::Text),
            nulls: rows - present,
            valid: present - self.fillers.total - invalid,
            fillers: self.fillers.total,
            invalid,
            distinct: exact.unwrap_or(estimate.min(present)),
            approximate: exact.is_none(),
            patterns: self.patterns.top(),
            top_values: self.values.top(),
            top_fillers: self.fillers.top(),
            invalid_reasons,
        }
    }
}

/// Each digit as 9, and a run of letters as A or a: "Dlouhá 12" gives "Aa 99".
fn pattern(value: &str) -> CompactString {
    let mut pattern = CompactString::default();
    for letter in value.chars() {
        let class = match letter {
            '0'..='9' => '9',
            _ if letter.is_uppercase() => 'A',
            _ if letter.is_alphabetic() => 'a',
            _ => letter,
        };
        if pattern.len() >= LONGEST_PATTERN {
            pattern.push('…');
            break;
        } else if !(class.is_alphabetic() && pattern.ends_with(class)) {
            pattern.push(class);
        }
    }
    pattern
}

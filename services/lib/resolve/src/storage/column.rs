//! One field's distinct raw values, each cleaned once.

use onefold_model::{FieldType, Region};
use rayon::prelude::*;

use super::interner::Interner;
use super::slab::{Texts, ascii};
use crate::clean::{Cleaned, Cleaner, Dictionaries, Status, part_names};
use crate::parallel::{AHEAD, WAVE, chunks, warm};

/// A cleaner for each region in use. Sources of one region share their cleaned values.
pub(crate) struct Cleaners {
    cleaners: Vec<Cleaner>,
    by_source: Vec<u16>,
}

impl Cleaners {
    pub fn new(source_regions: &[Region], dictionaries: &Dictionaries) -> Self {
        let mut regions = source_regions.to_vec();
        regions.sort();
        regions.dedup();
        let position = |region| regions.partition_point(|other| other < region) as u16;
        Self {
            by_source: source_regions.iter().map(position).collect(),
            cleaners: regions.iter().map(|&region| Cleaner::new(region, dictionaries)).collect(),
        }
    }

    pub fn of(&self, source: usize) -> &Cleaner {
        &self.cleaners[usize::from(self.by_source[source])]
    }

    pub fn have_reference(&self) -> bool {
        self.cleaners.iter().any(Cleaner::has_reference)
    }

    pub(super) fn tag(&self, source: usize) -> u16 {
        self.by_source[source]
    }
}

/// A cleaned value with its parts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ValueView<'a> {
    kind: FieldType,
    status: Status,
    checksummed: bool,
    text: &'a str,
    /// In the order of `part_names`, each after a NUL.
    parts: &'a str,
}

impl<'a> ValueView<'a> {
    /// A valid value that another value, or the reference file, supplied.
    pub(crate) fn supplied(kind: FieldType, text: &'a str) -> Self {
        Self { kind, status: Status::Valid, checksummed: false, text, parts: "" }
    }

    /// A view of `cleaned`, given the text that `encode_parts` wrote for it.
    pub(crate) fn of(kind: FieldType, cleaned: &'a Cleaned, parts: &'a str) -> Self {
        Self { kind, status: cleaned.status, checksummed: cleaned.checksummed, text: &cleaned.value, parts }
    }

    pub(crate) fn encode_parts(kind: FieldType, cleaned: &Cleaned, out: &mut String) {
        let start = out.len();
        for name in part_names(kind) {
            out.push('\0');
            out.push_str(cleaned.part(name).unwrap_or_default());
        }
        out.truncate(start + out[start..].trim_end_matches('\0').len());
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn part(&self, name: &str) -> Option<&'a str> {
        self.part_at(part_names(self.kind).iter().position(|part| *part == name)?)
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub(crate) fn part_at(&self, position: usize) -> Option<&'a str> {
        let mut start = 0;
        for (index, part) in self.parts.as_bytes().split(|&byte| byte == 0).enumerate() {
            if index == position + 1 {
                return self.parts.get(start..start + part.len()).filter(|part| !part.is_empty());
            }
            start += part.len() + 1;
        }
        None
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.status == Status::Valid
    }

    pub(crate) fn is_checksummed(&self) -> bool {
        self.checksummed && self.is_valid()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ValueId(u32);

impl ValueId {
    pub const NULL: Self = Self(u32::MAX);
}

/// What cleaning found, apart from the text. A column sees only a handful of these.
#[derive(Clone, Copy, PartialEq)]
struct Verdict {
    status: Status,
    checksummed: bool,
    same_as_raw: bool,
}

pub(super) struct Column {
    kind: FieldType,
    raw: Interner,
    holders: Vec<u32>,
    /// A position in `verdicts`, the text unless it equals the raw one, and the parts.
    cleaned: Texts,
    verdicts: Vec<Verdict>,
    uncleaned: Vec<u32>,
    /// Values that lost their last holder. They stay readable until `sweep`.
    orphans: Vec<u32>,
}

impl Column {
    pub fn new(kind: FieldType) -> Self {
        let (raw, holders, cleaned, verdicts, uncleaned, orphans) = Default::default();
        Self { kind, raw, holders, cleaned, verdicts, uncleaned, orphans }
    }

    #[inline]
    pub fn locate(&self, value: ValueId) {
        self.raw.locate(value.0);
        self.cleaned.locate(value.0);
    }

    #[inline]
    pub fn warm(&self, value: ValueId) {
        self.raw.warm_entry(value.0);
        warm(self.cleaned.bytes(value.0).first());
    }

    /// Gives each text's id. A new value has no holder yet.
    pub fn intern<'a>(&mut self, ids: &mut [ValueId], text: impl Fn(usize) -> Option<(u16, &'a str)>) {
        for (ids, first) in ids.chunks_mut(AHEAD).zip((0..).step_by(AHEAD)) {
            let mut queries = [None; AHEAD];
            for (query, row) in queries[..ids.len()].iter_mut().zip(first..) {
                *query = text(row).map(|(cleaner, text)| self.raw.query(cleaner, text));
            }
            queries[..ids.len()].iter().flatten().for_each(|&query| self.raw.warm(query));
            for (id, query) in ids.iter_mut().zip(queries) {
                let Some((found, is_new)) = query.map(|query| self.raw.intern(query)) else { continue };
                if is_new {
                    self.uncleaned.push(found);
                    self.holders.resize(self.holders.len().max(found as usize + 1), 0);
                }
                warm(self.holders.get(found as usize));
                *id = ValueId(found);
            }
        }
    }

    pub fn retain(&mut self, value: ValueId) {
        if value != ValueId::NULL {
            self.holders[value.0 as usize] += 1;
        }
    }

    pub fn release(&mut self, value: ValueId) {
        if value != ValueId::NULL {
            self.holders[value.0 as usize] -= 1;
            if self.holders[value.0 as usize] == 0 {
                self.orphans.push(value.0);
            }
        }
    }

    pub fn sweep(&mut self) {
        let mut orphans = std::mem::take(&mut self.orphans);
        orphans.sort_unstable();
        orphans.dedup();
        self.uncleaned.retain(|id| self.holders[*id as usize] > 0 || orphans.binary_search(id).is_err());
        for id in orphans.into_iter().filter(|&id| self.holders[id as usize] == 0) {
            self.raw.remove(id);
            self.cleaned.clear(id);
        }
    }

    pub fn raw(&self, value: ValueId) -> Option<&str> {
        (value != ValueId::NULL).then(|| self.raw.get(value.0).1)
    }

    /// `None` for a null, and for a value that `clean` has not seen yet.
    pub fn cleaned(&self, value: ValueId) -> Option<ValueView<'_>> {
        let (verdict, encoded) = self.cleaned.get(value.0).split_at_checked(1)?;
        let Verdict { status, checksummed, same_as_raw } = self.verdicts[usize::from(verdict.as_bytes()[0])];
        let (text, parts) =
            encoded.split_at(encoded.bytes().position(|byte| byte == 0).unwrap_or(encoded.len()));
        let text = if same_as_raw { self.raw(value)? } else { text };
        Some(ValueView { kind: self.kind, status, checksummed, text, parts })
    }

    /// Cleans the values that are new since the last call.
    pub fn clean(&mut self, cleaners: &Cleaners) {
        self.orphans.extend(self.uncleaned.iter().filter(|&&id| self.holders[id as usize] == 0));
        for wave in std::mem::take(&mut self.uncleaned).chunks(WAVE) {
            let done: Vec<_> = chunks(wave).map(|ids| (ids, self.clean_some(ids, cleaners))).collect();
            for (ids, (text, results)) in done {
                let mut start = 0;
                for (&id, (verdict, end)) in ids.iter().zip(results) {
                    let position =
                        self.verdicts.iter().position(|known| *known == verdict).unwrap_or_else(|| {
                            self.verdicts.push(verdict);
                            self.verdicts.len() - 1
                        });
                    self.cleaned.set(id, &[ascii(position as u8), &text[start..end]]);
                    start = end;
                }
            }
        }
    }

    /// The encoded values end to end, and each one's verdict and end.
    fn clean_some(&self, ids: &[u32], cleaners: &Cleaners) -> (String, Vec<(Verdict, usize)>) {
        let mut text = String::new();
        let clean = |&id: &u32| {
            let (cleaner, raw) = self.raw.get(id);
            let cleaned = cleaners.cleaners[usize::from(cleaner)].clean(self.kind, raw);
            let same_as_raw = cleaned.value == raw;
            if !same_as_raw {
                text.push_str(&cleaned.value);
            }
            ValueView::encode_parts(self.kind, &cleaned, &mut text);
            (Verdict { status: cleaned.status, checksummed: cleaned.checksummed, same_as_raw }, text.len())
        };
        let results = ids.iter().map(clean).collect();
        (text, results)
    }
}

//! Byte strings, or texts, by dense id, in pages that compact themselves.

use std::ops::{Index, Range};

use foldhash::HashMap;
use rayon::prelude::*;

use crate::parallel::{grain, warm};

/// Growing by pages never copies, so it needs no second copy's memory. A longer entry has its own page.
const PAGE: usize = 1 << OFFSET_BITS;
const OFFSET_BITS: u32 = 18;
const LENGTH_BITS: u32 = 11;
const SPAN_BITS: u32 = 48;

/// Stands in a span for any length from this one up.
const LONG: usize = (1 << LENGTH_BITS) - 1;

/// An entry's page, offset and length, from the high bits down. Zero for an entry that is not set.
/// A record has about ten of these, so each byte counts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Span([u8; 6]);

impl Span {
    fn new(page: usize, offset: usize, len: usize) -> Self {
        assert!(page >> (SPAN_BITS - OFFSET_BITS - LENGTH_BITS) == 0, "a field holds at most 128 GiB");
        let bits = ((page as u64) << OFFSET_BITS | offset as u64) << LENGTH_BITS | len.min(LONG) as u64;
        let [a, b, c, d, e, f, ..] = bits.to_le_bytes();
        Self([a, b, c, d, e, f])
    }

    #[inline]
    fn bits(self) -> u64 {
        let [a, b, c, d, e, f] = self.0;
        u64::from(u32::from_le_bytes([a, b, c, d])) | u64::from(u16::from_le_bytes([e, f])) << 32
    }

    #[inline]
    fn page(self) -> usize {
        (self.bits() >> (OFFSET_BITS + LENGTH_BITS)) as usize
    }

    #[inline]
    fn range(self, id: u32, long: &Lengths) -> Range<usize> {
        let (offset, len) = ((self.bits() >> LENGTH_BITS) as usize % PAGE, self.bits() as usize & LONG);
        offset..offset + if len < LONG { len } else { long_length(id, long) }
    }
}

/// Of the entries that are too long for their spans.
type Lengths = HashMap<u32, usize>;

#[cold]
fn long_length(id: u32, long: &Lengths) -> usize {
    long[&id]
}

/// Pages of text give `&str` without a check of its encoding at each read.
pub(crate) trait Page:
    Default + AsRef<[u8]> + Index<Range<usize>, Output: AsRef<[u8]> + 'static>
{
    const NOTHING: &'static Self::Output;

    fn with_capacity(capacity: usize) -> Self;

    fn append(&mut self, piece: &Self::Output);
}

impl Page for Vec<u8> {
    const NOTHING: &[u8] = &[];

    fn with_capacity(capacity: usize) -> Self {
        Self::with_capacity(capacity)
    }

    fn append(&mut self, piece: &[u8]) {
        self.extend_from_slice(piece);
    }
}

impl Page for String {
    const NOTHING: &str = "";

    fn with_capacity(capacity: usize) -> Self {
        Self::with_capacity(capacity)
    }

    fn append(&mut self, piece: &str) {
        self.push_str(piece);
    }
}

#[derive(Default)]
pub(crate) struct Pages<P> {
    pages: Vec<P>,
    spans: Vec<Span>,
    long: Lengths,
    live: usize,
    dead: usize,
}

pub(crate) type Slab = Pages<Vec<u8>>;
pub(crate) type Texts = Pages<String>;

/// A number below 128, to keep in a text.
pub(super) fn ascii(number: u8) -> &'static str {
    const BYTES: [u8; 128] = {
        let (mut bytes, mut at) = ([0; 128], 0);
        while at < 128 {
            bytes[at] = at as u8;
            at += 1;
        }
        bytes
    };
    const ALL: &str = if let Ok(all) = str::from_utf8(&BYTES) { all } else { "" };
    &ALL[number.into()..=number.into()]
}

impl Slab {
    /// Sets each id to the other's entry at its position. The pages that it has filled are kept as they are.
    pub fn take_over(&mut self, ids: impl Iterator<Item = u32> + Clone, mut other: Self) {
        let filled = if other.long.is_empty() { other.pages.len().saturating_sub(1) } else { 0 };
        // A clearing may renumber the pages, so it comes first.
        ids.clone().for_each(|id| self.clear(id));
        let first = self.pages.len();
        self.pages.extend(other.pages[..filled].iter_mut().map(std::mem::take));
        for ((id, &span), at) in ids.zip(&other.spans).zip(0..).filter(|entry| *entry.0.1 != Span::default())
        {
            if span.page() < filled {
                let range = span.range(at, &other.long);
                self.live += range.len();
                *self.span_mut(id) = Span::new(first + span.page(), range.start, range.len());
            } else {
                self.set(id, &[other.get(at)]);
            }
        }
    }

    /// Changes every entry in place.
    pub fn rewrite(&mut self, change: impl Fn(&mut [u8]) + Sync) {
        let order = self.by_position();
        self.pages.par_iter_mut().enumerate().with_min_len(grain(order.len())).for_each(|(number, page)| {
            let spans = order[order.partition_point(|(span, _)| span.page() < number)..].iter();
            spans
                .take_while(|(span, _)| span.page() == number)
                .for_each(|&(span, id)| change(&mut page[span.range(id, &self.long)]));
        });
    }
}

impl<P: Page> Pages<P> {
    /// Empty for an id that is not set.
    #[inline]
    pub fn get(&self, id: u32) -> &P::Output {
        let span = self.spans.get(id as usize).copied().unwrap_or_default();
        self.pages.get(span.page()).map_or(P::NOTHING, |page| &page[span.range(id, &self.long)])
    }

    /// The same, and it reads nothing of the entry.
    #[inline]
    pub fn bytes(&self, id: u32) -> &[u8] {
        let span = self.spans.get(id as usize).copied().unwrap_or_default();
        self.pages.get(span.page()).map_or(&[], |page| &page.as_ref()[span.range(id, &self.long)])
    }

    /// Starts to fetch where an entry is, which `warm` would wait for.
    #[inline]
    pub fn locate(&self, id: u32) {
        warm(self.spans.get(id as usize));
    }

    /// Starts to bring an entry into the cache.
    #[inline]
    pub fn warm(&self, id: u32) {
        let entry = self.bytes(id);
        [0, entry.len() / 2, entry.len().wrapping_sub(1)].into_iter().for_each(|at| warm(entry.get(at)));
    }

    /// Stores the concatenation of `pieces`.
    #[inline]
    pub fn set(&mut self, id: u32, pieces: &[&P::Output]) {
        self.clear(id);
        let len: usize = pieces.iter().map(|&piece| piece.as_ref().len()).sum();
        if len > 0 {
            *self.span_mut(id) = self.append(len, pieces);
            self.live += len;
            if len >= LONG {
                self.long.insert(id, len);
            }
        }
    }

    #[inline]
    fn span_mut(&mut self, id: u32) -> &mut Span {
        if self.spans.len() <= id as usize {
            self.spans.resize(id as usize + 1, Span::default());
        }
        &mut self.spans[id as usize]
    }

    #[inline]
    fn append(&mut self, len: usize, pieces: &[&P::Output]) -> Span {
        if self.pages.last().is_none_or(|page| page.as_ref().len() + len > PAGE) {
            self.pages.push(P::with_capacity(if self.pages.is_empty() { len } else { len.max(PAGE) }));
        }
        let number = self.pages.len() - 1;
        let page = &mut self.pages[number];
        pieces.iter().for_each(|piece| page.append(piece));
        Span::new(number, page.as_ref().len() - len, len)
    }

    #[inline]
    pub fn clear(&mut self, id: u32) {
        let Some(span) = self.spans.get_mut(id as usize) else { return };
        let len = std::mem::take(span).range(id, &self.long).len();
        if len >= LONG {
            self.long.remove(&id);
        }
        self.live -= len;
        self.dead += len;
        if self.dead > self.live / 10 + self.spans.len() + 4096 {
            self.compact();
        }
    }

    fn by_position(&self) -> Vec<(Span, u32)> {
        let mut set = Vec::with_capacity(self.spans.len());
        set.extend(self.spans.iter().copied().zip(0..).filter(|&(span, _)| span != Span::default()));
        set.sort_unstable_by_key(|(span, _)| span.bits());
        set
    }

    #[cold]
    fn compact(&mut self) {
        let order = self.by_position();
        let mut old = std::mem::take(&mut self.pages);
        for entries in order.chunk_by(|a, b| a.0.page() == b.0.page()) {
            let page = std::mem::take(&mut old[entries[0].0.page()]);
            for &(span, id) in entries {
                let range = span.range(id, &self.long);
                self.spans[id as usize] = self.append(range.len(), &[&page[range]]);
            }
        }
        self.dead = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_overwriting_keeps_the_entries_in_bounded_space() {
        let entry = |id: u32, round: u32| vec![round as u8; (id * 37_001 + round) as usize % (PAGE + 9000)];
        let mut slab = Slab::default();
        for round in 0..20 {
            (0..50).for_each(|id| slab.set(id, &[&entry(id, round)]));
        }
        (LONG - 1..=LONG + 1).for_each(|len| {
            slab.set(50, &[&vec![1; len]]);
            assert_eq!(slab.get(50).len(), len);
        });
        slab.rewrite(|bytes| bytes.fill(7));
        assert!((0..50).all(|id| slab.get(id) == vec![7; entry(id, 19).len()]));
        assert!(slab.pages.concat().len() < 50 * PAGE);
    }

    #[test]
    fn entries_that_are_taken_over_replace_those_of_their_ids() {
        let entry = |id: u32, round: u32| vec![(id + round) as u8; (id + round) as usize % 7 * 100];
        let mut slab = Slab::default();
        for (round, count) in [(0, 3_000), (1, 10), (2, 2_000), (3, 3_000)] {
            let (ids, mut other) = ((0..count).rev().map(|id| 2 * id), Slab::default());
            ids.clone().zip(0..).for_each(|(id, at)| other.set(at, &[&entry(id, round)]));
            slab.take_over(ids.clone(), other);
            assert!(
                ids.into_iter().all(|id| slab.get(id) == entry(id, round) && slab.get(id + 1).is_empty())
            );
            assert_eq!(slab.live, (0..6_000).map(|id| slab.get(id).len()).sum::<usize>());
        }
    }
}

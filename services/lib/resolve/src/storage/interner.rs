//! Dense, reusable ids for tagged strings.
//!
//! The table is open-addressed here, rather than taken from a library, so that a run of lookups can all be
//! started before any is needed: staging is bound by cache misses.

use std::hash::BuildHasher;

use super::slab::{Texts, ascii};
use crate::parallel::warm;

pub(super) const LAST_TAG: u16 = (1 << 14) - 1;

/// A text with its tag and hash.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    tag: u16,
    text: &'a str,
    hash: u32,
}

/// Holds the hash beside the id, so that probing and growing read no text.
#[derive(Clone, Copy, PartialEq)]
struct Bucket {
    hash: u32,
    id: u32,
}

const VACANT: Bucket = Bucket { hash: 0, id: u32::MAX };

pub(super) struct Interner {
    /// Each is its tag, as two ASCII characters, and its text.
    entries: Texts,
    /// Probed linearly, and at most three quarters full.
    buckets: Vec<Bucket>,
    len: usize,
    free: Vec<u32>,
    hasher: foldhash::quality::RandomState,
}

impl Default for Interner {
    fn default() -> Self {
        let (entries, len, free, hasher) = Default::default();
        Self { entries, buckets: vec![VACANT; 16], len, free, hasher }
    }
}

impl Interner {
    /// Also starts to bring the text's bucket into the cache.
    #[inline]
    pub fn query<'a>(&self, tag: u16, text: &'a str) -> Query<'a> {
        let hash = self.hasher.hash_one(text.as_bytes()) as u32 ^ u32::from(tag).wrapping_mul(0x9E37_79B9);
        warm(self.buckets.get(self.home(hash)));
        Query { tag, text, hash }
    }

    /// Starts to bring the text that the query probably equals into the cache.
    #[inline]
    pub fn warm(&self, query: Query) {
        let bucket = self.buckets[self.probe(query.hash, |bucket| bucket.hash == query.hash)];
        self.warm_entry(bucket.id);
    }

    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.buckets.len() as u64) >> 32) as usize
    }

    fn after(&self, position: usize) -> usize {
        if position + 1 == self.buckets.len() { 0 } else { position + 1 }
    }

    /// The first bucket from the hash's home that is vacant or is `wanted`.
    fn probe(&self, hash: u32, wanted: impl Fn(Bucket) -> bool) -> usize {
        let mut position = self.home(hash);
        while self.buckets[position] != VACANT && !wanted(self.buckets[position]) {
            position = self.after(position);
        }
        position
    }

    fn position(&self, Query { tag, text, hash }: Query) -> usize {
        self.probe(hash, |bucket| bucket.hash == hash && self.bytes(bucket.id) == (tag, text.as_bytes()))
    }

    pub fn find(&self, query: Query) -> Option<u32> {
        Some(self.buckets[self.position(query)].id).filter(|&id| id != VACANT.id)
    }

    /// The id, and whether it is new.
    pub fn intern(&mut self, query: Query) -> (u32, bool) {
        let position = self.position(query);
        if self.buckets[position] != VACANT {
            return (self.buckets[position].id, false);
        }
        let id = self.free.pop().unwrap_or(self.len as u32);
        let tag = [query.tag >> 7, query.tag & 127].map(|part| ascii(part as u8));
        self.entries.set(id, &[tag[0], tag[1], query.text]);
        self.buckets[position] = Bucket { hash: query.hash, id };
        self.len += 1;
        if self.len * 4 > self.buckets.len() * 3 {
            let grown = vec![VACANT; self.len * 5 / 2];
            for bucket in
                std::mem::replace(&mut self.buckets, grown).into_iter().filter(|bucket| *bucket != VACANT)
            {
                let position = self.probe(bucket.hash, |_| false);
                self.buckets[position] = bucket;
            }
        }
        (id, true)
    }

    pub fn remove(&mut self, id: u32) {
        let (tag, text) = self.get(id);
        let mut position = self.probe(self.query(tag, text).hash, |bucket| bucket.id == id);
        self.buckets[position] = VACANT;
        // The rest of the run is placed again, so that no probe stops at the gap.
        loop {
            position = self.after(position);
            let bucket = std::mem::replace(&mut self.buckets[position], VACANT);
            if bucket == VACANT {
                break;
            }
            let place = self.probe(bucket.hash, |_| false);
            self.buckets[place] = bucket;
        }
        self.entries.clear(id);
        self.free.push(id);
        self.len -= 1;
    }

    #[inline]
    pub fn bytes(&self, id: u32) -> (u16, &[u8]) {
        match self.entries.bytes(id) {
            &[high, low, ref text @ ..] => (u16::from(high) << 7 | u16::from(low), text),
            _ => (0, &[]),
        }
    }

    #[inline]
    pub fn get(&self, id: u32) -> (u16, &str) {
        (self.bytes(id).0, self.entries.get(id).get(2..).unwrap_or_default())
    }

    #[inline]
    pub fn locate(&self, id: u32) {
        self.entries.locate(id);
    }

    #[inline]
    pub fn warm_entry(&self, id: u32) {
        warm(self.entries.bytes(id).first());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_behaves_as_a_map_with_dense_ids() {
        let (mut random, mut interner, mut held) =
            (StdRng::seed_from_u64(1), Interner::default(), HashMap::new());
        for _ in 0..20_000 {
            let key = (random.random_range(0..2), random.random_range(0..300).to_string());
            let query = interner.query(key.0, &key.1);
            assert_eq!(interner.find(query), held.get(&key).copied());
            if random.random_bool(0.6) {
                let (id, new) = interner.intern(query);
                assert!(id < 600 && interner.get(id) == (key.0, &key.1));
                assert_eq!(new, held.insert(key, id).is_none());
            } else if let Some(id) = held.remove(&key) {
                interner.remove(id);
            }
        }
    }
}

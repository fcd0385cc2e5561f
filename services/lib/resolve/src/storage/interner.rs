//! Dense, reusable ids for tagged strings.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::Slab;

#[derive(Default)]
pub(super) struct Interner {
    entries: Slab,
    /// Holds each entry's hash beside its id, so that growing reads no text.
    table: HashTable<(u32, u32)>,
    free: Vec<u32>,
    hasher: foldhash::fast::RandomState,
}

fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl Interner {
    fn hash(&self, tag: u16, text: &str) -> u32 {
        self.hasher.hash_one((tag, text)) as u32
    }

    fn find_hashed(&self, hash: u32, tag: u16, text: &str) -> Option<u32> {
        let same = |&(other, id): &(u32, u32)| other == hash && self.bytes(id) == (tag, text.as_bytes());
        self.table.find(spread(hash), same).map(|&(_, id)| id)
    }

    pub fn find(&self, tag: u16, text: &str) -> Option<u32> {
        self.find_hashed(self.hash(tag, text), tag, text)
    }

    /// The id, and whether it is new.
    pub fn intern(&mut self, tag: u16, text: &str) -> (u32, bool) {
        let hash = self.hash(tag, text);
        if let Some(id) = self.find_hashed(hash, tag, text) {
            return (id, false);
        }
        let id = self.free.pop().unwrap_or(self.table.len() as u32);
        self.entries.set(id, &[&tag.to_le_bytes(), text.as_bytes()]);
        self.table.insert_unique(spread(hash), (hash, id), |&(hash, _)| spread(hash));
        (id, true)
    }

    pub fn remove(&mut self, id: u32) {
        let (tag, text) = self.get(id);
        let hash = self.hash(tag, text);
        if let Ok(entry) = self.table.find_entry(spread(hash), |&(_, other)| other == id) {
            entry.remove();
            self.entries.clear(id);
            self.free.push(id);
        }
    }

    pub fn bytes(&self, id: u32) -> (u16, &[u8]) {
        self.entries
            .get(id)
            .split_first_chunk()
            .map_or((0, &[]), |(tag, text)| (u16::from_le_bytes(*tag), text))
    }

    pub fn get(&self, id: u32) -> (u16, &str) {
        let (tag, text) = self.bytes(id);
        (tag, str::from_utf8(text).unwrap_or_default())
    }
}

//! Byte strings by dense id, in one buffer that compacts itself.

use rayon::prelude::*;

use crate::parallel::grain;

const UNSET: usize = usize::MAX;
/// A length byte that announces an eight-byte length.
const LONG: u8 = u8::MAX;

#[derive(Default)]
pub(crate) struct Slab {
    /// Each entry is its length, then its bytes.
    bytes: Vec<u8>,
    starts: Vec<usize>,
    dead: usize,
}

/// The sizes of the length prefix and of the entry at the head of `bytes`.
fn measure(bytes: &[u8]) -> (usize, usize) {
    match (bytes[0], bytes[1..].first_chunk()) {
        (LONG, Some(long)) => (9, u64::from_le_bytes(*long) as usize),
        (short, _) => (1, short.into()),
    }
}

impl Slab {
    /// Empty for an id that is not set.
    pub fn get(&self, id: u32) -> &[u8] {
        match self.starts.get(id as usize) {
            None | Some(&UNSET) => &[],
            Some(&start) => {
                let (prefix, len) = measure(&self.bytes[start..]);
                &self.bytes[start + prefix..][..len]
            }
        }
    }

    /// Stores the concatenation of `pieces`.
    pub fn set(&mut self, id: u32, pieces: &[&[u8]]) {
        self.clear(id);
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        if len == 0 {
            return;
        }
        if self.starts.len() <= id as usize {
            self.starts.resize(id as usize + 1, UNSET);
        }
        self.starts[id as usize] = self.bytes.len();
        if len < LONG.into() {
            self.bytes.push(len as u8);
        } else {
            self.bytes.push(LONG);
            self.bytes.extend_from_slice(&(len as u64).to_le_bytes());
        }
        pieces.iter().for_each(|piece| self.bytes.extend_from_slice(piece));
    }

    pub fn clear(&mut self, id: u32) {
        let Some(start) = self.starts.get_mut(id as usize).filter(|start| **start != UNSET) else { return };
        let (prefix, len) = measure(&self.bytes[std::mem::replace(start, UNSET)..]);
        self.dead += prefix + len;
        if self.dead > self.bytes.len() / 4 + self.starts.len() + 4096 {
            self.compact();
        }
    }

    /// Changes every entry in place.
    pub fn rewrite(&mut self, change: impl Fn(&mut [u8]) + Sync) {
        let order = self.ids_by_position();
        let (mut rest, mut consumed) = (&mut self.bytes[..], 0);
        let mut entries = Vec::with_capacity(order.len());
        for id in order {
            let gap = self.starts[id as usize] - consumed;
            let (prefix, len) = measure(&rest[gap..]);
            let entry;
            (entry, rest) = rest[gap + prefix..].split_at_mut(len);
            consumed += gap + prefix + len;
            entries.push(entry);
        }
        entries.into_par_iter().with_min_len(grain(1)).for_each(&change);
    }

    fn ids_by_position(&self) -> Vec<u32> {
        let mut ids: Vec<u32> = (0..self.starts.len() as u32).collect();
        ids.retain(|&id| self.starts[id as usize] != UNSET);
        ids.sort_by_key(|&id| self.starts[id as usize]);
        ids
    }

    fn compact(&mut self) {
        let mut end = 0;
        for id in self.ids_by_position() {
            let start = std::mem::replace(&mut self.starts[id as usize], end);
            let (prefix, len) = measure(&self.bytes[start..]);
            self.bytes.copy_within(start..start + prefix + len, end);
            end += prefix + len;
        }
        self.bytes.truncate(end);
        self.bytes.shrink_to(2 * end);
        self.dead = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_overwriting_keeps_the_entries_in_bounded_space() {
        let entry = |id: u32, round: u32| vec![round as u8; (id * 37 + round) as usize % 600];
        let mut slab = Slab::default();
        for round in 0..200 {
            (0..50).for_each(|id| slab.set(id, &[&entry(id, round)]));
        }
        slab.rewrite(|bytes| bytes.fill(7));
        assert!((0..50).all(|id| slab.get(id) == vec![7; entry(id, 199).len()]));
        assert!(slab.bytes.len() < 50 * 600);
    }
}

//! The blocks of one rule: a sorted set of keys, each packed with a record in 64 bits.

use foldhash::HashMap;

use crate::parallel::warm;
use crate::storage::{RecordId, Records};

/// In a block of up to this many records, every pair is compared. A rule may set a lower cap, whose
/// crossings are routine and go unreported.
pub(crate) const CAP: usize = 40;

const SHARD_BITS: u32 = 12;
const RECORD_MASK: u64 = (1 << RecordId::BITS) - 1;
/// More changes than this to one shard are merged in, rather than inserted one by one.
const FEW: usize = 8;

pub(crate) fn entry(key: u64, record: RecordId) -> u64 {
    key | u64::from(record.0)
}

pub(crate) fn record_of(entry: u64) -> RecordId {
    RecordId((entry & RECORD_MASK) as u32)
}

pub(crate) fn key_of(entry: u64) -> u64 {
    entry & !RECORD_MASK
}

fn shard_of(entry: u64) -> usize {
    (entry >> (64 - SHARD_BITS)) as usize
}

pub(crate) fn blocks(entries: &[u64]) -> impl Iterator<Item = &[u64]> {
    entries.chunk_by(|&a, &b| key_of(a) == key_of(b))
}

fn by_shard(entries: &[u64]) -> impl Iterator<Item = &[u64]> {
    entries.chunk_by(|&a, &b| shard_of(a) == shard_of(b))
}

/// Keys are uniform, so an entry's value says roughly where it is.
fn guess(shard: &[u64], entry: u64) -> usize {
    (((entry << SHARD_BITS >> 32) * shard.len() as u64) >> 32) as usize
}

/// Where `entry` belongs.
fn position(shard: &[u64], entry: u64) -> usize {
    let (guess, mut reach) = (guess(shard, entry), 12);
    loop {
        let (low, high) = (guess.saturating_sub(reach), shard.len().min(guess + reach));
        if (low == 0 || shard[low] < entry) && (high == shard.len() || shard[high - 1] >= entry) {
            return low + shard[low..high].partition_point(|&other| other < entry);
        }
        reach *= 4;
    }
}

/// What a change did to the blocks over the cap.
#[derive(Default)]
pub(crate) struct Upheaval {
    /// Records whose comparisons changed although they did not.
    pub stirred: Vec<RecordId>,
    /// Blocks that went over the cap.
    pub capped: usize,
}

pub(crate) struct Table {
    shards: Vec<Vec<u64>>,
    cap: usize,
    /// In a block over the cap, records are compared only with its hub: the member with the lowest lot.
    /// So a crowd of strangers costs one comparison each, and a party with thousands of records stays one.
    hubs: HashMap<u64, RecordId>,
}

impl Table {
    pub fn new(entries: &[u64], cap: usize, records: &Records) -> Self {
        let mut sizes = vec![0; 1 << SHARD_BITS];
        entries.iter().for_each(|&entry| sizes[shard_of(entry)] += 1);
        let mut shards: Vec<Vec<u64>> = sizes.into_iter().map(Vec::with_capacity).collect();
        entries.iter().for_each(|&entry| shards[shard_of(entry)].push(entry));
        shards.iter_mut().for_each(|shard| shard.sort_unstable());
        let crowded = shards.iter().flat_map(|shard| blocks(shard)).filter(|block| block.len() > cap);
        let hubs = crowded.filter_map(|block| Some((key_of(block[0]), lowest(block, records)?))).collect();
        Self { shards, cap, hubs }
    }

    pub fn shards(&self) -> &[Vec<u64>] {
        &self.shards
    }

    pub fn capped(&self) -> usize {
        if self.cap >= CAP { self.hubs.len() } else { 0 }
    }

    pub fn hubs(&self) -> impl ExactSizeIterator<Item = (u64, RecordId)> {
        self.hubs.iter().map(|(&key, &hub)| (key, hub))
    }

    /// Starts to bring the key's block into the cache.
    #[inline]
    pub fn warm(&self, key: u64) {
        let shard = &self.shards[shard_of(key)];
        let guess = guess(shard, key);
        [guess.saturating_sub(12), guess.saturating_sub(4), guess + 4, guess + 11]
            .into_iter()
            .for_each(|at| warm(shard.get(at)));
    }

    pub fn block(&self, key: u64) -> &[u64] {
        let shard = &self.shards[shard_of(key)];
        let rest = &shard[position(shard, key)..];
        let near = rest.iter().take(self.cap + 1).take_while(|&&entry| key_of(entry) == key).count();
        &rest[..if near > self.cap { rest.partition_point(|&entry| key_of(entry) == key) } else { near }]
    }

    /// `None` for a block within the cap.
    pub fn hub(&self, block: &[u64]) -> Option<RecordId> {
        if block.len() > self.cap { self.hubs.get(&key_of(block[0])).copied() } else { None }
    }

    pub fn has_hub(&self, key: u64) -> bool {
        self.hubs.contains_key(&key)
    }

    /// `redrawn` entries stay in their blocks with new lots. The lists are sorted, and no entry is in two.
    pub fn update(&mut self, [removed, added, redrawn]: [&[u64]; 3], records: &Records) -> Upheaval {
        if removed.len() + added.len() < self.shards.len() {
            removed.iter().chain(added).for_each(|&entry| self.warm(entry));
        }
        for run in by_shard(removed) {
            let shard = &mut self.shards[shard_of(run[0])];
            if run.len() > FEW {
                shard.retain(|entry| run.binary_search(entry).is_err());
            } else {
                run.iter().for_each(|&entry| _ = shard.remove(position(shard, entry)));
            }
            shard.shrink_to(2 * shard.len() + FEW);
        }
        for run in by_shard(added) {
            let shard = &mut self.shards[shard_of(run[0])];
            // An insert moves the entries anyway, so room to spare would only take memory.
            shard.reserve_exact(run.len());
            if run.len() > FEW {
                shard.extend_from_slice(run);
                shard.sort();
            } else {
                run.iter().for_each(|&entry| shard.insert(position(shard, entry), entry));
            }
        }
        let mut upheaval = Upheaval::default();
        for leavers in blocks(removed) {
            let key = key_of(leavers[0]);
            let Some(&hub) = self.hubs.get(&key) else { continue };
            if self.block(key).len() <= self.cap || leavers.binary_search(&entry(key, hub)).is_ok() {
                self.elect(key, records, &mut upheaval);
            }
        }
        for rivals in blocks(redrawn).chain(blocks(added)) {
            let key = key_of(rivals[0]);
            let ousted = match self.hubs.get(&key) {
                Some(&hub) => rivals.iter().any(|&entry| records.by_lot(record_of(entry), hub).is_le()),
                None => self.block(key).len() > self.cap,
            };
            if ousted {
                self.elect(key, records, &mut upheaval);
            }
        }
        upheaval
    }

    /// A new hub stirs the whole block, but one change in a block's size brings one.
    fn elect(&mut self, key: u64, records: &Records, upheaval: &mut Upheaval) {
        let block = self.block(key);
        upheaval.stirred.extend(block.iter().map(|&entry| record_of(entry)));
        match lowest(block, records).filter(|_| block.len() > self.cap) {
            Some(hub) => {
                upheaval.capped += usize::from(self.hubs.insert(key, hub).is_none() && self.cap >= CAP)
            }
            None => _ = self.hubs.remove(&key),
        }
    }
}

fn lowest(block: &[u64], records: &Records) -> Option<RecordId> {
    block.iter().map(|&entry| record_of(entry)).min_by(|&a, &b| records.by_lot(a, b))
}

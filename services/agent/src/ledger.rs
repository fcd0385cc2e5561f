//! Compares two unordered lists of keys and hashes in bounded memory.
//!
//! Each list is spread over partitions by key, which spill to nameless temporary files. Only one
//! partition of the store's list is in memory at a time.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use foldhash::HashMap;
use onefold_model::{Fault, GoldenId};
use tempfile::SpooledTempFile;
use xxhash_rust::xxh3::xxh3_64;

const KEYS_PER_PARTITION: usize = 200_000;
const SPILL_PAST: usize = 128 << 10;
const HEADER: usize = 20;

/// In place of a hash or an id that should not be compared.
pub const ANY: i64 = i64::MIN;

#[derive(Clone, Copy)]
pub struct Entry {
    pub hash: i64,
    pub id: GoldenId,
}

impl Entry {
    fn agrees_with(self, other: Self) -> bool {
        let agree = |a, b| a == b || a == ANY || b == ANY;
        agree(self.hash, other.hash) && agree(self.id, other.id)
    }
}

pub fn no_room(cause: io::Error) -> Fault {
    Fault::outage(cause).at("the folder for temporary files")
}

pub struct Ledger {
    partitions: Vec<BufWriter<SpooledTempFile>>,
}

impl Ledger {
    /// Both ledgers of a comparison must be given the same size.
    pub fn new(keys: usize) -> Self {
        let partition = |_| BufWriter::with_capacity(32 << 10, SpooledTempFile::new(SPILL_PAST));
        Self { partitions: (0..=keys / KEYS_PER_PARTITION).map(partition).collect() }
    }

    pub fn add(&mut self, key: &str, entry: Entry) -> io::Result<()> {
        let count = self.partitions.len() as u64;
        let partition = &mut self.partitions[(xxh3_64(key.as_bytes()) % count) as usize];
        partition.write_all(&entry.hash.to_le_bytes())?;
        partition.write_all(&entry.id.to_le_bytes())?;
        partition.write_all(&(key.len() as u32).to_le_bytes())?;
        partition.write_all(key.as_bytes())
    }
}

/// What [`tally`] says of a key.
pub enum Verdict {
    /// This found entry is new, or has another hash than the stored one.
    Changed(Entry),
    /// The key was found more than once, with different hashes.
    Repeated {
        first: Entry,
        again: Entry,
    },
    Missing,
}

/// Compares hashes alone, for a list that may repeat a key. The first of them counts. Each found
/// entry's `id` is its row's number.
pub fn tally(
    stored: Ledger,
    found: Ledger,
    mut report: impl FnMut(&[u8], Verdict) -> io::Result<()>,
) -> io::Result<()> {
    for (stored, found) in stored.partitions.into_iter().zip(found.partitions) {
        let (stored, found) = (contents(stored)?, contents(found)?);
        let (mut unmatched, mut firsts) = (by_key(&stored)?, HashMap::default());
        let mut rest = &found[..];
        while let Some((key, entry)) = next_entry(&mut rest)? {
            let first: Entry = *firsts.entry(key).or_insert(entry);
            if first.id != entry.id {
                if first.hash != entry.hash {
                    report(key, Verdict::Repeated { first, again: entry })?;
                }
            } else if unmatched.remove(key).is_none_or(|stored| stored.hash != entry.hash)
                && entry.hash != ANY
            {
                report(key, Verdict::Changed(entry))?;
            }
        }
        unmatched.into_keys().try_for_each(|key| report(key, Verdict::Missing))?;
    }
    Ok(())
}

/// Calls `differs` with each key that is on one side only, or whose entries disagree.
pub fn compare(
    stored: Ledger,
    found: Ledger,
    mut differs: impl FnMut(String) -> io::Result<()>,
) -> io::Result<()> {
    let mut report = |key: &[u8]| differs(String::from_utf8_lossy(key).into_owned());
    let mut key = Vec::new();
    for (stored, found) in stored.partitions.into_iter().zip(found.partitions) {
        let stored = contents(stored)?;
        let mut unmatched = by_key(&stored)?;
        let mut found = rewound(found)?;
        while let Some((entry, length)) = header(&mut found)? {
            key.resize(length, 0);
            found.read_exact(&mut key)?;
            if !unmatched.remove(&key[..]).map_or(entry.hash == ANY, |stored| stored.agrees_with(entry)) {
                report(&key)?;
            }
        }
        unmatched.into_keys().try_for_each(&mut report)?;
    }
    Ok(())
}

fn contents(partition: BufWriter<SpooledTempFile>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rewound(partition)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn by_key(mut bytes: &[u8]) -> io::Result<HashMap<&[u8], Entry>> {
    let mut entries = HashMap::default();
    entries.reserve(bytes.len() / (HEADER + 8));
    while let Some((key, entry)) = next_entry(&mut bytes)? {
        entries.insert(key, entry);
    }
    Ok(entries)
}

fn next_entry<'a>(bytes: &mut &'a [u8]) -> io::Result<Option<(&'a [u8], Entry)>> {
    let Some((entry, length)) = header(bytes)? else { return Ok(None) };
    Ok(Some((bytes.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?, entry)))
}

fn rewound(partition: BufWriter<SpooledTempFile>) -> io::Result<impl BufRead> {
    let mut file = partition.into_inner()?;
    file.rewind()?;
    Ok(BufReader::with_capacity(64 << 10, file))
}

fn header(input: &mut impl BufRead) -> io::Result<Option<(Entry, usize)>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut hash, mut id, mut length) = ([0; 8], [0; 8], [0; 4]);
    input.read_exact(&mut hash)?;
    input.read_exact(&mut id)?;
    input.read_exact(&mut length)?;
    let entry = Entry { hash: i64::from_le_bytes(hash), id: i64::from_le_bytes(id) };
    Ok(Some((entry, u32::from_le_bytes(length) as usize)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_exactly_the_differences_across_spilled_partitions() {
        let (mut stored, mut found) =
            (Ledger::new(3 * KEYS_PER_PARTITION), Ledger::new(3 * KEYS_PER_PARTITION));
        for n in 0..40_000 {
            stored.add(&n.to_string(), Entry { hash: n, id: if n == 5 { ANY } else { n } }).unwrap();
            let entry = match n {
                1 => continue,
                2 => Entry { hash: -1, id: n },
                3 | 5 => Entry { hash: n, id: 0 },
                4 => Entry { hash: ANY, id: ANY },
                _ => Entry { hash: n, id: n },
            };
            found.add(&n.to_string(), entry).unwrap();
        }
        found.add("new", Entry { hash: 1, id: 0 }).unwrap();
        found.add("parked", Entry { hash: ANY, id: ANY }).unwrap();
        let mut keys = Vec::new();
        compare(stored, found, |key| {
            keys.push(key);
            Ok(())
        })
        .unwrap();
        keys.sort();
        assert_eq!(keys, ["1", "2", "3", "new"]);
    }
}

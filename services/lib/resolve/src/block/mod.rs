//! The blocking index: which records are worth comparing. It depends on the records held, never on
//! the order in which they came.

pub(crate) mod keys;
pub(crate) mod table;

use rayon::prelude::*;
use smallvec::SmallVec;

use self::keys::Rule;
use self::table::{Table, Upheaval, blocks, entry, record_of};
use crate::parallel::{gather_warm, grain, join};
use crate::profile::Profile;
use crate::schema::Schema;
use crate::storage::{RecordId, Records, Slab};

/// Records whose profiles fit in the cache together.
const TILE: u64 = 4_096;

/// Two records in one sortable number. In that order, the lower records stay within a tile, while the higher ones
/// pass through memory in one direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pair(u64);

impl Pair {
    /// The lower record's tile, the higher record, and the lower one's place in its tile.
    pub fn new(a: RecordId, b: RecordId) -> Self {
        let (low, high) = (u64::from(a.min(b).0), u64::from(a.max(b).0));
        Self(((low / TILE) << 32 | high) * TILE + low % TILE)
    }

    pub fn warm(self, profiles: &Slab) {
        profiles.warm(self.records().0.0);
        profiles.warm(self.records().1.0);
    }

    pub fn records(self) -> (RecordId, RecordId) {
        let (head, place) = (self.0 / TILE, self.0 % TILE);
        (RecordId(((head >> 32) * TILE + place) as u32), RecordId(head as u32))
    }
}

/// A record's profile before and after a change. Empty where it was not, or will not be, indexed.
pub(crate) struct Move<'a> {
    pub record: RecordId,
    pub from: &'a [u8],
    pub to: &'a [u8],
}

pub(crate) struct Index {
    rules: Vec<Rule>,
    /// For the first rules. The others are built when a model wants them.
    tables: Vec<Table>,
}

impl Index {
    pub fn new(schema: &Schema) -> Self {
        Self { rules: keys::rules(schema), tables: Vec::new() }
    }

    /// Builds the tables that are missing among the first `breadth`, and counts their blocks over the cap.
    pub fn widen(
        &mut self,
        breadth: usize,
        (schema, records, profiles): (&Schema, &Records, &Slab),
        members: impl FnOnce() -> Vec<RecordId>,
    ) -> usize {
        let Some(missing) = self.rules.get(self.tables.len()..breadth.min(self.rules.len())) else {
            return 0;
        };
        if missing.is_empty() {
            return 0;
        }
        let members = members();
        let build = |rule: &Rule| {
            let mut entries = Vec::with_capacity(2 * members.len());
            for &record in &members {
                rule.each_key(schema, Profile(profiles.get(record.0)), |key| {
                    entries.push(entry(key, record))
                });
            }
            Table::new(&entries, rule.cap(), records)
        };
        let built: Vec<Table> =
            missing.par_iter().with_min_len(grain(members.len())).with_max_len(1).map(build).collect();
        let capped = built.iter().map(Table::capped).sum();
        self.tables.extend(built);
        capped
    }

    pub fn narrow(&mut self, breadth: usize) {
        self.tables.truncate(breadth);
    }

    pub fn is_built(&self) -> bool {
        !self.tables.is_empty()
    }

    pub fn update(&mut self, schema: &Schema, records: &Records, moves: &[Move]) -> Upheaval {
        let update = |(table, rule): (&mut Table, &Rule)| {
            let mut changes = [Vec::new(), Vec::new(), Vec::new()];
            let [removed, added, redrawn] = &mut changes;
            for &Move { record, from, to } in moves {
                let (from, to) = (rule.keys(schema, Profile(from)), rule.keys(schema, Profile(to)));
                removed.extend(from.iter().filter(|key| !to.contains(key)).map(|&key| entry(key, record)));
                for key in to {
                    if !from.contains(&key) {
                        added.push(entry(key, record));
                    } else if table.has_hub(key) {
                        redrawn.push(entry(key, record));
                    }
                }
            }
            changes.iter_mut().for_each(|entries| entries.sort_unstable());
            table.update(changes.each_ref().map(Vec::as_slice), records)
        };
        let tables = self.tables.par_iter_mut().zip(&self.rules).with_min_len(grain(moves.len() / 8));
        let each: Vec<Upheaval> = tables.map(update).collect();
        Upheaval {
            capped: each.iter().map(|upheaval| upheaval.capped).sum(),
            stirred: join(each.into_iter().map(|upheaval| upheaval.stirred).collect()),
        }
    }

    /// Calls `found`, perhaps repeatedly, with each record that this profile is compared with.
    /// `itself` is the record whose profile it is, if that is in the index.
    pub fn mates(
        &self,
        breadth: usize,
        schema: &Schema,
        profile: Profile,
        itself: Option<RecordId>,
        mut found: impl FnMut(RecordId),
    ) {
        let mut lookups = SmallVec::<[(&Table, u64); 32]>::new();
        for (table, rule) in self.tables.iter().zip(&self.rules).take(breadth) {
            rule.each_key(schema, profile, |key| lookups.push((table, key)));
        }
        lookups.iter().for_each(|&(table, key)| table.warm(key));
        for (table, key) in lookups {
            let block = table.block(key);
            match table.hub(block) {
                Some(hub) if Some(hub) != itself => found(hub),
                _ => block
                    .iter()
                    .map(|&entry| record_of(entry))
                    .filter(|&mate| Some(mate) != itself)
                    .for_each(&mut found),
            }
        }
    }

    /// The pairs that `wanted` accepts, among those with an end in `frontier`, each once and in order.
    /// `wanted` must refuse every other pair, so that a large frontier can be served by a scan.
    pub fn pairs(
        &self,
        breadth: usize,
        (schema, records, profiles): (&Schema, &Records, &Slab),
        frontier: &[RecordId],
        wanted: impl Fn(RecordId, RecordId) -> bool + Sync,
    ) -> Vec<Pair> {
        if frontier.len() > 4096.max(records.live() / 8) {
            return self.scan(breadth, wanted);
        }
        let mut pairs = gather_warm(
            frontier,
            |record| profiles.warm(record.0),
            |&record, pairs| {
                let profile = Profile(profiles.get(record.0));
                self.mates(breadth, schema, profile, Some(record), |mate| {
                    pairs.extend(wanted(record, mate).then(|| Pair::new(record, mate)));
                });
            },
        );
        pairs.par_sort_unstable();
        pairs.dedup();
        pairs
    }

    fn scan(&self, breadth: usize, wanted: impl Fn(RecordId, RecordId) -> bool + Sync) -> Vec<Pair> {
        let of_table = |table: &Table| {
            let mut pairs = Vec::new();
            let mut offer = |a, b| pairs.extend((a != b && wanted(a, b)).then(|| Pair::new(a, b)));
            for block in table.shards().iter().flat_map(|shard| blocks(shard)).filter(|block| block.len() > 1)
            {
                let hub = table.hub(block);
                for (position, record) in block.iter().map(|&entry| record_of(entry)).enumerate() {
                    match hub {
                        Some(hub) => offer(hub, record),
                        None => block[..position].iter().for_each(|&other| offer(record_of(other), record)),
                    }
                }
            }
            pairs.sort_unstable();
            pairs.dedup();
            pairs
        };
        self.tables.par_iter().take(breadth).with_max_len(1).map(of_table).reduce(Vec::new, union)
    }

    /// The pairs from blocks over the cap.
    pub fn hub_pairs(&self, breadth: usize) -> Vec<Pair> {
        let mut pairs = Vec::new();
        for table in self.tables.iter().take(breadth) {
            for (key, hub) in table.hubs() {
                let members = table.block(key).iter().map(|&entry| record_of(entry));
                pairs.extend(members.filter(|&member| member != hub).map(|member| Pair::new(hub, member)));
            }
        }
        pairs.par_sort_unstable();
        pairs.dedup();
        pairs
    }
}

/// Merges two sorted sets.
fn union(mut pairs: Vec<Pair>, more: Vec<Pair>) -> Vec<Pair> {
    if pairs.is_empty() {
        return more;
    }
    pairs.reserve_exact(more.len());
    pairs.extend(more);
    pairs.sort();
    pairs.dedup();
    pairs
}

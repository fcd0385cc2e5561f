//! Regroups the model's clusters so that they obey the rulings.
//!
//! Each cluster that holds a ruled record is taken apart and put together again: the rulings' bonds
//! first, then its own links from the strongest down, and never across a ruling that says apart. With no
//! such ruling inside it, it comes out whole.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::{Rulings, Verdict};
use crate::disjoint::DisjointSets;
use crate::model::weight::Weight;
use crate::search::{Edge, Neighbourhood};
use crate::storage::RecordId;

/// Sets of positions, which refuse to join across a ruling.
struct Parties {
    sets: DisjointSets,
    /// By root: the rulings that keep it apart from others, each with its side.
    marks: HashMap<u32, BTreeSet<(i64, usize)>>,
}

impl Parties {
    fn are_apart(&self, a: u32, b: u32) -> bool {
        let both = self.marks.get(&a).zip(self.marks.get(&b));
        both.is_some_and(|(a, b)| b.iter().any(|&(number, side)| a.contains(&(number, 1 - side))))
    }

    /// Says whether they are now one.
    fn join(&mut self, a: u32, b: u32) -> bool {
        let (a, b) = (self.sets.root(a), self.sets.root(b));
        if a == b || self.are_apart(a, b) {
            return a == b;
        }
        self.sets.unite(a, b);
        if let Some(marks) = self.marks.remove(&a.max(b)) {
            self.marks.entry(a.min(b)).or_default().extend(marks);
        }
        true
    }

    /// The records that no ruling names, and that fit two parties ruled apart about equally well.
    fn torn(&mut self, edges: &[&Edge], ruled: &HashSet<u32>, threshold: Weight) -> HashSet<u32> {
        let (mut best, mut torn) = (HashMap::default(), HashSet::default());
        for edge in edges.iter().filter(|edge| ruled.contains(&edge.a) != ruled.contains(&edge.b)) {
            let (free, bound) = if ruled.contains(&edge.a) { (edge.b, edge.a) } else { (edge.a, edge.b) };
            let root = self.sets.root(bound);
            let (first, weight) = *best.entry(free).or_insert((root, edge.weight));
            if edge.weight > 0 && weight - edge.weight < threshold && self.are_apart(first, root) {
                torn.insert(free);
            }
        }
        torn
    }
}

impl Rulings {
    /// The records that are bound to one of these, and are not among them.
    pub fn bound_to(&self, records: &[RecordId]) -> Vec<RecordId> {
        if self.anchors.is_empty() {
            return Vec::new();
        }
        let ruled: HashSet<RecordId> =
            records.iter().copied().filter(|record| self.by_row.contains_key(record)).collect();
        let rulings = ruled.iter().flat_map(|&record| self.on(record));
        let bonds: BTreeSet<i64> =
            rulings.filter(|(ruling, _)| ruling.verdict == Verdict::Same).map(|held| held.0.number).collect();
        let bound = bonds.iter().flat_map(|number| self.records_of(&self.rulings[number].0));
        bound.filter(|record| !ruled.contains(record)).collect()
    }

    /// `leaders` gives the first position of each position's cluster, before and after.
    pub fn constrain(&self, hood: &Neighbourhood, leaders: &mut [u32], threshold: Weight) {
        if self.anchors.is_empty() {
            return;
        }
        let mut parties = Parties { sets: DisjointSets::new(leaders.len()), marks: HashMap::default() };
        let (mut bonds, mut ruled) = (BTreeMap::<i64, Vec<u32>>::new(), HashSet::default());
        for (&record, position) in hood.records.iter().zip(0..) {
            for (ruling, side) in self.on(record) {
                match ruling.verdict {
                    Verdict::Same => bonds.entry(ruling.number).or_default().push(position),
                    Verdict::Apart => {
                        _ = parties.marks.entry(position).or_default().insert((ruling.number, side))
                    }
                    Verdict::Set | Verdict::Edit => continue,
                }
                ruled.insert(position);
            }
        }
        for members in bonds.values() {
            members.iter().for_each(|&member| _ = parties.join(members[0], member));
        }

        let leader = |position: u32| leaders[position as usize];
        let affected: HashSet<u32> = ruled.iter().map(|&position| leader(position)).collect();
        let is_inner = |edge: &&Edge| leader(edge.a) == leader(edge.b) && affected.contains(&leader(edge.a));
        let mut edges: Vec<&Edge> = hood.edges.iter().filter(is_inner).collect();
        edges.sort_unstable_by_key(|edge| (Reverse(edge.weight), edge.a, edge.b));
        for edge in edges.iter().filter(|edge| ruled.contains(&edge.a) && ruled.contains(&edge.b)) {
            parties.join(edge.a, edge.b);
        }
        let torn = parties.torn(&edges, &ruled, threshold);
        for edge in edges.iter().filter(|edge| !torn.contains(&edge.a) && !torn.contains(&edge.b)) {
            parties.join(edge.a, edge.b);
        }

        // Members may have been linked only through one that was split off.
        let members: Vec<u32> =
            (0..leaders.len() as u32).filter(|&position| affected.contains(&leader(position))).collect();
        let mut parts = HashMap::<u32, Vec<u32>>::default();
        for &member in members.iter().filter(|member| !torn.contains(member)) {
            let parts = parts.entry(leader(member)).or_default();
            if !parts.iter().any(|&part| parties.join(part, member)) {
                parts.push(member);
            }
        }
        members.into_iter().for_each(|member| leaders[member as usize] = parties.sets.root(member));
    }
}

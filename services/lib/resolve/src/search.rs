//! Finds all that a change can affect: the records that links, or old clusters, connect to it.

use foldhash::HashSet;
use rayon::prelude::*;

use crate::block::Pair;
use crate::corpus::Corpus;
use crate::identity::Links;
use crate::model::weight::Weight;
use crate::storage::{RecordId, Slab};

/// A link between two positions in `Neighbourhood::records`, the lower first.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub a: u32,
    pub b: u32,
    pub weight: Weight,
}

/// Whole components of the graph of links. Positions follow source and key.
pub(crate) struct Neighbourhood {
    pub records: Vec<RecordId>,
    pub edges: Vec<Edge>,
}

/// Remembers the links that it has found, so that only changed records are compared again.
#[derive(Default)]
pub(crate) struct Search {
    /// For each record: zero, the round that reached it, and at the end its position.
    marks: Vec<u32>,
    /// Whether `neighbours` holds all the record's links. A search covers whole components, so a known
    /// record has links only to known records, and to those that have changed since.
    known: Vec<bool>,
    /// For each record, the other end and the weight of each link.
    neighbours: Slab,
}

impl Search {
    /// `None` for a record that has changed, or that no search has reached since a restore.
    pub fn neighbours(&self, record: RecordId) -> Option<impl Iterator<Item = (RecordId, Weight)>> {
        let (links, _) = self.neighbours.get(record.0).as_chunks();
        let decode =
            |&link| (RecordId(u64::from_le_bytes(link) as u32), (u64::from_le_bytes(link) >> 32) as Weight);
        self.is_known(record).then(|| links.iter().map(decode))
    }

    fn is_known(&self, record: RecordId) -> bool {
        self.known.get(record.index()) == Some(&true)
    }

    /// The record's links may have changed. It must be among the next search's seeds.
    pub fn forget(&mut self, record: RecordId) {
        if self.is_known(record) {
            self.known[record.index()] = false;
            self.neighbours.clear(record.0);
        }
    }

    /// `floor` is the least weight of a link, and is the same in every call.
    pub fn around(
        &mut self,
        corpus: &Corpus,
        links: &Links,
        seeds: Vec<RecordId>,
        floor: Weight,
    ) -> Neighbourhood {
        self.marks.resize(corpus.records.bound(), 0);
        let (mut records, mut found, mut ids) = (Vec::new(), Vec::new(), HashSet::default());
        let mut reached = seeds;
        for round in 1.. {
            let start = records.len();
            let mut admit = |record: RecordId| {
                let mark = &mut self.marks[record.index()];
                if *mark == 0 && corpus.records.is_live(record) && corpus.has_profile(record) {
                    *mark = round;
                    records.push(record);
                }
            };
            for record in reached {
                admit(record);
                if let Some(id) = links.id(record).filter(|&id| !links.is_alone(record) && ids.insert(id)) {
                    links.members(id).for_each(&mut admit);
                }
            }
            if records.len() == start {
                break;
            }
            let fresh = self.expand(corpus, &records[start..], round, floor);
            let ends = fresh.iter().flat_map(|(pair, _)| <[RecordId; 2]>::from(pair.records()));
            reached = ends.filter(|record| self.marks[record.index()] == 0).collect();
            found.extend(fresh);
        }
        self.remember(&records, &found);
        self.number(corpus, records, &found)
    }

    /// The links from this round's records that no earlier round has found.
    fn expand(
        &self,
        corpus: &Corpus,
        frontier: &[RecordId],
        round: u32,
        floor: Weight,
    ) -> Vec<(Pair, Weight)> {
        let mark = |record: RecordId| self.marks[record.index()];
        let unknown: Vec<RecordId> =
            frontier.iter().copied().filter(|&record| !self.is_known(record)).collect();
        let leads = |from, to| {
            mark(from) == round
                && !self.is_known(from)
                && (mark(to) == 0 || mark(to) == round || self.is_known(to))
        };
        let is_everyone = unknown.len() == corpus.records.live();
        let mut found = corpus.links(&unknown, floor, |a, b| is_everyone || leads(a, b) || leads(b, a));
        for &record in frontier {
            let is_new = |other| mark(other) == 0 || mark(other) == round && record < other;
            let links = self.neighbours(record).into_iter().flatten();
            let standing = links.filter(|&(other, _)| self.is_known(other) && is_new(other));
            found.extend(standing.map(|(other, weight)| (Pair::new(record, other), weight)));
        }
        found
    }

    fn remember(&mut self, records: &[RecordId], links: &[(Pair, Weight)]) {
        self.known.resize(self.marks.len(), false);
        for record in records {
            self.known[record.index()] = true;
            self.neighbours.clear(record.0);
        }
        let mut ends = Vec::with_capacity(2 * links.len());
        for &(pair, weight) in links {
            let (a, b) = pair.records();
            let encode =
                |other: RecordId| (u64::from(weight as u32) << 32 | u64::from(other.0)).to_le_bytes();
            ends.extend([(a, encode(b)), (b, encode(a))]);
        }
        ends.par_sort_unstable_by_key(|end| end.0);
        let mut bytes = Vec::new();
        for of_record in ends.chunk_by(|a, b| a.0 == b.0) {
            bytes.clear();
            of_record.iter().for_each(|end| bytes.extend_from_slice(&end.1));
            self.neighbours.set(of_record[0].0.0, &[&bytes]);
        }
    }

    /// Puts the records in order, and clears the marks.
    fn number(
        &mut self,
        corpus: &Corpus,
        mut records: Vec<RecordId>,
        links: &[(Pair, Weight)],
    ) -> Neighbourhood {
        corpus.records.sort(&mut records);
        records.iter().zip(0..).for_each(|(record, position)| self.marks[record.index()] = position);
        let edge = |&(pair, weight): &(Pair, Weight)| {
            let [a, b] = <[RecordId; 2]>::from(pair.records()).map(|record| self.marks[record.index()]);
            Edge { a: a.min(b), b: a.max(b), weight }
        };
        let edges = links.iter().map(edge).collect();
        records.iter().for_each(|record| self.marks[record.index()] = 0);
        Neighbourhood { records, edges }
    }
}

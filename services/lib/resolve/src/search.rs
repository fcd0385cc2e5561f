//! Finds all that a change can affect: the records that links, or old clusters, connect to it.

use foldhash::HashSet;
use rayon::prelude::*;

use crate::corpus::Corpus;
use crate::identity::Links;
use crate::model::weight::Weight;
use crate::storage::RecordId;

/// A link between two positions in `Neighbourhood::records`, the lower first.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub a: u32,
    pub b: u32,
    pub weight: Weight,
}

/// Whole components of the graph of links. Positions follow source and key, so they may break ties.
pub(crate) struct Neighbourhood {
    pub records: Vec<RecordId>,
    pub edges: Vec<Edge>,
}

#[derive(Default)]
pub(crate) struct Search {
    /// For each record: zero, the round that reached it, and at the end its position.
    marks: Vec<u32>,
}

impl Search {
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
            let marks = &mut self.marks;
            let mut admit = |record: RecordId| {
                if marks[record.index()] == 0 && corpus.records.is_live(record) && corpus.has_profile(record)
                {
                    marks[record.index()] = round;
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
            let wanted = |a: RecordId, b: RecordId| {
                let (a, b) = (self.marks[a.index()], self.marks[b.index()]);
                a.max(b) == round && (a == b || a.min(b) == 0)
            };
            let fresh = corpus.links(&records[start..], floor, wanted);
            let ends = fresh.iter().flat_map(|(pair, _)| <[RecordId; 2]>::from(pair.records()));
            reached = ends.filter(|record| self.marks[record.index()] == 0).collect();
            found.extend(fresh);
        }
        records.par_sort_unstable_by_key(|&record| corpus.records.order(record));
        records.iter().zip(0..).for_each(|(record, position)| self.marks[record.index()] = position);
        let edges = found.into_iter().map(|(pair, weight)| {
            let [a, b] = <[RecordId; 2]>::from(pair.records()).map(|record| self.marks[record.index()]);
            Edge { a: a.min(b), b: a.max(b), weight }
        });
        let edges = edges.collect();
        records.iter().for_each(|record| self.marks[record.index()] = 0);
        Neighbourhood { records, edges }
    }
}

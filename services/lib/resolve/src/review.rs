//! The review band: likely pairs that clustering left apart.

use std::cmp::Reverse;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::identity::Links;
use crate::model::weight::{Weight, probability};
use crate::search::Neighbourhood;
use crate::storage::{RecordId, Records};

/// The likeliest pair of records between two clusters.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Doubt {
    pub a: RecordId,
    pub b: RecordId,
    pub probability: f64,
}

#[derive(Default)]
pub(crate) struct Doubts(HashMap<RecordId, SmallVec<[(RecordId, Weight); 2]>>);

impl Doubts {
    /// Replaces the doubts within a neighbourhood whose records are linked.
    pub fn renew(&mut self, hood: &Neighbourhood, links: &Links, threshold: Weight) {
        self.forget(&hood.records);
        let id = |position: u32| links.id(hood.records[position as usize]);
        let mut between = Vec::new();
        for edge in hood.edges.iter().filter(|edge| edge.weight >= threshold) {
            if let (Some(a), Some(b)) = (id(edge.a), id(edge.b))
                && a != b
            {
                between.push(((a.min(b), a.max(b)), Reverse(edge.weight), edge.a, edge.b));
            }
        }
        between.sort_unstable();
        between.dedup_by_key(|doubt| doubt.0);
        for (_, Reverse(weight), a, b) in between {
            self.0.entry(hood.records[a as usize]).or_default().push((hood.records[b as usize], weight));
        }
    }

    pub fn forget(&mut self, records: &[RecordId]) {
        records.iter().for_each(|record| _ = self.0.remove(record));
    }

    /// Likeliest first.
    pub fn list(&self, records: &Records) -> Vec<Doubt> {
        let all =
            self.0.iter().flat_map(|(&a, others)| others.iter().map(move |&(b, weight)| (a, b, weight)));
        let mut live: Vec<_> = all.filter(|&(a, b, _)| records.is_live(a) && records.is_live(b)).collect();
        live.sort_unstable_by(|x, y| {
            let keys = |&(a, b, _): &(RecordId, RecordId, Weight)| (records.order(a), records.order(b));
            y.2.cmp(&x.2).then_with(|| keys(x).cmp(&keys(y)))
        });
        live.into_iter().map(|(a, b, weight)| Doubt { a, b, probability: probability(weight) }).collect()
    }
}

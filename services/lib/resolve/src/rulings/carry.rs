//! Moves anchors off the records that have departed, and onto those that return.

use std::collections::BTreeMap;

use super::{Place, Rulings};
use crate::corpus::Corpus;
use crate::identity::{Links, is_another_party};
use crate::model::weight::Weight;
use crate::staging::Edits;
use crate::storage::RecordId;

fn has_departed(corpus: &Corpus, edits: &Edits, record: RecordId) -> bool {
    !corpus.records.is_live(record)
        || is_another_party(corpus, edits.profile_before(record), corpus.profile(record))
}

impl Rulings {
    /// `changed` holds every record that was staged. Their profiles are current, and their links not yet.
    pub fn carry(
        &mut self,
        corpus: &mut Corpus,
        (links, edits): (&Links, &Edits),
        changed: &[RecordId],
        threshold: Weight,
    ) {
        if self.anchors.is_empty() {
            return;
        }
        for &record in edits.records() {
            let Some(&anchor) = self.by_row.get(&record) else { continue };
            if has_departed(corpus, edits, record) {
                let (source, id) = (corpus.records.source(record), links.id(record).unwrap_or_default());
                let row = self.depart(corpus, anchor, source, id);
                corpus.records.copy_cells(row, edits.cells_before(record));
                self.relocate(corpus, anchor, Place::Departed(row));
            }
        }
        if self.departures > 0 {
            self.departed.index(corpus);
            let is_arrival = |&record: &RecordId| {
                corpus.records.is_live(record)
                    && (links.id(record).is_none()
                        || edits.contains(record) && has_departed(corpus, edits, record))
            };
            let arrivals = changed.iter().copied().filter(is_arrival).collect();
            self.welcome(corpus, arrivals, threshold);
        }
    }

    fn welcome(&mut self, corpus: &mut Corpus, mut arrivals: Vec<RecordId>, threshold: Weight) {
        corpus.records.sort(&mut arrivals);
        arrivals.dedup();
        let returning = self.departed.recognise(corpus, &arrivals, threshold);
        // Of several that match one anchor, the one that is most like its last record takes it.
        let mut takers = BTreeMap::new();
        for &arrival in &arrivals {
            let Some(&row) = returning.get(&arrival) else { continue };
            let (anchor, records) = (self.by_row[&row], &corpus.records);
            let holder = &self.anchors[&anchor];
            let merit = (
                corpus.profile(arrival).0 == corpus.profile(row).0,
                records.source(arrival) == holder.source && records.key(arrival) == holder.key,
            );
            let best = takers.entry(anchor).or_insert((merit, arrival));
            if merit > best.0 {
                *best = (merit, arrival);
            }
        }
        for (anchor, (_, record)) in takers {
            self.by_row.insert(record, anchor);
            self.relocate(corpus, anchor, Place::Live(record));
        }
    }

    fn relocate(&mut self, corpus: &mut Corpus, anchor: i64, place: Place) {
        let Some(holder) = self.anchors.get_mut(&anchor) else { return };
        if let Place::Live(record) = place {
            (holder.source, holder.key) = (corpus.records.source(record), corpus.records.key(record).into());
        }
        let (left, rulings) = (std::mem::replace(&mut holder.place, place), holder.rulings.clone());
        self.vacate(corpus, left);
        self.changed_anchors.insert(anchor);
        rulings.into_iter().for_each(|(number, _)| self.stir(number));
    }
}

//! Golden values that a ruling gives.

use std::collections::BTreeSet;

use onefold_model::FieldType;

use super::{Place, Rulings, Verdict};
use crate::clean::{Cleaned, Cleaner};
use crate::corpus::Corpus;
use crate::identity::Links;
use crate::storage::{RecordId, ValueView};
use crate::survive::{Golden, Supplier, Survivorship};

pub(super) struct Pin {
    field: usize,
    kind: FieldType,
    /// With its parts encoded. `None` empties the field.
    value: Option<(Cleaned, String)>,
}

impl Pin {
    pub fn new(field: usize, kind: FieldType, raw: Option<&str>, cleaner: &Cleaner) -> Self {
        let value = raw.map(|raw| cleaner.clean(kind, raw)).filter(Cleaned::is_valid).map(|cleaned| {
            let mut parts = String::new();
            ValueView::encode_parts(kind, &cleaned, &mut parts);
            (cleaned, parts)
        });
        Self { field, kind, value }
    }
}

impl Rulings {
    /// The record that a ruling's values go with. After a split, only one part may have them.
    fn bearer(&self, number: i64) -> Option<RecordId> {
        let anchors = self.rulings[&number].0.sides[0].iter().filter_map(|anchor| self.anchors.get(anchor));
        match anchors.map(|holder| holder.place).find(|place| !matches!(place, Place::Departed(_)))? {
            Place::Live(record) => Some(record),
            _ => None,
        }
    }

    /// Takes the records that have left a bearer's party out of its ruling, so that its values never pass to them.
    pub fn unpin_parted(&mut self, corpus: &mut Corpus, links: &Links, relinked: &[RecordId]) {
        if self.anchors.is_empty() {
            return;
        }
        let rulings = relinked.iter().flat_map(|&record| self.on(record)).map(|held| held.0);
        let pinned = rulings.filter(|ruling| !ruling.values.is_empty()).map(|ruling| ruling.number);
        for number in pinned.collect::<BTreeSet<_>>() {
            let Some(id) = self.bearer(number).map(|bearer| links.id(bearer)) else { continue };
            let has_left = |anchor: &i64| self.records_at(&[*anchor]).any(|record| links.id(record) != id);
            let (parted, kept): (Vec<i64>, _) =
                self.rulings[&number].0.sides[0].iter().copied().partition(has_left);
            if let Some((ruling, _)) = self.rulings.get_mut(&number).filter(|_| !parted.is_empty()) {
                ruling.sides[0] = kept;
                self.changed_rulings.insert(number);
                parted.into_iter().for_each(|anchor| self.release(corpus, anchor, number));
            }
        }
    }

    /// Puts the ruled values in place of the sources': edits first, then stewards', the latest last.
    pub fn overrule<'a>(&'a self, corpus: &Corpus, survivorship: &Survivorship, golden: &mut Golden<'a>) {
        if self.anchors.is_empty() {
            return;
        }
        let mut borne = BTreeSet::new();
        for member in golden.members() {
            let rulings = self.on(member).map(|held| held.0).filter(|ruling| !ruling.values.is_empty());
            let own = rulings.filter(|ruling| self.bearer(ruling.number) == Some(member));
            borne.extend(own.map(|ruling| (ruling.verdict == Verdict::Set, ruling.number, member)));
        }
        let apply = |golden: &mut Golden<'a>| {
            for &(is_set, number, bearer) in &borne {
                let (ruling, pins) = &self.rulings[&number];
                for Pin { field, kind, value } in pins {
                    if is_set || !survivorship.is_overtaken(corpus, golden, *field, ruling.at) {
                        let value =
                            value.as_ref().map(|(cleaned, parts)| ValueView::of(*kind, cleaned, parts));
                        let supplier = Supplier::Ruling(number, ruling.verdict);
                        // A street that brings its own number leaves no room for a source's.
                        if value.is_some_and(|value| value.part("number").is_some()) {
                            let numbers = survivorship.house_numbers_beside(*field);
                            for number in numbers.filter(|&number| pins.iter().all(|pin| pin.field != number))
                            {
                                golden.supply(number, None, supplier);
                            }
                        }
                        golden.supply(*field, value.map(|value| (value, bearer)), supplier);
                    }
                }
            }
        };
        if !borne.is_empty() {
            // A ruled national id supplies a birth date too, unless that is ruled as well.
            apply(golden);
            survivorship.supply_from_national_id(golden);
            apply(golden);
        }
    }
}

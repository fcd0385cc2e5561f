//! Decides what to write after a resolve, and journals it.

use std::collections::BTreeSet;

use onefold_model::{GoldenId, alike};
use onefold_proto::{CellWrite, Creation, RowWrite};
use onefold_resolve::clean::Status;
use onefold_resolve::{ECHO, Golden, Outcome, RecordId, Resolver};
use onefold_store::{Delta, Offer, Parked, Stage, WrittenCell};

use super::Journal;
use super::reading::{is_idle, untouched};
use crate::messages::Messages;
use crate::settings::Settings;

/// One commit's writes.
pub struct Plan<'a> {
    pub journal: &'a mut Journal,
    pub settings: &'a Settings,
    pub sources: &'a [String],
    pub resolver: &'a Resolver,
}

impl Plan<'_> {
    /// The parties to look at. The journal's deletes go first, since a key may have come back.
    pub fn begin(&mut self, outcome: &Outcome, delta: &mut Delta) -> Vec<GoldenId> {
        let Self { journal, resolver, sources, .. } = self;
        journal.departures.save(sources, delta);
        for retired in &outcome.retired {
            let Some((into, offers)) = retired.into.zip(journal.offers.get(&retired.id).cloned()) else {
                continue;
            };
            for source in offers.into_keys() {
                journal.offers.entry(into).or_default().entry(source).or_default();
                journal.news.offered.insert(into);
            }
        }
        let is_idle =
            journal.targets.iter().all(|target| target.written.is_empty() && target.created.is_empty());
        if std::mem::take(&mut journal.news.concerns_all) {
            return resolver.golden_ids().collect();
        }
        let stirred = journal.news.stirred.iter().filter_map(|&record| resolver.record(record).id());
        let touched = outcome.touched.iter().chain(&journal.news.offered).copied().filter(|_| !is_idle);
        stirred.chain(touched).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn party(&mut self, id: GoldenId, delta: &mut Delta, messages: &mut Messages) {
        let Some(golden) = self.resolver.golden(id) else { return };
        golden.members().for_each(|record| self.row(record, &golden, delta, messages));
        for source in 0..self.journal.targets.len() {
            self.new_row(source, id, &golden, messages);
        }
    }

    /// Before the first resolve too, when there are no parties to look at.
    pub fn end(self, delta: &mut Delta) {
        let Self { journal, resolver, sources, .. } = self;
        for record in journal.news.stirred.drain() {
            let (view, cells) =
                (resolver.record(record), journal.rows.get(&record).map_or(&[][..], Vec::as_slice));
            delta.set_written(&sources[view.source()], view.key(), cells, None);
        }
        for id in journal.news.offered.drain() {
            let offers = journal.offers.get(&id).into_iter().flatten();
            delta.set_offers(id, offers.map(|(&source, offer)| (sources[source].as_str(), offer)));
        }
        journal.news.edited.clear();
    }

    fn row(&mut self, record: RecordId, golden: &Golden, delta: &mut Delta, messages: &mut Messages) {
        let (view, journal, settings) = (self.resolver.record(record), &mut *self.journal, self.settings);
        let Some(target) = journal
            .targets
            .get(view.source())
            .filter(|target| target.is_loaded && !target.written.is_empty())
        else {
            return;
        };
        let before = journal.rows.remove(&record).unwrap_or_default();
        let value = |field| golden.value(field).map(|value| value.text());
        let disagrees =
            |field| value(field).is_some_and(|text| view.cleaned(field).is_none_or(|own| own.text() != text));

        let mut cells = Vec::new();
        for &field in &target.written {
            let name = &settings.field_names[field];
            let mut cell = before
                .iter()
                .find(|cell| cell.field == *name)
                .cloned()
                .unwrap_or_else(|| untouched(name, view.value(field)));
            // An edit stands until the golden value moves on, even if it has lost.
            let stands =
                journal.news.edited.contains(&(record, field)) || cell.rejected.as_deref() == value(field);
            cell.rejected = value(field).filter(|_| stands && disagrees(field)).map(str::to_owned);
            cells.push((field, cell));
        }
        let is_rejected =
            |field| cells.iter().any(|(other, cell)| *other == field && cell.rejected.is_some());
        let wanted = |&(field, ref cell): &(usize, WrittenCell)| {
            let rest =
                || settings.entity.rest_of_address(field).filter(|other| target.written.contains(other));
            // What the golden address lacks must not be left over from another one.
            let is_left_over = value(field).is_none()
                && view.value(field).is_some_and(|text| !text.is_empty())
                && rest().any(|other| {
                    disagrees(other) && view.cleaned(other).is_some_and(|own| own.status() == Status::Valid)
                });
            match is_rejected(field) || rest().any(is_rejected) {
                false if disagrees(field) || is_left_over => value(field).map(str::to_owned),
                _ => cell.original.clone(),
            }
        };
        let wanted: Vec<Option<String>> = cells.iter().map(wanted).collect();

        let is_stirred = journal.news.stirred.remove(&record);
        let (mut write, mut is_new) = (RowWrite { key: view.key().to_owned(), cells: Vec::new() }, false);
        for ((_, cell), wanted) in cells.iter_mut().zip(wanted) {
            let is_due = !alike(cell.due().as_deref(), wanted.as_deref());
            if is_due || !cell.sent.is_empty() {
                write.cells.push(cell.write(wanted.clone()));
            }
            cell.sent.extend(is_due.then_some(wanted));
            is_new |= is_due;
        }
        if is_new || is_stirred && !write.cells.is_empty() {
            messages.write(view.source(), write);
        }

        // Cells of fields that are no longer written stay as they are.
        let mut after: Vec<_> = before
            .iter()
            .filter(|old| cells.iter().all(|(_, cell)| cell.field != old.field))
            .cloned()
            .collect();
        after.extend(
            cells
                .into_iter()
                .filter(|(field, cell)| !is_idle(cell, view.value(*field)))
                .map(|(_, cell)| cell),
        );
        if is_stirred || after != before {
            delta.set_written(&self.sources[view.source()], view.key(), &after, None);
        }
        journal.rows.extend((!after.is_empty()).then_some((record, after)));
    }

    fn new_row(&mut self, source: usize, id: GoldenId, golden: &Golden, messages: &mut Messages) {
        let Self { journal, resolver, settings, sources } = self;
        let (target, mut members) =
            (&journal.targets[source], golden.members().map(|record| resolver.record(record)));
        if target.created.is_empty()
            || !target.is_loaded
            || journal.offers.get(&id).is_some_and(|offers| offers.contains_key(&source))
            || members.any(|view| view.source() == source)
        {
            return;
        }
        // A created row that has lost its party is no reason for another.
        let is_own = |field| {
            golden.origin(field).is_some_and(|origin| resolver.record(origin).changed_at(field) != Some(ECHO))
        };
        if !target.created.iter().copied().any(is_own) {
            return;
        }
        let cell = |&field: &usize| {
            Some((settings.field_names[field].clone(), golden.value(field)?.text().to_owned()))
        };
        let offer: Offer = target.created.iter().filter_map(cell).collect();
        if resolver.would_join(source, golden, &target.created) {
            let cell = |(field, value): &(String, String)| CellWrite {
                field: field.clone(),
                value: Some(value.clone()),
                ..CellWrite::default()
            };
            messages.create(source, Creation { id, cells: offer.iter().map(cell).collect() });
            journal.offer(id, source, offer);
        } else {
            journal.parked.push(Parked {
                source: sources[source].clone(),
                stage: Stage::Create,
                key: Parked::key_of_party(id),
                reason: "a row with only these values would not be matched with its party".to_owned(),
                remedy: "Map more identifying fields to plain columns, or complete the party's values"
                    .to_owned(),
                raw: serde_json::Value::from_iter(offer).to_string().into_bytes(),
            });
            journal.offer(id, source, Offer::new());
        }
    }
}

//! Tells what Onefold wrote into a row from what an application did.

use onefold_model::{GoldenId, alike};
use onefold_resolve::{ECHO, RecordId, Resolver};
use onefold_store::WrittenCell;

use super::Journal;
use crate::settings::Settings;

/// A row as its source's applications left it.
pub struct Reading {
    /// For each of the entity's fields.
    pub values: Vec<Option<String>>,
    /// Fields that were changed back to the record's value. That is an edit, though the record cannot tell.
    pub reasserted: Vec<usize>,
    /// Whether the row holds something else than when it was last read.
    pub has_changed: bool,
    cells: Vec<WrittenCell>,
    edited: Vec<usize>,
}

pub(super) fn untouched(field: &str, value: Option<&str>) -> WrittenCell {
    let value = value.map(str::to_owned);
    WrittenCell {
        field: field.to_owned(),
        original: value.clone(),
        current: value,
        sent: Vec::new(),
        rejected: None,
    }
}

/// Whether the record says all that the cell does.
pub(super) fn is_idle(cell: &WrittenCell, own: Option<&str>) -> bool {
    cell.sent.is_empty()
        && cell.rejected.is_none()
        && cell.current == cell.original
        && cell.original.as_deref() == own
}

impl Journal {
    /// `None` if Onefold has nothing to do with this row's values. `held` is its back-reference, or 0.
    pub fn read(
        &mut self,
        settings: &Settings,
        resolver: &Resolver,
        (source, key): (usize, &str),
        row: &[Option<&str>],
        held: GoldenId,
    ) -> Option<Reading> {
        let returned = self.departures.arrive((source, key), held, || settings.row_hash(|field| row[field]));
        let written = self.targets.get(source).map_or(&[][..], |target| &target.written);
        let record = resolver.find(source, key);
        let known = record.and_then(|record| self.rows.get(&record)).unwrap_or(&returned);
        if written.is_empty() && known.is_empty() {
            return None;
        }
        let own = |field| record.map_or(row[field], |record| resolver.record(record).value(field));
        let (mut cells, mut edited, mut reasserted, mut has_changed) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for (field, name) in settings.field_names.iter().enumerate() {
            let cell = known.iter().find(|cell| cell.field == *name).cloned();
            let Some(mut cell) =
                cell.or_else(|| written.contains(&field).then(|| untouched(name, own(field))))
            else {
                continue;
            };
            if row[field] != cell.current.as_deref() {
                has_changed = true;
                if let Some(last) = cell.sent.iter().rposition(|sent| alike(sent.as_deref(), row[field])) {
                    cell.sent.drain(..=last);
                    cell.current = row[field].map(str::to_owned);
                } else {
                    edited.push(field);
                    reasserted.extend((row[field] == own(field)).then_some(field));
                    cell = untouched(name, row[field]);
                }
            }
            cells.push((field, cell));
        }
        let mut values: Vec<_> = row.iter().map(|value| value.map(str::to_owned)).collect();
        for (field, cell) in &mut cells {
            // Whoever corrects part of an address has accepted the rest as they saw it.
            if settings.entity.rest_of_address(*field).any(|other| edited.contains(&other)) {
                cell.original.clone_from(&cell.current);
            }
            let nulls = settings.sources.get(source).map_or(&[][..], |source| &source.nulls);
            values[*field] =
                cell.original.clone().filter(|text| !nulls.iter().any(|null| null == text.trim()));
        }
        cells.retain(|(field, cell)| !is_idle(cell, values[*field].as_deref()));
        let cells = cells.into_iter().map(|(_, cell)| cell).collect();
        Some(Reading { values, reasserted, has_changed, cells, edited })
    }

    /// Call it once the record holds the reading's values. What a first load finds is no fresh edit.
    pub fn note(&mut self, record: RecordId, reading: Reading, is_fresh: bool) {
        let before = self.rows.insert(record, reading.cells);
        if reading.has_changed || before.is_none() && !self.rows[&record].is_empty() {
            self.news.stirred.insert(record);
        } else if self.rows[&record].is_empty() && !self.news.stirred.contains(&record) {
            self.rows.remove(&record);
        }
        self.news.edited.extend(reading.edited.into_iter().filter(|_| is_fresh).map(|field| (record, field)));
    }

    /// If this is a row that Onefold has created, makes its record from the values that it was given.
    pub fn recognise(
        &mut self,
        settings: &Settings,
        resolver: &mut Resolver,
        (source, key): (usize, &str),
        row: &[Option<&str>],
        id: GoldenId,
    ) -> Option<RecordId> {
        let offer = self.offers.get_mut(&id)?.get_mut(&source).filter(|offer| !offer.is_empty())?;
        if resolver.find(source, key).is_some() {
            return None;
        }
        let offer = std::mem::take(offer);
        self.news.offered.insert(id);
        let was_given = |name: &String, value| {
            offer.iter().any(|(field, given)| field == name && alike(Some(given), value))
        };
        let echoes = settings
            .field_names
            .iter()
            .zip(row)
            .map(|(name, &value)| value.filter(|_| was_given(name, value)));
        Some(resolver.put(source, key, &echoes.collect::<Vec<_>>(), Some(ECHO)).0)
    }
}

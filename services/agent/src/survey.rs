//! Compares a source with the store, as a sweep does, but only says what differs.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use onefold_legacy::{Reader, Scan};
use onefold_model::{GoldenId, Origin, Result, Source, TableSource};
use onefold_store::{Fingerprint, Session, Suppressed};
use tokio::task::block_in_place;

use crate::delivery;
use crate::ledger::{self, ANY, Entry, Ledger, no_room};
use crate::sweep::entries;

const KEYS_AT_ONCE: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mismatch {
    /// The store lacks the row.
    Missing,
    Changed,
    /// The source no longer has the row.
    Gone,
    /// `held` is 0 if the row has no id.
    Backref {
        held: GoldenId,
        wanted: GoldenId,
    },
    /// The side table has an entry for a row that is gone.
    StrayEntry,
}

/// Two are equal only if neither the source nor the store has touched the row in between.
#[derive(PartialEq)]
pub struct Sighting {
    pub mismatch: Mismatch,
    found_hash: Option<i64>,
    stored: Option<Fingerprint>,
}

#[derive(Default)]
pub struct Survey {
    pub rows: usize,
    /// Rows that are malformed or past a limit. They are parked, and so are not compared.
    pub unusable: usize,
    /// Rows of erased parties, which the store must lack.
    pub erased: usize,
    /// Why nothing could be compared.
    pub obstacle: Option<String>,
    pub sightings: BTreeMap<String, Sighting>,
}

/// Each key that may differ, with its row if the source has one.
pub(crate) type Suspects = Vec<(String, Option<Entry>)>;

/// Looks at every row, or again at those of an earlier survey.
pub async fn survey(source: &Source, store: &mut Session, earlier: Option<&Survey>) -> Result<Survey> {
    let mut survey = Survey::default();
    let suspects = match &source.origin {
        Origin::Table(table) => survey.table(&source.with_origin(table.clone()), store, earlier).await?,
        Origin::Delivery(supply) => {
            delivery::suspects(&Arc::new(source.with_origin(supply.clone())), store, &mut survey).await?
        }
        Origin::Push(_) => {
            survey.obstacle = Some("pushed rows cannot be read again".to_owned());
            Vec::new()
        }
    };
    for suspects in suspects.chunks(KEYS_AT_ONCE) {
        let keys: Vec<&str> = suspects.iter().map(|(key, _)| key.as_str()).collect();
        let stored: HashMap<_, _> =
            store.fingerprints(&source.entity, &source.name, &keys).await?.into_iter().collect();
        for (key, found) in suspects {
            let (stored, found_hash) = (stored.get(key).copied(), found.map(|row| row.hash));
            if let Some(mismatch) = mismatch(*found, stored) {
                survey.sightings.insert(key.clone(), Sighting { mismatch, found_hash, stored });
            }
        }
    }
    Ok(survey)
}

fn mismatch(found: Option<Entry>, stored: Option<Fingerprint>) -> Option<Mismatch> {
    match (found, stored) {
        (None, stored) => stored.map(|_| Mismatch::Gone),
        (Some(Entry { hash: ANY, .. }), _) => None,
        (Some(_), None) => Some(Mismatch::Missing),
        (Some(row), Some(stored)) if row.hash != stored.hash => Some(Mismatch::Changed),
        (Some(Entry { id: held, .. }), Some(stored)) => {
            stored.id.filter(|&id| held != ANY && held != id).map(|wanted| Mismatch::Backref { held, wanted })
        }
    }
}

impl Survey {
    async fn table(
        &mut self,
        source: &TableSource,
        store: &mut Session,
        earlier: Option<&Survey>,
    ) -> Result<Suspects> {
        let (mut reader, mut scan) = (Reader::open(source).await?, Scan::default());
        let mut erased = store.suppressed(&source.entity, Some(&source.name)).await?;
        let keys = match earlier {
            Some(earlier) => earlier.sightings.keys().cloned().collect(),
            None => self.scan(source, store, &mut reader, &mut scan, &mut erased).await?,
        };
        self.erased = erased.sighted();
        let is_stray = |sighting: &Sighting| sighting.mismatch == Mismatch::StrayEntry;
        if earlier.is_none_or(|earlier| earlier.sightings.values().any(is_stray)) {
            while let Some(strays) = reader.strays(&mut scan).await? {
                let stray = || Sighting { mismatch: Mismatch::StrayEntry, found_hash: None, stored: None };
                self.sightings.extend(strays.into_iter().map(|key| (key, stray())));
            }
        }
        let (mut suspects, mut rest) = (Suspects::new(), &keys[..]);
        while !rest.is_empty() {
            let (asked, batches) = reader.read(&mut rest).await?;
            let mut found = HashMap::default();
            batches.iter().for_each(|rows| found.extend(entries(source, rows, &mut erased)));
            suspects.extend(asked.iter().map(|key| (key.clone(), found.get(key.as_str()).copied())));
        }
        Ok(suspects)
    }

    /// Gives the keys that seem to differ.
    async fn scan(
        &mut self,
        source: &TableSource,
        store: &mut Session,
        reader: &mut Reader,
        scan: &mut Scan,
        erased: &mut Suppressed,
    ) -> Result<Vec<String>> {
        let progress = store.progress_of(source).await?;
        let records = progress.records.max(0) as usize;
        let (mut stored, mut found) = (Ledger::new(records), Ledger::new(records));
        let note = |key: &str, hash, id: Option<GoldenId>| {
            stored.add(key, Entry { hash, id: id.unwrap_or(ANY) }).map_err(no_room)
        };
        let read_source = async {
            while let Some(page) = reader.scan(scan).await? {
                for rows in page {
                    (self.rows, self.unusable) =
                        (self.rows + rows.keys().count(), self.unusable + rows.rejected.len());
                    entries(source, &rows, erased)
                        .try_for_each(|(key, row)| found.add(key, row))
                        .map_err(no_room)?;
                }
            }
            Ok(())
        };
        tokio::try_join!(store.each_hash(&source.entity, &source.name, note), read_source)?;
        let mut keys = Vec::new();
        let differs = |key| {
            keys.push(key);
            Ok(())
        };
        block_in_place(|| ledger::compare(stored, found, differs)).map_err(no_room)?;
        Ok(crate::follower::distinct(keys))
    }
}

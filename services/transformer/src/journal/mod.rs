//! Golden values in legacy rows.
//!
//! The resolver never sees a value that Onefold has written: a record keeps what its source's applications
//! last put there. So golden values do not depend on what was written, two sources cannot chase each other,
//! and after a split the value to write is the old one again. The journal holds the difference between a
//! record and its row, and is committed with the messages that ask for the writes.

mod departures;
mod plan;
mod reading;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use onefold_model::{GoldenId, Result};
use onefold_resolve::{RecordId, Resolver};
use onefold_store::{Offer, Parked, ParkedItem, Progress, Session, WrittenCell};

use self::departures::Departures;
pub use self::plan::Plan;
use crate::settings::Settings;

/// What one of the config's sources takes, by the places of the entity's fields.
struct Target {
    written: Vec<usize>,
    /// The fields of a new row. Empty if it takes none.
    created: Vec<usize>,
    is_loaded: bool,
}

#[derive(Default)]
pub struct Journal {
    targets: Vec<Target>,
    rows: HashMap<RecordId, Vec<WrittenCell>>,
    departures: Departures,
    /// By id, then by source.
    offers: HashMap<GoldenId, BTreeMap<usize, Offer>>,
    news: News,
    /// New rows that are not worth sending.
    pub parked: Vec<Parked>,
}

/// What has happened since the last commit.
#[derive(Default)]
struct News {
    /// Rows that have changed, so that what was sent to them may have been passed over.
    stirred: HashSet<RecordId>,
    /// Fields that an application has changed.
    edited: HashSet<(RecordId, usize)>,
    /// Ids whose offers have changed.
    offered: HashSet<GoldenId>,
    /// Whether any party may need a write, as after a change of the config.
    concerns_all: bool,
}

impl Journal {
    pub fn new(settings: &Settings) -> Self {
        let target = |source: &onefold_model::Source| {
            let plain = source
                .fields
                .iter()
                .filter(|mapping| source.creates_rows() && mapping.plain_column().is_some());
            let created: Vec<String> = plain.map(|mapping| mapping.field.clone()).collect();
            let places = |names: &[String]| settings.places_of(names).into_iter().flatten().collect();
            Target { written: places(source.written_fields()), created: places(&created), is_loaded: false }
        };
        Self { targets: settings.sources.iter().map(target).collect(), ..Self::default() }
    }

    pub async fn load(
        &mut self,
        entity: &str,
        sources: &[String],
        resolver: &Resolver,
        session: &mut Session,
    ) -> Result<()> {
        let index = |name: &str| sources.iter().position(|source| source == name);
        let row = |source: &str, key: &str, cells, departure| match (index(source), departure) {
            (Some(source), Some(departure)) => self.departures.restore((source, key), cells, departure),
            (Some(source), None) => {
                self.rows.extend(resolver.find(source, key).map(|record| (record, cells)))
            }
            (None, _) => {}
        };
        session.each_written(entity, row).await?;
        let offer = |id, source: &str, offer| {
            self.offers.entry(id).or_default().extend(index(source).map(|source| (source, offer)));
        };
        session.each_offer(entity, offer).await
    }

    /// Nothing is written to a source until all of its rows are known.
    pub fn note_progress(&mut self, settings: &Settings, progress: &BTreeMap<String, Progress>) {
        for (target, source) in self.targets.iter_mut().zip(&settings.sources) {
            if !target.is_loaded && progress.get(&source.name).is_some_and(|progress| progress.loaded) {
                target.is_loaded = true;
                self.news.concerns_all |= !target.written.is_empty() || !target.created.is_empty();
            }
        }
    }

    /// False if none of this source's rows can hold a value that Onefold has written.
    pub fn concerns(&self, source: usize) -> bool {
        !self.targets[source].written.is_empty()
            || !self.rows.is_empty()
            || !self.departures.is_empty()
            || !self.offers.is_empty()
    }

    /// The content hash of the record's row, written values and all, as a sweep would find it.
    pub fn row_hash(&self, settings: &Settings, resolver: &Resolver, record: RecordId) -> i64 {
        let (view, cells) = (resolver.record(record), self.rows.get(&record));
        settings.row_hash(|field| {
            let written =
                cells.and_then(|cells| cells.iter().find(|cell| cell.field == settings.field_names[field]));
            written.map_or_else(|| view.value(field), |cell| cell.current.as_deref())
        })
    }

    /// Call it before the record is removed.
    pub fn remove(&mut self, settings: &Settings, resolver: &Resolver, record: RecordId) {
        let view = resolver.record(record);
        self.news.stirred.remove(&record);
        if self.rows.contains_key(&record) {
            let hash = self.row_hash(settings, resolver, record);
            let cells = self.rows.remove(&record).unwrap_or_default();
            self.departures.leave((view.source(), view.key()), cells, view.id(), hash);
        }
        // What an application has deleted must not come back.
        if let Some(id) = view
            .id()
            .filter(|_| self.targets.get(view.source()).is_some_and(|target| !target.created.is_empty()))
        {
            self.offer(id, view.source(), Offer::new());
        }
    }

    fn offer(&mut self, id: GoldenId, source: usize, offer: Offer) {
        self.offers.entry(id).or_default().insert(source, offer);
        self.news.offered.insert(id);
    }

    /// Has a refused row sent again, with today's values.
    pub fn replay(&mut self, resolver: &Resolver, source: usize, item: &ParkedItem) {
        let Some(id) = item.party() else {
            return self.news.stirred.extend(resolver.find(source, &item.key));
        };
        for id in [id].into_iter().chain(resolver.redirect(id)) {
            self.offers.entry(id).or_default().remove(&source);
            self.news.offered.insert(id);
        }
    }

    /// A row that has left one of the `parted` ids may have been given the erased party's values, and is never
    /// written again. Gives the ids whose departures are forgotten.
    pub fn erase(&mut self, resolver: &Resolver, ids: &[GoldenId], parted: &[GoldenId]) -> Vec<GoldenId> {
        ids.iter().for_each(|id| drop(self.offers.remove(id)));
        let live = |id| resolver.redirect(id).unwrap_or(id);
        let concerned: HashSet<GoldenId> =
            ids.iter().copied().chain(parted.iter().copied().map(live)).collect();
        self.departures.forget(|id| concerned.contains(&id) || concerned.contains(&live(id)))
    }
}

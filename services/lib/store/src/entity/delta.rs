//! Changes to an entity's tables, gathered without I/O and written in bulk.
//!
//! A row is replaced by deleting it and appending the new one, so that one row and a million take
//! the same path, which on PostgreSQL is COPY.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use onefold_model::{GoldenId, Micros, Result, time_text};
use onefold_sql::{Param, quoted};

use super::{
    ColumnKind, Departure, Filled, Layout, Offer, StoredGhost, StoredLink, StoredRecord, WrittenCell,
};
use crate::sheet::{Cell, FEW_ROWS, Sheet, write_json};
use crate::{Envelope, FeedChange, Session};

type KeysBySource = BTreeMap<String, Vec<String>>;

/// All of its removals happen before its additions.
pub struct Delta {
    layout: Arc<Layout>,
    at: Micros,
    at_text: String,
    /// What of a first load is complete with this delta.
    pub fills: Option<Filled>,
    old_records: KeysBySource,
    old_links: KeysBySource,
    old_ghosts: Vec<i64>,
    old_retired: Vec<GoldenId>,
    old_goldens: Vec<GoldenId>,
    records: Sheet,
    links: Sheet,
    ghosts: Sheet,
    retired: Sheet,
    partings: Sheet,
    old_journal: KeysBySource,
    journal: Sheet,
    old_offers: Vec<GoldenId>,
    offers: Sheet,
    goldens: Sheet,
    outbox: Vec<Envelope>,
    feed: Vec<FeedChange>,
}

fn json(value: &(impl serde::Serialize + ?Sized)) -> String {
    let mut bytes = Vec::with_capacity(160);
    write_json(&mut bytes, value);
    String::from_utf8(bytes).unwrap_or_default()
}

fn former(link: StoredLink) -> Option<String> {
    (!link.former.is_empty()).then(|| json(link.former))
}

/// Most records' values share one time, or have none.
fn times(changed_at: &[Option<Micros>]) -> Option<String> {
    match changed_at.iter().all_equal_value() {
        Ok(time) => time.map(|time| time.to_string()),
        Err(_) => Some(json(changed_at)),
    }
}

fn note(keys: &mut KeysBySource, source: &str, key: &str) {
    keys.entry(source.to_owned()).or_default().push(key.to_owned());
}

impl Delta {
    /// An empty delta for the same commit.
    pub fn another(&self, at: Micros) -> Self {
        Self::new(self.layout.clone(), at, self.records.is_for_copy())
    }

    /// Leaves an empty one in its place.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, self.another(self.at))
    }

    fn new(layout: Arc<Layout>, at: Micros, for_copy: bool) -> Self {
        let sheet = || Sheet::typed(for_copy);
        Self {
            layout,
            at,
            at_text: time_text(at),
            fills: None,
            old_records: KeysBySource::new(),
            old_links: KeysBySource::new(),
            old_ghosts: Vec::new(),
            old_retired: Vec::new(),
            old_goldens: Vec::new(),
            records: sheet(),
            links: sheet(),
            ghosts: sheet(),
            retired: sheet(),
            partings: sheet(),
            old_journal: KeysBySource::new(),
            journal: sheet(),
            old_offers: Vec::new(),
            offers: sheet(),
            goldens: sheet(),
            outbox: Vec::new(),
            feed: Vec::new(),
        }
    }

    pub fn at(&self) -> Micros {
        self.at
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        let sheets = [
            &self.records,
            &self.links,
            &self.ghosts,
            &self.retired,
            &self.goldens,
            &self.journal,
            &self.offers,
        ]
        .map(Sheet::size);
        let removed_keys: usize = self.old_records.values().map(Vec::len).sum();
        sheets.iter().sum::<usize>() + 32 * removed_keys
    }

    pub fn remove_record(&mut self, source: &str, key: &str) {
        note(&mut self.old_records, source, key);
    }

    pub fn add_record(&mut self, record: &StoredRecord, hash: i64) {
        let changed_at = times(record.changed_at);
        let (source, key, values) = (Cell::Text(record.source), Cell::Text(record.key), json(record.values));
        self.records.push([source, key, Cell::Int(hash), Cell::Text(&values), changed_at.as_deref().into()]);
    }

    pub fn remove_link(&mut self, source: &str, key: &str) {
        note(&mut self.old_links, source, key);
    }

    pub fn add_link(&mut self, source: &str, key: &str, link: StoredLink) {
        self.links.push([
            Cell::Text(source),
            Cell::Text(key),
            Cell::Int(link.id),
            former(link).as_deref().into(),
        ]);
    }

    pub fn remove_ghost(&mut self, number: i64) {
        self.old_ghosts.push(number);
    }

    pub fn add_ghost(&mut self, ghost: &StoredGhost) {
        let (former, values) = (former(ghost.link), json(ghost.values));
        let (number, id) = (Cell::Int(ghost.number), Cell::Int(ghost.link.id));
        self.ghosts.push([
            number,
            Cell::Text(ghost.source),
            id,
            former.as_deref().into(),
            Cell::Text(&values),
            times(ghost.changed_at).as_deref().into(),
        ]);
    }

    pub fn remove_retired(&mut self, id: GoldenId) {
        self.old_retired.push(id);
    }

    pub fn add_retired(&mut self, id: GoldenId, leads_to: Option<GoldenId>, version: i64) {
        self.retired.push([Cell::Int(id), leads_to.map_or(Cell::Null, Cell::Int), Cell::Int(version)]);
    }

    /// Notes that a record has moved between two ids, so that the history of each may hold the other's values.
    pub fn add_parting(&mut self, from: GoldenId, to: GoldenId) {
        self.partings.push([Cell::Int(from), Cell::Int(to)]);
        self.partings.push([Cell::Int(to), Cell::Int(from)]);
    }

    /// At most once for a row in one commit.
    pub fn set_written(&mut self, source: &str, key: &str, cells: &[WrittenCell], left: Option<Departure>) {
        note(&mut self.old_journal, source, key);
        if !cells.is_empty() {
            let [id, hash] = left.map_or([Cell::Null; 2], |left| [left.id, left.hash].map(Cell::Int));
            self.journal.push([Cell::Text(source), Cell::Text(key), Cell::Text(&json(cells)), id, hash]);
        }
    }

    /// At most once for an id in one commit.
    pub fn set_offers<'a>(&mut self, id: GoldenId, offers: impl Iterator<Item = (&'a str, &'a Offer)>) {
        self.old_offers.push(id);
        for (source, offer) in offers {
            let cells = (!offer.is_empty()).then(|| json(offer));
            self.offers.push([Cell::Int(id), Cell::Text(source), cells.as_deref().into()]);
        }
    }

    /// Moves the current version into the history.
    pub fn remove_golden(&mut self, id: GoldenId) {
        self.old_goldens.push(id);
    }

    /// `cells` follow the layout's columns.
    pub fn add_golden(&mut self, id: GoldenId, version: i64, digest: i64, cells: &[Cell]) {
        let head = [Cell::Int(id), Cell::Int(version), Cell::Int(digest), Cell::Time(self.at, &self.at_text)];
        let typed = cells.iter().zip(&self.layout.columns).map(|(&cell, column)| match (cell, column.kind) {
            (Cell::Text(text), ColumnKind::Date) => Cell::Date(text),
            (Cell::Text(text), ColumnKind::Number) => Cell::Number(text),
            _ => cell,
        });
        self.goldens.push(head.into_iter().chain(typed));
    }

    pub fn announce(&mut self, change: FeedChange) {
        self.feed.push(change);
    }

    pub fn enqueue(&mut self, envelope: Envelope) {
        self.outbox.push(envelope);
    }
}

impl Session {
    pub fn delta(&self, layout: &Arc<Layout>, at: Micros) -> Delta {
        Delta::new(layout.clone(), at, self.db.is_postgres())
    }

    /// Keeps this connection's plans on the indexes, whatever size the tables had when they were made.
    pub async fn plan_for_changes(&mut self) -> Result<()> {
        if self.db.is_postgres() {
            self.db.run("SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan").await?;
        }
        Ok(())
    }

    pub async fn write(&mut self, delta: Delta) -> Result<()> {
        // It may remove rows that an earlier one has added.
        self.db.settle().await?;
        let layout = &delta.layout;
        let [records, links, ghosts, retired, golden] =
            ["records", "links", "ghosts", "retired", "golden"].map(|part| layout.table(part));
        let fields = layout.columns.iter().map(|column| column.stored_name());
        let fields: Vec<String> = fields.collect();
        if !delta.old_records.is_empty() {
            self.index_records(&layout.entity).await?;
        }
        self.delete_keys(&records, &delta.old_records).await?;
        self.delete_keys(&links, &delta.old_links).await?;
        self.delete_ids(&ghosts, "number", &delta.old_ghosts).await?;
        self.delete_ids(&retired, "id", &delta.old_retired).await?;
        self.archive(&delta, &fields).await?;
        let [journal, offers] = ["journal", "offers"].map(|part| layout.table(part));
        self.delete_keys(&journal, &delta.old_journal).await?;
        self.delete_ids(&offers, "id", &delta.old_offers).await?;

        let db = &mut self.db;
        delta.journal.append_to(db, &journal, &["source", "key", "cells", "left_id", "left_hash"]).await?;
        delta.offers.append_to(db, &offers, &["id", "source", "cells"]).await?;
        delta.records.append_to(db, &records, &["source", "key", "hash", "fields", "changed_at"]).await?;
        delta.links.append_to(db, &links, &["source", "key", "id", "former"]).await?;
        delta
            .ghosts
            .append_to(db, &ghosts, &["number", "source", "id", "former", "fields", "changed_at"])
            .await?;
        delta.retired.append_to(db, &retired, &["id", "leads_to", "version"]).await?;
        delta.partings.append_to(db, &layout.table("partings"), &["id", "other"]).await?;
        let head = ["id", "version", "digest", "updated_at"].map(str::to_owned);
        delta.goldens.append_to(db, &golden, &[&head[..], &fields].concat()).await?;
        match delta.fills {
            Some(Filled::Records) => self.index_records(&layout.entity).await?,
            Some(Filled::Everything) => self.index_all(&layout.entity).await?,
            None => {}
        }
        for envelope in &delta.outbox {
            self.enqueue(&layout.entity, envelope, delta.at).await?;
        }
        self.extend_feed(&layout.entity, delta.at, &delta.feed).await
    }

    async fn delete_keys(&mut self, table: &str, keys: &KeysBySource) -> Result<()> {
        for (source, keys) in keys {
            let sql = format!("DELETE FROM {table} WHERE source = $1 AND key {}", self.db.among(2));
            let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
            self.db.defer(&sql, &[source.into(), Param::Texts(&keys)]).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_ids(&mut self, table: &str, column: &str, ids: &[i64]) -> Result<()> {
        if !ids.is_empty() {
            let sql = format!("DELETE FROM {table} WHERE {column} {}", self.db.among(1));
            self.db.defer(&sql, &[Param::Ints(ids)]).await?;
        }
        Ok(())
    }

    /// SQL for a parameter that holds `time_text`.
    pub(super) fn time(&self, number: usize) -> String {
        format!("${number}{}", if self.db.is_postgres() { "::timestamptz" } else { "" })
    }

    async fn archive(&mut self, delta: &Delta, fields: &[String]) -> Result<()> {
        if delta.old_goldens.is_empty() {
            return Ok(());
        }
        let (past, golden) = (delta.layout.table("past"), delta.layout.table("golden"));
        let fields = fields.iter().map(|name| quoted(name)).join(", ");
        let (until, among) = (self.time(2), self.db.among(1));
        let old = format!("FROM {golden} WHERE id {among}");
        let insert = format!(
            "INSERT INTO {past} (id, version, valid_from, valid_to, {fields}) \
             SELECT id, version, updated_at, {until}, {fields}"
        );
        let params = [Param::Ints(&delta.old_goldens), (&delta.at_text).into()];
        if self.db.is_postgres() && delta.old_goldens.len() > FEW_ROWS {
            let sql = format!("WITH old AS (DELETE {old} RETURNING *) {insert} FROM old");
            return self.db.execute(&sql, &params).await.map(drop);
        }
        self.db.defer(&format!("{insert} {old}"), &params).await?;
        self.delete_ids(&golden, "id", &delta.old_goldens).await
    }
}

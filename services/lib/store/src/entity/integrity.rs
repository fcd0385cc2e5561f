//! What `verify` reads, and the part of a repair that needs no resolver.

use itertools::Itertools;
use onefold_model::{GoldenId, Result};
use onefold_sql::{Param, Row, quoted};
use xxhash_rust::xxh3::xxh3_64;

use super::Layout;
use super::layout::table;
use super::load::with_links;
use crate::Session;

/// Enough of a stored record to tell whether it has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint {
    pub hash: i64,
    pub id: Option<GoldenId>,
    /// A hash of its change times, which move even when a value changes and changes back.
    times: u64,
}

/// Conditions on a link `l` and on a retired id `x` that hold only in a damaged store.
struct Damage {
    stray_link: String,
    retired_but_live: String,
    leads_nowhere: String,
}

impl Damage {
    fn of(entity: &str) -> Self {
        let [records, links, golden] = ["records", "links", "golden"].map(|part| table(entity, part));
        Self {
            stray_link: format!(
                "NOT EXISTS (SELECT 1 FROM {records} r WHERE r.key = l.key AND r.source = l.source)"
            ),
            retired_but_live: format!("EXISTS (SELECT 1 FROM {golden} g WHERE g.id = x.id)"),
            leads_nowhere: format!(
                "x.leads_to IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {links} l WHERE l.id = x.leads_to)"
            ),
        }
    }
}

impl Session {
    /// For those of the keys that are stored.
    pub async fn fingerprints(
        &mut self,
        entity: &str,
        source: &str,
        keys: &[&str],
    ) -> Result<Vec<(String, Fingerprint)>> {
        let (tables, among) = (with_links(entity), self.db.among(2));
        let sql = format!(
            "SELECT r.key, r.hash, l.id, r.changed_at FROM {tables} WHERE r.source = $1 AND r.key {among}"
        );
        let read = |row: &Row| {
            let times = xxh3_64(row.get::<Option<&str>>(3)?.unwrap_or_default().as_bytes());
            Ok((row.get(0)?, Fingerprint { hash: row.get(1)?, id: row.get(2)?, times }))
        };
        self.db.rows(&sql, &[source.into(), Param::Texts(keys)]).await?.iter().map(read).collect()
    }

    /// Each golden record's columns, as text.
    pub async fn each_golden(
        &mut self,
        layout: &Layout,
        mut take: impl FnMut(GoldenId, &[Option<&str>]),
    ) -> Result<()> {
        let names = layout.columns.iter().map(|column| quoted(&column.stored_name()));
        let columns = names.map(|name| format!("CAST({name} AS TEXT)")).join(", ");
        let sql = format!("SELECT id, {columns} FROM {}", layout.table("golden"));
        self.each(&sql, &[], |row| {
            let cells: Vec<_> = (1..=layout.columns.len()).map(|column| row.get(column)).try_collect()?;
            take(row.get(0)?, &cells);
            Ok(())
        })
        .await
    }

    /// The source and key of each link that has no record.
    pub async fn stray_links(&mut self, entity: &str) -> Result<Vec<(String, String)>> {
        let (links, stray) = (table(entity, "links"), Damage::of(entity).stray_link);
        let rows = self.db.rows(&format!("SELECT source, key FROM {links} l WHERE {stray}"), &[]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }

    /// The retired ids that are live too, or lead to one that is not.
    pub async fn broken_redirects(&mut self, entity: &str) -> Result<Vec<GoldenId>> {
        let (retired, Damage { retired_but_live, leads_nowhere, .. }) =
            (table(entity, "retired"), Damage::of(entity));
        let sql = format!("SELECT id FROM {retired} x WHERE {retired_but_live} OR {leads_nowhere}");
        self.db.rows(&sql, &[]).await?.iter().map(|row| row.get(0)).collect()
    }

    /// Makes the tables agree with each other, so that they can be loaded. An id that has lost its golden
    /// record counts as retired, and so comes back with a version that its history does not hold yet.
    pub async fn tidy(&mut self, entity: &str) -> Result<()> {
        let [records, links, retired, golden, past] =
            ["records", "links", "retired", "golden", "past"].map(|part| table(entity, part));
        let Damage { stray_link, retired_but_live, leads_nowhere } = Damage::of(entity);
        self.db
            .run(&format!(
                "DELETE FROM {links} AS l WHERE {stray_link};
                 DELETE FROM {retired} AS x WHERE {retired_but_live};
                 UPDATE {retired} AS x SET leads_to = NULL WHERE {leads_nowhere};
                 INSERT INTO {retired} (id, version)
                     SELECT DISTINCT id, 1 + coalesce((SELECT max(version) FROM {past} p WHERE p.id = l.id), 0)
                     FROM {links} l WHERE NOT EXISTS (SELECT 1 FROM {golden} g WHERE g.id = l.id)
                         AND NOT EXISTS (SELECT 1 FROM {retired} x WHERE x.id = l.id)"
            ))
            .await?;
        let highest = format!(
            "SELECT next_id AS id UNION ALL SELECT max(id) + 1 FROM {golden} UNION ALL SELECT max(id) + 1 FROM {retired}"
        );
        for sql in [
            format!(
                "UPDATE onefold_entities SET goldens = (SELECT count(*) FROM {golden}), \
                 next_id = (SELECT max(id) FROM ({highest}) AS ids) WHERE name = $1"
            ),
            format!(
                "UPDATE onefold_sources AS s SET records = (SELECT count(*) FROM {records} r WHERE r.source = s.name) \
                 WHERE entity = $1"
            ),
        ] {
            self.db.execute(&sql, &[entity.into()]).await?;
        }
        Ok(())
    }
}

//! Streams an entity's tables back out: into a transformer that starts, or past a sweep.

use onefold_model::{Fault, GoldenId, Micros, Result};
use onefold_sql::{JsonText, Param, Row};
use serde::Deserialize;

use super::layout::table;
use super::{StoredGhost, StoredLink, StoredRecord, Version};
use crate::Session;

pub fn parse_stored<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    // serde's message could quote a value.
    serde_json::from_str(json)
        .map_err(|_| Fault::setup("something in the store is damaged. Restore the store from a backup"))
}

fn former(row: &Row, column: usize) -> Result<Vec<GoldenId>> {
    row.get::<Option<&str>>(column)?.map_or(Ok(Vec::new()), parse_stored)
}

fn times(row: &Row, column: usize, fields: usize) -> Result<Vec<Option<Micros>>> {
    match row.get::<Option<&str>>(column)? {
        Some(list) if list.starts_with('[') => parse_stored(list),
        shared => Ok(vec![shared.map(parse_stored).transpose()?; fields]),
    }
}

pub(super) fn with_links(entity: &str) -> String {
    let (records, links) = (table(entity, "records"), table(entity, "links"));
    format!("{records} r LEFT JOIN {links} l ON l.key = r.key AND l.source = r.source")
}

impl Session {
    pub(crate) async fn each(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        if self.db.is_postgres() {
            self.db.run("SET work_mem = '128MB'").await?;
        }
        self.db.each(sql, params, take).await
    }

    /// Every record, or those of one golden id. A record has no link until it is first resolved.
    pub async fn each_record(
        &mut self,
        entity: &str,
        only: Option<GoldenId>,
        mut take: impl FnMut(StoredRecord, Option<StoredLink>),
    ) -> Result<()> {
        let filter = only.map(|id| format!("WHERE l.id = {id}")).unwrap_or_default();
        let sql = format!(
            "SELECT r.source, r.key, r.fields, r.changed_at, l.id, l.former FROM {} {filter}",
            with_links(entity)
        );
        self.each(&sql, &[], |row| {
            let texts: Vec<Option<JsonText>> = parse_stored(row.get(2)?)?;
            let values: Vec<Option<&str>> =
                texts.iter().map(|text| text.as_ref().map(|text| &*text.0)).collect();
            let changed_at = times(row, 3, values.len())?;
            let former = former(row, 5)?;
            let link = row.get::<Option<GoldenId>>(4)?.map(|id| StoredLink { id, former: &former });
            take(
                StoredRecord {
                    source: row.get(0)?,
                    key: row.get(1)?,
                    values: &values,
                    changed_at: &changed_at,
                },
                link,
            );
            Ok(())
        })
        .await
    }

    /// The live id that this one is, or leads to.
    pub async fn live_id(&mut self, entity: &str, id: GoldenId) -> Result<Option<GoldenId>> {
        let (golden, retired) = (table(entity, "golden"), table(entity, "retired"));
        let sql = format!(
            "SELECT id FROM {golden} WHERE id = $1 UNION ALL SELECT leads_to FROM {retired} WHERE id = $1"
        );
        self.db.first(&sql, &[id.into()]).await?.map_or(Ok(None), |row| row.get(0))
    }

    pub async fn each_ghost(&mut self, entity: &str, mut take: impl FnMut(StoredGhost)) -> Result<()> {
        let sql =
            format!("SELECT number, source, id, former, fields, changed_at FROM {}", table(entity, "ghosts"));
        self.each(&sql, &[], |row| {
            let (former, values): (_, Vec<Option<String>>) = (former(row, 3)?, parse_stored(row.get(4)?)?);
            let link = StoredLink { id: row.get(2)?, former: &former };
            let changed_at = &times(row, 5, values.len())?;
            take(StoredGhost { number: row.get(0)?, source: row.get(1)?, link, values: &values, changed_at });
            Ok(())
        })
        .await
    }

    /// Every id ever given out. A retired one comes with the id that it leads to, if any.
    pub async fn each_id(
        &mut self,
        entity: &str,
        mut take: impl FnMut(GoldenId, Version, Option<GoldenId>),
    ) -> Result<()> {
        let (golden, retired) = (table(entity, "golden"), table(entity, "retired"));
        let sql = format!(
            "SELECT id, version, digest, NULL FROM {golden} UNION ALL SELECT id, version, NULL, leads_to FROM {retired}"
        );
        self.each(&sql, &[], |row| {
            take(row.get(0)?, Version { number: row.get(1)?, digest: row.get(2)? }, row.get(3)?);
            Ok(())
        })
        .await
    }

    /// Each of a source's keys, with its content hash and its golden id.
    pub async fn each_hash(
        &mut self,
        entity: &str,
        source: &str,
        mut take: impl FnMut(&str, i64, Option<GoldenId>) -> Result<()>,
    ) -> Result<()> {
        let sql = format!("SELECT r.key, r.hash, l.id FROM {} WHERE r.source = $1", with_links(entity));
        self.each(&sql, &[source.into()], |row| take(row.get(0)?, row.get(1)?, row.get(2)?)).await
    }
}

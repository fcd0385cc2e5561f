//! Golden records for the API. Values come from the tables, since SQLite's views round long numbers.

use itertools::Itertools;
use onefold_model::{Entity, GoldenId, Result, key};
use onefold_sql::{Param, Row, quoted};

use super::layout::{ColumnKind, GoldenColumn, history, table};
use crate::Session;

/// One version of a golden record. Its times are RFC 3339 text.
#[derive(Debug, Clone)]
pub struct GoldenRow {
    pub id: GoldenId,
    pub version: i64,
    pub valid_from: String,
    pub valid_to: Option<String>,
    /// In the order of the entity's fields.
    pub values: Vec<Option<String>>,
    /// Each source and key. Only a current version has them.
    pub links: Vec<(String, String)>,
}

fn view(entity: &Entity, suffix: &str) -> String {
    quoted(&format!("{}{suffix}", entity.name))
}

fn golden_row(entity: &Entity, row: &Row) -> Result<GoldenRow> {
    let values = (0..entity.fields.len()).map(|field| row.get(4 + field)).collect::<Result<_>>()?;
    let (valid_from, valid_to) = (row.get(2)?, row.get(3)?);
    Ok(GoldenRow { id: row.get(0)?, version: row.get(1)?, valid_from, valid_to, values, links: Vec::new() })
}

impl Session {
    /// The fields as text, whatever the server's settings.
    fn texts(&self, entity: &Entity) -> String {
        let text = |field: GoldenColumn| {
            let column = format!("g.{}", quoted(&field.stored_name()));
            match field.kind {
                ColumnKind::Date if self.db.is_postgres() => {
                    format!("to_char({column}, 'YYYY-MM-DD')")
                }
                ColumnKind::Flag => {
                    format!("CASE WHEN {column} THEN 'true' WHEN NOT {column} THEN 'false' END")
                }
                _ => format!("CAST({column} AS TEXT)"),
            }
        };
        entity.fields.iter().map(GoldenColumn::of).map(text).join(", ")
    }

    fn shown_time(&self, column: &str) -> String {
        match self.db.is_postgres() {
            true => format!(r#"to_char(g.{column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"#),
            false => format!("g.{column}"),
        }
    }

    /// One statement reads the values and the links, so that they belong together.
    async fn select_goldens(
        &mut self,
        entity: &Entity,
        ids: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<GoldenRow>> {
        let sql = format!(
            "SELECT g.id, g.version, {}, NULL, {}, l.source, l.key FROM {} g JOIN {} l ON l.id = g.id \
             WHERE g.id {ids} ORDER BY g.id",
            self.shown_time("updated_at"),
            self.texts(entity),
            table(&entity.name, "golden"),
            view(entity, "_links"),
        );
        let (mut goldens, source) = (Vec::<GoldenRow>::new(), 4 + entity.fields.len());
        for row in self.db.rows(&sql, params).await? {
            let id: GoldenId = row.get(0)?;
            let golden = match goldens.last_mut() {
                Some(last) if last.id == id => last,
                _ => goldens.push_mut(golden_row(entity, &row)?),
            };
            golden.links.push((row.get(source)?, row.get(source + 1)?));
        }
        for golden in &mut goldens {
            golden.links.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key::order(&a.1, &b.1)));
        }
        Ok(goldens)
    }

    pub async fn golden(&mut self, entity: &Entity, id: GoldenId) -> Result<Option<GoldenRow>> {
        Ok(self.select_goldens(entity, "= $1", &[id.into()]).await?.pop())
    }

    /// Those of the ids that are live, ascending.
    pub async fn goldens(&mut self, entity: &Entity, ids: &[GoldenId]) -> Result<Vec<GoldenRow>> {
        self.select_goldens(entity, &self.db.among(1), &[Param::Ints(ids)]).await
    }

    pub async fn golden_ids_after(
        &mut self,
        entity: &Entity,
        after: GoldenId,
        limit: usize,
    ) -> Result<Vec<GoldenId>> {
        let sql = format!("SELECT id FROM {} WHERE id > $1 ORDER BY id LIMIT $2", view(entity, ""));
        self.db
            .rows(&sql, &[after.into(), (limit as i64).into()])
            .await?
            .iter()
            .map(|row| row.get(0))
            .collect()
    }

    pub async fn golden_by_key(
        &mut self,
        entity: &Entity,
        source: &str,
        key: &str,
    ) -> Result<Option<GoldenRow>> {
        let id = format!("= (SELECT id FROM {} WHERE source = $1 AND key = $2)", view(entity, "_links"));
        Ok(self.select_goldens(entity, &id, &[source.into(), key.into()]).await?.pop())
    }

    /// The ids of the rows that have this key, in any source.
    pub async fn ids_with_key(&mut self, entity: &Entity, key: &str) -> Result<Vec<GoldenId>> {
        let sql = format!("SELECT id FROM {} WHERE key = $1 ORDER BY source", view(entity, "_links"));
        self.db.rows(&sql, &[key.into()]).await?.iter().map(|row| row.get(0)).collect()
    }

    /// `None` for an id that is live or was never given out, and otherwise where it leads, if anywhere.
    pub async fn retirement(&mut self, entity: &Entity, id: GoldenId) -> Result<Option<Option<GoldenId>>> {
        let sql = format!("SELECT leads_to FROM {} WHERE id = $1", table(&entity.name, "retired"));
        self.db.first(&sql, &[id.into()]).await?.map(|row| row.get(0)).transpose()
    }

    async fn select_versions(
        &mut self,
        entity: &Entity,
        rest: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<GoldenRow>> {
        let stored =
            entity.fields.iter().map(|field| quoted(&GoldenColumn::of(field).stored_name())).join(", ");
        let sql = format!(
            "SELECT g.id, g.version, {}, {}, {} FROM ({}) g WHERE g.id = $1 {rest}",
            self.shown_time("valid_from"),
            self.shown_time("valid_to"),
            self.texts(entity),
            history(&entity.name, &stored),
        );
        self.db.rows(&sql, params).await?.iter().map(|row| golden_row(entity, row)).collect()
    }

    /// Newest first.
    pub async fn versions(
        &mut self,
        entity: &Entity,
        id: GoldenId,
        before: i64,
        limit: usize,
    ) -> Result<Vec<GoldenRow>> {
        let rest = "AND g.version < $2 ORDER BY g.version DESC LIMIT $3";
        self.select_versions(entity, rest, &[id.into(), before.into(), (limit as i64).into()]).await
    }

    pub async fn version_at(
        &mut self,
        entity: &Entity,
        id: GoldenId,
        at: jiff::Timestamp,
    ) -> Result<Option<GoldenRow>> {
        // PostgreSQL does not read years before 1 in this form.
        let at = format!("{:.6}", at.max(jiff::Timestamp::UNIX_EPOCH));
        let time = self.time(2);
        let rest = format!("AND g.valid_from <= {time} AND (g.valid_to IS NULL OR g.valid_to > {time})");
        Ok(self.select_versions(entity, &rest, &[id.into(), (&at).into()]).await?.pop())
    }

    /// Gives the id, the values and the addresses' ids of each of these golden records that is live.
    pub async fn each_to_search(
        &mut self,
        entity: &Entity,
        ids: &[GoldenId],
        mut take: impl FnMut(GoldenId, &[Option<&str>], &[i64]),
    ) -> Result<()> {
        let mut addresses = self.columns_of(&entity.name).await?;
        addresses.retain(|name| {
            name.trim_end_matches('_').ends_with("address_id")
                && entity.fields.iter().all(|field| field.name != *name)
        });
        let stored = |name: &String| GoldenColumn { name: name.clone(), kind: ColumnKind::Id }.stored_name();
        let more = addresses.iter().map(|name| format!(", g.{}", quoted(&stored(name)))).join("");
        let (texts, among, width) = (self.texts(entity), self.db.among(1), entity.fields.len());
        let sql =
            format!("SELECT g.id, {texts}{more} FROM {} g WHERE g.id {among}", table(&entity.name, "golden"));
        for row in self.db.rows(&sql, &[Param::Ints(ids)]).await? {
            let values: Vec<Option<&str>> = (1..=width).map(|column| row.get(column)).try_collect()?;
            let places = (0..addresses.len()).map(|address| row.get::<Option<i64>>(1 + width + address));
            take(row.get(0)?, &values, &places.flatten_ok().collect::<Result<Vec<i64>>>()?);
        }
        Ok(())
    }
}

//! What could not be applied, kept as raw bytes with its reason.

use std::collections::{BTreeMap, HashSet};

use onefold_model::{GoldenId, Micros, Result};
use onefold_sql::{Param, Row};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Session, key_digest};

const ITEM: &str = "id, source, stage, key, reason, remedy, attempts, first_at, last_at";

onefold_model::named! {
    Stage, "stage" {
        /// A row that is past a limit.
        Read = "read",
        /// A message, or a pushed row, that cannot be applied.
        Message = "message",
        /// A golden id that the legacy database refused.
        Write = "write",
        /// A row's golden values that it refused.
        Value = "value",
        /// A new row that it refused, or that would not be recognised. The key is `id N`.
        Create = "create",
    }
}

#[derive(Debug, Clone)]
pub struct Parked {
    pub source: String,
    pub stage: Stage,
    /// Empty if it is not known.
    pub key: String,
    pub reason: String,
    pub remedy: String,
    pub raw: Vec<u8>,
}

/// A parked item as it is listed, without its raw bytes.
#[derive(Debug, Clone)]
pub struct ParkedItem {
    pub id: i64,
    pub source: String,
    pub stage: String,
    pub key: String,
    pub reason: String,
    pub remedy: String,
    pub attempts: i64,
    pub first_at: Micros,
    pub last_at: Micros,
}

/// The ids that a source's rows have refused: each key, with a hash of its item's raw bytes.
pub struct RefusedWrites(HashSet<(Vec<u8>, i64)>);

impl RefusedWrites {
    pub fn includes(&self, key: &str, id: GoldenId) -> bool {
        self.0.contains(&(key.into(), xxh3_64(id.to_string().as_bytes()).cast_signed()))
    }
}

impl Parked {
    /// For a row that could not be created.
    pub fn key_of_party(id: GoldenId) -> String {
        format!("id {id}")
    }
}

impl ParkedItem {
    pub fn party(&self) -> Option<GoldenId> {
        self.key.strip_prefix("id ").filter(|_| self.stage == Stage::Create.name())?.parse().ok()
    }
}

fn item(row: &Row) -> Result<ParkedItem> {
    Ok(ParkedItem {
        id: row.get(0)?,
        source: row.get(1)?,
        stage: row.get(2)?,
        key: String::from_utf8_lossy(row.get(3)?).into_owned(),
        reason: row.get(4)?,
        remedy: row.get(5)?,
        attempts: row.get(6)?,
        first_at: row.get(7)?,
        last_at: row.get(8)?,
    })
}

impl Session {
    /// Discarded ones too.
    pub async fn refused_writes(&mut self, source: &str) -> Result<RefusedWrites> {
        let sql = "SELECT key, raw, emptied FROM onefold_parked WHERE source = $1 AND stage = $2";
        let write = |row: &Row| {
            let hash = row.get::<Option<i64>>(2)?.unwrap_or(xxh3_64(row.get(1)?).cast_signed());
            Ok((row.get(0)?, hash))
        };
        let rows = self.db.rows(sql, &[source.into(), Stage::Write.name().into()]).await?;
        rows.iter().map(write).collect::<Result<_>>().map(RefusedWrites)
    }

    /// What fails again stays parked once, with one more attempt. An erased party's row is not parked.
    pub async fn park(&mut self, item: &Parked) -> Result<()> {
        let sql = "INSERT INTO onefold_parked AS p (source, stage, digest, key, reason, remedy, raw, first_at, last_at) \
                   SELECT $1, $2, $3, $4, $5, $6, $7, $8, $8 \
                   WHERE NOT EXISTS (SELECT 1 FROM onefold_suppressed WHERE digest = $10 AND NOT is_gone) \
                   ON CONFLICT (source, stage, digest) DO UPDATE SET last_at = $8, attempts = p.attempts + 1, \
                   reason = CASE WHEN p.emptied = $9 THEN p.reason ELSE $5 END, \
                   remedy = CASE WHEN p.emptied = $9 THEN p.remedy ELSE $6 END, \
                   raw = CASE WHEN p.emptied = $9 THEN p.raw ELSE $7 END, \
                   is_discarded = CASE WHEN p.emptied = $9 THEN p.is_discarded ELSE FALSE END, \
                   emptied = CASE WHEN p.emptied = $9 THEN p.emptied END RETURNING id, attempts";
        let identity = if item.stage == Stage::Message { &item.raw[..] } else { item.key.as_bytes() };
        // PostgreSQL's text cannot hold NUL.
        let [source, reason, remedy] =
            [&item.source, &item.reason, &item.remedy].map(|text| text.replace('\0', " "));
        let digest = key_digest(&item.source, &item.key);
        let params = [
            (&source).into(),
            item.stage.name().into(),
            xxh3_64(identity).cast_signed().into(),
            Param::Bytes(item.key.as_bytes()),
            (&reason).into(),
            (&remedy).into(),
            Param::Bytes(&item.raw),
            onefold_runtime::now().into(),
            xxh3_64(&item.raw).cast_signed().into(),
            (&digest).into(),
        ];
        if let Some(row) = self.db.first(sql, &params).await?
            && row.get::<i64>(1)? == 1
        {
            tracing::warn!(id = row.get::<i64>(0)?, stage = item.stage.name(), "parked an item");
        }
        Ok(())
    }

    /// Oldest first.
    pub async fn parked(&mut self) -> Result<Vec<ParkedItem>> {
        let sql = format!("SELECT {ITEM} FROM onefold_parked WHERE NOT is_discarded ORDER BY id");
        self.db.rows(&sql, &[]).await?.iter().map(item).collect()
    }

    /// A page of them: of these sources, or of all.
    pub async fn parked_after(
        &mut self,
        sources: Option<&[&str]>,
        after: i64,
        limit: usize,
    ) -> Result<Vec<ParkedItem>> {
        let filter = sources.map(|_| format!("AND source {}", self.db.among(3))).unwrap_or_default();
        let sql = format!(
            "SELECT {ITEM} FROM onefold_parked WHERE NOT is_discarded AND id > $1 {filter} ORDER BY id LIMIT $2"
        );
        let params: Vec<Param> =
            [after.into(), (limit as i64).into()].into_iter().chain(sources.map(Param::Texts)).collect();
        self.db.rows(&sql, &params).await?.iter().map(item).collect()
    }

    pub async fn parked_bytes(&mut self, id: i64) -> Result<Vec<u8>> {
        self.db.one("SELECT raw FROM onefold_parked WHERE id = $1", &[id.into()]).await?.get(0)
    }

    /// With its bytes, unless it or they are gone.
    pub async fn parked_item(&mut self, id: i64) -> Result<Option<(ParkedItem, Vec<u8>)>> {
        let sql = format!("SELECT {ITEM}, raw FROM onefold_parked WHERE id = $1 AND emptied IS NULL");
        let row = self.db.first(&sql, &[id.into()]).await?;
        row.map(|row| Ok((item(&row)?, row.get(9)?))).transpose()
    }

    /// Removes an item, unless it has failed again since it was listed.
    pub async fn unpark(&mut self, item: &ParkedItem) -> Result<()> {
        let sql = "DELETE FROM onefold_parked WHERE id = $1 AND attempts = $2";
        self.db.execute(sql, &[item.id.into(), item.attempts.into()]).await.map(drop)
    }

    /// Every sweep meets a bad row again, so its item is hidden and emptied rather than deleted.
    pub async fn discard(&mut self, item: &ParkedItem) -> Result<()> {
        if item.stage == Stage::Message.name() {
            return self
                .db
                .execute("DELETE FROM onefold_parked WHERE id = $1", &[item.id.into()])
                .await
                .map(drop);
        }
        let hash = xxh3_64(&self.parked_bytes(item.id).await?).cast_signed();
        let sql = "UPDATE onefold_parked SET is_discarded = TRUE, emptied = coalesce(emptied, $2), raw = $3 WHERE id = $1";
        self.db.execute(sql, &[item.id.into(), hash.into(), Param::Bytes(&[])]).await.map(drop)
    }

    /// Shows each item's id with its key, reason and bytes. Discarded ones too.
    pub async fn each_parked(&mut self, mut take: impl FnMut(i64, [&[u8]; 3])) -> Result<()> {
        self.each("SELECT id, key, reason, raw FROM onefold_parked", &[], |row| {
            take(row.get(0)?, [row.get(1)?, row.get::<&str>(2)?.as_bytes(), row.get(3)?]);
            Ok(())
        })
        .await
    }

    /// The item stays listed, since it may concern someone else too.
    pub async fn erase_parked(&mut self, id: i64) -> Result<()> {
        let Some(row) = self.db.first("SELECT raw FROM onefold_parked WHERE id = $1", &[id.into()]).await?
        else {
            return Ok(());
        };
        let sql = "UPDATE onefold_parked SET emptied = coalesce(emptied, $2), key = $3, raw = $3, \
                   reason = 'its content was erased, since it mentioned an erased party', \
                   remedy = 'If it concerned someone else too, have that sent again. Then discard it' WHERE id = $1";
        let hash = xxh3_64(row.get(0)?).cast_signed();
        self.db.execute(sql, &[id.into(), hash.into(), Param::Bytes(&[])]).await.map(drop)
    }

    /// Deletes the items that last failed before this time, and counts them.
    pub async fn expire_parked(&mut self, before: Micros) -> Result<u64> {
        self.db.execute("DELETE FROM onefold_parked WHERE last_at < $1", &[before.into()]).await
    }

    /// By source name.
    pub async fn parked_counts(&mut self) -> Result<BTreeMap<String, i64>> {
        let sql = "SELECT source, count(*) FROM onefold_parked WHERE NOT is_discarded GROUP BY source";
        self.db.rows(sql, &[]).await?.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }
}

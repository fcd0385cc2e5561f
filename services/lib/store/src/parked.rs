//! What could not be applied, kept as raw bytes with its reason.

use std::collections::{BTreeMap, HashSet};

use onefold_model::{GoldenId, Micros, Result};
use onefold_sql::{Param, Row};
use xxhash_rust::xxh3::xxh3_64;

use crate::Session;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// A row that is past a limit.
    Read,
    /// A message that cannot be decoded.
    Message,
    /// A write that the legacy database refused.
    Write,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Message => "message",
            Self::Write => "write",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Parked {
    pub source: String,
    pub stage: Stage,
    /// Empty for a message.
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

impl Session {
    /// Discarded ones too.
    pub async fn refused_writes(&mut self, source: &str) -> Result<RefusedWrites> {
        let sql = "SELECT key, raw, discarded FROM onefold_parked WHERE source = $1 AND stage = $2";
        let write = |row: &Row| {
            let hash = row.get::<Option<i64>>(2)?.unwrap_or(xxh3_64(row.get(1)?).cast_signed());
            Ok((row.get(0)?, hash))
        };
        let rows = self.db.rows(sql, &[source.into(), Stage::Write.name().into()]).await?;
        rows.iter().map(write).collect::<Result<_>>().map(RefusedWrites)
    }

    /// What fails again stays parked once, with one more attempt.
    pub async fn park(&mut self, item: &Parked) -> Result<()> {
        let sql = "INSERT INTO onefold_parked AS p (source, stage, digest, key, reason, remedy, raw, first_at, last_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8) ON CONFLICT (source, stage, digest) DO UPDATE \
                   SET reason = $5, remedy = $6, raw = CASE WHEN p.discarded = $9 THEN p.raw ELSE $7 END, \
                   last_at = $8, attempts = p.attempts + 1, \
                   discarded = CASE WHEN p.discarded = $9 THEN p.discarded END RETURNING id, attempts";
        let identity = if item.stage == Stage::Message { &item.raw[..] } else { item.key.as_bytes() };
        // PostgreSQL's text cannot hold NUL.
        let [source, reason, remedy] =
            [&item.source, &item.reason, &item.remedy].map(|text| text.replace('\0', " "));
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
        ];
        let row = self.db.one(sql, &params).await?;
        if row.get::<i64>(1)? == 1 {
            tracing::warn!(id = row.get::<i64>(0)?, stage = item.stage.name(), "parked an item");
        }
        Ok(())
    }

    /// Oldest first.
    pub async fn parked(&mut self) -> Result<Vec<ParkedItem>> {
        let sql = "SELECT id, source, stage, key, reason, remedy, attempts, first_at, last_at \
                   FROM onefold_parked WHERE discarded IS NULL ORDER BY id";
        let item = |row: &Row| {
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
        };
        self.db.rows(sql, &[]).await?.iter().map(item).collect()
    }

    pub async fn parked_bytes(&mut self, id: i64) -> Result<Vec<u8>> {
        self.db.one("SELECT raw FROM onefold_parked WHERE id = $1", &[id.into()]).await?.get(0)
    }

    /// Removes an item, unless it has failed again since it was listed. Gives whether it is gone.
    pub async fn unpark(&mut self, item: &ParkedItem) -> Result<bool> {
        let sql = "DELETE FROM onefold_parked WHERE id = $1 AND attempts = $2";
        self.db.execute(sql, &[item.id.into(), item.attempts.into()]).await?;
        Ok(self.db.first("SELECT 1 FROM onefold_parked WHERE id = $1", &[item.id.into()]).await?.is_none())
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
        let sql = "UPDATE onefold_parked SET discarded = $2, raw = $3 WHERE id = $1";
        self.db.execute(sql, &[item.id.into(), hash.into(), Param::Bytes(&[])]).await.map(drop)
    }

    /// By source name.
    pub async fn parked_counts(&mut self) -> Result<BTreeMap<String, i64>> {
        let rows = self
            .db
            .rows("SELECT source, count(*) FROM onefold_parked WHERE discarded IS NULL GROUP BY source", &[])
            .await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }
}

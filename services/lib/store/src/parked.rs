//! What could not be applied, kept as raw bytes with its reason.

use std::collections::BTreeMap;

use onefold_model::Result;
use onefold_sql::Param;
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

impl Session {
    /// What fails again stays parked once, with one more attempt.
    pub async fn park(&mut self, item: &Parked) -> Result<()> {
        let sql = "INSERT INTO onefold_parked AS p (source, stage, digest, key, reason, remedy, raw, first_at, last_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8) ON CONFLICT (source, stage, digest) DO UPDATE \
                   SET reason = $5, remedy = $6, raw = $7, last_at = $8, attempts = p.attempts + 1 RETURNING id, attempts";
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
        ];
        let row = self.db.one(sql, &params).await?;
        if row.get::<i64>(1)? == 1 {
            tracing::warn!(id = row.get::<i64>(0)?, stage = item.stage.name(), "parked an item");
        }
        Ok(())
    }

    /// By source name.
    pub async fn parked_counts(&mut self) -> Result<BTreeMap<String, i64>> {
        let rows = self.db.rows("SELECT source, count(*) FROM onefold_parked GROUP BY source", &[]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }
}

//! What has been written into legacy rows, and what it replaced.

use onefold_model::{GoldenId, Result};
use onefold_proto::CellWrite;
use serde::{Deserialize, Serialize};

use super::layout::table;
use super::load::parse_stored;
use crate::Session;

/// One column of one row. Each text is the column's own, with no `nulls` applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WrittenCell {
    pub field: String,
    /// What the source's applications last put there.
    pub original: Option<String>,
    /// What was last read.
    pub current: Option<String>,
    /// What has been sent since, oldest first.
    pub sent: Vec<Option<String>>,
    /// A golden value that an edit has rejected, and that is therefore not written.
    pub rejected: Option<String>,
}

impl WrittenCell {
    /// What the column will hold once all that was sent is written.
    pub fn due(&self) -> &Option<String> {
        self.sent.last().unwrap_or(&self.current)
    }

    /// Whether the column holds, or may yet hold, a value that Onefold has put there.
    pub fn is_written(&self) -> bool {
        self.current != self.original || !self.sent.is_empty()
    }

    /// It replaces only what was last read, or what has been sent since.
    pub fn write(&self, value: Option<String>) -> CellWrite {
        let known = || self.sent.iter().chain([&self.current]);
        let (expected, expects_null) = (known().flatten().cloned().collect(), known().any(Option::is_none));
        CellWrite { field: self.field.clone(), value, expected, expects_null }
    }
}

/// What a row was when it was last read. It may only have left the source's `where`, and still hold written values.
#[derive(Debug, Clone, Copy)]
pub struct Departure {
    pub id: GoldenId,
    pub hash: i64,
}

impl Departure {
    /// A key may be reused, so a row is the one that left only if it holds the same id, or the same values.
    pub fn is_of(self, held: GoldenId, hash: i64) -> bool {
        held == self.id || hash == self.hash
    }
}

/// A party for which a source gets no new row, since it has been sent one or has deleted its own. Until the
/// new row is read, these are its fields and values.
pub type Offer = Vec<(String, String)>;

impl Session {
    /// Each source, key and its cells.
    pub async fn each_written(
        &mut self,
        entity: &str,
        mut take: impl FnMut(&str, &str, Vec<WrittenCell>, Option<Departure>),
    ) -> Result<()> {
        let sql = format!("SELECT source, key, cells, left_id, left_hash FROM {}", table(entity, "journal"));
        self.each(&sql, &[], |row| {
            let left = row.get::<Option<i64>>(3)?.zip(row.get::<Option<i64>>(4)?);
            let departure = left.map(|(id, hash)| Departure { id, hash });
            take(row.get(0)?, row.get(1)?, parse_stored(row.get(2)?)?, departure);
            Ok(())
        })
        .await
    }

    /// By the ids that they left.
    pub async fn forget_departures(&mut self, entity: &str, ids: &[GoldenId]) -> Result<()> {
        self.db.settle().await?;
        self.delete_ids(&table(entity, "journal"), "left_id", ids).await
    }

    pub async fn each_offer(
        &mut self,
        entity: &str,
        mut take: impl FnMut(GoldenId, &str, Offer),
    ) -> Result<()> {
        self.each(&format!("SELECT id, source, cells FROM {}", table(entity, "offers")), &[], |row| {
            take(
                row.get(0)?,
                row.get(1)?,
                row.get::<Option<&str>>(2)?.map(parse_stored).transpose()?.unwrap_or_default(),
            );
            Ok(())
        })
        .await
    }
}

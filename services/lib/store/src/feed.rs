//! The change feed: which ids each commit touched. An entity has one writer, so positions count from 1
//! with no gaps, and become visible in order.

use onefold_model::{Fault, GoldenId, Micros, Result};
use serde::{Deserialize, Serialize};

use crate::Session;

/// The most changes in one row.
const RUN: usize = 5_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum FeedChange {
    Touched(GoldenId),
    /// With the id that it leads to, if any.
    Retired(GoldenId, Option<GoldenId>),
    Erased {
        erased: GoldenId,
    },
}

impl FeedChange {
    pub fn id(self) -> GoldenId {
        let (Self::Touched(id) | Self::Retired(id, _) | Self::Erased { erased: id }) = self;
        id
    }
}

#[derive(Debug, Clone, Copy)]
pub struct FeedEntry {
    pub position: i64,
    pub at: Micros,
    pub change: FeedChange,
}

const END: &str =
    "coalesce((SELECT position FROM onefold_feed WHERE entity = $1 ORDER BY position DESC LIMIT 1), 0)";

impl Session {
    pub(crate) async fn extend_feed(
        &mut self,
        entity: &str,
        at: Micros,
        changes: &[FeedChange],
    ) -> Result<()> {
        let sql = format!("INSERT INTO onefold_feed VALUES ($1, {END} + $3, $2, $3, $4)");
        for run in changes.chunks(RUN) {
            let json = serde_json::to_string(run).map_err(Fault::setup)?;
            self.db
                .defer(&sql, &[entity.into(), at.into(), (run.len() as i64).into(), (&json).into()])
                .await?;
            if run.len() == RUN {
                // The next run must see where this one ends.
                self.db.settle().await?;
            }
        }
        Ok(())
    }

    /// The last change's position.
    pub async fn feed_end(&mut self, entity: &str) -> Result<i64> {
        self.db.one(&format!("SELECT {END}"), &[entity.into()]).await?.get(0)
    }

    pub async fn feed(&mut self, entity: &str, after: i64, limit: usize) -> Result<Vec<FeedEntry>> {
        let sql = "SELECT position - items, at, changes FROM onefold_feed \
                   WHERE entity = $1 AND position > $2 AND position < $3 AND position - items < $4 ORDER BY position";
        let [last, bound] = [limit, limit + RUN].map(|count| after.saturating_add(count as i64));
        let mut entries = Vec::new();
        for row in self.db.rows(sql, &[entity.into(), after.into(), bound.into(), last.into()]).await? {
            let (start, at): (i64, Micros) = (row.get(0)?, row.get(1)?);
            let changes: Vec<FeedChange> = serde_json::from_str(row.get(2)?).map_err(Fault::setup)?;
            let run = (start + 1..).zip(changes).map(|(position, change)| FeedEntry { position, at, change });
            entries.extend(run.filter(|entry| entry.position > after && entry.position <= last));
        }
        Ok(entries)
    }

    /// How many changes were committed in each `step` after `since`, by the step's number.
    pub async fn feed_rate(&mut self, entity: &str, since: Micros, step: Micros) -> Result<Vec<(i64, i64)>> {
        let sql = "SELECT (at - $2) / $3, CAST(sum(items) AS BIGINT) FROM (SELECT at, items FROM onefold_feed \
                   WHERE entity = $1 ORDER BY position DESC LIMIT 30000) AS latest WHERE at >= $2 GROUP BY 1";
        let rows = self.db.rows(sql, &[entity.into(), since.into(), step.into()]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }
}

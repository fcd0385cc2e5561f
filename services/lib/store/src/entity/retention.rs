//! Deletes old history.

use onefold_model::{GoldenId, Micros, Result, time_text};

use super::layout::table;
use crate::Session;

/// Keeps each statement short, since on SQLite it holds up the transformer.
const IDS_AT_ONCE: GoldenId = 20_000;

impl Session {
    /// Deletes the versions that were replaced before this time, and counts them.
    pub async fn expire_history(&mut self, entity: &str, before: Micros) -> Result<u64> {
        let (past, time, before) = (table(entity, "past"), self.time(3), time_text(before));
        let next = format!("SELECT min(id) FROM {past} WHERE id >= $1");
        let delete = format!("DELETE FROM {past} WHERE id >= $1 AND id < $2 AND valid_to < {time}");
        let (mut end, mut count): (GoldenId, u64) = (0, 0);
        while let Some(start) = self.db.one(&next, &[end.into()]).await?.get::<Option<GoldenId>>(0)? {
            end = start + IDS_AT_ONCE;
            count += self.db.execute(&delete, &[start.into(), end.into(), (&before).into()]).await?;
        }
        Ok(count)
    }
}

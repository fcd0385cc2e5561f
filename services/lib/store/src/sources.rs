//! How far each source has come: its epoch, its last committed batch, and the position that reached.

use std::collections::BTreeMap;

use onefold_model::{Result, Source};
use onefold_sql::Row;

use crate::{Lease, Session};

const COLUMNS: &str = "name, epoch, sequence, position, loaded, records";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Progress {
    pub epoch: i64,
    pub sequence: i64,
    /// Empty before the first batch.
    pub position: String,
    /// Whether the first load has ended.
    pub loaded: bool,
    pub records: i64,
}

impl Progress {
    /// With its epoch ended, so that the agent starts again from the position.
    pub fn disowned(&self) -> Self {
        Self { epoch: self.epoch + 1, sequence: 0, ..self.clone() }
    }
}

fn read(row: &Row) -> Result<(String, Progress)> {
    let (epoch, sequence, position) = (row.get(1)?, row.get(2)?, row.get(3)?);
    Ok((row.get(0)?, Progress { epoch, sequence, position, loaded: row.get(4)?, records: row.get(5)? }))
}

impl Session {
    /// Disowns every batch that is not yet committed, and gives the point to go on from. Epochs
    /// follow the clock, so that what a queue holds from an earlier store never passes for current.
    pub async fn begin_epoch<O>(&mut self, source: &Source<O>, lease: &Lease) -> Result<Progress> {
        let sql = format!(
            "INSERT INTO onefold_sources AS s (entity, name, epoch) VALUES ($1, $2, $3) \
             ON CONFLICT (entity, name) DO UPDATE \
             SET sequence = 0, epoch = CASE WHEN s.epoch < $3 THEN $3 ELSE s.epoch + 1 END RETURNING {COLUMNS}"
        );
        self.begin().await?;
        if self.db.is_postgres() {
            // An agent that froze with its row locked would hold up the transformer, and so every source.
            self.db.run("SET LOCAL idle_in_transaction_session_timeout = '5s'").await?;
        }
        let params = [(&source.entity).into(), (&source.name).into(), onefold_runtime::now().into()];
        let row = self.db.one(&sql, &params).await?;
        self.commit(lease).await?;
        Ok(read(&row)?.1)
    }

    /// By source name.
    pub async fn progress(&mut self, entity: &str) -> Result<BTreeMap<String, Progress>> {
        self.select_progress(entity, "").await
    }

    pub async fn progress_of<O>(&mut self, source: &Source<O>) -> Result<Progress> {
        Ok(self.progress(&source.entity).await?.remove(&source.name).unwrap_or_default())
    }

    /// As `progress`, and no agent can begin an epoch until the transaction ends.
    pub async fn lock_progress(&mut self, entity: &str) -> Result<BTreeMap<String, Progress>> {
        self.select_progress(entity, if self.db.is_postgres() { "FOR UPDATE" } else { "" }).await
    }

    async fn select_progress(&mut self, entity: &str, lock: &str) -> Result<BTreeMap<String, Progress>> {
        let sql = format!("SELECT {COLUMNS} FROM onefold_sources WHERE entity = $1 {lock}");
        self.db.rows(&sql, &[entity.into()]).await?.iter().map(read).collect()
    }

    /// Has the source's next agent read it as if for the first time, so that nothing counts as a fresh edit.
    pub async fn forget_position(&mut self, entity: &str, source: &str) -> Result<()> {
        let sql = "UPDATE onefold_sources SET position = '', epoch = epoch + 1, sequence = 0 WHERE entity = $1 AND name = $2";
        self.db.execute(sql, &[entity.into(), source.into()]).await.map(drop)
    }

    pub async fn save_progress(&mut self, entity: &str, source: &str, progress: &Progress) -> Result<()> {
        let Progress { epoch, sequence, ref position, loaded, records } = *progress;
        let sql = "UPDATE onefold_sources SET epoch = $3, sequence = $4, position = $5, loaded = $6, records = $7 \
                   WHERE entity = $1 AND name = $2";
        let params = [
            entity.into(),
            source.into(),
            epoch.into(),
            sequence.into(),
            position.into(),
            loaded.into(),
            records.into(),
        ];
        self.db.defer(sql, &params).await
    }
}

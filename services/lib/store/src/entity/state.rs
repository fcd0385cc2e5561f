//! An entity's own row: what its stored records were resolved with.

use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use onefold_model::{Fault, GoldenId, Result};
use onefold_sql::Param;

use crate::Session;

#[derive(Debug, Clone, PartialEq)]
pub struct EntityState {
    /// The names of the values in each stored record and ghost.
    pub fields: Vec<String>,
    /// A hash of the config that the golden records follow.
    pub settings: i64,
    /// `None` until the first load is resolved.
    pub model: Option<String>,
    pub next_id: GoldenId,
}

impl Session {
    pub async fn entity_state(&mut self, entity: &str) -> Result<Option<EntityState>> {
        let sql = "SELECT fields, settings, model, next_id FROM onefold_entities WHERE name = $1";
        let Some(row) = self.db.first(sql, &[entity.into()]).await? else { return Ok(None) };
        let fields = serde_json::from_str(row.get(0)?).map_err(Fault::setup)?;
        Ok(Some(EntityState { fields, settings: row.get(1)?, model: row.get(2)?, next_id: row.get(3)? }))
    }

    pub async fn save_entity_state(&mut self, entity: &str, state: &EntityState) -> Result<()> {
        let sql = "INSERT INTO onefold_entities (name, fields, settings, model, next_id) VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (name) DO UPDATE SET fields = $2, settings = $3, model = $4, next_id = $5";
        let fields = serde_json::to_string(&state.fields).map_err(Fault::setup)?;
        let model = Param::Text(state.model.as_deref());
        self.db
            .execute(
                sql,
                &[entity.into(), (&fields).into(), state.settings.into(), model, state.next_id.into()],
            )
            .await?;
        Ok(())
    }

    pub async fn save_counts(&mut self, entity: &str, next_id: GoldenId, goldens: i64) -> Result<()> {
        let sql = "UPDATE onefold_entities SET next_id = $2, goldens = $3 WHERE name = $1";
        self.db.defer(sql, &[entity.into(), next_id.into(), goldens.into()]).await
    }

    /// Notes which copy of the store this is, and gives whether it was another the last time: it has been
    /// restored, has failed over, or has moved. A disk's snapshot does not show.
    pub async fn is_a_new_copy(&mut self, entity: &str) -> Result<bool> {
        let now: String = if self.db.is_postgres() {
            let sql = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8) || ':' || oid || ':' || \
                       'onefold_entities'::regclass::oid || ':' || (pg_control_system()).system_identifier \
                       FROM pg_database WHERE datname = current_database()";
            self.db.one(sql, &[]).await?.get(0)?
        } else {
            let row = self.db.one("SELECT file FROM pragma_database_list WHERE name = 'main'", &[]).await?;
            let file = std::fs::metadata(row.get::<&str>(0)?).map_err(Fault::outage)?;
            let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            format!("{}:{}", file.ino(), born.unwrap_or_default().as_nanos())
        };
        let sql = "SELECT incarnation FROM onefold_entities WHERE name = $1";
        let before: Option<String> = self.db.one(sql, &[entity.into()]).await?.get(0)?;
        let sql = "UPDATE onefold_entities SET incarnation = $2 WHERE name = $1";
        self.db.execute(sql, &[entity.into(), (&now).into()]).await?;
        Ok(before.is_some_and(|before| before != now))
    }

    /// The number of golden records, or `None` until the first load is resolved.
    pub async fn golden_count(&mut self, entity: &str) -> Result<Option<i64>> {
        let sql = "SELECT goldens FROM onefold_entities WHERE name = $1 AND model IS NOT NULL";
        self.db.first(sql, &[entity.into()]).await?.map(|row| row.get(0)).transpose()
    }
}

//! An entity's own row: what its stored records were resolved with.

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
        self.db.execute(sql, &[entity.into(), next_id.into(), goldens.into()]).await.map(drop)
    }

    /// The number of golden records, or `None` until the first load is resolved.
    pub async fn golden_count(&mut self, entity: &str) -> Result<Option<i64>> {
        let sql = "SELECT goldens FROM onefold_entities WHERE name = $1 AND model IS NOT NULL";
        self.db.first(sql, &[entity.into()]).await?.map(|row| row.get(0)).transpose()
    }
}

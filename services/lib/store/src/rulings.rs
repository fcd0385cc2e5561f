//! The decisions that stand, and their anchors. Each is a JSON body that only the transformer reads.

use onefold_model::Result;

use crate::Session;

#[derive(Debug, Clone, Copy)]
pub enum RulingPart {
    Rulings,
    Anchors,
}

impl RulingPart {
    fn table(self) -> &'static str {
        match self {
            Self::Rulings => "onefold_rulings",
            Self::Anchors => "onefold_anchors",
        }
    }
}

impl Session {
    /// Each one's number and body, in order.
    pub async fn ruling_parts(&mut self, entity: &str, part: RulingPart) -> Result<Vec<(i64, String)>> {
        let sql = format!("SELECT number, body FROM {} WHERE entity = $1 ORDER BY number", part.table());
        self.db.rows(&sql, &[entity.into()]).await?.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }

    /// With no body, it is deleted.
    pub async fn save_ruling_part(
        &mut self,
        (entity, part): (&str, RulingPart),
        number: i64,
        body: Option<String>,
    ) -> Result<()> {
        let (table, mut params) = (part.table(), vec![entity.into(), number.into()]);
        let sql = match &body {
            None => format!("DELETE FROM {table} WHERE entity = $1 AND number = $2"),
            Some(body) => {
                params.push(body.into());
                format!(
                    "INSERT INTO {table} VALUES ($1, $2, $3) ON CONFLICT (entity, number) DO UPDATE SET body = $3"
                )
            }
        };
        self.db.execute(&sql, &params).await.map(drop)
    }
}

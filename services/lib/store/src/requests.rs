//! Operators' requests to the running services. A request is deleted by the commit that meets it.

use onefold_model::Result;
use onefold_sql::Param;

use crate::Session;

const TRAIN: &str = "train";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestKind {
    /// Publish everything that the source has committed so far.
    CatchUp,
    Sweep,
}

impl RequestKind {
    fn name(self) -> &'static str {
        match self {
            Self::CatchUp => "catch_up",
            Self::Sweep => "sweep",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    pub id: i64,
    pub source: String,
    pub kind: RequestKind,
}

impl Session {
    pub async fn ask(&mut self, source: &str, kind: RequestKind) -> Result<i64> {
        self.add_request(source, kind.name()).await
    }

    async fn add_request(&mut self, target: &str, kind: &str) -> Result<i64> {
        let sql = "INSERT INTO onefold_requests (source, kind) VALUES ($1, $2) RETURNING id";
        self.db.one(sql, &[target.into(), kind.into()]).await?.get(0)
    }

    /// The requests to agents that are still open, oldest first.
    pub async fn requests(&mut self) -> Result<Vec<Request>> {
        let sql =
            format!("SELECT id, source, kind FROM onefold_requests WHERE kind <> '{TRAIN}' ORDER BY id");
        let request = |row: &onefold_sql::Row| {
            let is_sweep = row.get::<&str>(2)? == RequestKind::Sweep.name();
            let kind = if is_sweep { RequestKind::Sweep } else { RequestKind::CatchUp };
            Ok(Request { id: row.get(0)?, source: row.get(1)?, kind })
        };
        self.db.rows(&sql, &[]).await?.iter().map(request).collect()
    }

    pub async fn ask_to_train(&mut self, entity: &str) -> Result<i64> {
        self.add_request(entity, TRAIN).await
    }

    /// The ids of the open requests to train an entity's model.
    pub async fn training_requests(&mut self, entity: &str) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM onefold_requests WHERE source = $1 AND kind = $2";
        self.db.rows(sql, &[entity.into(), TRAIN.into()]).await?.iter().map(|row| row.get(0)).collect()
    }

    pub async fn close_requests(&mut self, ids: &[i64]) -> Result<()> {
        if !ids.is_empty() {
            let sql = format!("DELETE FROM onefold_requests WHERE id {}", self.db.among(1));
            self.db.execute(&sql, &[Param::Ints(ids)]).await?;
        }
        Ok(())
    }
}

//! Operators' requests to the running agents. A request is deleted with the batch that answers it.

use onefold_model::Result;
use onefold_sql::Param;

use crate::Session;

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
        let sql = "INSERT INTO onefold_requests (source, kind) VALUES ($1, $2) RETURNING id";
        self.db.one(sql, &[source.into(), kind.name().into()]).await?.get(0)
    }

    /// The requests that are still open, oldest first.
    pub async fn requests(&mut self) -> Result<Vec<Request>> {
        let rows = self.db.rows("SELECT id, source, kind FROM onefold_requests ORDER BY id", &[]).await?;
        let request = |row: &onefold_sql::Row| {
            let is_sweep = row.get::<&str>(2)? == RequestKind::Sweep.name();
            let kind = if is_sweep { RequestKind::Sweep } else { RequestKind::CatchUp };
            Ok(Request { id: row.get(0)?, source: row.get(1)?, kind })
        };
        rows.iter().map(request).collect()
    }

    pub async fn close_requests(&mut self, ids: &[i64]) -> Result<()> {
        if !ids.is_empty() {
            let sql = format!("DELETE FROM onefold_requests WHERE id {}", self.db.among(1));
            self.db.execute(&sql, &[Param::Ints(ids)]).await?;
        }
        Ok(())
    }
}

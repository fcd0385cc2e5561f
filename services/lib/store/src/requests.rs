//! Operators' requests to the running services. A request is deleted by the commit that meets it.

use onefold_model::{GoldenId, Result};
use onefold_sql::Param;

use crate::Session;

onefold_model::named! {
/// What an agent is asked for.
    RequestKind, "request" {
        /// Publish what the detector can see, and start no sweep for the rest.
        Flush = "flush",
        /// Publish everything that the source has committed so far.
        CatchUp = "catch_up",
        Sweep = "sweep",
        /// Read some rows that the subscriber has written, which the detector may not see.
        Reread = "reread",
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    pub id: i64,
    pub source: String,
    pub kind: RequestKind,
}

/// What a transformer is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Train,
    /// Load the records anew, and rewrite whatever does not follow from them.
    Mend,
    Erase(GoldenId),
    /// Read an erased party's rows again.
    Lift(GoldenId),
    /// Apply a parked message, or send a parked value again.
    Replay(i64),
}

impl Order {
    fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Mend => "mend",
            Self::Erase(_) => "erase",
            Self::Lift(_) => "lift",
            Self::Replay(_) => "replay",
        }
    }
}

impl Session {
    pub async fn ask(&mut self, source: &str, kind: RequestKind) -> Result<i64> {
        self.add_request(source, kind.name(), 0).await
    }

    pub async fn ask_to_reread(&mut self, source: &str, keys: &[String]) -> Result<()> {
        let sql = "INSERT INTO onefold_requests (source, kind, keys) VALUES ($1, $2, $3)";
        let keys = serde_json::json!(keys).to_string();
        self.db
            .execute(sql, &[source.into(), RequestKind::Reread.name().into(), (&keys).into()])
            .await
            .map(drop)
    }

    pub async fn keys_to_reread(&mut self, request: i64) -> Result<Vec<String>> {
        let sql = "SELECT keys FROM onefold_requests WHERE id = $1 AND keys IS NOT NULL";
        let Some(row) = self.db.first(sql, &[request.into()]).await? else { return Ok(Vec::new()) };
        Ok(serde_json::from_str(row.get(0)?).unwrap_or_default())
    }

    /// A sweep does the same, and names no key.
    pub(crate) async fn replace_rereads(&mut self, source: &str) -> Result<()> {
        let sql = "DELETE FROM onefold_requests WHERE source = $1 AND keys IS NOT NULL";
        if self.db.execute(sql, &[source.into()]).await? > 0 {
            self.ask(source, RequestKind::Sweep).await?;
        }
        Ok(())
    }

    pub async fn order(&mut self, entity: &str, order: Order) -> Result<i64> {
        let subject = match order {
            Order::Train | Order::Mend => 0,
            Order::Erase(subject) | Order::Lift(subject) | Order::Replay(subject) => subject,
        };
        self.add_request(entity, order.name(), subject).await
    }

    async fn add_request(&mut self, target: &str, kind: &str, subject: i64) -> Result<i64> {
        let sql = "INSERT INTO onefold_requests (source, kind, subject) VALUES ($1, $2, $3) RETURNING id";
        self.db.one(sql, &[target.into(), kind.into(), subject.into()]).await?.get(0)
    }

    /// The requests to agents that are still open, oldest first.
    pub async fn requests(&mut self) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for row in self.db.rows("SELECT id, source, kind FROM onefold_requests ORDER BY id", &[]).await? {
            let (id, source, name): (_, _, &str) = (row.get(0)?, row.get(1)?, row.get(2)?);
            let kind = name.parse().ok();
            requests.extend(kind.map(|kind| Request { id, source, kind }));
        }
        Ok(requests)
    }

    /// The open orders to an entity's transformer, oldest first, each with its request's id.
    pub async fn orders(&mut self, entity: &str) -> Result<Vec<(i64, Order)>> {
        let sql = "SELECT id, kind, subject FROM onefold_requests WHERE source = $1 ORDER BY id";
        let mut orders = Vec::new();
        for row in self.db.rows(sql, &[entity.into()]).await? {
            let (id, name, subject): (i64, &str, i64) = (row.get(0)?, row.get(1)?, row.get(2)?);
            let known = [
                Order::Train,
                Order::Mend,
                Order::Erase(subject),
                Order::Lift(subject),
                Order::Replay(subject),
            ];
            orders.extend(known.into_iter().find(|order| order.name() == name).map(|order| (id, order)));
        }
        Ok(orders)
    }

    pub async fn close_requests(&mut self, ids: &[i64]) -> Result<()> {
        if !ids.is_empty() {
            let sql = format!("DELETE FROM onefold_requests WHERE id {}", self.db.among(1));
            self.db.execute(&sql, &[Param::Ints(ids)]).await?;
        }
        Ok(())
    }
}

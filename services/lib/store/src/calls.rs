//! Calls to a transformer that go through the store, and so work with either bus.

use onefold_model::{Micros, Result};
use onefold_runtime::now;
use onefold_sql::Param;

use crate::Session;

/// After this long, a call's sender is taken to be gone. The call is not carried out, nor its reply kept.
const LIFETIME: Micros = 5 * 60 * 1_000_000;

pub enum CallState {
    Waiting,
    Answered(Vec<u8>),
    Gone,
}

impl Session {
    pub async fn leave_call(&mut self, entity: &str, request: &[u8]) -> Result<i64> {
        let sql = "INSERT INTO onefold_calls (entity, created_at, request) VALUES ($1, $2, $3) RETURNING id";
        self.db.one(sql, &[entity.into(), now().into(), Param::Bytes(request)]).await?.get(0)
    }

    /// Each waiting call's id and request, oldest first.
    pub async fn waiting_calls(&mut self, entity: &str) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = "SELECT id, created_at, CASE WHEN reply IS NULL THEN request END FROM onefold_calls \
                   WHERE entity = $1 ORDER BY id";
        let mut waiting = Vec::new();
        for row in self.db.rows(sql, &[entity.into()]).await? {
            let (id, created_at, request): (i64, Micros, Option<Vec<u8>>) =
                (row.get(0)?, row.get(1)?, row.get(2)?);
            if now() - created_at > LIFETIME {
                self.end_call(id).await?;
            } else {
                waiting.extend(request.map(|request| (id, request)));
            }
        }
        Ok(waiting)
    }

    pub async fn answer_call(&mut self, id: i64, reply: &[u8]) -> Result<()> {
        let sql = "UPDATE onefold_calls SET reply = $2 WHERE id = $1";
        self.db.execute(sql, &[id.into(), Param::Bytes(reply)]).await.map(drop)
    }

    pub async fn call_state(&mut self, id: i64) -> Result<CallState> {
        Ok(match self.db.first("SELECT reply FROM onefold_calls WHERE id = $1", &[id.into()]).await? {
            Some(row) => row.get::<Option<Vec<u8>>>(0)?.map_or(CallState::Waiting, CallState::Answered),
            None => CallState::Gone,
        })
    }

    pub async fn end_call(&mut self, id: i64) -> Result<()> {
        self.db.execute("DELETE FROM onefold_calls WHERE id = $1", &[id.into()]).await.map(drop)
    }

    /// Any of them may describe a party that is being erased.
    pub async fn end_calls(&mut self, entity: &str) -> Result<()> {
        self.db.execute("DELETE FROM onefold_calls WHERE entity = $1", &[entity.into()]).await.map(drop)
    }
}

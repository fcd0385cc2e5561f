//! API tokens and console sessions, known by their hashes.

use onefold_model::{Micros, Result};
use onefold_runtime::now;
use onefold_sql::{Param, Row};

use crate::Session;

const COLUMNS: &str = "t.id, t.name, t.role, t.created_at, t.ends_at";

#[derive(Debug, Clone)]
pub struct Token {
    pub id: i64,
    pub name: String,
    pub role: String,
    pub created_at: Micros,
    /// When it expires, or was revoked. `Micros::MAX` for never.
    pub ends_at: Micros,
}

fn token(row: &Row) -> Result<Token> {
    let (created_at, ends_at) = (row.get(3)?, row.get(4)?);
    Ok(Token { id: row.get(0)?, name: row.get(1)?, role: row.get(2)?, created_at, ends_at })
}

impl Session {
    pub async fn add_token(&mut self, hash: &[u8], name: &str, role: &str, ends_at: Micros) -> Result<i64> {
        let sql = "INSERT INTO onefold_tokens (hash, name, role, created_at, ends_at) \
                   VALUES ($1, $2, $3, $4, $5) RETURNING id";
        let params = [Param::Bytes(hash), name.into(), role.into(), now().into(), ends_at.into()];
        self.db.one(sql, &params).await?.get(0)
    }

    /// Ended ones too, since the audit trail names them.
    pub async fn tokens(&mut self) -> Result<Vec<Token>> {
        let sql = format!("SELECT {COLUMNS} FROM onefold_tokens t ORDER BY id");
        self.db.rows(&sql, &[]).await?.iter().map(token).collect()
    }

    /// Gives whether there is such a token.
    pub async fn revoke_token(&mut self, id: i64) -> Result<bool> {
        // Time 0 is past by every host's clock.
        let sql = "UPDATE onefold_tokens SET ends_at = 0 WHERE id = $1";
        Ok(self.db.execute(sql, &[id.into()]).await? > 0)
    }

    pub async fn live_token(&mut self, hash: &[u8]) -> Result<Option<Token>> {
        let sql = format!("SELECT {COLUMNS} FROM onefold_tokens t WHERE hash = $1 AND ends_at > $2");
        self.db.first(&sql, &[Param::Bytes(hash), now().into()]).await?.as_ref().map(token).transpose()
    }

    pub async fn sign_in(&mut self, hash: &[u8], token: i64, until: Micros) -> Result<()> {
        self.db.execute("DELETE FROM onefold_sessions WHERE ends_at < $1", &[now().into()]).await?;
        let sql = "INSERT INTO onefold_sessions (hash, token, ends_at) VALUES ($1, $2, $3)";
        self.db.execute(sql, &[Param::Bytes(hash), token.into(), until.into()]).await.map(drop)
    }

    pub async fn sign_out(&mut self, hash: &[u8]) -> Result<()> {
        self.db.execute("DELETE FROM onefold_sessions WHERE hash = $1", &[Param::Bytes(hash)]).await.map(drop)
    }

    /// The token that a session signed in with, while both last.
    pub async fn signed_in(&mut self, hash: &[u8]) -> Result<Option<Token>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM onefold_sessions s JOIN onefold_tokens t ON t.id = s.token \
             WHERE s.hash = $1 AND s.ends_at > $2 AND t.ends_at > $2"
        );
        self.db.first(&sql, &[Param::Bytes(hash), now().into()]).await?.as_ref().map(token).transpose()
    }
}

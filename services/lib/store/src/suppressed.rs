//! The rows of erased parties. A key may itself be personal, so only its digest is kept.

use std::collections::HashSet;

use onefold_model::{GoldenId, Result};
use onefold_sql::Param;
use sha2::{Digest, Sha256};

use crate::Session;

pub fn key_digest(source: &str, key: &str) -> String {
    let hash = Sha256::new().chain_update(source).chain_update([0]).chain_update(key).finalize();
    format!("{:032x}", hash.iter().take(16).fold(0_u128, |number, &byte| number << 8 | u128::from(byte)))
}

#[derive(Default)]
pub struct Suppressed {
    digests: HashSet<String>,
    sighted: HashSet<String>,
}

impl Suppressed {
    /// The key's digest, if it is suppressed.
    pub fn find(&self, source: &str, key: &str) -> Option<String> {
        let digest = (!self.digests.is_empty()).then(|| key_digest(source, key));
        digest.filter(|digest| self.digests.contains(digest))
    }

    /// Notes that the source holds this key, and gives whether it is suppressed.
    pub fn sight(&mut self, source: &str, key: &str) -> bool {
        self.find(source, key).map(|digest| self.sighted.insert(digest)).is_some()
    }

    pub fn sighted(&self) -> usize {
        self.sighted.len()
    }

    pub fn unsighted(&self) -> Vec<String> {
        self.digests.difference(&self.sighted).cloned().collect()
    }

    pub fn insert(&mut self, source: &str, key: &str) {
        self.digests.insert(key_digest(source, key));
    }

    pub fn remove(&mut self, digest: &str) {
        self.digests.remove(digest);
    }
}

impl Session {
    /// One source's, or all of an entity's.
    pub async fn suppressed(&mut self, entity: &str, only: Option<&str>) -> Result<Suppressed> {
        let sql = "SELECT digest FROM onefold_suppressed WHERE entity = $1 AND source = coalesce($2, source)";
        let rows = self.db.rows(sql, &[entity.into(), Param::Text(only)]).await?;
        let digests = rows.iter().map(|row| row.get(0)).collect::<Result<_>>()?;
        Ok(Suppressed { digests, sighted: HashSet::new() })
    }

    /// The digests of one erased party's rows.
    pub async fn suppressed_under(&mut self, entity: &str, id: GoldenId) -> Result<Vec<String>> {
        let sql = "SELECT digest FROM onefold_suppressed WHERE entity = $1 AND id = $2";
        self.db.rows(sql, &[entity.into(), id.into()]).await?.iter().map(|row| row.get(0)).collect()
    }

    /// Also clears what else is kept under the row's key.
    pub async fn suppress(&mut self, entity: &str, source: &str, key: &str, id: GoldenId) -> Result<()> {
        let digest = key_digest(source, key);
        let sql = "INSERT INTO onefold_suppressed (digest, entity, source, id) VALUES ($1, $2, $3, $4) \
                   ON CONFLICT (digest) DO UPDATE SET entity = $2, id = $4";
        self.db.execute(sql, &[(&digest).into(), entity.into(), source.into(), id.into()]).await?;
        let sql = "UPDATE onefold_pushed SET digest = 0 WHERE source = $1 AND key = $2";
        self.db.execute(sql, &[source.into(), (&digest).into()]).await?;
        self.replace_rereads(source).await?;
        let sql = "DELETE FROM onefold_parked WHERE source = $1 AND key = $2";
        self.db.execute(sql, &[source.into(), Param::Bytes(key.as_bytes())]).await.map(drop)
    }

    pub async fn lift(&mut self, digests: &[String]) -> Result<()> {
        if !digests.is_empty() {
            let digests: Vec<&str> = digests.iter().map(String::as_str).collect();
            let sql = format!("DELETE FROM onefold_suppressed WHERE digest {}", self.db.among(1));
            self.db.execute(&sql, &[Param::Texts(&digests)]).await?;
        }
        Ok(())
    }
}

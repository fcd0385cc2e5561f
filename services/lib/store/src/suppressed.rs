//! The rows of erased parties. A key may itself be personal, so only its digest is kept.

use std::collections::{HashMap, HashSet};

use onefold_model::{GoldenId, Result};
use onefold_sql::Param;
use sha2::{Digest, Sha256};

use crate::Session;

pub fn key_digest(source: &str, key: &str) -> String {
    let hash = Sha256::new().chain_update(source).chain_update([0]).chain_update(key).finalize();
    format!("{:032x}", hash.iter().take(16).fold(0_u128, |number, &byte| number << 8 | u128::from(byte)))
}

/// Enough of a row's content hash to know the row again, and too little to work its values out from.
fn checksum(hash: i64) -> i64 {
    hash & i64::from(u32::MAX)
}

pub struct ErasedRow {
    pub source: String,
    pub key: String,
    pub id: GoldenId,
    /// Its content hash.
    pub hash: i64,
}

#[derive(Clone, Copy, PartialEq)]
struct Suppression {
    checksum: i64,
    /// The source no longer has the row. Its key is free for any other, and the row itself stays out.
    is_gone: bool,
}

impl Suppression {
    fn covers(self, hash: i64) -> bool {
        !self.is_gone || self.checksum == checksum(hash)
    }
}

#[derive(Default)]
pub struct Suppressed {
    by_digest: HashMap<String, Suppression>,
    sighted: HashSet<String>,
    /// The digests whose suppression differs from the store's.
    unsaved: HashSet<String>,
}

impl Suppressed {
    fn look_up(&self, source: &str, key: &str) -> Option<(String, Suppression)> {
        let digest = (!self.by_digest.is_empty()).then(|| key_digest(source, key))?;
        self.by_digest.get(&digest).map(|&suppression| (digest, suppression))
    }

    /// The key's digest, if the source is known to hold an erased row under it.
    pub fn find(&self, source: &str, key: &str) -> Option<String> {
        self.look_up(source, key).filter(|(_, known)| !known.is_gone).map(|(digest, _)| digest)
    }

    /// Notes that the source holds this key, and gives whether it is suppressed.
    pub fn sight(&mut self, source: &str, key: &str) -> bool {
        self.find(source, key).map(|digest| self.sighted.insert(digest)).is_some()
    }

    pub fn sighted(&self) -> usize {
        self.sighted.len()
    }

    pub fn unsighted(&self) -> Vec<String> {
        let held = self.by_digest.iter().filter(|(_, known)| !known.is_gone).map(|(digest, _)| digest);
        held.filter(|digest| !self.sighted.contains(*digest)).cloned().collect()
    }

    /// Whether a row with this key and content hash is an erased party's.
    pub fn would_keep_out(&self, source: &str, key: &str, hash: impl FnOnce() -> i64) -> bool {
        self.look_up(source, key).is_some_and(|(_, known)| known.covers(hash()))
    }

    /// The same, and takes note that the row has been read.
    pub fn keeps_out(&mut self, source: &str, key: &str, hash: impl FnOnce() -> i64) -> bool {
        let Some((digest, known)) = self.look_up(source, key) else { return false };
        let hash = hash();
        let now = known.covers(hash).then_some(Suppression { checksum: checksum(hash), is_gone: false });
        self.set(digest, now);
        now.is_some()
    }

    pub fn note_gone(&mut self, digest: String) {
        let gone = self.by_digest.get(&digest).map(|&known| Suppression { is_gone: true, ..known });
        self.set(digest, gone);
    }

    pub fn lift(&mut self, digest: String) {
        self.set(digest, None);
    }

    fn set(&mut self, digest: String, now: Option<Suppression>) {
        let before = match now {
            Some(now) => self.by_digest.insert(digest.clone(), now),
            None => self.by_digest.remove(&digest),
        };
        self.unsaved.extend((before != now).then_some(digest));
    }
}

impl Session {
    /// One source's, or all of an entity's.
    pub async fn suppressed(&mut self, entity: &str, only: Option<&str>) -> Result<Suppressed> {
        let sql = "SELECT digest, checksum, is_gone FROM onefold_suppressed \
                   WHERE entity = $1 AND source = coalesce($2, source)";
        let mut suppressed = Suppressed::default();
        for row in self.db.rows(sql, &[entity.into(), Param::Text(only)]).await? {
            let suppression = Suppression { checksum: row.get(1)?, is_gone: row.get(2)? };
            suppressed.by_digest.insert(row.get(0)?, suppression);
        }
        Ok(suppressed)
    }

    /// The digest of each of one erased party's rows, and whether its source still holds it.
    pub async fn suppressed_under(&mut self, entity: &str, id: GoldenId) -> Result<Vec<(String, bool)>> {
        let sql = "SELECT digest, NOT is_gone FROM onefold_suppressed WHERE entity = $1 AND id = $2";
        let rows = self.db.rows(sql, &[entity.into(), id.into()]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }

    /// Also clears what else is kept under the row's key.
    pub async fn suppress(
        &mut self,
        suppressed: &mut Suppressed,
        entity: &str,
        row: &ErasedRow,
    ) -> Result<()> {
        let ErasedRow { source, key, id, hash } = row;
        let (digest, checksum) = (key_digest(source, key), checksum(*hash));
        let sql = "INSERT INTO onefold_suppressed (digest, entity, source, id, checksum) \
                   VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (digest) DO UPDATE SET entity = $2, id = $4, checksum = $5, is_gone = FALSE";
        let params = [(&digest).into(), entity.into(), source.into(), (*id).into(), checksum.into()];
        self.db.execute(sql, &params).await?;
        let sql = "UPDATE onefold_pushed SET digest = 0 WHERE source = $1 AND key = $2";
        self.db.execute(sql, &[source.into(), (&digest).into()]).await?;
        suppressed.by_digest.insert(digest, Suppression { checksum, is_gone: false });
        self.replace_rereads(source).await?;
        let sql = "DELETE FROM onefold_parked WHERE source = $1 AND key = $2";
        self.db.execute(sql, &[source.into(), Param::Bytes(key.as_bytes())]).await.map(drop)
    }

    pub async fn save_suppressed(&mut self, suppressed: &mut Suppressed) -> Result<()> {
        for digest in std::mem::take(&mut suppressed.unsaved) {
            match suppressed.by_digest.get(&digest) {
                Some(&Suppression { checksum, is_gone }) => {
                    let sql = "UPDATE onefold_suppressed SET checksum = $2, is_gone = $3 WHERE digest = $1";
                    self.db.execute(sql, &[(&digest).into(), checksum.into(), is_gone.into()]).await?
                }
                None => {
                    self.db
                        .execute("DELETE FROM onefold_suppressed WHERE digest = $1", &[(&digest).into()])
                        .await?
                }
            };
        }
        Ok(())
    }
}

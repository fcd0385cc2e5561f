//! The newest version of each row that an application has pushed.

use std::collections::HashMap;

use onefold_model::Result;
use onefold_sql::Param;

use crate::{Session, key_digest};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pushed {
    pub version: i64,
    /// Tells a repeat from another message with the same version.
    pub digest: i64,
}

impl Session {
    /// Those of the keys that have been pushed before.
    pub async fn pushed(&mut self, source: &str, keys: &[&str]) -> Result<Vec<(String, Pushed)>> {
        let among = self.db.among(2);
        let sql =
            format!("SELECT key, version, digest FROM onefold_pushed WHERE source = $1 AND key {among}");
        let keys: HashMap<String, &str> = keys.iter().map(|&key| (key_digest(source, key), key)).collect();
        let digests: Vec<&str> = keys.keys().map(String::as_str).collect();
        let mut found = Vec::new();
        for row in self.db.rows(&sql, &[source.into(), Param::Texts(&digests)]).await? {
            let pushed = Pushed { version: row.get(1)?, digest: row.get(2)? };
            found.extend(keys.get(row.get::<&str>(0)?).map(|&key| (key.to_owned(), pushed)));
        }
        Ok(found)
    }

    /// No key may come twice.
    pub async fn save_pushed(&mut self, source: &str, rows: &[(&str, Pushed)]) -> Result<()> {
        let select = match self.db.is_postgres() {
            true => "SELECT $1, * FROM unnest($2::text[], $3::bigint[], $4::bigint[])",
            false => "SELECT $1, value ->> 0, value ->> 1, value ->> 2 FROM json_each($2) WHERE TRUE",
        };
        let sql = format!(
            "INSERT INTO onefold_pushed (source, key, version, digest) {select} \
             ON CONFLICT (source, key) DO UPDATE SET version = excluded.version, digest = excluded.digest"
        );
        let keys: Vec<String> = rows.iter().map(|(key, _)| key_digest(source, key)).collect();
        let rows =
            keys.iter().zip(rows).map(|(key, (_, pushed))| (key.as_str(), pushed.version, pushed.digest));
        if self.db.is_postgres() {
            let (keys, versions, digests): (Vec<_>, Vec<_>, Vec<_>) = rows.collect();
            let params = [source.into(), Param::Texts(&keys), Param::Ints(&versions), Param::Ints(&digests)];
            self.db.execute(&sql, &params).await.map(drop)
        } else {
            let json = serde_json::json!(rows.collect::<Vec<_>>()).to_string();
            self.db.execute(&sql, &[source.into(), (&json).into()]).await.map(drop)
        }
    }
}

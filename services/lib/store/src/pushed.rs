//! The newest version of each row that an application has pushed.

use onefold_model::Result;
use onefold_sql::Param;

use crate::Session;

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
        let rows = self.db.rows(&sql, &[source.into(), Param::Texts(keys)]).await?;
        rows.iter()
            .map(|row| Ok((row.get(0)?, Pushed { version: row.get(1)?, digest: row.get(2)? })))
            .collect()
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
        let rows = rows.iter().map(|&(key, pushed)| (key, pushed.version, pushed.digest));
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

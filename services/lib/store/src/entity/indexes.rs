//! On PostgreSQL, the three large tables get their indexes once the first load has filled them, which takes a
//! fraction of the time. The commit that resolves the first load builds them all.

use onefold_model::{FaultKind, Result};

use super::layout::table;
use crate::Session;

/// Each table's unique index.
const KEYS: [(&str, &str); 3] = [("records", "key, source"), ("links", "key, source"), ("golden", "id")];

#[derive(Debug, Clone, Copy)]
pub enum Filled {
    Records,
    Everything,
}

fn key_index(entity: &str, part: &str) -> String {
    table(entity, &format!("{part}_pkey"))
}

impl Session {
    /// Inside a transaction, before a record is looked up by its key.
    pub(super) async fn index_records(&mut self, entity: &str) -> Result<()> {
        if self.indexed.as_deref() != Some(entity) {
            self.build_index(entity, KEYS[0]).await?;
            self.indexed = Some(entity.to_owned());
        }
        Ok(())
    }

    /// Inside a transaction. It holds up no reader.
    pub(super) async fn index_all(&mut self, entity: &str) -> Result<()> {
        self.index_records(entity).await?;
        if self.build_index(entity, KEYS[1]).await? {
            let (index, links) = (table(entity, "links_id"), table(entity, "links"));
            self.db.run(&format!("CREATE INDEX {index} ON {links} (id)")).await?;
        }
        self.build_index(entity, KEYS[2]).await.map(drop)
    }

    /// Gives whether it was missing.
    async fn build_index(&mut self, entity: &str, (part, columns): (&str, &str)) -> Result<bool> {
        let index = key_index(entity, part);
        let is_missing = self.db.is_postgres()
            && self.db.one("SELECT to_regclass($1) IS NULL", &[(&index).into()]).await?.get(0)?;
        if is_missing {
            let create = format!("CREATE UNIQUE INDEX {index} ON {} ({columns})", table(entity, part));
            self.db.run(&format!("SET LOCAL maintenance_work_mem = '256MB'; {create}")).await?;
        }
        Ok(is_missing)
    }

    /// Makes primary keys of those indexes, for the tools that replicate a database. That needs a moment
    /// with no reader, so a busy table is left for the next call.
    pub async fn declare_keys(&mut self, entity: &str) -> Result<()> {
        let is_due = "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass($1) AND NOT indisprimary";
        for (part, _) in KEYS {
            let (index, table) = (key_index(entity, part), table(entity, part));
            if !self.db.is_postgres() || self.db.first(is_due, &[(&index).into()]).await?.is_none() {
                continue;
            }
            let sql = format!(
                "SET LOCAL lock_timeout = '20ms'; \
                 ALTER TABLE {table} ADD PRIMARY KEY USING INDEX {index}, REPLICA IDENTITY DEFAULT"
            );
            match self.db.run(&sql).await {
                Err(fault) if fault.kind != FaultKind::Busy => return Err(fault),
                _ => {}
            }
        }
        Ok(())
    }
}

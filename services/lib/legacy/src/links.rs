//! A side table that holds the back-references of sources whose own tables can take no new column.
//!
//! An entry names its row by the key's text, so one layout serves every kind of key, and several
//! sources can share the table. No application writes here, so nothing here waits for one.

use foldhash::HashMap;
use itertools::Itertools;
use onefold_model::{Database, FaultKind, GoldenId, Result, TableSource};

use crate::postgres::past_autovacuum;
use crate::server::{self, Access, Dialect, Server};
use crate::shape::{Class, Column};
use crate::{mapping, sqlserver};

/// Even of the longest keys, these make a statement of only a few megabytes.
pub const ENTRIES_PER_STATEMENT: usize = 1_000;

const COLUMNS: &str = "source, source_key, golden_id";

pub struct Links {
    dialect: &'static dyn Dialect,
    table: String,
    /// The source's name, as a literal.
    source: String,
    key: Column,
}

impl Links {
    pub fn new(dialect: &'static dyn Dialect, source: &TableSource, name: &str) -> Self {
        let key = Column {
            name: "source_key".to_owned(),
            position: 1,
            class: Class::Text,
            sql_type: "text".to_owned(),
            charset: None,
            nullable: false,
            stamps_updates: false,
        };
        let table = name.splitn(2, '.').map(|part| dialect.quote(part)).join(".");
        Self { dialect, table, source: dialect.literals(&key, &source.name).concat(), key }
    }

    /// `None` if the source has no side table, or the table cannot be read yet.
    pub async fn find(server: &mut dyn Server, source: &TableSource) -> Result<Option<Self>> {
        let Some(name) = &source.origin.link_table else { return Ok(None) };
        // MariaDB lists a table that is being made, with no columns.
        let shape = server.describe(name).await?.filter(|shape| !shape.columns.is_empty());
        let Some(shape) = shape else { return Ok(None) };
        for column in COLUMNS.split(", ") {
            let remedy = "Name a new table, for Onefold alone";
            shape
                .column(column, "backref.table")
                .map_err(|fault| fault.advise(remedy).at(server::place(source)))?;
        }
        let links = Self::new(server.dialect(), source, name);
        Ok(Some(Self { table: links.dialect.table(&shape), ..links }))
    }

    /// Makes the table if it is missing, and fails unless this user may write to it.
    pub async fn provide(server: &mut dyn Server, source: &TableSource, name: &str) -> Result<Self> {
        let found = Self::find(server, source).await?;
        let is_missing = found.is_none();
        let links = found.unwrap_or_else(|| Self::new(server.dialect(), source, name));
        let create = create_statement(&source.origin.database, &links.table);
        // A failure does not matter if another source's subscriber was quicker.
        let failure = if is_missing { server.run(&create).await.err() } else { None };
        links
            .rehearse(server)
            .await
            .map_err(|fault| failure.unwrap_or(fault).advise(links.remedy(source)))?;
        Ok(links)
    }

    /// Fails unless this user may write entries. It changes none.
    pub async fn rehearse(&self, server: &mut dyn Server) -> Result<()> {
        let table = &self.table;
        let sql = format!(
            "DELETE FROM {table} WHERE 1 = 0; INSERT INTO {table} ({COLUMNS}) SELECT {COLUMNS} FROM {table} WHERE 1 = 0"
        );
        server.run(&sql).await.map(drop)
    }

    pub fn remedy(&self, source: &TableSource) -> String {
        let create = create_statement(&source.origin.database, &self.table);
        format!("Run: {create}; GRANT SELECT, INSERT, DELETE ON {} TO <user>", self.table)
    }

    fn literal(&self, key: &str) -> Option<String> {
        self.dialect.literals(&self.key, key).into_iter().next()
    }

    pub fn entries(&self) -> String {
        format!("FROM {} WHERE source = {}", self.table, self.source)
    }

    fn entries_of<'a>(&self, keys: impl Iterator<Item = &'a str>) -> String {
        let keys = keys.filter_map(|key| self.literal(key)).join(",");
        format!("{} AND source_key IN ({})", self.entries(), if keys.is_empty() { "NULL" } else { &keys })
    }

    /// The id that each of these keys has, if it has an entry.
    pub async fn read(&self, server: &mut dyn Server, keys: &[&str]) -> Result<HashMap<String, GoldenId>> {
        let mut ids = HashMap::default();
        for keys in keys.chunks(ENTRIES_PER_STATEMENT) {
            let sql = format!("SELECT source_key, golden_id {}", self.entries_of(keys.iter().copied()));
            let grid = server.run(&sql).await?;
            let entry = |row| (grid.text(row, 0).to_owned(), mapping::backref(grid.get(row, 1)));
            ids.extend((0..grid.len()).map(entry));
        }
        Ok(ids)
    }

    pub async fn count(&self, server: &mut dyn Server) -> Result<usize> {
        let grid = server.run(&format!("SELECT count(*) {}", self.entries())).await?;
        Ok(grid.text(0, 0).parse().unwrap_or(0))
    }

    /// The next few keys that have entries, in the table's order.
    pub async fn keys_after(&self, server: &mut dyn Server, after: Option<&str>) -> Result<Vec<String>> {
        let after = after.and_then(|key| self.literal(key)).map(|key| format!("AND source_key > {key}"));
        let (entries, after) = (self.entries(), after.unwrap_or_default());
        let sql = self
            .dialect
            .first(ENTRIES_PER_STATEMENT, &format!("source_key {entries} {after} ORDER BY source_key"));
        let grid = server.run(&sql).await?;
        Ok((0..grid.len()).map(|row| grid.text(row, 0).to_owned()).collect())
    }

    /// Sets entries in one transaction, and touches none that is right already. The id 0 removes one.
    pub async fn write(&self, server: &mut dyn Server, writes: &[(String, GoldenId)]) -> Result<()> {
        let held = self.read(server, &writes.iter().map(|(key, _)| key.as_str()).collect_vec()).await?;
        let is_due = |(key, id): &&(String, GoldenId)| held.get(key) != Some(id).filter(|&&id| id != 0);
        let due = writes.iter().filter(is_due).collect_vec();
        if due.is_empty() {
            return Ok(());
        }
        let entry = |(key, id): &&(String, _)| Some(format!("({},{},{id})", self.source, self.literal(key)?));
        let entries = due.iter().filter(|(_, id)| *id != 0).filter_map(entry).join(",");
        let mut sql = format!("{};", self.dialect.begin());
        if !held.is_empty() {
            sql += &format!("DELETE {};", self.entries_of(due.iter().map(|(key, _)| key.as_str())));
        }
        if !entries.is_empty() {
            sql += &format!("INSERT INTO {} ({COLUMNS}) VALUES {entries};", self.table);
        }
        let outcome = server.run(&(sql + "COMMIT")).await;
        if outcome.as_ref().is_err_and(|fault| fault.kind != FaultKind::Outage) {
            // It fails if the transaction has ended already.
            let _ = server.run("ROLLBACK").await;
        }
        outcome.map(drop)
    }
}

/// Removes a source's entries, and the side table with the last of them. Gives whether there was a table.
pub async fn remove_links(source: &TableSource) -> Result<bool> {
    let mut server = server::connect(source, Access::Write).await?;
    let Some(links) = Links::find(server.as_mut(), source).await? else { return Ok(false) };
    server.run(&format!("DELETE {}", links.entries())).await?;
    if server.run(&links.dialect.first(1, &format!("1 FROM {}", links.table))).await?.is_empty() {
        let drop = format!("DROP TABLE {}", links.table);
        let sql = match source.origin.database {
            Database::Postgres(_) => past_autovacuum(&links.table, &drop),
            _ => drop.clone(),
        };
        server.run(&sql).await.map_err(|fault| fault.advise(format!("As its owner, run: {drop}")))?;
    }
    Ok(true)
}

/// Keys that differ in any byte must be different entries.
fn create_statement(database: &Database, table: &str) -> String {
    let (key, options) = match database {
        Database::Postgres(_) => ("TEXT COLLATE \"C\"", ""),
        Database::Mysql(_) => ("VARBINARY(1000)", " ENGINE = InnoDB ROW_FORMAT = DYNAMIC"),
        Database::Sqlite(_) => ("TEXT", " WITHOUT ROWID"),
        // A clustered key holds 900 bytes.
        Database::SqlServer(_) => {
            let (name, exact) = (sqlserver::text_literal(table), "COLLATE Latin1_General_BIN2 NOT NULL");
            return format!(
                "IF OBJECT_ID({name}) IS NULL CREATE TABLE {table} (source NVARCHAR(40) {exact}, \
                 source_key NVARCHAR(400) {exact}, golden_id BIGINT NOT NULL, PRIMARY KEY (source, source_key))"
            );
        }
    };
    format!(
        "CREATE TABLE IF NOT EXISTS {table} (source VARCHAR(40) NOT NULL, source_key {key} NOT NULL, \
         golden_id BIGINT NOT NULL, PRIMARY KEY (source, source_key)){options}"
    )
}

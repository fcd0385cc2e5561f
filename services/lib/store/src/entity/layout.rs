//! The tables that hold an entity, and the views over them that SQL readers see.
//!
//! A stored column's name ends in its type, and none is ever dropped. So a field that is retyped or
//! removed in the config keeps its history, and only the views change.

use itertools::Itertools;
use onefold_model::{Field, FieldType, Result};
use onefold_sql::quoted;

use crate::Session;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnKind {
    Text,
    Date,
    Number,
    Flag,
    Id,
}

impl ColumnKind {
    pub fn of(field: FieldType) -> Self {
        match field {
            FieldType::BirthDate | FieldType::Date => Self::Date,
            FieldType::Number => Self::Number,
            FieldType::Boolean => Self::Flag,
            _ => Self::Text,
        }
    }

    fn sql(self, on_postgres: bool) -> &'static str {
        match self {
            Self::Number if on_postgres => "numeric",
            // SQLite would round a number, so only its views make one of it.
            Self::Text | Self::Number => "text",
            Self::Date => "date",
            Self::Flag => "boolean",
            Self::Id => "bigint",
        }
    }
}

#[derive(Debug, Clone)]
pub struct GoldenColumn {
    pub name: String,
    pub kind: ColumnKind,
}

impl GoldenColumn {
    pub fn of(field: &Field) -> Self {
        Self { name: field.name.clone(), kind: ColumnKind::of(field.kind) }
    }

    pub fn stored_name(&self) -> String {
        let mark = match self.kind {
            ColumnKind::Text => 't',
            ColumnKind::Date => 'd',
            ColumnKind::Number => 'n',
            ColumnKind::Flag => 'b',
            ColumnKind::Id => 'i',
        };
        format!("{}_{mark}", self.name)
    }
}

/// Where one of an entity's addresses is among its columns.
#[derive(Debug, Clone)]
pub struct Address {
    pub id: usize,
    /// For each of `Address::PARTS`.
    pub parts: [Option<usize>; 6],
}

impl Address {
    pub const PARTS: [&str; 6] = ["street", "number", "unit", "city", "postcode", "country"];
}

#[derive(Debug, Clone)]
pub struct Layout {
    pub entity: String,
    pub columns: Vec<GoldenColumn>,
    pub addresses: Vec<Address>,
}

pub fn table_name(entity: &str, part: &str) -> String {
    format!("onefold_{entity}_{part}")
}

pub fn table(entity: &str, part: &str) -> String {
    quoted(&table_name(entity, part))
}

/// A query for every version of every golden record, where `fields` selects from the stored columns.
pub(super) fn history(entity: &str, fields: &str) -> String {
    let [golden, past] = ["golden", "past"].map(|part| table(entity, part));
    format!(
        "SELECT id, version, {fields}, valid_from, valid_to FROM {past} \
         UNION ALL SELECT id, version, {fields}, updated_at, NULL FROM {golden}"
    )
}

impl Layout {
    pub(super) fn table(&self, part: &str) -> String {
        table(&self.entity, part)
    }

    fn tables(&self, on_postgres: bool) -> String {
        let (key, id, time, clustered) = match on_postgres {
            true => ("TEXT COLLATE \"C\"", "BIGINT", "TIMESTAMPTZ", ""),
            false => ("TEXT", "INTEGER", "TEXT", "WITHOUT ROWID"),
        };
        let [records, links, ghosts, retired, golden, past, links_by_id] =
            ["records", "links", "ghosts", "retired", "golden", "past", "links_id"]
                .map(|part| self.table(part));
        let [partings, partings_by_id, journal, journal_by_id, offers] =
            ["partings", "partings_id", "journal", "journal_id", "offers"].map(|part| self.table(part));
        let keyed = format!("source {key} NOT NULL, key {key} NOT NULL");
        // PostgreSQL's come later: see `indexes`. Until then, a publication must not make it refuse deletes.
        let (by_key, by_id, rest) = match on_postgres {
            true => {
                let unkeyed = |table| format!("ALTER TABLE {table} REPLICA IDENTITY FULL;");
                ("", "NOT NULL", [&records, &links, &golden, &partings].map(unkeyed).concat())
            }
            false => (
                ", PRIMARY KEY (key, source)",
                "PRIMARY KEY",
                format!("CREATE INDEX {links_by_id} ON {links} (id)"),
            ),
        };
        format!(
            "CREATE TABLE {records} ({keyed}, hash BIGINT NOT NULL, fields TEXT NOT NULL, changed_at TEXT{by_key})
                 {clustered};
             CREATE TABLE {links} ({keyed}, id BIGINT NOT NULL, former TEXT{by_key}) {clustered};
             CREATE TABLE {ghosts} (number {id} PRIMARY KEY, source TEXT NOT NULL, id BIGINT NOT NULL, former TEXT,
                 fields TEXT NOT NULL, changed_at TEXT);
             CREATE TABLE {retired} (id {id} PRIMARY KEY, leads_to BIGINT, version BIGINT NOT NULL, erased_at {time});
             CREATE TABLE {journal} ({keyed}, cells TEXT NOT NULL, left_id BIGINT, left_hash BIGINT,
                 PRIMARY KEY (key, source)) {clustered};
             CREATE INDEX {journal_by_id} ON {journal} (left_id) WHERE left_id IS NOT NULL;
             CREATE TABLE {offers} (id BIGINT NOT NULL, source TEXT NOT NULL, cells TEXT, PRIMARY KEY (id, source));
             CREATE TABLE {partings} (id BIGINT NOT NULL, other BIGINT NOT NULL);
             CREATE INDEX {partings_by_id} ON {partings} (id);
             CREATE TABLE {golden} (id {id} {by_id}, version BIGINT NOT NULL, digest BIGINT NOT NULL,
                 updated_at {time} NOT NULL);
             CREATE TABLE {past} (id BIGINT NOT NULL, version BIGINT NOT NULL, valid_from {time} NOT NULL,
                 valid_to {time} NOT NULL, PRIMARY KEY (id, version));
             {rest}"
        )
    }

    fn views(&self, on_postgres: bool) -> Vec<(String, String)> {
        let [links, retired, golden] = ["links", "retired", "golden"].map(|part| self.table(part));
        let shown = |column: &GoldenColumn| {
            let (stored, name) = (quoted(&column.stored_name()), quoted(&column.name));
            match column.kind {
                ColumnKind::Number if !on_postgres => format!("CAST({stored} AS NUMERIC) AS {name}"),
                _ => format!("{stored} AS {name}"),
            }
        };
        let fields = self.columns.iter().map(shown).join(", ");
        let mut views = vec![
            ("", format!("SELECT id, {fields}, version, updated_at FROM {golden}")),
            ("_links", format!("SELECT source, key, id FROM {links}")),
            (
                "_redirects",
                format!("SELECT id AS old_id, leads_to AS id FROM {retired} WHERE leads_to IS NOT NULL"),
            ),
            ("_history", history(&self.entity, &fields)),
            ("_erasures", format!("SELECT id, erased_at FROM {retired} WHERE erased_at IS NOT NULL")),
        ];
        views.extend(self.addresses_view().map(|sql| ("_addresses", sql)));
        views.into_iter().map(|(suffix, sql)| (format!("{}{suffix}", self.entity), sql)).collect()
    }

    /// Equal addresses have one id, so they share a row whichever party or group they come from.
    fn addresses_view(&self) -> Option<String> {
        let stored = |column: usize| quoted(&self.columns[column].stored_name());
        let one = |address: &Address| {
            let part = |(column, name): (&Option<usize>, &str)| {
                format!("{} AS {name}", column.map_or("CAST(NULL AS TEXT)".to_owned(), stored))
            };
            let parts = address.parts.iter().zip(Address::PARTS).map(part).join(", ");
            format!("SELECT id AS party, {} AS id, {parts} FROM {}", stored(address.id), self.table("golden"))
        };
        let all = self.addresses.iter().map(one).join(" UNION ALL ");
        let parts = Address::PARTS.iter().map(|name| format!("max({name}) AS {name}")).join(", ");
        let sql = format!(
            "SELECT id, {parts}, count(DISTINCT party) AS parties FROM ({all}) AS held WHERE id IS NOT NULL GROUP BY id"
        );
        (!self.addresses.is_empty()).then_some(sql)
    }
}

impl Session {
    /// Brings the tables and views in line with the layout. Call it inside a transaction.
    pub async fn apply_layout(&mut self, layout: &Layout) -> Result<()> {
        let golden = table_name(&layout.entity, "golden");
        let is_new = self.columns_of(&golden).await?.is_empty();
        if is_new {
            self.db.run(&layout.tables(self.db.is_postgres())).await?;
        }
        let present = self.columns_of(&golden).await?;
        let mut has_grown = false;
        for column in layout.columns.iter().filter(|column| !present.contains(&column.stored_name())) {
            for table in ["golden", "past"].map(|part| layout.table(part)) {
                let (name, kind) = (quoted(&column.stored_name()), column.kind.sql(self.db.is_postgres()));
                self.db.run(&format!("ALTER TABLE {table} ADD COLUMN {name} {kind}")).await?;
            }
            has_grown = true;
        }
        let shown = self.columns_of(&layout.entity).await?;
        let wanted = layout.columns.iter().map(|column| column.name.as_str());
        let is_current = shown.iter().eq(["id"].into_iter().chain(wanted).chain(["version", "updated_at"]));
        if has_grown || !is_current {
            self.replace_views(layout, is_new).await?;
        }
        Ok(())
    }

    async fn replace_views(&mut self, layout: &Layout, is_new: bool) -> Result<()> {
        for (name, sql) in layout.views(self.db.is_postgres()) {
            let (grants, view) = (self.grants_on(&name).await?, quoted(&name));
            let drop = if is_new { String::new() } else { format!("DROP VIEW IF EXISTS {view};") };
            let remedy =
                "Onefold keeps a view of that name. Rename or drop what stands in its way, and start again";
            let outcome = self.db.run(&format!("{drop} CREATE VIEW {view} AS {sql}; {grants}")).await;
            outcome.map_err(|fault| fault.advise(remedy))?;
        }
        Ok(())
    }

    /// Statements that give a replaced view's readers their rights back.
    async fn grants_on(&mut self, view: &str) -> Result<String> {
        if !self.db.is_postgres() {
            return Ok(String::new());
        }
        let sql = "SELECT format('GRANT SELECT ON %s TO %s;', c.oid::regclass, \
                       CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END) \
                   FROM pg_class c, aclexplode(c.relacl) a \
                   WHERE c.oid = to_regclass(quote_ident($1)) AND a.privilege_type = 'SELECT'";
        self.db.rows(sql, &[view.into()]).await?.iter().map(|row| row.get::<&str>(0)).collect()
    }

    pub(super) async fn columns_of(&mut self, table: &str) -> Result<Vec<String>> {
        let sql = match self.db.is_postgres() {
            true => {
                "SELECT attname::text FROM pg_attribute \
                 WHERE attrelid = to_regclass(quote_ident($1)) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
            }
            false => "SELECT name FROM pragma_table_info($1) ORDER BY cid",
        };
        self.db.rows(sql, &[table.into()]).await?.iter().map(|row| row.get(0)).collect()
    }
}

//! Keeps the demo from dropping a table that it did not make.
//!
//! A marker table says that a database's tables of one role are the demo's. It is made only where no
//! table has one of that role's names.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use crate::config::Place;
use crate::database::{Database, Dialect};

#[derive(Clone, Copy)]
pub enum Role {
    Bank,
    Lender,
    Store,
}

/// A table, view or sequence.
struct Object {
    kind: String,
    name: String,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Bank => "bank",
            Self::Lender => "lender",
            Self::Store => "store",
        }
    }

    fn marker(self) -> String {
        format!("made_by_onefold_demo_{}", self.name())
    }

    fn uses(self, name: &str) -> bool {
        let name = name.to_lowercase();
        match self {
            Self::Bank => ["client", "address"].contains(&&*name),
            Self::Lender => ["client", "city"].contains(&&*name),
            Self::Store => {
                name.starts_with("onefold_") || onefold_model::views("client").any(|view| view == name)
            }
        }
    }

    /// Connects, and checks that the database can be claimed.
    pub async fn open(self, place: &Place) -> Result<Database> {
        let opened = async {
            let mut database = Database::connect_or_create(&place.url).await?;
            self.leftovers(&mut database).await?;
            anyhow::Ok(database)
        };
        opened.await.with_context(|| format!("cannot use {} for the {}", place.label, self.name()))
    }

    /// Drops what an earlier run left, and marks the role's names as the demo's.
    pub async fn claim(self, database: &mut Database) -> Result<()> {
        let leftovers = self.leftovers(database).await?;
        let dialect = database.dialect();
        for kind in ["VIEW", "TABLE", "SEQUENCE"] {
            let mut names =
                leftovers.iter().filter(|object| object.kind == kind).map(|it| dialect.identifier(&it.name));
            // One statement drops tables that refer to each other. CASCADE could take a user's view.
            let lists = if dialect == Dialect::Sqlite { names.collect() } else { vec![names.join(", ")] };
            for list in lists.iter().filter(|list| !list.is_empty()) {
                database.execute(&format!("DROP {kind} IF EXISTS {list}")).await?;
            }
        }
        database.execute(&format!("CREATE TABLE IF NOT EXISTS {} (id INT PRIMARY KEY)", self.marker())).await
    }

    async fn leftovers(self, database: &mut Database) -> Result<Vec<Object>> {
        let mut objects = objects(database).await?;
        let marked = objects.iter().any(|object| object.name == self.marker());
        objects.retain(|object| self.uses(&object.name));
        if let (false, Some(object)) = (marked, objects.first()) {
            bail!(
                "it holds `{}`, which the demo did not make. Name an empty database with --{}, or another \
                 folder with --dir",
                object.name,
                self.name()
            );
        }
        Ok(objects)
    }
}

async fn objects(database: &mut Database) -> Result<Vec<Object>> {
    let sql = match database.dialect() {
        Dialect::MySql => {
            "SELECT IF(table_type = 'VIEW', 'VIEW', 'TABLE'), table_name FROM information_schema.tables
             WHERE table_schema = DATABASE()"
        }
        Dialect::Postgres => {
            "SELECT CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relname
             FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'S') AND pg_table_is_visible(oid)"
        }
        Dialect::Sqlite => "SELECT upper(type), name FROM sqlite_schema WHERE type IN ('table', 'view')",
    };
    let rows = database.rows(sql).await?;
    Ok(rows.into_iter().flatten().flatten().tuples().map(|(kind, name)| Object { kind, name }).collect())
}

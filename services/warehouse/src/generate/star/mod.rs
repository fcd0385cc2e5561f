//! The star schema: what is loaded from where.

mod cells;
mod load;
mod template;
mod workbook;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use onefold_sql::quoted;
pub use template::template;

use self::cells::{Cell, Mistakes};
use super::script::{Column, Script};
use crate::Project;
use crate::connection::Connection;
use crate::job::BUILT_IN;
use crate::kind::Kind;
use crate::template::{Piece, Template};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Staging,
    Dimension,
    Fact,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    Key,
    Required,
    /// Overwritten in every version.
    Type1,
    /// A change makes a new version.
    Type2,
    /// The time at which a fact sees its dimensions.
    AsOf,
}

struct Table {
    name: String,
    layer: Layer,
    /// For staging, a file or `SOURCE:TABLE`. Otherwise what follows FROM.
    from: Cell,
    encoding: String,
    fields: Vec<Field>,
    lookups: Vec<Lookup>,
    /// The entity whose dimension this is.
    entity: Option<String>,
}

struct Field {
    /// For staging, `sql` is the name that it has in the input.
    column: Column,
    role: Role,
    /// Its first and last character, in a fixed-width file.
    span: Option<(usize, usize)>,
    value: Cell,
}

/// A fact's reference to a dimension.
struct Lookup {
    /// The fact's column for the surrogate key.
    name: String,
    dimension: String,
    /// The source whose key this is, where it is not the dimension's own.
    source: Option<String>,
    key: Vec<String>,
    cell: Cell,
}

impl Table {
    fn columns(&self, wanted: impl Fn(Role) -> bool) -> Vec<&Column> {
        self.fields.iter().filter(|field| wanted(field.role)).map(|field| &field.column).collect()
    }

    fn key(&self) -> Vec<&str> {
        self.columns(|role| role == Role::Key).iter().map(|column| column.name.as_str()).collect()
    }

    fn surrogate(&self) -> String {
        format!("{}_sk", self.name.strip_prefix("dim_").unwrap_or(&self.name))
    }
}

pub async fn script(project: &Project, workbook: Option<PathBuf>) -> Result<Script> {
    let mut tables = Vec::new();
    for entity in &project.config.entities {
        let field = |column, role| Field { column, role, span: None, value: Cell::default() };
        let values = Column::fields(entity).into_iter().map(|column| field(column, Role::Type2));
        tables.push(Table {
            name: format!("dim_{}", entity.name),
            layer: Layer::Dimension,
            from: Cell::of(format!("{} AS t", quoted(&entity.name))),
            encoding: String::new(),
            fields: [field(Column::of_input("id", Kind::Integer), Role::Key)]
                .into_iter()
                .chain(values)
                .collect(),
            lookups: Vec::new(),
            entity: Some(entity.name.clone()),
        });
    }
    let usual = ["mapping.xlsx", "mapping.csv"].map(|name| project.folder.join(name));
    let usual = usual.into_iter().filter(|file| file.exists()).collect_vec();
    ensure!(
        workbook.is_some() || usual.len() < 2,
        "there is both mapping.xlsx and mapping.csv; name the one to read"
    );
    if let Some(file) = workbook.or(usual.into_iter().next()) {
        workbook::read(project, &file, &mut tables)?;
    }
    tables.sort_by_key(|table| table.layer);
    let mut script = Script::new("star", project.is_on_postgres());
    tables.iter().try_for_each(|table| table.write(&mut script, &tables))?;
    try_sql(project, &script, &tables).await?;
    Ok(script)
}

/// Has the database judge the workbook's SQL, in a transaction that is rolled back.
async fn try_sql(project: &Project, script: &Script, tables: &[Table]) -> Result<()> {
    let tables =
        tables.iter().filter(|table| table.layer != Layer::Staging && table.entity.is_none()).collect_vec();
    if tables.is_empty() {
        return Ok(());
    }
    let (mut store, mut mistakes) = (Connection::to_write(&project.config.store).await?, Mistakes::default());
    store.begin().await?;
    crate::ddl::define(&mut store, &script.ddl).await?;
    for table in tables {
        let values = table.fields.iter().map(|field| (&field.value, field.column.sql.as_str()));
        for (at, (cell, value)) in [(&table.from, "1")].into_iter().chain(values).enumerate() {
            let sql = format!("SELECT * FROM (SELECT {value} FROM {}\n) AS q LIMIT 0", table.from.text);
            let Some(problem) = objection(&mut store, &sql).await? else { continue };
            mistakes.add(cell, problem);
            if at == 0 {
                break;
            }
        }
    }
    store.run("ROLLBACK").await?;
    mistakes.into_result()
}

async fn objection(store: &mut Connection, sql: &str) -> Result<Option<String>> {
    let Ok(statement) = Template::statements(sql, false).into_iter().exactly_one() else {
        return Ok(Some("remove the semicolon".into()));
    };
    let (mut stray, on_postgres) = (None, store.is_postgres());
    let sql = statement.fill(|hole| {
        match BUILT_IN.iter().find(|(name, _)| *hole == Piece::Value((*name).into())) {
            Some((_, kind)) => kind.cast("NULL", on_postgres),
            None => stray.insert(hole.text().to_owned()).clone(),
        }
    });
    if let Some(name) = stray {
        return Ok(Some(format!("`{name}` is no parameter; there are :run_date, :run_time and :run_id")));
    }
    store.run("SAVEPOINT trial").await?;
    let outcome = store.run(&sql).await;
    store.run("ROLLBACK TO trial; RELEASE trial").await?;
    Ok(outcome
        .err()
        .map(|fault| fault.in_full().replace(&format!("{}: ", fault.place().unwrap_or_default()), "")))
}

/// Reads a mapping workbook, and asks no database.
pub fn read_workbook(project: &Project, file: &std::path::Path) -> Result<()> {
    workbook::read(project, file, &mut Vec::new())
}

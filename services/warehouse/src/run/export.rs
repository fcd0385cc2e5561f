//! Writes a working table to its target. Nothing shows there until `Outputs` commits it.

use std::fs::{self, File};
use std::path::PathBuf;

use futures::TryStreamExt;
use itertools::Itertools;
use onefold_files::{needs_guard, position};
use onefold_model::{Database, Fault, Grid, Result};
use onefold_sql::quoted;

use super::step::Work;
use crate::connection::{Columns, Connection, shape};
use crate::job::{Mode, Target};
use crate::kind::Kind;

/// The column that numbers a table's versions.
const DELIVERY: &str = "delivery";

/// Open transactions and unfinished files, each with the steps that wrote to it.
#[derive(Default)]
pub struct Outputs {
    databases: Vec<(Database, Connection, Vec<String>)>,
    /// Each draft, and the name that it will take.
    files: Vec<(PathBuf, PathBuf)>,
}

impl Outputs {
    /// The steps of each database, in the order of their commits.
    pub fn steps(&self) -> Vec<Vec<String>> {
        self.databases.iter().map(|(_, _, steps)| steps.clone()).collect()
    }

    pub async fn commit(&mut self, database: usize) -> Result<()> {
        self.databases[database].1.run("COMMIT").await.map(drop)
    }

    pub fn name_files(&self) -> Result<()> {
        for (draft, file) in &self.files {
            fs::rename(draft, file).map_err(|why| Fault::setup(why).at(file.display()))?;
        }
        Ok(())
    }

    async fn transaction(&mut self, database: &Database, step: &str) -> Result<&mut Connection> {
        let at = self.databases.iter().position(|open| open.0 == *database).unwrap_or(self.databases.len());
        if at == self.databases.len() {
            let mut connection = Connection::to_write(database).await?;
            connection.begin().await?;
            self.databases.push((database.clone(), connection, Vec::new()));
        }
        self.databases[at].2.push(step.into());
        Ok(&mut self.databases[at].1)
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        // A draft that was committed is gone already.
        self.files.iter().for_each(|(draft, _)| _ = fs::remove_file(draft));
    }
}

pub struct Export<'a, 'w> {
    pub work: &'a mut Work<'w>,
    pub outputs: &'a mut Outputs,
    pub input: String,
    pub step: &'a str,
}

impl Export<'_, '_> {
    /// Gives the number of rows.
    pub async fn to(self, target: &Target, working: &Database) -> Result<u64> {
        match target {
            Target::File(path) => {
                let file = self.work.project.folder.join(self.work.scope.path(path));
                self.write_file(file.clone()).await.map_err(|fault| fault.at(file.display()))
            }
            Target::Table { database, name, mode } => {
                let name = self.work.scope.path(name);
                self.write_table(database, database == working, &name, mode).await
            }
        }
    }

    async fn write_file(self, file: PathBuf) -> Result<u64> {
        let name = file.file_name().filter(|_| !file.is_dir()).ok_or_else(|| Fault::setup("name a file"))?;
        let draft = file.with_file_name(format!(".{}.part", name.display()));
        let made = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&draft));
        let mut out = csv::Writer::from_writer(made.map_err(Fault::setup)?);
        self.outputs.files.push((draft, file));
        let guarded = |text: &str| if needs_guard(text) { format!("'{text}") } else { text.to_owned() };
        let (columns, mut grids) = self.work.working.read(&format!("SELECT * FROM {}", self.input)).await?;
        out.write_record(columns.iter().map(|(name, _)| guarded(name))).map_err(Fault::setup)?;
        while let Some(grid) = grids.try_next().await? {
            for row in 0..grid.len() {
                let cell = |(at, (_, kind)): (usize, &(String, Kind))| match kind {
                    Kind::Float | Kind::Decimal => grid.text(row, at).to_owned(),
                    _ => guarded(grid.text(row, at)),
                };
                out.write_record(columns.iter().enumerate().map(cell)).map_err(Fault::setup)?;
            }
            self.work.bar.inc(grid.len() as u64);
        }
        out.flush().and_then(|()| out.get_ref().sync_all()).map_err(Fault::setup)?;
        Ok(self.work.bar.position())
    }

    async fn write_table(self, database: &Database, is_local: bool, name: &str, mode: &Mode) -> Result<u64> {
        let Self { work, outputs, input, step } = self;
        let (mut columns, _) = shape(work.working.db()?, &format!("SELECT * FROM {input}")).await?;
        let mut cells = columns.iter().map(|(name, _)| quoted(name)).collect_vec();
        let key = if let Mode::Upsert(key) = mode {
            checked_key(work.working, &input, &columns, key).await?
        } else {
            vec![]
        };
        if let Mode::Versions(_) = mode {
            columns.push((DELIVERY.into(), Kind::Integer));
        }
        let mut remote = if is_local { None } else { Some(outputs.transaction(database, step).await?) };
        let to = remote.as_deref_mut().unwrap_or(work.working);
        let (table, names) = (to.table(name), target_columns(to, database, name, &columns, &key).await?);
        cells.extend(make_room(to, &table, mode).await?.map(|delivery| delivery.to_string()));
        let query =
            cells.iter().zip(&names).map(|(cell, name)| format!("{cell} AS {}", quoted(name))).join(", ");
        let query = format!("SELECT {query} FROM {input}");
        let upsert =
            Upsert { database, table: &table, names: names.iter().map(|name| to.quote(name)).collect(), key };
        let Some(to) = remote else {
            if upsert.key.is_empty() {
                let insert = format!("INSERT INTO {table} ({}) {query}", upsert.names.join(", "));
                return work.working.db()?.execute(&insert, &[]).await;
            }
            work.working.run(&upsert.merge(&format!("({query})"))).await?;
            let count = work.working.db()?.one(&format!("SELECT count(*) FROM {input}"), &[]).await?;
            return Ok(count.get::<i64>(0)? as u64);
        };
        let (landing, [before, after]) = upsert.landing();
        if !before.is_empty() {
            to.run(&before).await?;
        }
        let (_, mut grids) = work.working.read(&query).await?;
        while let Some(grid) = grids.try_next().await? {
            let mut spelt = Grid::new(grid.width());
            for (cell, (_, kind)) in (0..grid.len()).flat_map(|row| grid.row(row).zip(&columns)) {
                // What has no common spelling is left for the target to judge.
                let value =
                    cell.and_then(|text| kind.read(text, &work.scope.cleaner).unwrap_or(Some(text.into())));
                spelt.push(value.as_deref());
            }
            to.append(&landing, &names, &spelt).await?;
            work.bar.inc(grid.len() as u64);
        }
        if !after.is_empty() {
            to.run(&after).await?;
        }
        Ok(work.bar.position())
    }
}

/// The places of an upsert's key among the columns.
async fn checked_key(
    working: &mut Connection,
    input: &str,
    columns: &Columns,
    key: &[String],
) -> Result<Vec<usize>> {
    let names = columns.iter().map(|(name, _)| name.clone()).collect_vec();
    let key =
        key.iter().map(|name| position(&names, name).map_err(Fault::setup)).collect::<Result<Vec<_>>>()?;
    let list = key.iter().map(|&at| quoted(&names[at])).collect_vec();
    let (grouped, nulls) = (list.join(", "), list.join(" IS NULL OR "));
    let sql =
        format!("SELECT 1 FROM {input} GROUP BY {grouped} HAVING count(*) > 1 OR {nulls} IS NULL LIMIT 1");
    match working.run(&sql).await?.is_empty() {
        true => Ok(key),
        false => Err(Fault::setup(format!(
            "an upsert needs each row to have its own {grouped}; some lack or share it"
        ))),
    }
}

/// The target's own names for the columns. A missing table is made.
async fn target_columns(
    to: &mut Connection,
    database: &Database,
    table: &str,
    columns: &Columns,
    key: &[usize],
) -> Result<Vec<String>> {
    let present = to.columns(table).await?.into_iter().map(|(name, _)| name).collect_vec();
    if !present.is_empty() {
        let find = |(name, _): &(String, Kind)| Ok(present[position(&present, name)?].clone());
        let found: Result<_, onefold_files::Error> = columns.iter().map(find).collect();
        return found.map_err(|why| Fault::setup(format!("table {table}: {why}")));
    }
    let column = |(at, (name, kind)): (usize, &(String, Kind))| {
        format!("{} {}", to.quote(name), sql_type(database, *kind, key.contains(&at)))
    };
    let mut parts = columns.iter().enumerate().map(column).collect_vec();
    if !key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", key.iter().map(|&at| to.quote(&columns[at].0)).join(", ")));
    }
    let create = format!("CREATE TABLE {} ({})", to.table(table), parts.join(", "));
    match database {
        // There, DDL would commit the open transaction.
        Database::Mysql(_) => {
            let options = "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin";
            Connection::to_write(database).await?.run(&format!("{create} {options}")).await?
        }
        _ => to.run(&create).await?,
    };
    Ok(columns.iter().map(|(name, _)| name.clone()).collect())
}

fn sql_type(database: &Database, kind: Kind, is_key: bool) -> &'static str {
    let [mysql, sql_server] = match kind {
        Kind::Text if is_key => ["varchar(255)", "nvarchar(255)"],
        Kind::Text => ["longtext", "nvarchar(max)"],
        Kind::Decimal => ["decimal(65, 30)", "decimal(38, 18)"],
        Kind::Boolean => ["boolean", "bit"],
        Kind::Timestamp => ["datetime(6)", "datetime2"],
        Kind::Instant => ["datetime(6)", "datetimeoffset"],
        Kind::Integer | Kind::Float | Kind::Date => [kind.sql(); 2],
    };
    match database {
        Database::Mysql(_) => mysql,
        Database::SqlServer(_) => sql_server,
        _ => kind.sql(),
    }
}

/// Deletes what the new rows replace. Gives their version's number, if they are one.
async fn make_room(to: &mut Connection, table: &str, mode: &Mode) -> Result<Option<i64>> {
    let sql = match mode {
        Mode::Append | Mode::Upsert(_) => return Ok(None),
        Mode::Truncate if to.is_postgres() => format!("TRUNCATE {table}"),
        Mode::Truncate | Mode::Replace => format!("DELETE FROM {table}"),
        Mode::Versions(keep) => {
            let latest = to.run(&format!("SELECT max({DELIVERY}) FROM {table}")).await?;
            let next = latest.text(0, 0).parse().unwrap_or(0_i64) + 1;
            let outdated = next.saturating_sub_unsigned(*keep as u64).max(0);
            to.run(&format!("DELETE FROM {table} WHERE {DELIVERY} <= {outdated}")).await?;
            return Ok(Some(next));
        }
    };
    to.run(&sql).await.map(|_| None)
}

/// With no key, it is a plain insert. Its names are quoted for the target.
struct Upsert<'a> {
    database: &'a Database,
    table: &'a str,
    names: Vec<String>,
    key: Vec<usize>,
}

impl Upsert<'_> {
    /// The table that takes the rows, and what to run before and after.
    fn landing(&self) -> (String, [String; 2]) {
        let (list, table) = (self.names.join(", "), self.table);
        let none = format!("SELECT {list} FROM {table} WHERE 1 = 0");
        let (name, create, drop) = match self.database {
            _ if self.key.is_empty() => return (table.into(), Default::default()),
            // The union keeps a column from inheriting IDENTITY.
            Database::SqlServer(_) => (
                "#onefold_rows",
                format!("SELECT {list} INTO #onefold_rows FROM {table} WHERE 1 = 0 UNION ALL {none}"),
                "",
            ),
            database => {
                let drop = if matches!(database, Database::Mysql(_)) { "TEMPORARY" } else { "" };
                ("onefold_rows", format!("CREATE TEMPORARY TABLE onefold_rows AS {none}"), drop)
            }
        };
        (name.into(), [create, format!("{}; DROP {drop} TABLE {name}", self.merge(name))])
    }

    /// It needs no unique index on the target.
    fn merge(&self, rows: &str) -> String {
        let Self { table, names, key, .. } = self;
        let on = key.iter().map(|&at| format!("t.{0} = s.{0}", names[at])).join(" AND ");
        let set = |prefix: &str| {
            let others = names.iter().enumerate().filter(|(at, _)| !key.contains(at));
            others.map(|(_, name)| format!("{prefix}{name} = s.{name}")).join(", ")
        };
        let update = match self.database {
            _ if set("").is_empty() => String::new(),
            Database::Mysql(_) => format!("UPDATE {table} AS t JOIN {rows} AS s ON {on} SET {};", set("t.")),
            Database::SqlServer(_) => {
                format!("UPDATE t SET {} FROM {table} AS t JOIN {rows} AS s ON {on};", set(""))
            }
            _ => format!("UPDATE {table} AS t SET {} FROM {rows} AS s WHERE {on};", set("")),
        };
        let (list, values, first) = (names.join(", "), names.join(", s."), &names[key[0]]);
        format!(
            "{update} INSERT INTO {table} ({list}) SELECT s.{values} FROM {rows} AS s \
             LEFT JOIN {table} AS t ON {on} WHERE t.{first} IS NULL"
        )
    }
}

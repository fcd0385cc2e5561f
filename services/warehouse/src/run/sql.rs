//! The steps that are SQL on the working database.

use itertools::Itertools;
use onefold_model::{Fault, FaultKind, Result, UnknownName};
use onefold_sql::{Db, quoted};
use sha2::{Digest, Sha256};

use super::step::Work;
use crate::template::Template;

/// The rows that SQLite has hashed in one statement.
const HASHED_AT_ONCE: i64 = 20_000;

/// The start of the statement that makes a step's table. No log is kept of what a rerun can make again.
pub fn create(work: &Work) -> String {
    format!("CREATE {}TABLE {}", if work.working.is_postgres() { "UNLOGGED " } else { "" }, work.table)
}

pub async fn select(work: &mut Work<'_>, query: &Template, hash: &[String]) -> Result<u64> {
    let (create, on_postgres) = (create(work), work.working.is_postgres());
    let (query, db) = (work.scope.bound(query, on_postgres), work.working.db()?);
    let mut sql = query.sql.clone();
    if !hash.is_empty() {
        let names = db.describe(&sql).await?.into_iter().map(|(name, _)| name).collect_vec();
        if let Some(name) = hash.iter().find(|name| !names.contains(name)) {
            return Err(Fault::setup(UnknownName::new("column", name, names.iter().map(String::as_str))));
        }
        let cell = |name: &String| match (hash.contains(name), quoted(name)) {
            (true, name) if on_postgres => {
                format!(
                    "encode(substr(sha256(convert_to({name}::text, 'UTF8')), 1, 16), 'hex')::uuid AS {name}"
                )
            }
            (true, name) => format!("CAST({name} AS text) AS {name}"),
            (false, name) => name,
        };
        sql = format!("SELECT {} FROM ({sql}) AS q", names.iter().map(cell).join(", "));
    }
    let rows = query.execute(db, &format!("{create} AS {sql}")).await?;
    if on_postgres {
        return Ok(rows);
    }
    let rows: i64 = db.one(&format!("SELECT count(*) FROM {}", work.table), &[]).await?.get(0)?;
    if !hash.is_empty() {
        hash_here(db, &work.table, hash, rows).await?;
    }
    Ok(rows as u64)
}

/// SQLite has no hash function, so the texts make a round trip.
async fn hash_here(db: &mut Db, table: &str, columns: &[String], rows: i64) -> Result<()> {
    let names = columns.iter().map(|name| quoted(name)).collect_vec();
    let sets = names.iter().enumerate().map(|(at, name)| format!("{name} = h.value ->> {at}")).join(", ");
    let update =
        format!("UPDATE {table} SET {sets} FROM jsonb_each($1) h WHERE {table}._rowid_ = h.key + $2");
    for first in (1..=rows).step_by(HASHED_AT_ONCE as usize) {
        let page = format!("WHERE _rowid_ >= {first} ORDER BY _rowid_ LIMIT {HASHED_AT_ONCE}");
        let texts = db.run(&format!("SELECT {} FROM {table} {page}", names.join(", "))).await?;
        let hashes = (0..texts.len()).map(|row| texts.row(row).map(|text| text.map(digest)).collect_vec());
        let hashes = serde_json::to_string(&hashes.collect_vec()).map_err(Fault::setup)?;
        db.execute(&update, &[(&hashes).into(), first.into()]).await?;
    }
    Ok(())
}

/// The first 16 bytes of SHA-256, spelt as a UUID.
fn digest(text: &str) -> String {
    let hex = format!("{:x}", Sha256::digest(text));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-")
}

pub async fn run(work: &mut Work<'_>, statements: &[Template]) -> Result<u64> {
    let (db, mut rows) = (work.working.db()?, 0);
    for statement in statements {
        let bound = work.scope.bound(statement, db.is_postgres());
        let changed = bound.execute(db, &bound.sql).await?;
        // After any other statement, SQLite repeats its last count.
        let verb = bound.sql.split_whitespace().next().unwrap_or_default().to_uppercase();
        rows += if ["INSERT", "UPDATE", "DELETE", "MERGE", "WITH"].contains(&&*verb) { changed } else { 0 };
    }
    Ok(rows)
}

/// Readies a step's table for those that read it.
pub async fn finish(work: &mut Work<'_>, unique: &[String]) -> Result<()> {
    let table = &work.table;
    if !unique.is_empty() {
        let known = work.working.columns(table).await?.into_iter().map(|(name, _)| name).collect_vec();
        let find = |name: &String| onefold_files::position(&known, name).map(|at| quoted(&known[at]));
        let columns =
            unique.iter().map(find).collect::<Result<Vec<_>, _>>().map_err(Fault::setup)?.join(", ");
        let made = work.working.run(&format!("CREATE UNIQUE INDEX {table}_key ON {table} ({columns})")).await;
        made.map_err(|fault| match fault.kind {
            FaultKind::Refused => {
                Fault::setup(format!("two rows have the same {columns}; mend the input, or the key"))
            }
            _ => fault,
        })?;
    }
    if work.working.is_postgres() {
        work.working.run(&format!("ANALYZE {table}")).await?;
    }
    Ok(())
}

//! Proposes a source's key, audit column, back-reference, filter and capture mode.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use onefold_infer::words_of;
use onefold_legacy::inspect::{self, Catalog, Class, Column};
use onefold_model::{Capture, Config, Join};

use super::render::{quoted, strings};
use super::schema::{self, Party, Table};
use super::urls::Address;
use super::words;

pub struct Settings {
    pub key: Vec<String>,
    pub capture: Capture,
    /// Why each better mode was passed over.
    pub obstacles: Vec<(Capture, String)>,
    pub audit: Option<String>,
    pub backref: Backref,
    /// A column that seems to mark rows as deleted.
    pub tombstone: Option<String>,
}

pub enum Backref {
    /// Named like one, and empty in every row.
    Free(String),
    /// Named like one, but its values may be an application's.
    InUse(String),
    /// With the statement that adds one.
    Missing(String),
}

pub const NEW_BACKREF: &str = "golden_id";

pub async fn propose(
    catalog: &mut Catalog,
    address: &Address,
    name: &str,
    party: &Party,
) -> Result<Settings> {
    let table = &party.table;
    let is_tombstone = |column: &&Column| words::has_word("deleted removed smazano geloscht", &column.name);
    let mut settings = Settings {
        key: key(table),
        capture: Capture::Sweep,
        obstacles: Vec::new(),
        audit: stamp(table),
        backref: backref(catalog, table).await?,
        tombstone: table.shape.columns.iter().find(is_tombstone).map(|column| column.name.clone()),
    };
    // The modes are declared from the best to the last resort.
    for &mode in Capture::ALL {
        // A rowversion moves with every change, but says nothing of its time, so only a poll prefers it.
        let rowversion = table.shape.columns.iter().find(|column| column.is_rowversion());
        if let Some(column) = rowversion.filter(|_| mode == Capture::Audit) {
            settings.audit = Some(column.name.clone());
        }
        match obstacle(catalog, address, (name, party), &settings, mode).await? {
            Obstacle::None => return Ok(Settings { capture: mode, ..settings }),
            Obstacle::Fault(why) => settings.obstacles.push((mode, why)),
            Obstacle::NotOffered => {}
        }
    }
    Ok(Settings { obstacles: Vec::new(), ..settings })
}

enum Obstacle {
    None,
    NotOffered,
    Fault(String),
}

/// Puts the mode to the config's own rules, and then to `doctor`'s checks.
async fn obstacle(
    catalog: &mut Catalog,
    address: &Address,
    (name, party): (&str, &Party),
    settings: &Settings,
    mode: Capture,
) -> Result<Obstacle> {
    let audit = settings.audit.iter().map(|column| format!("audit_column = {}", quoted(column))).join("");
    let text = format!(
        "entities.trial.fields.name = 'text'\n[sources.{name}]\nentity = 'trial'\nurl = '${{URL}}'\ntable = {}\n\
         key = {}\ncapture = '{mode}'\nfields.name = {}\n{audit}",
        quoted(&party.table.name),
        strings(&settings.key),
        quoted(&settings.key[0]),
    );
    let config =
        Config::parse(&text, &std::path::absolute(Path::new("trial"))?, &|_| Some(address.whole.clone()));
    let Some(mut source) = config.ok().and_then(|config| config.sources[0].as_table()) else {
        return Ok(Obstacle::NotOffered);
    };
    let join = |join: &schema::Join| Join {
        name: join.name.clone(),
        table: join.table.name.clone(),
        from: join.from,
        on: join.on.clone(),
        filter: None,
        latest: None,
        audit_column: None,
    };
    source.origin.joins = party.joins.iter().map(join).collect();
    let faults = inspect::review_capture(catalog, &source).await?.faults;
    Ok(faults.first().map_or(Obstacle::None, |fault| Obstacle::Fault(fault.message().to_owned())))
}

/// With no unique index, a column whose sample has no repeats. `doctor` then asks for the index.
fn key(table: &Table) -> Vec<String> {
    let shape = &table.shape;
    let is_whole = |key: &&Vec<String>| key.iter().all(|name| shape.column(name, "").is_ok());
    let is_distinct = |column: &&Column| table.values(column).iter().unique().count() == table.sample.len();
    let fallback = || vec![shape.columns.iter().find(is_distinct).unwrap_or(&shape.columns[0]).name.clone()];
    shape.unique.iter().find(is_whole).cloned().unwrap_or_else(fallback)
}

/// The column that is stamped at each change.
pub fn stamp(table: &Table) -> Option<String> {
    let stamping = table.shape.columns.iter().find(|column| column.stamps_updates);
    stamping.map(|column| column.name.clone()).or_else(|| time_named(table, words::CHANGES))
}

/// The column that says which of a party's rows is the newest.
pub fn latest(table: &Table) -> Option<String> {
    time_named(table, words::STARTS).or_else(|| stamp(table)).or_else(|| time_named(table, words::CREATIONS))
}

/// A column of times whose name holds one of the stems.
fn time_named(table: &Table, stems: &str) -> Option<String> {
    let is_named = |column: &&Column| {
        let (name, words) = (words::squashed(&column.name), words_of(&column.name));
        stems.split(' ').any(|stem| name.contains(stem))
            && !words.split(' ').any(|word| ["by", "user", "password", "pwd", "count"].contains(&word))
    };
    let holds_times = |column: &&Column| {
        let is_time = |value: &&str| {
            value
                .parse::<u64>()
                .map_or(value.get(4..5) == Some("-"), |count| count == 0 || count > 100_000_000)
        };
        let values = table.values(column);
        matches!(column.class, Class::Date | Class::LocalTime | Class::Instant)
            || column.sql_type.contains("time")
            || !values.is_empty() && values.iter().all(is_time)
    };
    let named = table.shape.columns.iter().filter(is_named).filter(holds_times);
    named.min_by_key(|column| column.name.len()).map(|column| column.name.clone())
}

async fn backref(catalog: &mut Catalog, table: &Table) -> Result<Backref> {
    let shape = &table.shape;
    let fits = |column: &&Column| {
        words::BACKREFS.contains(&words::squashed(&column.name).as_str())
            && column.nullable
            && column.class == Class::Integer
            && !shape.is_unique_on(std::slice::from_ref(column))
    };
    Ok(match shape.columns.iter().find(fits) {
        Some(column) if catalog.is_unused(shape, column).await? => Backref::Free(column.name.clone()),
        Some(column) => Backref::InUse(column.name.clone()),
        None => Backref::Missing(catalog.add_backref(shape, NEW_BACKREF)),
    })
}

//! A source: where one legacy store keeps an entity's rows, and how its columns become fields.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use regex::Regex;

use crate::named;
use crate::{Database, Delivery, Push, Region};

#[derive(Debug, Clone)]
pub struct Source<O = Origin> {
    pub name: String,
    pub entity: String,
    pub region: Region,
    pub origin: O,
    pub fields: Vec<Mapping>,
    /// Texts that this source writes in place of a missing value.
    pub nulls: Vec<String>,
    /// `None` spaces the sweeps by how long one takes.
    pub sweep_every: Option<Duration>,
}

/// A source that is known to be a database table.
pub type TableSource = Source<Table>;

/// Where a source's rows come from.
#[derive(Debug, Clone)]
pub enum Origin {
    Table(Table),
    Delivery(Delivery),
    Push(Push),
}

impl<O> Source<O> {
    pub fn with_origin<T>(&self, origin: T) -> Source<T> {
        let Self { name, entity, region, fields, nulls, sweep_every, .. } = self;
        let (name, entity, fields, nulls) = (name.clone(), entity.clone(), fields.clone(), nulls.clone());
        Source { name, entity, region: *region, origin, fields, nulls, sweep_every: *sweep_every }
    }

    /// The columns that the fields are made from, in the order of their inputs.
    pub fn mapped_columns(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().flat_map(|mapping| &mapping.inputs).filter_map(|input| match input {
            Input::Column(column) => Some(&column.name),
            Input::Sql(_) => None,
        })
    }
}

impl Source {
    pub fn as_table(&self) -> Option<TableSource> {
        match &self.origin {
            Origin::Table(table) => Some(self.with_origin(table.clone())),
            _ => None,
        }
    }

    pub fn key(&self) -> &[String] {
        let (Origin::Table(Table { key, .. })
        | Origin::Delivery(Delivery { key, .. })
        | Origin::Push(Push { key, .. })) = &self.origin;
        key
    }

    pub fn takes_backrefs(&self) -> bool {
        matches!(&self.origin, Origin::Table(table) if table.takes_backrefs())
    }

    pub fn written_fields(&self) -> &[String] {
        if let Origin::Table(table) = &self.origin { &table.writes } else { &[] }
    }

    pub fn creates_rows(&self) -> bool {
        matches!(&self.origin, Origin::Table(table) if table.creates)
    }

    pub fn has_link_table(&self) -> bool {
        matches!(&self.origin, Origin::Table(table) if table.link_table.is_some())
    }

    /// For a rehearsal: whatever would write to the source is turned off.
    pub fn make_read_only(&mut self) {
        match &mut self.origin {
            Origin::Table(table) => table.make_read_only(),
            Origin::Delivery(_) | Origin::Push(_) => {}
        }
    }
}

impl TableSource {
    /// Changes whenever a saved position would be worth nothing, so that a sweep is due.
    pub fn fingerprint(&self) -> u64 {
        let Table { database, capture, audit_column, backref, link_table, writes, .. } = &self.origin;
        let following =
            (self.mapping_fingerprint(), database, capture, audit_column, backref, link_table, writes);
        xxhash_rust::xxh3::xxh3_64(format!("{following:?}").as_bytes())
    }

    /// Changes whenever the same rows would give other records.
    pub fn mapping_fingerprint(&self) -> u64 {
        let Table { name, key, filter, joins, .. } = &self.origin;
        xxhash_rust::xxh3::xxh3_64(
            format!("{:?}", (name, key, filter, joins, &self.fields, &self.nulls)).as_bytes(),
        )
    }
}

#[derive(Debug, Clone)]
pub struct Table {
    pub database: Database,
    /// `table` or `schema.table`.
    pub name: String,
    pub key: Vec<String>,
    pub capture: Capture,
    pub audit_column: Option<String>,
    /// The zone of audit stamps that carry none. `None` means the server's.
    pub timezone: Option<TimeZone>,
    pub poll_every: Duration,
    /// The bytes of WAL past which a PostgreSQL slot is dropped. `None` leaves any slot alone.
    pub max_wal: Option<u64>,
    /// The user vouches that triggers break no application, which SQL Server cannot promise.
    pub allow_triggers: bool,
    /// The column that receives the golden id.
    pub backref: Option<String>,
    /// The side table that receives it instead.
    pub link_table: Option<String>,
    /// The fields whose golden values are written into their columns.
    pub writes: Vec<String>,
    /// Whether a party that the table lacks is inserted.
    pub creates: bool,
    /// A SQL condition. A row that leaves it is deleted.
    pub filter: Option<String>,
    /// Each comes after the join that it starts from.
    pub joins: Vec<Join>,
}

impl Table {
    /// Sweeps stand in for a capture mode that needs a slot or triggers.
    fn make_read_only(&mut self) {
        (self.backref, self.link_table, self.max_wal) = (None, None, None);
        (self.writes, self.creates) = (Vec::new(), false);
        if let (Capture::Trigger, _) | (Capture::Log, Database::Postgres(_)) = (self.capture, &self.database)
        {
            self.capture = Capture::Sweep;
        }
    }

    pub fn takes_backrefs(&self) -> bool {
        self.backref.is_some() || self.link_table.is_some()
    }
}

/// Always a left join.
#[derive(Debug, Clone)]
pub struct Join {
    pub name: String,
    pub table: String,
    /// The earlier join that this one starts from, or `None` for the source's table.
    pub from: Option<usize>,
    /// Pairs of a column there and a column here.
    pub on: Vec<(String, String)>,
    pub filter: Option<String>,
    /// Of several rows, the one with the greatest value here is read.
    pub latest: Option<String>,
    pub audit_column: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Mapping {
    pub field: String,
    /// Joined with a space.
    pub inputs: Vec<Input>,
    /// Keeps the first group, or else the whole match.
    pub extract: Option<Regex>,
    pub map: Option<ValueMap>,
}

#[derive(Debug, Clone)]
pub enum Input {
    Column(ColumnRef),
    Sql(String),
}

#[derive(Debug, Clone)]
pub struct ColumnRef {
    /// A position in `Table::joins`, or `None` for the source's table.
    pub join: Option<usize>,
    pub name: String,
}

#[derive(Debug, Clone)]
pub struct ValueMap {
    pub values: BTreeMap<String, String>,
    /// For a code that is not listed. Without it, the code is kept.
    pub otherwise: Option<String>,
}

named! {
    /// How an agent learns which rows changed.
    Capture, "capture mode" {
        Log = "log",
        Audit = "audit",
        Trigger = "trigger",
        Sweep = "sweep",
    }
}

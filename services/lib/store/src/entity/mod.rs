//! One entity's tables: its records, links, golden values and their past.

mod delta;
mod erasure;
mod indexes;
mod integrity;
mod journal;
mod layout;
mod load;
mod read;
mod records_query;
mod retention;
mod state;

pub use delta::Delta;
pub use indexes::Filled;
pub use integrity::Fingerprint;
pub use journal::{Departure, Offer, WrittenCell};
pub use layout::{Address, ColumnKind, GoldenColumn, Layout, table, table_name};
pub use load::parse_stored;
use onefold_model::{GoldenId, Micros};
pub use read::GoldenRow;
pub use records_query::records_query;
pub use state::EntityState;

/// A source row's values as they were read, in the order of `EntityState::fields`.
pub struct StoredRecord<'a> {
    pub source: &'a str,
    pub key: &'a str,
    pub values: &'a [Option<&'a str>],
    pub changed_at: &'a [Option<Micros>],
}

#[derive(Debug, Clone, Copy)]
pub struct StoredLink<'a> {
    pub id: GoldenId,
    /// The ids that the record held before merges.
    pub former: &'a [GoldenId],
}

/// A departed party's last values.
pub struct StoredGhost<'a> {
    pub number: i64,
    pub source: &'a str,
    pub link: StoredLink<'a>,
    pub values: &'a [Option<String>],
    pub changed_at: &'a [Option<Micros>],
}

/// What is needed to tell whether a golden record has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version {
    pub number: i64,
    /// A hash of its values, or `None` while the id is retired.
    pub digest: Option<i64>,
}

//! Onefold's config and domain types.

mod config;
mod database;
mod delivery;
mod entity;
mod fault;
mod format;
mod grid;
pub mod key;
pub mod limits;
mod names;
mod source;
mod tls;
mod written;

pub use config::expand_variables;
pub use config::{Config, ConfigError, Document, Item, Retention, Section};
pub use database::{Database, SecretUrl};
pub use delivery::{Delivery, DeliverySource, MaxDeletes, Program, Push, PushSource, Supply};
pub use entity::{Entity, Field, FieldType, Region, Rule, Survive, Thresholds, views};
pub use fault::{Fault, FaultKind, Result};
pub use format::{Encoding, FixedColumn, Format};
pub use grid::{Grid, content_hash};
pub use names::UnknownName;
pub use source::{Capture, ColumnRef, Input, Join, Mapping, Origin, Source, Table, TableSource, ValueMap};
pub use tls::{Tls, TlsMode, read_pem};
pub use written::alike;

/// The source of the records that are made through the API.
pub const API_SOURCE: &str = "api";

/// Names one party for good. Counts up from 1 within an entity type.
pub type GoldenId = i64;

/// Microseconds since 1970, in UTC.
pub type Micros = i64;

/// RFC 3339, in UTC.
pub fn time_text(at: Micros) -> String {
    format!("{:.6}", jiff::Timestamp::from_microsecond(at).unwrap_or_default())
}

//! Onefold's config and domain types.

mod entity;
mod names;

pub use entity::{Entity, Field, FieldType, Region, Rule, Survive, Thresholds};
pub use names::UnknownName;

/// Names one party for good. Counts up from 1 within an entity type.
pub type GoldenId = i64;

/// Microseconds since 1970, in UTC.
pub type Micros = i64;

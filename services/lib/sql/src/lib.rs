//! Connections to PostgreSQL and SQLite, shared by the golden store and the legacy adapters.
//!
//! Statements number their parameters `$1`, `$2`, which both databases accept. A connection that has
//! failed, or whose call was cancelled, is dropped, and any open transaction with it.

mod connection;
mod faults;
mod values;

pub use connection::{Db, Driver};
pub use faults::fault;
pub use values::{Param, Row};

/// Quotes an identifier the standard way.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

//! Connections to PostgreSQL and SQLite, shared by the golden store and the legacy adapters.
//!
//! Statements number their parameters `$1`, `$2`, which both databases accept. A connection that has
//! failed, or whose call was cancelled, is dropped, and any open transaction with it.

mod backend;
mod bulk;
mod connection;
mod deferred;
mod faults;
mod values;

pub use connection::{Db, Driver};
pub use faults::fault;
pub use values::{JsonText, Param, Row};

/// Quotes an identifier the standard way.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Text as a literal in standard SQL, where a backslash means nothing.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The same for PostgreSQL, whatever its settings say of backslashes.
pub fn postgres_literal(text: &str) -> String {
    format!("E{}", literal(&text.replace('\\', "\\\\")))
}

/// Where PostgreSQL's protocols count time from.
pub const POSTGRES_EPOCH: onefold_model::Micros = 946_684_800_000_000;

/// Whether this user is barred from writing a SQLite file. It asks the system, and writes nothing.
pub fn is_write_protected(file: &std::path::Path) -> bool {
    // The journal is made in the folder.
    let is_barred = |path: &std::path::Path| {
        path.exists() && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_err()
    };
    is_barred(file) || file.parent().is_some_and(is_barred)
}

//! Reading, watching and writing to legacy databases.
//!
//! A detector only says which keys may have changed. The reader then selects those rows as they are
//! now, so values have one decoding path for each database, whatever the capture mode.

mod audit;
mod detach;
mod detect;
mod highest;
pub mod inspect;
mod links;
pub mod mapping;
mod mysql;
mod pgoutput;
mod plan;
mod poll;
mod postgres;
mod predicate;
mod reader;
mod remote;
mod server;
mod shape;
mod sqlite;
mod sqlserver;
mod stamp;
mod trigger;
mod values;
mod writer;

pub use detach::detach;
pub use detect::{Detected, Detector, detector};
pub use highest::highest_backref;
pub use mapping::{Rejected, Rows};
pub use pgoutput::limit_wal;
pub use reader::{Reader, Scan};
pub use remote::Remote;
pub use values::{Applied, ValueWriter};
pub use writer::{Unwritten, Writer};

/// For the fuzz targets.
#[doc(hidden)]
pub mod decoders {
    pub use crate::mysql::binlog::keys::decode as decode_key;
    pub use crate::mysql::binlog::rows::{Cell, Form, TableMap, each_row};
    pub use crate::mysql::binlog::watch::parse_statement;
    pub use crate::pgoutput::message::Message;
    pub use crate::shape::{Class, Column};
    pub use crate::stamp::parse as parse_stamp;
}

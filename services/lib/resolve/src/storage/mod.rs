//! Records in flat arrays: no allocation per record or per value.

mod column;
mod id_map;
mod interner;
mod records;
mod slab;

pub use column::ValueView;
pub(crate) use column::{Cleaners, ValueId};
pub use id_map::IdMap;
pub use records::{Interned, RecordId};
pub(crate) use records::{Records, State};
pub(crate) use slab::Slab;

//! The stated limits on size. A row past one is parked.

/// The text of a row's key. A PostgreSQL index entry holds about 2,700 bytes.
pub const KEY_BYTES: usize = 1_000;

/// A row's mapped values together, and so any one value.
pub const ROW_BYTES: usize = 4 << 20;

/// A message is closed once it holds this much. With one more row it stays under RabbitMQ's 16 MiB.
pub const BATCH_BYTES: usize = 1 << 20;

/// Any message. It is RabbitMQ 4's own default.
pub const MESSAGE_BYTES: usize = 16 << 20;

/// The name of an entity, field, source or join. It becomes part of SQL names, which end at 63 bytes.
pub const NAME_BYTES: usize = 40;

pub const FIELDS: usize = 200;

pub const SOURCES: usize = 250;

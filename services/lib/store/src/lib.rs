//! The golden store, on PostgreSQL or SQLite.

//! Decides which records are one party, and what its golden values are. No I/O, clock or async.

pub mod clean;

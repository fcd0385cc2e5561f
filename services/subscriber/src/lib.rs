//! Writes golden ids back into legacy stores.

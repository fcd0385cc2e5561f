//! Publishes a legacy store's changes.

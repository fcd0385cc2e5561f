//! Connections to PostgreSQL and SQLite, shared by the golden store and the legacy adapters.

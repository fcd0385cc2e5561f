//! Turns change messages into golden records and events.

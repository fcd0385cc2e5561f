//! End-to-end tests: the real binary, real databases and plain SQL. Run them with `scripts/test`.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[macro_use]
mod harness;

mod api;
mod back_pressure;
mod binlog;
mod broker;
mod capture;
mod chaos;
mod commands;
mod console;
mod consolidation;
mod crashes;
mod decoders;
mod deliveries;
mod demo;
mod doctor;
mod drivers;
mod erase;
mod events;
mod golden_values;
mod manual;
mod mapping;
mod mistakes;
mod models;
mod monitor;
mod mysql;
mod outages;
mod parked;
mod pgoutput;
mod polling;
mod push;
mod setup;
mod side_table;
mod simulation;
mod sqlserver;
mod standbys;
mod stewards;
mod tables;
mod tls;
mod triggers;
mod upkeep;
mod values;
mod vehicles;
mod verify;
mod warehouse;
mod write_back;

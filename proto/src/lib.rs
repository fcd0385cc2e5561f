//! The messages that travel on Onefold's bus, built from the `.proto` files beside this crate.

pub use prost::Message;

include!(concat!(env!("OUT_DIR"), "/onefold.v1.rs"));

//! What operators ask of the running services, from the command line or over HTTP.
//!
//! All of it goes through the store. Whatever waits for a service does so for as long as it takes, so
//! its caller sets the timeout. A request that is given up on is still carried out.

mod erase;
pub mod monitor;
mod replay;
pub mod status;
pub mod wait;

pub use erase::{Erased, erase, lift};
pub use replay::replay;

//! What the API and the stewards' commands ask of a transformer, and its answers.
//!
//! Both travel as JSON. Most of these types are also the API's bodies, so their comments are in its
//! OpenAPI document.

mod answers;
mod fields;
mod requests;

use std::fmt;

pub use answers::*;
pub use fields::{Fields, Values};
pub use requests::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub type Reply<T> = Result<T, Refusal>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub ground: Ground,
    /// The cause and the remedy.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ground {
    /// It names something that does not exist.
    Unknown,
    Invalid,
    /// It is stale, or contradicts a decision.
    Conflict,
    /// The record is no longer at the version that it names.
    Changed,
    /// It may succeed later as it is.
    Unavailable,
}

impl Ground {
    pub fn because(self, message: impl fmt::Display) -> Refusal {
        Refusal { ground: self, message: message.to_string() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    // Every map in these types has text for keys, which is all that could fail.
    serde_json::to_vec(message).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Reply<T> {
    let unreadable = "a message between the services cannot be read. Run one version of Onefold everywhere";
    serde_json::from_slice(bytes).map_err(|_| Ground::Unavailable.because(unreadable))
}

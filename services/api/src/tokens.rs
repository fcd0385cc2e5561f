//! Roles, and the secrets that stand for them.

use sha2::{Digest, Sha256};

/// So that a scanner can spot a token that was left in a repository.
const PREFIX: &str = "onefold_";

onefold_model::named! {
    /// Each may do all that the ones before it may.
    Role, "role" {
        Reader = "reader",
        Writer = "writer",
        Steward = "steward",
        Admin = "admin",
    }
}

/// 256 random bits, which no one can guess, so a fast hash protects them.
pub fn mint() -> String {
    format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
}

pub fn hash(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

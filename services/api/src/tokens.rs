//! Roles, and the secrets that stand for them.

use std::fmt;
use std::str::FromStr;

use onefold_model::UnknownName;
use sha2::{Digest, Sha256};

/// So that a scanner can spot a token that was left in a repository.
const PREFIX: &str = "onefold_";

/// Each may do all that the ones before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Reader,
    Writer,
    Steward,
    Admin,
}

impl Role {
    const ALL: [Self; 4] = [Self::Reader, Self::Writer, Self::Steward, Self::Admin];

    pub fn name(self) -> &'static str {
        ["reader", "writer", "steward", "admin"][self as usize]
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Role {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        let found = Self::ALL.into_iter().find(|role| role.name() == text);
        found.ok_or_else(|| UnknownName::new("role", text, Self::ALL.map(Self::name)))
    }
}

/// 256 random bits, which no one can guess, so a fast hash protects them.
pub fn mint() -> String {
    format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
}

pub fn hash(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

//! What an agent keeps in the store to resume from.

use onefold_model::TableSource;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// The config that the rest belongs to.
    config: u64,
    pub detector: String,
    /// Changes before the detector's position may be missing until a sweep ends.
    pub owes_sweep: bool,
    /// What that sweep finds is a first reading under this config, rather than fresh edits.
    pub is_loading: bool,
}

impl Bookmark {
    /// A bookmark made under another config is worth nothing.
    pub fn resume(stored: &str, source: &TableSource) -> Self {
        Self::under(stored, source.fingerprint())
    }

    pub fn under(stored: &str, config: u64) -> Self {
        let stored = serde_json::from_str::<Self>(stored).ok().filter(|stored| stored.config == config);
        stored.unwrap_or(Self { config, detector: String::new(), owes_sweep: true, is_loading: true })
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

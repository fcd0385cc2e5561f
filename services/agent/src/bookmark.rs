//! What an agent keeps in the store to resume from.

use onefold_model::{DeliverySource, TableSource};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// The config that the rest belongs to.
    config: u64,
    mapping: u64,
    pub detector: String,
    /// Changes before the detector's position may be missing until a sweep ends.
    pub owes_sweep: bool,
    /// What that sweep finds is a first reading under this mapping, rather than fresh edits.
    pub is_loading: bool,
}

impl Bookmark {
    /// Under another config the position is worth nothing. Unless the mapping is new too, whatever
    /// the sweep then finds is an edit.
    pub fn resume(stored: &str, source: &TableSource) -> Self {
        Self::under(stored, source.fingerprint(), source.mapping_fingerprint())
    }

    pub fn of_delivery(stored: &str, source: &DeliverySource) -> Self {
        Self::under(stored, source.fingerprint(), source.fingerprint())
    }

    fn under(stored: &str, config: u64, mapping: u64) -> Self {
        match serde_json::from_str::<Self>(stored).ok() {
            Some(stored) if stored.config == config => stored,
            stored => {
                let is_loading = stored.is_none_or(|stored| stored.is_loading || stored.mapping != mapping);
                Self { config, mapping, detector: String::new(), owes_sweep: true, is_loading }
            }
        }
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

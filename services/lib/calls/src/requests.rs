//! The calls.

use std::fmt;

use onefold_model::GoldenId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Fields;

#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    Ask(Question),
    /// Answered with `Done`, once it is committed.
    Change {
        actor: String,
        change: Change,
    },
}

/// Each names the type of its answer.
#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    /// `Matches`
    Match(Sample),
    /// `Party`
    Describe(GoldenId),
    /// `Queue`
    Review { skip: usize, limit: usize },
    /// `Quality`
    Quality,
    /// `Weights`
    Weights,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    /// `own_key` is for a record that names none. It may stand for an `Idempotency-Key`.
    Create {
        record: NewRecord,
        own_key: String,
        is_idempotent: bool,
    },
    /// With the versions that the record may be at.
    Edit {
        id: GoldenId,
        versions: Option<Vec<i64>>,
        fields: Fields,
    },
    Delete {
        id: GoldenId,
        versions: Option<Vec<i64>>,
    },
    Merge(Pair),
    KeepApart(Pair),
    Split(Split),
    Set(Set),
    Undo(Undo),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    pub fields: Fields,
    /// Read the values by this source's region, and not the entity's.
    pub source: Option<SourceName>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRecord {
    pub fields: Fields,
    /// The source that has this record as a row, or is about to. It needs `key`.
    pub source: Option<SourceName>,
    /// The row's key. With no `source`, a name of your own for the record, which a later request replaces.
    #[schemars(length(min = 1, max = 1000))]
    pub key: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SourceName(pub String);

/// A source row, or a record made through the API.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordName {
    pub source: String,
    pub key: String,
}

impl fmt::Display for RecordName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.source, self.key)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pair {
    pub ids: [GoldenId; 2],
    /// From the review queue. The decision is refused if either party has changed since.
    pub seen: Option<String>,
    #[schemars(length(max = NOTE_CHARS))]
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Split {
    pub id: GoldenId,
    /// The records to take out. They are kept apart from the rest.
    #[schemars(length(min = 1))]
    pub records: Vec<RecordName>,
    /// From the provenance. The decision is refused if the party has changed since.
    pub seen: Option<String>,
    #[schemars(length(max = NOTE_CHARS))]
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    pub id: GoldenId,
    pub fields: Fields,
    /// From the provenance. The decision is refused if the party has changed since.
    pub seen: Option<String>,
    #[schemars(length(max = NOTE_CHARS))]
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    pub decision: i64,
    #[schemars(length(max = NOTE_CHARS))]
    pub note: Option<String>,
}

/// The longest note on a decision.
pub const NOTE_CHARS: usize = 2_000;

//! The answers.

use std::collections::BTreeMap;

use onefold_model::GoldenId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{RecordName, Values};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    /// Its number in the audit trail, by which it is undone. Null if nothing had to change.
    pub decision: Option<i64>,
    /// The ids that the records concerned have now.
    pub ids: Vec<GoldenId>,
}

/// How likely two records are to be one party, and why.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub probability: f64,
    /// The base-2 logarithm of the odds.
    pub weight: f64,
    /// What they most likely are if not one party: strangers, household, twins, branches or neighbours.
    /// `vetoed` if they hold different ids that both pass a checksum.
    pub otherwise: String,
    pub fields: Vec<FieldEvidence>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FieldEvidence {
    /// With the part, if the field has several: `name.family`.
    pub field: String,
    /// exact, typo, variant, similar, lookalike, initial, loose or different.
    pub level: String,
    /// In bits, for one party against strangers.
    pub weight: f64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Matches {
    /// Best first.
    pub matches: Vec<Match>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Match {
    pub id: GoldenId,
    pub probability: f64,
    pub evidence: Evidence,
}

/// A golden record, with all that it was made from.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Party {
    pub id: GoldenId,
    /// Changes whenever its records or the decisions on them do.
    pub seen: String,
    pub fields: Values,
    /// Where each value came from.
    pub values: Vec<Origin>,
    pub record_count: usize,
    /// The first 200.
    pub records: Vec<SourceRecord>,
    /// The strongest links that connect the records.
    pub links: Vec<Bond>,
    /// The numbers of the decisions that stand on its records.
    pub decisions: Vec<i64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub field: String,
    /// Null if a decision emptied the field.
    pub value: Option<String>,
    /// Null if a decision gave the value.
    pub record: Option<RecordName>,
    /// A survivorship rule, or else national_id, postcode_reference, steward or edit.
    pub rule: String,
    pub decision: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SourceRecord {
    pub source: String,
    pub key: String,
    /// As the source holds them.
    pub fields: Values,
    /// The valid ones, in their standard form.
    pub cleaned: Values,
    /// Why each of the others does not count.
    pub flaws: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Bond {
    pub a: RecordName,
    pub b: RecordName,
    /// The merge that binds the two, whatever the evidence.
    pub decision: Option<i64>,
    pub evidence: Evidence,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    pub total: usize,
    /// Most valuable first: by the probability, times the records that a merge would unite.
    pub items: Vec<Doubt>,
}

/// Two parties that may be one.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Doubt {
    pub ids: [GoldenId; 2],
    /// Send it back with the decision.
    pub seen: String,
    pub probability: f64,
    /// How many records each party has.
    pub record_counts: [usize; 2],
    /// The record of each that is most like the other party.
    pub records: [SourceRecord; 2],
    pub evidence: Evidence,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Quality {
    pub sources: Vec<SourceQuality>,
}

/// All counts but `rows` are of the sampled rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct SourceQuality {
    pub source: String,
    pub rows: usize,
    pub sampled: usize,
    /// Those that share their id with another row.
    pub linked: usize,
    /// For each of the entity's fields: its valid values, and its invalid ones.
    pub fields: Vec<(usize, usize)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Weights {
    pub records: usize,
    pub golden_records: i64,
    pub trained_on: usize,
    pub sampled: usize,
    /// Each bin's lower bound in bits, with its pairs that have one id, and those that have two.
    pub bins: Vec<(i32, usize, usize)>,
    pub trials: Vec<Trial>,
}

/// What a merge threshold would do, scaled from the sample.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trial {
    pub threshold: f64,
    /// In the number of golden records.
    pub change: i64,
    /// Records whose parties would grow, and would shrink.
    pub joined: i64,
    pub parted: i64,
    pub merges: Vec<(GoldenId, GoldenId)>,
    pub splits: Vec<GoldenId>,
}

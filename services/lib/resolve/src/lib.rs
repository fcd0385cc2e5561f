//! Decides which records are one party, and what its golden values are. No I/O, clock or async.
//!
//! A record's values are cleaned (`clean`) and folded into a `profile`. The `block` index names the pairs
//! worth comparing, `compare` gives their levels of agreement, and the `model` weighs those. From a change,
//! `search` follows links to whole components, `cluster` divides them, `identity` gives the ids, and
//! `survive` picks the golden values. Stewards' `rulings` outrank both the clusters and the values.

mod block;
pub mod clean;
mod cluster;
mod compare;
mod corpus;
mod disjoint;
mod echo;
mod erase;
mod explain;
mod identity;
mod model;
mod parallel;
mod profile;
mod resolver;
mod review;
mod rulings;
mod schema;
mod search;
mod staging;
mod storage;
mod survey;
mod survive;
#[cfg(test)]
mod tests;
mod train;

pub use compare::Level;
pub use echo::ECHO;
pub use erase::{Mark, Party};
pub use explain::{Evidence, ExplainedLink, ExplainedValue, Explanation, FieldEvidence, RecordName};
pub use identity::{Ghost, Link, Retired};
pub use model::Model;
pub use parallel::warming;
pub use resolver::{Outcome, RecordView, Resolver, Source};
pub use review::Doubt;
pub use rulings::{Anchor, Ruling, RulingChanges, Verdict};
pub use storage::{IdMap, Interned, RecordId, ValueView};
pub use survey::{SourceSurvey, Trial, WeightSurvey};
pub use survive::{Golden, default_rule};

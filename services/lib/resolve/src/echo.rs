//! Rows that Onefold has itself made from golden values.

use onefold_model::Micros;

use crate::profile::{self, Profile};
use crate::resolver::Resolver;
use crate::survive::Golden;

/// The change time of a value that was copied from the golden record. It is matched on like any other, but
/// survives only where no record has a value of its own.
pub const ECHO: Micros = -(1 << 62);

impl Resolver {
    /// Whether a record of this source, with the golden values of these fields, would match the party.
    pub fn would_join(&self, source: usize, golden: &Golden, fields: &[usize]) -> bool {
        let (corpus, mut bytes) = (&self.corpus, Vec::new());
        let value = |field| golden.value(field).filter(|_| fields.contains(&field));
        profile::build(&corpus.schema, corpus.records.cleaners.of(source), value, &mut bytes);
        corpus.scorer.stamp(&corpus.schema, &mut bytes);
        let scores =
            golden.members().map(|member| i64::from(corpus.score(Profile(&bytes), corpus.profile(member))));
        scores.sum::<i64>() >= i64::from(self.thresholds().0) * golden.members().len() as i64
    }
}

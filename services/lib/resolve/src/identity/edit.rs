//! Tells a correction from a key that now names someone else.

use crate::compare::{Level, compare};
use crate::corpus::Corpus;
use crate::model::weight::{BIT, Weight};
use crate::profile::Profile;

/// Most edits are corrections, so the evidence for a stranger, or for a relative, must be this strong.
const STRANGER: Weight = BIT;
const RELATIVE: Weight = 7 * BIT;

/// Whether an edit from `before` to `after` put another party in the record's place.
pub(crate) fn is_another_party(corpus: &Corpus, before: Profile, after: Profile) -> bool {
    let Corpus { schema, scorer, .. } = corpus;
    if before.0 == after.0 {
        return false;
    }
    let pattern = compare(schema, before, after);
    let differs = |attribute: usize| (Level::Loose..Level::Missing).contains(&pattern.level(attribute));
    let compared =
        || (0..schema.attributes.len()).filter(|&attribute| pattern.level(attribute) != Level::Missing);
    let own = || compared().filter(|&attribute| !schema.attributes[attribute].kind.is_address());
    let changes = own().filter(|&attribute| differs(attribute)).count();
    if changes == 0 {
        // A move, at most, unless a place is all that the records describe.
        let is_place = schema.attributes.iter().all(|attribute| attribute.kind.is_address());
        return is_place && scorer.weights(schema, &pattern).address() < 0 && compared().any(differs);
    }
    if compared().all(differs) {
        return true;
    }
    let found = scorer.likelihoods(&scorer.weights(schema, &pattern));
    let renamed =
        if pattern.people { schema.given.or(schema.family) } else { schema.org }.is_some_and(differs);
    let stranger = found.same < -STRANGER && (renamed || changes > 1);
    let relative = renamed && changes > 1 && found.kin.iter().any(|&kin| kin - found.same > RELATIVE);
    stranger || relative
}

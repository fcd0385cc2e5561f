//! Why records are one party, and where each golden value came from.

use std::cmp::Reverse;
use std::fmt;

use onefold_model::GoldenId;
use serde::Serialize;

use crate::compare::{Level, compare};
use crate::corpus::Corpus;
use crate::model::weight::{Weight, bits, probability};
use crate::model::{ABSENT, kin_of};
use crate::profile::{self, Profile};
use crate::resolver::Resolver;
use crate::rulings::Verdict;
use crate::storage::{RecordId, ValueView};

/// A member is explained by its best link to one of this many members, however large the cluster.
const WITNESSES: usize = 50;

/// How likely two records are to be one party, and why.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Evidence {
    pub probability: f64,
    /// The base-2 logarithm of the odds.
    pub weight: f64,
    /// What the records most likely are if they are not one party: "strangers", "household", "twins",
    /// "branches" or "neighbours". "vetoed" if they hold different ids that both pass a checksum.
    pub otherwise: &'static str,
    pub fields: Vec<FieldEvidence>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FieldEvidence {
    /// With the part, if the field has several: `name.family`.
    pub field: String,
    pub level: Level,
    /// In bits, for one party against strangers.
    pub weight: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Explanation {
    pub id: GoldenId,
    pub records: Vec<RecordName>,
    /// The strongest links that connect the records.
    pub links: Vec<ExplainedLink>,
    pub values: Vec<ExplainedValue>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RecordName {
    pub source: String,
    pub key: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ExplainedLink {
    pub a: RecordName,
    pub b: RecordName,
    /// The steward's decision that binds the two, whatever the evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<i64>,
    #[serde(flatten)]
    pub evidence: Evidence,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ExplainedValue {
    pub field: String,
    pub value: String,
    #[serde(flatten)]
    pub origin: RecordName,
    /// A survivorship rule, or what supplied the value: "national_id", "postcode_reference", "steward"
    /// or "edit".
    pub rule: &'static str,
    /// The decision that gave it. `origin` is then only the record that the decision stays with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<i64>,
}

fn evidence(corpus: &Corpus, a: Profile, b: Profile) -> Evidence {
    let Corpus { schema, scorer, .. } = corpus;
    let pattern = compare(schema, a, b);
    let odds = scorer.odds(schema, &pattern);
    let kin = scorer.posterior(&scorer.weights(schema, &pattern)).kin;
    let likelier = usize::from(kin[1] > kin[0]);
    let otherwise = match kin[likelier] {
        _ if pattern.vetoed => "vetoed",
        1.. if !schema.exact => {
            ["household", "twins", "branches", "neighbours"][kin_of(pattern.people)[likelier]]
        }
        _ => "strangers",
    };
    let field = |attribute: usize| FieldEvidence {
        field: schema.attributes[attribute].name.clone(),
        level: pattern.level(attribute),
        weight: match scorer.attribute_weight(schema, &pattern, attribute) {
            ABSENT => 0.0,
            weight => bits(weight),
        },
    };
    let fields = (0..schema.attributes.len()).map(field).collect();
    Evidence { probability: probability(odds), weight: bits(odds), otherwise, fields }
}

impl Resolver {
    /// Compares two records' current values, staged or not.
    pub fn compare(&self, a: RecordId, b: RecordId) -> Evidence {
        let [a, b] = [a, b].map(|record| {
            let record = self.record(record);
            let values: Vec<_> = (0..self.entity.fields.len()).map(|field| record.value(field)).collect();
            self.profile_of(record.source(), &values)
        });
        evidence(&self.corpus, Profile(&a), Profile(&b))
    }

    /// The parties that these raw values may belong to, likeliest first. It stores nothing.
    pub fn candidates(&self, source: usize, values: &[Option<&str>]) -> Vec<(GoldenId, Evidence)> {
        let (corpus, bytes) = (&self.corpus, self.profile_of(source, values));
        let mut mates = Vec::new();
        corpus.index.mates(corpus.breadth(), &corpus.schema, Profile(&bytes), None, |mate| mates.push(mate));
        mates.sort_unstable_by_key(|&mate| corpus.records.order(mate));
        mates.dedup();
        let score = |mate| {
            Some((self.links.id(mate)?, Reverse(corpus.score(Profile(&bytes), corpus.profile(mate))), mate))
        };
        let mut found: Vec<_> =
            mates.into_iter().filter_map(score).filter(|found| found.1.0 >= self.thresholds().2).collect();
        found.sort_by_key(|&(id, weight, _)| (id, weight));
        found.dedup_by_key(|found| found.0);
        found.sort_by_key(|found| found.1);
        found
            .into_iter()
            .map(|(id, _, mate)| (id, evidence(corpus, Profile(&bytes), corpus.profile(mate))))
            .collect()
    }

    /// `None` for an id that is not live.
    pub fn explain(&self, id: GoldenId) -> Option<Explanation> {
        let golden = self.golden(id)?;
        let mut members: Vec<RecordId> = golden.members().collect();
        let records = members.iter().map(|&member| self.name(member)).collect();
        members.retain(|&member| self.corpus.has_profile(member));
        let link = |(a, b)| ExplainedLink {
            a: self.name(a),
            b: self.name(b),
            decision: self.ruling_between(Verdict::Same, &[a], &[b]),
            evidence: evidence(&self.corpus, self.corpus.profile(a), self.corpus.profile(b)),
        };
        let value = |field: usize| {
            Some(ExplainedValue {
                field: self.entity.fields[field].name.clone(),
                value: golden.value(field)?.text().to_owned(),
                origin: self.name(golden.origin(field)?),
                rule: self.survivorship.rule(&golden, field),
                decision: golden.ruling(field),
            })
        };
        let links = strongest_tree(&self.corpus, &members).into_iter().map(link).collect();
        Some(Explanation {
            id,
            records,
            links,
            values: (0..self.entity.fields.len()).filter_map(value).collect(),
        })
    }

    fn name(&self, record: RecordId) -> RecordName {
        let record = self.record(record);
        RecordName { source: self.sources[record.source()].name.clone(), key: record.key().to_owned() }
    }

    fn profile_of(&self, source: usize, values: &[Option<&str>]) -> Vec<u8> {
        let Corpus { schema, scorer, records, .. } = &self.corpus;
        let (cleaner, fields) = (records.cleaners.of(source), &self.entity.fields);
        let clean = |field: usize| {
            let (cleaned, mut parts) =
                (cleaner.clean(fields[field].kind, (*values.get(field)?)?), String::new());
            ValueView::encode_parts(fields[field].kind, &cleaned, &mut parts);
            Some((fields[field].kind, cleaned, parts))
        };
        let cleaned: Vec<_> = (0..fields.len()).map(clean).collect();
        let view = |field: usize| {
            cleaned[field].as_ref().map(|(kind, cleaned, parts)| ValueView::of(*kind, cleaned, parts))
        };
        let mut bytes = Vec::new();
        profile::build(schema, cleaner, view, &mut bytes);
        scorer.stamp(schema, &mut bytes);
        bytes
    }
}

/// A link from each member but the first to one that is already connected, strongest first.
fn strongest_tree(corpus: &Corpus, members: &[RecordId]) -> Vec<(RecordId, RecordId)> {
    let Some((&first, rest)) = members.split_first() else { return Vec::new() };
    let score = |a, b| corpus.score(corpus.profile(a), corpus.profile(b));
    let mut waiting: Vec<(Weight, RecordId, RecordId)> =
        rest.iter().rev().map(|&b| (score(first, b), first, b)).collect();
    let mut tree = Vec::new();
    waiting.sort_by_key(|link| link.0);
    while let Some((_, a, joined)) = waiting.pop() {
        tree.push((a, joined));
        if tree.len() < WITNESSES {
            for link in &mut waiting {
                let weight = score(joined, link.2);
                if weight > link.0 {
                    *link = (weight, joined, link.2);
                }
            }
            waiting.sort_by_key(|link| link.0);
        }
    }
    tree
}

impl fmt::Display for RecordName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.source, self.key.escape_debug())
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "probability {:.4}, weight {:+.1} (otherwise {})",
            self.probability, self.weight, self.otherwise
        )?;
        let width = self.fields.iter().map(|field| field.field.len()).max().unwrap_or(0);
        let mut present = self.fields.iter().filter(|field| field.level != Level::Missing);
        present.try_for_each(|field| {
            writeln!(f, "    {:width$}  {:9}  {:+5.1}", field.field, field.level.name(), field.weight)
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Records of {}", self.id)?;
        self.records.iter().try_for_each(|record| writeln!(f, "  {record}"))?;
        if !self.links.is_empty() {
            writeln!(f, "\nLinks")?;
            writeln!(
                f,
                "  (A total is no plain sum: it allows for the prior odds, for moves and for relatives.)"
            )?;
        }
        for ExplainedLink { a, b, decision, evidence } in &self.links {
            let decided = decision.map(|number| format!("merged by decision {number}; ")).unwrap_or_default();
            write!(f, "  {a} = {b}: {decided}{evidence}")?;
        }
        writeln!(f, "\nValues")?;
        let width = self.values.iter().map(|value| value.field.len()).max().unwrap_or(0);
        self.values.iter().try_for_each(|ExplainedValue { field, value, origin, rule, decision }| {
            let origin = decision.map_or_else(|| origin.to_string(), |number| format!("decision {number}"));
            writeln!(f, "  {field:width$}  {value}  (from {origin}, by {rule})")
        })
    }
}

//! How many parties hold each value: the frequencies, and the fillers among them.

use rayon::prelude::*;

use crate::block::table::{blocks, entry, key_of, record_of};
use crate::compare::Level;
use crate::compare::text::sound;
use crate::corpus::Corpus;
use crate::model::{AttributeModel, Model, fingerprint};
use crate::parallel::grain;
use crate::profile::{FILLER, Rarity, words};
use crate::schema::Kind;
use crate::storage::RecordId;

/// A value is listed if this many parties hold it.
const LISTED: usize = 4;
/// The prior counts as this many parties for a listed value, and this many pairs for the unlisted ones.
const PRIOR_PARTIES: f64 = 100.0;
const PRIOR_PAIRS: f64 = 20_000.0;
/// A phone, an email or an id that this many names share identifies nobody.
const STRANGERS: usize = 12;

/// Records, and the one that stands for each record's party.
#[derive(Clone, Copy)]
pub(super) struct Census<'a> {
    pub corpus: &'a Corpus,
    pub records: &'a [RecordId],
    /// The records whose words are counted.
    pub sample: &'a [RecordId],
    pub parties: &'a [u32],
}

impl Census<'_> {
    /// Sets the model's frequencies.
    pub fn count(&self, model: &mut Model, priors: &Model) {
        let attributes =
            model.attributes.par_iter_mut().enumerate().with_min_len(grain(self.records.len() / 8));
        attributes.with_max_len(1).for_each(|(attribute, model)| {
            self.count_values(attribute, model, f64::from(priors.attributes[attribute].unlisted));
            if model.kind.has_words() {
                self.count_words(attribute, model);
            }
        });
    }

    /// Each distinct pair of a value and a party that holds it, in order.
    fn holdings<'t, I>(
        &'t self,
        records: &[RecordId],
        attribute: usize,
        split: impl Fn(&'t [u8]) -> I,
    ) -> Vec<u64>
    where
        I: Iterator<Item = &'t [u8]>,
    {
        let mut holdings = Vec::with_capacity(records.len());
        for &record in records {
            let party = RecordId(self.parties[record.index()]);
            for &slot in &self.corpus.schema.attributes[attribute].slots {
                let texts = split(self.corpus.profile(record).text(slot)).filter(|text| !text.is_empty());
                holdings.extend(texts.map(|text| entry(fingerprint(text) << RecordId::BITS, party)));
            }
        }
        holdings.sort_unstable();
        holdings.dedup();
        holdings
    }

    fn count_values(&self, attribute: usize, model: &mut AttributeModel, prior: f64) {
        let holdings = self.holdings(self.records, attribute, std::iter::once);
        let mut sizes: Vec<usize> =
            blocks(&holdings).map(<[u64]>::len).filter(|&size| size >= LISTED).collect();
        sizes.sort_unstable();
        let ordinary = sizes.iter().rev().nth(9).copied().unwrap_or(LISTED);
        let (fillers, values): (Vec<_>, Vec<_>) = blocks(&holdings)
            .filter(|holders| holders.len() > 1)
            .partition(|holders| self.is_filler(model.kind, holders, ordinary));
        let held = |blocks: &[&[u64]], least: usize| -> (f64, f64) {
            let sizes = || blocks.iter().map(|holders| holders.len()).filter(|&size| size >= least);
            (sizes().sum::<usize>() as f64, sizes().map(|size| size * (size - 1)).sum::<usize>() as f64)
        };
        let total = holdings.len() as f64 - held(&fillers, 0).0;
        let (all_pairs, (listed, listed_pairs)) = (held(&values, 0).1, held(&values, LISTED));
        let shrunk =
            |agreeing: f64, pairs: f64| ((agreeing + PRIOR_PAIRS * prior) / (pairs + PRIOR_PAIRS)) as f32;
        model.unlisted = shrunk(all_pairs - listed_pairs, (total - listed) * total);
        model.u[Level::Exact as usize] = shrunk(all_pairs, total * total);
        // One of a value's holders is the party being compared.
        let frequency =
            |holders: &[u64]| (holders.len() as f64 - 1.0 + PRIOR_PARTIES * prior) / (total + PRIOR_PARTIES);
        let listed = values.iter().filter(|holders| holders.len() >= LISTED);
        model.values = listed.map(|holders| (value_of(holders), rarity(frequency(holders)))).collect();
        model.values.extend(fillers.iter().map(|holders| (value_of(holders), FILLER)));
        model.values.sort_unstable();
    }

    fn count_words(&self, attribute: usize, model: &mut AttributeModel) {
        let total = self.holdings(self.sample, attribute, std::iter::once).len() as f64 + PRIOR_PARTIES;
        let holdings = self.holdings(self.sample, attribute, words);
        let listed = blocks(&holdings).filter(|holders| holders.len() >= LISTED);
        model.words =
            listed.map(|holders| (value_of(holders), rarity(holders.len() as f64 / total))).collect();
    }

    /// `ordinary` is the number of holders of the tenth commonest value.
    fn is_filler(&self, kind: Kind, holders: &[u64], ordinary: usize) -> bool {
        let suspect = match kind {
            Kind::Phone | Kind::Email | Kind::NationalId | Kind::Id => holders.len() >= STRANGERS,
            Kind::BirthDate => holders.len() >= 10 * ordinary,
            _ => false,
        };
        if !suspect {
            return false;
        }
        let mut names: Vec<_> = holders.iter().filter_map(|&holder| self.name(record_of(holder))).collect();
        names.sort_unstable();
        let sizes = || names.chunk_by(|a, b| a == b).map(<[_]>::len);
        sizes().count() >= STRANGERS && sizes().all(|size| size * 4 <= names.len())
    }

    /// Roughly who the record says it is. `None` if it has no name.
    fn name(&self, record: RecordId) -> Option<[u64; 3]> {
        let (schema, profile) = (&self.corpus.schema, self.corpus.profile(record));
        let text = |attribute| {
            schema.slots_of(attribute).iter().map(|&slot| profile.text(slot)).find(|text| !text.is_empty())
        };
        let name = [
            text(schema.given).map(sound),
            text(schema.family).map(sound),
            text(schema.org).map(fingerprint),
        ];
        name.iter().any(Option::is_some).then(|| name.map(Option::unwrap_or_default))
    }
}

fn value_of(holders: &[u64]) -> u64 {
    key_of(holders[0]) >> RecordId::BITS
}

fn rarity(frequency: f64) -> Rarity {
    ((-4.0 * frequency.log2()).round() as Rarity).min(FILLER - 1)
}

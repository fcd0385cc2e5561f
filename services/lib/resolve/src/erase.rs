//! Forgetting a party. Its records are removed and resolved like any others, and then its ghosts go.

use foldhash::HashSet;
use onefold_model::{FieldType, GoldenId};

use crate::clean::Status;
use crate::model::fingerprint;
use crate::profile::words;
use crate::resolver::Resolver;
use crate::storage::RecordId;

pub struct Party {
    /// Its live id, or else the one that it was asked for by.
    pub id: GoldenId,
    /// Every id that it has had, and that nobody else has now.
    pub ids: Vec<GoldenId>,
    pub records: Vec<RecordId>,
}

/// A value of a kind that can identify a party.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    field: usize,
    pub cleaned: String,
    pub raw: String,
}

impl Resolver {
    /// The party that has this id, or had it.
    pub fn party(&self, id: GoldenId) -> Party {
        let id = self.links.redirect(id).unwrap_or(id);
        let mut ids: Vec<GoldenId> = [id].into_iter().chain(self.links.leading_to(id)).collect();
        // Once a party has departed, only its ghosts know which ids had merged.
        loop {
            let links = self.ghosts.having(&ids).map(|row| self.ghosts.link(row));
            let is_departed = |id: &GoldenId| !self.links.is_live(*id) && self.links.redirect(*id).is_none();
            let had = links.flat_map(|link| link.former.iter().chain([&link.id])).copied();
            let more: HashSet<GoldenId> = had.filter(|id| is_departed(id) && !ids.contains(id)).collect();
            if more.is_empty() {
                break;
            }
            ids.extend(more);
        }
        ids.sort_unstable();
        Party { id, ids, records: self.links.members(id).collect() }
    }

    /// Drops these ids' ghosts, and the model's frequency of each of their values that no record still
    /// holds. Gives the ghosts' numbers and their marks.
    pub fn forget(&mut self, ids: &[GoldenId]) -> (Vec<i64>, Vec<Mark>) {
        let rows: Vec<RecordId> = self.ghosts.having(ids).collect();
        let mut marks: Vec<Mark> = rows.iter().flat_map(|&row| self.marks(row)).collect();
        marks.sort_unstable();
        marks.dedup();
        self.unlist_values_of(&rows);
        let dropped = self.ghosts.drop(&mut self.corpus, rows.into_iter());
        (dropped.into_iter().map(|(_, number)| number).collect(), marks)
    }

    /// Whether any record holds this value. It may look at them all.
    pub fn holds(&self, mark: &Mark) -> bool {
        let cleaned = |record| self.corpus.records.cleaned(record, mark.field);
        self.records().filter_map(cleaned).any(|value| value.text() == mark.cleaned)
    }

    fn marks(&self, row: RecordId) -> impl Iterator<Item = Mark> {
        use FieldType::{CompanyId, Email, FamilyName, Id, NationalId, OrgName, PersonName, Phone};
        let records = &self.corpus.records;
        self.entity.fields.iter().enumerate().filter_map(move |(field, definition)| {
            let identifies = matches!(
                definition.kind,
                PersonName | FamilyName | OrgName | NationalId | CompanyId | Id | Email | Phone
            );
            let value =
                records.cleaned(row, field).filter(|value| identifies && value.status() == Status::Valid)?;
            Some(Mark {
                field,
                cleaned: value.text().to_owned(),
                raw: records.raw(row, field)?.trim().to_owned(),
            })
        })
    }

    /// No score changes, since no record holds what is unlisted.
    fn unlist_values_of(&mut self, ghosts: &[RecordId]) {
        let (corpus, mut model) = (&self.corpus, self.corpus.model.clone());
        for (attribute, listed) in corpus.schema.attributes.iter().zip(&mut model.attributes) {
            let texts =
                |record: RecordId| attribute.slots.iter().map(move |&slot| corpus.profile(record).text(slot));
            let hashes = |record| texts(record).flat_map(|text| words(text).chain([text])).map(fingerprint);
            let is_listed = |hash: &u64| {
                [&listed.values, &listed.words]
                    .iter()
                    .any(|list| list.binary_search_by_key(hash, |entry| entry.0).is_ok())
            };
            let mut unheld: HashSet<u64> =
                ghosts.iter().copied().flat_map(hashes).filter(is_listed).collect();
            let mut held = self.records().flat_map(hashes);
            while !unheld.is_empty()
                && let Some(hash) = held.next()
            {
                unheld.remove(&hash);
            }
            listed.values.retain(|(hash, _)| !unheld.contains(hash));
            listed.words.retain(|(hash, _)| !unheld.contains(hash));
        }
        if model != corpus.model {
            self.corpus.set_model(model);
        }
    }
}

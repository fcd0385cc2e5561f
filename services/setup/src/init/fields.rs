//! Gives the sources' columns field names that line up.

use std::cmp::Reverse;

use itertools::Itertools;
use onefold_infer::words_of;
use onefold_model::FieldType::{self, *};

use super::columns::Matched;
use super::{Draft, words};

pub struct Field {
    pub name: String,
    pub kind: FieldType,
    /// Counts a source's addresses from 1.
    pub address: usize,
}

/// A field, and the columns that are joined to give it.
pub type Mapping<'a> = (String, Vec<&'a Matched>);

/// The entity's fields, and each source's mappings.
pub fn line_up(drafts: &[Draft]) -> (Vec<Field>, Vec<Vec<Mapping<'_>>>) {
    let has_whole_names =
        drafts.iter().flat_map(|draft| &draft.columns.matched).any(|c| c.kind == PersonName);
    let (mut fields, mut sources) = (Vec::new(), Vec::new());
    for draft in drafts {
        let mut mappings: Vec<Mapping> = Vec::new();
        let places = places(draft);
        let is_whole = draft.columns.matched.iter().any(|column| column.kind == PersonName);
        for column in draft.columns.matched.iter().sorted_by_key(|column| column.kind) {
            if has_whole_names && matches!(column.kind, GivenName | MiddleName | FamilyName) {
                match mappings.iter_mut().find(|(name, _)| name == "name") {
                    _ if is_whole => {}
                    Some((_, parts)) => parts.push(column),
                    None => mappings.push(("name".to_owned(), vec![column])),
                }
                continue;
            }
            let address = places.iter().position(|place| place.iter().any(|it| std::ptr::eq(*it, column)));
            let name = match address {
                Some(0) => stem(column),
                Some(place) => format!("{}_{}", stem(column), place + 1),
                None => words::unused(&stem(column), |name| mappings.iter().any(|(taken, _)| taken == name)),
            };
            let address = address.map_or(0, |place| place + 1);
            fields.push(Field { name: name.clone(), kind: column.kind, address });
            mappings.push((name, vec![column]));
        }
        sources.push(mappings);
    }
    let fields = fields.into_iter().unique_by(|field| field.name.clone());
    (fields.sorted_by_key(|field| (field.address, field.kind)).collect(), sources)
}

/// Sorts address columns into addresses, by their joins and the words that their names share.
fn places(draft: &Draft) -> Vec<Vec<&Matched>> {
    let first_join =
        |column: &Matched| std::iter::successors(column.join, |&at| draft.party.joins[at].from).last();
    let likeness = |a: &Matched, b: &Matched| {
        let (ours, theirs) = (words_of(&a.column.name), words_of(&b.column.name));
        let shared = ours.split(' ').filter(|word| theirs.split(' ').contains(word)).count();
        (first_join(a) == first_join(b), shared)
    };
    let columns = draft.columns.matched.iter().filter(|column| column.kind.is_address());
    let counts = columns.clone().counts_by(|column| column.kind);
    let mut places: Vec<Vec<&Matched>> = Vec::new();
    // The most numerous kind founds the addresses.
    for column in columns.sorted_by_key(|column| (Reverse(counts[&column.kind]), column.kind)) {
        let open = places.iter_mut().filter(|place| place.iter().all(|other| other.kind != column.kind));
        match open.min_by_key(|place| Reverse(likeness(column, place[0]))) {
            Some(place) => place.push(column),
            None => places.push(vec![column]),
        }
    }
    places
}

fn stem(column: &Matched) -> String {
    match column.kind {
        PersonName => "name".to_owned(),
        OrgName => "company".to_owned(),
        // Only the column's own name says which kind of code it is.
        Id | Category => match words::plain(&column.column.name) {
            name if name.parse::<FieldType>().is_ok() => format!("{name}_code"),
            name => name,
        },
        kind => kind.name().to_owned(),
    }
}

//! Gives the sources' columns field names that line up.

use itertools::Itertools;
use onefold_model::FieldType::{self, *};

use super::columns::{Matched, is_address};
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
            let stem = stem(column);
            let name = words::unused(&stem, |name| mappings.iter().any(|(taken, _)| taken == name));
            let number = name.strip_prefix(&stem).and_then(|rest| rest.strip_prefix('_')?.parse().ok());
            let address = if is_address(column.kind) { number.unwrap_or(1) } else { 0 };
            fields.push(Field { name: name.clone(), kind: column.kind, address });
            mappings.push((name, vec![column]));
        }
        sources.push(mappings);
    }
    let fields = fields.into_iter().unique_by(|field| field.name.clone());
    (fields.sorted_by_key(|field| (field.address, field.kind)).collect(), sources)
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

//! Gives a type to each column of a party's tables.

use itertools::Itertools;
use onefold_infer::{infer_types, type_by_name, words_of};
use onefold_legacy::inspect::{Class, Column};
use onefold_model::{FieldType, Region};
use onefold_resolve::clean::{Cleaner, Dictionaries};

use super::schema::Party;
use super::words;

pub struct Typed {
    pub matched: Vec<Matched>,
    /// Columns of the party's own table that say nothing about who it is.
    pub left_out: Vec<String>,
}

pub struct Matched {
    pub join: Option<usize>,
    pub column: Column,
    pub kind: FieldType,
}

pub fn is_name(kind: FieldType) -> bool {
    use FieldType::*;
    matches!(kind, PersonName | GivenName | MiddleName | FamilyName | OrgName)
}

/// Row numbers and references to other tables mean nothing in another database.
fn is_plumbing(party: &Party, join: Option<usize>, column: &Column) -> bool {
    let table = party.table_of(join);
    let is_real_id = matches!(
        type_by_name(&column.name),
        Some(
            FieldType::NationalId
                | FieldType::CompanyId
                | FieldType::Id
                | FieldType::Email
                | FieldType::Postcode
        )
    );
    let is_count = || table.values(column).iter().all(|value| value.parse::<u64>().is_ok());
    let is_key = table.shape.unique.first().is_some_and(|key| key.contains(&column.name));
    let is_link = party.joins.iter().enumerate().any(|(at, other)| {
        let is_here = other.from == join && other.on.iter().any(|(name, _)| *name == column.name);
        is_here || join == Some(at) && other.on.iter().any(|(_, name)| *name == column.name)
    });
    let is_named_id = words_of(&column.name).split(' ').any(|word| word == "id" || word == "fk");
    let is_row_number =
        column.class == Class::Integer && is_named_id && words_of(&column.name).len() > 2 && !is_real_id;
    matches!(column.class, Class::Binary | Class::Instant)
        || column.sql_type.starts_with("bool")
        || is_row_number
        || !is_real_id && (is_key || is_link || is_named_id && is_count())
}

/// In a table of cities, `name` is a city.
fn label(party: &Party, join: Option<usize>, column: &Column) -> String {
    let table = words::singular(&party.table_of(join).name);
    let is_about_table = match type_by_name(&table) {
        Some(FieldType::OrgName) => words::squashed(&column.name) == "name",
        Some(FieldType::PersonName) | None => false,
        Some(FieldType::Address) => words::squashed(&column.name) == "text",
        Some(_) => words::is_generic(&column.name),
    };
    if is_about_table { table } else { column.name.clone() }
}

pub fn typed(party: &Party, region: Region) -> Typed {
    let cleaner = Cleaner::new(region, &Dictionaries::default());
    let mut typed = Typed { matched: Vec::new(), left_out: Vec::new() };
    for join in [None].into_iter().chain((0..party.joins.len()).map(Some)) {
        let table = party.table_of(join);
        let columns =
            table.shape.columns.iter().filter(|column| !is_plumbing(party, join, column)).collect_vec();
        let labels = columns.iter().map(|column| label(party, join, column)).collect_vec();
        let samples =
            labels.iter().zip(&columns).map(|(label, column)| (label.as_str(), table.values(column)));
        let earlier = typed.matched.iter().map(|column| column.kind).collect_vec();
        for (column, guess) in columns.iter().zip(infer_types(&cleaner, &samples.collect_vec())) {
            let (column, kind) = ((*column).clone(), guess.kind);
            let is_repeat = match kind {
                _ if is_name(kind) => earlier.iter().copied().any(is_name),
                FieldType::BirthDate | FieldType::Sex | FieldType::NationalId => earlier.contains(&kind),
                // A country's code beside its name.
                _ => {
                    join.is_some()
                        && kind.is_address()
                        && typed.matched.iter().any(|m| (m.join, m.kind) == (join, kind))
                }
            };
            let is_birthplace =
                words::has_word("birth birthplace geburtsort narozeni", &column.name) && kind.is_address();
            if guess.matched && !is_repeat && !is_birthplace {
                typed.matched.push(Matched { join, column, kind });
            } else if join.is_none() {
                typed.left_out.push(column.name);
            }
        }
    }
    typed
}

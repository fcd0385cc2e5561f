//! The golden table's columns: one for each field, one for each part, and an id for each address.

use std::sync::Arc;

use onefold_model::{Entity, FieldType};
use onefold_resolve::Golden;
use onefold_resolve::clean::{fold, part_names};
use onefold_store::{Address, Cell, ColumnKind, GoldenColumn, Layout};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// More digits than any real quantity has, and far fewer than PostgreSQL refuses.
const LONGEST_NUMBER: usize = 1_000;

pub struct Columns {
    pub layout: Arc<Layout>,
    /// For each column but the addresses' ids: its field, and its part.
    origins: Vec<(usize, Option<&'static str>)>,
    seeds: Vec<u64>,
}

impl Columns {
    pub fn new(entity: &Entity) -> Self {
        let (mut columns, mut origins): (Vec<GoldenColumn>, Vec<_>) = (Vec::new(), Vec::new());
        // A field keeps its name, and a column that would have had the same one gives way.
        let free = |name: String, columns: &[GoldenColumn]| {
            let names = || {
                entity.fields.iter().map(|field| &field.name).chain(columns.iter().map(|column| &column.name))
            };
            let mut name = name;
            while names().any(|taken| taken.eq_ignore_ascii_case(&name)) {
                name.push('_');
            }
            name
        };
        for (at, field) in entity.fields.iter().enumerate() {
            columns.push(GoldenColumn::of(field));
            origins.push((at, None));
            for &part in part_names(field.kind) {
                let kind = if part == "birth_date" { ColumnKind::Date } else { ColumnKind::Text };
                columns.push(GoldenColumn { name: free(format!("{}_{part}", field.name), &columns), kind });
                origins.push((at, Some(part)));
            }
        }
        let mut addresses = Vec::new();
        for group in address_groups(entity) {
            let name = group.map_or("address_id".to_owned(), |group| format!("{group}_address_id"));
            let parts = Address::PARTS.map(|part| address_part(entity, &origins, group, part));
            addresses.push(Address { id: columns.len(), parts });
            columns.push(GoldenColumn { name: free(name, &columns), kind: ColumnKind::Id });
        }
        let seeds = columns.iter().map(|column| xxh3_64(column.stored_name().as_bytes())).collect();
        Self { layout: Arc::new(Layout { entity: entity.name.clone(), columns, addresses }), origins, seeds }
    }

    /// Fills `cells`, and gives a digest of them that ignores the columns' order and the empty ones.
    pub fn fill<'a>(&self, golden: &Golden<'a>, cells: &mut Vec<Cell<'a>>) -> i64 {
        cells.clear();
        let (mut digest, mut value) = (0_u64, None);
        for ((&(field, part), column), &seed) in
            self.origins.iter().zip(&self.layout.columns).zip(&self.seeds)
        {
            if part.is_none() {
                value = golden.value(field);
            }
            let text =
                value.as_ref().and_then(|value| part.map_or(Some(value.text()), |part| value.part(part)));
            digest = digest.wrapping_add(text.map_or(0, |text| xxh3_64_with_seed(text.as_bytes(), seed)));
            cells.push(match (text, column.kind) {
                (Some(text), ColumnKind::Flag) => Cell::Flag(text == "true"),
                (Some(text), ColumnKind::Number) if text.len() > LONGEST_NUMBER => Cell::Null,
                (text, _) => text.into(),
            });
        }
        for address in &self.layout.addresses {
            let id = address_id(address, cells);
            digest = digest.wrapping_add(
                id.map_or(0, |id| xxh3_64_with_seed(&id.to_le_bytes(), self.seeds[address.id])),
            );
            cells.push(id.map_or(Cell::Null, Cell::Int));
        }
        digest.cast_signed()
    }

    /// Each field's whole value.
    pub fn values<'a>(&'a self, cells: &'a [Cell]) -> impl Iterator<Item = String> + 'a {
        self.origins.iter().zip(cells).filter(|((_, part), _)| part.is_none()).map(|(_, cell)| match cell {
            Cell::Text(text) => (*text).to_owned(),
            Cell::Flag(flag) => flag.to_string(),
            _ => String::new(),
        })
    }
}

/// The groups that have a street. A town alone is no address.
fn address_groups(entity: &Entity) -> Vec<Option<&str>> {
    let mut groups = Vec::new();
    for field in
        entity.fields.iter().filter(|field| matches!(field.kind, FieldType::Street | FieldType::Address))
    {
        if !groups.contains(&field.group.as_deref()) {
            groups.push(field.group.as_deref());
        }
    }
    groups
}

/// The column that holds this part of a group's address: a field of its own, or else a part of one.
fn address_part(
    entity: &Entity,
    origins: &[(usize, Option<&str>)],
    group: Option<&str>,
    part: &str,
) -> Option<usize> {
    let own_type = match part {
        "number" => Some(FieldType::HouseNumber),
        "city" => Some(FieldType::City),
        "postcode" => Some(FieldType::Postcode),
        "country" => Some(FieldType::Country),
        _ => None,
    };
    let find = |kinds: &[FieldType], wanted: Option<&str>| {
        origins.iter().position(|&(field, part)| {
            let field = &entity.fields[field];
            field.group.as_deref() == group && kinds.contains(&field.kind) && part == wanted
        })
    };
    find(own_type.as_slice(), None).or_else(|| find(&[FieldType::Street, FieldType::Address], Some(part)))
}

/// A hash of the folded parts, so equal addresses have one id with no table to look it up in.
fn address_id(address: &Address, cells: &[Cell]) -> Option<i64> {
    let texts = address.parts.map(|column| match column.map(|column| cells[column]) {
        Some(Cell::Text(text)) => text,
        _ => "",
    });
    let hash = || texts.iter().fold(0, |seed, text| xxh3_64_with_seed(fold(text).as_bytes(), seed));
    (!texts[0].is_empty() || !texts[1].is_empty()).then(|| (hash() >> 1).cast_signed())
}

//! A source's `write` and `create`.

use super::Parsed;
use super::document::{Item, Section};
use crate::{ColumnRef, Entity, Input, Mapping, Origin, Table};

/// A written column is read too, so one that `fields` lacks is added to it.
pub fn parse(
    section: &Section,
    entity: &Entity,
    origin: &mut Origin,
    fields: &mut Vec<Mapping>,
) -> Parsed<()> {
    let items = section.map("write", Item::entries)?.unwrap_or_default();
    let creates = section.map("create", Item::flag)?.unwrap_or(false);
    let Some(setting) = items.first().or(section.get("create").filter(|_| creates)) else { return Ok(()) };
    let Origin::Table(table) = origin else { return Err(setting.error("only a database can be written to")) };
    if !table.takes_backrefs() {
        return Err(setting.error("a source without `backref` is read-only; add one"));
    }
    if let Some(item) = section.get("create").filter(|_| creates && table.backref.is_none()) {
        return Err(item.error("a created row is known by its golden id, so `backref` must be a column"));
    }
    table.creates = creates;
    let mut places = Vec::new();
    for item in &items {
        let what = format!("field of `{}`", entity.name);
        places.push(item.find(item.key(), &what, entity.fields.iter().map(|field| field.name.as_str()))?);
        read_too(item, table, fields)?;
        table.writes.push(item.key().to_owned());
    }
    for (item, place) in items.iter().zip(places) {
        let (column, others) = (item.text()?, fields.iter().filter(|mapping| mapping.field != item.key()));
        let is_column = |input: &Input| matches!(input, Input::Column(read) if read.join.is_none() && read.name.eq_ignore_ascii_case(&column));
        if let Some(other) = others.clone().find(|mapping| mapping.inputs.iter().any(is_column)) {
            return Err(
                item.error(format!("`{}` is read from this column too; map it from another", other.field))
            );
        }
        let mut rest = entity.rest_of_address(place).map(|field| &entity.fields[field].name);
        if let Some(name) = rest.find(|name| {
            !table.writes.contains(name) && others.clone().any(|mapping| mapping.field == **name)
        }) {
            return Err(
                item.error(format!("half an address would be a wrong one; write `{name}` too, or neither"))
            );
        }
    }
    Ok(())
}

fn read_too(item: &Item, table: &Table, fields: &mut Vec<Mapping>) -> Parsed<()> {
    let column = item.text()?;
    if column.split_once('.').is_some_and(|(name, _)| table.joins.iter().any(|join| join.name == name)) {
        return Err(item.error("a joined row may be shared, so its columns are never written; remove this"));
    }
    let joining = table.joins.iter().filter(|join| join.from.is_none()).flat_map(|join| &join.on);
    let mut fixed =
        table.key.iter().chain(&table.audit_column).chain(&table.backref).chain(joining.map(|on| &on.0));
    if fixed.any(|name| name.eq_ignore_ascii_case(&column)) {
        return Err(item.error("this column is a key, a stamp or the backref; remove it"));
    }
    match fields.iter().find(|mapping| mapping.field == item.key()) {
        Some(mapping) if mapping.plain_column().is_some_and(|name| name.eq_ignore_ascii_case(&column)) => {}
        Some(_) => {
            let remedy = format!("under `fields`, map it as {} = \"{column}\" or not at all", item.key());
            return Err(
                item.error(format!("a value is written only where it is read as it stands; {remedy}"))
            );
        }
        None => {
            let inputs = vec![Input::Column(ColumnRef { join: None, name: column })];
            fields.push(Mapping { field: item.key().to_owned(), inputs, extract: None, map: None });
        }
    }
    Ok(())
}

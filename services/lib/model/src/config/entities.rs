//! The `[entities.NAME]` tables.

use super::Parsed;
use super::document::Item;
use crate::{Entity, Field, FieldType, Region, Rule, Survive, Thresholds, limits, views};

const RESERVED_COLUMNS: [&str; 5] = ["id", "version", "updated_at", "valid_from", "valid_to"];

pub fn parse(tables: &Item, sources: &[&str]) -> Parsed<Vec<Entity>> {
    let items = tables.entries()?;
    for item in &items {
        let shadows = |other: &&Item| {
            other.key() != item.key() && views(other.key()).any(|view| view.eq_ignore_ascii_case(item.key()))
        };
        if let Some(other) = items.iter().find(shadows) {
            return Err(item.error(format!("`{}` has a table of this name; rename one of them", other.key())));
        }
        if item.key().to_lowercase().starts_with("onefold_") {
            return Err(item.error("names that start with onefold_ are Onefold's own; rename it"));
        }
    }
    items.iter().map(|item| entity(item, sources)).collect()
}

fn entity(item: &Item, sources: &[&str]) -> Parsed<Entity> {
    let keys = ["region", "fields", "match_on", "survive", "thresholds", "pin_model", "dictionaries"];
    let section = item.section(&keys)?;
    let default_rule = section.map("survive", |item| survive(item, None, sources))?;
    let table = section.require("fields", "list them, as in name = \"person_name\"")?;
    let mut fields: Vec<Field> = Vec::new();
    for item in table.entries()? {
        let field = field(&item, sources)?;
        let clashes = |column: &str| column.eq_ignore_ascii_case(&field.name);
        if RESERVED_COLUMNS.into_iter().any(clashes) || fields.iter().any(|other| clashes(&other.name)) {
            return Err(item.error("the golden tables already have a column of this name; rename the field"));
        }
        fields.push(Field { survive: field.survive.or(default_rule.clone()), ..field });
    }
    if !(1..=limits::FIELDS).contains(&fields.len()) {
        return Err(table.error(format!("list between 1 and {} fields", limits::FIELDS)));
    }
    let names = fields.iter().map(|field| field.name.as_str());
    let exact = |list: &Item| list.list()?.iter().map(|item| item.one_of("field", names.clone())).collect();
    Ok(Entity {
        name: item.name()?,
        region: section.map("region", Item::parsed)?.unwrap_or(Region::Neutral),
        match_on: section.map("match_on", exact)?.unwrap_or_default(),
        thresholds: section.map("thresholds", thresholds)?.unwrap_or_default(),
        pin_model: section.map("pin_model", Item::flag)?.unwrap_or(false),
        dictionaries: section.map("dictionaries", Item::text)?.map(|path| item.folder().join(path)),
        fields,
    })
}

fn field(item: &Item, sources: &[&str]) -> Parsed<Field> {
    if !item.is_table() {
        return Ok(Field::new(item.name()?, item.parsed::<FieldType>()?));
    }
    let section = item.section(&["type", "match", "group", "survive", "sources"])?;
    if section.get("sources").is_some() {
        section.require("survive", "`sources` goes with survive = \"priority\"")?;
    }
    Ok(Field {
        name: item.name()?,
        kind: section.require("type", "add one, as in type = \"phone\"")?.parsed()?,
        matched: section.map("match", Item::flag)?.unwrap_or(true),
        group: section.map("group", |item| item.checked_name(item.text()?))?,
        survive: section.map("survive", |rule| survive(rule, section.get("sources"), sources))?,
    })
}

/// Either `{ rule = "priority", sources = [...] }`, or the rule's name with `sources` beside it.
fn survive(item: &Item, order: Option<&Item>, sources: &[&str]) -> Parsed<Survive> {
    if item.is_table() {
        let section = item.section(&["rule", "sources"])?;
        let rule = section.require("rule", "add one, as in rule = \"most_recent\"")?;
        return survive(&rule, section.get("sources").or(order), sources);
    }
    let rule = item.parsed()?;
    let known = |item: &Item| Ok(sources[item.one_of("source", sources.iter().copied())?].to_owned());
    let order = order.map(|list| list.list()?.iter().map(known).collect::<Parsed<Vec<_>>>()).transpose()?;
    match (rule, order) {
        (Rule::Priority, Some(sources)) if !sources.is_empty() => Ok(Survive { rule, sources }),
        (Rule::Priority, _) => {
            Err(item.error("`priority` needs an order; add sources = [\"best\", \"next\"]"))
        }
        (_, Some(_)) => Err(item.error("only the `priority` rule takes `sources`; remove them")),
        (_, None) => Ok(Survive { rule, sources: Vec::new() }),
    }
}

fn thresholds(item: &Item) -> Parsed<Thresholds> {
    let section = item.section(&["merge", "review"])?;
    let default = Thresholds::default();
    let merge = section.map("merge", Item::parsed)?.unwrap_or(default.merge);
    let review = section.map("review", Item::parsed)?.unwrap_or(default.review.min(merge));
    if 0.0 < review && review <= merge && merge < 1.0 {
        return Ok(Thresholds { merge, review });
    }
    Err(item.error("these are probabilities; keep 0 < review <= merge < 1"))
}

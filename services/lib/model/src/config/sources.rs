//! The `[sources.NAME]` tables.

use std::time::Duration;

use jiff::tz::TimeZone;
use regex::Regex;

use super::document::{Item, Section};
use super::{Parsed, deliveries, writes};
use crate::{
    Capture, ColumnRef, Database, Entity, FieldType, Input, Join, Mapping, Origin, Source, Table, ValueMap,
    limits,
};

const KEYS: &[&str] = &[
    "entity",
    "region",
    "url",
    "table",
    "key",
    "capture",
    "audit_column",
    "timezone",
    "poll_every",
    "max_wal",
    "allow_triggers",
    "sweep_every",
    "backref",
    "write",
    "create",
    "where",
    "nulls",
    "joins",
    "fields",
];

pub fn parse(root: &Section, entities: &[Entity]) -> Parsed<Vec<Source>> {
    let tables = root.require("sources", "add a [sources.NAME] table")?;
    let maps = root.map("maps", Item::entries)?.unwrap_or_default();
    let items = tables.entries()?;
    if !(1..=limits::SOURCES).contains(&items.len()) {
        return Err(tables.error(format!("list between 1 and {} sources", limits::SOURCES)));
    }
    items.iter().map(|item| source(item, root, entities, &maps)).collect()
}

fn source(item: &Item, root: &Section, entities: &[Entity], maps: &[Item]) -> Parsed<Source> {
    let section = item.section(&[KEYS, deliveries::KEYS].concat())?;
    let entity = section.require("entity", "say which entity its rows are, as in entity = \"client\"")?;
    let entity = &entities[entity.one_of("entity", entities.iter().map(|entity| entity.name.as_str()))?];
    let mut origin = match deliveries::origin(&section, root)? {
        Some(origin) => origin,
        None => Origin::Table(table(&section)?),
    };
    let mappings = section.require("fields", "map each field to a column, as in name = \"full_name\"")?;
    let mut fields = Vec::new();
    for item in mappings.entries()? {
        let what = format!("field of `{}`", entity.name);
        let field = item.find(item.key(), &what, entity.fields.iter().map(|field| field.name.as_str()))?;
        if let (Origin::Delivery(delivery), FieldType::Number) = (&mut origin, entity.fields[field].kind) {
            delivery.numbers.push(fields.len());
        }
        fields.push(mapping(&item, &origin, maps)?);
    }
    if fields.is_empty() {
        return Err(mappings.error("map at least one field, as in name = \"full_name\""));
    }
    writes::parse(&section, entity, &mut origin, &mut fields)?;
    Ok(Source {
        name: item.name()?,
        entity: entity.name.clone(),
        region: section.map("region", Item::parsed)?.unwrap_or(entity.region),
        nulls: section.map("nulls", Item::texts)?.unwrap_or_default(),
        sweep_every: section.map("sweep_every", Item::duration)?,
        origin,
        fields,
    })
}

fn table(section: &Section) -> Parsed<Table> {
    let database =
        section.require("url", "add one, as in url = \"postgres://USER@HOST/DATABASE\", or else `file`, `command` or capture = \"push\"")?.database()?;
    let key = section.require("key", "name the table's primary key, as in key = \"id\"")?;
    let capture = section.require("capture", "choose \"log\", \"trigger\", \"audit\" or \"sweep\"")?;
    let table = Table {
        name: section.require("table", "add one, as in table = \"client\"")?.text()?,
        key: key.texts()?,
        capture: capture.parsed()?,
        audit_column: section.map("audit_column", Item::text)?,
        timezone: section.map("timezone", timezone)?,
        poll_every: section.map("poll_every", Item::duration)?.unwrap_or(Duration::from_millis(500)),
        max_wal: section.map("max_wal", size)?.or(Some(8 << 30)),
        allow_triggers: section.map("allow_triggers", Item::flag)?.unwrap_or(false),
        backref: section.get("backref").filter(|item| !item.is_table()).map(Item::text).transpose()?,
        link_table: section.get("backref").filter(|item| item.is_table()).map(link_table).transpose()?,
        writes: Vec::new(),
        creates: false,
        filter: section.map("where", Item::text)?,
        joins: joins(section.map("joins", Item::entries)?.unwrap_or_default())?,
        database,
    };
    if table.key.is_empty() {
        return Err(key.error("name at least one column"));
    }
    match (table.capture, &table.database) {
        (Capture::Audit, _) => {
            drop(section.require("audit_column", "name the column that stamps each change")?)
        }
        (Capture::Log, Database::Mysql(_) | Database::Postgres(_) | Database::SqlServer(_))
        | (Capture::Trigger | Capture::Sweep, _) => {}
        (Capture::Log, _) => {
            return Err(capture.error("SQLite has no log to read; use \"trigger\", \"audit\" or \"sweep\""));
        }
    }
    if let (Some(item), Some(backref)) = (section.get("backref"), &table.backref)
        && table.key.iter().chain(&table.audit_column).any(|column| column.eq_ignore_ascii_case(backref))
    {
        return Err(
            item.error("Onefold overwrites this column with golden ids; give it a new column of its own")
        );
    }
    Ok(table)
}

fn size(item: &Item) -> Parsed<u64> {
    let text = item.scalar()?.to_uppercase();
    let bytes =
        |(unit, size): (&str, u64)| text.strip_suffix(unit)?.trim().parse::<u64>().ok()?.checked_mul(size);
    let bytes = [("MB", 1 << 20), ("GB", 1 << 30)].into_iter().find_map(bytes).filter(|&bytes| bytes > 0);
    bytes.ok_or_else(|| item.error("write a size, as in \"500MB\" or \"8GB\""))
}

fn link_table(item: &Item) -> Parsed<String> {
    item.section(&["table"])?.require("table", "add one, as in table = \"onefold_links\"")?.text()
}

fn timezone(item: &Item) -> Parsed<TimeZone> {
    TimeZone::get(&item.text()?).map_err(|_| item.error("write an IANA zone, as in \"Europe/Prague\""))
}

/// Orders the joins so that each follows the one that it starts from.
fn joins(mut waiting: Vec<Item>) -> Parsed<Vec<Join>> {
    let names: Vec<&str> = waiting.iter().map(Item::key).collect();
    let mut joins: Vec<Join> = Vec::new();
    while let Some(first) = waiting.first().cloned() {
        let before = joins.len();
        for item in std::mem::take(&mut waiting) {
            let section = item.section(&["table", "on", "from", "where", "latest", "audit_column"])?;
            let parent = section.map("from", |from| from.one_of("join", names.iter().copied()))?;
            match parent.map(|parent| joins.iter().position(|join| join.name == names[parent])) {
                Some(None) => waiting.push(item),
                from => joins.push(join(&item, &section, from.flatten())?),
            }
        }
        if joins.len() == before {
            return Err(first.error("`from` leads in a circle; start one join from the source's table"));
        }
    }
    Ok(joins)
}

fn join(item: &Item, section: &Section, from: Option<usize>) -> Parsed<Join> {
    let remedy = "pair the columns, as in on = { address_id = \"id\" }";
    let on = section.require("on", remedy)?;
    let pairs = on.entries()?;
    if pairs.is_empty() {
        return Err(on.error(remedy));
    }
    Ok(Join {
        name: item.name()?,
        table: section.map("table", Item::text)?.unwrap_or_else(|| item.key().to_owned()),
        on: pairs.iter().map(|pair| Ok((pair.key().to_owned(), pair.text()?))).collect::<Parsed<_>>()?,
        filter: section.map("where", Item::text)?,
        latest: section.map("latest", Item::text)?,
        audit_column: section.map("audit_column", Item::text)?,
        from,
    })
}

fn mapping(item: &Item, origin: &Origin, maps: &[Item]) -> Parsed<Mapping> {
    let field = item.key().to_owned();
    if !item.is_table() {
        return Ok(Mapping { field, inputs: columns(item, origin)?, extract: None, map: None });
    }
    let section = item.section(&["column", "sql", "extract", "map"])?;
    let inputs = match (section.get("column"), section.get("sql")) {
        (Some(column), None) => columns(column, origin)?,
        (None, Some(sql)) if matches!(origin, Origin::Table(_)) => vec![Input::Sql(sql.text()?)],
        (None, Some(sql)) => {
            return Err(sql.error("only a database can run SQL; use `column`, with `extract` or `map`"));
        }
        _ => return Err(item.error("give either `column` or `sql`")),
    };
    let map = section.map("map", |name| value_map(&maps[name.one_of("map", maps.iter().map(Item::key))?]))?;
    Ok(Mapping { field, inputs, extract: section.map("extract", Item::parsed::<Regex>)?, map })
}

fn columns(item: &Item, origin: &Origin) -> Parsed<Vec<Input>> {
    let mut inputs = Vec::new();
    for text in item.texts()? {
        let Origin::Table(table) = origin else {
            deliveries::check_column(item, &text, origin)?;
            inputs.push(Input::Column(ColumnRef { join: None, name: text }));
            continue;
        };
        let joined = text.split_once('.').and_then(|(join, name)| {
            let join = table.joins.iter().position(|known| known.name == join)?;
            Some(ColumnRef { join: Some(join), name: name.to_owned() })
        });
        let column = joined.unwrap_or(ColumnRef { join: None, name: text });
        if column.join.is_none()
            && table.backref.as_ref().is_some_and(|b| b.eq_ignore_ascii_case(&column.name))
        {
            return Err(item.error("this is the backref column, which Onefold overwrites; map another one"));
        }
        inputs.push(Input::Column(column));
    }
    if inputs.is_empty() { Err(item.error("name at least one column")) } else { Ok(inputs) }
}

fn value_map(item: &Item) -> Parsed<ValueMap> {
    let entries = item.entries()?;
    let pairs = entries.iter().map(|entry| Ok((entry.key().to_owned(), entry.scalar()?)));
    let mut values = pairs.collect::<Parsed<std::collections::BTreeMap<_, _>>>()?;
    Ok(ValueMap { otherwise: values.remove("else"), values })
}

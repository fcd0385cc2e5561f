//! Reads `vault.toml`, and checks it against the staged tables.

use std::collections::HashMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use onefold_model::{ConfigError, Document, Item, Section};
use onefold_sql::literal;

use super::{End, Expiry, Link, Load, Prefixes, Satellite, golden_end, source_end};
use crate::Project;
use crate::connection::{Columns, Connection};
use crate::generate::script::{Column, source_key};

type Parsed<T> = Result<T, ConfigError>;

const PARTS: [(&str, &[&str]); 3] = [
    ("hubs", &["table", "key"]),
    ("links", &["table", "hubs", "expires", "driving"]),
    ("satellites", &["parent", "table", "key", "columns", "ignore", "multi_active", "expires"]),
];

pub struct Metadata {
    pub prefixes: Prefixes,
    /// For each entity, the fields that its change hashes leave out.
    pub ignored: HashMap<String, Vec<String>>,
    pub themes: Vec<(String, Vec<Load>)>,
}

/// A hub, a link or a satellite.
struct Part<'a> {
    theme: usize,
    kind: &'static str,
    item: Item<'a>,
    keys: Section<'a>,
}

struct Reader<'a> {
    project: &'a Project,
    parts: Vec<Part<'a>>,
    /// Each staged table's quoted name and columns.
    tables: HashMap<String, (String, Columns)>,
}

/// Themes other than `only` are left empty.
pub async fn read(project: &Project, only: Option<&str>) -> Result<Metadata> {
    let file = project.folder.join("vault.toml");
    let text = if file.exists() {
        std::fs::read_to_string(&file).context("cannot read vault.toml")?
    } else {
        String::new()
    };
    let document = Document::parse(&text, &file, &crate::variable)?;
    let root = document.root().section(&["prefixes", "entities", "themes"])?;
    let prefixes = root.map("prefixes", |item| item.section(&["hub", "link", "satellite"]))?;
    let prefix = |kind: &str, default: &str| match prefixes.as_ref().and_then(|section| section.get(kind)) {
        Some(item) => item.checked_name(item.text()?),
        None => Ok(default.to_owned()),
    };
    let prefixes = Prefixes {
        hub: prefix("hub", "hub_")?,
        link: prefix("link", "link_")?,
        satellite: prefix("satellite", "sat_")?,
    };
    let mut metadata = Metadata { prefixes, ignored: HashMap::new(), themes: Vec::new() };
    for item in root.map("entities", Item::entries)?.unwrap_or_default() {
        let entity = project.config.entity(item.key()).map_err(|unknown| item.error(unknown))?;
        let ignored = chosen(item.section(&["ignore"])?.get("ignore"), &Column::fields(entity))?;
        metadata.ignored.insert(entity.name.clone(), ignored.into_iter().map(|column| column.name).collect());
    }
    let mut reader = Reader { project, parts: Vec::new(), tables: HashMap::new() };
    for (theme, item) in root.map("themes", Item::entries)?.unwrap_or_default().iter().enumerate() {
        let section = item.section(&PARTS.map(|(kind, _)| kind))?;
        metadata.themes.push((item.name()?, Vec::new()));
        for (kind, keys) in PARTS {
            for item in section.map(kind, Item::entries)?.unwrap_or_default() {
                item.name()?;
                if reader.find(kind, item.key()).is_some() || project.config.entity(item.key()).is_ok() {
                    return Err(item.error("this name is taken; choose another").into());
                }
                reader.parts.push(Part { theme, kind, keys: item.section(keys)?, item });
            }
        }
    }
    if !reader.parts.is_empty() {
        let mut store = Connection::to_read(&project.config.store).await?;
        for table in reader.parts.iter().filter_map(|part| part.keys.get("table")) {
            let name = table.text()?;
            reader.tables.insert(name.clone(), (store.table(&name), store.columns(&name).await?));
        }
    }
    for part in &reader.parts {
        let (theme, loads) = &mut metadata.themes[part.theme];
        if only.is_none_or(|only| only == theme) {
            loads.push(reader.load(part)?);
        }
    }
    Ok(metadata)
}

/// The columns that a list names.
fn chosen(list: Option<&Item>, columns: &[Column]) -> Parsed<Vec<Column>> {
    let find =
        |item: &Item| Ok(columns[item.one_of("column", columns.iter().map(|it| it.name.as_str()))?].clone());
    list.map_or(Ok(Vec::new()), Item::list)?.iter().map(find).collect()
}

fn flag(part: &Part, key: &str) -> Parsed<bool> {
    Ok(part.keys.map(key, Item::flag)?.unwrap_or(false))
}

impl<'a> Reader<'a> {
    fn find(&self, kind: &str, name: &str) -> Option<&Part<'a>> {
        self.parts.iter().find(|part| part.kind == kind && part.item.key() == name)
    }

    /// A load of nothing yet from a part's table, and that table's columns.
    fn staged(&self, part: &Part) -> Parsed<(Load, Vec<Column>)> {
        let item = part.keys.require("table", "name the staged table")?;
        let name = item.text()?;
        let found = self.tables.get(&name).filter(|(_, columns)| !columns.is_empty());
        let (from, columns) =
            found.ok_or_else(|| item.error("the store has no such table; run the job that stages it"))?;
        let columns = columns.iter().map(|(name, kind)| Column::of_input(name, *kind)).collect();
        Ok((Load { from: from.clone(), origin: literal(&name), ..Load::default() }, columns))
    }

    /// `hub` names a hub, an entity, or a source for its entity's hub of keys. `given` are its key's values.
    fn end(&self, item: &Item, hub: &str, given: &[Column]) -> Parsed<End> {
        let (config, on_postgres) = (&self.project.config, self.project.is_on_postgres());
        let hubs = self.parts.iter().filter(|part| part.kind == "hubs").map(|part| part.item.key());
        let known = hubs
            .chain(config.entities.iter().map(|it| &*it.name))
            .chain(config.sources.iter().map(|it| &*it.name));
        item.find(hub, "hub", known)?;
        let mut end = match (self.find("hubs", hub), config.source(hub)) {
            (Some(part), _) => End { hub: hub.into(), role: hub.into(), key: self.key(part)? },
            (None, Ok(source)) if config.entity(hub).is_err() && !given.is_empty() => {
                let key = source_key(given.iter().map(|column| &column.sql));
                return Ok(source_end(&source.entity, &literal(hub), &key));
            }
            _ => golden_end(hub, ""),
        };
        if given.len() != end.key.len() {
            return Err(item.error(format!(
                "name one column for each in the key of {hub}, which has {}",
                end.key.len()
            )));
        }
        for (column, given) in end.key.iter_mut().zip(given) {
            column.sql = if column.kind == given.kind {
                given.sql.clone()
            } else {
                column.kind.cast(&given.sql, on_postgres)
            };
        }
        Ok(end)
    }

    fn key(&self, hub: &Part) -> Parsed<Vec<Column>> {
        let item = hub.keys.require("key", "name the columns of its business key")?;
        Some(chosen(Some(&item), &self.staged(hub)?.1)?)
            .filter(|key| !key.is_empty())
            .ok_or_else(|| item.error("name a column"))
    }

    /// The ends of a hub or a link, as its own table gives them.
    fn ends(&self, part: &Part) -> Parsed<Vec<End>> {
        if part.kind == "hubs" {
            return Ok(vec![self.end(&part.item, part.item.key(), &self.key(part)?)?]);
        }
        let (columns, hubs) =
            (self.staged(part)?.1, part.keys.require("hubs", "write hubs = { HUB = \"COLUMN\", ... }")?);
        let end = |item: &Item| {
            if !item.is_table() {
                return self.end(item, item.key(), &chosen(Some(item), &columns)?);
            }
            let role = item.section(&["hub", "key"])?;
            let hub = role.require("hub", "name the hub that plays this part")?;
            Ok(End {
                role: item.name()?,
                ..self.end(&hub, &hub.text()?, &chosen(role.get("key"), &columns)?)?
            })
        };
        let ends: Vec<End> = hubs.entries()?.iter().map(end).collect::<Parsed<_>>()?;
        match ends.len() > 1 && ends.iter().map(|end| &end.role).all_unique() {
            true => Ok(ends),
            false => Err(hubs
                .error("name two hubs or more. One that comes twice needs ROLE = { hub = ..., key = ... }")),
        }
    }

    fn load(&self, part: &Part) -> Parsed<Load> {
        let name = part.item.key().to_owned();
        if part.kind == "satellites" {
            return self.satellite(part, name);
        }
        let (load, mut ends) = (self.staged(part)?.0, self.ends(part)?);
        if part.kind == "hubs" {
            return Ok(Load { name: format!("hub_{name}"), ends, ..load });
        }
        let mut expiry = Expiry::Never;
        if let Some(driving) = part.keys.get("driving") {
            let hubs = part.keys.require("hubs", "")?.entries()?;
            ends.swap(0, driving.one_of("hub", hubs.iter().map(Item::key))?);
            expiry = Expiry::Replaced;
        }
        let link =
            Link { name: name.clone(), expiry: if flag(part, "expires")? { Expiry::Absent } else { expiry } };
        Ok(Load { name: format!("link_{name}"), ends, link: Some(link), ..load })
    }

    fn satellite(&self, part: &Part, name: String) -> Parsed<Load> {
        let item = part.keys.require("parent", "name the hub or the link that it describes")?;
        let parent = item.text()?;
        let own = self.find("hubs", &parent).or(self.find("links", &parent));
        let (load, columns) =
            self.staged(own.filter(|_| part.keys.get("table").is_none()).unwrap_or(part))?;
        let mut key = chosen(part.keys.get("key"), &columns)?;
        let ends = match own {
            None => vec![self.end(&item, &parent, &key)?],
            Some(own) if part.keys.get("table").is_none() && key.is_empty() => self.ends(own)?,
            Some(own) => {
                let (mut rest, ends) = (key.iter().cloned(), self.ends(own)?);
                let moved = |end: End| {
                    // A source's end holds the source's name, and then its key.
                    let source =
                        self.project.config.sources.iter().find(|it| literal(&it.name) == end.key[0].sql);
                    let (hub, width) = source.map_or((&end.hub, end.key.len()), |it| (&it.name, 1));
                    let given = rest.by_ref().take(width).collect_vec();
                    Ok(End {
                        role: end.role.clone(),
                        ..self.end(part.keys.get("key").unwrap_or(&part.item), hub, &given)?
                    })
                };
                ends.into_iter().map(moved).collect::<Parsed<_>>()?
            }
        };
        let is_key =
            |column: &&Column| ends.iter().flat_map(|end| &end.key).any(|key| key.sql.contains(&column.sql));
        key.extend(columns.iter().filter(is_key).cloned());
        let multi_active = chosen(part.keys.get("multi_active"), &columns)?;
        let stated = match part.keys.get("columns") {
            Some(list) => chosen(Some(list), &columns)?,
            None => columns
                .iter()
                .filter(|column| key.iter().all(|key| key.name != column.name))
                .cloned()
                .collect(),
        };
        let payload =
            multi_active.iter().cloned().chain(stated).unique_by(|column| column.name.clone()).collect_vec();
        if payload.is_empty() {
            return Err(part.item.error("it has no column besides its key"));
        }
        let names = |columns: Vec<Column>| columns.into_iter().map(|column| column.name).collect();
        let (ignored, expires) = (names(chosen(part.keys.get("ignore"), &payload)?), flag(part, "expires")?);
        let satellite = Satellite {
            name: name.clone(),
            columns: payload.clone(),
            multi_active: names(multi_active),
            expires,
            source: None,
        };
        let parent = own.filter(|own| own.kind == "links").map(|_| parent);
        Ok(Load {
            name: format!("sat_{name}"),
            ends,
            parent,
            satellites: vec![satellite],
            payload,
            ignored,
            ..load
        })
    }
}

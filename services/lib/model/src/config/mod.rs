//! `onefold.toml`.

mod deliveries;
mod document;
mod entities;
mod sources;
#[cfg(test)]
mod tests;
mod variables;
mod writes;

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{API_SOURCE, Database, Entity, SecretUrl, Source, UnknownName};
pub use document::{Document, Item, Section};
pub use variables::expand as expand_variables;

#[derive(Debug, Clone)]
pub struct Config {
    pub store: Database,
    /// The nodes of one RabbitMQ cluster. With none, the bus is in-process.
    pub brokers: Vec<SecretUrl>,
    pub listen: SocketAddr,
    pub retention: Retention,
    /// Whether golden events are published as JSON too.
    pub json_events: bool,
    /// The requests that one token may make in a second.
    pub rate_limit: u32,
    pub entities: Vec<Entity>,
    pub sources: Vec<Source>,
}

/// `None` keeps for ever.
#[derive(Debug, Clone, Copy, Default)]
pub struct Retention {
    /// From when a golden version was replaced.
    pub history: Option<Duration>,
    /// From when an item last failed.
    pub parked: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}. Run in the folder that holds onefold.toml, or pass --config FILE", file.display())]
    Unreadable { file: PathBuf, cause: std::io::Error },
    #[error("{}, line {line}: {message}", file.display())]
    Invalid { file: PathBuf, line: usize, message: String },
}

type Parsed<T> = Result<T, ConfigError>;

impl Config {
    pub fn load(file: &Path) -> Parsed<Self> {
        let unreadable = |cause| ConfigError::Unreadable { file: file.to_owned(), cause };
        let text = std::fs::read_to_string(file).map_err(unreadable)?;
        let file = std::path::absolute(file).map_err(unreadable)?;
        Self::parse(&text, &file, &|name| std::env::var(name).ok())
    }

    /// `file` names the text in errors, and relative paths start at its folder.
    pub fn parse(text: &str, file: &Path, variable: &dyn Fn(&str) -> Option<String>) -> Parsed<Self> {
        let document = Document::parse(text, file, variable)?;
        let root = document.root().section(&[
            "store",
            "broker",
            "api",
            "json_events",
            "retention",
            "entities",
            "sources",
            "maps",
        ])?;
        let store = root.map("store", store)?;
        let api = |api: &Item| {
            let api = api.section(&["listen", "rate_limit"])?;
            Ok((api.map("listen", address)?, api.map("rate_limit", Item::parsed::<NonZeroU32>)?))
        };
        let (listen, rate_limit) = root.map("api", api)?.unwrap_or_default();
        let source_names = root.require("sources", "add a [sources.NAME] table")?.entries()?;
        if let Some(item) = source_names.iter().find(|item| item.key() == API_SOURCE) {
            return Err(item.error("records that are made through the API have this source; rename yours"));
        }
        let source_names: Vec<&str> = source_names.iter().map(Item::key).collect();
        let entities = root.require("entities", "add an [entities.NAME.fields] table")?;
        let entities = entities::parse(&entities, &source_names)?;
        Ok(Self {
            store: store.unwrap_or_else(|| Database::Sqlite(document.folder().join("onefold.db"))),
            brokers: root
                .map("broker", |list| list.list()?.iter().map(broker).collect())?
                .unwrap_or_default(),
            listen: listen.unwrap_or(SocketAddr::from(([127, 0, 0, 1], 8420))),
            retention: root.map("retention", retention)?.unwrap_or_default(),
            json_events: root.map("json_events", Item::flag)?.unwrap_or(false),
            rate_limit: rate_limit.map_or(10_000, NonZeroU32::get),
            sources: sources::parse(&root, &entities)?,
            entities,
        })
    }

    pub fn entity(&self, name: &str) -> Result<&Entity, UnknownName> {
        let names = self.entities.iter().map(|entity| entity.name.as_str());
        let found = self.entities.iter().find(|entity| entity.name == name);
        found.ok_or_else(|| UnknownName::new("entity", name, names))
    }

    pub fn source(&self, name: &str) -> Result<&Source, UnknownName> {
        let names = self.sources.iter().map(|source| source.name.as_str());
        let found = self.sources.iter().find(|source| source.name == name);
        found.ok_or_else(|| UnknownName::new("source", name, names))
    }

    pub fn sources_of(&self, entity: &str) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(move |source| source.entity == entity)
    }
}

fn store(item: &Item) -> Parsed<Database> {
    match item.database()? {
        Database::Mysql(_) | Database::SqlServer(_) => {
            Err(item.error("the golden store is PostgreSQL or SQLite: use postgres:// or sqlite:"))
        }
        database => Ok(database),
    }
}

fn retention(item: &Item) -> Parsed<Retention> {
    let section = item.section(&["history", "parked"])?;
    Ok(Retention {
        history: section.map("history", Item::duration)?,
        parked: section.map("parked", Item::duration)?,
    })
}

fn broker(item: &Item) -> Parsed<SecretUrl> {
    let url = SecretUrl::parse(&item.url()?).map_err(|why| item.error(why))?;
    match url.expose().scheme() {
        "amqp" | "amqps" => url.with_tls_files(item.folder()).map_err(|why| item.error(why)),
        _ => Err(item.error("a broker's URL starts with amqp:// or amqps://")),
    }
}

fn address(item: &Item) -> Parsed<SocketAddr> {
    item.text()?.parse().map_err(|_| item.error("write an IP address and a port, as in \"127.0.0.1:8420\""))
}

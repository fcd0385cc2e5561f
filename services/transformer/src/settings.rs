//! The part of the config that one transformer follows.

use std::path::Path;

use onefold_model::{Config, Entity, Fault, Result, Retention, Source};
use onefold_resolve::clean::Dictionaries;
use xxhash_rust::xxh3::Xxh3;

use crate::columns::Columns;

pub struct Settings {
    pub entity: Entity,
    pub sources: Vec<Source>,
    pub dictionaries: Dictionaries,
    pub columns: Columns,
    pub field_names: Vec<String>,
    /// Changes whenever the same records could give other golden ones.
    pub hash: i64,
    /// False where no application could hear them.
    pub sends_events: bool,
    pub json_events: bool,
    pub retention: Retention,
}

impl Settings {
    pub fn new(config: &Config, entity: &str, sends_events: bool) -> Result<Self> {
        let entity = config.entity(entity).map_err(Fault::setup)?.clone();
        let sources: Vec<Source> = config.sources_of(&entity.name).cloned().collect();
        let regions: Vec<_> = sources.iter().map(|source| (&source.name, source.region)).collect();
        let mut hash = Xxh3::new();
        let rules = Entity { dictionaries: None, ..entity.clone() };
        hash.update(serde_json::json!([env!("CARGO_PKG_VERSION"), rules, regions]).to_string().as_bytes());
        let mut dictionaries = Dictionaries::default();
        if let Some(folder) = &entity.dictionaries {
            dictionaries = onefold_files::read_dictionaries(folder).map_err(Fault::setup)?;
            hash_files(&mut hash, folder).map_err(|cause| Fault::setup(cause).at(folder.display()))?;
        }
        Ok(Self {
            columns: Columns::new(&entity),
            field_names: entity.fields.iter().map(|field| field.name.clone()).collect(),
            hash: hash.digest().cast_signed(),
            entity,
            sources,
            dictionaries,
            sends_events,
            json_events: config.json_events,
            retention: config.retention,
        })
    }

    /// `value` gives each of a row's fields.
    pub fn row_hash<'a>(&self, value: impl Fn(usize) -> Option<&'a str>) -> i64 {
        onefold_model::content_hash(
            self.field_names.iter().enumerate().map(|(field, name)| (name.as_str(), value(field))),
        )
    }

    /// For each of these names, its place among the entity's fields.
    pub fn places_of(&self, names: &[String]) -> Vec<Option<usize>> {
        names.iter().map(|name| self.field_names.iter().position(|known| known == name)).collect()
    }

    /// For each of the entity's fields, its place among these names.
    pub fn columns_in(&self, names: &[String]) -> Vec<Option<usize>> {
        self.field_names.iter().map(|field| names.iter().position(|name| name == field)).collect()
    }

    /// The names of the sources that take back-references.
    pub fn written_sources(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().filter(|source| source.takes_backrefs()).map(|source| source.name.as_str())
    }
}

fn hash_files(hash: &mut Xxh3, folder: &Path) -> std::io::Result<()> {
    let mut paths =
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths.iter().filter(|path| path.is_file()) {
        hash.update(path.file_name().unwrap_or_default().as_encoded_bytes());
        hash.update(&std::fs::read(path)?);
    }
    Ok(())
}

/// Puts values into the entity's order of fields, given each one's place.
pub fn arrange<T: Clone + Default>(
    into: &mut [T],
    places: &[Option<usize>],
    values: impl IntoIterator<Item = T>,
) {
    into.fill(T::default());
    for (place, value) in places.iter().zip(values) {
        if let Some(place) = place {
            into[*place] = value;
        }
    }
}

//! The Data Vault: what is loaded from where.

mod load;
mod metadata;

use anyhow::{Result, ensure};
use itertools::Itertools;
use onefold_model::{API_SOURCE, Entity, UnknownName};
use onefold_sql::quoted;
use onefold_store::records_query;

use super::script::{Column, Script, text};
use crate::Project;
use crate::kind::Kind;

/// What the tables' names start with.
struct Prefixes {
    hub: String,
    link: String,
    satellite: String,
}

/// How a staged row names a hub.
#[derive(Clone)]
struct End {
    hub: String,
    /// The hub's name, or its part in a link that has it twice.
    role: String,
    /// By the hub's names for them.
    key: Vec<Column>,
}

#[derive(Clone)]
struct Link {
    name: String,
    expiry: Expiry,
}

#[derive(Clone, Copy, PartialEq)]
enum Expiry {
    Never,
    /// When the staged table no longer has it.
    Absent,
    /// When its first end is staged with others.
    Replaced,
}

struct Satellite {
    name: String,
    columns: Vec<Column>,
    /// The columns that tell one parent's current rows apart.
    multi_active: Vec<String>,
    /// Whether a parent that is no longer staged loses its current rows.
    expires: bool,
    /// Of an entity's rows, the source that it takes.
    source: Option<String>,
}

/// One pass over a staged relation, and the tables that it feeds.
#[derive(Default)]
struct Load {
    name: String,
    /// What follows FROM. It is called `t`.
    from: String,
    /// An expression for `record_source`.
    origin: String,
    ends: Vec<End>,
    link: Option<Link>,
    /// The link that the satellites describe. Otherwise they describe the first end.
    parent: Option<String>,
    satellites: Vec<Satellite>,
    payload: Vec<Column>,
    /// Columns whose change alone makes no new row.
    ignored: Vec<String>,
    /// It comes from the store, where the first end is unique and no key is missing.
    is_golden: bool,
}

fn golden_end(entity: &str, id: &str) -> End {
    let key = vec![Column { name: "id".into(), kind: Kind::Integer, sql: id.into() }];
    End { hub: entity.into(), role: entity.into(), key }
}

fn source_end(entity: &str, source: &str, key: &str) -> End {
    let column = |name: &str, sql: &str| Column { name: name.into(), kind: Kind::Text, sql: sql.into() };
    let hub = format!("{entity}_key");
    End { role: hub.clone(), hub, key: vec![column("source", source), column("key", key)] }
}

fn entity_loads(project: &Project, entity: &Entity, ignored: Vec<String>) -> [Load; 2] {
    let (name, golden) = (&entity.name, Column::fields(entity));
    let satellite = |name: String, columns, source| Satellite {
        name,
        columns,
        multi_active: vec![],
        expires: true,
        source,
    };
    let fields = golden.iter().map(|column| column.name.as_str()).collect_vec();
    let of_source = |source: &str, fields: &[&str]| {
        let columns = fields.iter().map(|field| Column::of_input(field, Kind::Text)).collect();
        satellite(format!("{name}_{source}"), columns, Some(source.into()))
    };
    let sources = project.config.sources_of(name).map(|source| {
        of_source(&source.name, &source.fields.iter().map(|mapping| mapping.field.as_str()).collect_vec())
    });
    let rows = Load {
        name: format!("{name}_rows"),
        from: format!("({})", records_query(name, &fields, project.is_on_postgres())),
        origin: "t._source".into(),
        ends: vec![source_end(name, "t._source", "t._key"), golden_end(name, "t._id")],
        link: Some(Link { name: format!("{name}_same_as"), expiry: Expiry::Absent }),
        satellites: sources.chain([of_source(API_SOURCE, &fields)]).collect(),
        payload: fields.iter().map(|field| Column::of_input(field, Kind::Text)).collect(),
        ignored: ignored.clone(),
        is_golden: true,
        ..Load::default()
    };
    let records = Load {
        name: name.clone(),
        from: quoted(name),
        origin: "'onefold'".into(),
        ends: vec![golden_end(name, "t.id")],
        satellites: vec![satellite(name.clone(), golden.clone(), None)],
        payload: golden,
        ignored,
        is_golden: true,
        ..Load::default()
    };
    [records, rows]
}

/// An erased party keeps only its row in the hub, which holds nothing but the id.
fn erasure(entity: &str, [records, rows]: &[Load; 2], prefixes: &Prefixes) -> Vec<String> {
    let table = |prefix: &str, name: &str| quoted(&format!("{prefix}{name}"));
    let [hash, key_hash, erasures, links] =
        ["hk", "key_hk", "erasures", "links"].map(|end| quoted(&format!("{entity}_{end}")));
    let (hub, keys) = (table(&prefixes.hub, entity), table(&prefixes.hub, &rows.ends[0].hub));
    let same_as = table(&prefixes.link, &format!("{entity}_same_as"));
    let erased = format!("{hash} IN (SELECT h.{hash} FROM {erasures} e JOIN {hub} h ON h.id = e.id)");
    let its_keys = format!(
        "{key_hash} IN (SELECT {key_hash} FROM {same_as} JOIN {keys} k USING ({key_hash})\n  WHERE {erased}\n  \
         AND NOT EXISTS (SELECT 1 FROM {links} l WHERE l.key = k.key AND l.source = k.source))"
    );
    let of_keys = rows.satellites.iter().map(|it| table(&prefixes.satellite, &it.name)).chain([keys]);
    let of_ids = [same_as, table(&prefixes.satellite, &records.name)];
    let delete = |table, condition| {
        format!("DELETE FROM {table} WHERE EXISTS (SELECT 1 FROM {erasures}) AND {condition}")
    };
    of_keys.map(|table| delete(table, &its_keys)).chain(of_ids.map(|table| delete(table, &erased))).collect()
}

/// A job and DDL for each theme, and the job that calls them all.
pub async fn scripts(project: &Project, only: Option<&str>) -> Result<Vec<Script>> {
    let (mut metadata, on_postgres) = (metadata::read(project, only).await?, project.is_on_postgres());
    let (prefixes, mut themes) = (&metadata.prefixes, Vec::new());
    let theme = |name: &str, loads: &[Load]| {
        let mut script = Script::new(format!("vault_{name}"), on_postgres);
        loads.iter().try_for_each(|load| load.write(&mut script, prefixes)).map(|()| script)
    };
    for entity in &project.config.entities {
        let loads = entity_loads(project, entity, metadata.ignored.remove(&entity.name).unwrap_or_default());
        let mut script = theme(&entity.name, &loads)?;
        script.run("erase", &erasure(&entity.name, &loads, prefixes));
        themes.push((&entity.name, script));
    }
    for (name, loads) in &metadata.themes {
        themes.push((name, theme(name, loads)?));
    }
    let known = themes.iter().map(|(name, _)| name.as_str());
    ensure!(known.clone().all_unique(), "a theme has the name of an entity; rename it");
    if let Some(name) = only {
        ensure!(known.clone().contains(name), UnknownName::new("theme", name, known));
    }
    let mut all = Script::new("vault", on_postgres);
    themes.iter().for_each(|(name, script)| all.step(name, &[("call", text(&script.name))]));
    let chosen = themes.into_iter().filter(|(name, _)| only.is_none_or(|only| only == *name));
    Ok(chosen.map(|(_, script)| script).chain(only.is_none().then_some(all)).collect())
}

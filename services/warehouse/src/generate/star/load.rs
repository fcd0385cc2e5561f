//! The DDL and the SQL of one table.

use anyhow::{Context, Result};
use itertools::Itertools;
use onefold_sql::{literal, quoted};

use super::{Field, Layer, Lookup, Role, Table};
use crate::generate::script::{Column, Script, key, names, same, source_key, text, texts};

/// The surrogate key of a dimension's unknown member.
const UNKNOWN: i64 = -1;

/// Holds if any of these columns differs between `s` and `t`.
fn differs(columns: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let one = |name: &str| format!("s.{0} IS DISTINCT FROM t.{0}", quoted(name));
    format!("({})", columns.into_iter().map(|name| one(name.as_ref())).join("\n    OR "))
}

fn assigned(columns: &[&Column]) -> String {
    columns.iter().map(|column| format!("{0} = s.{0}", quoted(&column.name))).join(", ")
}

fn titles<'a>(columns: &[&'a Column]) -> Vec<&'a str> {
    columns.iter().map(|column| column.name.as_str()).collect()
}

impl Table {
    pub fn write(&self, script: &mut Script, all: &[Table]) -> Result<()> {
        let stage = format!("stage_{}", self.name);
        if self.layer == Layer::Staging {
            return self.staging(script, &stage);
        }
        let values = self.fields.iter().map(|field| field.column.selected()).join(",\n  ");
        let distinct = if self.layer == Layer::Dimension && self.entity.is_none() { " DISTINCT" } else { "" };
        let select = ("select", text(&format!("SELECT{distinct}\n  {values}\nFROM {}", self.from.text)));
        let missing = self.key().iter().map(|name| format!("{} IS NULL", quoted(name))).join(" OR ");
        let reject = ("reject", format!("{{ {} = {} }}", key("its key is missing"), text(&missing)));
        match self.entity {
            Some(_) => script.step(&stage, &[select, ("unique", texts(self.key()))]),
            None => script.change(&stage, &[select, reject, ("unique", texts(self.key()))]),
        }
        let stage = format!("{{{stage}}}");
        if self.layer == Layer::Dimension {
            self.dimension(script, &stage)
        } else {
            self.fact(script, &stage, all)
        }
    }

    fn staging(&self, script: &mut Script, stage: &str) -> Result<()> {
        script.table(
            &self.name,
            &self.fields.iter().map(|field| field.column.defined()).collect_vec(),
            "",
        )?;
        let column = |Field { column: Column { name, kind, sql }, role, span, .. }: &Field| {
            let mut keys = format!("type = {}", text(kind.name()));
            keys.extend((sql != name).then(|| format!(", from = {}", text(sql))));
            keys.extend(span.map(|(first, last)| format!(", at = [{first}, {last}]")));
            keys.extend((*role != Role::Plain).then_some(", required = true"));
            (format!("columns.{}", key(name)), format!("{{ {keys} }}"))
        };
        let mut keys = match self.from.text.split_once(':') {
            Some((source, table)) => vec![("from", text(source.trim())), ("table", text(table.trim()))],
            None => vec![("file", text(&self.from.text))],
        };
        keys.extend((!self.encoding.is_empty()).then(|| ("encoding", text(&self.encoding))));
        keys.push(("unique", texts(self.key())));
        let columns = self.fields.iter().map(column).collect_vec();
        keys.extend(columns.iter().map(|(key, value)| (key.as_str(), value.clone())));
        script.step(stage, &keys);
        script.change(
            &self.name,
            &[("export", text(stage)), ("table", text(&self.name)), ("mode", text("truncate"))],
        );
        Ok(())
    }

    fn dimension(&self, script: &mut Script, stage: &str) -> Result<()> {
        let (all, key) = (self.columns(|_| true), self.key());
        let mut columns = vec![(self.surrogate(), script.counter().into())];
        columns.extend(all.iter().map(|column| column.defined()));
        let own = [
            ("valid_from", "timestamptz NOT NULL"),
            ("valid_to", "timestamptz"),
            ("is_current", "boolean NOT NULL"),
        ];
        columns.extend(own.map(|(name, definition)| (name.into(), definition.into())));
        script.table(
            &self.name,
            &columns,
            &format!("UNIQUE ({}, valid_from)", key.iter().map(|it| quoted(it)).join(", ")),
        )?;

        let (dim, matches, mut statements) = (quoted(&self.name), same(&key), Vec::new());
        let [type_1, type_2] = [Role::Type1, Role::Type2].map(|wanted| self.columns(|role| role == wanted));
        if !type_1.is_empty() {
            let (set, changed) = (assigned(&type_1), differs(titles(&type_1)));
            statements
                .push(format!("UPDATE {dim} AS t SET {set} FROM {stage} s\nWHERE {matches} AND {changed}"));
        }
        let close = format!("UPDATE {dim} AS t SET valid_to = :run_time, is_current = FALSE");
        let changed = differs(titles(&type_2));
        match self.entity {
            // A party that has merged or gone has no current version.
            Some(_) => statements.push(format!(
                "{close} WHERE is_current AND id IS NOT NULL\n  \
                 AND NOT EXISTS (SELECT 1 FROM {stage} s WHERE {matches} AND NOT {changed})"
            )),
            None if type_2.is_empty() => {}
            None => statements
                .push(format!("{close} FROM {stage} s\nWHERE t.is_current AND {matches} AND {changed}")),
        }
        let values = names("", all.iter().copied());
        statements.push(format!(
            "INSERT INTO {dim} ({values}, valid_from, is_current)\nSELECT {values}, :run_time, TRUE FROM {stage} s\n\
             WHERE NOT EXISTS (SELECT 1 FROM {dim} t WHERE {matches} AND t.is_current)"
        ));
        if let Some(entity) = &self.entity {
            let personal = type_2.iter().map(|column| quoted(&column.name)).collect_vec();
            statements.push(format!(
                "UPDATE {dim} SET {} = NULL\nWHERE id IN (SELECT id FROM {}) AND ({} IS NOT NULL)",
                personal.join(" = NULL, "),
                quoted(&format!("{entity}_erasures")),
                personal.join(" IS NOT NULL OR "),
            ));
        }
        script.run(&self.name, &statements);
        Ok(())
    }

    /// A fact whose key changed goes to the unknown member. Then every fact that is not with its owner moves.
    fn fact(&self, script: &mut Script, stage: &str, tables: &[Table]) -> Result<()> {
        let (all, key, fact) = (self.columns(|_| true), self.key(), quoted(&self.name));
        let surrogate = |lookup: &Lookup| (lookup.name.clone(), format!("bigint NOT NULL DEFAULT {UNKNOWN}"));
        let columns =
            self.lookups.iter().map(surrogate).chain(all.iter().map(|column| column.defined())).collect_vec();
        script.table(
            &self.name,
            &columns,
            &format!("PRIMARY KEY ({})", key.iter().map(|it| quoted(it)).join(", ")),
        )?;

        let as_of = self.columns(|role| role == Role::AsOf).first().map(|column| column.name.as_str());
        let (mut prepared, mut moves) = (Vec::new(), Vec::new());
        let (mut inserted, mut values, mut resets) =
            (names("", all.iter().copied()), names("s.", all.iter().copied()), String::new());
        for lookup in &self.lookups {
            let dimension = tables
                .iter()
                .find(|table| table.name.to_lowercase() == lookup.dimension)
                .context("no such dimension")?;
            let (dim, own, column) =
                (quoted(&dimension.name), quoted(&dimension.surrogate()), quoted(&lookup.name));
            prepared.push(format!(
                "INSERT INTO {dim} ({own}, valid_from, is_current) SELECT {UNKNOWN}, :run_time, TRUE\n\
                 WHERE NOT EXISTS (SELECT 1 FROM {dim} WHERE {own} = {UNKNOWN})"
            ));
            let rekeyed = differs(lookup.key.iter().map(String::as_str).chain(as_of));
            resets += &format!(",\n  {column} = CASE WHEN {rekeyed} THEN {UNKNOWN} ELSE t.{column} END");
            let find = |row| Finder { lookup, dimension, row, as_of, on_postgres: script.on_postgres };
            inserted += &format!(", {column}");
            values += &format!(",\n  coalesce({}, {UNKNOWN})", find("s").version(&find("s").owner(None)));
            moves.push(find("t").moves(&fact));
        }
        let (others, matches) = (self.columns(|role| role != Role::Key), same(&key));
        if !others.is_empty() {
            let (set, changed) = (assigned(&others), differs(titles(&others)));
            prepared.push(format!(
                "UPDATE {fact} AS t SET {set}{resets}\nFROM {stage} s WHERE {matches} AND {changed}"
            ));
        }
        let insert = format!(
            "INSERT INTO {fact} ({inserted})\nSELECT {values}\nFROM {stage} s WHERE NOT EXISTS (SELECT 1 FROM {fact} t WHERE {matches})"
        );
        script.run(&self.name, &[prepared.into_iter().unique().collect(), moves, vec![insert]].concat());
        Ok(())
    }
}

/// Finds the dimension's row for a fact, which is called `row`.
struct Finder<'a> {
    lookup: &'a Lookup,
    dimension: &'a Table,
    row: &'a str,
    as_of: Option<&'a str>,
    on_postgres: bool,
}

impl Finder<'_> {
    /// The dimension's natural key. `held` is the golden id that the fact has had so far.
    fn owner(&self, held: Option<&str>) -> Vec<String> {
        let given = self.lookup.key.iter().map(|name| format!("{}.{}", self.row, quoted(name)));
        let key = self.dimension.columns(|role| role == Role::Key);
        let cast = given.clone().zip(key).map(|(value, column)| column.kind.cast(&value, self.on_postgres));
        let Some(entity) = &self.dimension.entity else { return cast.collect() };
        let [links, redirects] = ["links", "redirects"].map(|view| quoted(&format!("{entity}_{view}")));
        let live =
            |id: &str| format!("coalesce((SELECT r.id FROM {redirects} r WHERE r.old_id = {id}), {id})");
        let Some(source) = &self.lookup.source else { return cast.map(|id| live(&id)).collect() };
        let linked = format!(
            "SELECT l.id FROM {links} l WHERE l.source = {} AND l.key = {}",
            literal(source),
            source_key(given)
        );
        let Some(id) = held else { return vec![format!("({linked})")] };
        // Only a split leaves a parting behind. A key that now names a stranger inherits nothing.
        let (partings, own) = (onefold_store::table(entity, "partings"), live(id));
        let has_parted = format!(
            "EXISTS (SELECT 1 FROM {partings} p LEFT JOIN {partings} q ON q.id = p.other\n    \
             WHERE p.id IN ({id}, {own}) AND l.id IN ({}, {}))",
            live("p.other"),
            live("q.other")
        );
        vec![format!("coalesce(({linked}\n  AND ({id} IS NULL OR {has_parted})), {own})")]
    }

    /// The version at the fact's time, or else the latest. The first also covers all time before it.
    fn version(&self, owner: &[String]) -> String {
        let mut matches = self
            .dimension
            .key()
            .into_iter()
            .zip(owner)
            .map(|(name, value)| format!("d.{} = {value}", quoted(name)));
        let (own, dim) = (quoted(&self.dimension.surrogate()), quoted(&self.dimension.name));
        let versions = format!("FROM {dim} d WHERE {}", matches.join(" AND "));
        match self.as_of.map(|time| format!("{}.{}", self.row, quoted(time))) {
            Some(time) => format!(
                "(SELECT coalesce(min(CASE WHEN d.valid_to > {time} THEN d.{own} END), max(d.{own})) {versions})"
            ),
            None => format!("(SELECT d.{own} {versions} ORDER BY d.valid_from DESC LIMIT 1)"),
        }
    }

    fn moves(&self, fact: &str) -> String {
        let (column, own, dim) =
            (quoted(&self.lookup.name), quoted(&self.dimension.surrogate()), quoted(&self.dimension.name));
        let owner = self.owner(Some("held.id"));
        let version = self.version(&owner);
        let strayed = match self.dimension.entity {
            Some(_) => format!("held.id IS DISTINCT FROM {}", owner[0]),
            None => format!("t.{column} = {UNKNOWN}"),
        };
        format!(
            "UPDATE {fact} AS t SET {column} = {version}\nFROM {dim} held WHERE held.{own} = t.{column}\n  \
             AND CASE WHEN {strayed}\n  THEN {version} IS NOT NULL END"
        )
    }
}

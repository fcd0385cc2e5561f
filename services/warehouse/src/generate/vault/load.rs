//! The DDL and the SQL of one load.

use anyhow::Result;
use itertools::Itertools;
use onefold_sql::{literal, quoted};

use super::{End, Expiry, Link, Load, Prefixes, Satellite};
use crate::generate::script::{Column, Script, escaped, key, names, same, text, texts};
use crate::kind::Kind;

const TIME: &str = "timestamptz NOT NULL";
const DIFF: &str = "hash_diff";

fn defined(name: &str, definition: &str) -> (String, String) {
    (name.into(), definition.into())
}

/// On SQLite, any other type than the stage's would keep a comparison from using its index.
fn hash_type(script: &Script) -> &'static str {
    if script.on_postgres { "uuid NOT NULL" } else { "text NOT NULL" }
}

fn hash_key(name: &str) -> String {
    format!("{name}_hk")
}

/// A value's canonical text, which is NULL if the value is.
fn canonical(Column { kind, sql, .. }: &Column, on_postgres: bool) -> String {
    match kind {
        Kind::Text => escaped(sql),
        Kind::Boolean => format!("CAST(CAST({sql} AS integer) AS text)"),
        Kind::Decimal if on_postgres => format!("CAST(trim_scale(CAST({sql} AS numeric)) AS text)"),
        Kind::Instant if on_postgres => format!("CAST({sql} AT TIME ZONE 'UTC' AS text)"),
        _ => format!("CAST({sql} AS text)"),
    }
}

fn key_text<'a>(salt: &str, key: impl IntoIterator<Item = &'a Column>, on_postgres: bool) -> String {
    let parts = key.into_iter().map(|column| canonical(column, on_postgres)).join(" || '|' || ");
    format!("{} || {parts}", literal(&format!("{salt}|")))
}

impl End {
    /// The key, as the stage holds it.
    fn staged(&self) -> Vec<Column> {
        let staged =
            |column: &Column| Column { name: format!("_{}_{}", self.role, column.name), ..column.clone() };
        self.key.iter().map(staged).collect()
    }
}

impl Load {
    pub fn write(&self, script: &mut Script, prefixes: &Prefixes) -> Result<()> {
        self.stage(script);
        for (at, end) in self.ends.iter().enumerate() {
            self.hub(script, &format!("{}{}", prefixes.hub, end.hub), end, self.is_golden && at == 0)?;
        }
        if let Some(link) = &self.link {
            self.link(script, &format!("{}{}", prefixes.link, link.name), link)?;
        }
        for satellite in &self.satellites {
            self.satellite(script, &format!("{}{}", prefixes.satellite, satellite.name), satellite)?;
        }
        Ok(())
    }

    fn staged(&self) -> String {
        format!("{{stage_{}}}", self.name)
    }

    fn parent(&self) -> &str {
        self.parent.as_ref().unwrap_or(&self.ends[0].hub)
    }

    /// A row that lacks a part of a key has no hash for it, and names no hub or link.
    fn having(&self, hash: &str) -> String {
        if self.is_golden { String::new() } else { format!("s.{} IS NOT NULL AND ", quoted(hash)) }
    }

    fn stage(&self, script: &mut Script) {
        let on_postgres = script.on_postgres;
        let hashed = |name: String, sql| Column { name, kind: Kind::Text, sql };
        let of_end = |end: &End| hashed(hash_key(&end.role), key_text(&end.hub, &end.key, on_postgres));
        let mut hashes = self.ends.iter().map(of_end).collect_vec();
        if let Some(link) = self.link.as_ref().map(|link| &link.name).or(self.parent.as_ref()) {
            let key = self.ends.iter().sorted_by_key(|end| &end.role).flat_map(|end| &end.key);
            hashes.push(hashed(hash_key(link), key_text(link, key, on_postgres)));
        }
        if !self.satellites.is_empty() {
            let compared = self.payload.iter().filter(|column| !self.ignored.contains(&column.name));
            let part = |column: &Column| {
                let label = literal(&format!("|{}=", column.name));
                format!("{label} || {}", canonical(column, on_postgres))
            };
            let parts = compared.sorted_by_key(|column| &column.name).map(part);
            let parts = [literal(self.parent())].into_iter().chain(parts).collect_vec();
            // A function takes at most 100 arguments.
            let joined =
                parts.chunks(100).map(|parts| format!("concat({})", parts.join(",\n    "))).join(" || ");
            hashes.push(hashed(DIFF.into(), joined));
        }
        let origin = Column { name: "record_source".into(), kind: Kind::Text, sql: self.origin.clone() };
        let keys = self.ends.iter().flat_map(End::staged).collect_vec();
        let all = hashes
            .iter()
            .chain(&keys)
            .chain([&origin])
            .chain(&self.payload)
            .map(Column::selected)
            .join(",\n  ");
        let (select, mut reject) = (format!("\n  {all}\nFROM {} AS t", self.from), String::new());
        let mut unique = match (&self.link, self.satellites.first()) {
            (Some(_), _) => self.ends.iter().map(|end| hash_key(&end.role)).collect(),
            (None, Some(satellite)) => {
                [vec![hash_key(self.parent())], satellite.multi_active.clone()].concat()
            }
            (None, None) => Vec::new(),
        };
        if self.is_golden && on_postgres {
            // PostgreSQL joins by hashing, and needs no index.
            unique.clear();
        } else if !self.is_golden && !self.satellites.is_empty() {
            let missing = unique.iter().map(|name| format!("{} IS NULL", quoted(name))).join(" OR ");
            reject = format!("{{ {} = {} }}", key("its key is missing"), text(&missing));
        }
        let select = format!("SELECT{}{select}", if self.is_golden { "" } else { " DISTINCT" });
        let hash = texts(hashes.iter().map(|column| &column.name));
        let keys = [("select", text(&select)), ("hash", hash), ("reject", reject), ("unique", texts(unique))];
        script.step(&format!("stage_{}", self.name), &keys);
    }

    fn hub(&self, script: &mut Script, table: &str, end: &End, is_unique: bool) -> Result<()> {
        let hash = hash_key(&end.hub);
        let mut columns = vec![
            defined(&hash, &format!("{} UNIQUE", hash_type(script))),
            defined(&format!("{}_sk", end.hub), script.counter()),
        ];
        columns.extend(end.key.iter().map(Column::defined_as_key));
        columns.extend([defined("load_date", TIME), defined("record_source", "text NOT NULL")]);
        script.table(table, &columns, "")?;
        let (hub, hash, staged_hash) = (quoted(table), quoted(&hash), quoted(&hash_key(&end.role)));
        let key = format!("s.{staged_hash}, {}", names("s.", &end.staged()));
        let (origin, grouped) = match is_unique {
            true => ("s.record_source", String::new()),
            false => ("min(s.record_source)", format!("\nGROUP BY {key}")),
        };
        let insert = format!(
            "INSERT INTO {hub} ({hash}, {}, load_date, record_source)\nSELECT {key}, :run_time, {origin} FROM {} s\n\
             WHERE {}NOT EXISTS (SELECT 1 FROM {hub} t WHERE t.{hash} = s.{staged_hash}){grouped}",
            names("", &end.key),
            self.staged(),
            self.having(&hash_key(&end.role)),
        );
        let is_own = self.name.trim_start_matches("hub_") == end.role;
        script.run(
            &if is_own { table.into() } else { format!("hub_{}_from_{}", end.role, self.name) },
            &[insert],
        );
        Ok(())
    }

    fn link(&self, script: &mut Script, table: &str, Link { name, expiry }: &Link) -> Result<()> {
        let (hash, ends) = (hash_key(name), self.ends.iter().map(|end| hash_key(&end.role)).collect_vec());
        let expires = *expiry != Expiry::Never;
        let mut columns =
            [&hash].into_iter().chain(&ends).map(|name| defined(name, hash_type(script))).collect_vec();
        let hashes = columns.iter().map(|column| quoted(&column.0)).join(", ");
        columns.extend([defined("load_date", TIME), defined("record_source", "text NOT NULL")]);
        columns.extend(expires.then(|| defined("load_end_date", "timestamptz")));
        script.table(
            table,
            &columns,
            &format!("PRIMARY KEY ({}{})", quoted(&hash), if expires { ", load_date" } else { "" }),
        )?;
        let (link, stage) = (quoted(table), self.staged());
        let staged = |ends: &[String]| format!("EXISTS (SELECT 1 FROM {stage} s WHERE {})", same(ends));
        let seen = if *expiry == Expiry::Replaced {
            format!("\n  AND {}", staged(&ends[..1]))
        } else {
            String::new()
        };
        let close = format!(
            "UPDATE {link} AS t SET load_end_date = :run_time WHERE load_end_date IS NULL\n  AND NOT {}{seen}",
            staged(&ends)
        );
        let insert = format!(
            "INSERT INTO {link} ({hashes}, load_date, record_source)\nSELECT {hashes}, :run_time, record_source \
             FROM {stage} s\nWHERE {}NOT EXISTS (SELECT 1 FROM {link} t WHERE {}{})",
            self.having(&hash),
            same([&hash]),
            if expires { " AND t.load_end_date IS NULL" } else { "" },
        );
        script.run(table, &[close, insert][usize::from(!expires)..]);
        Ok(())
    }

    fn satellite(&self, script: &mut Script, table: &str, satellite: &Satellite) -> Result<()> {
        let hash = hash_key(self.parent());
        let mut columns = vec![
            defined(&hash, hash_type(script)),
            defined("load_date", TIME),
            defined("load_end_date", "timestamptz"),
        ];
        columns.extend([defined(DIFF, hash_type(script)), defined("record_source", "text NOT NULL")]);
        columns.extend(satellite.columns.iter().map(Column::defined));
        let row = [&hash].into_iter().chain(&satellite.multi_active).map(String::as_str).collect_vec();
        let primary = format!("PRIMARY KEY ({}, load_date)", row.iter().map(|name| quoted(name)).join(", "));
        script.table(table, &columns, &primary)?;
        let (sat, stage, unchanged) = (quoted(table), self.staged(), same([&row[..], &[DIFF]].concat()));
        let seen = match satellite.expires {
            true => String::new(),
            false => format!("\n  AND EXISTS (SELECT 1 FROM {stage} s WHERE {})", same([&hash])),
        };
        let close = format!(
            "UPDATE {sat} AS t SET load_end_date = :run_time WHERE load_end_date IS NULL\n  \
             AND NOT EXISTS (SELECT 1 FROM {stage} s WHERE {unchanged}){seen}"
        );
        let own = satellite.source.as_ref().map(|source| format!("record_source = {} AND ", literal(source)));
        let values = format!("{}, {DIFF}, record_source, {}", quoted(&hash), names("", &satellite.columns));
        let insert = format!(
            "INSERT INTO {sat} (load_date, {values})\nSELECT :run_time, {values} FROM {stage} s\n\
             WHERE {}NOT EXISTS (SELECT 1 FROM {sat} t WHERE {} AND t.load_end_date IS NULL)",
            own.unwrap_or_default(),
            same(&row),
        );
        script.run(table, &[close, insert]);
        Ok(())
    }
}

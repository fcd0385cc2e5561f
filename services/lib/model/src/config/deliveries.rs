//! The `[sources.NAME]` tables of sources that are not databases.

use std::path::{Path, PathBuf};
use std::time::Duration;

use glob::Pattern;

use super::Parsed;
use super::document::{Item, Section};
use crate::{Delivery, FixedColumn, Format, MaxDeletes, Origin, Program, Push, Supply};

/// The keys that no database source takes.
pub const KEYS: &[&str] = &[
    "file",
    "command",
    "format",
    "columns",
    "encoding",
    "sheet",
    "max_deletes",
    "settle",
    "timeout",
    "version_column",
];

const OF_ANY_SOURCE: &[&str] = &["entity", "region", "key", "nulls", "fields"];
const OF_A_DELIVERY: &[&str] = &["format", "columns", "encoding", "sheet", "max_deletes", "sweep_every"];

/// `None` for a database.
pub fn origin(section: &Section, root: &Section) -> Parsed<Option<Origin>> {
    let refuse = |kind: &str, is_foreign: &dyn Fn(&str) -> bool| match section
        .entries()
        .iter()
        .find(|entry| is_foreign(entry.key()))
    {
        Some(entry) => Err(entry.error(format!("this key does not go with {kind}; remove it"))),
        None => Ok(()),
    };
    let only = |kind: &str, keys: &[&[&str]]| {
        refuse(kind, &|key| !OF_ANY_SOURCE.contains(&key) && !keys.concat().contains(&key))
    };
    let is_push = |item: &&Item| item.text().is_ok_and(|text| text.eq_ignore_ascii_case("push"));
    if let Some(capture) = section.get("capture").filter(is_push) {
        only("capture = \"push\"", &[&["capture", "version_column"]])?;
        if root.get("broker").is_none() {
            return Err(capture.error("applications push through RabbitMQ; add broker = \"amqp://...\""));
        }
        let version_column = section.map("version_column", Item::text)?.unwrap_or_else(|| "_version".into());
        return Ok(Some(Origin::Push(Push { key: key(section)?, version_column })));
    }
    let supply = if let Some(file) = section.get("file") {
        only("`file`", &[OF_A_DELIVERY, &["file", "settle"]])?;
        let settle = section.map("settle", Item::duration)?.unwrap_or(Duration::from_secs(2));
        Supply::Files { pattern: pattern(file)?, settle }
    } else if let Some(command) = section.get("command") {
        only("`command`", &[OF_A_DELIVERY, &["command", "timeout"]])?;
        let timeout = section.map("timeout", Item::duration)?.unwrap_or(Duration::from_secs(3600));
        Supply::Command(program(command, timeout)?)
    } else {
        return refuse("a database source", &|key| KEYS.contains(&key)).map(|()| None);
    };
    let origin = Origin::Delivery(Delivery {
        supply,
        key: key(section)?,
        format: format(section)?,
        encoding: section.map("encoding", Item::parsed)?.unwrap_or_default(),
        sheet: section.map("sheet", Item::text)?,
        max_deletes: section.map("max_deletes", Item::parsed)?.unwrap_or(MaxDeletes::Percent(20.0)),
        numbers: Vec::new(),
    });
    for column in section.map("key", Item::list)?.unwrap_or_default() {
        check_column(&column, &column.text()?, &origin)?;
    }
    Ok(Some(origin))
}

/// Only a fixed-width delivery's columns are known before it is read.
pub fn check_column(item: &Item, name: &str, origin: &Origin) -> Parsed<()> {
    if let Origin::Delivery(Delivery { format: Some(Format::Fixed(columns)), .. }) = origin {
        item.find(name, "column", columns.iter().map(|column| column.name.as_str()))?;
    }
    Ok(())
}

fn key(section: &Section) -> Parsed<Vec<String>> {
    let item = section.require("key", "name the column that tells the rows apart, as in key = \"id\"")?;
    Some(item.texts()?).filter(|key| !key.is_empty()).ok_or_else(|| item.error("name at least one column"))
}

fn pattern(item: &Item) -> Parsed<Pattern> {
    let folder = Pattern::escape(&item.folder().to_string_lossy());
    let path: PathBuf = Path::new(&folder).join(item.text()?).components().collect();
    Pattern::new(&path.to_string_lossy())
        .map_err(|why| item.error(format!("{}; write a path such as \"erp/*.csv\"", why.msg)))
}

fn program(item: &Item, timeout: Duration) -> Parsed<Program> {
    let remedy = "list the program and each argument apart, as in command = [\"./export\", \"--all\"]";
    let (mut arguments, folder) = (item.texts()?, item.folder().to_owned());
    if arguments.is_empty() || !item.is_list() {
        return Err(item.error(remedy));
    }
    let name = arguments.remove(0);
    let path = if name.contains('/') { folder.join(name).components().collect() } else { name.into() };
    Ok(Program { path, arguments, folder, timeout })
}

fn format(section: &Section) -> Parsed<Option<Format>> {
    let is_fixed = section.map("format", Item::text)?.map(|name| name.eq_ignore_ascii_case("fixed"));
    match (is_fixed, section.get("columns")) {
        (Some(false), Some(columns)) => Err(columns.error("only format = \"fixed\" takes this; remove it")),
        (Some(true), _) | (_, Some(_)) => {
            let columns = section.require("columns", "place each, as in columns = { id = [1, 9] }")?;
            let column = |item: &Item| FixedColumn::parse(item.key(), item);
            Ok(Some(Format::Fixed(columns.entries()?.iter().map(column).collect::<Parsed<_>>()?)))
        }
        _ => section.map("format", Item::parsed),
    }
}

impl FixedColumn {
    pub fn parse(name: &str, span: &Item) -> Parsed<Self> {
        let ends: Option<Vec<usize>> = span.list()?.iter().map(|end| end.parsed().ok()).collect();
        match ends.as_deref() {
            Some(&[first, last]) if (1..=last).contains(&first) => {
                Ok(Self { name: name.into(), first, last })
            }
            _ => Err(span.error("write its first and last character, counted from 1, as in [1, 9]")),
        }
    }
}

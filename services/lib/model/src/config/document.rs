//! Reads TOML values while remembering their lines, so that every error can name one.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use toml::Spanned;
use toml::de::DeValue;

use super::{ConfigError, Parsed, variables};
use crate::{Database, UnknownName, limits};

pub struct Document<'a> {
    text: &'a str,
    file: &'a Path,
    variable: &'a dyn Fn(&str) -> Option<String>,
    root: DeValue<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(
        text: &'a str,
        file: &'a Path,
        variable: &'a dyn Fn(&str) -> Option<String>,
    ) -> Parsed<Self> {
        // The parser's own message would quote the line, and a password with it.
        let root = toml::de::DeTable::parse(text).map_err(|error| {
            let message = format!("this is not valid TOML: {}", error.message());
            invalid(text, file, error.span().map_or(0, |span| span.start), message)
        })?;
        Ok(Self { text, file, variable, root: DeValue::Table(root.into_inner()) })
    }

    pub fn root(&'a self) -> Item<'a> {
        Item { document: self, path: String::new(), key: "", offset: 0, value: &self.root }
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }
}

fn invalid(text: &str, file: &Path, offset: usize, message: String) -> ConfigError {
    let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    ConfigError::Invalid { file: file.to_owned(), line, message }
}

/// A value, with its key and its place.
#[derive(Clone)]
pub struct Item<'a> {
    document: &'a Document<'a>,
    path: String,
    key: &'a str,
    offset: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Item<'a> {
    pub fn error(&self, message: impl Display) -> ConfigError {
        let place = if self.path.is_empty() { String::new() } else { format!("{}: ", self.path) };
        invalid(self.document.text, self.document.file, self.offset, format!("{place}{message}"))
    }

    fn expected(&self, what: &str) -> ConfigError {
        self.error(format!("found a value of type {}; write {what}", self.value.type_str()))
    }

    pub fn key(&self) -> &'a str {
        self.key
    }

    /// The key, as a name that is safe in SQL, in routing keys and in file names.
    pub fn name(&self) -> Parsed<String> {
        self.checked_name(self.key.to_owned())
    }

    pub fn checked_name(&self, name: String) -> Parsed<String> {
        let plain = name.starts_with(|c: char| c.is_alphabetic())
            && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
        if plain && name.len() <= limits::NAME_BYTES {
            return Ok(name);
        }
        Err(self.error(format!(
            "rename `{name}`: a name starts with a letter, goes on with letters, digits, `_` or `-`, \
             and has at most {} bytes",
            limits::NAME_BYTES
        )))
    }

    pub fn folder(&self) -> &Path {
        self.document.folder()
    }

    /// As TOML calls it, such as "integer".
    pub fn type_name(&self) -> &'static str {
        self.value.type_str()
    }

    pub fn is_table(&self) -> bool {
        self.value.is_table()
    }

    pub fn is_list(&self) -> bool {
        self.value.is_array()
    }

    /// A table whose keys the user chooses, in the file's order.
    pub fn entries(&self) -> Parsed<Vec<Item<'a>>> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        let entry = |(key, value): (&'a Spanned<_>, &'a Spanned<DeValue>)| {
            let name: &str = AsRef::<str>::as_ref(key.get_ref());
            let path = if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) };
            Item {
                document: self.document,
                path,
                key: name,
                offset: key.span().start,
                value: value.get_ref(),
            }
        };
        Ok(table.iter().map(entry).collect())
    }

    /// A table that may hold only the given keys.
    pub fn section(&self, keys: &[&str]) -> Parsed<Section<'a>> {
        let entries = self.entries()?;
        match entries.iter().find(|entry| !keys.contains(&entry.key)) {
            Some(entry) => Err(entry.error(UnknownName::new("key", entry.key, keys.iter().copied()))),
            None => Ok(Section { item: self.clone(), entries }),
        }
    }

    /// The items of a list. A lone value is a list of one.
    pub fn list(&self) -> Parsed<Vec<Item<'a>>> {
        match self.value.as_array() {
            None => Ok(vec![self.clone()]),
            Some(items) => Ok(items
                .iter()
                .map(|item| Item { offset: item.span().start, value: item.get_ref(), ..self.clone() })
                .collect()),
        }
    }

    fn expanded(&self, is_url: bool) -> Parsed<String> {
        let text = self.value.as_str().ok_or_else(|| self.expected("text in quotes"))?;
        variables::expand(text, is_url, self.document.variable).map_err(|why| self.error(why))
    }

    pub fn text(&self) -> Parsed<String> {
        self.expanded(false)
    }

    pub fn texts(&self) -> Parsed<Vec<String>> {
        self.list()?.iter().map(Item::text).collect()
    }

    /// Text, a number, a boolean or a date, as text.
    pub fn scalar(&self) -> Parsed<String> {
        match self.value {
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            DeValue::Datetime(moment) => Ok(moment.to_string()),
            _ => self.text(),
        }
    }

    pub fn url(&self) -> Parsed<String> {
        self.expanded(true)
    }

    pub fn database(&self) -> Parsed<Database> {
        Database::parse(&self.url()?, self.folder()).map_err(|why| self.error(why))
    }

    pub fn flag(&self) -> Parsed<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self) -> Parsed<T> {
        self.scalar()?.parse().map_err(|why| self.error(why))
    }

    pub fn duration(&self) -> Parsed<Duration> {
        let duration = humantime::parse_duration(&self.scalar()?).ok();
        let sane = |duration: &Duration| !duration.is_zero() && duration.as_secs() < 1 << 32;
        duration
            .filter(sane)
            .ok_or_else(|| self.error("write a time above zero with its unit, as in \"10m\""))
    }

    /// The position in `names` of the name that this value holds.
    pub fn one_of<'n>(&self, what: &str, names: impl Iterator<Item = &'n str> + Clone) -> Parsed<usize> {
        self.find(&self.text()?, what, names)
    }

    pub fn find<'n>(
        &self,
        name: &str,
        what: &str,
        names: impl Iterator<Item = &'n str> + Clone,
    ) -> Parsed<usize> {
        let found = names.clone().position(|known| known == name);
        found.ok_or_else(|| self.error(UnknownName::new(what, name, names)))
    }
}

pub struct Section<'a> {
    item: Item<'a>,
    entries: Vec<Item<'a>>,
}

impl<'a> Section<'a> {
    pub fn entries(&self) -> &[Item<'a>] {
        &self.entries
    }

    pub fn get(&self, key: &str) -> Option<&Item<'a>> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub fn map<T>(&self, key: &str, read: impl FnOnce(&Item<'a>) -> Parsed<T>) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn require(&self, key: &str, remedy: &str) -> Parsed<Item<'a>> {
        self.get(key).cloned().ok_or_else(|| self.item.error(format!("`{key}` is missing; {remedy}")))
    }
}

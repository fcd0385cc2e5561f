//! Picks the keys out of the log's rows.

use std::borrow::Cow;

use foldhash::HashMap;
use onefold_model::key;

use super::message::{Cell, Message};
use super::publication::Published;
use crate::detect::Detected;
use crate::mapping;
use crate::plan::Plan;
use crate::shape::Column;

const UNREADABLE: &str = "the log holds a change that cannot be read";

/// What has been found and not yet handed on.
#[derive(Default)]
pub struct Found {
    pub detected: Detected,
    /// Rows whose old keys the log leaves out, by table and identity, each with its key now.
    pub moved: HashMap<(usize, String), Option<String>>,
    /// Whether any of them existed before.
    pub has_lost_a_key: bool,
}

impl Found {
    pub fn len(&self) -> usize {
        self.detected.len() + self.moved.len()
    }
}

pub struct Watched {
    pub table: usize,
    oid: u32,
    pub key: Vec<Column>,
    /// Given if it does not include the key, so that the log cannot say whose a row was.
    pub identity: Option<Vec<Column>>,
    /// Given if the log holds whole old rows, so that a write-back can be told from an edit.
    backref: Option<Column>,
    /// Whether the log's rows have all of those columns. Each `position` is then the one in the log.
    is_readable: bool,
}

pub fn watched(plan: &Plan, published: &Published) -> Watched {
    let planned = &plan.tables[published.table];
    let lacks_key = |names: &&Vec<String>| !planned.key.iter().all(|column| names.contains(&column.name));
    let columns = |names: &Vec<String>| {
        names
            .iter()
            .map(|name| planned.shape.column(name, "").ok())
            .collect::<Option<_>>()
            .unwrap_or_default()
    };
    Watched {
        table: published.table,
        oid: published.oid,
        key: planned.key.clone(),
        identity: published.identity.as_ref().filter(lacks_key).map(columns),
        backref: plan.backref.clone().filter(|_| published.table == 0 && published.identity.is_none()),
        is_readable: false,
    }
}

pub fn absorb(watches: &mut [Watched], bytes: &[u8], found: &mut Found) {
    let message = Message::parse(bytes);
    let (oid, old, new) = match &message {
        Some(Message::Insert { table, new }) => (table, None, Some(&new[..])),
        Some(Message::Update { table, old, new }) => {
            (table, Some(&old.as_ref().unwrap_or(new)[..]), Some(&new[..]))
        }
        Some(Message::Delete { table, old }) => (table, Some(&old[..]), None),
        Some(Message::Relation { table, columns }) => {
            return watches
                .iter_mut()
                .filter(|watch| watch.oid == *table)
                .for_each(|watch| watch.lay_out(columns));
        }
        Some(Message::Aside) => return,
        Some(Message::Truncate) => return found.detected.sweep = Some("a table was truncated"),
        None => return found.detected.sweep = Some(UNREADABLE),
    };
    for watch in watches.iter().filter(|watch| watch.oid == *oid) {
        if !watch.is_readable || watch.row(old, new, found).is_none() {
            found.detected.sweep = Some(UNREADABLE);
        }
    }
}

impl Watched {
    fn lay_out(&mut self, names: &[&[u8]]) {
        let place = |column: &mut Column| {
            names
                .iter()
                .position(|name| *name == column.name.as_bytes())
                .map(|at| column.position = at)
                .is_some()
        };
        self.is_readable = self.identity.as_ref().is_none_or(|columns| !columns.is_empty())
            && self
                .key
                .iter_mut()
                .chain(self.identity.iter_mut().flatten())
                .chain(&mut self.backref)
                .all(place);
    }

    fn row(&self, old: Option<&[Cell]>, new: Option<&[Cell]>, found: &mut Found) -> Option<()> {
        let earlier = old.unwrap_or_default();
        let before = |columns| old.map_or(Some(None), |old| text(columns, old, &[]));
        let Some(identity) = &self.identity else {
            let old_key = before(&self.key)?;
            if let (Some(key), Some(id)) = (&old_key, new.and_then(|new| self.written_back(earlier, new))) {
                found.detected.backrefs.push((key.clone(), id));
                return Some(());
            }
            let new_key = new.map_or(Some(None), |new| text(&self.key, new, earlier))?;
            let new_key = new_key.filter(|key| old_key.as_ref() != Some(key));
            old_key.into_iter().chain(new_key).for_each(|key| found.detected.add(self.table, key));
            return Some(());
        };
        found.has_lost_a_key |= old.is_some();
        found.moved.extend(before(identity)?.map(|row| ((self.table, row), None)));
        if let Some(new) = new {
            let (row, key) = (text(identity, new, earlier)??, text(&self.key, new, &[])?);
            key.iter().for_each(|key| found.detected.add(self.table, key.clone()));
            found.moved.insert((self.table, row), key);
        }
        Some(())
    }

    /// The new back-reference, if nothing else changed.
    fn written_back(&self, old: &[Cell], new: &[Cell]) -> Option<i64> {
        let column = self.backref.as_ref().filter(|_| old.len() == new.len())?;
        let has_changed = |at: usize| new[at] != Cell::Unchanged && new[at] != old[at];
        (0..new.len()).all(|at| has_changed(at) == (at == column.position)).then_some(())?;
        Some(mapping::backref(text(std::slice::from_ref(column), new, &[])?.as_deref()))
    }
}

/// The outer `None` means that it cannot be read, and the inner that it is NULL and so names nobody.
fn text(columns: &[Column], row: &[Cell], earlier: &[Cell]) -> Option<Option<String>> {
    let mut parts = Vec::with_capacity(columns.len());
    for column in columns {
        match (row.get(column.position)?, earlier.get(column.position)) {
            (Cell::Text(bytes), _) | (Cell::Unchanged, Some(Cell::Text(bytes))) => {
                parts.push(as_selected(column, str::from_utf8(bytes).ok()?))
            }
            (Cell::Null, _) => return Some(None),
            (Cell::Unchanged, _) => return None,
        }
    }
    Some(Some(key::join(&parts).into_owned()))
}

/// The reader casts to text, which for these types differs from how they are printed.
fn as_selected<'a>(column: &Column, printed: &'a str) -> Cow<'a, str> {
    match column.sql_type.as_str() {
        "bpchar" => printed.trim_end_matches(' ').into(),
        "boolean" => (printed == "t").to_string().into(),
        "inet" if !printed.contains('/') => {
            format!("{printed}/{}", if printed.contains(':') { 128 } else { 32 }).into()
        }
        _ => printed.into(),
    }
}

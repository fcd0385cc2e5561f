//! Picks out of the log what concerns one source.

use foldhash::HashMap;
use onefold_model::GoldenId;

use super::bytes::Bytes;
use super::keys::{self, Part};
use super::rows::{self, Cell, Form, Layout, TableMap};
use crate::mapping;
use crate::plan::Plan;
use crate::shape::Column;

const UNREADABLE: &str = "the log holds a change that cannot be read";

/// What has been found and not yet handed on.
#[derive(Default)]
pub struct Found {
    /// Each with the position of its table in the plan.
    pub keys: Vec<(usize, Vec<Part>)>,
    pub backrefs: Vec<(Vec<Part>, GoldenId)>,
    pub sweep: Option<&'static str>,
    /// A watched table may have other columns now.
    pub is_reshaped: bool,
}

impl Found {
    pub fn len(&self) -> usize {
        self.keys.len() + self.backrefs.len() + usize::from(self.sweep.is_some())
    }
}

pub struct Watch {
    pub plan: Plan,
    /// The tables of the current statement that matter, by the log's id for them.
    mapped: HashMap<u64, Vec<usize>>,
    /// Each planned table's columns, as the log last gave them. `None` if they cannot be read.
    layouts: HashMap<usize, Option<Vec<Layout>>>,
}

impl Watch {
    pub fn new(plan: Plan) -> Self {
        Self { plan, mapped: HashMap::default(), layouts: HashMap::default() }
    }

    pub fn table_map(&mut self, body: &[u8], found: &mut Found) {
        let Some(map) = TableMap::parse(body) else { return found.sweep = Some(UNREADABLE) };
        self.mapped.remove(&map.id);
        for (table, planned) in self.plan.tables.iter().enumerate() {
            if planned.shape.schema.as_bytes() == map.schema && planned.shape.name.as_bytes() == map.name {
                let layouts = map.layouts();
                if self.layouts.insert(table, layouts.clone()).is_some_and(|earlier| earlier != layouts) {
                    (found.sweep, found.is_reshaped) = (Some("a table's columns changed"), true);
                }
                self.mapped.entry(map.id).or_default().push(table);
            }
        }
    }

    /// Between statements, the log's table ids mean nothing.
    pub fn end_statement(&mut self) {
        self.mapped.clear();
    }

    pub fn rows(&self, body: &[u8], form: Form, found: &mut Found) {
        for &table in rows::table_id(body).and_then(|id| self.mapped.get(&id)).into_iter().flatten() {
            let read = self.layouts.get(&table).and_then(Option::as_ref).and_then(|layouts| {
                rows::each_row(body, form, layouts, |before, after| {
                    self.row(table, layouts, before, after, found)
                })
            });
            if read.is_none() {
                found.sweep = Some(UNREADABLE);
            }
        }
    }

    fn row(
        &self,
        table: usize,
        layouts: &[Layout],
        image: &[Cell],
        after: Option<&[Cell]>,
        found: &mut Found,
    ) -> Option<()> {
        let columns = &self.plan.tables[table].key;
        let old_key = key(columns, layouts, |column| image.get(column).copied())?;
        if let Some(after) = after {
            let has_changed = |column: usize| {
                after.get(column).is_some_and(|&cell| cell != Cell::Absent && cell != image[column])
            };
            if let (0, Some(backref), Some(key)) = (table, &self.plan.backref, &old_key)
                && (0..after.len()).all(|column| has_changed(column) == (column == backref.position))
                && let Some(id) = backref_id(backref, layouts, after)
            {
                found.backrefs.push((key.clone(), id));
                return Some(());
            }
            if columns.iter().any(|column| has_changed(column.position)) {
                let current = |column| if has_changed(column) { after } else { image }.get(column).copied();
                found.keys.extend(key(columns, layouts, current)?.map(|key| (table, key)));
            }
        }
        found.keys.extend(old_key.map(|key| (table, key)));
        Some(())
    }

    /// A statement in the log may have changed any row. `compressed` is MariaDB's form of it.
    pub fn statement(&self, body: &[u8], compressed: bool, found: &mut Found) {
        let Some((schema, sql)) = parse_statement(body, compressed) else {
            return found.sweep = Some(UNREADABLE);
        };
        let starts = |words: &[&str]| words.iter().any(|word| sql.starts_with(word));
        if starts(&["xa commit"]) {
            // Its rows were logged when it was prepared, and could not be seen then.
            found.sweep = Some("an XA transaction committed");
        } else if !starts(&[
            "begin",
            "commit",
            "rollback",
            "savepoint",
            "release",
            "xa ",
            "grant",
            "revoke",
            "flush",
            "analyze",
        ]) {
            // Through a trigger, a view or a function, any other write can reach a table that it does not name.
            let is_ddl = starts(&["create", "alter", "drop", "rename", "truncate", "optimize"]);
            let concerns = self.plan.tables.iter().any(|planned| {
                let (ours, name) = (planned.shape.schema.to_lowercase(), planned.shape.name.to_lowercase());
                (schema == ours || sql.contains(&ours))
                    && (!is_ddl || sql.contains(&name) || starts(&["drop database", "drop schema"]))
            });
            if concerns {
                (found.sweep, found.is_reshaped) = (Some("the log holds a statement in place of rows"), true);
            }
        }
    }
}

/// The outer `None` means that it cannot be read, and the inner that it is NULL and so names nobody.
fn key<'a>(
    columns: &[Column],
    layouts: &[Layout],
    cell: impl Fn(usize) -> Option<Cell<'a>>,
) -> Option<Option<Vec<Part>>> {
    let mut parts = Vec::with_capacity(columns.len());
    for column in columns {
        match cell(column.position)? {
            Cell::Absent => return None,
            Cell::Null => return Some(None),
            Cell::Value(bytes) => parts.push(keys::decode(bytes, *layouts.get(column.position)?, column)?),
        }
    }
    Some(Some(parts))
}

fn backref_id(column: &Column, layouts: &[Layout], image: &[Cell]) -> Option<GoldenId> {
    match key(std::slice::from_ref(column), layouts, |at| image.get(at).copied())?.as_deref() {
        None => Some(0),
        Some([Part::Text(text)]) => Some(mapping::backref(Some(text))),
        Some(_) => None,
    }
}

/// The session's default schema and the statement, in lower case.
pub fn parse_statement(body: &[u8], compressed: bool) -> Option<(String, String)> {
    let mut rest = Bytes(body);
    let (_thread_and_time, schema_length, _error) = (rest.take(8)?, rest.uint(1)?, rest.take(2)?);
    let (_status, schema, _) = (rest.counted(2)?, rest.take(schema_length as usize)?, rest.take(1)?);
    let sql = if compressed { rows::inflate(rest.0)? } else { rest.0.to_vec() };
    let lower = |bytes| String::from_utf8_lossy(bytes).trim_start().to_lowercase();
    Some((lower(schema), lower(&sql)))
}

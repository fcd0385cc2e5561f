//! Triggers on SQLite.

use itertools::Itertools;
use onefold_sql::{literal, quoted};

use super::{Object, Target, Triggers};
use crate::plan::Plan;

pub struct SqliteTriggers;

impl Triggers for SqliteTriggers {
    /// A table that is rebuilt with copies of its triggers shows only in its own text.
    fn list(&self, _: &[&str]) -> String {
        "SELECT type, name, CASE type WHEN 'trigger' THEN lower(tbl_name) ELSE '' END, \
             printf('DROP %s \"%w\"', type, name), \
             (SELECT sql FROM sqlite_schema t WHERE t.name = s.tbl_name COLLATE NOCASE) \
         FROM sqlite_schema s WHERE type IN ('trigger', 'table') AND name GLOB 'onefold_*' ORDER BY type DESC"
            .to_owned()
    }

    fn create_table(&self, table: &str, keys: &[String]) -> String {
        format!("CREATE TABLE {table} (id INTEGER PRIMARY KEY, tbl INTEGER, {} TEXT)", keys.join(" TEXT, "))
    }

    /// The clock keeps ids from being reused. AUTOINCREMENT would leave a table that cannot be dropped.
    fn create_triggers(&self, target: &Target) -> Vec<Object> {
        let (Target { changes, table, .. }, columns) = (target, target.columns());
        let on = &target.plan.tables[*table].shape.name;
        let id = format!("max((SELECT max(id) + 1 FROM {changes}), strftime('%s', 'now') * 1000000)");
        let note = |row: &str, condition: &str| {
            let texts = target.texts(row).join(", ");
            format!("INSERT INTO {changes} (id, tbl, {columns}) SELECT {id}, {table}, {texts}{condition};")
        };
        let pairs = target.texts("OLD").into_iter().zip(target.texts("NEW"));
        let moved = pairs.map(|(old, new)| format!("({old}) COLLATE BINARY IS NOT ({new})")).join(" OR ");
        let update = note("NEW", "") + &note("OLD", &format!(" WHERE {moved}"));
        let trigger = |(letter, event, body): (char, &str, String)| {
            let name = format!("{}{letter}", target.name);
            let create = format!("CREATE TRIGGER {name} AFTER {event} ON {} BEGIN {body} END", quoted(on));
            Object { name, on: on.to_ascii_lowercase(), create }
        };
        [('i', "INSERT", note("NEW", "")), ('u', "UPDATE", update), ('d', "DELETE", note("OLD", ""))]
            .map(trigger)
            .into()
    }

    /// The row that REPLACE pushes out fires no trigger. That is harmless only if it had the same key.
    fn gap(&self, plan: &Plan, table: usize) -> Option<&'static str> {
        let planned = &plan.tables[table];
        let holds_key = |index: &Vec<String>| planned.key.iter().all(|column| index.contains(&column.name));
        (!planned.shape.unique.iter().all(holds_key))
            .then_some("a row that REPLACE deletes for the sake of another unique index fires no trigger")
    }

    fn takes_triggers(&self, plan: &Plan, table: usize) -> String {
        let name = literal(&plan.tables[table].shape.name);
        format!("SELECT 1 FROM pragma_table_list({name}) WHERE type = 'table'")
    }

    fn session(&self) -> &'static str {
        "PRAGMA busy_timeout = 100"
    }

    fn remedy(&self) -> &'static str {
        "Trigger capture needs the right to write to the file and its folder"
    }
}

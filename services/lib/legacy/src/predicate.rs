//! Conditions on keys.

use itertools::Itertools;
use onefold_model::key;

use crate::plan::Plan;
use crate::server::{Assignment, Dialect};
use crate::shape::{Class, Column};

/// Fewer keys gain nothing from being taken as a range.
const RANGE_KEYS: usize = 100;

/// How many keys one statement takes. Composite ones nest, and databases limit nesting.
pub fn keys_per_statement(dialect: &dyn Dialect, columns: usize) -> usize {
    if columns == 1 { dialect.longest_list() } else { 200 }
}

/// The values that a key's text can stand for, as one literal for each column.
pub fn literals(dialect: &dyn Dialect, columns: &[Column], text: &str) -> Vec<Vec<String>> {
    if let [column] = columns {
        return dialect.literals(column, text).into_iter().map(|literal| vec![literal]).collect();
    }
    let Some(parts) = key::split(text, columns.len()) else { return Vec::new() };
    let choices = columns.iter().zip(&parts).map(|(column, part)| dialect.literals(column, part));
    choices.multi_cartesian_product().collect()
}

fn equals(names: &[String], key: &[String]) -> String {
    names.iter().zip(key).map(|(name, value)| format!("{name} = {value}")).join(" AND ")
}

/// Holds for the rows that have one of these keys.
pub fn among<K: AsRef<[String]>>(names: &[String], keys: impl IntoIterator<Item = K>) -> String {
    let mut sql = String::new();
    for key in keys {
        match (names, key.as_ref()) {
            ([_], [value]) => sql.extend([if sql.is_empty() { "" } else { "," }, value]),
            (_, key) => sql.extend([if sql.is_empty() { "(" } else { " OR (" }, &equals(names, key), ")"]),
        }
    }
    match names {
        _ if sql.is_empty() => "1 = 0".to_owned(),
        [name] => format!("{name} IN ({sql})"),
        _ => format!("({sql})"),
    }
}

/// The lowest and the highest of many integer keys that lie close together.
pub fn close_range<'a>(columns: &[Column], keys: impl Iterator<Item = &'a str>) -> Option<(i64, i64)> {
    let [Column { class: Class::Integer, .. }] = columns else { return None };
    let numbers: Vec<i64> = keys.map(|key| key.parse().ok()).collect::<Option<_>>()?;
    let (&low, &high) = numbers.iter().minmax().into_option()?;
    (numbers.len() >= RANGE_KEYS && high.abs_diff(low) < 3 * numbers.len() as u64 / 2).then_some((low, high))
}

/// Compares the key with a bound, in the database's own order. `last` is `>` or `<=`.
pub fn beyond(dialect: &dyn Dialect, names: &[String], last: &str, bound: &[String]) -> String {
    if names.len() > 1 && dialect.compares_rows() {
        return format!("({}) {last} ({})", names.join(", "), bound.join(", "));
    }
    let step = |at: usize| {
        let operator = if at + 1 == names.len() { last } else { &last[..1] };
        let earlier = if at == 0 { String::new() } else { equals(&names[..at], bound) + " AND " };
        format!("({earlier}{} {operator} {})", names[at], bound[at])
    };
    format!("({})", (0..names.len()).map(step).join(" OR "))
}

/// A `CASE` is searched from its start for each row, so it slows with size.
pub const ROWS_PER_CASE: usize = 100;

/// An expression that gives each of these rows its id.
pub fn case(names: &[String], rows: &[Assignment]) -> String {
    let subject = if let [name] = names { name.as_str() } else { "" };
    let mut sql = format!("CASE {subject}");
    for row in rows {
        match &row.key[..] {
            [value] => sql.extend([" WHEN ", value, " THEN ", &row.id]),
            key => sql.extend([" WHEN ", &equals(names, key), " THEN ", &row.id]),
        }
    }
    sql + " END"
}

/// Rows whose integer keys lie close together, so that a database can find each id by its position in a list.
pub struct Run<'a> {
    pub low: i64,
    pub high: i64,
    /// For each key from `low` to `high`. It is 0 for a key that is not among the rows.
    pub ids: Vec<&'a str>,
}

impl<'a> Run<'a> {
    pub fn of(plan: &Plan, rows: &'a [Assignment]) -> Option<Self> {
        plan.backref.as_ref().filter(|column| column.class == Class::Integer)?;
        let (low, high) = close_range(&plan.main().key, rows.iter().map(|row| row.key[0].as_str()))?;
        let mut ids = vec!["0"; high.abs_diff(low) as usize + 1];
        for row in rows {
            ids[low.abs_diff(row.key[0].parse().ok()?) as usize] = &row.id;
        }
        Some(Self { low, high, ids })
    }

    /// An expression for a row's position among `ids`, from 1.
    pub fn position(&self, key: &str) -> String {
        format!("{key} - ({}) + 1", self.low)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mysql::MysqlDialect;

    #[test]
    fn a_composite_bound_is_spelt_out_where_rows_do_not_compare() {
        let (names, bound) = (["a".to_owned(), "b".to_owned()], ["1".to_owned(), "2".to_owned()]);
        assert_eq!(beyond(&MysqlDialect, &names, "<=", &bound), "((a < 1) OR (a = 1 AND b <= 2))");
        assert_eq!(beyond(&MysqlDialect, &names, ">", &bound), "((a > 1) OR (a = 1 AND b > 2))");
    }
}

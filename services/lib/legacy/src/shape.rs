//! A table as its database describes it.

use onefold_model::{Fault, Result, UnknownName};

#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub schema: String,
    pub name: String,
    /// In the table's own order.
    pub columns: Vec<Column>,
    /// The columns of each primary key or unique index.
    pub unique: Vec<Vec<String>>,
    /// Whether rows can change with no trace in the log: it is a view, or a foreign key cascades into it.
    pub changes_unlogged: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    /// Its place among all of the table's columns, from 0.
    pub position: usize,
    pub class: Class,
    /// As the database spells it, in lower case.
    pub sql_type: String,
    /// On SQL Server, the collation.
    pub charset: Option<String>,
    pub nullable: bool,
    /// The database stamps it on every update that does not assign it.
    pub stamps_updates: bool,
}

/// What matters about a type, for writing its literals and reading it as a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    Decimal,
    Text,
    Binary,
    Date,
    /// A date and time with no zone.
    LocalTime,
    Instant,
    Other,
}

impl Column {
    /// SQL Server's counter, which every write to the row moves.
    pub fn is_rowversion(&self) -> bool {
        self.sql_type == "rowversion"
    }
}

impl Shape {
    /// The column of that name, in any letter case. `setting` is the config key that named it.
    pub fn column(&self, name: &str, setting: &str) -> Result<Column> {
        let exact = self.columns.iter().find(|column| column.name == name);
        let found =
            exact.or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)));
        found.cloned().ok_or_else(|| {
            let hint =
                UnknownName::new("column", name, self.columns.iter().map(|column| column.name.as_str()));
            Fault::setup(format!("`{setting}` does not fit table `{}`: {hint}", self.name))
        })
    }

    /// The column that does here what an audit column does in another table.
    pub fn counterpart(&self, audit: &Column) -> Option<Column> {
        match audit.is_rowversion() {
            true => self.columns.iter().find(|column| column.is_rowversion()).cloned(),
            false => self.column(&audit.name, "").ok().filter(|column| !column.is_rowversion()),
        }
    }

    pub fn is_unique_on(&self, columns: &[Column]) -> bool {
        let is_given = |name: &String| columns.iter().any(|column| column.name == *name);
        self.unique.iter().any(|index| index.iter().all(is_given))
    }
}

/// Gathers rows of an index's name and one of its columns, which come index by index.
pub fn indexes(grid: &onefold_model::Grid) -> Vec<Vec<String>> {
    let rows: Vec<usize> = (0..grid.len()).collect();
    let indexes = rows.chunk_by(|&a, &b| grid.get(a, 0) == grid.get(b, 0));
    indexes.map(|rows| rows.iter().map(|&row| grid.text(row, 1).to_owned()).collect()).collect()
}

/// Splits `schema.table`.
pub fn split_name(table: &str) -> (Option<&str>, &str) {
    table.split_once('.').map_or((None, table), |(schema, name)| (Some(schema), name))
}

pub fn is_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_decimal(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    is_integer(whole) && fraction.bytes().all(|byte| byte.is_ascii_digit())
}

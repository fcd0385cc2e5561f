//! Rows on their way into a table in bulk: COPY's text on PostgreSQL, and one JSON array on SQLite.

use itertools::Itertools;
use onefold_model::{Micros, Result};
use onefold_sql::{Db, quoted};

use crate::binary;

/// Up to this many rows cost less in a deferred `INSERT` than by `COPY`.
pub(crate) const FEW_ROWS: usize = 4;

#[derive(Debug, Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Int(i64),
    Flag(bool),
    Text(&'a str),
    /// A valid one, as cleaning writes it.
    Date(&'a str),
    Number(&'a str),
    /// With its text.
    Time(Micros, &'a str),
}

impl<'a> From<Option<&'a str>> for Cell<'a> {
    fn from(value: Option<&'a str>) -> Self {
        value.map_or(Self::Null, Self::Text)
    }
}

pub struct Sheet {
    for_copy: bool,
    is_binary: bool,
    bytes: Vec<u8>,
    rows: usize,
}

impl Sheet {
    pub fn new(for_copy: bool) -> Self {
        Self { for_copy, is_binary: false, bytes: Vec::new(), rows: 0 }
    }

    /// For cells that have exactly their columns' types.
    pub(crate) fn typed(for_copy: bool) -> Self {
        Self { is_binary: for_copy, ..Self::new(for_copy) }
    }

    pub fn is_for_copy(&self) -> bool {
        self.for_copy
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn push<'a>(&mut self, row: impl IntoIterator<Item = Cell<'a>>) {
        self.rows += 1;
        if self.is_binary {
            if self.bytes.is_empty() {
                self.bytes.extend_from_slice(binary::HEADER);
            }
            return binary::write_row(&mut self.bytes, row);
        }
        let (open, separator, close) = match (self.for_copy, self.bytes.is_empty()) {
            (true, _) => ("", b'\t', b'\n'),
            (false, true) => ("[[", b',', b']'),
            (false, false) => (",[", b',', b']'),
        };
        self.bytes.extend_from_slice(open.as_bytes());
        for cell in row {
            self.write(cell);
            self.bytes.push(separator);
        }
        self.bytes.pop();
        self.bytes.push(close);
    }

    fn write(&mut self, cell: Cell) {
        let bytes = &mut self.bytes;
        match cell {
            Cell::Null => bytes.extend_from_slice(if self.for_copy { b"\\N" } else { b"null" }),
            Cell::Int(value) => bytes.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Cell::Flag(value) => bytes.push(if value { b'1' } else { b'0' }),
            Cell::Date(text) | Cell::Number(text) | Cell::Time(_, text) => self.write(Cell::Text(text)),
            Cell::Text(text) if !self.for_copy => write_json(bytes, text),
            Cell::Text(text) if !text.bytes().any(|byte| byte == b'\\' || byte < b' ') => {
                bytes.extend_from_slice(text.as_bytes());
            }
            Cell::Text(text) => text.bytes().for_each(|byte| match byte {
                b'\\' => bytes.extend_from_slice(b"\\\\"),
                b'\t' => bytes.extend_from_slice(b"\\t"),
                b'\n' => bytes.extend_from_slice(b"\\n"),
                b'\r' => bytes.extend_from_slice(b"\\r"),
                _ => bytes.push(byte),
            }),
        }
    }

    pub async fn append_to(mut self, db: &mut Db, table: &str, columns: &[impl AsRef<str>]) -> Result<()> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        let names = columns.iter().map(|column| quoted(column.as_ref())).join(", ");
        if self.is_binary
            && self.rows <= FEW_ROWS
            && let Some(cells) = binary::cells(&self.bytes, columns.len())
        {
            let row = |row| {
                (1..=columns.len()).map(|column| format!("${}", row * columns.len() + column)).join(", ")
            };
            let values = (0..self.rows).map(row).join("), (");
            return db
                .defer_encoded(&format!("INSERT INTO {table} ({names}) VALUES ({values})"), &cells)
                .await;
        }
        let format = if self.is_binary { "(FORMAT binary)" } else { "" };
        if self.for_copy {
            return db.copy_in(&format!("COPY {table} ({names}) FROM STDIN {format}"), self.bytes).await;
        }
        self.bytes.push(b']');
        let cells = (0..columns.len()).map(|column| format!("value ->> {column}")).join(", ");
        let sql = format!("INSERT INTO {table} ({names}) SELECT {cells} FROM jsonb_each($1)");
        db.execute(&sql, &[String::from_utf8_lossy(&self.bytes).as_ref().into()]).await.map(drop)
    }
}

pub fn write_json(bytes: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    // Text, numbers and lists of them always serialise, and a `Vec` takes any write.
    let _ = serde_json::to_writer(bytes, value);
}

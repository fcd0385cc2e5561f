//! MySQL's and MariaDB's SQL.

use jiff::Zoned;

use crate::server::Dialect;
use crate::shape::{self, Class, Column};
use crate::stamp;

pub struct MysqlDialect;

pub fn class(data_type: &str) -> Class {
    match data_type {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Class::Integer,
        "decimal" | "float" | "double" => Class::Decimal,
        "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Class::Text,
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Class::Binary,
        "date" => Class::Date,
        "datetime" => Class::LocalTime,
        "timestamp" => Class::Instant,
        _ => Class::Other,
    }
}

/// What a backslash means depends on the server's mode, so anything unusual is written in hex.
pub fn text_literal(text: &str) -> String {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'\'' && byte != b'\\') {
        format!("'{text}'")
    } else {
        format!("_utf8mb4 X'{}'", hex::encode(text.as_bytes()))
    }
}

impl Dialect for MysqlDialect {
    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn hidden(&self) -> &'static str {
        " INVISIBLE"
    }

    fn value_text(&self, expression: &str, column: Option<&Column>) -> String {
        match column {
            Some(column) if column.sql_type.starts_with("bit") => format!("{expression} + 0"),
            _ => expression.to_owned(),
        }
    }

    fn key_text(&self, expression: &str, column: &Column) -> String {
        match column.class {
            Class::Binary => format!("LOWER(HEX({expression}))"),
            // The log knows nothing of the padding.
            _ if column.sql_type.ends_with("zerofill") => format!("{expression} + 0"),
            _ => self.value_text(expression, Some(column)),
        }
    }

    fn literals(&self, column: &Column, text: &str) -> Vec<String> {
        let is_hex = || text.len().is_multiple_of(2) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let literal = match column.class {
            Class::Binary => is_hex().then(|| format!("X'{text}'")),
            Class::Integer | Class::Decimal => shape::is_decimal(text).then(|| text.to_owned()),
            _ if column.sql_type.starts_with("bit") => shape::is_integer(text).then(|| text.to_owned()),
            _ => Some(text_literal(text)),
        };
        literal.into_iter().collect()
    }

    fn brief(&self) -> [&'static str; 2] {
        ["SET wait_timeout = 5; BEGIN", "; SET wait_timeout = DEFAULT"]
    }

    /// With a timeout of 0, MariaDB fails the commit of a transaction that has skipped a locked row.
    fn before_unlocked(&self) -> &'static str {
        "/*M! SET STATEMENT innodb_lock_wait_timeout = 1 FOR */ "
    }

    fn compares_rows(&self) -> bool {
        false
    }

    fn stamp_text(&self, expression: &str, column: &Column) -> String {
        match column.class {
            Class::Instant => format!("UNIX_TIMESTAMP({expression})"),
            _ => expression.to_owned(),
        }
    }

    fn stamped_since(&self, expression: &str, column: &Column, since: &Zoned) -> Option<String> {
        match column.class {
            Class::Instant => {
                Some(format!("{expression} >= FROM_UNIXTIME({})", since.timestamp().as_second()))
            }
            _ => stamp::since(expression, column, since),
        }
    }
}

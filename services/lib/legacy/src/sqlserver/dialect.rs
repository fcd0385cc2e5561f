//! Transact-SQL.
//!
//! The server turns each value into Unicode text, so no code page and no rare type reaches the driver.
//! Values enter statements as literals, so the limit of 2,100 parameters is never met.

use jiff::Zoned;

use crate::server::Dialect;
use crate::shape::{self, Class, Column};
use crate::stamp;

/// Each statement has its own literals, so its plan would only crowd the application's out of the cache.
const UNCACHED: &str = " OPTION (RECOMPILE)";

pub struct SqlServerDialect;

pub fn class(type_name: &str) -> Class {
    match type_name {
        "tinyint" | "smallint" | "int" | "bigint" => Class::Integer,
        "decimal" | "numeric" | "money" | "smallmoney" | "float" | "real" => Class::Decimal,
        "char" | "varchar" | "text" | "nchar" | "nvarchar" | "ntext" => Class::Text,
        "binary" | "varbinary" | "image" | "rowversion" => Class::Binary,
        "date" => Class::Date,
        "datetime" | "datetime2" | "smalldatetime" => Class::LocalTime,
        "datetimeoffset" => Class::Instant,
        _ => Class::Other,
    }
}

fn type_name(column: &Column) -> &str {
    column.sql_type.split('(').next().unwrap_or_default()
}

/// A backslash before a line break would join the lines.
pub fn text_literal(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''").replace("\\\n", "\\' + N'\n").replace("\\\r", "\\' + N'\r"))
}

/// Against a Unicode literal, an index on a column in a code page may go unused.
fn code_page_literal(text: &str, collation: &str) -> String {
    match text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        true => format!("'{}'", text.replace('\'', "''")),
        false => format!("CONVERT(varchar(8000), ({}) COLLATE {collation})", text_literal(text)),
    }
}

impl Dialect for SqlServerDialect {
    fn quote(&self, name: &str) -> String {
        format!("[{}]", name.replace(']', "]]"))
    }

    fn value_text(&self, expression: &str, column: Option<&Column>) -> String {
        let Some(column) = column else { return format!("CONVERT(nvarchar(max), {expression}, 121)") };
        // The unbounded type is the slower one.
        let length = column.sql_type.split(['(', ')']).nth(1).and_then(|length| length.parse::<u32>().ok());
        let text =
            if length.is_some_and(|length| length <= 4_000) { "nvarchar(4000)" } else { "nvarchar(max)" };
        // Without a style, CAST and CONVERT mean the same, but Babelfish runs CONVERT ten times slower.
        match (type_name(column), column.class) {
            (_, Class::Integer) | ("nvarchar" | "bit" | "float" | "real", _) => expression.to_owned(),
            ("char" | "nchar", _) => format!("RTRIM(CAST({expression} AS {text}))"),
            ("money" | "smallmoney", _) => {
                format!("CONVERT(nvarchar(60), CONVERT(decimal(19, 4), {expression}))")
            }
            ("datetime" | "smalldatetime", _) => format!("CONVERT(nvarchar(60), {expression}, 121)"),
            ("uniqueidentifier", _)
            | (_, Class::Decimal | Class::Date | Class::LocalTime | Class::Instant) => {
                format!("CONVERT(nvarchar(60), {expression})")
            }
            (_, Class::Binary) => format!("CONVERT(varbinary(max), {expression})"),
            _ => format!("CAST({expression} AS {text})"),
        }
    }

    /// A trigger must be able to make the same text, so none of it is left to the connection.
    fn key_text(&self, expression: &str, column: &Column) -> String {
        match (type_name(column), column.class) {
            (_, Class::Binary) => format!("LOWER(CONVERT(nvarchar(4000), {expression}, 2))"),
            ("float" | "real", _) => format!("CONVERT(nvarchar(60), CONVERT(float, {expression}), 3)"),
            _ => self.value_text(expression, Some(column)),
        }
    }

    /// A text that the column's type cannot hold would fail the whole statement, so it gives no literal.
    fn literals(&self, column: &Column, text: &str) -> Vec<String> {
        let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let typed = || format!("CONVERT({}, {})", column.sql_type, text_literal(text));
        let literal = match (type_name(column), column.class, &column.charset) {
            ("float" | "real", ..) => text.parse().is_ok_and(f64::is_finite).then(typed),
            ("bit", ..) | (_, Class::Integer, _) => text.parse::<i64>().is_ok().then(|| text.to_owned()),
            (_, Class::Decimal, _) => shape::is_decimal(text).then(|| text.to_owned()),
            (_, Class::Binary, _) => {
                (text.len().is_multiple_of(2) && is_hex(text)).then(|| format!("0x{text}"))
            }
            (_, Class::Date | Class::LocalTime | Class::Instant, _) => {
                text.get(..10).is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok()).then(typed)
            }
            ("uniqueidentifier", ..) => (text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && text.split('-').all(is_hex))
            .then(typed),
            ("char" | "varchar", _, Some(collation)) => Some(code_page_literal(text, collation)),
            _ => Some(text_literal(text)),
        };
        literal.into_iter().collect()
    }

    fn compares_rows(&self) -> bool {
        false
    }

    fn stamp_text(&self, expression: &str, column: &Column) -> String {
        let text = self.value_text(expression, Some(column));
        match column.class {
            Class::Binary => "NULL".to_owned(),
            Class::Instant => format!("REPLACE(REPLACE({text}, N' +', N'+'), N' -', N'-')"),
            _ => text,
        }
    }

    fn stamped_since(&self, expression: &str, column: &Column, since: &Zoned) -> Option<String> {
        stamp::since(expression, column, since)
    }

    fn unlocked(&self, table: &str, condition: &str) -> Option<String> {
        Some(format!("{table} WITH (UPDLOCK, ROWLOCK, READPAST) WHERE {condition}"))
    }

    fn first(&self, count: usize, selection: &str) -> String {
        format!("SELECT TOP ({count}) {selection}{UNCACHED}")
    }

    fn nth(&self, skipped: usize, selection: &str) -> String {
        format!("SELECT {selection} OFFSET {skipped} ROWS FETCH NEXT 1 ROWS ONLY{UNCACHED}")
    }

    fn uncached(&self) -> &'static str {
        UNCACHED
    }

    fn begin(&self) -> &'static str {
        "BEGIN TRANSACTION"
    }

    /// Longer lists are slow to plan, and 5,000 locks in one statement become a lock on the whole table.
    fn longest_list(&self) -> usize {
        1_000
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_stays_text_or_gives_no_literal() {
        for (sql_type, text, literal) in [
            ("nvarchar(9)", "O'Ž\\\nx", "N'O''Ž\\' + N'\nx'"),
            ("varchar(9)", "O'Neil", "'O''Neil'"),
            ("varchar(9)", "ž'x", "CONVERT(varchar(8000), (N'ž''x') COLLATE Czech_CI_AS)"),
            ("int", "1 OR 1 = 1", ""),
            ("binary(2)", "0a--", ""),
            ("uniqueidentifier", "41", ""),
            ("date", "41", ""),
        ] {
            let column = Column {
                name: "id".to_owned(),
                position: 0,
                class: class(sql_type.split('(').next().unwrap_or_default()),
                sql_type: sql_type.to_owned(),
                charset: Some("Czech_CI_AS".to_owned()),
                nullable: false,
                stamps_updates: false,
            };
            assert_eq!(SqlServerDialect.literals(&column, text).concat(), literal);
        }
    }
}

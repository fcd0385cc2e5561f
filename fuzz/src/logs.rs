//! The databases' logs.

use std::sync::LazyLock;

use onefold_legacy::decoders::{self, Cell, Class, Column, Form, Message, TableMap};

/// After a schema change, any type in the log can meet any kind of key column.
static KEY_COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let kinds = [
        (Class::Integer, "int", None),
        (Class::Integer, "int unsigned", None),
        (Class::Decimal, "decimal", None),
        (Class::Text, "varchar", Some("utf8mb4")),
        (Class::Text, "varchar", Some("cp1250")),
        (Class::Binary, "binary", None),
        (Class::Other, "uuid", None),
        (Class::Date, "date", None),
        (Class::LocalTime, "datetime", None),
    ];
    let column = |(class, sql_type, charset): (Class, &str, Option<&str>)| Column {
        name: "id".into(),
        position: 0,
        class,
        sql_type: sql_type.into(),
        charset: charset.map(Into::into),
        nullable: false,
        stamps_updates: false,
    };
    kinds.map(column).into()
});

/// An event's type, then a statement's body, or else a table map behind its length and a body of rows.
pub fn binlog(input: &[u8]) -> Option<()> {
    let (&event_type, rest) = input.split_first()?;
    let Some(form) = Form::of(event_type) else {
        return decoders::parse_statement(rest, event_type > 127).map(drop);
    };
    let (&length, rest) = rest.split_first()?;
    let (map, body) = rest.split_at_checked(length.into())?;
    let layouts = TableMap::parse(map)?.layouts()?;
    decoders::each_row(body, form, &layouts, |before, after| {
        for image in [before].into_iter().chain(after) {
            assert_eq!(image.len(), layouts.len());
            for (cell, &layout) in image.iter().zip(&layouts) {
                if let Cell::Value(bytes) = cell {
                    KEY_COLUMNS.iter().for_each(|column| drop(decoders::decode_key(bytes, layout, column)));
                }
            }
        }
        Some(())
    })
}

pub fn pgoutput(input: &[u8]) -> Option<()> {
    Message::parse(input).map(drop)
}

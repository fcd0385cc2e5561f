//! Streams any query's rows.

use futures::{StreamExt, stream};
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;
use mysql_async::{Column, Value};
use onefold_model::{Grid, Result};

use super::{Mysql, fault};
use crate::remote::Streamed;

const BINARY_CHARSET: u16 = 63;

fn type_name(column: &Column) -> &'static str {
    use ColumnType::*;
    match column.column_type() {
        MYSQL_TYPE_LONGLONG if column.flags().contains(ColumnFlags::UNSIGNED_FLAG) => "decimal",
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
        | MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT => "bigint",
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => "decimal",
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => "double",
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => "date",
        MYSQL_TYPE_DATETIME => "datetime",
        MYSQL_TYPE_TIMESTAMP => "timestamptz",
        MYSQL_TYPE_TIME | MYSQL_TYPE_JSON => "text",
        _ if column.character_set() == BINARY_CHARSET => "binary",
        _ => "text",
    }
}

fn push(grid: &mut Grid, column: &Column, value: Option<&Value>) {
    match value {
        Some(Value::Bytes(bytes)) if column.column_type() == ColumnType::MYSQL_TYPE_BIT => {
            grid.push(Some(&bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)).to_string()));
        }
        Some(Value::Bytes(bytes)) if type_name(column) == "binary" => grid.push(Some(&hex::encode(bytes))),
        Some(Value::Bytes(bytes)) => grid.push_bytes(Some(bytes)),
        _ => grid.push(None),
    }
}

impl Mysql {
    pub async fn stream(&mut self, sql: &str) -> Result<Streamed<'_>> {
        let place = &self.place;
        let placed = move |error| fault(error).at(place);
        let result = self.connection.query_iter(sql.to_owned()).await.map_err(placed)?;
        let named = |column: &Column| (column.name_str().into_owned(), type_name(column).to_owned());
        let columns: Vec<_> = result.columns_ref().iter().map(named).collect();
        let width = columns.len();
        let batches = stream::try_unfold(result, move |mut result| async move {
            let mut grid = Grid::new(width);
            while grid.len() < Grid::BATCH_ROWS
                && let Some(row) = result.next().await.map_err(placed)?
            {
                for (at, column) in row.columns_ref().iter().enumerate() {
                    push(&mut grid, column, row.as_ref(at));
                }
            }
            Ok((!grid.is_empty()).then_some((grid, result)))
        });
        Ok((columns, batches.boxed()))
    }
}

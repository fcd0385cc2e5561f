//! Streams any query's rows.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use onefold_model::{Grid, Result};

use super::connection::push;
use super::faults::fault;
use super::{SqlServer, SqlServerDialect, dialect, text_literal};
use crate::remote::Streamed;
use crate::server::{Dialect, Server};
use crate::shape::Column;

impl SqlServer {
    /// The query becomes a derived table, so that the server turns its values into text.
    pub async fn stream(&mut self, sql: &str) -> Result<Streamed<'_>> {
        // The procedure gives each column's name third, and its type sixth.
        let shape = self.run(&format!("EXEC sp_describe_first_result_set {}", text_literal(sql))).await?;
        let column = |row| {
            let sql_type = shape.text(row, 5).replace("timestamp", "rowversion");
            Column {
                name: shape.text(row, 2).to_owned(),
                position: row,
                class: dialect::class(sql_type.split('(').next().unwrap_or_default()),
                sql_type,
                charset: None,
                nullable: true,
                stamps_updates: false,
            }
        };
        let columns = (0..shape.len()).map(column).collect_vec();
        let text = |column: &Column| {
            SqlServerDialect.value_text(&SqlServerDialect.quote(&column.name), Some(column))
        };
        let sql = format!("SELECT {} FROM ({sql}) AS q", columns.iter().map(text).join(", "));
        let (place, width) = (&self.place, columns.len());
        let rows = self.connection.0.simple_query(sql).await.map_err(|error| fault(error).at(place))?;
        let batches = rows.into_row_stream().try_chunks(Grid::BATCH_ROWS).map(move |rows| {
            let mut grid = Grid::new(width);
            for row in rows.map_err(|error| fault(error.1).at(place))? {
                row.cells().try_for_each(|(_, cell)| push(&mut grid, cell))?;
            }
            Ok(grid)
        });
        Ok((columns.into_iter().map(|column| (column.name, column.sql_type)).collect(), batches.boxed()))
    }
}

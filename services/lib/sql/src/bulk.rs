//! Reads any query's rows as text, a batch at a time.

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use onefold_model::{Grid, Result};
use sqlx::{AssertSqlSafe, Column, Executor, SqlSafeStr, Statement, TypeInfo};

use crate::{Db, Driver, Row, fault};

fn named(columns: &[impl Column]) -> Vec<(String, String)> {
    columns.iter().map(|column| (column.name().into(), column.type_info().name().to_lowercase())).collect()
}

impl Db {
    /// The name and the type of each column of a query, which is not run.
    pub async fn describe(&mut self, sql: &str) -> Result<Vec<(String, String)>> {
        let sql = AssertSqlSafe(sql).into_sql_str();
        match &mut self.driver {
            Driver::Postgres(db) => db.prepare(sql).await.map(|statement| named(statement.columns())),
            Driver::Sqlite(db) => db.prepare(sql).await.map(|statement| named(statement.columns())),
        }
        .map_err(|error| fault(error).at(self.place()))
    }

    pub fn batches<'a>(&'a mut self, sql: &str) -> BoxStream<'a, Result<Grid>> {
        let (place, rows) = (self.place().to_owned(), self.driver.script(sql));
        let grid = move |rows: Vec<Row>| {
            let mut grid = Grid::default();
            rows.iter().try_for_each(|row| row.append_to(&mut grid)).map(|()| grid)
        };
        let chunks = rows.try_chunks(Grid::BATCH_ROWS);
        chunks.map(move |rows| grid(rows.map_err(|error| fault(error.1).at(&place))?)).boxed()
    }
}

//! Remembers whose each row is, for tables whose old rows the log names only by their own key.
//!
//! Without it, each address that is deleted or moved to another customer would cost a sweep. It lives
//! in a nameless temporary file, so memory stays bounded, and is read anew whenever the stream starts.

use itertools::Itertools;
use onefold_model::Result;
use onefold_sql::{Db, Param};
use sqlx::sqlite::SqliteConnectOptions;

use super::watch::{Found, Watched};
use crate::plan::Plan;
use crate::reader::key_at;
use crate::server::Server;

const ROWS_AT_ONCE: usize = 10_000;

const CREATE: &str = "PRAGMA journal_mode = OFF; \
    CREATE TABLE owners (tbl INTEGER, identity TEXT, key TEXT, PRIMARY KEY (tbl, identity)) WITHOUT ROWID";
const FORGET: &str =
    "DELETE FROM owners WHERE tbl = $1 AND identity IN (SELECT value FROM json_each($2)) RETURNING key";
const REMEMBER: &str = "INSERT OR REPLACE INTO owners SELECT $1, key, value FROM json_each($2)";

pub struct Owners {
    db: Db,
    /// Changes that were committed before this position may be in it already, and their old keys lost.
    pub read_at: u64,
}

impl Owners {
    /// `None` if the log gives every old key.
    pub async fn read(server: &mut dyn Server, plan: &Plan, watches: &[Watched]) -> Result<Option<Self>> {
        if watches.iter().all(|watch| watch.identity.is_none()) {
            return Ok(None);
        }
        let options = SqliteConnectOptions::new().filename("").create_if_missing(true);
        let mut owners =
            Self { db: Db::sqlite(options, "the folder for temporary files".into()).await?, read_at: 0 };
        owners.db.run(CREATE).await?;
        for watch in watches {
            owners.read_table(server, plan, watch).await?;
        }
        owners.read_at =
            server.run("SELECT pg_current_wal_insert_lsn() - '0/0'").await?.text(0, 0).parse().unwrap_or(0);
        Ok(Some(owners))
    }

    async fn read_table(&mut self, server: &mut dyn Server, plan: &Plan, watch: &Watched) -> Result<()> {
        let Some(identity) = watch.identity.as_ref().filter(|columns| !columns.is_empty()) else {
            return Ok(());
        };
        let (table, width) = (watch.table, identity.len());
        let texts = identity.iter().map(|column| plan.dialect.key_text(&plan.name(table, column), column));
        let (selected, order) =
            (texts.chain(plan.key_texts(table)).join(", "), plan.names(table, identity).join(", "));
        let mut after = "true".to_owned();
        loop {
            let from = plan.unfiltered(table);
            let sql =
                format!("SELECT {selected} FROM {from} WHERE {after} ORDER BY {order} LIMIT {ROWS_AT_ONCE}");
            let grid = server.run(&sql).await?;
            let pair = |row| {
                let key: Vec<&str> = grid.row(row).skip(width).collect::<Option<_>>()?;
                Some((key_at(&grid, row, width)?.into_owned(), onefold_model::key::join(&key).into_owned()))
            };
            self.remember(table, (0..grid.len()).filter_map(pair).collect()).await?;
            if grid.len() < ROWS_AT_ONCE {
                return Ok(());
            }
            let last = grid.row(ROWS_AT_ONCE - 1).take(width).flatten().map(onefold_sql::postgres_literal);
            after = format!("({order}) > ({})", last.format(", "));
        }
    }

    async fn remember(&mut self, table: usize, rows: Vec<(String, String)>) -> Result<()> {
        let rows = serde_json::Value::from_iter(rows).to_string();
        self.db.execute(REMEMBER, &[Param::Int(table as i64), (&rows).into()]).await.map(drop)
    }

    /// Adds the keys that the moved rows had, and notes those that they have now.
    pub async fn trace(&mut self, found: &mut Found) -> Result<()> {
        let moved = found.moved.drain().map(|((table, row), key)| (table, (row, key)));
        for (table, rows) in moved.into_group_map() {
            let identities = rows.iter().map(|(row, _)| row.as_str()).collect_vec();
            for row in self.db.rows(FORGET, &[Param::Int(table as i64), Param::Texts(&identities)]).await? {
                found.detected.add(table, row.get(0)?);
            }
            self.remember(table, rows.into_iter().filter_map(|(row, key)| Some((row, key?))).collect())
                .await?;
        }
        Ok(())
    }
}

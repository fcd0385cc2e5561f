//! A connection to any kind of database, as imports and exports need it.

use futures::stream::BoxStream;
use itertools::Itertools;
use onefold_legacy::Remote;
use onefold_model::{Database, Fault, Grid, Result};
use onefold_sql::{Db, literal, postgres_literal, quoted};
use onefold_store::{Cell, Sheet, Store};
use sqlx::sqlite::SqliteConnectOptions;

use crate::kind::Kind;

pub type Columns = Vec<(String, Kind)>;

pub enum Connection {
    /// PostgreSQL or SQLite.
    Own(Db),
    Remote(Remote),
}

/// Under any server's limit on a packet.
const STATEMENT_BYTES: usize = 1 << 20;

/// Steps join whole tables, often ones filled a moment ago. The planner takes those for empty, and
/// would loop over them. Small samples keep `ANALYZE` of a working table quick.
const BULK_PLANS: &str = "SET enable_nestloop = off; SET default_statistics_target = 10";

impl Connection {
    pub async fn to_write(database: &Database) -> Result<Self> {
        Ok(match database {
            Database::Mysql(url) => Self::Remote(Remote::mysql(url, true).await?),
            Database::SqlServer(url) => Self::Remote(Remote::sql_server(url, true).await?),
            _ => {
                let mut db = Store::new(database.clone()).open(database.to_string()).await?;
                if db.is_postgres() {
                    db.run(BULK_PLANS).await?;
                }
                Self::Own(db)
            }
        })
    }

    pub async fn to_read(database: &Database) -> Result<Self> {
        Ok(match database {
            Database::Mysql(url) => Self::Remote(Remote::mysql(url, false).await?),
            Database::SqlServer(url) => Self::Remote(Remote::sql_server(url, false).await?),
            Database::Postgres(url) => {
                let mut db = Db::postgres(url, url.to_string()).await?;
                db.run("SET default_transaction_read_only = on; SET row_security = off").await?;
                Self::Own(db)
            }
            Database::Sqlite(path) => {
                let options = SqliteConnectOptions::new().filename(path).pragma("query_only", "ON");
                let options = options.busy_timeout(std::time::Duration::from_secs(30));
                Self::Own(Db::sqlite(options, database.to_string()).await?)
            }
        })
    }

    /// A working database is always of this kind.
    pub fn db(&mut self) -> Result<&mut Db> {
        match self {
            Self::Own(db) => Ok(db),
            Self::Remote(_) => Err(Fault::setup("a working database is PostgreSQL or SQLite")),
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Own(db) if db.is_postgres())
    }

    pub async fn run(&mut self, sql: &str) -> Result<Grid> {
        match self {
            Self::Own(db) => db.run(sql).await,
            Self::Remote(remote) => remote.server().run(sql).await,
        }
    }

    pub async fn begin(&mut self) -> Result<()> {
        let sql = match self {
            Self::Own(db) if db.is_postgres() => "BEGIN",
            Self::Own(_) => "BEGIN IMMEDIATE",
            Self::Remote(remote) => remote.server().dialect().begin(),
        };
        self.run(sql).await.map(drop)
    }

    pub fn quote(&self, name: &str) -> String {
        match self {
            Self::Own(_) => quoted(name),
            Self::Remote(remote) => remote.quote(name),
        }
    }

    /// Quotes `table` or `schema.table`.
    pub fn table(&self, name: &str) -> String {
        name.splitn(2, '.').map(|part| self.quote(part)).join(".")
    }

    pub fn literal(&self, text: &str) -> String {
        match self {
            Self::Own(db) if db.is_postgres() => postgres_literal(text),
            Self::Own(_) => literal(text),
            Self::Remote(remote) => remote.literal(text),
        }
    }

    /// As declared. Empty if there is no such table.
    pub async fn columns(&mut self, table: &str) -> Result<Columns> {
        let sql = match self {
            Self::Remote(remote) => {
                let columns =
                    remote.server().describe(table).await?.into_iter().flat_map(|shape| shape.columns);
                return Ok(columns.map(|column| (column.name, Kind::of(&column.sql_type))).collect());
            }
            Self::Own(db) if db.is_postgres() => format!(
                "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute \
                 WHERE attrelid = to_regclass({}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                self.literal(&self.table(table))
            ),
            Self::Own(_) => format!("SELECT name, type FROM pragma_table_info({})", literal(table)),
        };
        let grid = self.run(&sql).await?;
        Ok((0..grid.len()).map(|row| (grid.text(row, 0).into(), Kind::of(grid.text(row, 1)))).collect())
    }

    /// A query's columns, and its rows as text.
    pub async fn read(&mut self, query: &str) -> Result<(Columns, BoxStream<'_, Result<Grid>>)> {
        match self {
            Self::Own(db) => {
                let (columns, as_text) = shape(db, query).await?;
                Ok((columns, db.batches(&as_text)))
            }
            Self::Remote(remote) => {
                let (columns, batches) = remote.read(query).await?;
                Ok((columns.into_iter().map(|(name, kind)| (name, Kind::of(&kind))).collect(), batches))
            }
        }
    }

    /// `table` is quoted already. The grid has at most 1,000 rows, which is all that SQL Server takes.
    pub async fn append(&mut self, table: &str, columns: &[String], grid: &Grid) -> Result<()> {
        if let Self::Own(db) = self {
            let mut sheet = Sheet::new(db.is_postgres());
            (0..grid.len()).for_each(|row| sheet.push(grid.row(row).map(Cell::from)));
            return sheet.append_to(db, table, columns).await;
        }
        let (names, mut values) = (columns.iter().map(|name| self.quote(name)).join(", "), String::new());
        for row in 0..grid.len() {
            let cells =
                grid.row(row).map(|cell| cell.map_or("NULL".into(), |text| self.literal(text))).join(",");
            values += &format!(",({cells})");
            if values.len() > STATEMENT_BYTES || row + 1 == grid.len() {
                self.run(&format!("INSERT INTO {table} ({names}) VALUES {}", &values[1..])).await?;
                values.clear();
            }
        }
        Ok(())
    }
}

/// A query's columns, and a query for its values as text that `Kind::read` takes.
pub async fn shape(db: &mut Db, query: &str) -> Result<(Columns, String)> {
    let (described, on_postgres) = (db.describe(query).await?, db.is_postgres());
    let select = |cell: &dyn Fn(String, &str) -> String| {
        let cells = described.iter().map(|(name, kind)| cell(format!("q.{}", quoted(name)), kind)).join(", ");
        format!("SELECT {cells} FROM ({query}) AS q")
    };
    let mut columns: Columns = described.iter().map(|(name, kind)| (name.clone(), Kind::of(kind))).collect();
    if !on_postgres {
        // Only its values say what a column of SQLite holds.
        let widest = |name, _: &str| {
            format!(
                "max(CASE typeof({name}) WHEN 'null' THEN 0 WHEN 'integer' THEN 1 WHEN 'real' THEN 2 ELSE 3 END)"
            )
        };
        let found = db.run(&select(&widest)).await?;
        for (at, (_, kind)) in columns.iter_mut().enumerate() {
            *kind = match (*kind, found.text(0, at)) {
                // Sums that are whole today need not be tomorrow.
                (Kind::Text, "1" | "2") | (Kind::Integer, "2") => Kind::Decimal,
                (Kind::Integer | Kind::Decimal | Kind::Float, "3") => Kind::Text,
                (declared, _) => declared,
            };
        }
    }
    let as_text = select(&|name, kind| match kind {
        _ if !on_postgres => {
            format!("iif(typeof({name}) = 'blob', lower(hex({name})), CAST({name} AS text))")
        }
        "bool" => format!("{name}::integer"),
        "char" => format!("{name}::text"),
        "money" => format!("{name}::numeric"),
        "bytea" => format!("encode({name}, 'hex')"),
        _ => name,
    });
    Ok((columns, as_text))
}

//! What a database says about its tables, and samples of them.

use itertools::Itertools;
use onefold_model::{Database, Grid, Result};

use crate::mysql::Grants;
use crate::server::{self, Access, Server};
use crate::shape::{self, Class, Column, Shape};
use crate::sqlserver;

const SAMPLE_ROWS: usize = 500;

pub struct Catalog {
    pub(super) server: Box<dyn Server>,
    pub(super) database: Database,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ForeignKey {
    /// Both tables are named as `Catalog::tables` names them.
    pub from: String,
    pub to: String,
    /// A column of `from`, and the column of `to` that it refers to.
    pub pairs: Vec<(String, String)>,
}

const POSTGRES_FOREIGN_KEYS: &str = "\
    WITH named AS (SELECT c.oid, CASE WHEN n.nspname = ANY(current_schemas(false)) THEN c.relname::text \
        ELSE n.nspname || '.' || c.relname END AS name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace) \
    SELECT k.oid, f.name, t.name, a.attname, b.attname \
    FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS p (here, there, n) \
    JOIN named f ON f.oid = k.conrelid JOIN named t ON t.oid = k.confrelid \
    JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = p.here \
    JOIN pg_attribute b ON b.attrelid = k.confrelid AND b.attnum = p.there \
    WHERE k.contype = 'f' AND k.conparentid = 0 ORDER BY k.oid, p.n";

const MYSQL_FOREIGN_KEYS: &str = "\
    SELECT constraint_name, table_name, referenced_table_name, column_name, referenced_column_name \
    FROM information_schema.key_column_usage WHERE table_schema = DATABASE() AND referenced_table_schema = DATABASE() \
    ORDER BY table_name, constraint_name, ordinal_position";

/// A reference that names no column is to the primary key.
const SQLITE_FOREIGN_KEYS: &str = "\
    SELECT k.id, t.name, k.\"table\", k.\"from\", \
        coalesce(k.\"to\", (SELECT name FROM pragma_table_info(k.\"table\") WHERE pk = k.seq + 1)) \
    FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' ORDER BY t.name, k.id, k.seq";

fn sql_server_foreign_keys() -> String {
    format!(
        "SELECT k.constraint_object_id, {}, {}, COL_NAME(f.object_id, k.parent_column_id), \
             COL_NAME(t.object_id, k.referenced_column_id) \
         FROM sys.foreign_key_columns k JOIN sys.objects f ON f.object_id = k.parent_object_id \
         JOIN sys.objects t ON t.object_id = k.referenced_object_id ORDER BY 1, k.constraint_column_id",
        sqlserver::short_name("f"),
        sqlserver::short_name("t"),
    )
}

fn first_column(grid: &Grid) -> Vec<String> {
    (0..grid.len()).map(|row| grid.text(row, 0).to_owned()).collect()
}

impl Catalog {
    pub async fn open(database: &Database) -> Result<Self> {
        let server = server::connect_to(database, database.to_string(), Access::Read).await?;
        Ok(Self { server, database: database.clone() })
    }

    pub async fn tables(&mut self) -> Result<Vec<String>> {
        Ok(first_column(&self.server.table_names().await?))
    }

    pub async fn describe(&mut self, table: &str) -> Result<Option<Shape>> {
        self.server.describe(table).await
    }

    pub async fn foreign_keys(&mut self) -> Result<Vec<ForeignKey>> {
        let sql = match self.database {
            Database::Postgres(_) => POSTGRES_FOREIGN_KEYS,
            Database::Mysql(_) => MYSQL_FOREIGN_KEYS,
            Database::SqlServer(_) => &sql_server_foreign_keys(),
            Database::Sqlite(_) => SQLITE_FOREIGN_KEYS,
        };
        let grid = self.server.run(sql).await?;
        let text = |row, column| grid.text(row, column).to_owned();
        let key = |rows: &[usize]| ForeignKey {
            from: text(rows[0], 1),
            to: text(rows[0], 2),
            pairs: rows.iter().map(|&row| (text(row, 3), text(row, 4))).collect(),
        };
        let rows = (0..grid.len()).collect_vec();
        Ok(rows.chunk_by(|&a, &b| grid.row(a).take(2).eq(grid.row(b).take(2))).map(key).collect())
    }

    /// Some hundreds of rows, with every column. Binary columns come as missing.
    pub async fn sample(&mut self, shape: &Shape) -> Result<Grid> {
        let dialect = self.server.dialect();
        let text = |column: &Column| match column.class {
            Class::Binary => "NULL".to_owned(),
            _ => dialect.value_text(&dialect.quote(&column.name), Some(column)),
        };
        let columns = shape.columns.iter().map(text).join(", ");
        self.server
            .run(&dialect.first(SAMPLE_ROWS, &format!("{columns} FROM {}", dialect.table(shape))))
            .await
    }

    /// How many rows have one of these values in the column.
    pub async fn count_among(&mut self, shape: &Shape, column: &Column, values: &[&str]) -> Result<usize> {
        let dialect = self.server.dialect();
        let list = values.iter().flat_map(|value| dialect.literals(column, value)).join(", ");
        if list.is_empty() {
            return Ok(0);
        }
        self.count(shape, column, &format!("IN ({list})")).await
    }

    /// Whether no row at all has a value in the column.
    pub async fn is_unused(&mut self, shape: &Shape, column: &Column) -> Result<bool> {
        Ok(self.count(shape, column, "IS NOT NULL").await? == 0)
    }

    async fn count(&mut self, shape: &Shape, column: &Column, test: &str) -> Result<usize> {
        let (table, column) = (self.table(shape), self.quote(&column.name));
        let grid = self.server.run(&format!("SELECT count(*) FROM {table} WHERE {column} {test}")).await?;
        Ok(grid.text(0, 0).parse().unwrap_or(usize::MAX))
    }

    /// The statement that adds a column for golden ids, hidden from `SELECT *` where that is possible.
    pub fn add_backref(&self, shape: &Shape, column: &str) -> String {
        self.server.dialect().add_backref(shape, column)
    }

    /// The first column of each index.
    pub(super) async fn indexed(&mut self, shape: &Shape) -> Result<Vec<String>> {
        let (schema, name) = (self.text(shape, &shape.schema), self.text(shape, &shape.name));
        let sql = match self.database {
            Database::Postgres(_) => format!(
                "SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] \
                 WHERE indrelid = {}::regclass AND indisvalid",
                self.text(shape, &self.table(shape))
            ),
            Database::Mysql(_) => format!(
                "SELECT column_name FROM information_schema.statistics \
                 WHERE table_schema = {schema} AND table_name = {name} AND seq_in_index = 1"
            ),
            Database::SqlServer(_) => format!(
                "SELECT COL_NAME(object_id, column_id) FROM sys.index_columns \
                 WHERE object_id = OBJECT_ID({}) AND key_ordinal = 1",
                sqlserver::object(shape)
            ),
            Database::Sqlite(_) => format!(
                "SELECT c.name FROM pragma_index_list({name}) i, pragma_index_info(i.name) c WHERE c.seqno = 0 \
                 UNION SELECT name FROM pragma_table_info({name}) WHERE pk = 1"
            ),
        };
        Ok(first_column(&self.server.run(&sql).await?))
    }

    /// The login, as a GRANT names it.
    pub(super) async fn account(&mut self) -> Result<String> {
        Ok(match self.database {
            Database::Mysql(_) => {
                let account = self.value("SELECT CURRENT_USER()").await?;
                let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
                format!("{}@{}", self.quote(user), self.quote(host))
            }
            Database::Sqlite(_) => String::new(),
            _ => {
                let user = self.value("SELECT current_user").await?;
                self.quote(&user)
            }
        })
    }

    /// Asks the catalog, since even an UPDATE of no rows would fire statement triggers.
    pub(super) async fn may_update(&mut self, shape: &Shape, column: &Column) -> Result<bool> {
        let sql = match self.database {
            Database::Postgres(_) => format!(
                "SELECT has_column_privilege({}, {}, 'UPDATE')::int",
                self.text(shape, &self.table(shape)),
                self.text(shape, &column.name)
            ),
            Database::Mysql(_) => self.about_mysql_column("privileges LIKE '%update%'", shape, column),
            Database::SqlServer(_) => format!(
                "SELECT HAS_PERMS_BY_NAME({}, 'OBJECT', 'UPDATE', {}, 'COLUMN')",
                sqlserver::object(shape),
                sqlserver::text_literal(&self.quote(&column.name))
            ),
            Database::Sqlite(_) => return Ok(true),
        };
        self.holds(&sql).await
    }

    /// Whether this user could make a table of that name, and then write to it.
    pub(super) async fn may_keep_table(&mut self, table: &str) -> Result<bool> {
        let (schema, name) = shape::split_name(table);
        match self.database {
            Database::Postgres(_) => {
                let schema = schema.map_or("current_schema()".to_owned(), onefold_sql::postgres_literal);
                let right = "has_schema_privilege(oid, 'CREATE')::int";
                self.holds(&format!("SELECT {right} FROM pg_namespace WHERE nspname = {schema}")).await
            }
            Database::Mysql(_) => {
                let (grants, own) =
                    (Grants::read(self.server.as_mut()).await?, self.value("SELECT DATABASE()").await?);
                let allows = |right: &&str| grants.allow(right, schema.unwrap_or(&own), name);
                Ok(["CREATE", "SELECT", "INSERT", "DELETE"].iter().all(allows))
            }
            Database::SqlServer(_) => {
                let schema = schema.map_or("SCHEMA_NAME()".to_owned(), sqlserver::text_literal);
                self.holds(&sqlserver::may_keep_table(&format!("QUOTENAME({schema})"), &[])).await
            }
            Database::Sqlite(_) => Ok(true),
        }
    }

    pub(super) async fn is_visible(&mut self, shape: &Shape, column: &Column) -> Result<bool> {
        match self.database {
            Database::Mysql(_) => {
                self.holds(&self.about_mysql_column("extra NOT LIKE '%INVISIBLE%'", shape, column)).await
            }
            _ => Ok(true),
        }
    }

    fn about_mysql_column(&self, fact: &str, shape: &Shape, column: &Column) -> String {
        let [schema, table, column] =
            [&shape.schema, &shape.name, &column.name].map(|name| self.text(shape, name));
        format!(
            "SELECT {fact} FROM information_schema.columns \
             WHERE table_schema = {schema} AND table_name = {table} AND column_name = {column}"
        )
    }

    /// Whether it takes no writes, as a replica does.
    pub(super) async fn is_read_only(&mut self) -> Result<bool> {
        match &self.database {
            Database::Postgres(_) => self.holds("SELECT pg_is_in_recovery()::int").await,
            Database::Mysql(_) => self.holds("SELECT @@read_only").await,
            Database::SqlServer(_) => {
                let sql = "SELECT CONVERT(nvarchar(60), DATABASEPROPERTYEX(DB_NAME(), 'Updateability'))";
                Ok(self.value(sql).await? == "READ_ONLY")
            }
            Database::Sqlite(path) => Ok(onefold_sql::is_write_protected(path)),
        }
    }

    pub(super) async fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.server.run(sql).await?.text(0, 0).to_owned())
    }

    pub(super) async fn holds(&mut self, sql: &str) -> Result<bool> {
        Ok(self.value(sql).await? == "1")
    }

    pub(super) fn table(&self, shape: &Shape) -> String {
        self.server.dialect().table(shape)
    }

    pub(super) fn quote(&self, name: &str) -> String {
        self.server.dialect().quote(name)
    }

    /// A text literal. Dialects write literals for a column, so one of the table's stands in.
    pub(super) fn text(&self, shape: &Shape, text: &str) -> String {
        let like = |any: &Column| Column { class: Class::Text, sql_type: "text".to_owned(), ..any.clone() };
        let literals = shape.columns.first().map(|any| self.server.dialect().literals(&like(any), text));
        literals.and_then(|literals| literals.into_iter().next()).unwrap_or_else(|| "NULL".to_owned())
    }
}

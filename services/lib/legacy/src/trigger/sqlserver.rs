//! Triggers on SQL Server. They reach the change table because it has the same owner as their own table.

use async_trait::async_trait;
use itertools::Itertools;
use onefold_model::{Result, TableSource};

use super::{Object, Target, Triggers};
use crate::plan::Plan;
use crate::server::Server;
use crate::shape::Shape;
use crate::sqlserver::{object, text_literal};

pub struct SqlServerTriggers;

#[async_trait]
impl Triggers for SqlServerTriggers {
    /// A change table and its sequence count as one, even if either is gone.
    fn list(&self, _: &[&str]) -> String {
        "SELECT N'trigger' AS kind, t.name, o.name, \
             CONVERT(nvarchar(900), N'DROP TRIGGER ' + QUOTENAME(SCHEMA_NAME(o.schema_id)) + N'.' + QUOTENAME(t.name)), \
             CASE WHEN t.is_disabled = 0 THEN CONCAT(t.object_id, N' ', CONVERT(nvarchar(60), t.modify_date, 121)) END \
         FROM sys.triggers t JOIN sys.objects o ON o.object_id = t.parent_id WHERE t.name LIKE 'onefold%' \
         UNION ALL SELECT N'table', name, NULL, \
             CONVERT(nvarchar(900), N'DROP TABLE IF EXISTS ' + QUOTENAME(home) + N'.' + QUOTENAME(name) \
                 + N'; DROP SEQUENCE IF EXISTS ' + QUOTENAME(home) + N'.' + QUOTENAME(name + N'_id')), \
             CASE WHEN count(*) = 2 THEN name END \
         FROM (SELECT SCHEMA_NAME(schema_id) AS home, CASE type WHEN 'U' THEN name ELSE LEFT(name, LEN(name) - 3) END AS name \
             FROM sys.objects WHERE type = 'U' AND name LIKE 'onefold%' OR type = 'SO' AND name LIKE 'onefold%[_]id') parts \
         GROUP BY home, name ORDER BY kind DESC"
            .to_owned()
    }

    /// An IDENTITY column would change the application's `@@IDENTITY`. A lock on a page or on the whole
    /// table would make one writer wait for another.
    fn create_table(&self, table: &str, keys: &[String]) -> String {
        let sequence = format!("{}_id]", table.trim_end_matches(']'));
        format!(
            "BEGIN TRANSACTION; CREATE SEQUENCE {sequence} AS bigint START WITH 1; \
             CREATE TABLE {table} (id bigint NOT NULL DEFAULT (NEXT VALUE FOR {sequence}), tbl int, {} nvarchar(4000), \
                 PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)); \
             ALTER TABLE {table} SET (LOCK_ESCALATION = DISABLE); COMMIT",
            keys.join(" nvarchar(4000), "),
        )
    }

    /// `NOCOUNT` leaves the application its own count of rows, and its `ROWCOUNT` would cut the entries
    /// short. An update is noted under both its old and its new key.
    fn create_triggers(&self, target: &Target) -> Vec<Object> {
        let (Target { plan, changes, table, name }, columns) = (target, target.columns());
        let shape = &plan.tables[*table].shape;
        let note = |rows: &str| {
            let texts = target.texts(rows).join(", ");
            format!("INSERT INTO {changes} (tbl, {columns}) SELECT {table}, {texts} FROM {rows};")
        };
        let name = format!("{name}r");
        let create = format!(
            "CREATE TRIGGER {} ON {} AFTER INSERT, UPDATE, DELETE AS BEGIN SET NOCOUNT ON; SET ROWCOUNT 0; {} END",
            plan.dialect.table(&Shape { name: name.clone(), ..shape.clone() }),
            plan.dialect.table(shape),
            ["inserted", "deleted"].into_iter().map(note).join(" "),
        );
        vec![Object { name, on: shape.name.clone(), create }]
    }

    fn gap(&self, _: &Plan, _: usize) -> Option<&'static str> {
        Some("TRUNCATE, a bulk load and a switched partition fire no trigger")
    }

    fn takes_triggers(&self, plan: &Plan, table: usize) -> String {
        format!(
            "SELECT 1 FROM sys.objects WHERE object_id = OBJECT_ID({}) AND type = 'U'",
            object(&plan.tables[table].shape)
        )
    }

    fn session(&self) -> &'static str {
        "SET LOCK_TIMEOUT 200"
    }

    async fn harm(
        &self,
        server: &mut dyn Server,
        source: &TableSource,
        target: &Target<'_>,
    ) -> Result<Option<String>> {
        let (shape, home) = (&target.plan.tables[target.table].shape, &target.plan.main().shape.schema);
        let sql = format!(
            "SELECT 1 FROM sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id, sys.schemas home \
             WHERE o.object_id = OBJECT_ID({}) AND home.name = {} \
               AND COALESCE(o.principal_id, s.principal_id) <> home.principal_id",
            object(shape),
            text_literal(home),
        );
        if !server.run(&sql).await?.is_empty() {
            return Ok(Some(format!(
                "table `{}` has another owner than the schema `{home}`, so its application could not write to the \
                 change table there. Use another `capture`",
                shape.name
            )));
        }
        Ok((!source.origin.allow_triggers).then(|| {
            "SQL Server refuses OUTPUT without INTO on a table that has a trigger, and many applications, such as \
             those on Entity Framework Core, write that. Prefer capture = \"log\" or \"audit\". If you know that \
             none of this database's does, add allow_triggers = true"
                .to_owned()
        }))
    }

    async fn lacking(&self, server: &mut dyn Server, target: &Target<'_>) -> Result<Vec<String>> {
        let (plan, shape) = (target.plan, &target.plan.tables[target.table].shape);
        let mut grants = Vec::new();
        let sql = format!("SELECT HAS_PERMS_BY_NAME({}, 'OBJECT', 'ALTER')", object(shape));
        if server.run(&sql).await?.text(0, 0) != "1" {
            let table = plan.dialect.table(shape);
            grants.push(format!("this user may not make triggers. Run: GRANT ALTER ON {table} TO <user>"));
        }
        let schema = plan.dialect.quote(&plan.main().shape.schema);
        if server
            .run(&crate::sqlserver::may_keep_table(&text_literal(&schema), &["UPDATE"]))
            .await?
            .text(0, 0)
            != "1"
        {
            grants.push(format!(
                "this user may not keep the change table. Start the agent once as the schema's owner, or run: \
                 GRANT CREATE TABLE TO <user>; GRANT ALTER, SELECT, INSERT, UPDATE, DELETE ON SCHEMA::{schema} TO <user>"
            ));
        }
        Ok(grants)
    }

    fn remedy(&self) -> &'static str {
        "Installing and removing triggers needs ALTER on the tables and their schema, and CREATE TABLE. \
         `onefold doctor` prints the statements"
    }
}

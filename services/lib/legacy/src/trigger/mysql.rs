//! Triggers on MySQL and MariaDB. They run with their definer's rights.

use async_trait::async_trait;
use itertools::Itertools;
use onefold_model::Result;

use super::{Object, Target, Triggers};
use crate::mysql::{Grants, text_literal};
use crate::plan::Plan;
use crate::server::Server;
use crate::shape::{Class, Shape};

pub struct MysqlTriggers;

#[async_trait]
impl Triggers for MysqlTriggers {
    /// One schema at a time, or MariaDB would open every table on the server.
    fn list(&self, schemas: &[&str]) -> String {
        let schemas =
            ["DATABASE()".to_owned()].into_iter().chain(schemas.iter().map(|name| text_literal(name)));
        let drop = |kind, schema, name| {
            format!("CONCAT('DROP {kind} `', REPLACE({schema}, '`', '``'), '`.`', {name}, '`')")
        };
        let select = |schema: String| {
            format!(
                "SELECT 'trigger' kind, trigger_name, event_object_table, {}, CONCAT(created) \
                 FROM information_schema.triggers WHERE event_object_schema = {schema} AND trigger_name LIKE 'onefold%' \
                 UNION SELECT 'table', table_name, '', {}, '' \
                 FROM information_schema.tables WHERE table_schema = {schema} AND table_name LIKE 'onefold%'",
                drop("TRIGGER", "trigger_schema", "trigger_name"),
                drop("TABLE", "table_schema", "table_name"),
            )
        };
        schemas.map(select).join(" UNION ") + " ORDER BY kind DESC"
    }

    fn create_table(&self, table: &str, keys: &[String]) -> String {
        format!(
            "CREATE TABLE {table} (id BIGINT UNSIGNED PRIMARY KEY, tbl INTEGER, {} LONGTEXT) \
             ENGINE = InnoDB CHARACTER SET utf8mb4",
            keys.join(" LONGTEXT, ")
        )
    }

    /// AUTO_INCREMENT would make every writer queue behind a bulk insert. The handlers keep the
    /// application working if the change table is dropped, or a key column is renamed.
    fn create_triggers(&self, target: &Target) -> Vec<Object> {
        let (Target { plan, changes, table, .. }, columns) = (target, target.columns());
        let planned = &plan.tables[*table];
        let texts = |row: &str| {
            let text = |(text, column): (String, &crate::shape::Column)| match column.class {
                Class::Instant => format!("CONVERT_TZ({text}, @@session.time_zone, @@global.time_zone)"),
                _ => text,
            };
            let texts = target.texts(row).into_iter().zip(&planned.key).map(text);
            texts.map(|text| format!("CONVERT({text} USING utf8mb4)")).collect_vec()
        };
        let note = |row: &str| {
            let texts = texts(row).join(", ");
            format!("INSERT INTO {changes} (id, tbl, {columns}) VALUES (UUID_SHORT(), {table}, {texts});")
        };
        let pairs = texts("OLD").into_iter().zip(texts("NEW"));
        let same = pairs.map(|(old, new)| format!("HEX({old}) <=> HEX({new})")).join(" AND ");
        let update = format!("{} IF NOT ({same}) THEN {} END IF;", note("NEW"), note("OLD"));
        let trigger = |(letter, event, body): (char, &str, String)| {
            let name = format!("{}{letter}", target.name);
            let create = format!(
                "CREATE TRIGGER {} AFTER {event} ON {} FOR EACH ROW BEGIN \
                     DECLARE EXIT HANDLER FOR 1146 BEGIN END; BEGIN \
                     DECLARE EXIT HANDLER FOR 1054 INSERT INTO {changes} (id, tbl) VALUES (UUID_SHORT(), -1); \
                     {body} END; END",
                plan.dialect.table(&Shape { name: name.clone(), ..planned.shape.clone() }),
                plan.dialect.table(&planned.shape),
            );
            Object { name, on: planned.shape.name.clone(), create }
        };
        [('i', "INSERT", note("NEW")), ('u', "UPDATE", update), ('d', "DELETE", note("OLD"))]
            .map(trigger)
            .into()
    }

    fn gap(&self, _: &Plan, _: usize) -> Option<&'static str> {
        Some("TRUNCATE, a dropped partition and a foreign key's cascade fire no trigger")
    }

    fn takes_triggers(&self, plan: &Plan, table: usize) -> String {
        let shape = &plan.tables[table].shape;
        format!(
            "SELECT 1 FROM information_schema.tables WHERE table_schema = {} AND table_name = {} AND table_type <> 'VIEW'",
            text_literal(&shape.schema),
            text_literal(&shape.name)
        )
    }

    /// A trigger keeps the mode that it was made under, and a strict one could fail the application.
    fn session(&self) -> &'static str {
        "SET lock_wait_timeout = 1, sql_mode = ''"
    }

    async fn lacking(&self, server: &mut dyn Server, target: &Target<'_>) -> Result<Vec<String>> {
        let (Target { plan, changes, name, .. }, mut faults) = (target, Vec::new());
        let (grants, shape) = (Grants::read(server).await?, &plan.tables[target.table].shape);
        if !grants.allow("TRIGGER", &shape.schema, &shape.name) {
            let table = plan.dialect.table(shape);
            faults.push(format!("this user may not make triggers. Run: GRANT TRIGGER ON {table} TO <user>"));
        }
        let lacks =
            |right: &&str| !grants.allow(right, &plan.main().shape.schema, &format!("{name}_changes"));
        let rights = ["CREATE", "DROP", "SELECT", "INSERT", "UPDATE", "DELETE"];
        if rights.iter().any(lacks) {
            let rights = rights.join(", ");
            faults.push(format!(
                "this user may not keep the change table. Run: GRANT {rights} ON {changes} TO <user>"
            ));
        }
        let is_guarded = server.run("SELECT @@log_bin AND NOT @@log_bin_trust_function_creators").await?;
        if is_guarded.text(0, 0) == "1" && !grants.allow("SUPER", "*", "*") {
            faults.push(
                "with the binary log on, only SUPER may make triggers. \
                 Run: SET GLOBAL log_bin_trust_function_creators = ON"
                    .to_owned(),
            );
        }
        Ok(faults)
    }

    fn remedy(&self) -> &'static str {
        "Run: GRANT TRIGGER ON <database>.* TO <user>; GRANT CREATE, DROP, SELECT, INSERT, UPDATE, DELETE ON \
         <database>.onefold_<source>_changes TO <user>. With the binary log on, also: \
         SET GLOBAL log_bin_trust_function_creators = ON"
    }

    fn delete_from(&self, table: &str) -> String {
        format!("DELETE {table} FROM {table} FORCE INDEX (PRIMARY)")
    }
}

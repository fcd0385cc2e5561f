//! Triggers on PostgreSQL. Their function runs with its owner's rights.

use async_trait::async_trait;
use itertools::Itertools;
use onefold_model::Result;
use onefold_sql::postgres_literal;

use super::{Object, Target, Triggers};
use crate::pgoutput::{TEXT_SETTINGS, tables_digest};
use crate::plan::Plan;
use crate::postgres::past_autovacuum;
use crate::server::Server;
use crate::shape::Shape;

/// A sequence would change the application's `lastval()`. Each insert moves the WAL's position, so no
/// session sees the same one twice.
const ID: &str = "(pg_current_wal_insert_lsn() - '0/0') * 4294967296 + pg_backend_pid()";

pub struct PostgresTriggers;

#[async_trait]
impl Triggers for PostgresTriggers {
    /// A trigger that was disabled and enabled again has a newer catalog row.
    fn list(&self, _: &[&str]) -> String {
        let [drop_trigger, drop_table] = ["DROP TRIGGER %2$I ON %1$s", "DROP TABLE %1$s"]
            .map(|drop| postgres_literal(&past_autovacuum("%1$s", drop)));
        format!(
            "SELECT 'trigger', tgname, r.relname, format({drop_trigger}, tgrelid::regclass, tgname), \
                 CASE WHEN tgenabled = 'A' THEN concat(t.oid, ' ', t.xmin, ' ', ({})) END, 1 \
             FROM pg_trigger t JOIN pg_class r ON r.oid = tgrelid WHERE tgname LIKE 'onefold\\_%' AND tgparentid = 0 \
             UNION ALL SELECT 'function', proname, '', 'DROP FUNCTION ' || oid::regprocedure, '', 2 \
             FROM pg_proc WHERE proname LIKE 'onefold\\_%' \
             UNION ALL SELECT 'table', relname, '', format({drop_table}, oid::regclass), '', 3 \
             FROM pg_class WHERE relname LIKE 'onefold\\_%' AND relkind = 'r' ORDER BY 6",
            tables_digest("ARRAY[tgrelid]")
        )
    }

    fn create_table(&self, table: &str, keys: &[String]) -> String {
        format!("CREATE TABLE {table} (id numeric PRIMARY KEY, tbl integer, {} text)", keys.join(" text, "))
    }

    /// `ALWAYS` covers sessions that replicate or restore. Only the table's owner, who makes its
    /// partitions, may put the function on a table.
    fn create_triggers(&self, target: &Target) -> Vec<Object> {
        let (dialect, shape) = (target.plan.dialect, &target.plan.tables[target.table].shape);
        let (table, name) = (dialect.table(shape), format!("{}f", target.name));
        let function = dialect.table(&Shape { name: name.clone(), ..shape.clone() }) + "()";
        let settings = TEXT_SETTINGS.iter().map(|(name, value)| format!("SET {name} = '{value}'")).join(" ");
        let grant = format!(
            "BEGIN EXECUTE {} || (SELECT relowner::regrole FROM pg_class WHERE oid = {}::regclass); END",
            postgres_literal(&format!("GRANT EXECUTE ON FUNCTION {function} TO ")),
            postgres_literal(&table),
        );
        let create = format!(
            "CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER \
                 SET search_path = pg_catalog, pg_temp {settings} AS {}; \
             REVOKE ALL ON FUNCTION {function} FROM PUBLIC; DO {}",
            postgres_literal(&body(target)),
            postgres_literal(&grant),
        );
        let trigger = |letter: char, events: &str, each: &str| {
            let name = format!("{}{letter}", target.name);
            let create = format!(
                "CREATE TRIGGER {name} AFTER {events} ON {table} FOR EACH {each} EXECUTE FUNCTION {function}; \
                 ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}"
            );
            Object { name, on: shape.name.clone(), create: past_autovacuum(&table, &create) }
        };
        let rows = trigger('r', "INSERT OR UPDATE OR DELETE", "ROW");
        vec![Object { name, on: String::new(), create }, rows, trigger('t', "TRUNCATE", "STATEMENT")]
    }

    fn gap(&self, plan: &Plan, table: usize) -> Option<&'static str> {
        plan.tables[table].shape.changes_unlogged.then_some("the rows of its child tables fire no trigger")
    }

    fn takes_triggers(&self, plan: &Plan, table: usize) -> String {
        let name = postgres_literal(&plan.dialect.table(&plan.tables[table].shape));
        format!("SELECT 1 FROM pg_class WHERE oid = to_regclass({name}) AND relkind IN ('r', 'p')")
    }

    fn session(&self) -> &'static str {
        "SET lock_timeout = '200ms'; SET synchronous_commit = local"
    }

    async fn lacking(&self, server: &mut dyn Server, target: &Target<'_>) -> Result<Vec<String>> {
        let table = target.plan.dialect.table(&target.plan.tables[target.table].shape);
        let sql = format!(
            "SELECT pg_has_role(relowner, 'USAGE'), rolsuper, has_schema_privilege(relnamespace, 'CREATE'), \
                 relowner::regrole, relnamespace::regnamespace \
             FROM pg_class c JOIN pg_roles r ON r.oid = relowner WHERE c.oid = to_regclass({})",
            postgres_literal(&table)
        );
        let facts = server.run(&sql).await?;
        let [owns, is_superuser, may_create] = [0, 1, 2].map(|at| facts.text(0, at) == "t");
        let (owner, schema) = (facts.text(0, 3), facts.text(0, 4));
        // A member of a superuser's role could become that superuser.
        let remedy = match is_superuser {
            true => "Give the table to a role that is no superuser, and grant that role to <user>".to_owned(),
            false => format!("Run: GRANT {owner} TO <user>"),
        };
        let faults = [
            (owns, format!("only the owner of {table} can keep triggers on it. {remedy}")),
            (
                may_create,
                format!(
                    "this user may not make the change table. Run: GRANT CREATE ON SCHEMA {schema} TO <user>"
                ),
            ),
        ];
        Ok(faults.into_iter().filter(|(is_met, _)| !is_met).map(|(_, fault)| fault).collect())
    }

    fn remedy(&self) -> &'static str {
        "Only a table's owner can keep triggers on it. Run: GRANT <owner> TO <user>; GRANT CREATE ON SCHEMA <schema> TO <user>"
    }
}

/// The handler keeps the application working if a key column is renamed. Nothing is written inside it,
/// so it costs no subtransaction id.
fn body(target: &Target) -> String {
    let (Target { changes, table, .. }, columns) = (target, target.columns());
    let array = |row| target.texts(row).iter().map(|text| format!("({text})::text")).join(", ");
    let note = |key: &str| {
        let parts = (1..=target.texts("").len()).map(|at| format!("{key}[{at}]")).join(", ");
        format!("INSERT INTO {changes} (id, tbl, {columns}) VALUES ({ID}, {table}, {parts});")
    };
    format!(
        "DECLARE old_key text[]; new_key text[]; BEGIN \
             IF to_regclass({}) IS NULL THEN RETURN NULL; END IF; \
             BEGIN \
                 IF TG_OP IN ('UPDATE', 'DELETE') THEN old_key := ARRAY[{}]; END IF; \
                 IF TG_OP IN ('UPDATE', 'INSERT') THEN new_key := ARRAY[{}]; END IF; \
             EXCEPTION WHEN undefined_column OR datatype_mismatch THEN NULL; END; \
             IF old_key IS NULL AND new_key IS NULL THEN INSERT INTO {changes} (id, tbl) VALUES ({ID}, -1); END IF; \
             IF new_key IS NOT NULL THEN {} END IF; \
             IF old_key IS NOT NULL AND old_key IS DISTINCT FROM new_key THEN {} END IF; \
             RETURN NULL; END",
        postgres_literal(changes),
        array("OLD"),
        array("NEW"),
        note("new_key"),
        note("old_key"),
    )
}

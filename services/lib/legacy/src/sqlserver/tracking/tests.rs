//! The detector's decisions, against a script of the answers that Microsoft documents.

use std::collections::VecDeque;

use jiff::tz::TimeZone;
use onefold_model::{Config, FaultKind, Grid};

use super::*;
use crate::server::{Activity, Assignment, Dialect};
use crate::shape::{Class, Shape};
use crate::sqlserver::SqlServerDialect;

/// Each step is a piece of the statement that must come next, and its rows. `-` is NULL.
struct Script(VecDeque<(&'static str, &'static str)>);

#[async_trait]
impl Server for Script {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqlServerDialect
    }

    async fn run_within(&mut self, sql: &str, _: usize) -> Result<Grid> {
        let (expected, rows) = self.0.pop_front().unwrap();
        assert!(sql.contains(expected), "{sql}");
        let mut grid = Grid::new(rows.lines().next().map_or(0, |row| row.split(' ').count()));
        rows.split_whitespace().for_each(|cell| grid.push(Some(cell).filter(|&cell| cell != "-")));
        Ok(grid)
    }

    async fn describe(&mut self, table: &str) -> Result<Option<Shape>> {
        let column = |name: &str| Column {
            name: name.to_owned(),
            position: 0,
            class: Class::Integer,
            sql_type: "int".to_owned(),
            charset: None,
            nullable: false,
            stamps_updates: false,
        };
        let (columns, unique) = (vec![column("id"), column("owner")], vec![vec!["id".to_owned()]]);
        Ok(Some(Shape {
            schema: "dbo".to_owned(),
            name: table.to_owned(),
            columns,
            unique,
            changes_unlogged: false,
        }))
    }

    async fn table_names(&mut self) -> Result<Grid> {
        unreachable!()
    }

    async fn zone(&mut self) -> Result<TimeZone> {
        unreachable!()
    }

    async fn activity(&mut self) -> Result<Activity> {
        unreachable!()
    }

    async fn write(&mut self, _: &Plan, _: &[Assignment]) -> Result<()> {
        unreachable!()
    }
}

/// One poll from version 10, of clients and of phones that are joined by a column outside their key.
async fn poll(steps: &[(&'static str, &'static str)]) -> Result<Detected> {
    let text = "entities.party.fields.name = 'text'\n[sources.bank]\nentity = 'party'\nurl = 'sqlserver://db/bank'\n\
                table = 'client'\nkey = 'id'\ncapture = 'log'\njoins.phone.on = { id = 'owner' }\nfields.name = 'id'";
    let source =
        Config::parse(text, "/onefold.toml".as_ref(), &|_| None).unwrap().sources[0].as_table().unwrap();
    let mut server = Box::new(Script(steps.iter().copied().collect()));
    let mut detector = ChangeTracking {
        plan: Plan::make(server.as_mut(), &source).await?,
        server,
        tracked: [0, 1].map(|table| Tracked { table, primary_key: vec!["id".to_owned()] }).into(),
        sees_everything: true,
        position: Position { version: 10, incarnation: String::new(), tables: "1 0 t 2 0 t".to_owned() },
        sweep: None,
    };
    detector.poll().await
}

const VALID: &str = "MIN_VALID_VERSION";

#[tokio::test]
async fn changes_are_read_after_the_version_and_before_the_check() {
    for (phones, needs_sweep) in [("7 0", false), ("7 0\n- 1", true)] {
        let clients = ("CHANGES [dbo].[client], 10", "41 0");
        let steps =
            [(CURRENT, "12"), clients, ("LEFT JOIN [dbo].[phone]", phones), (VALID, "10 1 0 t\n3 2 0 t")];
        let found = poll(&steps).await.unwrap();
        assert_eq!((found.keys, found.joined), (vec!["41".to_owned()], vec![(0, "7".to_owned())]));
        assert_eq!(found.sweep.is_some(), needs_sweep);
        assert!(found.position.contains(r#""version":12"#));
    }
}

#[tokio::test]
async fn an_idle_source_outlasts_a_clean_up() {
    assert_eq!(poll(&[(CURRENT, "10"), (VALID, "10 1 0 t\n10 2 0 t")]).await.unwrap().sweep, None);
}

#[tokio::test]
async fn a_clean_up_a_truncate_and_a_restore_each_call_for_a_sweep() {
    let nothing = ("CHANGETABLE", "");
    for (steps, reason) in [
        (&[(CURRENT, "12"), nothing, nothing, (VALID, "3 1 0 t\n11 2 0 t")][..], "cleaned up"),
        (&[(CURRENT, "10"), (VALID, "10 1 10 t\n3 2 0 t")][..], "truncated"),
        (&[(CURRENT, "4"), (VALID, "3 1 0 t\n3 2 0 t")][..], "restored"),
    ] {
        assert!(poll(steps).await.unwrap().sweep.unwrap().contains(reason));
    }
}

#[tokio::test]
async fn a_null_or_missing_version_is_never_taken_for_valid() {
    for steps in [
        &[(CURRENT, "-")][..],
        &[(CURRENT, "10"), (VALID, "3 1 0 t\n- 2 0 t")],
        &[(CURRENT, "10"), (VALID, "3 1 0 t")],
    ] {
        assert_eq!(poll(steps).await.unwrap_err().kind, FaultKind::Outage);
    }
}

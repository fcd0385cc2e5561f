//! Finds changed rows through Change Tracking, which the database's owner turns on.
//!
//! Versions follow the order of commits. A poll notes the current version, reads the changes after the
//! last one, and only then checks that the last one is still valid, so a clean-up that races with the
//! read is noticed. A change newer than the noted version comes again, which is harmless.
//!
//! Only primary keys are tracked. Where other columns tell whom a row concerns, their old values are
//! unknown, so a change that may have touched them calls for a sweep.

use async_trait::async_trait;
use itertools::Itertools;
use onefold_model::{Fault, Result, TableSource};
use serde::{Deserialize, Serialize};

use super::{object, text_literal};
use crate::detect::{Detected, Findings, NO_POSITION, gap};
use crate::plan::Plan;
use crate::poll::{Poll, Polling, ROWS_PER_POLL, TOO_MANY};
use crate::reader::key_at;
use crate::server::{self, Access, Server};
use crate::shape::Column;

const CURRENT: &str = "SELECT CHANGE_TRACKING_CURRENT_VERSION()";

#[derive(Default, Serialize, Deserialize)]
struct Position {
    version: i64,
    incarnation: String,
    /// Changes when a table is altered, truncated or made anew, none of which is tracked.
    tables: String,
}

struct Tracked {
    /// Its position in the plan.
    table: usize,
    primary_key: Vec<String>,
}

impl Tracked {
    fn untracked<'a>(&self, plan: &'a Plan) -> Vec<&'a Column> {
        plan.tables[self.table].key.iter().filter(|column| !self.primary_key.contains(&column.name)).collect()
    }

    /// Selects the key of each changed row, and then 1 if the row may have had another.
    fn changes(&self, plan: &Plan, after: i64) -> String {
        let (dialect, planned, untracked) = (plan.dialect, &plan.tables[self.table], self.untracked(plan));
        let changes = format!("CHANGETABLE(CHANGES {}, {after}) AS onefold", dialect.table(&planned.shape));
        let noted = |name: &str| format!("onefold.{}", dialect.quote(name));
        if untracked.is_empty() {
            let key =
                planned.key.iter().map(|column| dialect.key_text(&noted(&column.name), column)).join(", ");
            return format!("{key}, 0 FROM {changes}");
        }
        let in_mask = |column: &&Column| {
            let (table, name) = (object(&planned.shape), text_literal(&column.name));
            let id = format!("COLUMNPROPERTY(OBJECT_ID({table}), {name}, 'ColumnId')");
            format!("CHANGE_TRACKING_IS_COLUMN_IN_MASK({id}, onefold.SYS_CHANGE_COLUMNS) = 0")
        };
        let primary = planned.shape.columns.iter().filter(|column| self.primary_key.contains(&column.name));
        let same = |column: &Column| format!("{} = {}", plan.name(self.table, column), noted(&column.name));
        format!(
            "{}, CASE WHEN onefold.SYS_CHANGE_OPERATION = 'I' \
                     AND onefold.SYS_CHANGE_VERSION = onefold.SYS_CHANGE_CREATION_VERSION THEN 0 \
                 WHEN onefold.SYS_CHANGE_OPERATION = 'U' AND onefold.SYS_CHANGE_COLUMNS IS NOT NULL AND {} THEN 0 \
                 ELSE 1 END FROM {changes} LEFT JOIN {} ON {}",
            plan.key_texts(self.table).join(", "),
            untracked.iter().map(in_mask).join(" AND "),
            plan.unfiltered(self.table),
            primary.map(same).join(" AND "),
        )
    }
}

/// Only reads. Also gives the tables that can be followed.
async fn examine(server: &mut dyn Server, plan: &Plan) -> Result<(Vec<Tracked>, Findings)> {
    let (mut tracked, mut findings) = (Vec::new(), Findings::default());
    let sql =
        "SELECT DB_NAME(), (SELECT count(*) FROM sys.change_tracking_databases WHERE database_id = DB_ID())";
    let database = server.run(sql).await?;
    if database.text(0, 1) == "0" {
        findings.faults.push(format!(
            "Change Tracking is off. Run: ALTER DATABASE {} SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 2 DAYS)",
            plan.dialect.quote(database.text(0, 0))
        ));
    }
    for (table, planned) in plan.tables.iter().enumerate() {
        let (name, object) = (plan.dialect.table(&planned.shape), object(&planned.shape));
        let sql = format!(
            "SELECT (SELECT count(*) FROM sys.indexes WHERE object_id = OBJECT_ID({object}) AND is_primary_key = 1), \
                 (SELECT count(*) FROM sys.change_tracking_tables WHERE object_id = OBJECT_ID({object})), \
                 HAS_PERMS_BY_NAME({object}, 'OBJECT', 'VIEW CHANGE TRACKING')"
        );
        let facts = server.run(&sql).await?;
        let [has_key, is_on, may_view] = [0, 1, 2].map(|at| facts.text(0, at) == "1");
        let Some(primary_key) = planned.shape.unique.first().filter(|_| has_key).cloned() else {
            let why = format!("{name} has no primary key, and so cannot be tracked");
            match table {
                0 => findings.faults.push(format!("{why}. Add one, or use another `capture`")),
                _ => findings.gaps.push(why),
            }
            continue;
        };
        if !is_on {
            findings.faults.push(format!(
                "{name} is not tracked. Run: ALTER TABLE {name} ENABLE CHANGE_TRACKING WITH (TRACK_COLUMNS_UPDATED = ON)"
            ));
        }
        if !may_view {
            findings.faults.push(format!(
                "this user may not see the changes. Run: GRANT VIEW CHANGE TRACKING ON {name} TO <user>"
            ));
        }
        tracked.push(Tracked { table, primary_key });
    }
    Ok((tracked, findings))
}

/// Also gives a warning for each table whose changes can cost a sweep.
pub async fn check(server: &mut dyn Server, plan: &Plan) -> Result<(Findings, Vec<String>)> {
    let (tracked, findings) = examine(server, plan).await?;
    let warning = |tracked: &Tracked| {
        let (table, column) = (&plan.tables[tracked.table].shape.name, &tracked.untracked(plan).pop()?.name);
        Some(format!("`{table}.{column}` is not in the primary key, so each delete there costs a sweep"))
    };
    Ok((findings, tracked.iter().filter_map(warning).collect()))
}

/// What the server says once the changes have been read.
struct Validity {
    /// The highest of the tables' lowest valid versions.
    lowest: i64,
    tables: String,
}

impl Validity {
    /// Why the changes between a position and the current version may be incomplete.
    fn gap(&self, from: &Position, current: i64) -> Option<&'static str> {
        if from.version > current {
            Some("the database was restored")
        } else if from.tables != self.tables {
            Some("a table was altered, truncated or made anew")
        } else {
            (from.version < self.lowest)
                .then_some("Change Tracking has cleaned up changes that were not read")
        }
    }
}

pub struct ChangeTracking {
    server: Box<dyn Server>,
    plan: Plan,
    tracked: Vec<Tracked>,
    sees_everything: bool,
    position: Position,
    sweep: Option<&'static str>,
}

/// The functions give NULL for that. Opening the source again says which of the two it was.
fn turned_off() -> Fault {
    Fault::outage("Change Tracking was turned off, or the right to see it was revoked")
}

impl ChangeTracking {
    pub async fn open(source: &TableSource, saved: &str) -> Result<Polling<Self>> {
        let mut server = server::connect(source, Access::Read).await?;
        let plan = Plan::make(server.as_mut(), source).await?;
        let (tracked, findings) = examine(server.as_mut(), &plan).await?;
        let (sees_everything, incarnation) =
            (findings.accept(source)?, super::incarnation(server.as_mut()).await?);
        let mut this =
            Self { server, plan, tracked, sees_everything, position: Position::default(), sweep: None };
        let (version, validity) = (this.current().await?, this.validity().await?);
        let now = Position { version, incarnation, tables: validity.tables.clone() };
        (this.position, this.sweep) = match serde_json::from_str::<Position>(saved) {
            Err(_) => (now, Some(NO_POSITION)),
            Ok(saved) if saved.incarnation != now.incarnation => {
                (now, Some(gap("the database was restored")))
            }
            Ok(saved) => match validity.gap(&saved, version) {
                Some(reason) => (now, Some(gap(reason))),
                None => (saved, None),
            },
        };
        Ok(Polling::new(this, source))
    }

    async fn current(&mut self) -> Result<i64> {
        self.server.run(CURRENT).await?.text(0, 0).parse().map_err(|_| turned_off())
    }

    async fn validity(&mut self) -> Result<Validity> {
        let id = |tracked: &Tracked| format!("OBJECT_ID({})", object(&self.plan.tables[tracked.table].shape));
        let ids = self.tracked.iter().map(id).unique().collect_vec();
        let sql = format!(
            "SELECT CHANGE_TRACKING_MIN_VALID_VERSION(t.object_id), t.object_id, t.begin_version, \
                 CONVERT(nvarchar(60), o.modify_date, 121) \
             FROM sys.change_tracking_tables t JOIN sys.objects o ON o.object_id = t.object_id \
             WHERE t.object_id IN ({}) ORDER BY t.object_id",
            ids.join(", ")
        );
        let grid = self.server.run(&sql).await?;
        let lowest: Option<Vec<i64>> = (0..ids.len()).map(|row| grid.text(row, 0).parse().ok()).collect();
        Ok(Validity {
            lowest: lowest.and_then(|lowest| lowest.into_iter().max()).ok_or_else(turned_off)?,
            tables: (0..grid.len()).flat_map(|row| grid.row(row).skip(1).flatten()).join(" "),
        })
    }
}

#[async_trait]
impl Poll for ChangeTracking {
    fn sees_everything(&self) -> bool {
        self.sees_everything
    }

    async fn poll(&mut self) -> Result<Detected> {
        let mut found = Detected { sweep: self.sweep.take(), ..Detected::default() };
        let (current, last) = (self.current().await?, self.position.version);
        for tracked in if current > last { &self.tracked[..] } else { &[] } {
            let sql = self.plan.dialect.first(ROWS_PER_POLL, &tracked.changes(&self.plan, last));
            let (grid, width) = (self.server.run(&sql).await?, self.plan.tables[tracked.table].key.len());
            if grid.len() == ROWS_PER_POLL {
                found.sweep = Some(TOO_MANY);
                continue;
            }
            for row in 0..grid.len() {
                key_at(&grid, row, width)
                    .into_iter()
                    .for_each(|key| found.add(tracked.table, key.into_owned()));
                if grid.text(row, width) == "1" {
                    found.sweep = Some("a row may have left a key that is not tracked");
                }
            }
        }
        let validity = self.validity().await?;
        found.sweep = validity.gap(&self.position, current).map(gap).or(found.sweep);
        (self.position.version, self.position.tables) = (current, validity.tables);
        Ok(Detected { position: serde_json::json!(self.position).to_string(), ..found })
    }
}

#[cfg(test)]
mod tests;

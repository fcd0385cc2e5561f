//! Finds changed rows in a change table that Onefold's own triggers fill.
//!
//! An entry commits with its change, so it is never seen too early. Ids are given at write time, so one
//! can appear below those already read. There is therefore no cursor to pass it: an entry stays in the
//! table until the store has its change, and is then deleted by its own id.
//!
//! The entry with id 0 is the mark, which says how far entries have been deleted. A store that is
//! behind it, as after a restore, has missed some and is swept.

mod install;
mod mysql;
mod postgres;
mod sqlite;
mod sqlserver;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use install::Installation;
pub use install::{check, detach};
use itertools::Itertools;
use onefold_model::{Database, Fault, FaultKind, Result, TableSource, key};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::detect::{Detected, Detector, KEYS_AT_ONCE, NO_POSITION, gap};
use crate::plan::Plan;
use crate::server::{self, Access, Server};

/// While this many entries wait for the store, no more are read.
const UNSTORED_LIMIT: usize = 10 * KEYS_AT_ONCE;

/// MariaDB turns a longer list into a join, which locks entries that are not on it.
const IDS_PER_DELETE: usize = 900;

const CHECK_TRIGGERS_EVERY: Duration = Duration::from_secs(5);

/// What a kind of database must provide for trigger capture.
///
/// The change table has the columns `id` (unique, above 0, never reused), `tbl` (the table's position
/// in the plan, or -1 if the change could not be noted), and texts `k0`, `k1`... for that table's key.
/// The triggers must need no rights of the application, and leave its "last inserted id" alone.
#[async_trait]
pub trait Triggers: Sync {
    /// Selects each trigger, function and table whose name starts with `onefold_`, in the order to drop
    /// them: its kind (`trigger`, `function` or `table`), its name, the table that a trigger is on, the
    /// statement that drops it, and a text that changes whenever it may have missed a change (NULL
    /// while it is disabled). `schemas` are those that the config names.
    fn list(&self, schemas: &[&str]) -> String;

    /// `keys` are the names of the text columns.
    fn create_table(&self, table: &str, keys: &[String]) -> String;

    /// Each object's name starts with the target's, and adds at most one letter.
    fn create_triggers(&self, target: &Target) -> Vec<Object>;

    /// Why a table's rows can change without its triggers firing, if they can.
    fn gap(&self, plan: &Plan, table: usize) -> Option<&'static str>;

    /// Selects 1 if triggers can be put on this table.
    fn takes_triggers(&self, plan: &Plan, table: usize) -> String;

    /// Settings under which DDL waits for a lock briefly, since the application queues behind it.
    fn session(&self) -> &'static str;

    /// How triggers on one table could break its application, if they could.
    async fn harm(
        &self,
        _server: &mut dyn Server,
        _: &TableSource,
        _: &Target<'_>,
    ) -> Result<Option<String>> {
        Ok(None)
    }

    /// Each right that this user lacks for installing on one table, with the statement that gives it.
    async fn lacking(&self, _server: &mut dyn Server, _target: &Target<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The rights that installing needs.
    fn remedy(&self) -> &'static str;

    /// The start of a statement that deletes by id, without touching any other entry.
    fn delete_from(&self, table: &str) -> String {
        format!("DELETE FROM {table}")
    }
}

/// One table to put triggers on.
pub struct Target<'a> {
    pub plan: &'a Plan,
    pub table: usize,
    pub name: String,
    /// The change table, quoted.
    pub changes: &'a str,
}

impl Target<'_> {
    /// The entry's columns after `id` and `tbl`.
    pub fn columns(&self) -> String {
        (0..self.plan.tables[self.table].key.len()).map(|at| format!("k{at}")).join(", ")
    }

    /// The key's texts in the row that the trigger calls `row`.
    pub fn texts(&self, row: &str) -> Vec<String> {
        let dialect = self.plan.dialect;
        let key = self.plan.tables[self.table].key.iter();
        key.map(|column| dialect.key_text(&format!("{row}.{}", dialect.quote(&column.name)), column))
            .collect()
    }
}

pub struct Object {
    pub name: String,
    /// The table that a trigger is on. Empty for anything else.
    pub on: String,
    pub create: String,
}

fn dialect(database: &Database) -> &'static dyn Triggers {
    match database {
        Database::Postgres(_) => &postgres::PostgresTriggers,
        Database::Mysql(_) => &mysql::MysqlTriggers,
        Database::SqlServer(_) => &sqlserver::SqlServerTriggers,
        Database::Sqlite(_) => &sqlite::SqliteTriggers,
    }
}

#[derive(Serialize, Deserialize)]
struct Position {
    /// A digest of the triggers as they were.
    triggers: u64,
    /// Drawn whenever there is nothing to resume from.
    run: u64,
    /// Counts the reads that found something.
    read: u64,
}

pub struct ChangeTable {
    reader: Box<dyn Server>,
    writer: Box<dyn Server>,
    plan: Plan,
    installation: Installation,
    sees_everything: bool,
    position: Position,
    sweep: Option<&'static str>,
    /// The entries that were handed on and are not yet deleted, each with the read that found it.
    unstored: BTreeMap<u128, u64>,
    /// The last id that the pass under way has come to.
    pass: Option<u128>,
    /// How many passes must end before the goal is reached.
    passes_to_goal: u8,
    poll_every: Duration,
    next_poll: Instant,
    checked_at: Instant,
}

impl ChangeTable {
    pub async fn open(source: &TableSource, position: &str) -> Result<Self> {
        let mut reader = server::connect(source, Access::Read).await?;
        let mut writer = install::connect(source).await?;
        let plan = Plan::make(reader.as_mut(), source).await?;
        let (installation, findings) = Installation::plan(reader.as_mut(), source, &plan).await?;
        let sees_everything = findings.accept(source)?;
        let triggers = installation.install(reader.as_mut(), writer.as_mut()).await?;
        let mut table = Self {
            reader,
            writer,
            plan,
            installation,
            sees_everything,
            position: Position { triggers, run: rand::random(), read: 0 },
            sweep: None,
            unstored: BTreeMap::new(),
            pass: None,
            passes_to_goal: 0,
            poll_every: source.origin.poll_every,
            next_poll: Instant::now(),
            checked_at: Instant::now(),
        };
        table.resume(serde_json::from_str(position).ok()).await?;
        Ok(table)
    }

    async fn resume(&mut self, saved: Option<Position>) -> Result<()> {
        let mark = self.mark().await?;
        self.sweep = match saved {
            Some(saved)
                if saved.triggers == self.position.triggers
                    && mark.is_some_and(|(run, deleted)| run == saved.run && deleted <= saved.read) =>
            {
                self.position = saved;
                return Ok(());
            }
            Some(_) => Some(gap("the triggers, their tables or the change table were changed")),
            None => Some(NO_POSITION),
        };
        let (table, run) = (&self.installation.changes, self.position.run);
        let sql = match mark {
            Some(_) => format!("UPDATE {table} SET k0 = '{run} 0' WHERE id = 0"),
            None => format!("INSERT INTO {table} (id, tbl, k0) VALUES (0, -1, '{run} 0')"),
        };
        self.writer.run(&sql).await.map(drop)
    }

    /// The run that deletes entries, and the last read whose entries it has deleted.
    async fn mark(&mut self) -> Result<Option<(u64, u64)>> {
        let grid =
            self.reader.run(&format!("SELECT k0 FROM {} WHERE id = 0", self.installation.changes)).await?;
        let numbers = |text: &str| text.split(' ').filter_map(|number| number.parse().ok()).collect_tuple();
        Ok(grid.get(0, 0).map(|text| numbers(text).unwrap_or_default()))
    }

    /// A fault makes the agent open the source again, which mends the triggers and sweeps.
    async fn check_triggers(&mut self) -> Result<()> {
        self.checked_at = Instant::now();
        if self.installation.digest(self.reader.as_mut()).await? != Some(self.position.triggers) {
            return Err(Fault::outage("the source's triggers or tables have changed"));
        }
        match self.mark().await? {
            Some((run, _)) if run == self.position.run => Ok(()),
            _ => Err(Fault::outage("the change table was emptied, or another Onefold reads it")),
        }
    }

    /// The change table, without waiting for the entries of open transactions.
    fn committed(&self) -> String {
        let hint = if self.reader.waits_to_read() { " WITH (READPAST)" } else { "" };
        format!("{}{hint}", self.installation.changes)
    }

    /// A pass skips the entries that are known already, if no other lies among them.
    async fn start_of_pass(&mut self) -> Result<u128> {
        let Some((&last, _)) = self.unstored.last_key_value() else { return Ok(0) };
        let sql = format!("SELECT count(*) FROM {} WHERE id > 0 AND id <= {last}", self.committed());
        Ok(if self.reader.run(&sql).await?.text(0, 0).parse() == Ok(self.unstored.len()) { last } else { 0 })
    }

    async fn read(&mut self, found: &mut Detected) -> Result<()> {
        let after = match self.pass {
            Some(after) => after,
            None => self.start_of_pass().await?,
        };
        let (changes, keys) = (self.committed(), &self.installation.keys);
        let select = format!("id, tbl, {} FROM {changes} WHERE id > {after} ORDER BY id", keys.join(", "));
        let grid = self
            .reader
            .page(&self.plan.dialect.first(KEYS_AT_ONCE, &select), 2 + keys.len(), usize::MAX)
            .await?;
        let (read, mut id) = (self.position.read + 1, after);
        for row in 0..grid.len() {
            id = grid.text(row, 0).parse().map_err(|_| Fault::outage("a change's id is no number"))?;
            if *self.unstored.entry(id).or_insert(read) != read {
                continue;
            }
            self.position.read = read;
            let table =
                grid.text(row, 1).parse().ok().filter(|&table: &usize| table < self.plan.tables.len());
            let Some(table) = table else {
                found.sweep = Some("a table was truncated, or a trigger could not read a key");
                continue;
            };
            let parts: Option<Vec<&str>> =
                grid.row(row).skip(2).take(self.plan.tables[table].key.len()).collect();
            parts.into_iter().for_each(|parts| found.add(table, key::join(&parts).into_owned()));
        }
        self.pass = (grid.len() == KEYS_AT_ONCE).then_some(id);
        if self.pass.is_none() {
            self.passes_to_goal = self.passes_to_goal.saturating_sub(1);
            self.next_poll =
                Instant::now() + if self.passes_to_goal > 0 { Duration::ZERO } else { self.poll_every };
        }
        Ok(())
    }

    /// The mark moves first, so that it never claims less than was deleted.
    async fn delete(&mut self, Position { run, read, .. }: Position) -> Result<()> {
        let ids = self.unstored.iter().filter(|&(_, &found)| found <= read).map(|(&id, _)| id).collect_vec();
        if ids.is_empty() {
            return Ok(());
        }
        let Installation { changes, triggers, .. } = &self.installation;
        let mark = format!("UPDATE {changes} SET k0 = '{run} {read}' WHERE id = 0 AND k0 LIKE '{run} %'");
        self.writer.run(&mark).await?;
        for ids in ids.chunks(IDS_PER_DELETE) {
            self.writer
                .run(&format!("{} WHERE id IN ({})", triggers.delete_from(changes), ids.iter().join(",")))
                .await?;
            for id in ids {
                self.unstored.remove(id);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Detector for ChangeTable {
    fn sees_everything(&self) -> bool {
        self.sees_everything
    }

    async fn ready(&mut self) -> Result<()> {
        if self.unstored.len() >= UNSTORED_LIMIT {
            std::future::pending::<()>().await;
        }
        tokio::time::sleep_until(self.next_poll).await;
        Ok(())
    }

    async fn take(&mut self) -> Result<Detected> {
        if self.checked_at.elapsed() > CHECK_TRIGGERS_EVERY {
            self.check_triggers().await?;
        }
        let mut found = Detected { sweep: self.sweep.take(), ..Detected::default() };
        if self.next_poll <= Instant::now() && self.unstored.len() < UNSTORED_LIMIT {
            self.read(&mut found).await?;
        }
        let position = serde_json::json!(self.position).to_string();
        Ok(Detected { position, reached_goal: self.passes_to_goal == 0, ..found })
    }

    /// A pass that is under way may have gone by an entry that committed since.
    async fn set_goal(&mut self) -> Result<()> {
        self.passes_to_goal = 1 + u8::from(self.pass.is_some());
        self.next_poll = Instant::now();
        self.check_triggers().await
    }

    async fn stored(&mut self, position: &str) -> Result<()> {
        let stored = serde_json::from_str::<Position>(position).ok();
        let Some(stored) = stored.filter(|stored| stored.run == self.position.run) else { return Ok(()) };
        match self.delete(stored).await {
            Err(fault) if fault.kind == FaultKind::Busy => Ok(()),
            outcome => outcome,
        }
    }
}

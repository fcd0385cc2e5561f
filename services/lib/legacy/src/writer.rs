//! Writes golden ids into a source's back-reference column or side table, and gives way to its applications.

use std::time::{Duration, Instant};

use foldhash::HashSet;
use onefold_model::{Fault, FaultKind, GoldenId, Result, TableSource};

use crate::links::{ENTRIES_PER_STATEMENT, Links};
use crate::plan::Plan;
use crate::predicate::{self, keys_per_statement};
use crate::reader::key_at;
use crate::server::{self, Access, Assignment, Server};

/// Few enough that an application never waits long for one of these rows.
const ROWS_PER_TRANSACTION: usize = 2_000;

/// A stamping column that is added later must be left alone too.
const PLAN_LASTS: Duration = Duration::from_secs(10);

type Write = (String, GoldenId);

pub struct Writer {
    source: TableSource,
    server: Box<dyn Server>,
    plan: Plan,
    planned_at: Instant,
    links: Option<Links>,
}

#[derive(Default)]
pub struct Unwritten {
    /// An application holds these rows. Try them again later.
    pub locked: Vec<Write>,
    pub refused: Vec<(Write, Fault)>,
}

impl Writer {
    /// Fails if the column is missing, or this user may not update it.
    pub async fn open(source: &TableSource) -> Result<Self> {
        let mut server = server::connect(source, Access::Write).await?;
        let plan = Plan::make(server.as_mut(), source).await?;
        let (source, planned_at) = (source.clone(), Instant::now());
        if let Some(name) = &source.origin.link_table {
            let links = Some(Links::provide(server.as_mut(), &source, name).await?);
            return Ok(Self { source, server, plan, planned_at, links });
        }
        let nobody =
            Assignment { key: vec!["NULL".to_owned(); plan.main().key.len()], id: "NULL".to_owned() };
        let stamping = plan.main().shape.columns.iter().filter(|column| column.stamps_updates);
        let columns: Vec<&str> =
            plan.backref.iter().chain(stamping).map(|column| column.name.as_str()).collect();
        let grant = format!("Run: GRANT UPDATE ({}) ON {} TO <user>", columns.join(", "), source.origin.name);
        match server.write(&plan, &[nobody]).await {
            Err(fault) if fault.kind != FaultKind::Busy => Err(fault.advise(grant)),
            _ => Ok(Self { source, server, plan, planned_at, links: None }),
        }
    }

    /// Give them in key order. A row that is gone, or right already, is left alone. The id 0 says that the
    /// row has gone.
    pub async fn write(&mut self, writes: &[Write]) -> Result<Unwritten> {
        if self.planned_at.elapsed() > PLAN_LASTS {
            self.plan = Plan::make(self.server.as_mut(), &self.source).await?;
            self.planned_at = Instant::now();
        }
        let mut unwritten = Unwritten::default();
        let size = match self.links {
            Some(_) => ENTRIES_PER_STATEMENT,
            None => {
                ROWS_PER_TRANSACTION.min(keys_per_statement(self.plan.dialect, self.plan.main().key.len()))
            }
        };
        for chunk in writes.chunks(size) {
            let locked = self.write_around_refusals(chunk, &mut unwritten).await?;
            if !locked.is_empty() {
                let free = self.free_keys(&locked).await?;
                let (free, locked): (Vec<_>, Vec<_>) =
                    locked.into_iter().partition(|(key, _)| free.contains(key));
                let locked_meanwhile = self.write_around_refusals(&free, &mut unwritten).await?;
                unwritten.locked.extend(locked.into_iter().chain(locked_meanwhile));
            }
        }
        Ok(unwritten)
    }

    /// Halves a refused batch until each bad row stands alone. Gives the writes that met a lock.
    async fn write_around_refusals(
        &mut self,
        writes: &[Write],
        unwritten: &mut Unwritten,
    ) -> Result<Vec<Write>> {
        let (mut waiting, mut locked) = (vec![writes], Vec::new());
        while let Some(writes) = waiting.pop() {
            let Err(fault) = self.attempt(writes).await else { continue };
            match (fault.kind, writes) {
                (FaultKind::Busy, _) => locked.extend_from_slice(writes),
                (FaultKind::Refused, [only]) => unwritten.refused.push((only.clone(), fault)),
                (FaultKind::Refused, _) => waiting.extend(writes.rchunks(writes.len().div_ceil(2))),
                _ => return Err(fault),
            }
        }
        Ok(locked)
    }

    async fn attempt(&mut self, writes: &[Write]) -> Result<()> {
        if let Some(links) = &self.links {
            return links.write(self.server.as_mut(), writes).await;
        }
        let rows = self.assignments(writes);
        if rows.is_empty() { Ok(()) } else { self.server.write(&self.plan, &rows).await }
    }

    fn assignments(&self, writes: &[Write]) -> Vec<Assignment> {
        let (dialect, key) = (self.plan.dialect, &self.plan.main().key);
        let mut rows = Vec::with_capacity(writes.len());
        for (text, id) in writes.iter().filter(|(_, id)| *id != 0) {
            let literal = |column| dialect.literals(column, itoa::Buffer::new().format(*id)).pop();
            let Some(id) = self.plan.backref.as_ref().and_then(literal) else { continue };
            rows.extend(
                predicate::literals(dialect, key, text)
                    .into_iter()
                    .map(|key| Assignment { key, id: id.clone() }),
            );
        }
        rows
    }

    /// Which of these rows nobody holds. None, if the database cannot say.
    async fn free_keys(&mut self, writes: &[Write]) -> Result<HashSet<String>> {
        let plan = &self.plan;
        let keys = self.assignments(writes).into_iter().map(|row| row.key);
        let among = predicate::among(&plan.names(0, &plan.main().key), keys);
        let unlocked = plan.dialect.unlocked(&plan.unfiltered(0), &among).filter(|_| self.links.is_none());
        let Some(unlocked) = unlocked else { return Ok(HashSet::default()) };
        let sql = format!("SELECT {} FROM {unlocked}", plan.key_texts(0).join(", "));
        let grid = match self.server.run(&sql).await {
            Err(fault) if fault.kind == FaultKind::Outage => return Err(fault),
            outcome => outcome.unwrap_or_default(),
        };
        Ok((0..grid.len()).filter_map(|row| Some(key_at(&grid, row, grid.width())?.into_owned())).collect())
    }
}

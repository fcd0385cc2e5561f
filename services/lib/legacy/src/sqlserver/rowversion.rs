//! Finds changed rows by their `rowversion` column.
//!
//! A version is taken when a row is written, not when it commits. So each poll stops short of
//! `MIN_ACTIVE_ROWVERSION()`, the lowest that an open transaction holds, which is read before the rows.
//! Deletes leave no trace here: the sweeps find them.

use async_trait::async_trait;
use jiff::Timestamp;
use onefold_model::{Fault, Micros, Result};
use serde::{Deserialize, Serialize};

use crate::detect::{Detected, NO_POSITION, gap};
use crate::plan::Plan;
use crate::poll::{Poll, ROWS_PER_POLL, TOO_MANY};
use crate::reader::key_at;
use crate::server::Server;

const BOUNDS: &str = "SELECT CONVERT(bigint, MIN_ACTIVE_ROWVERSION()), CONVERT(bigint, @@DBTS)";

#[derive(Serialize, Deserialize)]
struct Position {
    /// Every lower version has been read.
    next: u64,
    incarnation: String,
}

pub struct RowversionPoll {
    server: Box<dyn Server>,
    plan: Plan,
    position: Position,
    sweep: Option<&'static str>,
    /// Since when an open transaction has kept the position from moving.
    held_since: Option<Micros>,
}

/// The lowest version that may be uncommitted, and the highest that has been given out.
async fn bounds(server: &mut dyn Server) -> Result<(u64, u64)> {
    let grid = server.run(BOUNDS).await?;
    let [active, last] = [0, 1].map(|at| grid.text(0, at).parse().ok());
    active.zip(last).ok_or_else(|| Fault::outage("its row versions cannot be read"))
}

impl RowversionPoll {
    pub async fn open(mut server: Box<dyn Server>, plan: Plan, saved: &str) -> Result<Self> {
        let (incarnation, (active, _)) =
            (super::incarnation(server.as_mut()).await?, bounds(server.as_mut()).await?);
        let (next, sweep) = match serde_json::from_str::<Position>(saved) {
            Ok(saved) if saved.incarnation == incarnation && saved.next <= active => (saved.next, None),
            Ok(_) => (active, Some(gap("the database was restored"))),
            Err(_) => (active, Some(NO_POSITION)),
        };
        Ok(Self { server, plan, position: Position { next, incarnation }, sweep, held_since: None })
    }
}

#[async_trait]
impl Poll for RowversionPoll {
    async fn poll(&mut self) -> Result<Detected> {
        let mut found = Detected { sweep: self.sweep.take(), ..Detected::default() };
        let (plan, from, (until, last)) =
            (&self.plan, self.position.next, bounds(self.server.as_mut()).await?);
        let is_held = until <= from && until <= last;
        self.held_since =
            is_held.then(|| self.held_since.unwrap_or_else(|| Timestamp::now().as_microsecond()));
        for (table, planned) in plan.tables.iter().enumerate() {
            let (Some(column), true) = (&planned.audit, until > from) else { continue };
            let (key, version) = (plan.key_texts(table).join(", "), plan.name(table, column));
            let changed = format!("{version} >= 0x{from:016x} AND {version} < 0x{until:016x}");
            let selection = format!("{key} FROM {} WHERE {changed}", plan.unfiltered(table));
            let grid = self.server.run(&plan.dialect.first(ROWS_PER_POLL, &selection)).await?;
            if grid.len() == ROWS_PER_POLL {
                found.sweep = Some(TOO_MANY);
                continue;
            }
            for key in (0..grid.len()).filter_map(|row| key_at(&grid, row, planned.key.len())) {
                found.add(table, key.into_owned());
            }
        }
        self.position.next = from.max(until);
        let position = serde_json::json!(self.position).to_string();
        Ok(Detected { position, behind_since: self.held_since, ..found })
    }
}

//! Finds changed rows by their audit column.
//!
//! The cursor follows the server's clock, never the data, so a stamp in the future cannot drag it
//! forward and equal stamps cannot be split. Deletes, and rows stamped NULL or in the past, leave no
//! trace here: the sweeps find them.

mod horizon;

use std::hash::BuildHasher;

use async_trait::async_trait;
use foldhash::HashSet;
use foldhash::quality::FixedState;
use horizon::Horizon;
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use onefold_model::{Database, Fault, Micros, Result, TableSource};
use serde::{Deserialize, Serialize};

use crate::detect::{Detected, Detector, NO_POSITION};
use crate::plan::Plan;
use crate::poll::{Poll, Polling, ROWS_PER_POLL, TOO_MANY};
use crate::reader::key_at;
use crate::server::{self, Access, Open, Server};
use crate::shape::Column;
use crate::sqlserver::RowversionPoll;
use crate::stamp;

/// A second for stamps that are cut to whole seconds, and one for an application's own clock.
const OVERLAP: Micros = 2_000_000;

#[derive(Serialize, Deserialize)]
struct Position {
    since: Micros,
    /// The zone's offset in seconds. When it changes, local stamps repeat or skip an hour.
    offset: i32,
}

struct AuditPoll {
    source: TableSource,
    server: Box<dyn Server>,
    plan: Plan,
    horizon: Horizon,
    offset: Option<i32>,
    commits: Option<String>,
    /// Rows of the last poll that cannot have changed again without a new stamp.
    settled: HashSet<u64>,
    has_polled: bool,
}

/// The poll that suits the audit column's type.
pub async fn open(source: &TableSource, position: &str) -> Result<Box<dyn Detector>> {
    let mut server = server::connect(source, Access::Read).await?;
    let plan = Plan::make(server.as_mut(), source).await?;
    Ok(match plan.main().audit.as_ref().is_some_and(Column::is_rowversion) {
        true => Box::new(Polling::new(RowversionPoll::open(server, plan, position).await?, source)),
        false => Box::new(Polling::new(AuditPoll::new(server, plan, source, position)?, source)),
    })
}

/// Says what is lost while open transactions cannot be seen, and how to mend it.
pub fn blindness(database: &Database) -> String {
    let grant = match database {
        Database::SqlServer(_) => "Grant VIEW SERVER STATE to the login, or poll a rowversion",
        _ => "Run: GRANT PROCESS ON *.* TO <user>",
    };
    format!("open transactions cannot be seen, so a late commit waits for a sweep. {grant}")
}

impl AuditPoll {
    fn new(server: Box<dyn Server>, plan: Plan, source: &TableSource, position: &str) -> Result<Self> {
        if let Some(column) = &plan.main().audit
            && plan.dialect.stamped_since("", column, &Zoned::default()).is_none()
        {
            let why = format!("`audit_column` names `{}`, which is a {}", column.name, column.sql_type);
            let remedy = "Name a column of dates, times or seconds since 1970, or use capture = \"sweep\"";
            return Err(Fault::setup(why).advise(remedy).at(server::place(source)));
        }
        let resumed: Option<Position> = serde_json::from_str(position).ok();
        Ok(Self {
            source: source.clone(),
            server,
            plan,
            horizon: Horizon::new(resumed.as_ref().map(|position| position.since)),
            offset: resumed.map(|position| position.offset),
            commits: None,
            settled: HashSet::default(),
            has_polled: false,
        })
    }

    async fn select(
        &mut self,
        since: Micros,
        now: Micros,
        zone: &TimeZone,
        found: &mut Detected,
    ) -> Result<()> {
        let (plan, since) = (&self.plan, instant(since).to_zoned(zone.clone()));
        let seen = std::mem::take(&mut self.settled);
        for (table, planned) in plan.tables.iter().enumerate() {
            let Some(column) = &planned.audit else { continue };
            let name = plan.name(table, column);
            let Some(recent) = plan.dialect.stamped_since(&name, column, &since) else { continue };
            let (key, stamp) = (plan.key_texts(table).join(", "), plan.dialect.stamp_text(&name, column));
            let sql = plan.dialect.first(
                ROWS_PER_POLL,
                &format!("{key}, {stamp} FROM {} WHERE {recent}", plan.unfiltered(table)),
            );
            let grid = self.server.run(&sql).await?;
            if grid.len() == ROWS_PER_POLL {
                found.sweep = Some(TOO_MANY);
                continue;
            }
            for row in 0..grid.len() {
                let Some(key) = key_at(&grid, row, planned.key.len()) else { continue };
                let stamp = stamp::parse(grid.text(row, planned.key.len()), zone).unwrap_or(0);
                let version = FixedState::default().hash_one((table, &key, stamp));
                // A second change within the same whole second would leave such a stamp as it is.
                if stamp % 1_000_000 != 0 || stamp > now + OVERLAP {
                    self.settled.insert(version);
                }
                if !(seen.contains(&version) && planned.shape.is_unique_on(&planned.key)) {
                    found.add(table, key.into_owned());
                }
            }
        }
        Ok(())
    }
}

fn instant(time: Micros) -> Timestamp {
    Timestamp::from_microsecond(time).unwrap_or_default()
}

#[async_trait]
impl Poll for AuditPoll {
    async fn poll(&mut self) -> Result<Detected> {
        let (activity, mut found) = (self.server.activity().await?, Detected::default());
        let is_first = !std::mem::replace(&mut self.has_polled, true);
        if is_first && matches!(activity.open, Open::Hidden) {
            tracing::warn!("{}", blindness(&self.source.origin.database));
        }
        let zone = match &self.source.origin.timezone {
            Some(zone) => zone.clone(),
            None => self.server.zone().await?,
        };
        let offset = zone.to_offset(instant(activity.now)).seconds();
        let since = match activity.open {
            Open::Seen(open) => self.horizon.advance(activity.now, open),
            Open::Hidden => self.horizon.advance(activity.now, Vec::new()),
            Open::Stale => self.horizon.hold(activity.now),
        };
        let is_quiet = activity.commits.is_some() && activity.commits == self.commits;
        match since {
            None if is_first => {
                found.sweep = Some(NO_POSITION);
                // The next poll looks back this far, and what it is the first to name passes for a fresh edit.
                self.select(activity.now - OVERLAP, activity.now, &zone, &mut found).await?;
            }
            None => found.sweep = Some("a transaction of unknown age has ended"),
            Some(_) if self.offset != Some(offset) => found.sweep = Some("the clocks have changed"),
            Some(since) if since > activity.now + OVERLAP => {
                found.sweep = Some("the server's clock went back")
            }
            Some(_) if is_quiet => {}
            Some(since) => self.select(since - OVERLAP, activity.now, &zone, &mut found).await?,
        }
        (self.offset, self.commits) = (Some(offset), activity.commits);
        let position = self.horizon.resume_from().map(|since| serde_json::json!(Position { since, offset }));
        Ok(Detected { position: position.map(|position| position.to_string()).unwrap_or_default(), ..found })
    }
}

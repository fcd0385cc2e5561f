//! Leases: one holder for each job, and standbys that wait their turn.
//!
//! On PostgreSQL, every connection of a holder carries a shared advisory lock named for its epoch.
//! A holder that dies loses those locks with its connections, and is replaced at once. One that
//! freezes is replaced when it misses its renewals: its connections are ended, and `fence` refuses
//! whatever it tries to commit later. On SQLite, the lease is a file lock.

use std::convert::Infallible;
use std::fmt;
use std::fs::File;
use std::pin::pin;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use onefold_model::{Database, Fault, Micros, Result};
use onefold_runtime::{Retry, crash_point, paced};
use onefold_sql::Db;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::migrations::lock_file;
use crate::{Session, Store, relax_durability};

const RENEW_EVERY: Duration = Duration::from_secs(1);
const EXPIRES_AFTER: Duration = Duration::from_secs(6);
const STANDBY_CHECKS_EVERY: Duration = Duration::from_millis(300);

const POSTGRES_NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
const HOLDERS: &str = "FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 \
    AND (classid::bigint << 32 | objid::bigint) = $1";

#[derive(Debug, Clone, Copy)]
pub enum Role<'a> {
    Agent(&'a str),
    Transformer(&'a str),
    Subscriber(&'a str),
    /// All services at once, where the bus is in-process and so cannot be shared.
    Loop,
}

impl fmt::Display for Role<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent(source) => write!(f, "agent.{source}"),
            Self::Transformer(entity) => write!(f, "transformer.{entity}"),
            Self::Subscriber(source) => write!(f, "subscriber.{source}"),
            Self::Loop => f.write_str("loop"),
        }
    }
}

/// What a holder says of itself with each renewal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub waiting_for: Option<String>,
    /// What it waits for is a broker that is there, and takes no messages.
    pub is_blocked: bool,
    /// The time of the oldest work that it has not finished.
    pub behind_since: Option<Micros>,
    /// The batch whose commit finishes that work, if it has been sent.
    pub behind_until: Option<i64>,
}

#[derive(Clone)]
pub struct Lease {
    store: Store,
    name: String,
    epoch: i64,
    behind_since: Arc<AtomicI64>,
    behind_until: Arc<AtomicI64>,
    /// When the last renewal that the store took was sent.
    renewed_at: Arc<Mutex<Instant>>,
    file: Option<Arc<File>>,
}

impl Store {
    /// Does `work` while holding the role's lease. After a fault it takes the lease anew, with a
    /// higher epoch, and starts over. It returns only a set-up mistake.
    pub async fn serve<F>(
        &self,
        role: Role<'_>,
        retry: &Retry,
        work: impl Fn(Lease) -> F,
    ) -> Result<Infallible>
    where
        F: Future<Output = Result<Infallible>>,
    {
        let term = || async {
            let (lease, session) = self.acquire(role.to_string()).await?;
            // A task of its own, so that heavy work cannot delay a renewal.
            let mut keeper = JoinSet::new();
            keeper.spawn(lease.clone().keep(session, retry.clone()));
            tokio::select! {
                outcome = work(lease) => outcome,
                Some(lost) = keeper.join_next() => lost.map_err(Fault::outage)?,
            }
        };
        retry.forever(term).await
    }

    async fn acquire(&self, name: String) -> Result<(Lease, Session)> {
        let mut session = self.connect().await?;
        let mut attempt = 0_u64;
        loop {
            if let Some(lease) = self.try_acquire(&mut session.db, &name).await? {
                if attempt > 1 {
                    tracing::info!("taking over");
                }
                return Ok((lease, session));
            }
            // At the first attempt, this process's own last connections may still be closing.
            if attempt == 1 {
                tracing::info!("standing by: another process holds the lease {name}");
            }
            attempt += 1;
            tokio::time::sleep(paced(STANDBY_CHECKS_EVERY)).await;
        }
    }

    async fn try_acquire(&self, db: &mut Db, name: &str) -> Result<Option<Lease>> {
        let mut file = None;
        if let Database::Sqlite(path) = &self.database {
            let lock = lock_file(path, name)?;
            if lock.try_lock().is_err() {
                return Ok(None);
            }
            file = Some(Arc::new(lock));
        }
        let earlier = match holder(db, name).await? {
            Some(holder) if holder.is_alive && file.is_none() => return Ok(None),
            Some(holder) => holder.epoch,
            None => {
                db.execute(
                    "INSERT INTO onefold_leases (name) VALUES ($1) ON CONFLICT DO NOTHING",
                    &[name.into()],
                )
                .await?;
                0
            }
        };
        let epoch = onefold_runtime::now().max(earlier + 1);
        let lease = Lease {
            store: self.clone(),
            name: name.to_owned(),
            epoch,
            behind_since: Arc::default(),
            behind_until: Arc::default(),
            renewed_at: Arc::new(Instant::now().into()),
            file,
        };
        if db.is_postgres() {
            // A frozen holder may have a transaction open. Only the role's own sessions can be ended.
            let own = "pid IN (SELECT pid FROM pg_stat_activity WHERE usename = current_user)";
            let end = format!("SELECT pg_terminate_backend(pid) {HOLDERS} AND {own}");
            db.execute(&end, &[lock_key(name, earlier).into()]).await?;
        }
        lease.mark(db).await?;
        let now = now(db);
        let take = format!(
            "UPDATE onefold_leases SET epoch = $3, renewed_at = {now}, report = '{{}}' WHERE name = $1 AND epoch = $2"
        );
        Ok((db.execute(&take, &[name.into(), earlier.into(), epoch.into()]).await? == 1).then_some(lease))
    }

    /// What the role's holder last reported, or `None` if nobody holds it.
    pub async fn report(&self, session: &mut Session, role: Role<'_>) -> Result<Option<Report>> {
        let name = role.to_string();
        let is_locked = match &self.database {
            Database::Sqlite(path) => lock_file(path, &name)?.try_lock_shared().is_err(),
            _ => false,
        };
        let holder = holder(&mut session.db, &name).await?;
        Ok(holder.filter(|holder| holder.is_alive || is_locked).map(|holder| holder.report))
    }

    /// An ended process keeps its lease until the server has finished its last query, so this waits to see
    /// the lease renewed or gone.
    pub async fn is_running(&self, session: &mut Session, role: Role<'_>) -> Result<bool> {
        let start = Instant::now();
        while self.report(session, role).await?.is_some() {
            let waited = start.elapsed().as_micros() as Micros;
            let holder = holder(&mut session.db, &role.to_string()).await?;
            if !session.db.is_postgres() || holder.is_some_and(|holder| holder.silence < waited) {
                return Ok(true);
            }
            tokio::time::sleep(STANDBY_CHECKS_EVERY).await;
        }
        Ok(false)
    }
}

struct Holder {
    epoch: i64,
    /// Known only on PostgreSQL.
    is_alive: bool,
    /// Since its last renewal.
    silence: Micros,
    report: Report,
}

async fn holder(db: &mut Db, name: &str) -> Result<Option<Holder>> {
    let sql = format!("SELECT epoch, {} - renewed_at, report FROM onefold_leases WHERE name = $1", now(db));
    let Some(row) = db.first(&sql, &[name.into()]).await? else { return Ok(None) };
    let (epoch, silence): (i64, i64) = (row.get(0)?, row.get(1)?);
    let is_alive = db.is_postgres()
        && silence < EXPIRES_AFTER.as_micros() as i64
        && db.first(&format!("SELECT pid {HOLDERS}"), &[lock_key(name, epoch).into()]).await?.is_some();
    Ok(Some(Holder {
        epoch,
        is_alive,
        silence,
        report: serde_json::from_str(row.get(2)?).unwrap_or_default(),
    }))
}

/// The store's clock, so that hosts' clocks need not agree.
fn now(db: &Db) -> &'static str {
    if db.is_postgres() { POSTGRES_NOW } else { "CAST(unixepoch('subsec') * 1000000 AS INTEGER)" }
}

fn lock_key(name: &str, epoch: i64) -> i64 {
    (xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), epoch.cast_unsigned()) >> 1).cast_signed()
}

impl Lease {
    /// A connection that a successor can end. A holder that has been replaced gets none.
    pub async fn connect(&self) -> Result<Session> {
        let mut session = self.store.connect().await?;
        self.mark(&mut session.db).await?;
        self.check(&mut session.db, "").await?;
        Ok(session)
    }

    pub fn set_behind_since(&self, time: Option<Micros>) {
        self.behind_since.store(time.unwrap_or(0), Ordering::Relaxed);
    }

    pub fn set_behind_until(&self, sequence: Option<i64>) {
        self.behind_until.store(sequence.unwrap_or(0), Ordering::Relaxed);
    }

    async fn mark(&self, db: &mut Db) -> Result<()> {
        if db.is_postgres() {
            db.execute("SELECT pg_advisory_lock_shared($1)", &[lock_key(&self.name, self.epoch).into()])
                .await?;
        }
        Ok(())
    }

    /// Holds the lease's row until the transaction ends, so that no successor can come between.
    pub(crate) async fn fence(&self, db: &mut Db) -> Result<()> {
        crash_point("before_commit").await;
        self.check(db, "FOR SHARE").await
    }

    /// For writes outside the store, which no transaction can fence. `work` starts only if the lease is
    /// held, and a process that wakes from a freeze drops it without taking one more step.
    pub async fn while_held<T>(
        &self,
        session: &mut Session,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.check(&mut session.db, "").await?;
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            if self.file.is_none() && self.renewed_at().elapsed() > EXPIRES_AFTER - RENEW_EVERY {
                return Poll::Ready(Err(Fault::outage("the lease was not renewed in time")));
            }
            work.as_mut().poll(context)
        })
        .await
    }

    async fn check(&self, db: &mut Db, lock: &str) -> Result<()> {
        if db.is_postgres() {
            let sql = format!("SELECT 1 FROM onefold_leases WHERE name = $1 AND epoch = $2 {lock}");
            db.defer(&sql, &[(&self.name).into(), self.epoch.into()]).await?;
            if db.settle().await? == 0 {
                return Err(lost());
            }
        }
        Ok(())
    }

    fn renewed_at(&self) -> std::sync::MutexGuard<'_, Instant> {
        self.renewed_at.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn keep(self, Session { mut db, .. }: Session, retry: Retry) -> Result<Infallible> {
        relax_durability(&mut db).await?;
        let renew = format!(
            "UPDATE onefold_leases SET renewed_at = {}, report = $3 WHERE name = $1 AND epoch = $2",
            now(&db)
        );
        let mut reported = Report::default();
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let [behind_since, behind_until] = [&self.behind_since, &self.behind_until]
                .map(|number| Some(number.load(Ordering::Relaxed)).filter(|&number| number != 0));
            let report = Report {
                waiting_for: retry.fault(),
                is_blocked: retry.is_blocked(),
                behind_since,
                behind_until,
            };
            if !db.is_postgres() && report == reported {
                continue;
            }
            let patience = if db.is_postgres() { EXPIRES_AFTER * 3 } else { Duration::MAX };
            let text = serde_json::to_string(&report).map_err(Fault::outage)?;
            let params = [(&self.name).into(), self.epoch.into(), (&text).into()];
            let sent_at = Instant::now();
            match tokio::time::timeout(patience, db.execute(&renew, &params)).await {
                Ok(Ok(1)) => (reported, *self.renewed_at()) = (report, sent_at),
                Ok(Ok(_)) => return Err(lost()),
                Ok(Err(fault)) => return Err(fault),
                Err(_) => return Err(Fault::outage("no answer").at(db.place())),
            }
        }
    }
}

fn lost() -> Fault {
    Fault::outage("another process has taken the lease")
}

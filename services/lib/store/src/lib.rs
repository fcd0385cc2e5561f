//! The golden store, on PostgreSQL or SQLite.

mod binary;
mod calls;
mod entity;
mod feed;
pub mod jobs;
mod lease;
mod migrations;
mod outbox;
mod parked;
mod pushed;
mod requests;
mod rulings;
mod sheet;
mod sources;
mod suppressed;
mod tokens;
mod trail;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use calls::CallState;
pub use entity::{
    Address, ColumnKind, Delta, Departure, EntityState, Filled, Fingerprint, GoldenColumn, Layout, Offer,
    StoredGhost, StoredLink, StoredRecord, Version, WrittenCell,
};
pub use entity::{GoldenRow, parse_stored, records_query, table, table_name};
pub use feed::{FeedChange, FeedEntry};
pub use lease::{Lease, Report, Role};
use onefold_model::{Database, Fault, Result};
use onefold_sql::Db;
pub use outbox::{Addressee, Backlog, Envelope, Unsent};
pub use parked::{Parked, ParkedItem, RefusedWrites, Stage};
pub use pushed::Pushed;
pub use requests::{Order, Request, RequestKind};
pub use rulings::RulingPart;
pub use sheet::{Cell, Sheet};
pub use sources::Progress;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
pub use suppressed::{ErasedRow, Suppressed, key_digest};
pub use tokens::Token;
use tokio::sync::OnceCell;
pub use trail::{Act, AuditEntry, AuditFilter};

/// Where the store is. The first connection creates or upgrades it.
#[derive(Clone)]
pub struct Store {
    database: Database,
    migrated: Arc<OnceCell<()>>,
}

/// One connection. After an error, drop it, which rolls back whatever was open.
pub struct Session {
    db: Db,
    /// The entity whose records are known to have their index.
    indexed: Option<String>,
}

impl Store {
    pub fn new(database: Database) -> Self {
        Self { database, migrated: Arc::default() }
    }

    pub async fn connect(&self) -> Result<Session> {
        let mut db = self.open(format!("the store at {}", self.database)).await?;
        self.migrated.get_or_try_init(|| migrations::run(&self.database, &mut db)).await?;
        Ok(Session { db, indexed: None })
    }

    /// A connection with the store's settings, which makes none of its tables. `place` names it in errors.
    pub async fn open(&self, place: String) -> Result<Db> {
        match &self.database {
            Database::Postgres(url) => {
                let mut db = Db::postgres(url, place).await?;
                // A role's or a database's defaults must neither cut a first load short, nor let a crash undo a commit.
                db.run(
                    "SET jit = off; SET client_min_messages = warning; SET statement_timeout = 0; \
                     SET idle_in_transaction_session_timeout = 0; \
                     SET default_transaction_isolation = 'read committed'; \
                     SELECT set_config('synchronous_commit', 'on', false) \
                     WHERE current_setting('synchronous_commit') = 'off'",
                )
                .await?;
                Ok(db)
            }
            Database::Sqlite(path) => {
                create_privately(path);
                let options = SqliteConnectOptions::new()
                    .filename(path)
                    .create_if_missing(true)
                    .synchronous(SqliteSynchronous::Full)
                    // There is one writer at a time, and a first load is one long transaction.
                    .busy_timeout(Duration::from_secs(600))
                    // Earlier copies of an erased party's rows must not linger in free pages.
                    .pragma("secure_delete", "ON")
                    .pragma("cache_size", "-32000")
                    .pragma("journal_size_limit", "67108864");
                Db::sqlite(options, place).await
            }
            Database::Mysql(_) | Database::SqlServer(_) => {
                Err(Fault::setup("the golden store is PostgreSQL or SQLite"))
            }
        }
    }
}

/// SQLite would let every user of the machine read it. If this fails, SQLite says why.
fn create_privately(path: &Path) {
    // Closing a file drops all of this process's locks on it, so no connection may be quicker than that.
    static CREATING: Mutex<()> = Mutex::new(());
    let _turn = CREATING.lock();
    drop(File::options().write(true).create_new(true).mode(0o640).open(path));
}

impl Session {
    /// Opens a transaction, which `Session::commit` ends.
    pub async fn begin(&mut self) -> Result<()> {
        self.db.run(if self.db.is_postgres() { "BEGIN" } else { "BEGIN IMMEDIATE" }).await.map(drop)
    }

    /// Makes every later read see the store as it is at one moment. It lasts until the session is dropped.
    pub async fn freeze(&mut self) -> Result<()> {
        let begin =
            if self.db.is_postgres() { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "BEGIN" };
        self.db.run(begin).await.map(drop)
    }

    /// Commits, but only if the lease is still held.
    pub async fn commit(&mut self, lease: &Lease) -> Result<()> {
        lease.fence(&mut self.db).await?;
        self.db.run("COMMIT").await.map(drop)
    }

    /// Lets this connection's commits return before they are on disk. Only for marks of progress
    /// whose loss means that harmless work is repeated.
    pub async fn relax_durability(&mut self) -> Result<()> {
        relax_durability(&mut self.db).await
    }
}

async fn relax_durability(db: &mut Db) -> Result<()> {
    db.run(if db.is_postgres() { "SET synchronous_commit = off" } else { "PRAGMA synchronous = NORMAL" })
        .await?;
    Ok(())
}

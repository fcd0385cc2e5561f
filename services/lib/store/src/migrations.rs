//! Versioned migrations, compiled into the binary.

use std::fs::File;
use std::path::{Path, PathBuf};

use onefold_model::{Database, Fault, Result};
use onefold_sql::{Db, Driver, fault};
use sqlx::SqlSafeStr;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};

/// Each migration's name, its PostgreSQL text and its SQLite text. Append; never edit a released one.
const MIGRATIONS: &[(&str, &str, &str)] = &[
    (
        "spine",
        include_str!("../migrations/postgres/0001_spine.sql"),
        include_str!("../migrations/sqlite/0001_spine.sql"),
    ),
    (
        "stewards",
        include_str!("../migrations/postgres/0002_stewards.sql"),
        include_str!("../migrations/sqlite/0002_stewards.sql"),
    ),
    (
        "jobs",
        include_str!("../migrations/postgres/0003_jobs.sql"),
        include_str!("../migrations/sqlite/0003_jobs.sql"),
    ),
];

pub async fn run(database: &Database, db: &mut Db) -> Result<()> {
    // sqlx takes a lock on PostgreSQL, but none on SQLite.
    let _turn = match database {
        Database::Sqlite(path) => Some(take_turn(path, db).await?),
        _ => None,
    };
    let on_postgres = db.is_postgres();
    let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, postgres, sqlite))| {
        let sql = if on_postgres { postgres } else { sqlite };
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.dangerous_set_table_name("onefold_migrations");
    // A process that froze while it held the lock would keep every other from starting.
    let is_current = on_postgres && applied(db).await? >= MIGRATIONS.len() as i64;
    migrator.set_locking(!is_current);
    let outcome = match &mut db.driver {
        Driver::Postgres(connection) => migrator.run_direct(None, connection, false).await,
        Driver::Sqlite(connection) => migrator.run_direct(None, connection, false).await,
    };
    outcome.map_err(|error| sorted(error).at(db.place()))
}

async fn applied(db: &mut Db) -> Result<i64> {
    match db.one("SELECT to_regclass('onefold_migrations') IS NOT NULL", &[]).await?.get(0)? {
        true => db.one("SELECT count(*) FROM onefold_migrations", &[]).await?.get(0),
        false => Ok(0),
    }
}

fn sorted(error: MigrateError) -> Fault {
    match error {
        MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => {
            fault(cause).advise("Onefold's user needs to create tables there: make it the database's owner")
        }
        MigrateError::VersionMissing(_) => Fault::setup("a newer Onefold has upgraded it. Run that version"),
        other => Fault::setup(other),
    }
}

async fn take_turn(store: &Path, db: &mut Db) -> Result<File> {
    let file = lock_file(store, "migrations")?;
    let locked =
        tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await.map_err(Fault::outage)?;
    let file = locked.map_err(Fault::setup)?;
    db.run("PRAGMA journal_mode = WAL").await?;
    Ok(file)
}

/// A file beside a SQLite store, on which processes take turns.
pub fn lock_file(store: &Path, name: &str) -> Result<File> {
    let mut folder = store.as_os_str().to_owned();
    folder.push("-locks");
    let folder = PathBuf::from(folder);
    let file = std::fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(name)));
    file.map_err(|cause| Fault::setup(cause).advise("Let Onefold write there").at(folder.display()))
}

//! Blocking SQL that panics on an error, and databases that last for one test.

use std::cell::RefCell;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use onefold_demo::database::Row;
use url::Url;

use super::dialect::Session;
use super::{Dialect, RUNTIME, unique_name};

/// One session, which connects when it is first used.
pub struct Db {
    pub url: String,
    pub dialect: Dialect,
    connection: RefCell<Option<Session>>,
}

impl Db {
    pub fn new(url: &str) -> Self {
        Self { url: url.into(), dialect: Dialect::of(url), connection: RefCell::new(None) }
    }

    /// Ends the session, as after a restart of the server.
    pub fn disconnect(&self) {
        self.connection.take();
    }

    fn with<T>(&self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.borrow_mut();
        let connection = match &mut *connection {
            Some(connection) => connection,
            none => none.insert(RUNTIME.block_on(Session::connect(&self.url))?),
        };
        RUNTIME.block_on(work(connection))
    }

    pub fn try_run(&self, sql: &str) -> Result<()> {
        self.with(async |database| database.execute(sql).await)
    }

    /// Leaves a missing SQLite file for Onefold to make.
    pub fn try_rows(&self, sql: &str) -> Result<Vec<Row>> {
        ensure!(self.url.strip_prefix("sqlite:").is_none_or(|path| Path::new(path).exists()), "no such file");
        self.with(async |database| database.rows(sql).await)
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        or_fail(self.try_run(sql), sql);
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Row> {
        or_fail(self.try_rows(sql), sql)
    }

    /// The first column, without its NULLs.
    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        self.rows(sql).into_iter().filter_map(|mut row| row.swap_remove(0)).collect()
    }

    #[track_caller]
    pub fn value(&self, sql: &str) -> Option<String> {
        self.column(sql).into_iter().next()
    }

    /// Oracle's MySQL may stand in for it.
    pub fn is_mariadb(&self) -> bool {
        self.dialect == Dialect::MySql && self.value("SELECT VERSION()").unwrap().contains("MariaDB")
    }

    /// Counts what follows FROM.
    #[track_caller]
    pub fn count(&self, from: &str) -> usize {
        self.value(&format!("SELECT count(*) FROM {from}")).unwrap().parse().unwrap()
    }
}

#[track_caller]
fn or_fail<T>(outcome: Result<T>, sql: &str) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{error:#}\nin: {sql:.500}"),
    }
}

/// Babelfish cannot make or drop two databases at once.
fn turn(admin_url: &str) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    (Dialect::of(admin_url) == Dialect::SqlServer)
        .then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

/// An empty database on a server, dropped at the end of the test.
pub struct Scratch {
    pub url: String,
    name: String,
    admin_url: String,
}

impl Scratch {
    pub fn new(admin_url: &str) -> Self {
        let (name, _turn) = (unique_name(), turn(admin_url));
        Db::new(admin_url).run(&format!("CREATE DATABASE {name}"));
        if Dialect::of(admin_url) == Dialect::SqlServer {
            // The tests read beside open transactions. Babelfish allows that anyway, and refuses this.
            _ = Db::new(admin_url).try_run(&format!("ALTER DATABASE {name} SET READ_COMMITTED_SNAPSHOT ON"));
        }
        let mut url = Url::parse(admin_url).unwrap();
        url.set_path(&name);
        Self { url: url.into(), name, admin_url: admin_url.into() }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let (admin, _turn) = (Db::new(&self.admin_url), turn(&self.admin_url));
        if admin.dialect == Dialect::Postgres {
            // A database takes its slots with it, but not while one is in use.
            _ = admin.try_run(&format!(
                "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE database = '{}'",
                self.name
            ));
        }
        if admin.dialect == Dialect::SqlServer {
            _ = admin
                .try_run(&format!("ALTER DATABASE {} SET SINGLE_USER WITH ROLLBACK IMMEDIATE", self.name));
        }
        _ = admin.try_run(&match admin.dialect {
            Dialect::SqlServer => format!("DROP DATABASE {}", self.name),
            Dialect::Postgres => format!("DROP DATABASE {} WITH (FORCE)", self.name),
            _ => format!(
                "SET lock_wait_timeout = 5, innodb_lock_wait_timeout = 5; DROP DATABASE {}",
                self.name
            ),
        });
    }
}

/// A login with no rights but those granted to it, dropped at the end of the test.
pub struct User {
    pub url: String,
    name: String,
    admin: Db,
}

impl User {
    /// In `grants`, `{}` stands for its name.
    pub fn new(admin_url: &str, grants: &str) -> Self {
        let (name, admin) = (unique_name(), Db::new(admin_url));
        admin.run(&match admin.dialect {
            Dialect::Postgres => format!("CREATE USER {name} PASSWORD 'p@ss:{name}'"),
            Dialect::SqlServer => {
                format!("CREATE LOGIN {name} WITH PASSWORD = 'p@ss:{name}'; CREATE USER {name}")
            }
            _ => format!("CREATE USER {name} IDENTIFIED BY 'p@ss:{name}'"),
        });
        admin.run(&grants.replace("{}", &name));
        let mut url = Url::parse(admin_url).unwrap();
        url.set_username(&name).and(url.set_password(Some(&format!("p@ss:{name}")))).unwrap();
        Self { url: url.into(), name, admin }
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if self.admin.dialect == Dialect::Postgres {
            _ = self.admin.try_run(&format!("DROP OWNED BY {} CASCADE", self.name));
        }
        _ = self.admin.try_run(&format!("DROP USER {}", self.name));
        if self.admin.dialect == Dialect::SqlServer {
            _ = self.admin.try_run(&format!("DROP LOGIN {}", self.name));
        }
    }
}

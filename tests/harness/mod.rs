//! What the tests share.
//!
//! A test is a function that takes a [`World`]: an empty bank and lender, a store and a bus of its
//! own, with nothing started. `run_on!` makes it a test for each of the named [`setups`].

mod broker;
mod browser;
mod check;
mod db;
mod dialect;
mod http;
pub mod people;
mod process;
mod proxy;
mod servers;
pub mod setups;
mod source;
mod world;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

pub use self::browser::Browser;
pub use self::db::{Db, Scratch, User};
pub use self::dialect::Dialect;
pub use self::http::{Api, Reply};
pub use self::process::Process;
pub use self::proxy::{Moment, Proxy};
pub use self::servers::{OwnServer, admin_url, shared_version};
pub use self::source::Source;
pub use self::world::World;

macro_rules! run_on {
    (every_capture: $($test:ident),+ $(,)?) => {
        run_on!([
            mariadb_log, mariadb_trigger, mariadb_audit, mariadb_sweep,
            postgres_log, postgres_trigger, postgres_audit, postgres_sweep,
            sqlite_trigger, sqlite_audit, sqlite_sweep,
            sqlserver_log, sqlserver_trigger, sqlserver_rowversion, sqlserver_audit, sqlserver_sweep
        ]: $($test),+);
    };
    ($setups:tt: $($test:ident),+ $(,)?) => {
        $(mod $test { run_on!(@each $test $setups); })+
    };
    (@each $test:ident [$($setup:ident),+]) => {
        $(run_on!(@sort $setup $test $setup);)+
    };
    (@sort sqlserver_log $($rest:tt)+) => { run_on!(@sqlserver $($rest)+); };
    (@sort sqlserver_trigger $($rest:tt)+) => { run_on!(@sqlserver $($rest)+); };
    (@sort sqlserver_rowversion $($rest:tt)+) => { run_on!(@sqlserver $($rest)+); };
    (@sort sqlserver_audit $($rest:tt)+) => { run_on!(@sqlserver $($rest)+); };
    (@sort sqlserver_sweep $($rest:tt)+) => { run_on!(@sqlserver $($rest)+); };
    (@sort $other:ident $($rest:tt)+) => { run_on!(@one $($rest)+); };
    (@sqlserver $($rest:tt)+) => {
        run_on!(@one $($rest)+ #[ignore = "needs a SQL Server; scripts/test runs it if ONEFOLD_TEST_SQLSERVER names one"]);
    };
    (@one $test:ident $setup:ident $(#[$attribute:meta])?) => {
        #[test]
        $(#[$attribute])?
        fn $setup() {
            super::$test(crate::harness::World::new(crate::harness::setups::$setup()));
        }
    };
}

/// Far above what any step takes, so that only a fault reaches it.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// The drivers are asynchronous, and the tests read better when they are not.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < TIMEOUT, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A name for a database, a role or an entity that no other test uses.
pub fn unique_name() -> String {
    format!("t{:012x}", rand::random::<u64>() >> 16)
}

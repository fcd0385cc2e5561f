//! The combinations of stores, capture modes and buses that tests run on.

use super::Dialect::{self, MySql, Postgres, SqlServer, Sqlite};

#[derive(Clone, Copy, PartialEq)]
pub enum Bus {
    /// One `onefold run`.
    InProcess,
    /// An agent, a transformer and a subscriber, each a process.
    RabbitMq,
}

#[derive(Clone, Copy)]
pub struct Setup {
    /// A source's database and capture mode.
    pub bank: (Dialect, &'static str),
    pub lender: (Dialect, &'static str),
    pub store: Dialect,
    pub bus: Bus,
    /// A server that the test has to itself, to stop or to reconfigure.
    pub own_server: Option<&'static str>,
}

pub fn embedded() -> Setup {
    Setup {
        bank: (Sqlite, "audit"),
        lender: (Sqlite, "audit"),
        store: Sqlite,
        bus: Bus::InProcess,
        own_server: None,
    }
}

pub fn servers() -> Setup {
    Setup {
        bank: (MySql, "log"),
        lender: (Postgres, "audit"),
        store: Postgres,
        bus: Bus::RabbitMq,
        own_server: None,
    }
}

pub fn own_broker() -> Setup {
    Setup { own_server: Some("rabbitmq"), ..servers() }
}

pub fn own_postgres() -> Setup {
    Setup { own_server: Some("postgres"), ..servers() }
}

// These vary the bank, for tests of one way to capture.

pub fn mariadb_log() -> Setup {
    Setup { bank: (MySql, "log"), ..embedded() }
}

/// No other test's statements are in its log, where they could set off a sweep that hides a miss.
pub fn own_mariadb_log() -> Setup {
    Setup { own_server: Some("mariadb"), ..mariadb_log() }
}

pub fn mariadb_audit() -> Setup {
    Setup { bank: (MySql, "audit"), ..embedded() }
}

pub fn own_mariadb_audit() -> Setup {
    Setup { own_server: Some("mariadb"), ..mariadb_audit() }
}

pub fn postgres_audit() -> Setup {
    Setup { bank: (Postgres, "audit"), ..embedded() }
}

pub fn sqlite_audit() -> Setup {
    Setup { store: Postgres, ..embedded() }
}

pub fn mariadb_trigger() -> Setup {
    Setup { bank: (MySql, "trigger"), ..embedded() }
}

pub fn mariadb_sweep() -> Setup {
    Setup { bank: (MySql, "sweep"), ..embedded() }
}

pub fn postgres_log() -> Setup {
    Setup { bank: (Postgres, "log"), ..embedded() }
}

pub fn postgres_trigger() -> Setup {
    Setup { bank: (Postgres, "trigger"), ..embedded() }
}

pub fn postgres_sweep() -> Setup {
    Setup { bank: (Postgres, "sweep"), ..embedded() }
}

pub fn sqlite_trigger() -> Setup {
    Setup { bank: (Sqlite, "trigger"), ..embedded() }
}

pub fn sqlite_sweep() -> Setup {
    Setup { bank: (Sqlite, "sweep"), ..embedded() }
}

pub fn own_postgres_log() -> Setup {
    Setup { own_server: Some("postgres"), ..postgres_log() }
}

pub fn own_postgres_trigger() -> Setup {
    Setup { own_server: Some("postgres"), ..postgres_trigger() }
}

pub fn own_mysql8_log() -> Setup {
    Setup { own_server: Some("mysql8"), ..mariadb_log() }
}

pub fn own_mysql9_log() -> Setup {
    Setup { own_server: Some("mysql9"), ..mariadb_log() }
}

pub fn own_mariadb_trigger() -> Setup {
    Setup { own_server: Some("mariadb"), ..mariadb_trigger() }
}

pub fn sqlserver_log() -> Setup {
    Setup { bank: (SqlServer, "log"), ..embedded() }
}

pub fn sqlserver_trigger() -> Setup {
    Setup { bank: (SqlServer, "trigger"), ..embedded() }
}

/// `audit` capture, on a column that counts.
pub fn sqlserver_rowversion() -> Setup {
    Setup { bank: (SqlServer, "rowversion"), ..embedded() }
}

pub fn sqlserver_audit() -> Setup {
    Setup { bank: (SqlServer, "audit"), ..embedded() }
}

pub fn sqlserver_sweep() -> Setup {
    Setup { bank: (SqlServer, "sweep"), ..embedded() }
}

//! One test's databases, bus, config and running services.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::broker::Broker;
use super::people::FIELDS;
use super::servers::OwnServer;
use super::setups::{Bus, Setup};
use super::{Db, Dialect, Process, Scratch, Source, admin_url, unique_name};

/// Its fields are dropped in this order: the services first, and the servers last.
pub struct World {
    pub services: Vec<Process>,
    pub bank: Source,
    pub lender: Source,
    pub store: Db,
    /// The entity's name, which is also in the names of its tables and queues.
    pub entity: String,
    /// Each field, and its type as the config writes it.
    pub fields: Vec<(&'static str, String)>,
    /// Where Onefold is told to connect.
    pub store_url: String,
    pub broker_url: Option<String>,
    broker: Option<Broker>,
    _databases: Vec<Scratch>,
    own_server: Option<OwnServer>,
    dir: TempDir,
}

impl World {
    pub fn new(setup: Setup) -> Self {
        Self::on(setup, admin_url)
    }

    /// On other servers than the shared ones, given each kind's admin URL.
    pub fn on(setup: Setup, admin_url: impl Fn(&str) -> String) -> Self {
        Self::within(TempDir::new().unwrap(), setup, admin_url)
    }

    /// With its files in memory, where a commit waits for no disk.
    pub fn in_memory(setup: Setup) -> Self {
        Self::within(TempDir::new_in("/dev/shm").unwrap(), setup, admin_url)
    }

    fn within(dir: TempDir, setup: Setup, admin_url: impl Fn(&str) -> String) -> Self {
        let own_server = setup.own_server.map(OwnServer::new);
        let server = |kind| match &own_server {
            Some(own) if own.kind() == kind => own.url.clone(),
            _ => admin_url(kind),
        };
        let mut databases = vec![];
        let mut database = |dialect, file: &str| {
            let kind = match dialect {
                Dialect::Sqlite => return format!("sqlite:{}", dir.path().join(file).display()),
                Dialect::MySql => "mariadb",
                Dialect::Postgres => "postgres",
                Dialect::SqlServer => "sqlserver",
            };
            databases.push_mut(Scratch::new(&server(kind))).url.clone()
        };
        let entity = unique_name();
        let store_url = database(setup.store, "onefold.db");
        let broker_url = (setup.bus == Bus::RabbitMq).then(|| server("rabbitmq"));
        Self {
            services: vec![],
            bank: Source::new("bank", &database(setup.bank.0, "bank.db"), setup.bank.1, true),
            lender: Source::new("lender", &database(setup.lender.0, "lender.db"), setup.lender.1, false),
            store: Db::new(&store_url),
            fields: FIELDS.iter().map(|&(field, kind)| (field, format!("'{kind}'"))).collect(),
            broker: broker_url.clone().map(|url| Broker { url, entity: entity.clone() }),
            _databases: databases,
            entity,
            store_url,
            broker_url,
            own_server,
            dir,
        }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn broker(&self) -> &Broker {
        self.broker.as_ref().expect("this set-up has no broker")
    }

    pub fn own_server(&self) -> &OwnServer {
        self.own_server.as_ref().expect("this set-up has no server of its own")
    }

    /// Adds a column to the bank, and a text field that carries it into the golden record.
    pub fn carry(&mut self, column: &'static str, sql_type: &str) {
        self.bank.db.run(&format!("ALTER TABLE client ADD COLUMN {column} {sql_type}"));
        self.bank.fields.push((column, column.into()));
        self.fields.push((column, "{ type = 'text', match = false }".into()));
    }

    pub fn config(&self) -> String {
        let mut servers = String::new();
        if self.store_url != format!("sqlite:{}", self.dir().join("onefold.db").display()) {
            servers += &format!("store = '{}'\n", self.store_url);
        }
        if let Some(url) = &self.broker_url {
            // A cluster's nodes are given with spaces between them.
            servers += &match url.contains(' ') {
                true => format!("broker = {:?}\n", url.split(' ').collect_vec()),
                false => format!("broker = '{url}'\n"),
            };
        }
        servers + &self.entity_and_sources(true)
    }

    pub(super) fn entity_and_sources(&self, live: bool) -> String {
        let entity = &self.entity;
        let fields = self.fields.iter().map(|(field, kind)| format!("{field} = {kind}\n")).join("");
        let sources = [&self.bank, &self.lender].map(|source| source.config(entity, live)).concat();
        format!("\n[entities.{entity}]\nregion = 'CZ'\n\n[entities.{entity}.fields]\n{fields}{sources}")
    }

    /// Runs a command with the config as it is now.
    pub fn onefold(&self, args: &[&str]) -> Process {
        self.onefold_with(&self.config(), args)
    }

    pub fn onefold_with(&self, config: &str, args: &[&str]) -> Process {
        // A process that is just starting must not read half a file.
        let draft = self.dir().join("draft.toml");
        fs::write(&draft, config).unwrap();
        fs::rename(draft, self.dir().join("onefold.toml")).unwrap();
        Process::spawn(self.dir(), args)
    }

    /// Starts whichever services are not running. Separate ones start in an order that varies by test.
    pub fn start(&mut self) {
        let mut commands =
            if self.broker.is_some() { vec!["agent", "transformer", "subscriber"] } else { vec!["run"] };
        let turns = std::thread::current().name().map_or(0, str::len) % commands.len();
        commands.rotate_left(turns);
        commands.retain(|command| self.services.iter().all(|service| service.name != *command));
        for command in commands {
            self.start_service(command);
        }
    }

    pub fn start_service(&mut self, command: &str) {
        self.services.push(self.onefold(&[command]));
    }

    pub fn service(&self, command: &str) -> &Process {
        self.services.iter().find(|service| service.name == command).expect("no such service is running")
    }

    /// Sends SIGTERM to every service, and expects each to exit cleanly.
    #[track_caller]
    pub fn stop(&mut self) {
        self.services.iter().for_each(|service| service.signal(Signal::TERM));
        for service in &self.services {
            service.succeeds();
        }
        self.services.clear();
    }

    /// `kill -9` on every service.
    pub fn kill(&mut self) {
        self.assert_running();
        self.services.clear();
    }

    pub fn kill_service(&mut self, command: &str) {
        self.assert_running();
        self.services.retain(|service| service.name != command);
    }

    #[track_caller]
    fn assert_running(&self) {
        for service in &self.services {
            assert_eq!(service.status(), None, "`onefold {}` has ended", service.name);
        }
    }

    /// Waits for a condition, without prompting Onefold in any way.
    #[track_caller]
    pub fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        super::until(what, || {
            self.assert_running();
            condition()
        });
    }

    /// Runs `onefold wait`. That sweeps an `audit` source, so it would hide a missed poll.
    #[track_caller]
    pub fn wait(&self) {
        let wait = self.onefold(&["wait", "--timeout", "55s"]);
        self.until("`onefold wait` returns", || wait.status().is_some());
        wait.succeeds();
    }

    /// A source's state in `onefold status`.
    #[track_caller]
    pub fn state(&self, source: &Source) -> String {
        let status: Value = serde_json::from_str(&self.onefold(&["status", "--json"]).succeeds()).unwrap();
        let found = status["sources"].as_array().unwrap().iter().find(|found| found["source"] == source.name);
        found.unwrap()["state"].as_str().unwrap().into()
    }

    /// Keeps the transformer from committing, until the session that it returns is dropped.
    pub fn stall_store(&self) -> Db {
        let session = Db::new(&self.store.url);
        session.run("BEGIN; LOCK TABLE onefold_outbox IN EXCLUSIVE MODE");
        session
    }

    /// Starts the services, and waits for the first load.
    #[track_caller]
    pub fn load(&mut self) {
        self.start();
        self.wait();
    }

    /// How many sweeps the detectors have called for since the services started.
    pub fn sweeps(&self) -> usize {
        let calls = |line: &&str| line.contains("a sweep is due") && line.contains("bank");
        self.services.iter().map(|service| service.log().lines().filter(calls).count()).sum()
    }

    /// Waits until a row carries a golden id, and returns it.
    #[track_caller]
    pub fn await_id(&self, source: &Source, key: impl Display) -> i64 {
        self.until(&format!("row {key} of the {} has an id", source.name), || source.backref(&key).is_some());
        source.id(key)
    }

    /// Waits until a golden record has this value.
    #[track_caller]
    pub fn await_golden(&self, id: i64, field: &str, value: &str) {
        let what = format!("the {field} of golden record {id} is {value:.50}");
        self.until(&what, || self.golden(id, field).as_deref() == Some(value));
    }

    #[track_caller]
    pub fn await_retired(&self, id: i64) {
        self.until(&format!("golden record {id} is retired"), || self.golden(id, "id").is_none());
    }

    #[track_caller]
    pub fn golden(&self, id: i64, field: &str) -> Option<String> {
        self.store.value(&format!("SELECT {field} FROM {} WHERE id = {id}", self.entity))
    }

    /// Counts rows in the table whose name is the entity's and this ending, which may add a WHERE.
    #[track_caller]
    pub fn count(&self, ending: &str) -> usize {
        self.store.count(&format!("{}{ending}", self.entity))
    }
}

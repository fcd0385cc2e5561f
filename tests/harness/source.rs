//! A legacy database, the plain SQL that its application would write, and its part of the config.

use std::cell::Cell;
use std::fmt::Display;

use itertools::Itertools;
use onefold_demo::database::Row;

use super::people::{FIELDS, Person, is_address};
use super::{Db, Dialect, User};

/// A table `client` with the key `id`, the stamp `updated_at` and the back-reference `golden_id`.
/// The bank keeps addresses in a joined table.
pub struct Source {
    pub name: &'static str,
    pub db: Db,
    pub capture: &'static str,
    /// Where Onefold is told to connect.
    pub url: String,
    /// Each field and its column.
    pub fields: Vec<(&'static str, String)>,
    /// More lines for its section of the config.
    pub settings: String,
    /// The key's columns.
    pub key: Vec<&'static str>,
    has_rowversion: bool,
    joined: bool,
    next_address: Cell<usize>,
}

impl Source {
    pub(super) fn new(name: &'static str, url: &str, capture: &'static str, joined: bool) -> Self {
        let table = |field| if joined && is_address(field) { "address." } else { "" };
        let fields = FIELDS.iter().map(|&(field, _)| (field, format!("{}{field}", table(field)))).collect();
        let (db, url, next_address) = (Db::new(url), url.into(), Cell::new(1));
        let (settings, key) = (String::new(), vec!["id"]);
        let has_rowversion = capture == "rowversion";
        let capture = if has_rowversion { "audit" } else { capture };
        let source =
            Self { name, db, capture, url, fields, settings, key, has_rowversion, joined, next_address };
        if source.is_tracked() {
            source.db.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON");
        }
        if joined {
            source.create("address", "INTEGER", "street TEXT, city TEXT, postcode TEXT");
        }
        source.recreate("INTEGER", source.stamp_type());
        source
    }

    fn is_tracked(&self) -> bool {
        (self.db.dialect, self.capture) == (Dialect::SqlServer, "log")
    }

    fn create(&self, table: &str, key: &str, columns: &str) {
        let mut columns = columns.to_owned();
        if self.db.dialect == Dialect::SqlServer {
            columns = columns.replace(" VARCHAR", " NVARCHAR").replace(" TEXT", " NVARCHAR(200)");
            columns += if self.has_rowversion { ", version ROWVERSION" } else { "" };
        }
        self.db.run(&format!(
            "DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (id {key} PRIMARY KEY, {columns})"
        ));
        if self.is_tracked() {
            self.db.run(&format!(
                "ALTER TABLE {table} ENABLE CHANGE_TRACKING WITH (TRACK_COLUMNS_UPDATED = ON)"
            ));
        }
    }

    pub fn stamp_type(&self) -> &'static str {
        match self.db.dialect {
            Dialect::MySql => "DATETIME ON UPDATE CURRENT_TIMESTAMP",
            Dialect::Postgres => "TIMESTAMPTZ(0)",
            Dialect::Sqlite => "TEXT",
            Dialect::SqlServer => "DATETIME",
        }
    }

    /// Makes the table anew, with these types of key and stamp.
    pub fn recreate(&self, key: &str, stamp: &str) {
        let address =
            if self.joined { "address_id INTEGER" } else { "street TEXT, city TEXT, postcode TEXT" };
        let date = if self.joined { "DATE" } else { "TEXT" };
        let columns = format!(
            "name VARCHAR(200), birth_number VARCHAR(20), birth_date {date}, phone VARCHAR(30), email VARCHAR(200),
             {address}, updated_at {stamp} DEFAULT CURRENT_TIMESTAMP, golden_id BIGINT"
        );
        self.create("client", key, &columns);
        if self.joined {
            self.db.run("CREATE INDEX client_address ON client (address_id)");
        }
    }

    /// Puts off scheduled sweeps, so that only the detector can find a change.
    pub fn never_sweep(&mut self) {
        if self.capture != "sweep" {
            self.settings += "sweep_every = '1h'\n";
        }
    }

    pub fn user(&self, grants: &str) -> User {
        User::new(&self.db.url, grants)
    }

    /// The lines that its capture mode needs in a config.
    pub fn capture_keys(&self) -> &'static str {
        match (self.capture, self.db.dialect) {
            ("audit", _) if self.has_rowversion => "audit_column = 'version'\n",
            ("audit", _) => "audit_column = 'updated_at'\n",
            ("trigger", Dialect::SqlServer) => "allow_triggers = true\n",
            _ => "",
        }
    }

    /// The source's section of the config; without a capture mode, as a fresh build only reads it.
    pub(super) fn config(&self, entity: &str, live: bool) -> String {
        let (name, key) = (self.name, &self.key);
        let mut text = format!("\n[sources.{name}]\nentity = '{entity}'\ntable = 'client'\nkey = {key:?}\n");
        if live {
            text += &format!("url = '{}'\ncapture = '{}'\nbackref = 'golden_id'\n", self.url, self.capture);
            text += self.capture_keys();
            text += &self.settings;
            if self.capture == "sweep" && !self.settings.contains("sweep_every") {
                text += "sweep_every = '500ms'\n";
            }
        } else {
            text += &format!("url = '{}'\ncapture = 'sweep'\n", self.db.url);
        }
        if self.joined {
            text += &format!("\n[sources.{name}.joins.address]\non = {{ address_id = 'id' }}\n");
        }
        let fields = self.fields.iter().map(|(field, column)| format!("{field} = '{column}'\n")).join("");
        text + &format!("\n[sources.{name}.fields]\n{fields}")
    }

    /// Each row's key, back-reference and mapped values.
    pub(super) fn rows(&self) -> Vec<Row> {
        let columns = self.fields.iter().map(|(_, column)| column).join(", ");
        let join = if self.joined { "LEFT JOIN address ON address.id = address_id" } else { "" };
        let mut parts = self.key.iter().map(|column| format!("client.{column}"));
        let key = match (self.key.len(), self.db.dialect) {
            (1, _) => parts.join(""),
            (_, Dialect::SqlServer) => {
                parts.map(|part| format!("CONVERT(nvarchar(99), {part})")).join(" + N'|' + ")
            }
            _ => format!("concat_ws('|', {})", parts.join(", ")),
        };
        self.db.rows(&format!("SELECT {key}, golden_id, {columns} FROM client {join}"))
    }

    /// Everything that belongs to the application: all but the back-references.
    pub fn application_data(&self) -> Vec<Row> {
        let mut rows = self.rows();
        rows.iter_mut().for_each(|row| row[1] = None);
        rows.extend(self.db.rows("SELECT id, updated_at FROM client"));
        rows.sort();
        rows
    }

    /// Statements that insert people, for a test to run in a session of its own.
    pub fn insert_sql<'a, K: Display>(&self, people: impl IntoIterator<Item = (K, &'a Person)>) -> String {
        let (mut clients, mut addresses) = (vec![], vec![]);
        for (key, Person(values)) in people {
            let mut row = [&[Some(key.to_string())], &values[..]].concat();
            if self.joined {
                let id = Some(self.next_address.replace(self.next_address.get() + 1).to_string());
                addresses.push([vec![id.clone()], row.split_off(6)].concat());
                row.push(id);
            }
            clients.push(row);
        }
        let insert = |address| {
            let target = format!("client (id, name, birth_number, birth_date, phone, email, {address})");
            self.db.dialect.insert(&target, &clients)
        };
        if self.joined {
            format!(
                "{}; {}",
                self.db.dialect.insert("address (id, street, city, postcode)", &addresses),
                insert("address_id")
            )
        } else {
            insert("street, city, postcode")
        }
    }

    #[track_caller]
    pub fn insert(&self, key: impl Display, person: &Person) {
        self.db.run(&self.insert_sql([(key, person)]));
    }

    /// Inserts people under the keys from `first_key` up.
    #[track_caller]
    pub fn insert_all(&self, first_key: usize, people: &[Person]) {
        self.db.run(&self.insert_sql((first_key..).zip(people)));
    }

    /// Runs `UPDATE client SET ...` on one row, and stamps it.
    #[track_caller]
    pub fn update(&self, key: impl Display, set: &str) {
        self.db.run(&format!("UPDATE client SET updated_at = CURRENT_TIMESTAMP, {set} WHERE id = '{key}'"));
    }

    #[track_caller]
    pub fn set(&self, key: impl Display, column: &str, value: &str) {
        self.update(key, &format!("{column} = {}", self.db.dialect.literal(Some(value))));
    }

    /// Changes every field of a row in one transaction.
    #[track_caller]
    pub fn overwrite(&self, key: impl Display, person: &Person) {
        self.db.run("BEGIN");
        if self.joined {
            self.move_address_row(&key, person);
        }
        self.update(key, &self.assignments(person, |field| !(self.joined && is_address(field))));
        self.db.run("COMMIT");
    }

    /// Changes the joined row alone, to this person's address.
    #[track_caller]
    pub fn move_address_row(&self, key: impl Display, to: &Person) {
        let set = self.assignments(to, is_address);
        self.db.run(&format!(
            "UPDATE address SET {set} WHERE id = (SELECT address_id FROM client WHERE id = '{key}')"
        ));
    }

    fn assignments(&self, person: &Person, wanted: impl Fn(&str) -> bool) -> String {
        let values = FIELDS.iter().zip(&person.0).filter(|((field, _), _)| wanted(field));
        values
            .map(|((field, _), value)| format!("{field} = {}", self.db.dialect.literal(value.as_deref())))
            .join(", ")
    }

    #[track_caller]
    pub fn delete(&self, key: impl Display) {
        self.db.run(&format!("DELETE FROM client WHERE id = '{key}'"));
    }

    /// Sets a row's stamp, as if it had last been edited then.
    #[track_caller]
    pub fn stamp(&self, key: impl Display, time: &str) {
        self.db.run(&format!("UPDATE client SET updated_at = '{time}' WHERE id = '{key}'"));
    }

    #[track_caller]
    pub fn backref(&self, key: impl Display) -> Option<i64> {
        self.db
            .value(&format!("SELECT golden_id FROM client WHERE id = '{key}'"))
            .map(|id| id.parse().unwrap())
    }

    /// The golden id that a row must already carry.
    #[track_caller]
    pub fn id(&self, key: impl Display) -> i64 {
        self.backref(key).expect("the row carries no golden id")
    }

    /// How many rows carry a golden id.
    pub fn written(&self) -> usize {
        self.db.count("client WHERE golden_id IS NOT NULL")
    }

    /// Adds a trigger that stamps every update, whoever makes it, and notes its key in a table `writes`.
    pub fn stamp_and_count_updates(&self) {
        self.db.run("CREATE TABLE writes (id INTEGER)");
        self.db.run(match self.db.dialect {
            Dialect::MySql => {
                "CREATE TRIGGER stamp BEFORE UPDATE ON client FOR EACH ROW
                 BEGIN SET NEW.updated_at = NOW(); INSERT INTO writes VALUES (NEW.id); END"
            }
            Dialect::Postgres => {
                "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
                 'BEGIN NEW.updated_at = now(); INSERT INTO writes VALUES (NEW.id); RETURN NEW; END';
                 CREATE TRIGGER stamp BEFORE UPDATE ON client FOR EACH ROW EXECUTE FUNCTION stamp()"
            }
            Dialect::Sqlite => {
                "CREATE TRIGGER stamp AFTER UPDATE OF name, phone, golden_id ON client BEGIN
                 UPDATE client SET updated_at = CURRENT_TIMESTAMP WHERE id = NEW.id;
                 INSERT INTO writes VALUES (NEW.id); END"
            }
            Dialect::SqlServer => {
                "CREATE TRIGGER stamp ON client AFTER UPDATE AS BEGIN
                 INSERT INTO writes SELECT id FROM inserted;
                 UPDATE client SET updated_at = CURRENT_TIMESTAMP WHERE id IN (SELECT id FROM inserted); END"
            }
        });
    }
}

//! A legacy application that keeps writing, and keeps its own account of what it has committed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::harness::people::Person;
use crate::harness::{Db, Source};

pub const PAUSE: Duration = Duration::from_millis(40);

pub struct Row {
    /// Who it is. A source has at most one row for a party.
    pub party: usize,
    /// Different after every edit.
    pub note: Option<String>,
}

pub struct Application {
    pub name: &'static str,
    pub rows: BTreeMap<usize, Row>,
    pub edits: usize,
    db: Db,
    rng: StdRng,
    people: Vec<Person>,
    /// The parties that have no row here.
    absent: Vec<usize>,
    /// The keys left alone since the last check. A second edit to a row would hide the loss of the first.
    untouched: Vec<usize>,
}

impl Application {
    /// Fills the source with two thirds of these people, under keys from 1 up.
    pub fn new(source: &Source, people: Vec<Person>, seed: u64) -> Self {
        let (mut rng, mut absent) = (StdRng::seed_from_u64(seed), Vec::from_iter(0..people.len()));
        absent.shuffle(&mut rng);
        let present = absent.split_off(people.len() / 3);
        source.insert_all(1, &Vec::from_iter(present.iter().map(|&party| people[party].clone())));
        let rows = (1..).zip(present).map(|(key, party)| (key, Row { party, note: None })).collect();
        let (name, db) = (source.name, Db::new(&source.db.url));
        let mut application = Self { name, rows, edits: 0, db, rng, people, absent, untouched: vec![] };
        application.begin_period();
        application
    }

    pub fn begin_period(&mut self) {
        self.untouched = Vec::from_iter(1..=self.people.len());
        self.untouched.shuffle(&mut self.rng);
    }

    /// Commits one edit, however many attempts that takes. Each is safe to repeat.
    pub fn edit(&mut self, gives_up: &AtomicBool) {
        let sql = self.next_edit();
        while self.db.try_run(&sql).is_err() && !gives_up.load(Ordering::Relaxed) {
            self.db.disconnect();
            std::thread::sleep(PAUSE);
        }
    }

    fn next_edit(&mut self) -> String {
        self.edits += 1;
        // In a period that outlasts the keys, one row takes all further edits.
        let (key, note) = (self.untouched.pop().unwrap_or(0), format!("edit {}", self.edits));
        let choice = self.rng.random_range(0..4);
        if let Some(row) = self.rows.get_mut(&key).filter(|_| choice < 2) {
            let set = format!("{}_note = '{note}', updated_at = CURRENT_TIMESTAMP", self.name);
            row.note = Some(note);
            return format!("UPDATE client SET {set} WHERE id = {key}");
        }
        let (earlier, delete) = (self.rows.remove(&key), format!("DELETE FROM client WHERE id = {key}"));
        self.absent.extend(earlier.as_ref().map(|row| row.party));
        if choice == 2 || self.absent.is_empty() {
            return delete;
        }
        // A key that goes to another party splits one golden record, and may join another.
        let party = self.absent.swap_remove(self.rng.random_range(0..self.absent.len()));
        let insert = self.insert(key, party, &note);
        self.rows.insert(key, Row { party, note: Some(note) });
        format!("BEGIN; {delete}; {insert}; COMMIT")
    }

    fn insert(&self, key: usize, party: usize, note: &str) -> String {
        let (dialect, id) = (self.db.dialect, [Some(key.to_string())]);
        let (person, address) = self.people[party].0.split_at(5);
        let columns = format!("id, {}_note, name, birth_number, birth_date, phone, email", self.name);
        let client = |rest: &str, values: &[Option<String>]| {
            let row = [&id[..], &[Some(note.into())], person, values].concat();
            dialect.insert(&format!("client ({columns}, {rest})"), &[row])
        };
        if self.name == "lender" {
            return client("street, city, postcode", address);
        }
        let address = dialect.insert("address", &[[&id[..], address].concat()]);
        format!("DELETE FROM address WHERE id = {key}; {address}; {}", client("address_id", &id))
    }
}

//! The before-and-after summary. Every figure in it is read back from the databases.

use std::hash::Hash;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use itertools::Itertools;

use crate::Databases;
use crate::config::Places;
use crate::database::{Database, Row};
use crate::legacy::Truth;

/// How well clusters agree with the truth, counted over pairs of rows.
#[derive(Debug, PartialEq)]
pub struct Accuracy {
    pub true_pairs: u64,
    pub linked_pairs: u64,
    pub right_pairs: u64,
}

impl Accuracy {
    /// Takes each row's true person and its golden id.
    pub fn of(rows: &[(u32, i64)]) -> Self {
        Self {
            true_pairs: equal_pairs(rows.iter().map(|row| row.0)),
            linked_pairs: equal_pairs(rows.iter().map(|row| row.1)),
            right_pairs: equal_pairs(rows.iter()),
        }
    }

    pub fn f1(&self) -> f64 {
        match self.true_pairs + self.linked_pairs {
            0 => 1.0,
            pairs => 2.0 * self.right_pairs as f64 / pairs as f64,
        }
    }
}

fn equal_pairs<T: Hash + Eq>(values: impl Iterator<Item = T>) -> u64 {
    let mut seen = HashMap::default();
    values.map(|value| *seen.entry(value).and_modify(|earlier| *earlier += 1).or_insert(0)).sum()
}

/// A number with commas between its thousands.
pub(crate) fn count(number: impl ToString) -> String {
    number.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

pub(crate) fn before(places: &Places, truth: &Truth) {
    println!("\nBefore");
    println!(
        "  {:>9} clients of the bank    (client, address)  {}",
        count(truth.bank.len()),
        places.bank.label
    );
    println!(
        "  {:>9} clients of the lender  (client, city)     {}",
        count(truth.lender.len()),
        places.lender.label
    );
    println!("  Many are the same people, written differently, and no key links them.");
}

pub(crate) async fn after(databases: &mut Databases, truth: &Truth, took: Duration) -> Result<()> {
    let (bank, lender) = tokio::try_join!(
        golden_ids(&mut databases.bank, "SELECT final_id FROM client ORDER BY id"),
        golden_ids(&mut databases.lender, "SELECT newid FROM client ORDER BY clientid"),
    )?;
    let rows = truth.bank.len() + truth.lender.len();
    ensure!(bank.len() + lender.len() == rows, "the number of legacy rows has changed");
    let golden = databases.store.value("SELECT count(*) FROM client").await?.unwrap_or_default();
    let bank_keys: HashMap<i64, usize> = bank.iter().copied().zip(1..).collect();
    let shared = lender.iter().filter(|id| bank_keys.contains_key(id)).unique().count();

    println!("\nAfter {:.1} s", took.as_secs_f64());
    println!("  {:>9} golden records", count(golden));
    println!("  {:>9} of them are clients of both companies", count(shared));
    println!("  {:>9} legacy rows carry their golden id, in final_id or newid", count(rows));

    let people = truth.bank.iter().chain(&truth.lender).copied();
    let accuracy = Accuracy::of(&people.clone().zip(bank.iter().chain(&lender).copied()).collect_vec());
    println!("\nAgainst the generator's truth, which Onefold never sees");
    println!("  {:>9} people", count(people.unique().count()));
    println!("  {:>9} of {} duplicate pairs found", count(accuracy.right_pairs), count(accuracy.true_pairs));
    println!("  {:>9} pairs linked wrongly", count(accuracy.linked_pairs - accuracy.right_pairs));
    println!("  {:>9.3} pairwise F1", accuracy.f1());

    let pairs = lender.iter().zip(1..).filter_map(|(id, key)| Some((*id, *bank_keys.get(id)?, key)));
    // With a third row, the golden record could hold values that the example does not show.
    let has_two_rows = |id: &i64| bank.iter().chain(&lender).filter(|other| *other == id).count() == 2;
    example(databases, pairs.filter(|(id, ..)| has_two_rows(id)).take(20)).await
}

async fn golden_ids(database: &mut Database, sql: &str) -> Result<Vec<i64>> {
    let ids = database.rows(sql).await?.into_iter().flatten();
    ids.map(|id| Ok(id.context("a legacy row has no golden id: see `onefold status`")?.parse()?)).collect()
}

/// Prints one of these clients of both companies: the one whose name is written most differently.
async fn example(databases: &mut Databases, pairs: impl Iterator<Item = (i64, usize, usize)>) -> Result<()> {
    let mut candidates = vec![];
    for (id, bank_key, lender_key) in pairs {
        let bank = format!(
            "SELECT c.name, birth_number, birth_date, phone, NULL, a.address, a.city, a.zip, final_id
             FROM client c JOIN address a ON a.id = c.address_id WHERE c.id = {bank_key}"
        );
        let lender = format!(
            "SELECT c.name, birthnumber, born, mobile, email, address, t.name, zip, newid
             FROM client c JOIN city t ON t.cityid = c.cityid WHERE clientid = {lender_key}"
        );
        let golden = format!("SELECT {} FROM client WHERE id = {id}", FIELDS.join(", "));
        candidates.push([
            (format!("bank, row {bank_key}"), databases.bank.rows(&bank).await?.concat()),
            (format!("lender, row {lender_key}"), databases.lender.rows(&lender).await?.concat()),
            ("golden record".to_owned(), databases.store.rows(&golden).await?.concat()),
        ]);
    }
    let differences = |a: &Row, b: &Row| a.iter().zip(b).filter(|(a, b)| a != b).count();
    let most_unlike = |[(_, a), (_, b), _]: &[(String, Row); 3]| (a.first() != b.first(), differences(a, b));
    if let Some(columns) = candidates.into_iter().max_by_key(most_unlike) {
        println!("\nOne client");
        print_columns(columns);
    }
    Ok(())
}

const FIELDS: [&str; 9] =
    ["name", "birth_number", "birth_date", "phone", "email", "street", "city", "postcode", "id"];

fn print_columns(columns: [(String, Row); 3]) {
    let mut lines = [""].iter().chain(&FIELDS).map(|field| format!("  {field:<14}")).collect_vec();
    for (heading, row) in columns {
        let cells = [heading].into_iter().chain(row.into_iter().map(Option::unwrap_or_default)).collect_vec();
        let width = cells.iter().map(|cell| cell.chars().count() + 3).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            line.push_str(&format!("{cell:<width$}"));
        }
    }
    for line in lines {
        println!("{}", line.trim_end());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accuracy_counts_missed_and_wrong_pairs() {
        let accuracy = Accuracy::of(&[(1, 10), (1, 10), (1, 11), (2, 11), (3, 12)]);
        assert_eq!(accuracy, Accuracy { true_pairs: 3, linked_pairs: 2, right_pairs: 1 });
        assert_eq!(accuracy.f1(), 0.4);
    }

    #[test]
    fn thousands_are_separated() {
        assert_eq!([7, 999, 1000, 1_234_567].map(count), ["7", "999", "1,000", "1,234,567"]);
    }
}

//! The sample applications, which write plain SQL, and a commentary on what Onefold made of it.

use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use tokio::time::sleep;

use crate::Databases;
use crate::database::Database;
use crate::generate::{CITIES, Company, Entry, Generator};
use crate::legacy::{self, Truth};
use crate::services::Waiter;

/// Time for the reader between two writes.
const PAUSE: Duration = Duration::from_millis(1500);
/// On a large table the next sweep may be far off. After this long, `onefold wait` asks for one.
const PATIENCE: Duration = Duration::from_secs(15);

struct Story<'a> {
    databases: Databases,
    generator: Generator,
    waiter: &'a Waiter,
    bank_key: usize,
    lender_key: usize,
}

pub async fn keep_writing(
    databases: Databases,
    generator: Generator,
    truth: &Truth,
    waiter: &Waiter,
) -> Result<()> {
    println!("\nThe applications now keep writing, and know nothing of Onefold. Ctrl-C stops the demo.");
    let mut story =
        Story { databases, generator, waiter, bank_key: truth.bank.len(), lender_key: truth.lender.len() };
    loop {
        story.bank_key += 1;
        story.lender_key += 1;
        let [at_bank, at_lender] = story.generator.newcomer();
        let id = story.open_account(&at_bank).await?;
        story.apply_for_mortgage(&at_lender, &id).await?;
        story.move_house(&at_bank, &id).await?;
        story.overwrite_with_a_stranger(&id).await?;
        story.close_account(&at_bank, &id).await?;
    }
}

impl Story<'_> {
    async fn open_account(&mut self, entry: &Entry) -> Result<String> {
        let dialect = self.databases.bank.dialect();
        let statements = [
            dialect.insert(legacy::ADDRESS, &[legacy::address_row(self.bank_key, entry)]),
            dialect.insert(legacy::BANK_CLIENT, &[legacy::bank_row(self.bank_key, entry)]),
        ];
        self.write(Company::Bank, &format!("{} opens an account.", entry.name), &statements).await?;
        let sql = format!("SELECT final_id FROM client WHERE id = {}", self.bank_key);
        let id = follow(self.waiter, &mut self.databases.bank, &sql, None).await?.unwrap_or_default();
        println!("the bank's row has golden id {id}.");
        Ok(id)
    }

    async fn apply_for_mortgage(&mut self, entry: &Entry, bank_id: &str) -> Result<()> {
        let row = legacy::lender_row(self.lender_key, entry);
        let insert = self.databases.lender.dialect().insert(legacy::LENDER_CLIENT, &[row]);
        let event = format!("The same person applies for a mortgage, typed in as \"{}\".", entry.name);
        self.write(Company::Lender, &event, &[insert]).await?;
        self.follow_lender_id(None, bank_id).await
    }

    async fn move_house(&mut self, entry: &Entry, id: &str) -> Result<()> {
        let [elsewhere, _] = self.generator.newcomer();
        let sql = format!("SELECT street || ', ' || city FROM client WHERE id = {id}");
        let before = self.databases.store.value(&sql).await?;
        let values = [&elsewhere.street, CITIES[elsewhere.city].name, &elsewhere.postcode];
        let set = assignments(&self.databases.bank, ["address", "city", "zip"], values.map(Some));
        let update = format!("UPDATE address SET {set} WHERE id = {}", self.bank_key);
        self.write(Company::Bank, &format!("{} moves, and tells only the bank.", entry.name), &[update])
            .await?;
        let address = follow(self.waiter, &mut self.databases.store, &sql, before).await?;
        println!("golden record {id} has the address {}.", address.unwrap_or_default());
        Ok(())
    }

    async fn overwrite_with_a_stranger(&mut self, bank_id: &str) -> Result<()> {
        let [_, stranger] = self.generator.newcomer();
        let before = self.databases.lender.value(&self.lender_id_query()).await?;
        let row = legacy::lender_row(self.lender_key, &stranger);
        let columns = ["name", "birthnumber", "born", "mobile", "email", "address", "zip", "cityid"];
        let set = assignments(&self.databases.lender, columns, row[1..].iter().map(Option::as_deref));
        let update = format!(
            "UPDATE client SET {set}, updated_at = CURRENT_TIMESTAMP WHERE clientid = {}",
            self.lender_key
        );
        let event = format!("A clerk reuses the mortgage row for someone else, {}.", stranger.name);
        self.write(Company::Lender, &event, &[update]).await?;
        self.follow_lender_id(before, bank_id).await
    }

    async fn close_account(&mut self, entry: &Entry, id: &str) -> Result<()> {
        let delete = format!("DELETE FROM client WHERE id = {}", self.bank_key);
        self.write(Company::Bank, &format!("{} closes the account.", entry.name), &[delete]).await?;
        let sql = format!("SELECT id FROM client WHERE id = {id}");
        match follow(self.waiter, &mut self.databases.store, &sql, Some(id.into())).await? {
            None => println!("golden record {id} is retired. Its past is in client_history."),
            Some(_) => println!("golden record {id} stays, since another row belongs to it."),
        }
        Ok(())
    }

    fn lender_id_query(&self) -> String {
        format!("SELECT newid FROM client WHERE clientid = {}", self.lender_key)
    }

    async fn follow_lender_id(&mut self, before: Option<String>, bank_id: &str) -> Result<()> {
        let sql = self.lender_id_query();
        let id = follow(self.waiter, &mut self.databases.lender, &sql, before).await?.unwrap_or_default();
        if id == bank_id {
            println!("the lender's row has golden id {id}, the same as the bank's.");
        } else {
            println!("the lender's row has golden id {id}, and the bank's keeps {bank_id}.");
        }
        Ok(())
    }

    async fn write(&mut self, company: Company, event: &str, statements: &[String]) -> Result<()> {
        sleep(PAUSE).await;
        let (prompt, database) = match company {
            Company::Bank => ("bank", &mut self.databases.bank),
            Company::Lender => ("lender", &mut self.databases.lender),
        };
        println!("\n{event}");
        for statement in statements {
            println!("  {prompt}> {statement}");
            database.execute(statement).await?;
        }
        Ok(())
    }
}

fn assignments<'a>(
    database: &Database,
    columns: impl IntoIterator<Item = &'a str>,
    values: impl IntoIterator<Item = Option<&'a str>>,
) -> String {
    let literals = values.into_iter().map(|value| database.dialect().literal(value));
    columns.into_iter().zip(literals).map(|(column, value)| format!("{column} = {value}")).join(", ")
}

/// Waits for a query's value to change, starts the line that reports it, and returns the value.
async fn follow(
    waiter: &Waiter,
    database: &mut Database,
    sql: &str,
    before: Option<String>,
) -> Result<Option<String>> {
    let started = Instant::now();
    let mut value = database.value(sql).await?;
    while value == before && started.elapsed() < PATIENCE {
        sleep(Duration::from_millis(5)).await;
        value = database.value(sql).await?;
    }
    if value == before {
        waiter.wait().await?;
        value = database.value(sql).await?;
    }
    print!("  {} ms later, ", crate::summary::count(started.elapsed().as_millis()));
    Ok(value)
}

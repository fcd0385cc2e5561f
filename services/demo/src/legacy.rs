//! The bank's and the lender's tables, and their first rows.

use anyhow::Result;
use itertools::Itertools;

use crate::Databases;
use crate::database::{Database, Dialect, Row};
use crate::generate::{CITIES, Company, Entry, Generator};

/// Rows in one INSERT, which stays far below any server's packet limit.
const CHUNK: usize = 4000;

/// Which person each row really is. The row with key `k` is at `k - 1`.
#[derive(Default)]
pub struct Truth {
    pub bank: Vec<u32>,
    pub lender: Vec<u32>,
}

pub const ADDRESS: &str = "address (id, address, city, zip)";
pub const BANK_CLIENT: &str = "client (id, name, birth_number, birth_date, phone, address_id)";
pub const LENDER_CLIENT: &str =
    "client (clientid, name, birthnumber, born, mobile, email, address, zip, cityid)";

pub fn address_row(key: usize, entry: &Entry) -> Row {
    vec![text(key), text(&entry.street), text(CITIES[entry.city].name), text(&entry.postcode)]
}

pub fn bank_row(key: usize, entry: &Entry) -> Row {
    let Entry { name, birth_number, birth_date, phone, .. } = entry.clone();
    vec![text(key), Some(name), birth_number, birth_date, phone, text(key)]
}

pub fn lender_row(key: usize, entry: &Entry) -> Row {
    let Entry { name, birth_number, birth_date, phone, email, street, postcode, city, .. } = entry.clone();
    vec![
        text(key),
        Some(name),
        birth_number,
        birth_date,
        phone,
        email,
        Some(street),
        Some(postcode),
        text(city + 1),
    ]
}

fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

/// Makes the tables, and fills them with `rows` clients in all.
pub async fn fill(databases: &mut Databases, generator: &mut Generator, rows: usize) -> Result<Truth> {
    let Databases { bank, lender, .. } = databases;
    create_tables(bank, lender).await?;
    let mut truth = Truth::default();
    for start in (0..rows).step_by(CHUNK) {
        let (mut addresses, mut bank_rows, mut lender_rows) = (vec![], vec![], vec![]);
        for entry in generator.by_ref().take(CHUNK.min(rows - start)) {
            match entry.company {
                Company::Bank => {
                    truth.bank.push(entry.person);
                    addresses.push(address_row(truth.bank.len(), &entry));
                    bank_rows.push(bank_row(truth.bank.len(), &entry));
                }
                Company::Lender => {
                    truth.lender.push(entry.person);
                    lender_rows.push(lender_row(truth.lender.len(), &entry));
                }
            }
        }
        let fill_bank = async {
            load(bank, ADDRESS, addresses, false).await?;
            load(bank, BANK_CLIENT, bank_rows, true).await
        };
        tokio::try_join!(fill_bank, load(lender, LENDER_CLIENT, lender_rows, true))?;
    }
    let index = "CREATE INDEX client_updated_at ON client (updated_at)";
    tokio::try_join!(bank.execute(index), lender.execute(index))?;
    Ok(truth)
}

/// Inserts rows. Dated ones were last edited some years ago, as most rows of a real table were.
async fn load(database: &mut Database, target: &str, mut rows: Vec<Row>, dated: bool) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut target = target.to_owned();
    if dated {
        target = target.replace(')', ", updated_at)");
        for (n, row) in rows.iter_mut().enumerate() {
            row.push(Some(format!("{}-{:02}-{:02} 09:30:00", 2012 + n % 13, 1 + n % 12, 1 + n % 28)));
        }
    }
    database.execute(&database.dialect().insert(&target, &rows)).await
}

async fn create_tables(bank: &mut Database, lender: &mut Database) -> Result<()> {
    create(bank, "address", "id INTEGER PRIMARY KEY, address VARCHAR(100), city VARCHAR(60), zip VARCHAR(6)")
        .await?;
    let columns =
        "id INTEGER PRIMARY KEY, name VARCHAR(100) NOT NULL, birth_number VARCHAR(11), birth_date DATE,
        phone VARCHAR(20), address_id INTEGER, final_id BIGINT, updated_at STAMP";
    create(bank, "client", columns).await?;
    bank.execute("CREATE INDEX client_address_id ON client (address_id)").await?;

    create(lender, "city", "cityid INTEGER PRIMARY KEY, name VARCHAR(60) NOT NULL").await?;
    let columns = "clientid INTEGER PRIMARY KEY, name VARCHAR(100) NOT NULL, birthnumber VARCHAR(11),
        born VARCHAR(12), mobile VARCHAR(20), email VARCHAR(100), address VARCHAR(100), zip VARCHAR(6),
        cityid INTEGER, newid BIGINT, updated_at STAMP";
    create(lender, "client", columns).await?;
    let cities = CITIES.iter().zip(1..).map(|(city, key)| vec![text(key), text(city.name)]).collect_vec();
    load(lender, "city (cityid, name)", cities, false).await
}

async fn create(database: &mut Database, table: &str, columns: &str) -> Result<()> {
    let (stamp, options) = match database.dialect() {
        Dialect::MySql => ("DATETIME ON UPDATE CURRENT_TIMESTAMP", "CHARACTER SET utf8mb4"),
        Dialect::Postgres => ("TIMESTAMPTZ", ""),
        Dialect::Sqlite => ("TEXT", ""),
    };
    let columns = columns.replace("STAMP", &format!("{stamp} DEFAULT CURRENT_TIMESTAMP"));
    database.execute(&format!("CREATE TABLE {table} ({columns}) {options}")).await
}

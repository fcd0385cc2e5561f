//! `onefold init` and `onefold doctor`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::tempdir;

use crate::harness::{Db, Dialect, Process, Scratch, admin_url, unique_name};

/// Runs the guide's own shell blocks, up to the part that needs the reader's servers.
#[test]
fn the_guide_leads_from_init_to_golden_records() {
    let guide = include_str!("../docs/getting-started.md").split("## Your own databases").next().unwrap();
    let script: String = guide.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let dir = tempdir().unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_onefold")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());

    let shell =
        Command::new("bash").args(["-ec", &script]).env("PATH", path).current_dir(&dir).output().unwrap();

    assert!(shell.status.success(), "{}", String::from_utf8_lossy(&shell.stderr));
    let open = |file: &str| Db::new(&format!("sqlite:{}", dir.path().join(file).display()));
    let (store, bank, lender) = (open("first/onefold.db"), open("first/bank.db"), open("first/mortgage.db"));
    assert_eq!(store.count("client_links"), bank.count("client") + lender.count("client"));
    assert_eq!(bank.count("client WHERE final_id IS NULL") + lender.count("client WHERE newid IS NULL"), 0);
    // The demo's own config was written with knowledge of the data, and finds the same parties.
    assert!(store.count("client").abs_diff(open("onefold-demo/onefold.db").count("client")) <= 5);
}

const RENTALS: &str = "
    CREATE TABLE country (country_id INT PRIMARY KEY, code VARCHAR(2), name VARCHAR(40));
    CREATE TABLE towns (id INT PRIMARY KEY, name VARCHAR(40), country_id INT,
        FOREIGN KEY (country_id) REFERENCES country (country_id));
    CREATE TABLE address (address_id INT PRIMARY KEY, address VARCHAR(50), postal_code VARCHAR(9), place INT,
        FOREIGN KEY (place) REFERENCES towns (id));
    CREATE TABLE store (store_id INT PRIMARY KEY, phone VARCHAR(20), address_id INT);
    CREATE TABLE staff (staff_id INT PRIMARY KEY, first_name VARCHAR(40), last_name VARCHAR(40), email VARCHAR(50),
        phone VARCHAR(20), birth_date DATE, address_id INT);
    CREATE TABLE customers (no INT PRIMARY KEY, store_id INT, first_name VARCHAR(40), last_name VARCHAR(40),
        email VARCHAR(50), address_id INT, golden_id BIGINT, created_at DATE, last_update TIMESTAMP NULL);
    CREATE TABLE customer_phones (id INT PRIMARY KEY, customer_id INT, number VARCHAR(20), valid_from DATE);
    CREATE TABLE customer_details (id INT PRIMARY KEY, customer_id INT, kind VARCHAR(9), content VARCHAR(9));
    INSERT INTO country VALUES (1, 'GB', 'United Kingdom');
    INSERT INTO towns VALUES (1, 'Leeds', 1), (2, 'York', 1);
    INSERT INTO address VALUES (1, '4 Old Mill Lane', 'LS1 4AP', 1), (2, '9 New Quay', 'YO1 7HH', 2);
    INSERT INTO store VALUES (1, '0113 496 0000', 1);
    INSERT INTO staff VALUES (1, 'Mike', 'Hillyard', 'mike@example.org', '0113 496 0001', '1970-01-02', 1);
    INSERT INTO customers VALUES (1, 1, 'Mary', 'Tolvane', 'mary@example.org', 1, NULL, '2020-01-02', NULL),
        (2, 1, 'Peter', 'Korl', 'peter@example.org', 2, NULL, '2020-01-02', NULL);
    INSERT INTO customer_phones VALUES (1, 1, '0113 496 0123', '2020-01-02'), (2, 2, '01904 496 124', NULL),
        (3, 1, '0113 496 0999', '1999-01-02')";

const CLUB: &str = r#"
    CREATE TABLE "tblMembers" ("MemberNo" TEXT PRIMARY KEY, "FullName" TEXT, f7 TEXT, "Post Code" TEXT, master_id INT);
    INSERT INTO "tblMembers" VALUES ('A1', 'Mrs Mary Tolvane', 'mary@example.org', 'LS1 4AP', 77),
        ('A2', 'Anton Reeve', 'anton@example.org', 'M1 1AE', NULL)"#;

#[test]
fn init_finds_its_way_through_strange_schemas() {
    for server in ["mariadb", "postgres", "sqlite"] {
        let dir = tempdir().unwrap();
        let sqlite = |file: &str| format!("sqlite:{}", dir.path().join(file).display());
        let scratch = (server != "sqlite").then(|| Scratch::new(&admin_url(server)));
        let rentals = Db::new(&scratch.as_ref().map_or(sqlite("rentals.db"), |scratch| scratch.url.clone()));
        let club = Db::new(&sqlite("club.db"));
        rentals.run(RENTALS);
        club.run(CLUB);
        let onefold = |args: &[&str]| Process::spawn(dir.path(), args);

        onefold(&["init", &rentals.url, &club.url]).succeeds();

        let config = fs::read_to_string(dir.path().join("onefold.toml")).unwrap();
        assert!(onefold(&["init", &club.url]).fails().contains("left alone"));
        assert_eq!(fs::read_to_string(dir.path().join("onefold.toml")).unwrap(), config);
        assert!(server != "mariadb" || config.contains(r#"capture      = "log""#), "{config}");
        assert!(config.contains("clearly a field: customer_details."), "{config}");
        onefold(&["doctor"]).succeeds();
        onefold(&["run", "--once"]).succeeds();
        let store = Db::new(&sqlite("onefold.db"));
        let mary = store.rows("SELECT phone, city, country FROM customer WHERE name LIKE '%Mary Tolvane'");
        assert_eq!(mary, [["+441134960123", "Leeds", "GB"].map(|text| Some(text.to_owned()))], "{config}");
        assert_eq!((store.count("customer"), rentals.count("customers WHERE golden_id > 0")), (3, 2));
        assert_eq!(club.column("SELECT master_id FROM tblMembers"), ["77"]);
        onefold(&["detach", config.split("[sources.").nth(1).unwrap().split(']').next().unwrap()]).succeeds();
    }
}

fn findings(report: &Value, kind: &str) -> Vec<Value> {
    let checks = report["checks"].as_array().unwrap();
    checks.iter().flat_map(|check| check[kind].as_array().unwrap().clone()).collect()
}

#[test]
fn doctor_lists_every_fault_and_its_statements_mend_them() {
    for server in ["mariadb", "postgres"] {
        let (dir, user) = (tempdir().unwrap(), unique_name());
        let (source, store) = (Scratch::new(&admin_url(server)), Scratch::new(&admin_url("postgres")));
        let admin = Db::new(&source.url);
        admin.run(RENTALS);
        let password = if admin.dialect == Dialect::MySql { "IDENTIFIED BY" } else { "PASSWORD" };
        admin.run(&format!("CREATE USER {user} {password} 'hush-hush'"));
        admin.run(&format!("GRANT SELECT ON customers TO {user}; GRANT SELECT ON address TO {user}"));
        let url = format!(
            "{}://{user}:hush-hush@{}",
            &source.url[..source.url.find(':').unwrap()],
            source.url.split('@').nth(1).unwrap()
        );
        let doctor = |[zip, name, stamp, filter]: [&str; 4], is_sound: bool| {
            let config = format!(
                "store = '{}'\nbroker = '{}'\n\
                 entities.client.fields = {{ name = 'person_name', zip = 'postcode' }}\n\
                 [sources.shop]\nentity = 'client'\nurl = '{url}'\ntable = 'customers'\nkey = 'email'\n\
                 capture = 'audit'\naudit_column = '{stamp}'\nbackref = 'party_id'\nwhere = '{filter}'\n\
                 joins.address.on = {{ address_id = 'address_id' }}\n\
                 fields = {{ name = ['first_name', '{name}'], zip = 'address.{zip}' }}",
                store.url,
                admin_url("rabbitmq"),
            );
            fs::write(dir.path().join("onefold.toml"), config).unwrap();
            let run = Process::spawn(dir.path(), &["doctor", "--json"]);
            _ = if is_sound { run.succeeds() } else { run.fails() };
            assert!(!(run.output() + &run.log()).contains("hush-hush"));
            serde_json::from_str::<Value>(&run.output()).unwrap()
        };

        let report = doctor(["postal_cod", "lastname", "last_updated", "stor_id = 1"], false);

        let faults = findings(&report, "faults");
        for hint in
            ["`postal_code`?", "`last_name`?", "`last_update`?", "stor_id", "UNIQUE", "ADD ", "GRANT UPDATE"]
        {
            assert!(
                faults.iter().any(|fault| fault["message"].to_string().contains(hint)),
                "{hint}: {report:#}"
            );
        }
        let mend = |found: &[Value]| {
            found.iter().filter_map(|it| it["statement"].as_str()).for_each(|sql| admin.run(sql))
        };
        mend(&faults);
        let right = ["postal_code", "last_name", "last_update", "store_id = 1"];
        let warnings = findings(&doctor(right, true), "warnings");
        let said = Value::from(warnings.clone()).to_string();
        assert!(said.contains("CREATE INDEX") && said.contains("deleted row"), "{said}");
        assert_eq!(said.contains("GRANT PROCESS"), server == "mariadb");
        mend(&warnings);
        assert!(
            findings(&doctor(right, true), "warnings").iter().all(|warning| warning["statement"].is_null())
        );
        assert_eq!(Db::new(&store.url).count("pg_tables WHERE schemaname = 'public'"), 0);
        drop(source);
        Db::new(&admin_url(server)).run(&format!("DROP USER {user}"));
    }
}

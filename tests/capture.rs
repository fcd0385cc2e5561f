//! What every store and capture mode must get right.

use crate::harness::people::*;
use crate::harness::{Db, Dialect, Proxy, World};

run_on!(every_capture:
    a_changed_key_keeps_its_golden_id,
    a_truncate_and_reload_keeps_the_ids_of_those_who_return,
    a_cascaded_delete_retires_the_record,
    a_deleted_or_shared_address_row_reaches_its_clients,
    a_rolled_back_insert_never_appears,
    changes_made_while_stopped_arrive,
    keys_that_differ_in_case_or_padding_stay_one_record_each,
    keys_with_quotes_and_accents_are_written_back,
    composite_uuid_and_unsigned_keys_name_one_record_each,
);
run_on!([mariadb_log, mariadb_trigger, postgres_log, postgres_trigger, sqlserver_log, sqlserver_trigger]: a_late_commit_arrives_after_later_ones);
run_on!([mariadb_log, mariadb_audit, mariadb_sweep, postgres_audit, postgres_sweep, sqlserver_audit]: a_scan_that_fails_halfway_retires_nobody);

fn a_changed_key_keeps_its_golden_id(mut world: World) {
    world.bank.insert(41, &bohumil());
    world.load();
    let id = world.bank.id(41);

    world.bank.update(41, "id = 9041");

    let keys = || world.store.column(&format!("SELECT key FROM {}_links", world.entity));
    world.until("only the new key is linked", || keys() == ["9041"]);
    world.settle();
    assert_eq!(world.bank.id(9041), id);
}

fn a_truncate_and_reload_keeps_the_ids_of_those_who_return(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), cecilie()]);
    world.load();
    let ids = [1, 2, 3].map(|key| world.bank.id(key));

    world.bank.db.run(if world.bank.db.dialect == Dialect::Sqlite {
        "DELETE FROM client"
    } else {
        "TRUNCATE client"
    });
    world.bank.insert_all(2, &[cecilie(), bohumil()]);
    world.await_retired(ids[0]);
    world.bank.insert(1, &ivo());

    world.settle();
    assert_eq!([world.bank.id(3), world.bank.id(2)], ids[1..]);
    assert!(!ids.contains(&world.bank.id(1)), "a stranger under a reused key gets a new id");
}

fn a_cascaded_delete_retires_the_record(mut world: World) {
    let db = &world.bank.db;
    db.run("CREATE TABLE account (id INTEGER PRIMARY KEY); INSERT INTO account VALUES (1)");
    // MySQL 8 ignores a reference in a column's definition.
    let key = if db.dialect == Dialect::MySql { ", ADD FOREIGN KEY (account_id)" } else { "" };
    db.run(&format!(
        "ALTER TABLE client ADD COLUMN account_id INTEGER{key} REFERENCES account (id) ON DELETE CASCADE"
    ));
    world.bank.insert_all(1, &[tereza(), olga()]);
    world.bank.update(1, "account_id = 1");
    world.load();
    let id = world.bank.id(1);

    world.bank.db.run("DELETE FROM account");

    assert_eq!(world.bank.db.count("client"), 1);
    world.await_retired(id);
    world.settle();
}

fn a_deleted_or_shared_address_row_reaches_its_clients(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), cecilie()]);
    world.load();
    let ids = [1, 2, 3].map(|key| world.bank.id(key));

    world.bank.update(2, "address_id = 1");
    world.await_golden(ids[1], "city", "Brno");
    world.bank.move_address_row(1, &ivo());
    world.bank.db.run("DELETE FROM address WHERE id = 3");

    world.await_golden(ids[0], "city", "Zlín");
    world.await_golden(ids[1], "city", "Zlín");
    world.until("the deleted address is gone", || world.golden(ids[2], "city").is_none());
    world.settle();
}

fn a_rolled_back_insert_never_appears(mut world: World) {
    world.load();
    let application = Db::new(&world.bank.db.url);
    application.run(&format!("BEGIN; {}", world.bank.insert_sql([(1, &ivo())])));
    world.wait();
    application.run("ROLLBACK");

    world.bank.insert(2, &olga());

    world.settle();
    assert_eq!(world.count("_history"), 1);
}

fn changes_made_while_stopped_arrive(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), tereza()]);
    world.load();
    let ids = [1, 2, 3].map(|key| world.bank.id(key));
    world.stop();

    world.bank.delete(1);
    world.bank.set(2, "phone", &phone(1));
    world.bank.insert(4, &cecilie());
    world.start();

    world.await_retired(ids[0]);
    world.await_golden(ids[1], "phone", &phone(1));
    assert!(!ids.contains(&world.await_id(&world.bank, 4)));
    world.settle();
    assert_eq!([world.bank.id(2), world.bank.id(3)], ids[1..]);
}

fn keys_that_differ_in_case_or_padding_stay_one_record_each(mut world: World) {
    let key = match world.bank.db.dialect {
        Dialect::MySql => "CHAR(8) COLLATE utf8mb4_general_ci",
        Dialect::Postgres | Dialect::SqlServer => "CHAR(8)",
        Dialect::Sqlite => "CHAR(8) COLLATE NOCASE",
    };
    world.bank.recreate(key, world.bank.stamp_type());
    for (key, person) in [("ab1", olga()), ("AB2", bohumil()), ("ab-3", cecilie())] {
        world.bank.insert(key, &person);
    }
    if world.bank.capture == "audit" {
        // Only a sweep sees the old key go, and by default sweeps grow rarer as a table grows.
        world.bank.settings += "sweep_every = '2s'\n";
    }
    // Enough to need several pages, in an order on which the database and a byte comparison disagree.
    let many = crowd(1500).0;
    let keys = (0..).map(|n| format!("{}{n}", ["k", "K-", "_k", "Z"][n % 4]));
    world.bank.db.run(&world.bank.insert_sql(keys.zip(&many)));
    world.load();
    world.check();
    let id = world.bank.id("ab1");

    world.bank.update("ab1", "id = 'AB1'");

    let linked = |key| world.count(&format!("_links WHERE trim(key) = '{key}'"));
    world.until("only the new spelling is linked", || (linked("ab1"), linked("AB1")) == (0, 1));
    world.settle();
    assert_eq!(world.bank.id("AB1"), id);
}

fn keys_with_quotes_and_accents_are_written_back(mut world: World) {
    let key = match world.bank.db.dialect {
        Dialect::MySql => "VARCHAR(40) CHARACTER SET latin2",
        Dialect::SqlServer => "VARCHAR(40) COLLATE SQL_Latin1_General_CP1250_CI_AS",
        _ => "VARCHAR(40)",
    };
    world.bank.recreate(key, world.bank.stamp_type());
    world.bank.never_sweep();
    let keys = ["O'Neil", "a\\b\"c", "žluť|1", "50%, {x}", "NULL", ""];
    let people = crowd(keys.len()).0;
    world.bank.db.run(&world.bank.insert_sql(keys.iter().zip(&people)));
    world.load();

    world.bank.db.run(&format!("UPDATE client SET phone = '{}', updated_at = CURRENT_TIMESTAMP", phone(1)));

    world.until("each row's change arrives", || {
        world.count(&format!(" WHERE phone = '{}'", phone(1))) == keys.len()
    });
    world.settle();
}

fn a_scan_that_fails_halfway_retires_nobody(mut world: World) {
    let mut proxy = Proxy::intercept(&mut world.bank.url);
    world.bank.insert_all(1, &crowd(2000).0);
    world.load();

    proxy.hang_up_after(60_000);
    world.onefold(&["resync", "bank"]).succeeds();
    world.until("two scans have been cut short", || proxy.hang_ups() >= 2);
    proxy.restore();

    world.settle();
    assert_eq!(world.count("_history WHERE valid_to IS NOT NULL"), 0);
}

fn composite_uuid_and_unsigned_keys_name_one_record_each(mut world: World) {
    let db = &world.bank.db;
    let (uuid, serial) = match db.dialect {
        Dialect::MySql if db.is_mariadb() => ("UUID", "BIGINT UNSIGNED"),
        Dialect::MySql => ("CHAR(36)", "BIGINT UNSIGNED"),
        Dialect::Postgres => ("UUID", "NUMERIC(20)"),
        Dialect::Sqlite => ("TEXT", "TEXT"),
        Dialect::SqlServer => ("UNIQUEIDENTIFIER", "NUMERIC(20)"),
    };
    world.bank.recreate(uuid, world.bank.stamp_type());
    let text = if db.dialect == Dialect::SqlServer { "NVARCHAR" } else { "VARCHAR" };
    let branch = db.dialect.literal(Some("Žďár"));
    db.run(&format!(
        "ALTER TABLE client ADD COLUMN branch {text}(20) NOT NULL DEFAULT {branch};
         ALTER TABLE client ADD COLUMN number {serial} NOT NULL DEFAULT '18446744073709551615'"
    ));
    if db.dialect == Dialect::Postgres {
        db.run("ALTER TABLE client DROP CONSTRAINT client_pkey, ADD PRIMARY KEY (number, id, branch)");
    }
    world.bank.key = vec!["branch", "id", "number"];
    world.bank.never_sweep();
    // Versions 1, 4 and 7, which MariaDB stores in different orders. The log cuts off the last one's zeros.
    let keys = [
        "6ccd780c-baba-1026-9564-5b8c656024db",
        "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed",
        "018f4e9a-7c3b-7d21-a4f0-3c5e00000000",
    ];
    world.bank.db.run(&world.bank.insert_sql(keys.iter().zip(&[olga(), bohumil(), cecilie()])));
    world.load();
    world.wait();
    let (ids, sweeps) = (keys.map(|key| world.bank.id(key)), world.sweeps());

    for (n, key) in keys.iter().enumerate() {
        world.bank.set(key, "phone", &phone(n));
        world.await_golden(ids[n], "phone", &phone(n));
    }
    world.bank.set(keys[0], "branch", "Cheb");

    assert!(world.sweeps() == sweeps || world.bank.capture == "audit", "the keys could not be read");
    world.settle();
    assert_eq!(keys.map(|key| world.bank.id(key)), ids);
}

fn a_late_commit_arrives_after_later_ones(mut world: World) {
    world.bank.never_sweep();
    world.load();
    let slow = Db::new(&world.bank.db.url);
    slow.run(&format!("BEGIN; {}", world.bank.insert_sql([(1, &olga())])));

    for (key, person) in (2..).zip([bohumil(), cecilie(), tereza()]) {
        world.bank.insert(key, &person);
        world.await_id(&world.bank, key);
    }
    slow.run("COMMIT");

    world.await_id(&world.bank, 1);
    world.settle();
}

//! `log` capture from MariaDB, or MySQL in its place. Scheduled sweeps are put off, so the agent must notice by itself.

use std::thread;

use crate::harness::people::*;
use crate::harness::{Db, World};

run_on!([own_mariadb_log]:
    oversized_and_compressed_events_arrive,
    a_minimal_row_image_keeps_the_other_fields,
    a_change_logged_as_a_statement_arrives,
    the_last_value_wins_across_gtid_domains_and_a_restart,
    a_purged_log_is_reported_and_made_up_for,
    columns_moved_in_the_backlog_shift_no_value,
    a_truncate_is_noticed_in_the_log,
    only_committed_xa_transactions_appear,
    an_event_is_not_read_before_its_transaction_is_visible,
    a_sweep_does_not_pass_a_transaction_that_is_not_yet_visible,
    the_log_is_followed_through_a_rotation_and_a_server_crash,
);

/// Loads Olga and Bohumil under the keys 1 and 2, and returns their ids.
fn load(world: &mut World) -> [i64; 2] {
    world.bank.never_sweep();
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    // The second wait takes the agent past the echo of the write-back, which names the same keys.
    world.wait();
    [world.bank.id(1), world.bank.id(2)]
}

fn oversized_and_compressed_events_arrive(mut world: World) {
    world.carry("note", "TEXT");
    world.bank.db.run("SET GLOBAL max_allowed_packet = 65536");
    let [olga, bohumil] = load(&mut world);
    // The second event holds both notes, and so outgrows the server's packets.
    for note in ["a", "b"].map(|letter| letter.repeat(40_000)) {
        world.bank.set(1, "note", &note);
        world.await_golden(olga, "note", &note);
    }
    world.bank.db.run(match world.bank.db.is_mariadb() {
        true => "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10",
        false => "SET binlog_transaction_compression = ON",
    });

    let note = "poznámka".repeat(250);
    world.bank.set(1, "note", &note);
    world.await_golden(olga, "note", &note);
    world.bank.insert(3, &cecilie());
    world.await_id(&world.bank, 3);
    world.bank.delete(2);
    world.await_retired(bohumil);
    world.settle();
}

fn a_minimal_row_image_keeps_the_other_fields(mut world: World) {
    let [olga, bohumil] = load(&mut world);
    world.bank.db.run("SET binlog_row_image = MINIMAL");

    world.bank.set(1, "phone", &phone(1));
    world.await_golden(olga, "phone", &phone(1));
    assert_eq!(world.golden(olga, "name_family").unwrap(), "Vinařová");
    world.bank.move_address_row(1, &ivo());
    world.await_golden(olga, "city", "Zlín");
    world.bank.db.run("UPDATE client SET id = 20 WHERE id = 2");
    world.until("the new key is linked", || {
        world.count(&format!("_links WHERE key = '20' AND id = {bohumil}")) == 1
    });
    world.settle();
}

fn a_change_logged_as_a_statement_arrives(mut world: World) {
    let [olga, bohumil] = load(&mut world);
    let db = &world.bank.db;
    db.run("CREATE VIEW customers AS SELECT id, phone FROM client; SET binlog_format = STATEMENT");
    world.wait();

    world.bank.move_address_row(1, &ivo());
    world.await_golden(olga, "city", "Zlín");

    // This statement names neither the table nor, as its default, the database.
    let database = db.value("SELECT DATABASE()").unwrap();
    world.wait();
    db.run(&format!(
        "USE mysql; UPDATE {database}.customers SET phone = '{}' WHERE id = 2; USE {database}",
        phone(1)
    ));
    world.await_golden(bohumil, "phone", &phone(1));
    world.settle();
}

fn the_last_value_wins_across_gtid_domains_and_a_restart(mut world: World) {
    let [olga, bohumil] = load(&mut world);
    let (other, usual) = match world.bank.db.is_mariadb() {
        true => ("gtid_domain_id = 7", "gtid_domain_id = 0"),
        false => ("gtid_next = 'AUTOMATIC:other'", "gtid_next = 'AUTOMATIC'"),
    };
    world.bank.db.run(&format!("SET {other}"));
    world.bank.set(2, "phone", &phone(9));
    world.bank.db.run(&format!("SET {usual}; BEGIN"));
    (1..=3).for_each(|n| world.bank.set(1, "phone", &phone(n)));
    world.bank.db.run("COMMIT");
    world.await_golden(olga, "phone", &phone(3));

    world.stop();
    world.bank.set(1, "phone", &phone(4));
    world.start();

    world.await_golden(olga, "phone", &phone(4));
    assert_eq!(world.golden(bohumil, "phone"), Some(phone(9)));
    world.settle();
}

fn purge_logs(world: &World) {
    let db = &world.bank.db;
    db.run("FLUSH BINARY LOGS");
    world.until("the old logs are purged", || {
        db.run(&format!("PURGE BINARY LOGS TO '{}'", db.column("SHOW BINARY LOGS").last().unwrap()));
        db.rows("SHOW BINARY LOGS").len() == 1
    });
}

fn a_purged_log_is_reported_and_made_up_for(mut world: World) {
    let [olga, bohumil] = load(&mut world);
    world.stop();
    world.bank.delete(1);
    world.bank.set(2, "phone", &phone(1));
    world.bank.insert(3, &cecilie());
    purge_logs(&world);

    world.start();

    world.await_retired(olga);
    world.await_golden(bohumil, "phone", &phone(1));
    world.await_id(&world.bank, 3);
    assert!(
        world.service("run").complaints().iter().any(|line| line.contains("bank")),
        "the gap is not reported"
    );
    world.settle();
}

fn columns_moved_in_the_backlog_shift_no_value(mut world: World) {
    let [olga, _] = load(&mut world);
    world.stop();
    world.bank.insert(13, &cecilie());
    world.bank.db.run("ALTER TABLE client ADD COLUMN branch INTEGER DEFAULT 2 FIRST");
    world.bank.insert(14, &tereza());
    // The same count and types of columns, with the key in another place.
    world.bank.db.run("ALTER TABLE client MODIFY id INTEGER FIRST, MODIFY email VARCHAR(200) AFTER branch");
    world.bank.insert(15, &ivo());

    world.start();

    let family_names =
        [13, 14, 15].map(|key| world.golden(world.await_id(&world.bank, key), "name_family").unwrap());
    assert_eq!(family_names, ["Drozdová", "Rambousková", "Lanštják"]);

    world.bank.db.run("ALTER TABLE client MODIFY branch INTEGER FIRST");
    world.wait();
    world.bank.set(1, "phone", &phone(1));
    world.await_golden(olga, "phone", &phone(1));
    world.settle();
}

fn a_truncate_is_noticed_in_the_log(mut world: World) {
    let [olga, _] = load(&mut world);

    world.bank.db.run("TRUNCATE address");
    world.until("the address is gone", || world.golden(olga, "city").is_none());
    world.bank.db.run("/* nightly */ truncate TABLE `client`");

    world.await_retired(olga);
    world.settle();
}

fn only_committed_xa_transactions_appear(mut world: World) {
    load(&mut world);
    let application = Db::new(&world.bank.db.url);
    let prepare =
        |insert: String| application.run(&format!("XA START 'x'; {insert}; XA END 'x'; XA PREPARE 'x'"));
    prepare(world.bank.insert_sql([(3, &ivo())]));
    world.wait();
    application.run("XA ROLLBACK 'x'");
    prepare(world.bank.insert_sql([(4, &cecilie())]));
    world.wait();
    world.stop();
    world.load();
    assert_eq!(world.count("_history"), 2);

    application.run("XA COMMIT 'x'");

    world.await_id(&world.bank, 4);
    world.settle();
    assert_eq!(world.count("_history"), 3);
}

/// Runs a statement that is logged at once, and becomes visible only when `meanwhile` has returned.
/// Semi-synchronous replication with no replica holds it there.
fn logged_but_not_visible(world: &mut World, sql: String, meanwhile: impl FnOnce(&mut World)) {
    let admin = Db::new(&world.bank.db.url);
    let setting = if admin.is_mariadb() {
        "GLOBAL rpl_semi_sync_master"
    } else {
        admin.run("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'");
        "GLOBAL rpl_semi_sync_source"
    };
    admin.run(&format!(
        "SET {setting}_wait_point = AFTER_SYNC, {setting}_timeout = 600000, {setting}_enabled = ON"
    ));
    let url = admin.url.clone();
    let commit = thread::spawn(move || Db::new(&url).run(&sql));
    world.until("the commit is held", || {
        admin.count("information_schema.processlist WHERE state LIKE '%semi-sync%'") > 0
    });

    meanwhile(world);
    // Turns of the loop through the other source give the agent time to act on the event.
    for (key, person) in (1..).zip([cecilie(), tereza(), ivo()]) {
        world.lender.insert(key, &person);
        world.await_id(&world.lender, key);
    }

    assert!(!commit.is_finished(), "the commit was not held");
    admin.run(&format!("SET {setting}_enabled = OFF"));
    commit.join().unwrap();
}

fn an_event_is_not_read_before_its_transaction_is_visible(mut world: World) {
    let [olga, _] = load(&mut world);

    logged_but_not_visible(
        &mut world,
        format!("UPDATE client SET phone = '{}' WHERE id = 1", phone(1)),
        |_| {},
    );

    world.await_golden(olga, "phone", &phone(1));
    world.settle();
}

/// With its position purged, the agent starts by noting a new one and sweeping.
fn a_sweep_does_not_pass_a_transaction_that_is_not_yet_visible(mut world: World) {
    let [olga, _] = load(&mut world);
    world.stop();
    purge_logs(&world);

    let update = format!("UPDATE client SET phone = '{}' WHERE id = 1", phone(1));
    logged_but_not_visible(&mut world, update, World::start);

    world.await_golden(olga, "phone", &phone(1));
    world.settle();
}

fn the_log_is_followed_through_a_rotation_and_a_server_crash(mut world: World) {
    let [olga, bohumil] = load(&mut world);
    world.bank.db.run("FLUSH BINARY LOGS");
    world.bank.set(1, "phone", &phone(1));
    world.await_golden(olga, "phone", &phone(1));

    world.own_server().kill();
    world.own_server().start();
    world.bank.db.disconnect();
    world.bank.set(2, "phone", &phone(2));

    world.await_golden(bohumil, "phone", &phone(2));
    world.settle();
}

//! `audit` capture. Where sweeps are put off, only a poll can find the change.

use std::time::{Duration, Instant};

use crate::harness::people::*;
use crate::harness::{Db, Dialect, World};

run_on!([mariadb_audit, postgres_audit, sqlite_audit, sqlserver_audit]:
    a_second_update_within_the_same_second_wins,
    many_rows_with_one_stamp_all_arrive_despite_a_crash,
    a_stamp_in_the_future_does_not_drag_the_cursor,
    rows_with_missing_or_misleading_stamps_arrive,
    the_latest_change_is_judged_by_instants_not_by_clock_faces,
);
run_on!([mariadb_audit, postgres_audit]: a_poll_finds_a_transaction_that_commits_late);
run_on!([sqlite_audit, sqlserver_audit]: a_late_commit_that_no_poll_could_foresee_still_arrives);
run_on!([own_mariadb_audit, postgres_audit]: a_poll_reads_local_stamps_in_the_databases_zone);

/// Longer than a poll would look back.
const LONG_TRANSACTION: Duration = Duration::from_secs(12);

/// Keeps changing one row, and sees each change arrive, for as long as a long transaction takes.
fn keep_busy(world: &World, source: &crate::harness::Source) {
    source.insert(100, &bohumil());
    let (id, started) = (world.await_id(source, 100), Instant::now());
    for n in (0..).take_while(|_| started.elapsed() < LONG_TRANSACTION) {
        source.set(100, "phone", &phone(n));
        world.await_golden(id, "phone", &phone(n));
    }
}

fn a_poll_finds_a_transaction_that_commits_late(mut world: World) {
    world.bank.never_sweep();
    world.load();
    let slow = Db::new(&world.bank.db.url);
    slow.run(&format!("BEGIN; {}", world.bank.insert_sql([(1, &olga())])));

    keep_busy(&world, &world.bank);
    slow.run("COMMIT");

    world.await_id(&world.bank, 1);
    world.settle();
}

/// SQLite and Babelfish show no open transactions, and SQLite has one writer at a time.
fn a_late_commit_that_no_poll_could_foresee_still_arrives(mut world: World) {
    if world.bank.db.dialect == Dialect::SqlServer {
        // By default sweeps are spaced by their cost, and Babelfish takes seconds to connect.
        world.bank.settings += "sweep_every = '5s'\n";
    }
    world.load();
    let slow = Db::new(&world.bank.db.url);
    slow.run(&format!("BEGIN; {}", world.bank.insert_sql([(1, &olga())])));

    keep_busy(&world, &world.lender);
    slow.run("COMMIT");

    world.await_id(&world.bank, 1);
    world.settle();
}

/// The stamps are whole seconds, and each update follows at once on the poll that saw the last.
fn a_second_update_within_the_same_second_wins(mut world: World) {
    world.bank.never_sweep();
    world.bank.insert(1, &olga());
    world.load();
    for n in 0..8 {
        world.bank.set(1, "phone", &phone(n));
        world.await_golden(world.bank.id(1), "phone", &phone(n));
    }
    world.settle();
    assert_eq!(world.count("_history"), 9);
}

fn many_rows_with_one_stamp_all_arrive_despite_a_crash(mut world: World) {
    const ROWS: usize = 12_000;
    world.bank.never_sweep();
    world.carry("branch", "TEXT");
    // Blank clients, since the number of pages matters here and matching does not.
    world.bank.insert_all(1, &vec![Person(Default::default()); ROWS]);
    world.load();

    world.bank.db.run("UPDATE client SET branch = 'Jih', updated_at = CURRENT_TIMESTAMP");
    world.until("the first rows arrive", || world.count(" WHERE branch = 'Jih'") > 0);
    world.kill();
    world.start();

    world.until("all rows arrive", || world.count(" WHERE branch = 'Jih'") == ROWS);
    world.wait();
    assert_eq!(world.count(" WHERE version <> 2"), 0, "each row changed once");
}

fn a_stamp_in_the_future_does_not_drag_the_cursor(mut world: World) {
    world.bank.never_sweep();
    world.bank.insert(1, &olga());
    world.bank.stamp(1, "2099-01-01 00:00:00");
    world.load();

    let insert = world.bank.insert_sql([(2, &bohumil())]);
    world.bank.db.run(&format!(
        "BEGIN; {insert}; UPDATE client SET updated_at = '2099-06-01 00:00:00' WHERE id = 2; COMMIT"
    ));
    world.bank.insert(3, &cecilie());
    world.await_id(&world.bank, 3);
    world.bank.insert(4, &ivo());

    world.await_id(&world.bank, 4);
    world.settle();
}

fn rows_with_missing_or_misleading_stamps_arrive(mut world: World) {
    // In Warsaw, the clocks go back between the third and the fourth, and the fifth never happens.
    let stamps = [
        "NULL",
        "'1970-01-01 00:00:00'",
        "'2026-10-25 02:50:00'",
        "'2026-10-25 02:10:00'",
        "'2026-03-29 02:30:00'",
    ];
    world.bank.settings += "timezone = 'Europe/Warsaw'\n";
    world.bank.recreate("INTEGER", local_stamp_type(&world));
    let people = crowd(2 * stamps.len()).0;
    let insert_from = |world: &World, first: usize| {
        for (key, stamp) in (first..).zip(stamps) {
            let insert = world.bank.insert_sql([(key, &people[key])]);
            world.bank.db.run(&format!(
                "BEGIN; {insert}; UPDATE client SET updated_at = {stamp} WHERE id = {key}; COMMIT"
            ));
        }
    };
    insert_from(&world, 0);
    world.load();
    assert_eq!(world.bank.written(), stamps.len());

    insert_from(&world, stamps.len());

    world.until("every row has an id", || world.bank.written() == people.len());
    world.settle();
}

/// A type that holds no zone.
fn local_stamp_type(world: &World) -> &'static str {
    if world.bank.db.dialect == Dialect::Postgres { "TIMESTAMP" } else { "DATETIME" }
}

/// West of UTC, a stamp taken for UTC would look hours old.
fn a_poll_reads_local_stamps_in_the_databases_zone(mut world: World) {
    let db = &world.bank.db;
    db.run(&match db.dialect {
        Dialect::MySql => "SET GLOBAL time_zone = '-08:00'".into(),
        _ => format!(
            "ALTER DATABASE {} SET timezone = 'America/Los_Angeles'",
            db.value("SELECT current_database()").unwrap()
        ),
    });
    db.disconnect();
    world.bank.recreate("INTEGER", local_stamp_type(&world));
    world.bank.never_sweep();
    world.load();

    for (key, person) in (1..).zip([olga(), bohumil()]) {
        world.bank.insert(key, &person);
        world.await_id(&world.bank, key);
    }
    world.settle();
}

fn the_latest_change_is_judged_by_instants_not_by_clock_faces(mut world: World) {
    world.bank.settings += "timezone = 'Asia/Tokyo'\n";
    world.bank.recreate("INTEGER", local_stamp_type(&world));
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.lender.insert_all(1, &[olga().living_with(&ivo()), bohumil().living_with(&tereza())]);
    // 03:00 and 09:00 UTC, either side of the lender's.
    world.bank.stamp(1, "2024-06-01 12:00:00");
    world.bank.stamp(2, "2024-06-01 18:00:00");
    world.lender.db.run("UPDATE client SET updated_at = '2024-06-01 08:00:00'");

    world.load();

    assert_eq!([1, 2].map(|key| world.golden(world.bank.id(key), "city").unwrap()), ["Zlín", "Olomouc"]);
}

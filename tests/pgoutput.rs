//! `log` capture from PostgreSQL. Scheduled sweeps are put off, so the agent must notice by itself.

use std::thread;

use crate::harness::people::*;
use crate::harness::{Db, World};

run_on!([postgres_log]:
    large_values_and_keys_that_the_log_leaves_out_stay,
    a_table_with_no_replica_identity_is_refused_and_keeps_working,
    partitions_are_followed_as_they_come_and_go,
    a_lost_slot_or_publication_is_reported_and_made_up_for,
    a_joined_row_logged_by_its_own_key_reaches_its_owner_without_a_sweep,
    a_user_who_owns_nothing_follows_a_ready_publication,
);
run_on!([own_postgres_log]:
    the_slot_follows_the_store_and_is_dropped_past_the_cap,
    a_commit_is_not_read_before_it_is_visible,
);

const SLOT: &str = "pg_replication_slots WHERE database = current_database()";

/// Loads Olga and Bohumil under the keys 1 and 2, and returns their ids.
fn load(world: &mut World) -> [i64; 2] {
    world.bank.never_sweep();
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    world.wait();
    [world.bank.id(1), world.bank.id(2)]
}

fn large_values_and_keys_that_the_log_leaves_out_stay(mut world: World) {
    world.bank.recreate("TEXT", world.bank.stamp_type());
    world.carry("note", "TEXT");
    world.bank.never_sweep();
    world.bank.db.run(
        "ALTER TABLE client SET (toast_tuple_target = 128), ALTER id SET STORAGE EXTERNAL,
             ALTER note SET STORAGE EXTERNAL",
    );
    let (key, note) = ("k".repeat(900), "poznámka".repeat(2500));
    world
        .bank
        .db
        .run(&format!("INSERT INTO client (id, name, note) VALUES ('{key}', 'Olga Malá', '{note}')"));
    world.load();
    let id = world.bank.id(&key);

    for (n, identity) in [(1, "DEFAULT"), (2, "FULL")] {
        world.bank.db.run(&format!("ALTER TABLE client REPLICA IDENTITY {identity}"));
        world.wait();
        let sweeps = world.sweeps();
        world.bank.set(&key, "phone", &phone(n));
        world.await_golden(id, "phone", &phone(n));
        world.bank.db.run("UPDATE client SET golden_id = NULL");
        assert_eq!(world.await_id(&world.bank, &key), id);
        assert_eq!((world.golden(id, "note").as_ref(), world.sweeps()), (Some(&note), sweeps));
    }
    world.settle();
}

fn a_table_with_no_replica_identity_is_refused_and_keeps_working(mut world: World) {
    world.bank.insert(1, &olga());
    let drop_key = "ALTER TABLE address DROP CONSTRAINT address_pkey";
    world.bank.db.run(&format!("CREATE TABLE outside AS SELECT 1 AS n; {drop_key}"));
    let application = "UPDATE outside SET n = n + 1; UPDATE address SET city = 'Zlín'";

    let error = world.onefold(&["run"]).fails();
    assert!(error.contains(r#"ALTER TABLE "public"."address" REPLICA IDENTITY FULL"#), "{error}");
    world.bank.db.run(application);

    world.bank.db.run("ALTER TABLE address ADD PRIMARY KEY (id)");
    world.load();
    world.bank.db.run(application);
    world.bank.db.run(drop_key);
    world.until("the table is no longer published", || world.bank.db.try_run(application).is_ok());

    world.bank.db.run("ALTER TABLE address REPLICA IDENTITY FULL; UPDATE address SET city = 'Cheb'");
    world.await_golden(world.bank.id(1), "city", "Cheb");
    world.settle();
}

fn partitions_are_followed_as_they_come_and_go(mut world: World) {
    world.bank.db.run(
        "ALTER TABLE client RENAME TO low;
         CREATE TABLE client (LIKE low INCLUDING ALL) PARTITION BY RANGE (id);
         ALTER TABLE client ATTACH PARTITION low FOR VALUES FROM (0) TO (100)",
    );
    let [olga, bohumil] = load(&mut world);
    world.bank.db.run("CREATE TABLE high PARTITION OF client FOR VALUES FROM (100) TO (200)");
    world.wait();

    world.bank.db.run("INSERT INTO high (id, name) VALUES (100, 'Ivo Lanštják')");
    world.await_id(&world.bank, 100);
    world.bank.update(2, "id = 102");
    world.until("the row has moved", || {
        world.count(&format!("_links WHERE key = '102' AND id = {bohumil}")) == 1
    });
    world.bank.db.run("TRUNCATE low");
    world.await_retired(olga);
    world.bank.db.run("ALTER TABLE client DETACH PARTITION high");
    world.await_retired(bohumil);
    world.settle();
}

fn a_lost_slot_or_publication_is_reported_and_made_up_for(mut world: World) {
    let [_, bohumil] = load(&mut world);
    let slot = world.bank.db.value(&format!("SELECT slot_name FROM {SLOT}")).unwrap();
    let (drop, create) = (
        format!("SELECT pg_drop_replication_slot('{slot}')"),
        format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"),
    );
    let unpublish = "ALTER PUBLICATION onefold_bank DROP TABLE client";
    let republish = "ALTER PUBLICATION onefold_bank ADD TABLE client";
    for (n, (before, after)) in [(&*drop, &*create), (unpublish, republish)].into_iter().enumerate() {
        world.stop();
        world.until("the slot is free", || world.bank.db.count(&format!("{SLOT} AND active")) == 0);
        world.bank.db.run(before);
        world.bank.set(2, "phone", &phone(n));
        world.bank.db.run(after);
        world.start();

        world.await_golden(bohumil, "phone", &phone(n));
        assert!(world.service("run").complaints().iter().any(|line| line.contains("may have been missed")));
    }
    world.settle();
}

fn a_joined_row_logged_by_its_own_key_reaches_its_owner_without_a_sweep(mut world: World) {
    world.bank.db.run(
        "ALTER TABLE address DROP CONSTRAINT address_pkey, ADD COLUMN own_key SERIAL PRIMARY KEY;
         CREATE INDEX ON address (id)",
    );
    world.bank.insert(3, &cecilie());
    let [olga, bohumil] = load(&mut world);
    let sweeps = world.sweeps();
    let await_homeless =
        |world: &World, id| world.until("the address is gone", || world.golden(id, "city").is_none());

    world.bank.db.run("DELETE FROM address WHERE id = 3");
    await_homeless(&world, bohumil);
    world.bank.db.run("UPDATE address SET id = 3 WHERE id = 2");
    await_homeless(&world, olga);
    world.await_golden(bohumil, "city", "Brno");
    world.bank.db.run("DELETE FROM address WHERE id = 3");
    await_homeless(&world, bohumil);
    assert_eq!(world.sweeps(), sweeps);

    world.stop();
    world.bank.db.run("DELETE FROM address");
    world.start();
    await_homeless(&world, world.bank.id(3));
    world.settle();
}

fn a_user_who_owns_nothing_follows_a_ready_publication(mut world: World) {
    let user =
        world.bank.user("GRANT SELECT, UPDATE (golden_id) ON client TO {}; GRANT SELECT ON address TO {}");
    world.bank.url = user.url.clone();

    let error = world.onefold(&["run"]).fails();
    for remedy in error.split("un: ").skip(1) {
        world.bank.db.run(remedy.lines().next().unwrap());
    }

    let [olga, _] = load(&mut world);
    world.bank.set(1, "phone", &phone(1));
    world.await_golden(olga, "phone", &phone(1));
    world.settle();
}

fn the_slot_follows_the_store_and_is_dropped_past_the_cap(mut world: World) {
    world.bank.settings += "max_wal = '100MB'\n";
    let [olga, _] = load(&mut world);
    let (db, elsewhere) = (&world.bank.db, Db::new(&world.own_server().url));
    let now = || db.value("SELECT pg_current_wal_lsn()").unwrap();
    let has_passed = |lsn: &str| db.count(&format!("{SLOT} AND confirmed_flush_lsn >= '{lsn}'")) == 1;

    elsewhere.run("CREATE TABLE traffic AS SELECT generate_series(1, 10000)");
    let lsn = now();
    world.until("the idle slot follows", || has_passed(&lsn));

    world.store.run("BEGIN IMMEDIATE");
    world.bank.set(1, "phone", &phone(1));
    let (lsn, time) = (now(), db.value("SELECT now()").unwrap());
    world.until("the agent has reported twice since", || {
        db.count(&format!("pg_stat_replication WHERE reply_time > timestamptz '{time}' + interval '2s'")) == 1
    });
    assert!(!has_passed(&lsn), "the slot is ahead of the store");

    world.bank.db.run("DELETE FROM address");
    (0..8).for_each(|_| elsewhere.run("INSERT INTO traffic VALUES (0); SELECT pg_switch_wal()"));
    world.until("the slot is dropped", || world.service("run").log().contains("held more than `max_wal`"));
    world.bank.set(1, "phone", &phone(2));
    world.store.run("ROLLBACK");

    world.await_golden(olga, "phone", &phone(2));
    world.settle();
}

/// Runs a statement that is in the WAL at once, and becomes visible only when `meanwhile` has returned.
fn logged_but_not_visible(world: &mut World, sql: String, meanwhile: impl FnOnce(&mut World)) {
    let (admin, url) = (Db::new(&world.bank.db.url), world.bank.db.url.clone());
    let commit = thread::spawn(move || Db::new(&url).run(&format!("SET synchronous_commit = on; {sql}")));
    let held = "pg_stat_activity WHERE wait_event = 'SyncRep'";
    world.until("the commit is held", || admin.count(held) > 0);

    meanwhile(world);
    // Turns of the loop through the other source give the agent time to act on the event.
    for _ in 0..3 {
        let key = world.lender.db.count("client");
        world.lender.insert(key, &crowd(key + 1).0[key]);
        world.await_id(&world.lender, key);
    }

    assert!(!commit.is_finished(), "the commit was not held");
    admin.run(&format!("SELECT pg_cancel_backend(pid) FROM {held}"));
    commit.join().unwrap();
}

/// Synchronous replication with no replica holds the window open.
fn a_commit_is_not_read_before_it_is_visible(mut world: World) {
    let wait_for = |world: &World, standbys: &str| {
        let db = &world.bank.db;
        db.run("ALTER SYSTEM SET synchronous_commit = local");
        db.run(&format!("ALTER SYSTEM SET synchronous_standby_names = '{standbys}'"));
        db.run("SELECT pg_reload_conf()");
        world.until("it is set", || db.value("SHOW synchronous_standby_names").unwrap() == standbys);
    };
    world.bank.never_sweep();
    wait_for(&world, "*");
    assert!(world.onefold(&["run"]).fails().contains("synchronous_standby_names"));
    wait_for(&world, "absent");

    // The lender is loaded first, so that its turns do not wait for the bank's first load.
    world.bank.capture = "sweep";
    world.load();
    world.stop();
    world.bank.capture = "log";
    logged_but_not_visible(
        &mut world,
        "INSERT INTO client (id, name) VALUES (1, 'Olga Malá')".into(),
        World::start,
    );
    let id = world.await_id(&world.bank, 1);
    world.wait();
    world.wait();

    logged_but_not_visible(&mut world, format!("UPDATE client SET phone = '{}'", phone(1)), |_| {});
    world.await_golden(id, "phone", &phone(1));
    world.settle();
}

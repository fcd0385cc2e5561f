//! Retention, and a store that is restored from a backup.

use std::fs;

use crate::harness::people::*;
use crate::harness::{Proxy, World};
use crate::verify::verify;

run_on!([embedded, sqlite_audit]: old_history_and_parked_items_are_deleted);
run_on!([mariadb_log, postgres_trigger]: a_restored_store_gives_out_no_id_that_a_row_holds);
run_on!([embedded]: a_new_store_gives_out_no_id_that_a_row_holds);

fn old_history_and_parked_items_are_deleted(mut world: World) {
    let run = |world: &World, more: &str| {
        world.onefold_with(&(world.config() + more), &["run", "--once"]).succeeds()
    };
    world.lender.db.run("CREATE UNIQUE INDEX one_each ON client (golden_id)");
    world.lender.insert_all(1, &[olga(), olga(), bohumil()]);
    for n in 0..3 {
        world.lender.set(3, "phone", &phone(n));
        run(&world, "");
    }
    world.lender.db.run("DROP INDEX one_each");
    let past = format!("onefold_{}_past", world.entity);
    world.store.run(&format!("UPDATE {past} SET valid_to = '2020-01-01T00:00:00.000000Z' WHERE version = 1"));
    let counts = |world: &World| (world.count("_history"), world.store.count("onefold_parked"));
    run(&world, "");
    assert_eq!(counts(&world), (4, 1));

    run(&world, "[retention]\nhistory = '1y'\nparked = '30d'");
    assert_eq!(counts(&world), (3, 1));

    world
        .services
        .push(world.onefold_with(&(world.config() + "[retention]\nhistory = '1s'\nparked = '1s'"), &["run"]));
    world.lender.set(3, "phone", &phone(9));
    world.await_golden(world.lender.id(3), "phone", &phone(9));
    world.until("only the current versions are left", || counts(&world) == (2, 0));
}

fn a_restored_store_gives_out_no_id_that_a_row_holds(mut world: World) {
    let mut proxy = Proxy::intercept(&mut world.bank.url);
    world
        .bank
        .db
        .run("ALTER TABLE client DROP COLUMN golden_id; ALTER TABLE client ADD COLUMN golden_id VARCHAR(20)");
    let (people, backup) = (crowd(20).0, world.dir().join("backup.db"));
    let restore = |world: &mut World| {
        world.stop();
        world.store.disconnect();
        // The test's own connection may still be closing, and must not write to the new file.
        for suffix in ["", "-wal", "-shm"] {
            _ = fs::remove_file(world.dir().join(format!("onefold.db{suffix}")));
        }
        fs::copy(&backup, world.dir().join("onefold.db")).unwrap();
    };
    world.lender.insert(1, &olga());
    world.load();
    world.store.run(&format!("VACUUM INTO '{}'", backup.display()));
    world.bank.insert_all(1, &people[..12]);
    world.wait();
    let highest = |world: &World| (1..=12).map(|key| world.bank.id(key)).max().unwrap();
    let held = highest(&world);

    restore(&mut world);
    world.bank.db.run("UPDATE client SET golden_id = '2147483647' WHERE golden_id = '5'");
    world.lender.insert(2, &ivo());
    world.load();
    let ids = (1..=12).map(|key| world.bank.id(key)).chain([world.lender.id(2)]);
    assert!(ids.into_iter().all(|id| (held + 100_001..held + 100_020).contains(&id)));
    assert_eq!((world.lender.id(1), verify(&world)), (1, vec![]));

    restore(&mut world);
    world.lender.delete(2);
    world.lender.insert(3, &tereza());
    proxy.cut();
    world.start();
    assert!(world.await_id(&world.lender, 3) > 100_000, "the source that holds the ids is away");
    proxy.restore();
    world.settle();
}

fn a_new_store_gives_out_no_id_that_a_row_holds(world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.bank.db.run("UPDATE client SET golden_id = 3 - id");
    world.onefold(&["run", "--once"]).succeeds();
    assert_eq!(world.bank.id(1) + world.bank.id(2), 3 + 4);
}

run_on!([embedded]: an_edit_is_dated_by_when_it_was_made);

fn an_edit_is_dated_by_when_it_was_made(world: World) {
    let swept = world.config().replace("'audit'", "'sweep'").replace("audit_column", "# audit_column");
    let run = |config: &str| world.onefold_with(config, &["run", "--once"]).succeeds();
    let unwritten = swept.replace("backref", "# backref");
    world.bank.insert(1, &olga());
    world.lender.insert_all(1, &[olga(), bohumil()]);
    run(&unwritten);
    world.bank.set(1, "phone", &phone(1));
    run(&unwritten);

    world.lender.set(1, "phone", &phone(2));
    run(&swept);
    let id = world.bank.id(1);
    assert_eq!(world.golden(id, "phone").unwrap(), phone(2), "an edit while the config changed");

    world.bank.set(1, "phone", &phone(3));
    run(&swept);
    world.lender.delete(1);
    run(&swept);
    world.lender.insert(9, &olga().with("phone", &phone(2)));
    run(&swept);
    world.lender.set(9, "email", "olga@posta.cz");
    run(&swept);
    assert_eq!(world.golden(id, "phone").unwrap(), phone(3), "a row that was loaded again");
}

//! What cannot go on waits where it is, and holds up nothing else.

use crate::harness::people::*;
use crate::harness::{Db, World};

run_on!([sqlite_audit]: memory_stays_bounded_while_the_store_stalls);
run_on!([servers, mariadb_log]: a_source_that_stalls_holds_up_no_other);

/// A third of what `add_a_gigabyte` adds.
pub const MEMORY_BOUND: usize = 333_000_000;

/// Maps a note on the joined address, which many rows can share.
pub fn carry_a_shared_note(world: &mut World) {
    world.bank.db.run("ALTER TABLE address ADD COLUMN note MEDIUMTEXT");
    world.bank.fields.push(("note", "address.note".into()));
    world.fields.push(("note", "{ type = 'text', match = false }".into()));
}

/// Adds 10,000 rows, each with a note of 100 KB.
pub fn add_a_gigabyte(world: &World) {
    let (db, note) = (&world.bank.db, "x".repeat(100_000));
    db.run(&format!("INSERT INTO address (id, note) VALUES (0, '{note}')"));
    let rows: Vec<_> = (1_000..11_000).map(|id| vec![Some(id.to_string()), Some("0".into())]).collect();
    db.run(&db.dialect.insert("client (id, address_id)", &rows));
}

/// Spares a test the time that it would take to load them.
pub fn remove_the_gigabyte(world: &World) {
    world.bank.db.run("DELETE FROM client WHERE address_id = 0");
}

fn memory_stays_bounded_while_the_store_stalls(mut world: World) {
    carry_a_shared_note(&mut world);
    world.load();
    let stall = Db::new(&world.store.url);
    stall.run("BEGIN; LOCK TABLE onefold_sources IN EXCLUSIVE MODE");

    add_a_gigabyte(&world);

    let (service, mut peak) = (world.service("run"), 0);
    world.until("the lag shows, and memory has stopped growing", || {
        let earlier = std::mem::replace(&mut peak, service.peak_memory());
        world.state(&world.bank) == "behind" && earlier == peak
    });
    println!("{} MiB at most, with 1 GB waiting for the store", peak >> 20);
    assert!(peak < MEMORY_BOUND, "{peak} bytes");

    world.kill();
    drop(stall);
    remove_the_gigabyte(&world);
    world.bank.insert(1, &olga());
    world.load();
    world.check();
}

/// Its connections stay open, and neither its reads nor its writes get through.
fn a_source_that_stalls_holds_up_no_other(mut world: World) {
    world.load();
    let application = Db::new(&world.bank.db.url);
    application.run("LOCK TABLES client WRITE, address WRITE");
    application.run(&world.bank.insert_sql([(1, &olga())]));
    let waiting = "information_schema.processlist WHERE db = database() AND state LIKE 'Waiting for table%'";
    world.until("the bank's agent is stuck", || world.bank.db.count(waiting) > 0);

    world.lender.insert(1, &olga());

    let id = world.await_id(&world.lender, 1);
    assert_eq!(world.count("_links"), 1);
    application.run("UNLOCK TABLES");
    assert_eq!(world.await_id(&world.bank, 1), id);
    world.settle();
}

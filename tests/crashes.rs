//! Services and servers end at bad moments, and nothing is lost.

use crate::harness::people::*;
use crate::harness::{Db, Scratch, World, admin_url};

run_on!([servers, embedded]:
    a_restart_keeps_every_id_and_version,
    a_kill_during_the_first_load_loses_nothing,
    a_kill_during_a_stream_of_changes_loses_nothing,
);
run_on!([own_broker]: a_crash_of_the_broker_and_then_of_each_service_loses_nothing);
run_on!([own_postgres]: a_restart_and_a_crash_of_postgres_lose_nothing);
run_on!([servers]:
    an_agent_that_starts_alone_loses_nothing,
    a_removed_binding_loses_nothing,
    an_unreadable_message_holds_up_no_other,
    a_new_store_ignores_what_an_earlier_one_left_in_the_queues,
);

fn fill(world: &World, size: usize) {
    let (at_bank, at_lender) = crowd(size);
    world.bank.insert_all(1, &at_bank);
    world.lender.insert_all(1, &at_lender);
}

/// Changes a carried field of 100 of the bank's first 1,000 rows.
fn change_a_hundred(world: &World, round: usize) {
    let set = format!("branch = 'branch {round}', updated_at = CURRENT_TIMESTAMP");
    world.bank.db.run(&format!("UPDATE client SET {set} WHERE id % 10 = {}", round % 10));
}

fn load_for_changes(world: &mut World) {
    world.carry("branch", "TEXT");
    world.bank.never_sweep();
    fill(world, 1000);
    world.load();
}

/// Waits, without a prompt, for the last ten rounds, which between them cover every row.
fn await_rounds(world: &World, rounds: usize) {
    let last: Vec<String> = (rounds - 10..rounds).map(|round| format!("'branch {round}'")).collect();
    world.until("the last changes arrive", || {
        world.count(&format!(" WHERE branch IN ({})", last.join(", "))) == 1000
    });
    world.settle();
}

fn a_restart_keeps_every_id_and_version(mut world: World) {
    fill(&world, 100);
    world.load();
    let snapshot = |world: &World| {
        ["", "_links", "_history"].map(|table| {
            let mut rows = world.store.rows(&format!("SELECT * FROM {}{table}", world.entity));
            rows.sort();
            rows
        })
    };
    let before = snapshot(&world);

    world.stop();
    world.load();

    assert!(snapshot(&world) == before, "the restart changed the store");
    world.lender.insert(500, &crowd(1).0[0]);
    assert_eq!(world.await_id(&world.lender, 500), world.bank.id(1), "old records can still be matched");
    world.settle();
}

fn a_kill_during_the_first_load_loses_nothing(mut world: World) {
    fill(&world, 5000);
    let links = format!("SELECT 1 FROM {}_links LIMIT 1", world.entity);

    world.start();
    world.until("the store has its tables", || world.store.try_rows(&links).is_ok());
    world.kill();
    world.start();
    world.until("records are linked", || !world.store.rows(&links).is_empty());
    world.kill();
    world.start();
    world.until("the write-back has begun", || world.bank.written() > 0);
    world.kill();
    let written = "SELECT id, golden_id FROM client WHERE golden_id IS NOT NULL ORDER BY id";
    let early = world.bank.db.rows(written);
    world.start();

    world.settle();
    let all = world.bank.db.rows(written);
    assert!(early.iter().all(|row| all.contains(row)), "an id was written and then withdrawn");
}

fn a_kill_during_a_stream_of_changes_loses_nothing(mut world: World) {
    load_for_changes(&mut world);
    for round in 0..20 {
        change_a_hundred(&world, round);
        if round % 6 == 5 {
            world.until("an earlier round arrives", || {
                world.count(&format!(" WHERE branch = 'branch {}'", round - 4)) > 0
            });
            world.kill();
            world.start();
        }
    }
    await_rounds(&world, 20);
}

fn a_crash_of_the_broker_and_then_of_each_service_loses_nothing(mut world: World) {
    load_for_changes(&mut world);
    for round in 0..50 {
        change_a_hundred(&world, round);
        match round {
            41 => world.own_server().kill(),
            43 => world.own_server().start(),
            45 => world.kill_service("agent"),
            47 => world.kill_service("transformer"),
            _ => world.start(),
        }
    }
    await_rounds(&world, 50);
}

/// It holds both the store and the lender.
fn a_restart_and_a_crash_of_postgres_lose_nothing(mut world: World) {
    load_for_changes(&mut world);
    for round in 0..10 {
        change_a_hundred(&world, round);
        match round {
            1 => world.own_server().stop(),
            6 => world.own_server().kill(),
            3 | 8 => {
                world.own_server().start();
                world.store.disconnect();
                world.lender.db.disconnect();
                world.lender.insert(2000 + round, &olga());
                world.await_id(&world.lender, 2000 + round);
            }
            _ => {}
        }
    }
    await_rounds(&world, 10);
}

fn an_agent_that_starts_alone_loses_nothing(mut world: World) {
    fill(&world, 50);
    world.start_service("agent");
    world.until("its messages wait in a queue", || world.broker().waiting_changes() > 0);
    world.start_service("transformer");
    let links = format!("SELECT 1 FROM {}_links", world.entity);
    world.until("all rows are linked", || world.store.try_rows(&links).is_ok_and(|rows| rows.len() == 100));
    assert_eq!(world.bank.written(), 0);

    world.start_service("subscriber");

    world.until("all rows have ids", || world.bank.written() + world.lender.written() == 100);
    world.settle();
}

fn a_removed_binding_loses_nothing(mut world: World) {
    world.bank.never_sweep();
    world.load();
    world.until("the binding is gone", || {
        world.broker().unbind_changes();
        !world.broker().publish_change(b"probe")
    });

    world.bank.insert(1, &cecilie());

    world.await_id(&world.bank, 1);
    world.settle();
}

fn an_unreadable_message_holds_up_no_other(mut world: World) {
    world.load();
    for body in [&b"\xff\xff\x00 not a batch"[..], b"{\"id\": 1}", b""] {
        assert!(world.broker().publish_change(body));
    }

    world.bank.insert(1, &olga());

    world.await_id(&world.bank, 1);
    world.settle();
}

fn a_new_store_ignores_what_an_earlier_one_left_in_the_queues(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    world.kill_service("subscriber");
    world.bank.insert(3, &cecilie());
    world.until("a write-back is queued", || world.count("_links") == 3);
    world.kill_service("transformer");
    world.bank.insert(4, &ivo());
    world.until("a change is queued", || world.broker().waiting_changes() > 0);
    world.stop();

    let store = Scratch::new(&admin_url("postgres"));
    (world.store, world.store_url) = (Db::new(&store.url), store.url.clone());
    world.bank.db.run("DELETE FROM client WHERE id <> 3");
    world.load();

    world.check();
    assert_eq!(world.count("_history"), 1);
    world.stop();
}

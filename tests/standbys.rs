//! A second process takes over from one that has died or frozen.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::harness::people::*;
use crate::harness::{Db, Process, World, until};

run_on!([servers, embedded]: neither_a_standby_nor_a_restart_waits_for_a_dead_holders_lease);
run_on!([servers]: frozen_services_are_replaced_and_commit_nothing_when_they_wake);

const LEASE_LASTS: Duration = Duration::from_secs(6);
const TAKEOVER_WITHIN: Duration = Duration::from_secs(10);

/// Starts a second copy of each service, and returns the first ones.
fn add_standbys(world: &mut World) -> Vec<Process> {
    let holders = std::mem::take(&mut world.services);
    world.start();
    world.until("each copy stands by", || world.services.iter().all(stands_by));
    holders
}

fn stands_by(service: &Process) -> bool {
    service.log().contains("standing by")
}

/// When each lease was taken, or last renewed, in microseconds.
fn leases(world: &World, time: &str) -> BTreeMap<String, u64> {
    let rows = world.store.rows(&format!("SELECT name, {time} FROM onefold_leases"));
    rows.iter().map(|row| (row[0].clone().unwrap(), row[1].as_ref().unwrap().parse().unwrap())).collect()
}

/// Waits until every lease has a new holder, and gives the longest that one went unrenewed.
fn await_takeover(world: &World, renewed: &BTreeMap<String, u64>) -> Duration {
    let mut gaps = None;
    world.until("every lease has a new holder", || {
        let gap = |(name, taken): (String, u64)| taken.checked_sub(renewed[&name] + 1);
        gaps = leases(world, "epoch").into_iter().map(gap).collect::<Option<Vec<_>>>();
        gaps.is_some()
    });
    Duration::from_micros(gaps.unwrap().into_iter().max().unwrap())
}

fn neither_a_standby_nor_a_restart_waits_for_a_dead_holders_lease(mut world: World) {
    world.bank.insert(0, &olga());
    world.load();
    let mut holders = add_standbys(&mut world);

    for (key, successor) in [(1, "a standby"), (2, "a restart")] {
        let (renewed, killed_at) = (leases(&world, "renewed_at"), Instant::now());
        drop(holders);
        world.start();
        world.lender.insert(key, &olga());

        assert_eq!(world.await_id(&world.lender, key), world.bank.id(0));
        println!("{successor} wrote an id back {:.1?} after the kill", killed_at.elapsed());
        // SQLite's leases are file locks, which are not renewed.
        if world.broker_url.is_some() {
            assert!(
                await_takeover(&world, &renewed) < LEASE_LASTS,
                "{successor} waited for a lease to expire"
            );
        }
        world.settle();
        holders = std::mem::take(&mut world.services);
    }
}

fn frozen_services_are_replaced_and_commit_nothing_when_they_wake(mut world: World) {
    // A frozen agent keeps its replication slot, too.
    world.lender.capture = "log";
    world.carry("note", "TEXT");
    world.lender.stamp_and_count_updates();
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    let holders = add_standbys(&mut world);
    let (olga_id, bohumil_id) = (world.bank.id(1), world.bank.id(2));

    // The subscriber is left with an id to write, and the transformer in the middle of a transaction.
    let stall = world.stall_store();
    world.lender.insert(7, &olga());
    let application = Db::new(&world.lender.db.url);
    application.run("BEGIN; SELECT 1 FROM client WHERE id = 7 FOR UPDATE");
    drop(stall);
    world.until("the new row is linked", || world.count("_links") == 3);
    world.until("its event is out", || world.store.count("onefold_outbox WHERE source = ''") == 0);
    let stall = world.stall_store();
    world.bank.set(1, "note", "stale");
    let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation' \
                   AND query LIKE '%INSERT INTO%'";
    world.until("the transformer is about to commit", || world.store.count(waiting) > 0);
    holders.iter().for_each(|holder| holder.signal(Signal::STOP));
    let (renewed, frozen_at) = (leases(&world, "renewed_at"), Instant::now());
    drop((stall, application));

    world.bank.set(1, "note", "fresh");
    world.lender.overwrite(7, &bohumil());

    assert!(await_takeover(&world, &renewed) < TAKEOVER_WITHIN);
    world.await_golden(olga_id, "note", "fresh");
    world.until("the row has its new id", || world.lender.backref(7) == Some(bohumil_id));
    println!("standbys wrote an id back {:.1?} after the freeze", frozen_at.elapsed());
    world.wait();

    let traces = || (world.count("_history"), world.lender.db.count("writes"), leases(&world, "epoch"));
    let before = traces();
    holders.iter().for_each(|holder| holder.signal(Signal::CONT));
    until("the woken services stand by", || holders.iter().all(stands_by));
    world.settle();
    assert_eq!(traces(), before);
    assert_eq!(world.count("_history WHERE note = 'stale'"), 0);
}

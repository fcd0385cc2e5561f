//! RabbitMQ's own ways to fail.

use crate::back_pressure::{MEMORY_BOUND, add_a_gigabyte, carry_a_shared_note, remove_the_gigabyte};
use crate::harness::people::*;
use crate::harness::{Db, OwnServer, Proxy, World, admin_url, setups};

run_on!([servers]: a_connection_that_falls_silent_is_replaced, no_number_of_deliveries_drops_a_message);

fn world_on(broker: &OwnServer) -> World {
    World::on(setups::servers(), |kind| if kind == "rabbitmq" { broker.url.clone() } else { admin_url(kind) })
}

/// The two share a broker, which takes longer to start than either takes to run.
#[test]
fn an_alarm_and_a_consumer_timeout_lose_nothing() {
    let broker = OwnServer::new("rabbitmq");
    an_alarm_stops_publishers_alone(world_on(&broker), &broker);
    a_consumer_that_timed_out_subscribes_again(world_on(&broker), &broker);
}

fn an_alarm_stops_publishers_alone(mut world: World, broker: &OwnServer) {
    carry_a_shared_note(&mut world);
    world.bank.never_sweep();
    world.load();
    world.kill_service("transformer");
    world.lender.insert(1, &olga());
    world.until("the row is in the queue", || {
        world.state(&world.lender) == "waiting" && world.broker().waiting_changes() > 2
    });
    broker.rabbitmqctl(&["set_vm_memory_high_watermark", "0.00001"]);

    add_a_gigabyte(&world);
    world.until("the status names the block", || world.state(&world.bank) == "blocked");
    world.start();

    world.await_id(&world.lender, 1);
    let agent = world.service("agent");
    println!("{} MiB at most, with 1 GB waiting for the broker", agent.peak_memory() >> 20);
    assert!(agent.peak_memory() < MEMORY_BOUND, "{} bytes", agent.peak_memory());
    assert!(agent.complaints().iter().any(|line| line.contains("short of memory or disk")));

    remove_the_gigabyte(&world);
    world.bank.insert(1, &olga());
    broker.rabbitmqctl(&["set_vm_memory_high_watermark", "0.4"]);
    assert_eq!(world.await_id(&world.bank, 1), world.lender.id(1));
    world.settle();
    world.until("the block is over", || world.state(&world.bank) == "following");
}

fn a_consumer_that_timed_out_subscribes_again(mut world: World, broker: &OwnServer) {
    let settings = "application:set_env(rabbit, consumer_timeout, 3000), \
                    application:set_env(rabbit, channel_tick_interval, 200).";
    broker.rabbitmqctl(&["eval", settings]);
    world.bank.never_sweep();
    world.load();
    let stall = Db::new(&world.store.url);
    stall.run("BEGIN; LOCK TABLE onefold_sources IN EXCLUSIVE MODE");

    // The transformer takes only so much, and the rest stays with the broker.
    let mut rows = 0;
    world.until("changes wait in the queue", || {
        rows += 1;
        world.bank.db.run(&format!("INSERT INTO client (id) VALUES ({rows})"));
        world.broker().waiting_changes() > 0
    });
    world.until("the broker has ended the subscription", || world.broker().readers_of_changes() == 0);
    world.until("the status shows the stall", || world.state(&world.bank) == "behind");
    drop(stall);

    world.until("every row has an id", || world.bank.written() == rows);
    world.settle();
}

fn a_connection_that_falls_silent_is_replaced(mut world: World) {
    let url = world.broker_url.as_mut().unwrap();
    *url += "?heartbeat=2";
    let proxy = Proxy::intercept(url);
    world.bank.never_sweep();
    world.load();

    proxy.fall_silent();
    world.bank.insert(1, &olga());

    world.await_id(&world.bank, 1);
    world.settle();
}

/// From version 4 on, a queue drops a message after 20 deliveries unless it is told otherwise.
fn no_number_of_deliveries_drops_a_message(mut world: World) {
    let mut store = Proxy::intercept(&mut world.store_url);
    world.bank.never_sweep();
    world.load();
    world.kill_service("transformer");
    // A batch that it had committed but not acknowledged comes back.
    world.until("its subscription ends", || world.broker().readers_of_changes() == 0);
    let returned = world.broker().waiting_changes();
    world.bank.insert(1, &olga());
    world.until("the change is queued", || world.broker().waiting_changes() > returned);
    store.cut();

    for _ in 0..25 {
        world.kill_service("transformer");
        world.start();
        world.until("it waits for the store", || !world.service("transformer").complaints().is_empty());
    }
    // With the agent gone, only the queue has the change.
    world.kill_service("agent");
    let queued = world.broker().waiting_changes();
    for _ in 0..25 * queued {
        world.until("a message is delivered", || world.broker().abandon_a_change());
    }
    store.restore();

    world.await_id(&world.bank, 1);
    world.load();
    world.check();
    assert_eq!(world.store.count("onefold_parked"), 0);
}

#[test]
#[ignore = "three brokers take long to start: scripts/chaos runs it"]
fn the_loop_outlives_one_node_of_three() {
    let seed = OwnServer::new("rabbitmq");
    let (first, last) = (seed.add_node(), seed.add_node());
    let mut world = world_on(&seed);
    // The services connect to the first node, which so becomes the leader of every queue.
    world.broker_url = Some([&first.url, &seed.url, &last.url].map(String::as_str).join(" "));
    world.bank.never_sweep();
    world.lender.never_sweep();
    world.load();
    let (at_bank, at_lender) = crowd(60);
    let add = |world: &World, keys: std::ops::Range<usize>| {
        for key in keys {
            world.bank.insert(key, &at_bank[key]);
            world.lender.insert(key, &at_lender[key]);
        }
    };
    let await_ids = |world: &World, rows| {
        world.until("every row has an id", || [world.bank.written(), world.lender.written()] == [rows; 2]);
    };

    add(&world, 0..20);
    first.kill();
    let killed_at = std::time::Instant::now();
    add(&world, 20..40);
    await_ids(&world, 40);
    println!("every id was written back {:.1?} after the node's loss", killed_at.elapsed());

    // A service must also start while the first node in its list is away.
    world.kill();
    add(&world, 40..60);
    world.start();
    await_ids(&world, 60);
    world.settle();
    assert_eq!(world.count(""), 60);
}

//! `log` capture from Oracle's MySQL. Such a server is slow to make, so one test takes it through all.

use std::thread;

use crate::harness::people::*;
use crate::harness::{Db, World};

run_on!([own_mysql8_log, own_mysql9_log]: the_log_is_followed_with_and_without_gtids);

fn the_log_is_followed_with_and_without_gtids(mut world: World) {
    world.bank.never_sweep();
    world.bank.db.run(
        "ALTER TABLE client ADD COLUMN settings JSON AFTER id;
         INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'; SET GLOBAL rpl_semi_sync_source_timeout = 600000",
    );
    world.bank.insert(1, &olga());
    world.bank.update(1, r#"settings = '{"post": "by the quarter", "theme": "dark"}'"#);
    world.load();

    for (round, modes) in [&[][..], &["ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"]].into_iter().enumerate() {
        modes.iter().for_each(|mode| world.bank.db.run(&format!("SET GLOBAL gtid_mode = {mode}")));
        each_kind_of_event_arrives(&mut world, 10 * round);
        no_commit_is_read_before_it_is_visible(&mut world, 10 * round + 5);
    }
    world.settle();
}

fn each_kind_of_event_arrives(world: &mut World, first: usize) {
    world.wait();
    let (id, sweeps) = (world.bank.id(1), world.sweeps());
    let settings = [
        "binlog_row_value_options = PARTIAL_JSON",
        "binlog_transaction_compression = ON",
        "binlog_row_image = MINIMAL",
    ];
    for (n, setting) in (first..).zip(settings) {
        world.bank.db.run(&format!("SET {setting}"));
        world
            .bank
            .update(1, &format!("phone = '{}', settings = JSON_SET(settings, '$.theme', {n})", phone(n)));
        world.await_golden(id, "phone", &phone(n));
    }
    world.wait();
    assert_eq!(world.sweeps(), sweeps);

    world.stop();
    world.bank.db.run("FLUSH BINARY LOGS");
    world.bank.set(1, "phone", &phone(first + 4));
    world.load();
    assert_eq!((world.golden(id, "phone"), world.sweeps()), (Some(phone(first + 4)), 0));
    world.bank.db.disconnect();
}

/// Semi-synchronous replication with no replica holds a commit that is in the log. The second time, a
/// changed config makes the agent start afresh from a sweep.
fn no_commit_is_read_before_it_is_visible(world: &mut World, first: usize) {
    let (admin, id) = (Db::new(&world.bank.db.url), world.bank.id(1));
    for n in [first, first + 1] {
        admin.run("SET GLOBAL rpl_semi_sync_source_enabled = ON");
        let (url, sql) = (admin.url.clone(), format!("UPDATE client SET phone = '{}'", phone(n)));
        let commit = thread::spawn(move || Db::new(&url).run(&sql));
        world.until("the commit is held", || {
            admin.count("information_schema.processlist WHERE state LIKE '%semi-sync%'") > 0
        });
        if n > first {
            world.kill();
            world.bank.settings = format!("sweep_every = '1h'\nnulls = ['{n}']\n");
            world.start();
        }
        // Turns of the loop through the other source give the agent time to act.
        for key in 3 * n..3 * n + 3 {
            world.lender.insert(key, &crowd(key + 1).0[key]);
            world.await_id(&world.lender, key);
        }
        assert!(!commit.is_finished(), "the commit was not held");
        admin.run("SET GLOBAL rpl_semi_sync_source_enabled = OFF");
        commit.join().unwrap();
        world.await_golden(id, "phone", &phone(n));
    }
}

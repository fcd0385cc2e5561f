//! `onefold failed`.

use serde_json::{Value, json};

use crate::harness::people::*;
use crate::harness::{Dialect, World};
use crate::push::{parts, push, row, shop};
use crate::verify::verify;

run_on!([servers, embedded]: a_refused_write_is_parked_alone_and_replayed_with_todays_id);

run_on!([servers, embedded]: a_row_past_the_limit_is_parked_and_replayed_as_it_is_now);

pub fn parked(world: &World, filter: &[&str]) -> Vec<Value> {
    serde_json::from_str(&world.onefold(&[&["failed", "list", "--json"], filter].concat()).succeeds())
        .unwrap()
}

fn a_refused_write_is_parked_alone_and_replayed_with_todays_id(mut world: World) {
    // Each pair of duplicates wants one id, and this index lets only one of them have it.
    world.lender.db.run("CREATE UNIQUE INDEX one_each ON client (golden_id)");
    world.lender.insert_all(1, &[olga(), olga(), bohumil(), bohumil(), tereza()]);
    world.load();
    let items = parked(&world, &[]);
    assert_eq!((items.len(), world.lender.written()), (2, 3));
    assert!(items.iter().all(|item| item["source"] == "lender" && item["reason"].is_string()), "{items:?}");
    assert_eq!(parked(&world, &["--source", "bank"]), [Value::Null; 0]);
    let (first, second) = (items[0]["id"].to_string(), items[1]["id"].to_string());
    assert!(world.onefold(&["failed", "show", &first]).succeeds().contains("remedy"));

    world.onefold(&["failed", "discard", &second]).succeeds();
    world.onefold(&["failed", "replay", "--all"]).succeeds();
    let again = parked(&world, &[]);
    assert_eq!((again.len(), &again[0]["id"]), (1, &items[0]["id"]));
    assert!(again[0]["attempts"].as_i64() > items[0]["attempts"].as_i64());

    world.lender.db.run("DROP INDEX one_each");
    world.onefold(&["failed", "replay", &first]).succeeds();
    world.onefold(&["failed", "replay", &first]).succeeds();
    assert_eq!(parked(&world, &[]), [Value::Null; 0]);
    world.check();
}

fn a_row_past_the_limit_is_parked_and_replayed_as_it_is_now(mut world: World) {
    let is_mysql = world.bank.db.dialect == Dialect::MySql;
    world.carry("note", if is_mysql { "LONGTEXT" } else { "TEXT" });
    world.bank.never_sweep();
    world.bank.insert(1, &olga());
    world.load();
    let id = world.bank.id(1);

    // More than the broker takes in one message, where the database allows a value that long.
    world
        .bank
        .update(1, if is_mysql { "note = repeat('x', 16000000)" } else { "note = hex(zeroblob(10000000))" });
    world.bank.insert(2, &bohumil());
    world.await_id(&world.bank, 2);
    world.wait();
    let [item] = &parked(&world, &["--stage", "read", "--reason", "LIMIT", "--since", "1h"])[..] else {
        panic!()
    };
    assert_eq!((&item["source"], &item["key"]), (&"bank".into(), &"1".into()));
    for filter in
        [["--stage", "write"], ["--reason", "unique"], ["--before", "1h"], ["--since", "2999-01-01"]]
    {
        assert_eq!(parked(&world, &filter), [Value::Null; 0], "{filter:?}");
    }
    assert_eq!(verify(&world), [""; 0]);

    world.bank.set(1, "note", "short");
    for _ in 0..2 {
        world.onefold(&["failed", "replay", &item["id"].to_string()]).succeeds();
    }
    assert_eq!((parked(&world, &[]), world.golden(id, "note")), (vec![], Some("short".into())));
}

#[test]
fn a_message_keeps_its_bytes_and_its_replay_never_undoes_a_later_one() {
    let mut site = shop(Dialect::Postgres);
    site.start();
    site.wait();
    let garbage = b"\xff\x00 no JSON";
    assert!(site.world.broker().publish_change(garbage));
    let misnamed =
        |key: u32| json!({ "no": key, "_version": 2, "article": format!("P{key}"), "title": "old" });
    push(&site, json!([misnamed(1), misnamed(2), row(3, 1, "n\0ut")]));
    push(&site, row(1, 3, "newer"));
    site.wait();
    let list = || {
        serde_json::from_str::<Vec<Value>>(&site.onefold(&["failed", "list", "--json"]).succeeds()).unwrap()
    };
    let items = list();
    assert_eq!(items.iter().map(|item| item["key"].as_str().unwrap()).collect::<Vec<_>>(), ["", "1", "2"]);
    let raw = site.onefold(&["failed", "show", &items[0]["id"].to_string(), "--raw"]).succeeds();
    assert_eq!(raw, String::from_utf8_lossy(garbage));

    site.world.stop();
    site.config =
        site.config.replace("code = 'code'", "code = 'article'").replace("'text.second'", "'title'");
    for expected in ["2 went through, and 1 stay", "0 went through, and 1 stay"] {
        assert!(site.onefold(&["failed", "replay", "--all"]).succeeds().contains(expected));
    }
    assert_eq!(parts(&site)[..2], ["1|newer", "2|old"]);
    assert_eq!(site.select("SELECT id, attempts FROM onefold_parked"), [format!("{}|3", items[0]["id"])]);
}

#[test]
fn a_row_that_the_broker_gives_up_on_is_parked() {
    let mut site = shop(Dialect::Postgres);
    site.run_once();
    let (rows, at_once) = (
        json!([row(1, 1, "bolt"), row(2, 1, "nut")]),
        lapin::BasicProperties::default().with_expiration("0".into()),
    );
    site.world.until("the queue has no reader", || site.world.broker().readers_of_changes() == 0);
    // A message expires only at the head of its queue, and the run may have left one unacknowledged.
    push(&site, "[]");
    assert!(site.world.broker().publish_change_with(rows.to_string().as_bytes(), at_once));

    site.start();
    site.world.until("its rows are parked", || {
        site.select("SELECT id FROM onefold_parked WHERE reason LIKE '%expired%'").len() == 2
    });
    site.onefold(&["failed", "replay", "--all"]).succeeds();

    assert_eq!((parts(&site), site.take_parked()), (vec!["1|bolt".into(), "2|nut".into()], vec![]));
}

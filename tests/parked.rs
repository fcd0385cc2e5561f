//! `onefold failed`.

use serde_json::Value;

use crate::harness::World;
use crate::harness::people::*;

run_on!([servers, embedded]: a_refused_write_is_parked_alone_and_replayed_with_todays_id);

fn parked(world: &World, filter: &[&str]) -> Vec<Value> {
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

    world.lender.db.run("DROP INDEX one_each");
    world.onefold(&["failed", "replay", &first]).succeeds();
    world.onefold(&["failed", "replay", &first]).succeeds();
    assert_eq!(parked(&world, &[]), [Value::Null; 0]);
    world.check();
}

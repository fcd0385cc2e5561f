//! Golden events, as the example consumer reads them.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::people::*;
use crate::harness::{Process, World};

run_on!([servers]: the_example_consumer_follows_json_events);

fn the_example_consumer_follows_json_events(mut world: World) {
    world.bank.insert(1, &bohumil());
    world.services.push(world.onefold_with(&format!("json_events = true\n{}", world.config()), &["run"]));
    world.service("run").origin();
    world.wait();
    let example = Path::new(env!("CARGO_BIN_EXE_onefold")).with_file_name("examples/events");
    let consumer =
        Process::spawn_program(&example, world.dir(), &[world.broker_url.as_ref().unwrap(), &world.entity]);
    world.until("it follows", || consumer.log().contains("following"));

    let person = olga().without(&["email"]);
    world.bank.insert(2, &person);
    let id = world.await_id(&world.bank, 2);
    world.onefold(&["merge", &world.entity, "1", &id.to_string()]).succeeds();
    world.onefold(&["erase", &world.entity, "1"]).succeeds();

    world.until("the erasure arrives", || consumer.output().contains("erased 1\nerased 2\n"));
    let output = consumer.output();
    let first = |kind| {
        serde_json::from_str::<Value>(output.lines().find_map(|line| line.strip_prefix(kind)).unwrap())
            .unwrap()
    };
    assert_eq!(first("record "), json!({"id": id, "version": 1, "fields": person.body()["fields"]}));
    assert_eq!(first("link "), json!({"source": "bank", "key": "2", "id": id}));
    assert_eq!(first("retired "), json!({"id": id, "merged_into": 1}));
}

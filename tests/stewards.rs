//! Stewards' decisions, from the command line and through the API.

use serde_json::{Value, json};

use crate::erase::traces;
use crate::harness::World;
use crate::harness::people::*;

run_on!([servers, embedded]: decisions_outlast_edits_reloads_restarts_and_training, rival_decisions_conflict, erasure_takes_the_decisions_and_the_apis_records_too);

/// Runs a command on the entity, with `--json`.
fn steward(world: &World, command: &str, args: &[&str]) -> Value {
    let output = world.onefold(&[&[command, &world.entity], args, &["--json"]].concat()).succeeds();
    serde_json::from_str(&output).unwrap()
}

fn decisions_outlast_edits_reloads_restarts_and_training(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), tereza()]);
    world.lender.insert_all(1, &[cecilie(), bohumil()]);
    world.load();
    let [olga_id, bohumil_id, tereza_id, cecilie_id] =
        [world.bank.id(1), world.bank.id(2), world.bank.id(3), world.lender.id(1)].map(|id| id.to_string());
    let merge =
        steward(&world, "merge", &[&olga_id, &cecilie_id, "--note", "one passport"])["decision"].to_string();
    let split = steward(&world, "split", &[&bohumil_id, "lender:2"])["decision"].to_string();
    let set = steward(&world, "set", &[&tereza_id, "phone=724 358 061", "email="])["decision"].to_string();
    let assert_held = |world: &World, [cecilie, bohumil]: [usize; 2]| {
        world.wait();
        assert_eq!(world.lender.id(cecilie).to_string(), olga_id);
        assert_ne!(world.lender.id(bohumil), world.bank.id(2));
        let golden = |field| world.golden(world.bank.id(3), field);
        assert_eq!((golden("phone"), golden("email")), (Some(phone(0)), None));
    };
    assert_held(&world, [1, 2]);

    world.lender.set(1, "phone", &phone(1));
    world.bank.set(3, "phone", &phone(2));
    world.onefold(&["resync"]).succeeds();
    world.onefold(&["train"]).succeeds();
    assert_held(&world, [1, 2]);
    assert!(
        world
            .onefold(&["explain", &world.entity, &olga_id])
            .succeeds()
            .contains(&format!("decision {merge}"))
    );

    // The lender is emptied, and after a restart reloaded under other keys, with a stranger under an old one.
    world.lender.db.run("DELETE FROM client");
    world.wait();
    world.stop();
    world.lender.insert_all(1, &[ivo(), cecilie(), bohumil()]);
    world.start();
    assert_held(&world, [2, 3]);
    assert_ne!(world.lender.id(1).to_string(), olga_id);
    world.onefold(&["verify"]).succeeds();

    // With no service running, the command stands in for the transformer.
    world.stop();
    for decision in [&merge, &split, &set] {
        steward(&world, "undo", &[decision]);
    }
    assert!(world.onefold(&["undo", &world.entity, &set]).fails().contains("in force"));
    world.start();
    world.settle();
    assert_eq!(world.lender.id(2).to_string(), cecilie_id);
    let trail = steward(&world, "audit", &[&olga_id]);
    assert_eq!(
        (&trail[0]["action"], &trail[1]["note"], &trail[1]["in_force"]),
        (&json!("undo"), &json!("one passport"), &json!(false))
    );
    assert_eq!(world.store.count("onefold_anchors") + world.store.count("onefold_calls"), 0);
}

fn rival_decisions_conflict(mut world: World) {
    world.bank.insert_all(1, &[olga(), olga(), bohumil()]);
    world.load();
    let (one, other, writer) = (world.api("steward"), world.api("steward"), world.api("writer"));
    let second = json!([{"source": "bank", "key": "2"}]);
    let split = one.post("~/split", json!({"id": world.bank.id(1), "records": second})).expect(200);
    let refusal = one.post("~/merge", json!({"ids": split["ids"]})).expect(409);
    assert!(refusal["detail"].as_str().unwrap().contains(&format!("decision {}", split["decision"])));

    // A third record fits both, and two stewards accept its two suggestions at once.
    world.lender.insert(1, &olga());
    world.wait();
    let queue = one.get("~/review").expect(200);
    assert_eq!((&queue["total"], &queue["items"]), (&json!(2), &steward(&world, "review", &[])["items"]));
    let mut statuses = std::thread::scope(|scope| {
        let accept = |(api, doubt): (&crate::harness::Api, &Value)| {
            let (api, decision) = (api.clone(), json!({"ids": doubt["ids"], "seen": doubt["seen"]}));
            scope.spawn(move || api.post("~/merge", decision).status)
        };
        [(&one, &queue["items"][0]), (&other, &queue["items"][1])]
            .map(accept)
            .map(|thread| thread.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!((statuses, &one.get("~/review").expect(200)["total"]), ([200, 409], &json!(0)));
    world.wait();
    assert_eq!(
        [1, 2].map(|key| world.bank.id(key) == world.lender.id(1)).iter().filter(|&&same| same).count(),
        1
    );
    let third = json!([{"source": "lender", "key": "1"}]);
    one.post("~/split", json!({"id": world.lender.id(1), "records": third})).expect(409);

    let id = world.bank.id(3);
    let seen = one.get(&format!("~/{id}/provenance")).expect(200)["seen"].clone();
    let set = |n| json!({"id": id, "seen": seen, "fields": {"phone": phone(n)}});
    one.post("~/set", set(1)).expect(200);
    other.post("~/set", set(2)).expect(409);
    writer
        .send("PATCH", &format!("~/{id}"), &[], &json!({"fields": {"phone": phone(3)}}).to_string())
        .expect(409);
    let entry = &one.get(&format!("~/audit?id={id}")).expect(200)["items"][0];
    assert_eq!((&entry["actor"], &entry["detail"]), (&json!("steward (token 1)"), &json!("phone")));
}

fn erasure_takes_the_decisions_and_the_apis_records_too(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), cecilie()]);
    world.load();
    let (api, [id, other, departed]) = (world.api("admin"), [1, 2, 3].map(|key| world.bank.id(key)));
    let mut own = olga().body();
    own["key"] = json!("olga-at-web");
    assert_eq!(api.post("~", own.clone()).expect(200)["id"], id);
    api.post("~/merge", json!({"ids": [id, departed], "note": "Her passport says so"})).expect(200);
    api.post("~/set", json!({"id": id, "fields": {"phone": phone(1)}})).expect(200);
    api.post("~/keep-apart", json!({"ids": [other, id], "note": "Olga is his niece"})).expect(200);
    api.post("~/set", json!({"id": other, "fields": {"phone": phone(2)}})).expect(200);
    world.bank.delete(3);
    world.wait();
    let phones = [phone(1), phone(2)];
    let texts = ["Olga", "Cecílie", "olga-at-web", "passport", "niece", &phones[0], &phones[1]];
    assert_eq!(traces(&world, &texts), texts);

    api.send("POST", &format!("~/{id}/erase"), &[], "").expect(204);

    world.wait();
    api.get(&format!("~/{id}/history")).expect(404);
    assert_eq!(api.get("~?q=olga").expect(200)["items"], json!([]));
    api.post("~", own).expect(409);
    let changes = api.get("~/changes").expect(200);
    assert_eq!(changes["items"].as_array().unwrap().last().unwrap()["type"], "erased");
    assert_eq!(api.get("~/audit").expect(200)["items"][0]["action"], "erase");
    assert_eq!(traces(&world, &texts), [&phones[1]]);
    world.onefold(&["verify"]).succeeds();
}

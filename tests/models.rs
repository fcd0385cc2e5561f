//! `explain` and `train`.

use serde_json::Value;

use crate::harness::World;
use crate::harness::people::*;

run_on!([servers, embedded]: explain_names_each_link_and_the_source_of_each_value, a_new_model_keeps_the_ids);

fn explain_names_each_link_and_the_source_of_each_value(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.lender.insert_all(1, &[olga(), tereza()]);
    world.load();
    world.lender.overwrite(2, &olga());
    world.wait();
    world.stop();
    let id = world.bank.id(1);

    let explain = |id: i64| world.onefold(&["explain", &world.entity, &id.to_string(), "--json"]);
    let explanation: Value = serde_json::from_str(&explain(id).succeeds()).unwrap();

    let count = |list: &str| explanation[list].as_array().unwrap().len();
    assert_eq!((&explanation["id"], count("records"), count("links")), (&id.into(), 3, 2));
    assert!(explanation["links"][0]["probability"].as_f64().unwrap() > 0.9, "{explanation}");
    assert!(count("values") > 0);
    for value in explanation["values"].as_array().unwrap() {
        assert_eq!(world.golden(id, value["field"].as_str().unwrap()).as_deref(), value["value"].as_str());
        assert!(value["source"].is_string() && value["key"].is_string(), "{value}");
    }
    let error = explain(999).fails();
    assert!(error.contains("999"), "{error}");
}

fn a_new_model_keeps_the_ids(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), cecilie()]);
    world.lender.insert_all(1, &[olga(), tereza()]);
    world.load();
    world.lender.insert(3, &bohumil());
    world.wait();
    let links = format!("SELECT source, key, id FROM {}_links ORDER BY 1, 2", world.entity);
    let model = |world: &World| world.store.value("SELECT model FROM onefold_entities");
    let (links_before, first_model) = (world.store.rows(&links), model(&world));

    let preview: Value =
        serde_json::from_str(&world.onefold(&["train", "--dry-run", "--json"]).succeeds()).unwrap();
    assert_eq!((&preview[0]["records"], &preview[0]["golden_after"]), (&6.into(), &4.into()));
    assert_eq!(model(&world), first_model);

    world.onefold(&["train"]).succeeds();
    let second_model = model(&world);
    assert_ne!(second_model, first_model);
    assert_eq!(world.store.rows(&links), links_before);

    world.lender.insert(4, &ivo());
    world.wait();
    world.stop();
    world.onefold(&["train"]).succeeds();
    assert_ne!(model(&world), second_model);
}

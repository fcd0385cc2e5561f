//! `explain`, `train`, and an entity's keys that steer its model.

use std::fs;

use serde_json::Value;

use crate::deliveries::Site;
use crate::harness::World;
use crate::harness::people::*;
use crate::harness::setups::embedded;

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

/// Runs on a file of these members, with these keys in their entity.
fn run_club(site: &mut Site, keys: &str, members: &str) {
    site.config = format!(
        "[entities.ENTITY]\nregion = 'GB'\n{keys}
         fields = {{ name = 'person_name', born = 'birth_date', street = 'street' }}
         [sources.club]\nentity = 'ENTITY'\nfile = 'club.csv'\nsettle = '1ms'\nkey = 'no'
         fields = {{ name = 'name', born = 'born', street = 'street' }}"
    );
    fs::write(site.world.dir().join("club.csv"), format!("no,name,born,street\n{members}\n")).unwrap();
    site.run_once();
}

const ORLA: &str = "1,Orla Quillon,1971-03-09,4 Tanner Crst";

#[test]
fn a_store_that_has_doubled_is_trained_again_unless_its_model_is_pinned() {
    for is_pinned in [false, true] {
        let (mut site, keys) = (Site::new(embedded(), ""), format!("pin_model = {is_pinned}"));
        run_club(&mut site, &keys, ORLA);
        let first = site.select("SELECT model FROM onefold_entities");

        run_club(&mut site, &keys, &format!("{ORLA}\n2,Ivo Lantry,1980-11-21,\n3,Edda Korl,1994-06-30,"));

        assert_eq!(site.select("SELECT count(*) FROM ENTITY"), ["3"]);
        assert_eq!(site.select("SELECT model FROM onefold_entities") == first, is_pinned);
    }
}

#[test]
fn the_merge_threshold_decides_a_likely_pair() {
    let (mut site, members) = (Site::new(embedded(), ""), format!("{ORLA}\n2,Orla Quilon,1971-03-09,"));
    for (keys, parties) in [("", "1"), ("thresholds = { merge = 0.999999999 }", "2"), ("", "1")] {
        run_club(&mut site, keys, &members);
        assert_eq!(site.select("SELECT count(*) FROM ENTITY"), [parties], "{keys}");
    }
}

#[test]
fn a_changed_dictionary_cleans_the_stored_records_again() {
    let mut site = Site::new(embedded(), "");
    let folder = site.world.dir().join("dict");
    fs::create_dir(&folder).unwrap();
    for standard in ["Crest", "Crescent"] {
        fs::write(folder.join("street_types.txt"), format!("{standard} = Crst\n")).unwrap();
        run_club(&mut site, "dictionaries = 'dict/'", ORLA);
        let street = site.select("SELECT street FROM ENTITY").concat();
        assert!(street.ends_with(&format!("Tanner {standard}")), "{street}");
    }
}

//! `onefold verify`.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::deliveries::{PARTS, Site};
use crate::harness::people::*;
use crate::harness::setups::embedded;
use crate::harness::{Process, World};

run_on!([servers, embedded]:
    each_kind_of_damage_is_found_and_repaired_with_no_service_running,
    running_services_are_told_apart_from_what_they_missed,
);

/// Each difference's kind, with its row or else its id. The exit code must agree.
#[track_caller]
pub fn differences(verify: &Process) -> Vec<String> {
    crate::harness::until("`onefold verify` ends", || verify.status().is_some());
    let verdict: Value = verify.output().parse().unwrap();
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let name = |found: &Value| match found["key"].is_string() {
        true => ["kind", "source", "key"].map(|part| text(&found[part])).join(" "),
        false => ["kind", "id"].map(|part| text(&found[part])).join(" "),
    };
    let found = verdict["differences"].as_array().unwrap().iter().map(name).sorted().collect_vec();
    assert_eq!(verify.status().unwrap().code(), Some(i32::from(!found.is_empty())));
    found
}

#[track_caller]
pub fn verify(world: &World) -> Vec<String> {
    differences(&world.onefold(&["verify", "--json"]))
}

fn each_kind_of_damage_is_found_and_repaired_with_no_service_running(mut world: World) {
    world.carry("balance", "VARCHAR(40)");
    world.carry("vip", "VARCHAR(5)");
    world.fields[8].1 = "{ type = 'number', match = false }".into();
    world.fields[9].1 = "{ type = 'boolean', match = false }".into();
    world.bank.insert_all(1, &[olga(), bohumil(), cecilie(), tereza()]);
    world.bank.update(1, "balance = '1234567890123456789.10', vip = 'yes'");
    world.lender.insert_all(1, &[olga(), bohumil(), ivo()]);
    world.lender.insert_all(10, &crowd(5).0);
    assert_eq!(verify(&world), ["unresolved null"]);
    world.onefold(&["verify", "--repair"]).succeeds();
    let ids = [1, 2, 3, 4].map(|key| world.bank.id(key));
    let [olga, bohumil, cecilie, tereza] = ids;

    world.lender.insert(20, &crowd(6).0[5]);
    world.lender.set(10, "phone", &phone(1));
    world.lender.delete(11);
    world.lender.update(12, "golden_id = NULL");
    let tables = format!("onefold_{}", world.entity);
    world.store.run(&format!(
        "UPDATE {tables}_golden SET email_t = 'x@posta.cz', vip_b = FALSE WHERE id = {olga};
         UPDATE {tables}_links SET id = {cecilie} WHERE source = 'lender' AND key = '2';
         DELETE FROM {tables}_golden WHERE id = {tereza};
         INSERT INTO {tables}_golden (id, version, digest, updated_at) VALUES (500, 1, 0, '2026-01-01');
         INSERT INTO {tables}_links (source, key, id) VALUES ('bank', '77', {olga});
         INSERT INTO {tables}_retired (id, leads_to, version) VALUES (400, 401, 1);
         UPDATE {tables}_records SET fields = replace(fields, 'Sokol', 'Orel') WHERE source = 'lender' AND key = '3'"
    ));

    let found = verify(&world);
    for expected in [
        "missing_row lender 20".to_owned(),
        "changed_row lender 10".into(),
        "deleted_row lender 11".into(),
        "backref lender 12".into(),
        "link lender 2".into(),
        "link bank 77".into(),
        "record lender 3".into(),
        "redirect 400".into(),
        "count null".into(),
        format!("golden {olga}"),
        format!("golden {tereza}"),
        "golden 500".into(),
    ] {
        assert!(found.contains(&expected), "no `{expected}` in {found:?}");
    }
    let text = world.onefold(&["verify"]);
    assert!(text.fails().contains("--repair"));
    assert!(text.output().contains(&format!("{olga}: its records give other values of email, vip\n")));
    assert!(!text.output().contains("posta.cz"));

    assert_eq!(differences(&world.onefold(&["verify", "--repair", "--json"])), [""; 0]);
    // The two kinds of store print these types differently.
    world.fields.truncate(8);
    world.bank.fields.truncate(8);
    world.check();
    assert_eq!([1, 2, 3, 4].map(|key| world.bank.id(key)), ids);
    assert_eq!((world.lender.id(2), world.lender.id(20) > 500), (bohumil, true));
}

fn running_services_are_told_apart_from_what_they_missed(mut world: World) {
    world.bank.never_sweep();
    world.lender.never_sweep();
    let (people, _) = crowd(120);
    world.bank.insert_all(1, &people);
    world.lender.insert_all(1, &people);
    world.lender.insert_all(200, &[olga(), olga()]);
    world.lender.db.run("CREATE UNIQUE INDEX one_each ON client (golden_id)");
    world.lender.db.run("UPDATE client SET updated_at = '2020-01-01 00:00:00'");
    world.load();

    let busy = world.onefold(&["verify", "--json"]);
    let mut turn = 0;
    world.until("`onefold verify` ends", || {
        turn += 1;
        world.bank.set(1, "phone", &phone(turn % 2));
        world.lender.set(2 + turn % 10, "phone", &phone(turn));
        world.lender.delete(20 + turn % 100);
        busy.status().is_some()
    });
    assert_eq!(differences(&busy), [""; 0]);
    let verdict: Value = busy.output().parse().unwrap();
    assert_eq!(verdict["sources"][1]["parked"], 1, "{verdict}");

    world.wait();
    world.lender.db.run("UPDATE client SET email = 'unstamped@posta.cz' WHERE id = 1");
    let id = world.bank.id(15);
    world.store.run(&format!("UPDATE onefold_{}_golden SET city_t = 'Aš' WHERE id = {id}", world.entity));
    assert_eq!(verify(&world), ["changed_row lender 1".to_owned(), format!("golden {id}")]);
    world.onefold(&["verify", "--repair"]).succeeds();
    assert_eq!(world.golden(world.lender.id(1), "email").unwrap(), "unstamped@posta.cz");
    assert_ne!(world.golden(id, "city").unwrap(), "Aš");
}

#[test]
fn a_delivery_is_compared_unless_it_would_be_parked() {
    let source = "[sources.erp]\nentity = 'ENTITY'\nfile = 'erp.csv'\nkey = 'no'\nsettle = '1ms'
                  fields = { code = 'code', label = 'label' }";
    let site = Site::new(embedded(), &format!("{PARTS}{source}"));
    let deliver = |keys: std::ops::Range<u32>, label: &str| {
        let rows = keys.map(|key| format!("{key},P{key},{}\n", if key == 5 { label } else { "nut" }));
        fs::write(site.world.dir().join("erp.csv"), format!("no,code,label\n{}", rows.format(""))).unwrap();
    };
    let verify = || differences(&site.onefold(&["verify", "--json"]));
    deliver(0..10, "nut");
    site.run_once();
    assert_eq!(verify(), [""; 0]);

    deliver(0..2, "nut");
    assert!(
        site.onefold(&["verify"]).succeeds().contains("erp: not compared; the newest delivery is refused")
    );

    deliver(1..11, "bolt");
    assert_eq!(verify(), ["changed_row erp 5", "deleted_row erp 0", "missing_row erp 10"]);
    site.onefold(&["verify", "--repair"]).succeeds();
    assert_eq!(site.select("SELECT label FROM ENTITY WHERE code = 'P5'"), ["bolt"]);
}

//! `onefold erase`.

use std::fs;

use itertools::Itertools;
use onefold_proto::{GoldenBatch, Message};
use serde_json::json;

use crate::deliveries::{PARTS, Site};
use crate::harness::people::*;
use crate::harness::setups::embedded;
use crate::harness::{Dialect, Proxy, World};
use crate::parked::parked;
use crate::push::{parts, push, row, shop};
use crate::verify::{differences, verify};

run_on!([servers, embedded]: nothing_is_left_and_nothing_brings_it_back);
run_on!([embedded]: a_departed_party_is_erased_with_no_service_running);
run_on!([sqlite_audit]: values_left_in_a_strangers_history_go_too);
run_on!([servers]: unsent_events_are_cleared_and_one_tells_of_the_erasure);

const OLGA: [&str; 7] =
    ["Vinařová", "Olga", "8453176160", "1984-03-17", "602481937", "olga.vinarova", "Zahradní"];

/// Every table as text, or on SQLite the files' very bytes.
fn dump(world: &World) -> String {
    if world.store.dialect == Dialect::Sqlite {
        world.store.disconnect();
        let files = ["onefold.db", "onefold.db-wal"].map(|name| fs::read(world.dir().join(name)));
        return String::from_utf8_lossy(&files.into_iter().flatten().concat()).into();
    }
    let tables =
        world.store.column("SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()");
    tables.iter().flat_map(|table| world.store.column(&format!("SELECT t::text FROM {table} t"))).join("\n")
}

pub fn traces<'a>(world: &World, texts: &[&'a str]) -> Vec<&'a str> {
    let (dump, hex) = (dump(world), |text: &str| format!("{:02x}", text.bytes().format("")));
    texts.iter().copied().filter(|text| dump.contains(text) || dump.contains(&hex(text))).collect()
}

#[track_caller]
fn erase(world: &World, id: i64) -> String {
    world.onefold(&["erase", &world.entity, &id.to_string()]).succeeds()
}

fn nothing_is_left_and_nothing_brings_it_back(mut world: World) {
    // Here the key is personal too, and one of her rows refuses its id.
    let (key, old_phone) = (olga().get("email").to_owned(), phone(7));
    world.lender.recreate("VARCHAR(60)", world.lender.stamp_type());
    world.lender.db.run("CREATE UNIQUE INDEX one_each ON client (golden_id)");
    world.bank.insert_all(1, &[olga().with("phone", &old_phone), bohumil(), olga()]);
    world.lender.insert(&key, &olga());
    world.lender.insert("twin", &olga());
    world.load();
    let (id, other) = (world.bank.id(1), world.bank.id(2));
    world.bank.set(1, "phone", olga().get("phone"));
    world.bank.delete(3);
    world.wait();
    let all = [&OLGA[..], &["twin"]].concat();
    assert_eq!((traces(&world, &all), parked(&world, &[]).len()), (all.clone(), 1));

    assert!(world.onefold(&["erase", &world.entity, &id.to_string(), "999"]).fails().contains("999"));
    assert!(erase(&world, id).contains("3 of its rows"));
    assert_eq!(traces(&world, &[&all[..], &[&old_phone[4..]]].concat()), [""; 0]);
    assert_eq!(world.count(&format!("_erasures WHERE id = {id}")), 1);

    world.bank.set(1, "phone", &phone(8));
    world.lender.update(&key, "golden_id = NULL");
    world.wait();
    world.kill();
    world.start();
    world.onefold(&["resync"]).succeeds();
    world.wait();
    erase(&world, id);
    assert_eq!(verify(&world), [""; 0]);
    assert_eq!((traces(&world, &all), world.count(""), world.bank.id(2)), (vec![], 1, other));

    world.bank.delete(1);
    world.lender.delete("twin");
    world.wait();
    assert_eq!(world.store.count("onefold_suppressed WHERE NOT is_gone"), 1);
    // As when a table is emptied and loaded again.
    world.bank.insert(1, &olga().with("phone", &phone(8)));
    world.lender.insert("twin", &olga());
    world.wait();
    assert_eq!((traces(&world, &all), verify(&world)), (vec![], vec![]));
    world.bank.delete(1);
    world.lender.delete("twin");
    world.wait();
    world.bank.insert(1, &cecilie());
    world.lender.insert("twin", &tereza());
    assert!(
        world.await_id(&world.bank, 1) > other.max(id)
            && world.await_id(&world.lender, "twin") > other.max(id)
    );

    world.onefold(&["erase", &world.entity, &id.to_string(), "--lift"]).succeeds();
    world.settle();
    assert_ne!(world.lender.id(&key), id);
}

fn a_departed_party_is_erased_with_no_service_running(world: World) {
    let run = || world.onefold(&["run", "--once"]).succeeds();
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world
        .lender
        .insert(1, &olga().without(&["name", "birth_number", "birth_date", "email", "street", "phone"]));
    run();
    let ids = [world.bank.id(1), world.lender.id(1)];
    world.lender.overwrite(1, &olga());
    run();
    let id = world.lender.id(1);
    assert!(ids[0] != ids[1] && id == world.bank.id(1), "they did not merge");
    world.bank.delete(1);
    world.lender.delete(1);
    run();
    assert_eq!(traces(&world, &OLGA), OLGA);

    erase(&world, id);

    assert_eq!((traces(&world, &OLGA), world.count("_erasures")), (vec![], 2));
    world.bank.insert(1, &olga());
    run();
    assert!(!ids.contains(&world.bank.id(1)));
    world.check();
}

fn values_left_in_a_strangers_history_go_too(world: World) {
    let run = || world.onefold(&["run", "--once"]).succeeds();
    // Only the merge shows the daughter's email, and only her birth number tells her from her mother.
    let daughter = olga().with("email", "mlada@posta.cz");
    world.bank.insert(1, &olga().without(&["email"]));
    world.lender.insert(1, &daughter.clone().without(&["birth_number"]));
    run();
    let id = world.bank.id(1);
    assert_eq!(world.golden(id, "email").unwrap(), "mlada@posta.cz");
    world.lender.set(1, "birth_number", cecilie().get("birth_number"));
    run();
    assert_eq!((world.bank.id(1), world.golden(id, "email")), (id, None));

    erase(&world, world.lender.id(1));

    assert_eq!(traces(&world, &["mlada", cecilie().get("birth_number")]), [""; 0]);
    assert_eq!(world.count(&format!("_history WHERE id = {id} AND name_family = 'Vinařová'")), 2);
}

fn unsent_events_are_cleared_and_one_tells_of_the_erasure(mut world: World) {
    let mut proxy = Proxy::intercept(world.broker_url.as_mut().unwrap());
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    let id = world.bank.id(1);
    world.stop();
    proxy.cut();
    // A changed config gives every record a new version, whose events cannot leave.
    world.fields[0].1 = "{ type = 'text', match = false }".into();

    erase(&world, id);

    assert_eq!((traces(&world, &OLGA), traces(&world, &["Kvasnička"]).len()), (vec![], 1));
    let bodies = world
        .store
        .column("SELECT encode(body, 'hex') FROM onefold_outbox WHERE source = '' ORDER BY sequence");
    let bytes = |hex: &String| {
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect_vec()
    };
    let events = bodies.iter().map(|hex| GoldenBatch::decode(&bytes(hex)[..]).unwrap()).collect_vec();
    assert_eq!((events.len(), events[0].records.len(), &events[1].erased), (2, 1, &vec![id]));
    proxy.restore();
    world.load();
    assert_eq!(world.store.count("onefold_outbox"), 0);
}

#[test]
fn no_push_or_replay_brings_it_back() {
    let mut site = shop(Dialect::Postgres);
    site.start();
    site.wait();
    let secret = |version: u32| json!({ "no": "key-of-hers", "_version": version, "code": "SECRET7" });
    push(&site, json!([secret(2), row(2, 1, "nut"), { "no": "key-of-hers", "code": "unversioned" }]));
    push(&site, r#"{"code": "secret7", "#);
    push(&site, r#"{"code": "SECRET77", "#);
    site.wait();
    let (entity, id) =
        (&site.world.entity, site.select("SELECT id FROM ENTITY WHERE code = 'SECRET7'").concat());

    site.onefold(&["erase", entity, &id]).succeeds();
    push(&site, json!([secret(1), secret(2), secret(3), { "no": "key-of-hers", "code": "unversioned" }]));
    push(&site, r#"{"code": "secret7", "#);
    site.wait();
    assert!(site.onefold(&["failed", "replay", "--all"]).succeeds().contains("2 stay parked"));
    let texts = ["key-of-hers", "SECRET7\"", "secret7", "unversioned", "SECRET77"];
    assert_eq!((traces(&site.world, &texts), parts(&site)), (vec!["SECRET77"], vec!["2|nut".into()]));

    push(&site, json!({ "no": "key-of-hers", "_version": 4, "_deleted": true }));
    site.wait();
    push(&site, secret(3));
    site.wait();
    assert_eq!(
        (traces(&site.world, &texts), site.world.store.count("onefold_suppressed WHERE NOT is_gone")),
        (vec!["SECRET77"], 0)
    );
}

#[test]
fn no_delivery_brings_it_back_and_its_key_can_be_used_again() {
    let source = "[sources.erp]\nentity = 'ENTITY'\nfile = 'erp.csv'\nkey = 'no'\nsettle = '1ms'
                  fields = { code = 'code', label = 'label' }";
    let site = Site::new(embedded(), &format!("{PARTS}{source}"));
    let deliver = |rest: &str| {
        fs::write(site.world.dir().join("erp.csv"), format!("no,code,label\n1,P1,nut{rest}")).unwrap();
        site.run_once();
        parts(&site)
    };
    deliver("\n2,P2,secret\n");
    let id = site.select("SELECT id FROM ENTITY WHERE code = 'P2'").concat();
    site.onefold(&["erase", &site.world.entity, &id]).succeeds();

    for rest in ["\n2,P2,secret again\n2,P2,secret twice\n", "", "\n2,P2,secret\n"] {
        assert_eq!(deliver(rest), ["1|nut"], "{rest:?}");
    }
    assert_eq!(differences(&site.onefold(&["verify", "--json"])), [""; 0]);
    assert_eq!(traces(&site.world, &["secret"]), [""; 0]);
    deliver("\n");
    assert_eq!(deliver("\n2,P2,secret\n"), ["1|nut"]);
    deliver("\n");
    assert_eq!(deliver("\n2,P9,bolt\n"), ["1|nut", "2|bolt"]);
}

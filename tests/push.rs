//! Rows that applications publish as JSON.

use serde_json::{Value, json};

use crate::deliveries::{PARTS, Site, with_servers};
use crate::harness::setups::Setup;
use crate::harness::{Dialect, until};

pub fn shop(store: Dialect) -> Site {
    let source = "[sources.bank]\nentity = 'ENTITY'\ncapture = 'push'\nkey = 'no'\nnulls = ['-']
                  fields = { code = 'code', label = ['text.first', 'text.second'] }";
    Site::new(Setup { store, ..with_servers() }, &format!("{PARTS}{source}"))
}

pub fn row(key: u32, version: impl Into<Value>, label: &str) -> Value {
    json!({ "no": key, "_version": version.into(), "code": format!("P{key}"), "text": { "first": label, "second": "-" } })
}

pub fn push(site: &Site, message: impl ToString) {
    assert!(site.world.broker().publish_change(message.to_string().as_bytes()));
}

pub fn parts(site: &Site) -> Vec<String> {
    site.select("SELECT key, label FROM ENTITY JOIN ENTITY_links USING (id) ORDER BY key")
}

fn repeats_and_late_messages_are_harmless(store: Dialect) {
    let mut site = shop(store);
    site.world.services.push(site.onefold(&["transformer"]));
    let first = json!([row(1, 1, "bolt"), row(2, 1, "nut"), row(3, "2026-03-01T12:00:00+01:00", "pin")]);
    let is_ready =
        || site.world.store.try_rows("SELECT name FROM onefold_entities").is_ok_and(|rows| rows.len() == 1);
    until("the transformer has started", is_ready);
    until("a queue takes the rows", || site.world.broker().publish_change(first.to_string().as_bytes()));
    until("the rows are stored before any agent runs", || {
        site.world.store.try_rows("SELECT key FROM onefold_pushed").is_ok_and(|keys| keys.len() == 3)
    });
    site.world.services.push(site.onefold(&["agent"]));
    site.wait();
    assert_eq!(parts(&site), ["1|bolt", "2|nut", "3|pin"]);
    assert_eq!(site.status()["rows"], 3);

    push(&site, json!([row(1, 10, "screw"), row(1, 9, "late")]));
    push(&site, json!({ "no": "2", "_version": 2, "_deleted": true }));
    push(&site, json!({ "no": 4, "_version": 2, "_deleted": true }));
    site.wait();
    site.world.kill();

    push(&site, &first);
    push(&site, json!([row(1, 10, "screw"), row(4, 1, "deleted before it came")]));
    push(&site, json!([row(3, "2026-03-01T11:30:00Z", "peg"), row(3, "2026-03-01T13:00:00+02:00", "pin")]));
    site.run_once();
    assert_eq!(parts(&site), ["1|screw", "3|peg"]);
    assert_eq!(site.select("SELECT version FROM ENTITY ORDER BY code"), ["2", "2"]);
    assert_eq!((site.status()["rows"].clone(), site.take_parked()), (2.into(), vec![]));
}

#[test]
fn repeats_and_late_messages_are_harmless_on_postgres() {
    repeats_and_late_messages_are_harmless(Dialect::Postgres);
}

#[test]
fn repeats_and_late_messages_are_harmless_on_sqlite() {
    repeats_and_late_messages_are_harmless(Dialect::Sqlite);
}

#[test]
fn a_bad_row_is_parked_alone_and_wait_covers_the_rest() {
    let mut site = shop(Dialect::Postgres);
    site.start();
    site.wait();
    push(&site, row(1, 1, "bolt"));
    let bad = [
        (json!(7), "not a JSON object"),
        (json!({ "_version": 1, "code": "P9" }), "it lacks its key, `no`"),
        (json!({ "no": 9, "code": "P9" }), "its `_version` is missing"),
        (json!({ "no": 1, "_version": 2, "_deleted": "yes" }), "its `_deleted` is unclear"),
        (json!({ "no": 1, "_version": 2, "Code": "P1" }), "none of the mapped columns"),
        (json!({ "no": "a\0", "_version": 2, "code": "P9" }), "its key holds NUL"),
        (row(1, 1, "rival"), "another row was pushed with this key and version"),
    ];
    push(&site, "{\"no\": 2, ");
    push(&site, Value::from_iter(bad.iter().map(|(row, _)| row.clone()).chain([row(2, 1, "n\0ut")])));
    push(&site, Value::from_iter((100..2_100).map(|key| row(key, 1, "washer"))));
    site.wait();

    assert_eq!(site.world.count("_links"), 2_002);
    assert_eq!(parts(&site)[0], "1|bolt");
    let parked = site.take_parked();
    assert_eq!(parked.len(), 1 + bad.len(), "{parked:?}");
    assert!(parked[1..].iter().zip(&bad).all(|(reason, (_, part))| reason.contains(part)), "{parked:?}");
}

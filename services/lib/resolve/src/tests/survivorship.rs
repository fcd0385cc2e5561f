//! Which values become golden.

use onefold_model::{Entity, Region, Rule, Survive};

use super::fixture::{Store, entity};
use crate::clean::Dictionaries;

/// Rows link on their first field, so that any values can be set against each other.
fn keyed(region: Region, types: &str) -> Entity {
    Entity { match_on: vec![0], ..entity(region, &format!("id {types}")) }
}

#[test]
fn each_rule_picks_its_value() {
    let rows = [
        ("a1", "17|9|x", 5),
        ("a2", "17|-100.25|", 3),
        ("a3", "17|12|", 1),
        ("b1", "17|10|", 9),
        ("b2", "17|12|", 2),
    ];
    for (rule, expected) in [
        (Rule::MostRecent, "10"),
        (Rule::MostFrequent, "12"),
        (Rule::MostComplete, "-100.25"),
        (Rule::BestRecord, "9"),
        (Rule::Max, "12"),
        (Rule::Min, "-100.25"),
        (Rule::Priority, "12"),
    ] {
        let mut entity = keyed(Region::Us, "number text");
        entity.fields[1].survive = Some(Survive { rule, sources: vec!["b".into(), "a".into()] });
        let mut store = Store::new(&entity);
        rows.iter().for_each(|&(name, row, at)| _ = store.stage_at(name, row, Some(at)));
        store.stage_at("b3", "17|not a number|x", Some(99));
        store.resolver.resolve();
        assert_eq!(store.golden("a1"), format!("17|{expected}|x"), "{rule}");
    }
}

#[test]
fn priority_falls_to_the_next_source_and_ties_go_to_the_configs_order() {
    let mut entity = keyed(Region::Us, "text text");
    entity.fields[1].survive = Some(Survive { rule: Rule::Priority, sources: vec!["b".into()] });
    let mut store = Store::new(&entity);
    store.stage("a5", "17|first|first");
    store.put("b1", "17|second|second");
    assert_eq!(store.golden("a5"), "17|second|first");
    store.put("b1", "17||second");
    assert_eq!(store.golden("a5"), "17|first|first");
}

#[test]
fn a_change_time_moves_only_with_its_fields_value() {
    let mut store = Store::new(&keyed(Region::Us, "street phone"));
    store.stage_at("a1", "17|4 Old Mill Road|4156120001", Some(2015));
    store.stage_at("b1", "17|9 New Quay|4156120002", Some(2024));
    store.resolver.resolve();

    assert!(!store.stage_at("a1", "17|4 Old Mill Road|4156120001", Some(2026)));
    assert_eq!(store.resolver.resolve(), crate::Outcome::default());
    store.stage_delete("a1");
    store.stage_at("a1", "17|4 Old Mill Road|4156120003", Some(2026));
    store.resolver.resolve();
    assert_eq!(store.golden("a1"), "17|9 New Quay|+14156120003");
}

#[test]
fn addresses_and_names_survive_whole() {
    let mut store = Store::new(&keyed(Region::Us, "given_name middle_name family_name street city postcode"));
    store.stage_at("a1", "17|A|J|Reeve|4 Old Mill Road|Boston|02139", Some(1));
    store.stage_at("a2", "17|Anton||Greeve|9 New Quay||", Some(3));
    store.stage_at("a3", "17|Tony|K|Reeve||Chicago|60614", Some(4));
    store.resolver.resolve();
    assert_eq!(store.golden("a1"), "17|Anton||Greeve|9 New Quay||");

    store.stage_at("b1", "17|Anton|L|Greeve|9 New Quay|Dover|19901", Some(2));
    store.resolver.resolve();
    assert_eq!(
        store.golden("a1"),
        "17|Anton|L|Greeve|9 New Quay|Dover|19901",
        "gaps fill from the same address"
    );
}

#[test]
fn a_valid_national_id_supplies_and_corrects_birth_date_and_sex() {
    let mut store = Store::new(&keyed(Region::Cz, "national_id birth_date sex"));
    store.stage_all(
        1,
        ["17||1978-12-04|", "17||1978-12-04|", "17|780412/3459||", "18|780412/3450|1980-02-03|"],
    );
    store.resolver.resolve();
    assert_eq!(store.golden("a1"), "17|7804123459|1978-04-12|male");
    assert_eq!(store.golden("a4"), "18||1980-02-03|");
    let date = store.resolver.explain(store.id("a1")).unwrap().values.remove(2);
    assert_eq!((&*date.origin.key, date.rule), ("3", "national_id"));
}

#[test]
fn the_reference_fills_in_and_corrects_a_postcode() {
    let mut dictionaries = Dictionaries::default();
    dictionaries.add_place("Korunní", "Praha", "12000");
    let mut store = Store::with_dictionaries(&keyed(Region::Cz, "street city postcode"), &dictionaries);
    store.stage_all(1, ["17|Korunní 5|Praha|", "18|Korunní 7|Praha 2|19900", "19|Údolní 3|Brno|60200"]);
    store.resolver.resolve();
    let postcodes = ["a1", "a2", "a3"].map(|name| store.golden(name).rsplit('|').next().unwrap().to_owned());
    assert_eq!(postcodes, ["12000", "12000", "60200"]);
}

#[test]
fn a_row_that_is_loaded_again_has_changed_only_what_differs() {
    let row =
        |phone: &str, email: &str| format!("Anna Berg|1980-05-17|12 Elm Road|94110|{phone}|{email}@mail.org");
    let mut store = Store::people();
    store.stage_at("a1", &row("4156020001", "anna"), Some(100));
    store.stage_at("b1", &row("4156020002", "anna"), Some(200));
    store.resolver.resolve();
    store.delete("a1");
    store.stage_at("a7", &row("4156020001", "berg"), Some(300));
    assert_eq!(store.resolver.resolve().redated.len(), 1);
    assert!(store.golden("a7").ends_with("+14156020002|berg@mail.org"), "{}", store.golden("a7"));
}

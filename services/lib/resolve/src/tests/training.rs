//! Training without labels.

use onefold_model::Region;
use rand::prelude::*;

use super::fixture::{PEOPLE, Store, birth_date, entity, misspell, person, strangers, word};
use crate::Level;
use crate::model::HOUSEHOLD;
use crate::schema::Kind;

#[test]
fn training_recovers_the_parameters_that_generated_the_data() {
    const PAIRS: usize = 2500;
    const COUPLES: usize = 1500;
    let mut random = StdRng::seed_from_u64(9);
    let mut rows = strangers(10, 3000);
    for _ in 0..PAIRS {
        let (mut row, other) = (person(&mut random), person(&mut random));
        rows.push(row.join("|"));
        if random.random_bool(0.2) {
            row[0] = misspell(&row[0], &mut random);
        }
        for (fields, chance) in [(1..2, 0.05), (2..4, 0.3), (5..6, 0.4)] {
            if random.random_bool(chance) {
                row[fields.clone()].clone_from_slice(&other[fields]);
            }
        }
        rows.push(row.join("|"));
    }
    for _ in 0..COUPLES {
        let (mut row, other) = (person(&mut random), person(&mut random));
        rows.push(row.join("|"));
        row[0] = format!("{} {}", word(&mut random, 3), row[0].split(' ').nth(1).unwrap());
        (row[1], row[5]) = (birth_date(&mut random), other[5].clone());
        if random.random_bool(0.75) {
            row[4] = other[4].clone();
        }
        rows.push(row.join("|"));
    }
    let mut store = Store::people();
    store.stage_all(0, &rows);
    let model = store.resolver.train();

    let of = |kind| model.attributes.iter().find(|attribute| attribute.kind == kind).unwrap();
    let all_pairs = (rows.len() * rows.len() / 2) as f32;
    for (what, learnt, actual) in [
        ("pairs of one party", model.same.odds * all_pairs, PAIRS as f32),
        ("couples", model.kin[HOUSEHOLD].odds * all_pairs, COUPLES as f32),
        ("moves", 1.0 - model.same.same_address, 0.3),
        ("misspelt family names", of(Kind::Family).m[Level::Typo as usize], 0.2),
        ("wrong birth dates", of(Kind::BirthDate).m[Level::Different as usize], 0.05),
        ("other emails", of(Kind::Email).m[Level::Different as usize], 0.4),
        ("couples' phones", of(Kind::Phone).shared[HOUSEHOLD], 0.25),
        ("strangers' birth dates", of(Kind::BirthDate).u[Level::Exact as usize], 1.0 / (75.0 * 12.0 * 28.0)),
    ] {
        assert!((learnt / actual - 1.0).abs() < 0.2, "{what}: learnt {learnt}, not {actual}");
    }
    assert_eq!(store.resolver.model().trained_on(), 0, "training installs nothing");
}

#[test]
fn degenerate_data_gives_finite_weights_that_still_match() {
    let one = strangers(1, 1).remove(0);
    let emptied = |row: &String| format!("{}|", row.rsplit_once('|').unwrap().0);
    let doubled = |row: &String| format!("{row}|{}", row.split('|').nth(1).unwrap());
    let twice = format!("{PEOPLE} birth_date");
    for (types, rows) in [
        (PEOPLE, vec![one.clone()]),
        (PEOPLE, strangers(2, 30)),
        (PEOPLE, vec![one.clone(); 30]),
        (PEOPLE, vec![one; 300]),
        (PEOPLE, vec!["|||||".to_owned(); 30]),
        (PEOPLE, strangers(3, 30).iter().map(emptied).collect()),
        (&twice, strangers(4, 30).iter().map(doubled).collect()),
    ] {
        let mut store = Store::new(&entity(Region::Us, types));
        store.stage_all(10, &rows);
        store.train();
        let distinct = if rows[0] == "|||||" || rows.get(1) != Some(&rows[0]) { rows.len() } else { 1 };
        assert_eq!(store.clusters().len(), distinct, "{}", rows[0]);
        for attribute in &store.resolver.model().attributes {
            let chances = attribute.m.iter().chain(&attribute.u).chain([&attribute.unlisted]);
            assert!(chances.clone().all(|chance| (1e-12..=1.0).contains(chance)), "{attribute:?}");
        }
        let padding = "|".repeat(types.split(' ').count() - 4);
        store.stage("a1", &format!("Orla Vintner|1964-07-30|18 Quarry Lane|02139{padding}"));
        store.put("a2", &format!("Orla Vinter|1964-07-30|18 Quarry Lane|02139{padding}"));
        assert_eq!(store.id("a1"), store.id("a2"), "{}", rows[0]);
    }
}

#[test]
fn a_model_of_other_fields_falls_back_to_the_priors_for_the_new_ones() {
    let mut old = Store::new(&entity(Region::Us, "email person_name"));
    old.stage_all(0, ["a@mail.org|Orla Vintner", "b@mail.org|Bram Quillon"]);
    let mut new = Store::people();
    new.resolver.set_model(old.resolver.train());
    new.stage_all(0, strangers(1, 2).iter().chain(&strangers(1, 1)));
    assert_eq!(new.resolver.resolve().touched, [1, 2]);
}

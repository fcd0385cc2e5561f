//! Stewards' rulings: what they do, and what they outlast.

use rand::prelude::*;

use super::fixture::*;
use crate::{RecordId, Verdict};

const ANNA: &str = "Anna Berg|1980-05-17|12 Elm Road|94110|4156021937|anna.berg@mail.org";
const CARL: &str = "Carl Dunn|1961-11-02|408 Mill Road|60614|3127319052|cdunn@mail.org";
const EVE: &str = "Eve Foss|1992-07-25|73 Field Road|10027|2127753168|eve92@mail.org";
const PHONE: usize = 4;

impl Store {
    fn records(&self, names: &[&str]) -> Vec<RecordId> {
        names
            .iter()
            .map(|name| locate(name))
            .map(|(source, key)| self.resolver.find(source, key).unwrap())
            .collect()
    }

    fn rule(&mut self, number: i64, verdict: Verdict, a: &[&str], b: &[&str]) {
        let (a, b) = (self.records(a), self.records(b));
        self.resolver.rule((number, 0), verdict, [&a, &b], (0, Vec::new()));
        self.resolver.resolve();
    }

    fn pin(&mut self, (number, at): (i64, i64), verdict: Verdict, names: &[&str], phone: Option<&str>) {
        let records = self.records(names);
        self.resolver.rule((number, at), verdict, [&records, &[]], (0, vec![(PHONE, phone.map(Into::into))]));
        assert_eq!(self.resolver.resolve().touched, [self.id(names[0])]);
    }

    fn undo(&mut self, number: i64) {
        self.resolver.withdraw(number);
        self.resolver.resolve();
    }

    fn phone(&self, name: &str) -> String {
        self.golden(name).split('|').nth(PHONE).unwrap().to_owned()
    }
}

fn store(rows: &[(&str, &str)]) -> Store {
    let mut store = Store::people();
    rows.iter().for_each(|(name, row)| _ = store.put(name, row));
    store
}

#[test]
fn a_merge_outlasts_edits_and_training_and_its_undoing_gives_the_ids_back() {
    let mut store = store(&[("a1", ANNA), ("b1", CARL)]);
    let ids = (store.id("a1"), store.id("b1"));
    store.rule(1, Verdict::Same, &["a1"], &["b1"]);
    store.put("b1", &CARL.replace("3127319052", "3127310000"));
    store.put("b2", CARL);
    store.stage_all(10, strangers(1, 50));
    store.train();
    assert_eq!((store.id("b1"), store.id("b2")), (ids.0, ids.0));
    store.undo(1);
    assert_eq!((store.id("a1"), store.id("b1"), store.id("b2")), (ids.0, ids.1, ids.1));
}

#[test]
fn a_third_record_that_fits_both_sides_of_a_split_waits_for_review() {
    let mut store = store(&[("a1", ANNA), ("b1", ANNA)]);
    store.rule(1, Verdict::Apart, &["a1"], &["b1"]);
    assert_eq!((store.clusters().len(), store.doubts().len()), (2, 0));
    store.put("b2", ANNA);
    assert_eq!((store.clusters().len(), store.doubts().len()), (3, 2));
    store.rule(2, Verdict::Same, &["b2"], &["b1"]);
    assert_eq!((store.clusters().len(), store.doubts().len()), (2, 0));
    assert_eq!(store.id("b2"), store.id("b1"));
    let (a, b) = (store.records(&["a1"]), store.records(&["b1", "b2"]));
    assert_eq!(store.resolver.ruling_between(Verdict::Apart, &a, &b), Some(1));
    assert_eq!(store.resolver.ruling_between(Verdict::Same, &a, &b), None);
}

#[test]
fn a_ruling_follows_its_party_to_a_new_key_and_not_its_key_to_a_new_party() {
    let mut store = store(&[("a1", ANNA), ("b1", CARL)]);
    store.rule(1, Verdict::Same, &["a1"], &["b1"]);
    store.put("b1", EVE);
    assert_ne!(store.id("b1"), store.id("a1"));
    store.put("b7", CARL);
    assert_eq!(store.id("b7"), store.id("a1"));

    let id = store.id("a1");
    store.stage_delete("a1");
    store.delete("b7");
    store.stage("a8", ANNA);
    store.put("b8", CARL);
    assert_eq!((store.id("a8"), store.id("b8")), (id, id));
}

#[test]
fn a_set_value_stands_and_an_edit_gives_way_to_a_later_change() {
    let mut store = store(&[("a1", ANNA)]);
    let change = |store: &mut Store, phone: &str, at| {
        store.stage_at("a1", &ANNA.replace("4156021937", phone), Some(at));
        store.resolver.resolve();
    };
    store.pin((1, 100), Verdict::Edit, &["a1"], Some("415 602 0001"));
    assert_eq!(store.phone("a1"), "+14156020001");
    change(&mut store, "4156020002", 200);
    assert_eq!(store.phone("a1"), "+14156020002");
    store.pin((2, 300), Verdict::Set, &["a1"], None);
    change(&mut store, "4156020003", 400);
    assert_eq!(store.phone("a1"), "");
    store.undo(2);
    assert_eq!(store.phone("a1"), "+14156020003");
}

#[test]
fn after_a_split_only_one_part_has_a_set_value() {
    let mut store = store(&[("a1", ANNA), ("b1", CARL)]);
    store.rule(1, Verdict::Same, &["a1"], &["b1"]);
    store.pin((2, 0), Verdict::Set, &["b1", "a1"], Some("4156020001"));
    store.undo(1);
    assert_eq!((store.phone("a1"), store.phone("b1")), ("+14156020001".into(), "+13127319052".into()));
    assert!(store.resolver.rulings_on(&store.records(&["b1"])).is_empty());
    store.delete("a1");
    assert_eq!(store.phone("b1"), "+13127319052");
}

#[test]
fn rulings_hold_among_random_changes_and_a_full_resolve_agrees() {
    for seed in 0..30 {
        let (mut random, mut store) = (StdRng::seed_from_u64(seed), Store::people());
        let (people, mut ruled) = (strangers(seed, 5), Vec::new());
        for number in 1..60 {
            let [a, b] = [(); 2].map(|()| format!("a{}", random.random_range(0..14)));
            let id = |name: &str| store.resolver.find(0, &name[1..]).map(|_| store.id(name));
            match (random.random_range(0..6), id(&a), id(&b)) {
                (0, Some(_), _) => _ = store.delete(&a),
                (1, ..) if !ruled.is_empty() => {
                    store.undo(ruled.swap_remove(random.random_range(0..ruled.len())))
                }
                (2 | 3, Some(x), Some(y)) if a != b => {
                    let members = |id| store.resolver.golden(id).unwrap().members().collect::<Vec<_>>();
                    let (mut ours, mut theirs) = (members(x), members(y));
                    let (verdict, against) = if x == y {
                        (Verdict::Apart, Verdict::Same)
                    } else {
                        (Verdict::Same, Verdict::Apart)
                    };
                    if x == y {
                        ours = store.records(&[&a]);
                        theirs.retain(|record| *record != ours[0]);
                    }
                    if store.resolver.ruling_between(against, &ours, &theirs).is_none() {
                        store.resolver.rule((number, 0), verdict, [&ours, &theirs], (0, Vec::new()));
                        store.resolver.resolve();
                        assert_eq!(store.id(&a) == store.id(&b), x != y, "seed {seed}, step {number}");
                        ruled.push(number);
                    }
                }
                _ => _ = store.put(&a, people.choose(&mut random).unwrap()),
            }
            let before = store.clusters();
            if number % 10 == 0 {
                store.resolver.set_model(store.resolver.model().clone());
                store.resolver.resolve();
                assert_eq!(store.clusters(), before, "seed {seed}, step {number}");
            }
        }
    }
}

#[test]
fn a_trial_of_a_threshold_counts_what_it_would_merge() {
    let mut store = store(&[("a1", "Anna Berg|1980-05-17||||"), ("b1", ANNA), ("b2", CARL), ("a2", CARL)]);
    store.rule(1, Verdict::Apart, &["a2"], &["b2"]);
    let now = store.clusters().len() as f64;
    let survey = store.resolver.survey_weights(&[0.1, 1.0 - 1e-15]);
    assert_eq!([now + survey.trials[0].change, now + survey.trials[1].change], [3.0, 4.0]);
    assert_eq!(store.resolver.survey_sources()[0].fields[PHONE], (1, 0));
}

#[test]
fn a_ruled_street_with_a_number_replaces_the_house_number() {
    let mut store = Store::new(&entity(onefold_model::Region::De, "street house_number city"));
    store.put("a1", "Altweg|6|Berlin");
    for (number, street, golden) in
        [(1, "Ringstraße", "Ringstraße|6|Berlin"), (2, "Ringstraße 5", "Ringstraße 5||Berlin")]
    {
        let records = store.records(&["a1"]);
        store.resolver.rule((number, 0), Verdict::Set, [&records, &[]], (0, vec![(0, Some(street.into()))]));
        store.resolver.resolve();
        assert_eq!(store.golden("a1"), golden);
    }
}

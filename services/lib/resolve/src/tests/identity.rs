//! Ids last, and never name another party.

use onefold_model::{Entity, Region};

use super::fixture::{Store, entity, strangers};
use crate::Retired;

const BRAM: &str = "Bram Quillon|1971-03-09|4 Old Mill Road|94110|4156120001|bram@quillon.org";
const CLEO: &str = "Cleo Marsh|1988-11-23|71 Heron Street|60614|3125980002|cleo.marsh@mail.org";
const ORLA: &str = "Orla Vintner|1964-07-30|18 Quarry Lane|02139|6178450003|ovintner@post.org";
/// Two rows of Bram that share too little to match, until `BRAM` connects them.
const BRAM_AT_HOME: &str = "Bram Quillon||4 Old Mill Road|94110|4156120001|";
const BRAM_ONLINE: &str = "|1971-03-09||||bram@quillon.org";

fn store(rows: &[&str]) -> Store {
    let mut store = Store::people();
    store.stage_all(1, rows);
    store.resolver.resolve();
    store
}

#[test]
fn a_merge_keeps_the_oldest_id_and_a_split_takes_the_other_back() {
    let mut store = store(&[BRAM_AT_HOME, BRAM_ONLINE]);
    assert_eq!((store.id("a1"), store.id("a2")), (1, 2));

    let merge = store.put("a0", BRAM);
    assert_eq!((merge.touched, merge.retired), (vec![1], vec![Retired { id: 2, into: Some(1) }]));
    assert_eq!(store.clusters().len(), 1);

    let split = store.delete("a0");
    assert_eq!((split.touched, split.retired), (vec![1, 2], vec![]));
    assert_eq!((store.id("a1"), store.id("a2"), store.resolver.redirect(2)), (1, 2, None));
}

#[test]
fn a_redirect_follows_its_party_through_later_merges_and_its_end() {
    let mut store =
        store(&["||4 Old Mill Road|94110|4156120001|", "Bram Quillon|1971-03-09||||", BRAM_ONLINE]);
    store.put("a4", "Bram Quillon|1971-03-09||||bram@quillon.org");
    assert_eq!(store.resolver.redirect(3), Some(2));

    let outcome = store.put("a1", BRAM);
    assert_eq!(outcome.retired, [2, 3].map(|id| Retired { id, into: Some(1) }));

    ["a1", "a2", "a3", "a4"].into_iter().for_each(|name| store.stage_delete(name));
    assert_eq!(store.resolver.resolve().retired, [1, 2, 3].map(|id| Retired { id, into: None }));
}

#[test]
fn in_a_split_the_unedited_part_keeps_the_id_and_then_the_largest() {
    let mut edited = store(&[BRAM, BRAM]);
    edited.put("a1", "Bram Quillon|2003-05-17|4 Old Mill Road|94110||");
    assert_eq!((edited.id("a1"), edited.id("a2")), (2, 1));

    let mut unequal = store(&[BRAM_ONLINE, BRAM, BRAM_AT_HOME, BRAM_AT_HOME]);
    unequal.delete("a2");
    assert_eq!((unequal.id("a1"), unequal.id("a3"), unequal.id("a4")), (2, 1, 1));
}

#[test]
fn a_lower_key_and_the_founders_delete_leave_the_id_alone() {
    let mut store = store(&[CLEO, BRAM]);
    store.put("a0", BRAM);
    assert!(store.delete("a2").retired.is_empty());
    assert_eq!(store.id("a0"), 2);
}

#[test]
fn corrections_and_moves_keep_a_lone_records_id() {
    for edit in [
        "Bram Quillan|1971-03-09|4 Old Mill Road|94110|4156120001|bram@quillon.org",
        "Abraham Quillon|1971-03-09|4 Old Mill Road|94110||",
        "Bram Quillon|1958-12-01|4 Old Mill Road|94110||",
        "Bram Quillon|1971-03-09|9 New Quay|10027|2128660009|bq@work.org",
        "Bram Tolvane|1971-03-09|9 New Quay|10027|2128660009|bt@work.org",
        "Bram Quillon||9 New Quay|10027|2128660009|bq@work.org",
        "Piet Korl|1971-03-09|4 Old Mill Road|94110|4156120001|bram@quillon.org",
        "|||||",
    ] {
        let mut store = store(&[BRAM]);
        let outcome = store.put("a1", edit);
        assert_eq!((store.id("a1"), outcome.touched, outcome.ghosts_added), (1, vec![1], vec![]), "{edit}");
    }
}

#[test]
fn a_row_overwritten_by_another_party_gets_a_new_id_until_that_is_undone() {
    for other in [
        CLEO,
        "Cleo Marsh|||||",
        "Cleo Quillon|1999-08-14|4 Old Mill Road|94110||",
        "Cleo Marsh||71 Heron Street|60614||",
    ] {
        let mut store = store(&[BRAM]);
        assert_eq!(store.put("a1", other).retired, [Retired { id: 1, into: None }], "{other}");
        assert_eq!(store.id("a1"), 2);
        store.put("a1", BRAM);
        assert_eq!(store.id("a1"), 1);
    }
}

#[test]
fn a_changed_key_keeps_the_id_whichever_half_comes_first() {
    let mut together = store(&[BRAM]);
    together.stage_delete("a1");
    let outcome = together.put("a9041", BRAM);
    assert!(
        outcome.retired.is_empty() && outcome.ghosts_added.is_empty() && outcome.ghosts_dropped.is_empty()
    );

    let mut delete_first = store(&[BRAM]);
    let ghost = delete_first.delete("a1").ghosts_added.remove(0);
    assert_eq!(delete_first.put("a9041", &BRAM.replace("Quillon", "Quilon")).ghosts_dropped, [ghost.number]);

    let mut insert_first = store(&[BRAM]);
    insert_first.put("a9041", BRAM);
    insert_first.delete("a1");
    for store in [together, delete_first, insert_first] {
        assert_eq!((store.id("a9041"), store.resolver.len()), (1, 1));
    }
}

#[test]
fn a_truncate_and_reload_keeps_ids_and_a_reused_key_inherits_nothing() {
    for resolve_between in [true, false] {
        let sparse = "Ivo|||||";
        let mut store = store(&[BRAM, CLEO, ORLA, sparse, sparse]);
        (1..=5).for_each(|key| store.stage_delete(&format!("a{key}")));
        if resolve_between {
            assert_eq!(store.resolver.resolve().retired.len(), 5);
        }
        store.stage_all(1, [&strangers(1, 1)[0], CLEO, BRAM]);
        store.stage_all(7, [sparse, sparse]);
        store.resolver.resolve();
        assert_eq!(["a1", "a2", "a3", "a7", "a8"].map(|name| store.id(name)), [6, 2, 1, 4, 5]);
        assert!(store.resolver.golden(3).is_none());
    }
}

#[test]
fn edits_and_deletes_undo_a_merge() {
    let mut store = store(&["Bram Quillon|1971-03-09|4 Old Mill Road|94110||", BRAM, ORLA]);
    assert!(store.golden("a1").contains("+14156120001"));

    store.put("a2", "Cleo Marsh|1988-11-23|71 Heron Street|60614|4156120001|");
    assert_eq!((store.id("a1"), store.id("a2")), (1, 3));
    assert!(!store.golden("a1").contains("+14156120001") && store.golden("a2").contains("+14156120001"));

    store.put("a3", "Bram Quilon|1971-03-09|4 Old Mill Road|94110||");
    assert_eq!(store.id("a3"), 1);
    store.stage_delete("a1");
    assert_eq!(store.delete("a3").retired, [Retired { id: 1, into: None }]);
    assert!(store.resolver.golden_ids().eq([3]));
}

#[test]
fn ids_survive_a_new_model() {
    let mut store = Store::people();
    store.stage_all(1, strangers(2, 200).iter().chain(&strangers(2, 50)));
    store.resolver.resolve();
    let outcome = store.train();
    assert!(outcome.relinked.is_empty() && outcome.retired.is_empty());
    assert_eq!(outcome.touched.len(), 200);
}

#[test]
fn endless_overwriting_and_reloading_holds_a_bounded_number_of_rows() {
    let mut store = Store::new(&Entity { match_on: vec![0], ..entity(Region::Us, "id") });
    for round in 0..30 {
        store.stage_all(1, (0..1000).map(|row| format!("K{round}-{row}")));
        (2000..2100).for_each(|key| store.stage_delete(&format!("a{key}")));
        store.resolver.resolve();
        store.stage_all(2000, ["B-4711"; 100]);
        store.resolver.resolve();
    }
    assert!(store.resolver.corpus.records.bound() < 12_200);
    assert_eq!(store.id("a2000"), 1001);
}

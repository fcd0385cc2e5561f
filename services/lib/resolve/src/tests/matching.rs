//! Who is matched and who is not, before any training and after.

use onefold_model::Region;
use rand::prelude::*;

use super::fixture::{PEOPLE, Store, birth_date, entity, misspell, person, strangers, values, word};
use crate::Level;

const NO_DATA: &[String] = &[];

/// A store before training, and stores trained on few rows, on no duplicates and on many.
fn stores() -> Vec<(&'static str, Store)> {
    let mut random = StdRng::seed_from_u64(3);
    let mut duplicates = strangers(4, 200);
    for row in duplicates.clone() {
        let (name, rest) = row.split_once('|').unwrap();
        duplicates.push(format!("{}|{rest}", misspell(name, &mut random)));
    }
    let mut stores = vec![("untrained", Store::people())];
    for (label, rows) in [
        ("empty", NO_DATA),
        ("five", &strangers(1, 5)),
        ("clean", &strangers(2, 600)),
        ("duplicates", &duplicates),
    ] {
        let mut store = Store::people();
        store.stage_all(100, rows);
        store.train();
        stores.push((label, store));
    }
    stores
}

fn assert_pairs(store: &mut Store, label: &str, joined: bool, pairs: &[[&str; 2]]) {
    for [a, b] in pairs {
        store.stage("a1", a);
        store.put("b1", b);
        let [first, second] = [0, 1].map(|source| store.resolver.find(source, "1").unwrap());
        assert_eq!(
            store.id("a1") == store.id("b1"),
            joined,
            "{label}: {a} and {b}: {}",
            store.resolver.compare(first, second)
        );
    }
}

#[test]
fn duplicates_join() {
    let orla = "Orla Vintner|1964-07-30|18 Quarry Lane|02139||";
    let pairs = [
        [orla, "Orla Vinter|1964-07-30|18 Quarry Lane|02139||"],
        [orla, "Orlla Vintnre|1964-07-30|18 Quarry Ln|02139||"],
        [orla, "VINTNER Orla|30 July 1964|18 Quarry Ln.|||"],
        [orla, "Orla Vintner|1964-07-30|5 Heron Street|60614||"],
        [orla, "Orla Vintner|1964-07-03|18 Quarry Lane|02139||"],
        [orla, "Orla Marsh|1964-07-30|18 Quarry Lane|02139||"],
        ["Robert Korl|1950-02-11|2 Elm Road|10027||", "Bob Korl|1950-02-11|2 Elm Road|10027||"],
        ["Jonathan Reeve|1950-02-11|2 Elm Road|10027||", "Jonathon Reeve|1950-02-11|2 Elm Road|10027||"],
        ["Katherine Reeve|1950-02-11|2 Elm Road|10027||", "Katharine Reeve|1950-02-11|2 Elm Road|10027||"],
        ["Björn Reeve|1950-02-11|2 Elm Road|10027||", "Reeve, Bjoern|1950-02-11|2 Elm Road|10027||"],
        ["Ivo Lantry|1983-04-02|||4156120001|", "Ivo Lantry|1983-04-02||||ivo@lantry.org"],
        ["Ivo Lantry|1983-04-02||||ivo@lantry.org", "Ivo Lantry|||||IVO@lantry.org"],
    ];
    stores().iter_mut().for_each(|(label, store)| assert_pairs(store, label, true, &pairs));
}

const RELATIVES: [[&str; 2]; 7] = [
    [
        "Mara Tolvane|1990-06-14|7 Birch Road|94110|4156120001|",
        "Maya Tolvane|1990-06-14|7 Birch Road|94110|4156120001|",
    ],
    [
        "Peter Lind|2011-02-03|5 Oak Road|94111|4156120002|l@mail.org",
        "Simon Lind|2011-02-03|5 Oak Road|94111|4156120002|l@mail.org",
    ],
    [
        "Edda Korl|1961-01-20|3 Fen Lane|10027|2128660009|korls@mail.org",
        "Piet Korl|1959-09-02|3 Fen Lane|10027|2128660009|korls@mail.org",
    ],
    [
        "Nina Brandt||80 Canal Way|33101|3054720019|brandts@mail.org",
        "Karl Brandt||80 Canal Way|33101|3054720019|brandts@mail.org",
    ],
    [
        "Anton Reeve|1952-04-18|12 Mill Street|60614|3125980002|",
        "Anton Reeve|1981-10-07|12 Mill Street|60614|3125980002|",
    ],
    ["Hugo Dunmore Sr.||47 Summit Avenue|80203||", "Hugo Dunmore Jr.||47 Summit Avenue|80203||"],
    ["Lee Joseph||9 Ash Road|73301||", "Lee Anna||9 Ash Road|73301||"],
];

#[test]
fn twins_couples_and_fathers_and_sons_stay_apart() {
    for (label, store) in &mut stores() {
        assert_pairs(store, label, false, &RELATIVES);
        store.stage_all(10, RELATIVES[..6].as_flattened());
        store.train();
        for key in (10..22).step_by(2) {
            let explanation = store.resolver.explain(store.id(&format!("a{key}"))).unwrap();
            assert_eq!(explanation.records.len(), 1, "{label}, trained on the relatives too: {explanation}");
        }
    }
}

#[test]
fn sources_with_different_fields_meet_on_what_they_share() {
    let mut store = Store::new(&entity(
        Region::Cz,
        "person_name national_id birth_date phone email street city postcode",
    ));
    let bank = "Ing. Jan Novák|780412/3459|1978-04-12|603 123 456||Vinohradská 1511/230|Praha 10|100 00";
    let same = [
        [bank, "NOVAK Jan|7804123459|||jan@seznam.cz|Korunní 5||12000"],
        [bank, "Honza Novák||||jan@seznam.cz|ul. Vinohradská 230||10000"],
        ["Jan Novák|780412/3459||||Korunní 5||12000", "Jan Novak||12. 4. 1978|||Korunni 5|Praha|"],
    ];
    assert_pairs(&mut store, "one", true, &same);
    let different = [
        [bank, "Jana Nováková||||jana@seznam.cz|Vinohradská 1511/230||10000"],
        [bank, "Jan Novák|040229/0075||603 123 456||Vinohradská 1511/230||10000"],
        [bank, "Jan Novák||||novak@email.cz|Údolní 3||60200"],
    ];
    assert_pairs(&mut store, "two", false, &different);
}

#[test]
fn a_record_that_fits_two_people_joins_neither_and_goes_to_review() {
    let rows = [
        "Jon Averill|1961-05-02|221-45-7788|4156120001|",
        "Joan Averill|1988-09-17|530-12-9034||joan@averill.org",
        "J. Averill|||4156120001|joan@averill.org",
    ];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut store = Store::new(&entity(Region::Us, "person_name birth_date national_id phone email"));
        order.into_iter().for_each(|row| _ = store.put(&format!("a{row}"), rows[row]));
        assert_eq!(store.clusters().len(), 3);
        assert!(store.doubts().iter().all(|doubt| doubt.1 == "a2") && !store.doubts().is_empty());
    }
}

#[test]
fn checksummed_ids_that_differ_keep_records_apart_even_through_a_third() {
    let mut store = Store::new(&entity(Region::Cz, "person_name national_id email street"));
    let row = |id| format!("Jan Novák|{id}|jan@seznam.cz|Korunní 5");
    store.stage_all(1, ["780412/3459", "", "700305/1100"].map(row));
    store.resolver.resolve();
    assert_ne!(store.id("a1"), store.id("a3"));
    store.put("a3", &row("780412/3450"));
    assert_eq!(store.clusters().len(), 1, "an id that fails its checksum is only a slip");
}

#[test]
fn strangers_born_on_one_day_stay_apart_though_their_ids_are_alike() {
    let mut random = StdRng::seed_from_u64(11);
    // Nine digits have no checksum, so no veto helps.
    let numbers = rand::seq::index::sample(&mut random, 3 * 12 * 28 * 100, 3000).into_iter().map(|at| {
        let (day, serial) = (at / 100, at % 100);
        format!("{}{:02}{:02}/4{serial:02}", 47 + day / 336, day / 28 % 12 + 1, day % 28 + 1)
    });
    let row = |number| format!("{} {}|{number}", word(&mut random, 2), word(&mut random, 4));
    let mut store = Store::new(&entity(Region::Cz, "person_name national_id"));
    store.stage_all(10, numbers.map(row));
    store.train();
    assert_eq!(store.clusters().len(), 3000);
    assert_pairs(&mut store, "a slip", true, &[["Jan Vinař|480412/345", "Jan Vinař|480412/346"]]);
}

#[test]
fn a_text_that_repeats_the_name_is_not_counted_again() {
    let mut store = Store::new(&entity(Region::Gb, "given_name family_name text"));
    assert_pairs(
        &mut store,
        "namesakes",
        false,
        &[["John|Smith|Mr John Smith", "John|Smith|Mr John Smith."]],
    );
    let noted = "John|Smith|keeps bees in Quorn";
    assert_pairs(&mut store, "a text of its own", true, &[[noted, noted]]);
}

#[test]
fn fillers_link_nobody_and_never_survive() {
    let mut random = StdRng::seed_from_u64(5);
    let rows = (0..500).map(|row| {
        let [name, _, street, postcode, ..] = person(&mut random);
        let (name, phone) =
            (if row < 50 { "Unknown" } else { &name }, if row % 5 < 2 { "4156120001" } else { "000000000" });
        format!("{name}|1900-01-01|{street}|{postcode}|{phone}|none@example.invalid")
    });
    let mut store = Store::people();
    store.stage_all(0, rows);
    store.resolver.resolve();
    assert_eq!(store.clusters().len(), 500);
    store.train();
    assert_eq!(store.clusters().len(), 500);
    assert!(store.doubts().is_empty());
    for golden in (0..500).map(|key| store.golden(&format!("a{key}"))) {
        assert!(
            golden.ends_with("||") && !golden.contains("1900-") && !golden.contains("Unknown"),
            "{golden}"
        );
    }
}

#[test]
fn a_pair_is_found_in_a_crowd_with_one_surname_and_postcode() {
    let mut random = StdRng::seed_from_u64(6);
    let mut row =
        |email: &str| format!("{} Smith|{}||94110||{email}", word(&mut random, 4), birth_date(&mut random));
    let mut store = Store::people();
    store.stage_all(0, (0..1000).map(|_| row("")));
    store.stage("b1", "Tilda Smith|||94110||tilda@renwick.org");
    store.stage("b2", "Tillda Smith|1975-08-21||94110||tilda@renwick.org");
    assert!(store.train().capped > 0);
    assert_eq!(store.id("b1"), store.id("b2"));
    assert!(store.clusters().len() >= 1000);
}

#[test]
fn a_party_with_more_records_than_a_block_holds_stays_one() {
    let mut random = StdRng::seed_from_u64(7);
    let row = person(&mut random);
    let variant = |_| {
        let mut row = row.clone();
        row[random.random_range(1..6)].clear();
        row[0] = misspell(&row[0], &mut random);
        row.join("|")
    };
    let mut store = Store::people();
    store.stage_all(0, (0..400).map(variant).chain(vec![row.join("|"); 400]).chain(strangers(8, 100)));
    store.resolver.resolve();
    assert_eq!(store.clusters().len(), 101);
    store.train();
    assert_eq!(store.clusters().len(), 101);
}

#[test]
fn organisations_are_told_from_their_branches_and_neighbours() {
    let mut store = Store::new(&entity(Region::Us, "org_name street postcode phone"));
    let firm = "International Business Machines Corp.|1 Orchard Road|10504|9144991900";
    let same = [
        [firm, "I.B.M.|1 Orchard Rd|10504|"],
        [firm, "INTERNATIONAL BUSINES MACHINES|1 Orchard Rd||"],
        ["Korl & Sons Ltd|3 Fen Lane|10027|", "Korl and Sons|3 Fen Lane||"],
    ];
    assert_pairs(&mut store, "one", true, &same);
    let different = [
        [firm, "Harbour Dental LLC|1 Orchard Road|10504|"],
        [firm, "International Business Machines|71 Wacker Drive|60606|3125980002"],
        ["Alpha Trading|3 Fen Lane|10027|", "Vega Trading|3 Fen Lane|10027|"],
    ];
    assert_pairs(&mut store, "two", false, &different);
}

#[test]
fn fields_of_one_type_are_compared_with_each_other() {
    let mut entity = entity(Region::Us, "given_name family_name phone phone street street");
    entity.fields[5].group = Some("billing".into());
    let pairs = [
        ["Orla|Vintner|4156120001|||", "Vintner|Orla||4156120001||"],
        ["Orla|Vintner|||18 Quarry Lane|5 Heron Street", "Orla|Vintner|||5 Heron Street|"],
    ];
    assert_pairs(&mut Store::new(&entity), "crossed", true, &pairs);
}

#[test]
fn match_on_links_by_the_exact_keys_alone() {
    let mut entity = entity(Region::De, "id category text");
    entity.match_on = vec![0, 1];
    let mut store = Store::new(&entity);
    store.stage_all(10, (0..100).map(|row| format!("{}|car|Model {row}", 4711 + row % 2)));
    store.train();
    assert_eq!(store.clusters().len(), 2);
    assert_pairs(&mut store, "equal", true, &[["17|car|Golf", "17|CAR|Polo"]]);
    assert_pairs(&mut store, "not", false, &[["17|car|Golf", "18|car|Golf"], ["17||Golf", "17||Golf"]]);
}

#[test]
fn a_field_that_is_not_matched_is_no_evidence() {
    let mut entity = entity(Region::Us, PEOPLE);
    entity.fields[1..].iter_mut().for_each(|field| field.matched = false);
    let mut store = Store::new(&entity);
    assert_pairs(
        &mut store,
        "carried",
        false,
        &[["Orla|1964-07-30|18 Quarry Lane|02139|4156120001|o@post.org"; 2]],
    );
    assert!(store.golden("a1").contains("1964-07-30"));
    entity.fields[0].matched = false;
    let mut store = Store::new(&entity);
    store.stage_all(0, strangers(1, 3).iter().chain(&strangers(1, 3)));
    assert_eq!(store.train().touched.len(), 6);
}

#[test]
fn candidates_and_explanations_give_each_fields_level() {
    let mut store = Store::people();
    store.stage_all(1, ["Orla Vintner|1964-07-30|18 Quarry Lane|02139||", RELATIVES[0][0], RELATIVES[0][1]]);
    store.put("b7", "Orla Vinter|1964-07-30|18 Quarry Lane||4156120009|");

    let found = store.resolver.candidates(1, &values(RELATIVES[0][1]));
    assert_eq!(found.iter().map(|found| found.0).collect::<Vec<_>>(), [store.id("a3"), store.id("a2")]);
    assert!(found[0].1.probability > 0.9 && found[1].1.probability < 0.9 && found[1].1.otherwise == "twins");
    assert_eq!(store.resolver.len(), 4);

    let explanation = store.resolver.explain(store.id("b7")).unwrap();
    let family =
        explanation.links[0].evidence.fields.iter().find(|field| field.field == "person_name.family");
    assert!(family.is_some_and(|family| family.level == Level::Typo && family.weight > 0.0));
    assert!(explanation.to_string().contains("+14156120009  (from b 7, by most_recent)"), "{explanation}");
}

#[test]
fn namesakes_whose_emails_differ_by_a_number_stay_apart() {
    let mut store = Store::people();
    store.put("a1", "Anna Berg||12 Elm Road|94110||anna.berg82@mail.org");
    store.put("b1", "Anna Berg||408 Mill Road|60614||anna.berg83@mail.org");
    store.put("b2", "Anna Berg||73 Field Road|10027||anna.breg82@mail.org");
    assert_ne!(store.id("a1"), store.id("b1"));
    assert_eq!(store.id("a1"), store.id("b2"));
}

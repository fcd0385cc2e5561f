//! The four tables that SQL readers see.

use crate::harness::World;
use crate::harness::people::*;

run_on!([servers, embedded]:
    the_golden_table_holds_cleaned_values_and_their_parts,
    the_history_keeps_each_version_with_no_gap,
    a_merged_id_redirects_until_a_split_takes_it_back,
    a_client_who_returns_under_a_new_key_gets_the_old_id,
);

fn the_golden_table_holds_cleaned_values_and_their_parts(mut world: World) {
    let typed = olga()
        .with("name", "  Ing.  Olga   Vinařová")
        .with("phone", "602 481 937")
        .with("birth_date", "17.3.1984");
    world.lender.insert(41, &typed);
    world.load();

    let (id, entity) = (world.lender.id(41), &world.entity);
    let golden = |field| world.golden(id, field).unwrap();
    assert_eq!(
        [golden("name_family"), golden("phone"), golden("birth_date")],
        ["Vinařová", "+420602481937", "1984-03-17"]
    );
    assert_eq!(golden("version"), "1");
    assert!(golden("updated_at").starts_with("20"));
    let links = world.store.rows(&format!("SELECT source, key, id FROM {entity}_links")).concat();
    assert_eq!(links, ["lender", "41", &id.to_string()].map(|text| Some(text.to_owned())));
}

fn the_history_keeps_each_version_with_no_gap(mut world: World) {
    world.bank.insert_all(1, &[olga().with("phone", &phone(1)), bohumil()]);
    world.load();
    let id = world.bank.id(1);
    for n in [2, 3] {
        world.bank.set(1, "phone", &phone(n));
        world.await_golden(id, "phone", &phone(n));
    }
    world.bank.set(1, "phone", "724 358 064");
    world.settle();
    assert_eq!(
        world.golden(id, "version").unwrap(),
        "3",
        "a new spelling of the same value is no new version"
    );

    world.bank.delete(1);
    world.settle();

    let history = |column| {
        world.store.column(&format!(
            "SELECT {column} FROM {}_history WHERE id = {id} ORDER BY version",
            world.entity
        ))
    };
    assert_eq!(history("version"), ["1", "2", "3"]);
    assert_eq!(history("phone"), [1, 2, 3].map(phone));
    let (starts, ends) = (history("valid_from"), history("valid_to"));
    assert_eq!(ends.len(), 3, "the delete closes the last version");
    assert_eq!(starts[1..], ends[..2]);
    assert_eq!(world.count("_history WHERE valid_to <= valid_from"), 0);
}

fn a_merged_id_redirects_until_a_split_takes_it_back(mut world: World) {
    let sparse = olga().without(&["birth_number", "phone", "email"]);
    let married = olga().with("name", "Olga Drozdová").living_with(&ivo()).without(&["birth_date"]);
    world.bank.insert(1, &sparse);
    world.load();
    world.lender.insert(1, &married);
    let (older, newer) = (world.bank.id(1), world.await_id(&world.lender, 1));
    assert_ne!(older, newer, "nothing links the two rows yet");

    world.bank.overwrite(1, &olga());
    world.settle();
    assert_eq!([world.bank.id(1), world.lender.id(1)], [older, older], "the oldest id survives");
    assert_eq!(world.count(&format!("_redirects WHERE old_id = {newer} AND id = {older}")), 1);

    world.bank.overwrite(1, &sparse);
    world.settle();
    assert_eq!([world.bank.id(1), world.lender.id(1)], [older, newer]);
    assert_eq!(world.count("_redirects"), 0);
}

fn a_client_who_returns_under_a_new_key_gets_the_old_id(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    let id = world.bank.id(1);
    world.bank.delete(1);
    world.await_retired(id);
    world.stop();
    world.start();

    world.bank.insert(1, &ivo());
    assert_ne!(world.await_id(&world.bank, 1), id, "a reused key inherits nothing");
    world.lender.insert(900, &olga());
    assert_eq!(world.await_id(&world.lender, 900), id);
    world.settle();
}

//! The main job. After the first load, these tests only write SQL and watch.

use itertools::Itertools;
use onefold_demo::generate::{Company, Generator};
use onefold_demo::summary::Accuracy;

use crate::harness::World;
use crate::harness::people::*;

run_on!([servers, embedded]:
    a_first_load_links_dirty_clients_and_changes_nothing_else,
    a_misspelt_duplicate_joins_its_client,
    a_changed_address_row_reaches_the_golden_record,
    an_edit_into_another_person_splits_off,
    a_delete_retires_the_record,
    a_golden_record_follows_its_members_as_they_come_and_go,
    empty_sources_can_be_filled_later,
);

/// From names, birth dates and addresses alone.
fn a_first_load_links_dirty_clients_and_changes_nothing_else(mut world: World) {
    let (at_bank, at_lender): (Vec<_>, Vec<_>) =
        Generator::new(42).take(3000).partition(|entry| entry.company == Company::Bank);
    let truth = at_bank.iter().chain(&at_lender).map(|entry| entry.person).collect_vec();
    for (source, entries) in [(&world.bank, at_bank), (&world.lender, at_lender)] {
        let people =
            entries.into_iter().map(|entry| Person::from(entry).without(&["birth_number", "phone", "email"]));
        source.insert_all(1, &people.collect_vec());
        source.db.run("UPDATE client SET updated_at = '2019-04-01 08:00:00'");
    }
    let before = [world.bank.application_data(), world.lender.application_data()];

    world.load();

    world.check();
    assert!(
        before == [world.bank.application_data(), world.lender.application_data()],
        "a legacy column changed"
    );
    let ids = [&world.bank, &world.lender]
        .map(|source| source.db.column("SELECT golden_id FROM client ORDER BY id"));
    let accuracy = Accuracy::of(
        &truth.into_iter().zip_eq(ids.concat().iter().map(|id| id.parse().unwrap())).collect_vec(),
    );
    assert!(accuracy.f1() >= 0.85, "{accuracy:?}");
}

fn a_misspelt_duplicate_joins_its_client(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    let ids = [world.bank.id(1), world.bank.id(2)];

    world.lender.insert(7, &olga().with("name", "VINAROVA Olag").without(&["birth_number", "email"]));
    world.bank.insert(3, &bohumil().with("name", "Ing. Bohumil Kvasnicak").without(&["birth_number"]));

    assert_eq!([world.await_id(&world.lender, 7), world.await_id(&world.bank, 3)], ids);
    assert_eq!(world.count(""), 2);
    world.settle();
}

fn a_changed_address_row_reaches_the_golden_record(mut world: World) {
    world.bank.insert(1, &olga());
    world.lender.insert(1, &olga());
    world.lender.stamp(1, "2021-06-01 10:00:00");
    world.load();
    let id = world.bank.id(1);

    world.bank.move_address_row(1, &ivo());

    world.await_golden(id, "city", "Zlín");
    assert!(world.golden(id, "street").unwrap().contains("Sokolská"));
    world.settle();
    assert_eq!([world.bank.id(1), world.lender.id(1)], [id, id]);
}

fn an_edit_into_another_person_splits_off(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.lender.insert_all(1, &[olga(), bohumil()]);
    world.load();
    let ids = [world.bank.id(1), world.bank.id(2)];

    world.lender.overwrite(1, &cecilie());
    world.bank.overwrite(2, &ivo());

    world.until("both edited rows have new ids", || {
        world.lender.id(1) != ids[0] && world.bank.id(2) != ids[1]
    });
    world.settle();
    assert_eq!([world.bank.id(1), world.lender.id(2)], ids, "the unedited rows keep the ids");
    assert_eq!(world.count(""), 4);
}

fn a_delete_retires_the_record(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.lender.insert_all(1, &[tereza(), bohumil()]);
    world.load();
    let [olga, tereza, bohumil] = [world.bank.id(1), world.lender.id(1), world.bank.id(2)];

    world.bank.db.run("DELETE FROM client");
    world.lender.delete(1);

    world.await_retired(olga);
    world.await_retired(tereza);
    world.settle();
    assert_eq!(world.lender.id(2), bohumil, "a client with a row left stays");
}

fn a_golden_record_follows_its_members_as_they_come_and_go(mut world: World) {
    world.bank.insert_all(1, &[olga().without(&["phone"]), cecilie()]);
    world.lender.insert(1, &olga());
    world.load();
    let id = world.bank.id(1);
    assert_eq!(world.golden(id, "phone").unwrap(), olga().get("phone"));

    world.lender.overwrite(1, &bohumil().with("phone", olga().get("phone")));
    world.settle();
    assert_ne!(world.lender.id(1), id);
    assert_eq!(world.golden(id, "phone"), None, "the phone leaves with the row that supplied it");

    world.bank.overwrite(2, &olga());
    world.settle();
    assert_eq!(world.bank.id(2), world.bank.id(1));

    world.bank.db.run("DELETE FROM client");
    world.settle();
    assert_eq!(world.count(""), 1);
}

fn empty_sources_can_be_filled_later(mut world: World) {
    world.load();
    assert_eq!(world.count(""), 0);

    let (at_bank, at_lender) = crowd(200);
    world.bank.insert_all(1, &at_bank);
    world.lender.insert_all(1, &at_lender);

    world.until("every row has an id", || world.bank.written() + world.lender.written() == 400);
    world.settle();
    assert_eq!(world.count(""), 200);
}

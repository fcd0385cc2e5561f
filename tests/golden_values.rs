//! Golden values back into legacy stores: `write`, `create` and `detach --restore`.

use crate::erase::traces;
use crate::harness::people::*;
use crate::harness::{Db, Dialect, Source, World};
use crate::parked::parked;
use crate::verify::verify;

run_on!([servers, embedded, sqlserver_rowversion]: a_correction_reaches_every_source_and_a_split_takes_it_back);
run_on!([servers, embedded]: a_row_that_leaves_the_filter_keeps_its_way_back);
run_on!([mariadb_audit, postgres_log, sqlserver_log]: an_edit_is_never_overwritten);
run_on!([mariadb_audit, postgres_log, sqlserver_rowversion]: a_value_that_does_not_fit_is_parked_whole);
run_on!([servers, embedded, sqlserver_rowversion]: a_missing_party_is_created_once);
run_on!([embedded]: a_stewards_value_is_written_until_it_is_undone, erasure_reaches_a_row_that_left_before_a_split, an_address_is_written_whole, what_cannot_be_written_safely_is_refused);

fn cell(source: &Source, key: u32, column: &str) -> Option<String> {
    source.db.value(&format!("SELECT {column} FROM client WHERE id = {key}"))
}

fn a_correction_reaches_every_source_and_a_split_takes_it_back(mut world: World) {
    for source in [&mut world.bank, &mut world.lender] {
        source.settings += "write = { phone = 'phone', email = 'email' }\nnulls = ['-']\n";
        source.never_sweep();
    }
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.lender.insert_all(
        1,
        &[olga().with("phone", "602 481 937").with("email", "-"), bohumil().without(&["email"])],
    );
    world.lender.stamp_and_count_updates();
    world.load();
    let (id, email) = (world.bank.id(1), olga().get("email").to_owned());
    let contacts = |source: &Source| ["phone", "email"].map(|column| cell(source, 1, column).unwrap());
    assert_eq!(contacts(&world.lender), ["602 481 937", &email]);

    world.bank.set(1, "phone", &phone(1));
    world.until("the lender has the bank's correction", || contacts(&world.lender)[0] == phone(1));
    world.wait();
    world.kill();
    world.start();
    world.lender.set(1, "phone", "602 481 937");
    world.wait();
    assert_eq!(contacts(&world.bank)[0], olga().get("phone"), "a return to the old value is an edit too");
    world.bank.set(1, "phone", &phone(2));
    world.wait();
    let activity = || (world.lender.db.count("writes"), world.golden(id, "version"));
    let before = activity();
    world.onefold(&["resync"]).succeeds();
    world.wait();
    assert_eq!((activity(), verify(&world)), (before, vec![]));
    assert_eq!(contacts(&world.lender), [phone(2), email]);

    world.bank.overwrite(1, &cecilie());
    world.wait();
    assert_eq!(contacts(&world.lender), ["602 481 937", "-"]);
    assert_eq!(world.golden(world.lender.id(1), "email"), None, "the written value was never the lender's");

    world.bank.set(2, "phone", &phone(3));
    world.wait();
    world.stop();
    world.lender.set(2, "phone", &phone(4));
    assert!(
        world
            .onefold(&["detach", "lender", "--restore"])
            .succeeds()
            .contains("restored 1 values, and left 1")
    );
    assert_eq!([cell(&world.lender, 2, "phone"), cell(&world.lender, 2, "email")], [Some(phone(4)), None]);

    world.load();
    assert_eq!(cell(&world.lender, 2, "email").unwrap(), bohumil().get("email"));
    world.onefold(&["erase", &world.entity, &world.bank.id(2).to_string()]).succeeds();
    assert_eq!(traces(&world, &["kvasnicka", &phone(3), &phone(4)]), [""; 0]);
}

fn a_row_that_leaves_the_filter_keeps_its_way_back(mut world: World) {
    world.fields[3].1 = "{ type = 'phone', survive = 'priority', sources = ['bank'] }".into();
    world.lender.db.run("ALTER TABLE client ADD COLUMN closed INTEGER");
    world.lender.settings += "write = { phone = 'phone' }\nwhere = 'closed IS NULL'\n";
    let people = [olga(), bohumil(), cecilie(), ivo(), tereza()];
    for (n, person) in people.iter().enumerate() {
        world.bank.insert(n + 1, &person.clone().with("phone", &phone(n)));
        world.lender.insert(n + 1, &person.clone().with("phone", &phone(n + 5)));
    }
    world.load();
    let phones = |world: &World| [1, 2, 3, 4].map(|key| cell(&world.lender, key, "phone").unwrap());
    assert_eq!(phones(&world), [0, 1, 2, 3].map(phone));
    (1..=5).for_each(|key| world.lender.update(key, "closed = 1"));
    world.wait();
    world.kill();

    // The first returns, the second stays out, and other rows take the next two keys.
    world.lender.update(1, "closed = NULL, email = NULL");
    world.lender.update(3, "golden_id = NULL, closed = NULL, name = 'Radovan Skála'");
    world.lender.update(4, "golden_id = NULL, name = 'Radovan Skála'");
    (1..=3).for_each(|key| world.bank.delete(key));
    world.load();
    let own = [1, 3].map(|key| world.golden(world.lender.id(key), "phone").unwrap());
    assert_eq!((own, verify(&world)), ([5, 2].map(phone), vec![]));
    world.onefold(&["erase", &world.entity, &world.bank.id(5).to_string()]).succeeds();
    assert_eq!(traces(&world, &[&phone(4), &phone(9)]), [""; 0]);

    world.stop();
    world.onefold(&["detach", "lender", "--restore"]).succeeds();
    assert_eq!(phones(&world), [5, 6, 2, 3].map(phone));
}

fn erasure_reaches_a_row_that_left_before_a_split(mut world: World) {
    world.fields[3].1 = "{ type = 'phone', survive = 'priority', sources = ['bank'] }".into();
    world.lender.settings += "write = { phone = 'phone' }\n";
    world.bank.insert_all(1, &[olga().without(&["phone"]), olga().with("phone", &phone(1))]);
    world.lender.insert(1, &olga());
    world.load();
    assert_eq!(cell(&world.lender, 1, "phone"), Some(phone(1)));
    world.lender.delete(1);
    world.wait();
    world.onefold(&["split", &world.entity, &world.bank.id(2).to_string(), "bank:2"]).succeeds();
    world.wait();
    world.onefold(&["erase", &world.entity, &world.bank.id(2).to_string()]).succeeds();
    assert_eq!(traces(&world, &[&phone(1)]), [""; 0]);
}

fn an_edit_is_never_overwritten(mut world: World) {
    world.fields[3].1 = "{ type = 'phone', survive = 'priority', sources = ['lender'] }".into();
    world.bank.settings += "write = { phone = 'phone' }\n";
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.lender.insert_all(1, &[olga(), bohumil()]);
    world.load();

    let clerk = Db::new(&world.bank.db.url);
    clerk.run(&format!("BEGIN; UPDATE client SET phone = '{}' WHERE id = 1", phone(1)));
    world.lender.set(1, "phone", &phone(2));
    world.lender.set(2, "phone", &phone(3));
    world.until("the free row is written", || cell(&world.bank, 2, "phone") == Some(phone(3)));
    clerk.run("COMMIT");
    world.bank.update(2, "phone = NULL");
    world.wait();
    world.kill();
    world.load();
    assert_eq!([cell(&world.bank, 1, "phone"), cell(&world.bank, 2, "phone")], [Some(phone(1)), None]);

    world.lender.set(1, "phone", &phone(4));
    world.wait();
    assert_eq!((cell(&world.bank, 1, "phone"), verify(&world)), (Some(phone(4)), vec![]));
}

fn a_value_that_does_not_fit_is_parked_whole(mut world: World) {
    let is_mysql = world.bank.db.dialect == Dialect::MySql;
    let (narrow, widen) = match world.bank.db.dialect {
        Dialect::MySql => ("VARCHAR(8) CHARACTER SET latin1", "MODIFY note TEXT CHARACTER SET utf8mb4"),
        Dialect::SqlServer => ("NVARCHAR(8)", "ALTER COLUMN note NVARCHAR(99)"),
        _ => ("VARCHAR(8)", "ALTER note TYPE TEXT"),
    };
    world.carry("note", narrow);
    world.carry("rate", "DECIMAL(5, 2)");
    world.bank.settings += "write = { note = 'note', rate = 'rate' }\n";
    world.lender.db.run("ALTER TABLE client ADD COLUMN note TEXT; ALTER TABLE client ADD COLUMN rate TEXT");
    world.lender.fields.extend([("note", "note".into()), ("rate", "rate".into())]);
    for source in [&world.bank, &world.lender] {
        source.insert_all(1, &[olga(), bohumil(), cecilie(), tereza()]);
    }
    for (key, set) in [
        (1, "note = 'far too long'"),
        (2, "note = 'O''K\\', rate = '1.5'"),
        (3, "rate = '1.234'"),
        (4, "note = 'Řež'"),
    ] {
        world.lender.update(key, set);
    }
    world.load();
    let notes = |world: &World| world.bank.db.column("SELECT note FROM client ORDER BY id");
    assert_eq!(notes(&world), ["O'K\\", "Řež"][..if is_mysql { 1 } else { 2 }]);
    assert_eq!(world.bank.db.column("SELECT rate FROM client"), ["1.50"]);
    assert_eq!(parked(&world, &["--stage", "value"]).len(), if is_mysql { 3 } else { 2 });

    world.bank.db.run(&format!("ALTER TABLE client {widen}"));
    assert!(world.onefold(&["failed", "replay", "--all"]).succeeds().contains("1 stay parked"));
    assert_eq!(notes(&world), ["far too long", "O'K\\", "Řež"]);
}

fn a_missing_party_is_created_once(mut world: World) {
    for source in [&mut world.bank, &mut world.lender] {
        source.settings += "create = true\nwrite = { phone = 'phone' }\n";
        source.never_sweep();
    }
    world.bank.insert_all(
        1,
        &[olga(), bohumil().without(&["name", "birth_number", "birth_date", "phone", "email"])],
    );
    world.lender.insert(100, &tereza());
    if world.bank.db.dialect == Dialect::MySql {
        world.load();
        assert_eq!(
            parked(&world, &["--stage", "create", "--reason", "refused"]).len(),
            2,
            "the keys have no default"
        );
        world.bank.db.run("ALTER TABLE client MODIFY id INTEGER AUTO_INCREMENT");
        world.lender.db.run("ALTER TABLE client ALTER id ADD GENERATED BY DEFAULT AS IDENTITY");
        world.onefold(&["failed", "replay", "--all"]).succeeds();
    } else if world.bank.db.dialect == Dialect::SqlServer {
        world.bank.db.run("CREATE SEQUENCE numbers AS INT START WITH 500");
        world.bank.db.run("ALTER TABLE client ADD DEFAULT (NEXT VALUE FOR numbers) FOR id");
    }
    world.load();
    assert_eq!(parked(&world, &["--reason", "would not be matched"]).len(), 1);
    let (olga_id, tereza_id) = (world.bank.id(1), world.lender.id(100));
    let key_of =
        |source: &Source, id| source.db.value(&format!("SELECT id FROM client WHERE golden_id = {id}"));
    let (copy, copy_in_bank) =
        (key_of(&world.lender, olga_id).unwrap(), key_of(&world.bank, tereza_id).unwrap());
    assert_eq!(world.count(&format!("_links WHERE id IN ({olga_id}, {tereza_id})")), 4);
    assert_eq!((world.count(""), verify(&world)), (3, vec![]));

    // A tie would go to the bank, and a newer value would win.
    world.lender.set(100, "name", "Terezie Rambousková");
    world.bank.set(1, "phone", &phone(1));
    world.wait();
    assert_eq!(world.golden(tereza_id, "name_given").unwrap(), "Terezie");
    assert_eq!(cell(&world.lender, copy.parse().unwrap(), "phone"), Some(phone(1)));

    world.lender.delete(100);
    world.lender.delete(&copy);
    world.wait();
    world.kill();
    world.load();
    assert_eq!([key_of(&world.lender, olga_id), key_of(&world.lender, tereza_id)], [None, None]);
    assert_eq!(key_of(&world.bank, tereza_id), Some(copy_in_bank));
}

fn a_stewards_value_is_written_until_it_is_undone(mut world: World) {
    for source in [&mut world.bank, &mut world.lender] {
        source.settings += "write = { email = 'email' }\n";
    }
    world.bank.insert(1, &olga());
    world.lender.insert(1, &olga().without(&["email"]));
    world.load();
    let (id, own) = (world.bank.id(1).to_string(), olga().get("email").to_owned());
    let after = |command: &[&str]| {
        world.onefold(&[&command[..1], &[&world.entity], &command[1..]].concat()).succeeds();
        world.wait();
        [&world.bank, &world.lender].map(|source| cell(source, 1, "email").unwrap_or_default())
    };
    assert_eq!(after(&["set", &id, "email=olga@vinar.example"]), ["olga@vinar.example"; 2]);
    assert_eq!(after(&["undo", "1"]), [&own[..]; 2]);
    assert_eq!(after(&["split", &id, "lender:1"]), [&own[..], ""]);
}

fn an_address_is_written_whole(mut world: World) {
    world.lender.settings += "write = { street = 'street', city = 'city', postcode = 'postcode' }\n";
    world.bank.insert(1, &olga());
    world.lender.insert(1, &olga());
    world.load();
    let address =
        || ["street", "city", "postcode"].map(|column| cell(&world.lender, 1, column).unwrap_or_default());

    world.bank.overwrite(1, &olga().living_with(&ivo()).without(&["postcode"]));
    world.wait();
    assert_eq!(address(), ["Sokolská 26", "Zlín", ""]);

    world.lender.set(1, "street", "Sokolská 28");
    world.wait();
    assert_eq!(address(), ["Sokolská 28", "Zlín", ""]);
    assert_eq!(world.golden(world.bank.id(1), "city").unwrap(), "Zlín");
}

fn what_cannot_be_written_safely_is_refused(mut world: World) {
    for (setting, remedy) in [
        ("city = 'address.city'", "may be shared"),
        ("phone = 'id'", "is a key"),
        ("phone = 'email'", "map it as phone"),
        ("fone = 'phone'", "phone"),
    ] {
        world.bank.settings = format!("write = {{ {setting} }}\n");
        assert!(world.onefold(&["status"]).fails().contains(remedy), "{setting}");
    }
    (world.bank.settings, world.lender.settings) = (String::new(), "write = { city = 'city' }\n".into());
    assert!(world.onefold(&["status"]).fails().contains("half an address"));

    world.lender.settings = "write = { phone = 'phone' }\ncreate = true\n".into();
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.lender.insert(1, &olga().without(&["phone"]));
    let before = world.lender.application_data();
    world.onefold(&["run", "--once", "--no-write"]).succeeds();
    assert_eq!(world.lender.application_data(), before);
    assert!(world.onefold(&["doctor"]).succeeds().contains("each batch of new rows"));
}

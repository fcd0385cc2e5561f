//! Onefold keeps the back-references right, and otherwise leaves the legacy application alone.

use crate::doctor::Report;
use crate::harness::people::*;
use crate::harness::{Db, Dialect, World};

run_on!([
    servers, embedded, mariadb_audit, postgres_audit, postgres_log, mariadb_trigger, postgres_trigger, sqlite_trigger,
    mariadb_sweep, postgres_sweep, sqlite_sweep, sqlserver_log, sqlserver_trigger, sqlserver_rowversion, sqlserver_audit,
    sqlserver_sweep
]:
    a_wiped_or_wrong_id_is_repaired,
    a_copied_id_is_no_evidence_and_is_replaced,
    each_row_is_written_once_even_when_a_trigger_stamps_it,
    an_edit_during_write_back_is_not_taken_for_an_echo,
);
// A slot or a trigger cannot be installed beside the transaction that this one holds open from the start.
run_on!([servers, embedded, mariadb_audit, postgres_audit, sqlserver_audit]: write_back_gives_way_to_the_applications_locks);
run_on!([embedded, mariadb_audit, postgres_audit, sqlserver_audit]: write_back_does_not_make_an_old_address_the_newest);
run_on!([mariadb_log, mariadb_audit]: a_stamp_that_moves_on_update_is_left_alone);
run_on!([mariadb_sweep, postgres_sweep, sqlite_sweep, sqlserver_sweep]: thousands_of_rows_with_a_long_key_are_written_back);
run_on!([mariadb_sweep, postgres_sweep]: each_of_many_neighbouring_rows_gets_its_own_id);
run_on!([mariadb_sweep]: neighbouring_unsigned_keys_get_their_ids);
run_on!([mariadb_log, postgres_log, sqlite_trigger, sqlserver_trigger]: an_insert_that_lists_no_columns_still_works);

/// More values than SQL Server takes parameters.
fn thousands_of_rows_with_a_long_key_are_written_back(mut world: World) {
    world.bank.db.run(
        "DROP TABLE client;
         CREATE TABLE client (id INTEGER, branch VARCHAR(9), year INTEGER, name VARCHAR(9), address_id INTEGER,
             golden_id BIGINT, PRIMARY KEY (branch, year, id))",
    );
    let row = |n: usize| [n / 6, n % 2, 2020 + n % 3].map(|part| Some(part.to_string())).to_vec();
    let rows: Vec<_> = (0..5_000).map(row).collect();
    world.bank.db.run(&world.bank.db.dialect.insert("client (id, branch, year)", &rows));
    world.bank.key = vec!["branch", "year", "id"];
    world.bank.fields.truncate(1);

    world.onefold(&["run", "--once"]).succeeds();

    assert_eq!(world.bank.db.count("(SELECT DISTINCT golden_id FROM client WHERE golden_id > 0) ids"), 5_000);
}

/// Their keys run through zero, and at both ends of the type, with gaps and with rows that are not Onefold's.
fn each_of_many_neighbouring_rows_gets_its_own_id(world: World) {
    let keys = (i64::MIN..i64::MIN + 700).chain(-3_000..3_000).chain(i64::MAX - 700..=i64::MAX);
    write_back_to_neighbours(world, "BIGINT", keys);
}

/// So few that the server scans the table, and meets a key from which the lowest cannot be subtracted.
fn neighbouring_unsigned_keys_get_their_ids(world: World) {
    write_back_to_neighbours(world, "INTEGER UNSIGNED", [10].into_iter().chain(21..300));
}

fn write_back_to_neighbours(mut world: World, key_type: &str, keys: impl Iterator<Item = i64>) {
    let db = &world.bank.db;
    db.run(&format!(
        "DROP TABLE client;
         CREATE TABLE client (id {key_type} PRIMARY KEY, name VARCHAR(9), address_id INTEGER, golden_id BIGINT)"
    ));
    let row = |key: i64| vec![Some(key.to_string()), (key % 5 == 0).then(|| "-7".to_owned())];
    let rows: Vec<_> = keys.filter(|key| key % 11 != 0).map(row).collect();
    db.run(&db.dialect.insert("client (id, golden_id)", &rows));
    world.bank.fields.truncate(1);
    world.bank.settings += "where = 'id % 10 <> 0'\n";

    world.onefold(&["run", "--once"]).succeeds();

    let mut written = world.bank.db.rows("SELECT id, golden_id FROM client WHERE id % 10 <> 0");
    let mut linked = world.store.rows(&format!("SELECT key, id FROM {}_links", world.entity));
    written.sort();
    linked.sort();
    assert_eq!(written, linked);
    assert_eq!(world.bank.db.count("client WHERE id % 10 = 0 AND golden_id = -7"), rows.len() - linked.len());
}

/// MariaDB gets the hidden column that `doctor` proposes, and the others a side table.
fn an_insert_that_lists_no_columns_still_works(world: World) {
    let (db, mut config) = (&world.bank.db, world.config());
    db.run("ALTER TABLE client DROP COLUMN golden_id");
    let mut ids = "client WHERE golden_id > 0";
    if db.dialect == Dialect::MySql {
        Report::of(&world.onefold(&["doctor", "--json"])).has_faults(&["INVISIBLE"]).mend(db);
    } else {
        config = config.replacen("backref = 'golden_id'", "backref = { table = 'onefold_links' }", 1);
        ids = "onefold_links";
    }
    world.onefold_with(&config, &["run", "--once"]).succeeds();

    db.run("INSERT INTO client VALUES (1, 'Orla Vintner', NULL, NULL, NULL, NULL, NULL, NULL)");

    world.onefold_with(&config, &["run", "--once"]).succeeds();
    assert_eq!(db.count(ids), 1);
}

fn a_wiped_or_wrong_id_is_repaired(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), cecilie()]);
    world.load();
    let ids = || world.bank.db.column("SELECT golden_id FROM client ORDER BY id");
    let right = ids();

    world.bank.update(1, "golden_id = NULL");
    world.bank.db.run("UPDATE client SET golden_id = 987654 WHERE id = 2");
    let resave = world.bank.insert_sql([(3, &cecilie())]);
    world.bank.db.run(&format!("BEGIN; DELETE FROM client WHERE id = 3; {resave}; COMMIT"));
    world.until("the ids are back", || ids() == right);

    world.bank.update(1, "golden_id = NULL");
    world.until("an id wiped a second time is back", || ids() == right);
    world.settle();
}

fn a_copied_id_is_no_evidence_and_is_replaced(mut world: World) {
    world.bank.insert(1, &bohumil());
    world.load();
    let id = world.bank.id(1);

    let insert = world.bank.insert_sql([(2, &cecilie().living_with(&bohumil()))]);
    world.bank.db.run(&format!("BEGIN; {insert}; UPDATE client SET golden_id = {id} WHERE id = 2; COMMIT"));

    world.until("the copy has its own id", || world.bank.id(2) != id);
    world.settle();
    assert_eq!(world.bank.id(1), id);
}

fn each_row_is_written_once_even_when_a_trigger_stamps_it(mut world: World) {
    let (at_bank, at_lender) = crowd(20);
    for (source, people) in [(&world.bank, &at_bank), (&world.lender, &at_lender)] {
        source.stamp_and_count_updates();
        source.insert_all(1, people);
    }
    world.load();

    // Each newcomer takes a full turn of the loop, in which an echo would come round too.
    for (key, person) in (21..).zip([olga(), bohumil(), cecilie()]) {
        for source in [&world.bank, &world.lender] {
            source.insert(key, &person);
            world.await_id(source, key);
        }
    }
    world.onefold(&["resync"]).succeeds();
    world.settle();

    assert_eq!([world.bank.db.count("writes"), world.lender.db.count("writes")], [23, 23]);
    assert_eq!(world.count(" WHERE version > 1"), 0);
}

fn an_edit_during_write_back_is_not_taken_for_an_echo(mut world: World) {
    // The trigger edits the row in Onefold's own statement, so the two cannot be told apart by time.
    let (first_write, phone) = ("OLD.golden_id IS NULL AND NEW.golden_id IS NOT NULL", phone(1));
    world.bank.db.run(&match world.bank.db.dialect {
        Dialect::MySql => format!(
            "CREATE TRIGGER edit BEFORE UPDATE ON client FOR EACH ROW
             IF {first_write} THEN SET NEW.phone = '{phone}', NEW.updated_at = NOW(); END IF"
        ),
        Dialect::Postgres => format!(
            "CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS
             $$BEGIN NEW.phone = '{phone}'; NEW.updated_at = now(); RETURN NEW; END$$;
             CREATE TRIGGER edit BEFORE UPDATE ON client FOR EACH ROW WHEN ({first_write}) EXECUTE FUNCTION edit()"
        ),
        Dialect::Sqlite => format!(
            "CREATE TRIGGER edit AFTER UPDATE ON client WHEN {first_write} BEGIN
             UPDATE client SET phone = '{phone}', updated_at = CURRENT_TIMESTAMP WHERE id = NEW.id; END"
        ),
        Dialect::SqlServer => format!(
            "CREATE TRIGGER edit ON client AFTER UPDATE AS
             UPDATE client SET phone = '{phone}', updated_at = CURRENT_TIMESTAMP
             WHERE id IN (SELECT i.id FROM inserted i JOIN deleted d ON d.id = i.id
                 WHERE d.golden_id IS NULL AND i.golden_id IS NOT NULL)"
        ),
    });
    world.bank.never_sweep();
    world.load();

    world.bank.insert(1, &olga());

    world.await_golden(world.await_id(&world.bank, 1), "phone", &phone);
    world.settle();
}

fn write_back_gives_way_to_the_applications_locks(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    let application = Db::new(&world.bank.db.url);
    let edit = |key| {
        format!("UPDATE client SET phone = '{}', updated_at = CURRENT_TIMESTAMP WHERE id = {key}", phone(key))
    };
    application.run(&format!("BEGIN; {}", edit(2)));

    world.start();
    for (key, person) in (1..).zip([cecilie(), tereza(), ivo()]) {
        world.lender.insert(key, &person);
        world.await_id(&world.lender, key);
    }
    assert_eq!(world.count("_links WHERE source = 'bank'"), 2, "the write-back is due");
    application.run(&format!("{}; COMMIT", edit(1)));

    world.settle();
    assert_eq!([1, 2].map(|key| world.golden(world.bank.id(key), "phone").unwrap()), [1, 2].map(phone));
}

fn write_back_does_not_make_an_old_address_the_newest(mut world: World) {
    world.bank.insert(1, &bohumil());
    world.bank.stamp(1, "2015-02-01 12:00:00");
    world.bank.stamp_and_count_updates();
    world.lender.insert(1, &bohumil().living_with(&ivo()));
    world.lender.stamp(1, "2024-02-01 12:00:00");
    world.load();
    let id = world.bank.id(1);
    assert_eq!(world.golden(id, "city").unwrap(), "Zlín");

    world.bank.set(1, "phone", &phone(1));
    world.await_golden(id, "phone", &phone(1));
    world.stop();
    world.start();
    world.onefold(&["resync"]).succeeds();
    world.settle();

    assert_eq!(world.golden(id, "city").unwrap(), "Zlín");
}

fn a_stamp_that_moves_on_update_is_left_alone(mut world: World) {
    let second_stamp = "TIMESTAMP NOT NULL DEFAULT '2016-03-01 12:00:00' ON UPDATE CURRENT_TIMESTAMP";
    world.bank.db.run(&format!("ALTER TABLE client ADD COLUMN touched {second_stamp}"));
    world.bank.insert(1, &bohumil());
    world.bank.db.run("UPDATE client SET updated_at = '2015-02-01 12:00:00', touched = touched");

    world.load();

    world.check();
    let untouched = "client WHERE updated_at = '2015-02-01 12:00:00' AND touched = '2016-03-01 12:00:00'";
    assert_eq!(world.bank.db.count(untouched), 1);
}

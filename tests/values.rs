//! Awkward values arrive as SELECT returns them, by the first sweep and by the detector alike.

use crate::harness::people::*;
use crate::harness::{Dialect, World};

run_on!([mariadb_log, mariadb_trigger, mariadb_audit]:
    legacy_character_sets_are_read_as_text,
    zero_dates_are_neither_invented_nor_evidence,
    enums_and_sets_arrive_as_labels,
    decimals_and_times_keep_every_digit,
    unsigned_keys_name_one_record_each,
    negative_keys_name_one_record_each,
);
run_on!([mariadb_log, mariadb_trigger, mariadb_audit, postgres_log, postgres_trigger, postgres_audit, sqlserver_trigger, sqlserver_rowversion]: long_decimal_keys_name_one_record_each);
run_on!([mariadb_log, mariadb_audit, postgres_audit, sqlite_audit, sqlserver_rowversion]: a_long_note_survives_a_change_to_another_field);
run_on!([servers, sqlite_audit]: a_nul_character_holds_up_no_other_row);

/// Gives these values to one row before the first load and to another after it, and returns the two
/// golden ids.
fn before_and_after(world: &mut World, set: &str) -> [i64; 2] {
    world.bank.never_sweep();
    world.bank.db.run("SET sql_mode = ''");
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.bank.update(1, set);
    world.load();
    let ids = [world.bank.id(1), world.bank.id(2)];
    world.bank.update(2, &format!("{set}, phone = '{}'", phone(1)));
    world.await_golden(ids[1], "phone", &phone(1));
    ids
}

#[track_caller]
fn assert_golden(world: &World, ids: [i64; 2], expected: &[(&str, Option<&str>)]) {
    for id in ids {
        for (field, value) in expected {
            assert_eq!(world.golden(id, field).as_deref(), *value, "{field} of golden record {id}");
        }
    }
    world.settle();
}

fn legacy_character_sets_are_read_as_text(mut world: World) {
    for charset in ["latin2", "cp1250", "latin1"] {
        world.carry(charset, &format!("VARCHAR(40) CHARACTER SET {charset}"));
    }
    let (polish, western) = ("Jaśmina Dąbrowiec", "O’Marrow €");
    let ids = before_and_after(
        &mut world,
        &format!("latin2 = '{polish}', cp1250 = '{polish}', latin1 = '{western}'"),
    );
    assert_golden(
        &world,
        ids,
        &[("latin2", Some(polish)), ("cp1250", Some(polish)), ("latin1", Some(western))],
    );
}

fn zero_dates_are_neither_invented_nor_evidence(mut world: World) {
    world.carry("since", "YEAR");
    let ids = before_and_after(&mut world, "birth_date = '0000-00-00', birth_number = NULL, since = 0");
    assert_ne!(ids[0], ids[1]);
    for id in ids {
        assert!(world.golden(id, "since").is_none_or(|year| year.parse() == Ok(0)));
    }
    assert_golden(&world, ids, &[("birth_date", None)]);

    world.bank.insert(3, &bohumil());
    world.bank.update(3, "birth_date = '0000-00-00', birth_number = NULL");
    world.wait();
    let explained = world.onefold(&["explain", &world.entity, &ids[1].to_string(), "--json"]).succeeds();
    let evidence = explained.parse::<serde_json::Value>().unwrap()["links"][0].to_string();
    assert!(evidence.contains(r#"birth_date","level":"missing""#), "{evidence}");

    world.bank.update(1, &format!("birth_date = '1974-00-00', phone = '{}'", phone(2)));
    world.await_golden(ids[0], "phone", &phone(2));
    assert_eq!(world.golden(ids[0], "birth_date"), None, "a year alone is no date");
    world.settle();
}

fn enums_and_sets_arrive_as_labels(mut world: World) {
    world.carry("salutation", "ENUM('Mr', 'Ms')");
    world.carry("unlisted", "ENUM('Mr', 'Ms')");
    world.carry("channels", "SET('post', 'sms', 'mail')");
    let ids = before_and_after(&mut world, "salutation = 'Ms', unlisted = 'Dr', channels = 'post,mail'");
    assert_golden(
        &world,
        ids,
        &[("salutation", Some("Ms")), ("unlisted", None), ("channels", Some("post,mail"))],
    );
}

fn decimals_and_times_keep_every_digit(mut world: World) {
    world.carry("balance", "DECIMAL(10, 2)");
    world.carry("rate", "DECIMAL(12, 9)");
    world.carry("overtime", "TIME");
    let ids = before_and_after(&mut world, "balance = -3.07, rate = 0.000000412, overtime = '-612:05:09'");
    let expected =
        [("balance", Some("-3.07")), ("rate", Some("0.000000412")), ("overtime", Some("-612:05:09"))];
    assert_golden(&world, ids, &expected);
}

/// Loads a row under each key, then changes each. Neighbouring keys show any rounding.
fn follow_keys(world: &mut World, key_type: &str, keys: &[&str]) {
    world.bank.recreate(key_type, world.bank.stamp_type());
    world.bank.db.run(&world.bank.insert_sql(keys.iter().zip(&crowd(keys.len()).0)));
    world.load();
    for (n, key) in keys.iter().enumerate() {
        world.bank.set(key, "phone", &phone(n));
        world.await_golden(world.bank.id(key), "phone", &phone(n));
    }
    assert_eq!(world.count("_links"), keys.len());
    world.settle();
    world.stop();
}

fn unsigned_keys_name_one_record_each(mut world: World) {
    world.bank.never_sweep();
    follow_keys(&mut world, "MEDIUMINT UNSIGNED", &["9000000", "16777215"]);
    follow_keys(&mut world, "INT UNSIGNED", &["3000000001", "4294967295"]);
    follow_keys(&mut world, "BIGINT UNSIGNED", &["18446744073709551615", "18446744073709551614"]);
}

fn negative_keys_name_one_record_each(mut world: World) {
    world.bank.never_sweep();
    follow_keys(&mut world, "MEDIUMINT", &["-5", "0", "-8388608"]);
}

fn long_decimal_keys_name_one_record_each(mut world: World) {
    world.bank.never_sweep();
    follow_keys(&mut world, "DECIMAL(20, 0)", &["90071992547409931", "90071992547409932", "-307"]);
}

fn a_long_note_survives_a_change_to_another_field(mut world: World) {
    world.carry("note", if world.bank.db.dialect == Dialect::MySql { "MEDIUMTEXT" } else { "TEXT" });
    world.bank.never_sweep();
    let note: String = (0..12_500_u32).map(|n| format!("{:08x}", n.wrapping_mul(2_654_435_761))).collect();
    world.bank.insert(1, &cecilie());
    world.bank.set(1, "note", &note);
    world.load();
    let id = world.bank.id(1);

    world.bank.set(1, "phone", &phone(1));

    world.await_golden(id, "phone", &phone(1));
    assert!(world.golden(id, "note") == Some(note), "the note has changed");
}

/// PostgreSQL, which is the store here, cannot hold one in text.
fn a_nul_character_holds_up_no_other_row(mut world: World) {
    world.bank.insert_all(1, &crowd(100).0);
    let nul_name = match world.bank.db.dialect {
        Dialect::MySql => "name = 'Olga Vina\\0řová'",
        _ => "name = 'Olga Vina' || char(0) || 'řová'",
    };
    world.bank.update(50, nul_name);
    world.load();
    world.bank.update(51, nul_name);
    world.bank.insert(101, &ivo());
    world.wait();
    assert_eq!(world.bank.db.count("client WHERE golden_id IS NULL AND id NOT IN (50, 51)"), 0);

    world.bank.overwrite(50, &olga());
    world.bank.overwrite(51, &tereza());

    world.settle();
    assert_eq!(world.golden(world.bank.id(50), "name_family").unwrap(), "Vinařová");
}

run_on!([embedded]: sqlite_text_is_read_whatever_it_holds);

fn sqlite_text_is_read_whatever_it_holds(mut world: World) {
    world.carry("note", "TEXT");
    world.bank.db.run(
        r#"INSERT INTO client (id, note) VALUES (1, '{"a": [1]}'), (2, 'a"b\c'), (3, CAST(X'41FC22' AS TEXT)),
           (4, 'x' || char(0, 9) || 'y'), (5, X'C5BE')"#,
    );
    world.load();
    let sql = format!("SELECT hex(fields ->> '$[#-1]') FROM onefold_{}_records ORDER BY key", world.entity);
    assert_eq!(
        world.store.column(&sql),
        ["7B2261223A205B315D7D", "6122625C63", "41EFBFBD22", "78000979", "C5BE"]
    );
}

run_on!([servers]: numbers_and_dates_reach_their_typed_columns_exactly);

fn numbers_and_dates_reach_their_typed_columns_exactly(mut world: World) {
    let numbers = ["0", "-7", "10000", "0.00001", "-123456789012345678901234.56789", "99999.5"];
    let days = ["1908-12-30", "1969-12-31", "1999-12-31", "2000-01-02", "2024-02-29", "2100-03-01"];
    for (column, kind) in [("amount", "'number'"), ("signed", "'date'")] {
        world.carry(column, "VARCHAR(40)");
        world.fields.last_mut().unwrap().1 = kind.into();
    }
    for (key, (number, day)) in numbers.iter().zip(days).enumerate() {
        world
            .bank
            .db
            .run(&format!("INSERT INTO client (id, amount, signed) VALUES ({key}, '{number}', '{day}')"));
    }
    world.load();
    let keyed = "pg_constraint WHERE contype = 'p' AND conrelid::regclass::text ~ '_(records|links|golden)$'";
    world.kill();
    world.load();
    assert_eq!(world.store.count(keyed), 3);
    let column = |name| world.store.column(&format!("SELECT {name} FROM {} ORDER BY signed", world.entity));
    assert_eq!([column("amount"), column("signed")], [numbers, days]);
    assert_eq!(
        world.count(" WHERE updated_at BETWEEN now() - interval '5 minutes' AND now()"),
        numbers.len()
    );
}

run_on!([embedded]: the_api_gives_every_digit_of_a_number);

fn the_api_gives_every_digit_of_a_number(mut world: World) {
    let numbers = ["0.00001", "-123456789012345678901234.56789"];
    world.carry("amount", "TEXT");
    world.fields.last_mut().unwrap().1 = "'number'".into();
    world
        .bank
        .db
        .run(&format!("INSERT INTO client (id, amount) VALUES (0, '{}'), (1, '{}')", numbers[0], numbers[1]));
    world.load();
    let api = world.api("reader");
    for (key, number) in numbers.into_iter().enumerate() {
        assert_eq!(api.get(&format!("~/{}", world.bank.id(key))).expect(200)["fields"]["amount"], number);
    }
    assert_eq!(world.count(" WHERE amount < -5"), 1);
}

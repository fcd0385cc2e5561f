//! What is particular to SQL Server.

use std::fs;

use crate::doctor::Report;
use crate::harness::people::*;
use crate::harness::{Db, World};

run_on!([sqlserver_rowversion]:
    the_cursor_stays_below_an_open_transaction_and_the_wait_shows_as_lag,
    old_code_pages_and_odd_types_are_read_as_text,
    a_login_needs_only_to_read_and_to_write_the_one_column,
    init_leads_to_golden_records,
);
run_on!([sqlserver_trigger, sqlserver_rowversion]: times_and_uuids_serve_as_keys);
run_on!([sqlserver_trigger]: triggers_are_refused_until_allowed_and_leave_the_applications_identity_alone);
run_on!([sqlserver_sweep]: tls_is_on_by_default_and_verified_on_request, change_tracking_that_is_off_is_refused);
run_on!([sqlserver_log]: tracking_that_was_interrupted_is_reported_and_made_up_for);

fn doctor(world: &World, config: &str) -> Report {
    Report::of(&world.onefold_with(config, &["doctor", "--json"]))
}

fn the_cursor_stays_below_an_open_transaction_and_the_wait_shows_as_lag(mut world: World) {
    world.bank.never_sweep();
    world.load();
    let slow = Db::new(&world.bank.db.url);
    slow.run(&format!("BEGIN; {}", world.bank.insert_sql([(1, &olga())])));
    world.bank.insert(2, &bohumil());

    world.until("the source lags by several polls", || {
        let status: serde_json::Value = world.onefold(&["status", "--json"]).succeeds().parse().unwrap();
        status["sources"][0]["lag_seconds"].as_f64() > Some(3.0)
    });
    slow.run("COMMIT");

    world.await_id(&world.bank, 1);
    world.await_id(&world.bank, 2);
    world.settle();
}

fn old_code_pages_and_odd_types_are_read_as_text(mut world: World) {
    // Babelfish lacks this code page.
    let old = "SQL_Latin1_General_CP850_CI_AS";
    let has_it = world.bank.db.try_run(&format!("SELECT 'a' COLLATE {old}")).is_ok();
    let old = format!("VARCHAR(40) COLLATE {}", if has_it { old } else { "SQL_Latin1_General_CP1_CI_AS" });
    let columns = [
        ("former", &*old, "N'Søren Müllner'", "Søren Müllner"),
        ("anything", "SQL_VARIANT", "CAST(41 AS INT)", "41"),
        ("padded", "NCHAR(9)", "N'Žofie'", "Žofie"),
        ("memo", "NTEXT", "N'Žofie'", "Žofie"),
        ("markup", "XML", "'<a>b</a>'", "<a>b</a>"),
        ("balance", "MONEY", "-3.0712", "-3.0712"),
        ("rate", "DECIMAL(12, 9)", "0.000000412", "0.000000412"),
        ("ratio", "FLOAT", "1234567.891", "1234567.891"),
        ("flag", "BIT", "1", "1"),
        ("seen", "DATETIME", "'2024-02-01T12:00:00.120'", "2024-02-01 12:00:00.120"),
        ("badge", "VARBINARY(4)", "0x00ff", "00ff"),
    ];
    columns.iter().for_each(|(name, sql_type, ..)| world.carry(name, sql_type));
    let set = columns.map(|(name, _, value, _)| format!("{name} = {value}")).join(", ");
    world.bank.never_sweep();
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.bank.update(1, &set);
    world.load();

    world.bank.update(2, &set);

    for key in [1, 2] {
        world.await_golden(world.bank.id(key), "anything", "41");
        let golden = columns.map(|(name, ..)| world.golden(world.bank.id(key), name).unwrap_or_default());
        assert_eq!(golden, columns.map(|(.., text)| text));
    }
}

fn times_and_uuids_serve_as_keys(mut world: World) {
    world.bank.never_sweep();
    for (key_type, key) in [
        ("DATE", "2024-02-01"),
        ("DATETIME", "2024-02-01T12:00:00.003"),
        ("DATETIME2(6)", "2024-02-01 12:00:00.123456"),
        ("DATETIMEOFFSET(0)", "2024-02-01 12:00:00 -05:00"),
        ("UNIQUEIDENTIFIER", "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"),
    ] {
        world.bank.recreate(key_type, world.bank.stamp_type());
        world.bank.insert(key, &olga());
        world.load();
        let id = world.bank.id(key);
        world.bank.set(key, "phone", &phone(1));
        world.await_golden(id, "phone", &phone(1));
        world.wait();
        assert_eq!(world.count("_links"), 1, "{key_type}");
        world.stop();
    }
}

fn a_login_needs_only_to_read_and_to_write_the_one_column(mut world: World) {
    let user = world.bank.user("GRANT SELECT ON client TO {}; GRANT SELECT ON address TO {}");
    world.bank.url = user.url.clone();
    world.bank.insert(1, &olga());

    doctor(&world, &world.config()).has_faults(&["GRANT UPDATE ([golden_id])"]).mend(&world.bank.db);

    assert!(doctor(&world, &world.config()).has_faults(&[]).warns_of("moves the row's rowversion"));
    world.onefold(&["run", "--once"]).succeeds();
    world.check();
    doctor(&world, &world.config().replace("p%40ss", "wrong")).has_faults(&["the password"]);
}

fn init_leads_to_golden_records(world: World) {
    world.bank.insert_all(1, &crowd(30).0);
    world.bank.db.run("ALTER TABLE client ADD FOREIGN KEY (address_id) REFERENCES address (id)");

    world.onefold(&["--config", "new.toml", "init", &world.bank.url]).succeeds();

    let config = fs::read_to_string(world.dir().join("new.toml")).unwrap();
    for hint in ["ALTER DATABASE", "= \"audit\"", "audit_column = \"version\"", "address.city", "_PASSWORD}"]
    {
        assert!(config.contains(hint), "{hint}: {config}");
    }
    let written = config.split('"').find(|text| text.starts_with("sqlserver://")).unwrap();
    let config = config.replace(written, &world.bank.url);
    doctor(&world, &config).has_faults(&[]);
    world.onefold_with(&config, &["run", "--once"]).succeeds();
    assert_eq!(world.bank.written(), 30);
}

fn triggers_are_refused_until_allowed_and_leave_the_applications_identity_alone(mut world: World) {
    world.bank.recreate("INTEGER IDENTITY(700, 1)", world.bank.stamp_type());
    let unvouched = world.config().replace("allow_triggers = true", "");
    assert!(world.onefold_with(&unvouched, &["run", "--once"]).fails().contains("OUTPUT without INTO"));
    doctor(&world, &unvouched).has_faults(&["OUTPUT without INTO"]);
    assert_eq!(world.bank.db.count("sys.triggers"), 0);

    world.bank.never_sweep();
    world.load();
    // Babelfish counts a sequence towards `@@IDENTITY`, so this looks for the cause.
    assert_eq!(world.bank.db.column("SELECT OBJECT_NAME(object_id) FROM sys.identity_columns"), ["client"]);
    world.bank.db.run("INSERT INTO client (name) VALUES ('Orla Vintner')");
    world.await_id(&world.bank, 700);

    world.stop();
    world.onefold(&["detach", "bank"]).succeeds();
    let insert = "INSERT INTO client (name) OUTPUT inserted.id VALUES ('Ivo Lantry')";
    assert_eq!(
        (world.bank.db.count("sys.triggers"), world.bank.db.value(insert).unwrap()),
        (0, "701".into())
    );
}

/// No public authority has signed a test server's certificate.
fn tls_is_on_by_default_and_verified_on_request(world: World) {
    let with = |query: &str| world.config().replace(&world.bank.url, &format!("{}{query}", world.bank.url));
    doctor(&world, &with("")).has_faults(&[]);
    doctor(&world, &with("?sslmode=disable")).has_faults(&[]);
    doctor(&world, &with("?sslmode=verify-full")).has_faults(&["TLS failed"]);
    doctor(&world, &with("?encrypt=true")).has_faults(&["no parameters"]);
}

fn change_tracking_that_is_off_is_refused(world: World) {
    let config = world.config().replacen("'sweep'", "'log'", 1);
    let error = world.onefold_with(&config, &["run", "--once"]).fails();
    for remedy in
        ["SET CHANGE_TRACKING = ON", "[client] ENABLE CHANGE_TRACKING", "[address] ENABLE CHANGE_TRACKING"]
    {
        assert!(error.contains(remedy), "{error}");
    }
}

/// A clean-up cannot be hurried, but tracking that starts anew raises the lowest valid version as it does.
fn tracking_that_was_interrupted_is_reported_and_made_up_for(mut world: World) {
    world.bank.never_sweep();
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.load();
    let ids = [1, 2].map(|key| world.bank.id(key));
    world.stop();

    world.bank.delete(1);
    world.bank.set(2, "phone", &phone(1));
    world
        .bank
        .db
        .run("ALTER TABLE client DISABLE CHANGE_TRACKING; ALTER TABLE client ENABLE CHANGE_TRACKING");
    world.start();

    world.await_retired(ids[0]);
    world.await_golden(ids[1], "phone", &phone(1));
    assert!(world.service("run").log().contains("changes may have been missed"));
    world.settle();
}

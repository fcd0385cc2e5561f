//! A mistake in the set-up is named at once.

use url::Url;

use crate::harness::{Db, Dialect, Process, World, unique_name};

run_on!([embedded]: a_config_error_names_its_line_and_the_remedy, a_single_service_needs_a_broker, a_missing_sqlite_source_is_not_made);
run_on!([mariadb_log, postgres_audit, embedded]: a_wrong_table_or_column_is_named);
run_on!([mariadb_audit, postgres_audit, embedded]: a_wrong_audit_column_is_named);
run_on!([servers]: a_wrong_password_is_named_but_not_shown);

/// Runs with the first `right` in the config replaced, and returns the error and that line's number.
fn error_with(world: &World, right: &str, wrong: &str) -> (String, usize) {
    let config = world.config();
    let line = config.lines().position(|line| line.contains(right)).expect(right) + 1;
    (world.onefold_with(&config.replacen(right, wrong, 1), &["run"]).fails(), line)
}

fn a_config_error_names_its_line_and_the_remedy(world: World) {
    for (right, wrong, remedy) in [
        ("backref =", "bakref =", "`backref`"),
        ("'person_name'", "'persn_name'", "`person_name`"),
        ("capture = 'audit'", "capture = 'audt'", "`audit`"),
        ("city = 'address.city'", "cty = 'address.city'", "`city`"),
        ("table = 'client'", "table = '${ONEFOLD_NO_SUCH_VARIABLE}'", "ONEFOLD_NO_SUCH_VARIABLE"),
        ("region = 'CZ'", "region = CZ", "TOML"),
    ] {
        let (error, line) = error_with(&world, right, wrong);
        assert!(error.contains(&format!("line {line}")) && error.contains(remedy), "{wrong}: {error}");
    }
}

#[test]
fn a_missing_config_is_named() {
    let dir = tempfile::tempdir().unwrap();
    assert!(Process::spawn(dir.path(), &["run"]).fails().contains("onefold.toml"));
    assert!(Process::spawn(dir.path(), &["--config", "other.toml", "status"]).fails().contains("other.toml"));
}

fn a_single_service_needs_a_broker(world: World) {
    for service in ["agent", "transformer", "subscriber"] {
        let error = world.onefold(&[service]).fails();
        assert!(error.contains("broker"), "{error}");
    }
}

fn a_missing_sqlite_source_is_not_made(world: World) {
    let (error, _) = error_with(&world, "bank.db", "bnak.db");
    assert!(error.contains("bnak.db"), "{error}");
    assert!(!world.dir().join("bnak.db").exists());
}

fn a_wrong_table_or_column_is_named(world: World) {
    for (right, wrong, name) in [
        ("table = 'client'", "table = 'klient'", "klient"),
        (r#"key = ["id"]"#, "key = 'idd'", "idd"),
        ("birth_number = 'birth_number'", "birth_number = 'birth_numbr'", "birth_numbr"),
        ("'address.city'", "'address.town'", "town"),
        ("address_id =", "adress_id =", "adress_id"),
        ("backref = 'golden_id'", "backref = 'final_id'", "final_id"),
    ] {
        let (error, _) = error_with(&world, right, wrong);
        assert!(error.contains(name) && error.contains("bank"), "{wrong}: {error}");
    }
}

fn a_wrong_audit_column_is_named(world: World) {
    let (error, _) = error_with(&world, "'updated_at'", "'changed_at'");
    assert!(error.contains("changed_at") && error.contains("bank"), "{error}");
}

/// An account that lasts for one test.
pub struct Account<'a>(&'a Db, pub String);

impl<'a> Account<'a> {
    pub fn new(db: &'a Db) -> Self {
        let name = unique_name();
        let password = if db.dialect == Dialect::MySql { "IDENTIFIED BY" } else { "PASSWORD" };
        db.run(&format!("CREATE USER {name} {password} 'right-secret'"));
        Self(db, name)
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        _ = self.0.try_run(&format!("DROP USER {}", self.1));
    }
}

fn a_wrong_password_is_named_but_not_shown(world: World) {
    let (mariadb, postgres) = (Account::new(&world.bank.db), Account::new(&world.store));
    for (url, user, service, place) in [
        (&world.bank.url, &*mariadb.1, "agent", "bank"),
        (&world.lender.url, &postgres.1, "subscriber", "lender"),
        (&world.store_url, &postgres.1, "transformer", "store"),
        (world.broker_url.as_ref().unwrap(), "guest", "transformer", "broker"),
    ] {
        let mut wrong = Url::parse(url).unwrap();
        wrong.set_username(user).unwrap();
        wrong.set_password(Some("wrong-secret")).unwrap();
        let error = world.onefold_with(&world.config().replace(url, wrong.as_str()), &[service]).fails();
        assert!(error.contains(place) && error.contains("password"), "{error}");
        assert!(!error.contains("wrong-secret"), "{error}");
    }
}

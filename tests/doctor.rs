//! What `doctor` and `init` say of each way to capture, of side tables, deliveries and pushed rows.

use std::fs;

use serde_json::Value;

use crate::deliveries::{PARTS, Site, with_servers};
use crate::harness::people::*;
use crate::harness::setups::embedded;
use crate::harness::{Db, Dialect, Process, World};

run_on!([own_mariadb_trigger, postgres_trigger, postgres_log]: the_statements_give_a_reader_all_that_it_needs);
run_on!([own_postgres_log]: a_server_with_no_room_for_a_slot_is_named_and_passed_over);
run_on!([mariadb_log, mariadb_trigger, mariadb_audit]: a_cascade_that_leaves_no_trace_is_warned_of);

pub struct Report(Value);

impl Report {
    /// The exit code must agree with the report.
    #[track_caller]
    pub fn of(doctor: &Process) -> Self {
        crate::harness::until("doctor ends", || doctor.status().is_some());
        let report = Self(doctor.output().parse().unwrap());
        assert_eq!(doctor.status().unwrap().success(), report.texts("faults", "message").is_empty());
        report
    }

    fn texts(&self, kind: &str, part: &str) -> Vec<&str> {
        let findings =
            self.0["checks"].as_array().unwrap().iter().flat_map(|check| check[kind].as_array().unwrap());
        findings.filter_map(|finding| finding[part].as_str()).collect()
    }

    /// There is one fault for each hint, and no other.
    #[track_caller]
    pub fn has_faults(&self, hints: &[&str]) -> &Self {
        let faults = self.texts("faults", "message");
        let is_given = |hint: &&str| faults.iter().any(|fault| fault.contains(hint));
        assert!(faults.len() == hints.len() && hints.iter().all(is_given), "{faults:#?}");
        self
    }

    pub fn warns_of(&self, hint: &str) -> bool {
        self.texts("warnings", "message").iter().any(|warning| warning.contains(hint))
    }

    #[track_caller]
    pub fn mend(&self, admin: &Db) {
        self.texts("faults", "statement").into_iter().for_each(|statement| admin.run(statement));
    }
}

fn the_statements_give_a_reader_all_that_it_needs(mut world: World) {
    let (db, owner) = (Db::new(&world.bank.db.url), world.bank.user("SELECT 1"));
    let user = world.bank.user("GRANT SELECT ON client TO {}; GRANT SELECT ON address TO {}");
    let side_table = "side table `onefold_links`";
    let faults: &[&str] = match (db.dialect, world.bank.capture) {
        (Dialect::MySql, _) => &["`client` TO", "`address` TO", "change table", "log_bin_trust", side_table],
        (_, "trigger") => &["\"client\" can keep", "\"address\" can keep", "change table", side_table],
        _ => &["REPLICATION", "REPLICA IDENTITY FULL", "CREATE PUBLICATION onefold_bank", side_table],
    };
    if db.dialect == Dialect::Postgres {
        let owner = Db::new(&owner.url).value("SELECT current_user").unwrap();
        db.run(&format!(
            "ALTER TABLE client OWNER TO {owner}; ALTER TABLE address OWNER TO {owner};
             ALTER TABLE address DROP CONSTRAINT address_pkey"
        ));
    }
    world.bank.insert(1, &olga());
    world.bank.url = user.url.clone();
    let config = world.config().replacen("backref = 'golden_id'", "backref = { table = 'onefold_links' }", 1);
    let doctor = || Report::of(&world.onefold_with(&config, &["doctor", "--json"]));

    doctor().has_faults(faults).mend(&db);

    assert_eq!(doctor().has_faults(&[]).warns_of("TRUNCATE"), db.dialect == Dialect::MySql);
    world.onefold_with(&config, &["run", "--once"]).succeeds();
    assert_eq!(db.count("onefold_links"), 1);
    doctor().has_faults(&[]);
    let swept = world.onefold_with(&config.replace("'log'", "'sweep'"), &["doctor", "--json"]);
    assert_eq!(Report::of(&swept).warns_of("left over"), world.bank.capture == "log");
}

fn a_cascade_that_leaves_no_trace_is_warned_of(world: World) {
    world
        .bank
        .db
        .run("ALTER TABLE client ADD FOREIGN KEY (address_id) REFERENCES address (id) ON DELETE CASCADE");
    assert!(Report::of(&world.onefold(&["doctor", "--json"])).has_faults(&[]).warns_of("cascade"));
}

fn a_server_with_no_room_for_a_slot_is_named_and_passed_over(world: World) {
    let db = &world.bank.db;
    world.bank.insert_all(1, &crowd(20).0);
    let proposal = |file: &str| {
        world.onefold(&["--config", file, "init", &db.url]).succeeds();
        fs::read_to_string(world.dir().join(file)).unwrap()
    };
    assert!(proposal("roomy.toml").contains("= \"log\""));
    assert!(
        Report::of(&world.onefold(&["doctor", "--json"])).has_faults(&[]).warns_of("max_slot_wal_keep_size")
    );

    db.run(
        "SELECT pg_create_physical_replication_slot('standby' || n)
         FROM generate_series(1, current_setting('max_replication_slots')::int) n",
    );

    Report::of(&world.onefold(&["doctor", "--json"])).has_faults(&["SET max_replication_slots"]);
    let config = proposal("full.toml");
    assert!(config.contains("= \"audit\"") && config.contains("max_replication_slots"), "{config}");
}

#[test]
fn a_delivery_is_read_as_its_agent_would_read_it() {
    let source =
        "[sources.erp]\nentity = 'ENTITY'\nkey = 'no'\nfields = { code = 'code', label = 'label' }\n";
    let mut site = Site::new(embedded(), "");
    let dir = site.world.dir().to_owned();
    let mut doctor = |supply: &str| {
        site.config = format!("{PARTS}{source}{supply}");
        Report::of(&site.onefold(&["doctor", "--json"]))
    };
    let deliver = |content: &str| fs::write(dir.join("in/erp.csv"), content).unwrap();
    let (files, command) = ("file = 'in/*.csv'", "command = ['cat', 'in/erp.csv']");

    doctor(files).has_faults(&["Make the folder"]);
    doctor(command).has_faults(&["exit status: 1"]);
    doctor("command = ['./absent']").has_faults(&["cannot be started"]);
    fs::create_dir(dir.join("in")).unwrap();
    assert!(doctor(files).has_faults(&[]).warns_of("no file matches"));
    for supply in [files, command] {
        deliver("No.,Cod,Lable\n1,P1,bolt\n");
        doctor(supply).has_faults(&["`Cod`", "`Lable`"]);
        deliver("No.,Code,Label\n1,P1,\"bo");
        doctor(supply).has_faults(&["line 2"]);
        deliver("No.,Code,Label\n1,P1,bolt\n1,P2,nut\n");
        assert!(doctor(supply).has_faults(&[]).warns_of("line 3: has the same key as line 2"));
        deliver("No.,Code,Label\n1,P1,bolt\n");
        assert!(!doctor(supply).has_faults(&[]).warns_of("erp"));
    }
}

#[test]
fn a_pushed_source_needs_its_queue_and_a_version_that_can_rise() {
    let source =
        "[sources.bank]\nentity = 'ENTITY'\ncapture = 'push'\nkey = 'no'\nfields = { code = 'code' }\n";
    let mut site = Site::new(with_servers(), &format!("{PARTS}{source}"));
    let doctor = |site: &Site| Report::of(&site.onefold(&["doctor", "--json"]));

    assert!(doctor(&site).has_faults(&[]).warns_of("not made yet"));
    site.run_once();
    assert!(!doctor(&site).has_faults(&[]).warns_of("not made yet"));
    site.config += "version_column = 'no'";
    doctor(&site).has_faults(&["part of the key"]);
}

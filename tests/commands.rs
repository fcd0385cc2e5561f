//! `run --once`, `wait`, `status` and `resync`.

use serde_json::Value;

use crate::harness::people::*;
use crate::harness::{Process, World};

run_on!([servers, embedded]:
    run_once_catches_up_writes_back_and_exits,
    wait_may_be_called_before_the_services_start,
    wait_times_out_when_nothing_runs,
    status_counts_each_sources_rows,
    resync_finds_what_no_detector_could,
    logs_hold_no_personal_data,
);
run_on!([embedded]: relative_paths_start_at_the_config_file);

fn run_once_catches_up_writes_back_and_exits(world: World) {
    world.bank.insert_all(1, &[olga(), bohumil()]);
    world.lender.insert_all(1, &[olga(), tereza()]);
    world.onefold(&["run", "--once"]).succeeds();
    world.check();
    let id = world.bank.id(1);

    world.bank.insert(3, &cecilie());
    world.bank.move_address_row(2, &ivo());
    world.lender.delete(2);
    world.onefold(&["run", "--once"]).succeeds();

    world.check();
    assert_eq!((world.bank.id(1), world.count("")), (id, 3));
}

fn wait_may_be_called_before_the_services_start(mut world: World) {
    world.bank.insert_all(1, &crowd(300).0);
    let wait = world.onefold(&["wait"]);
    let tables = format!("SELECT 1 FROM {}", world.entity);
    world.start();

    wait.succeeds();

    assert_eq!((world.bank.written(), world.store.rows(&tables).len()), (300, 300));
}

fn wait_times_out_when_nothing_runs(mut world: World) {
    world.load();
    world.stop();
    world.bank.insert(1, &olga());
    let error = world.onefold(&["wait", "--timeout", "1s"]).fails();
    assert!(error.contains("bank"), "{error}");
}

fn status_counts_each_sources_rows(mut world: World) {
    world.bank.insert_all(1, &[olga(), bohumil(), cecilie()]);
    world.lender.insert_all(1, &[olga(), tereza()]);
    world.load();
    world.lender.delete(2);
    world.wait();

    let status: Value = serde_json::from_str(&world.onefold(&["status", "--json"]).succeeds()).unwrap();
    let sources = status["sources"].as_array().unwrap();
    for (name, rows) in [("bank", 3), ("lender", 1)] {
        let source = sources.iter().find(|source| source["source"] == name).unwrap();
        assert_eq!((&source["rows"], &source["parked"]), (&rows.into(), &0.into()), "{source}");
        assert!(source["state"].is_string(), "{source}");
    }
    let table = world.onefold(&["status"]).succeeds();
    assert!(table.contains("bank") && table.contains("lender"), "{table}");
}

fn resync_finds_what_no_detector_could(mut world: World) {
    world.bank.never_sweep();
    world.lender.never_sweep();
    world.bank.insert(1, &olga());
    world.lender.insert(1, &tereza());
    world.load();
    let (olga, tereza) = (world.bank.id(1), world.lender.id(1));
    if world.bank.capture == "log" {
        world.bank.db.run("SET sql_log_bin = OFF");
    }

    world.lender.delete(1);
    world.onefold(&["resync", "lender"]).succeeds();
    world.await_retired(tereza);

    world.bank.delete(1);
    world.onefold(&["resync"]).succeeds();
    world.wait();
    assert_eq!(world.golden(olga, "id"), None, "a later wait includes the sweep");

    assert!(world.onefold(&["resync", "bnak"]).fails().contains("bnak"));
}

fn logs_hold_no_personal_data(mut world: World) {
    world.bank.insert(1, &olga());
    world.load();
    world.lender.insert(1, &olga().with("birth_date", "31.2.1984"));
    world.wait();

    let logs: String = world.services.iter().map(Process::log).collect();
    assert!(logs.contains("bank"), "the logs do not say what the services are doing");
    for private in ["Vinařová", "31.2.1984", olga().get("birth_number"), "602481937", "Zahradní"] {
        assert!(!logs.contains(private), "{private} is in the logs");
    }
}

fn relative_paths_start_at_the_config_file(world: World) {
    world.bank.insert(1, &olga());
    let config = world.dir().join("relative.toml");
    std::fs::write(&config, world.config().replace(&format!("{}/", world.dir().display()), "")).unwrap();
    let elsewhere = tempfile::tempdir().unwrap();

    Process::spawn(elsewhere.path(), &["--config", config.to_str().unwrap(), "run", "--once"]).succeeds();

    world.check();
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
}

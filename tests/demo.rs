//! `onefold demo`.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use tempfile::tempdir;

use crate::harness::{Api, Db, Process, World, until};

run_on!([own_broker]: the_demo_runs_twice_on_real_servers);
run_on!([servers]: the_demo_refuses_a_database_with_someone_elses_clients);

fn demo(dir: &Path, options: &[&str]) -> Process {
    Process::spawn(dir, &[&["demo", "--clients", "600"], options].concat())
}

fn sqlite(path: &Path) -> Db {
    Db::new(&format!("sqlite:{}", path.display()))
}

/// The number that starts the summary's line with this label.
#[track_caller]
fn figure(summary: &str, label: &str) -> f64 {
    let line = summary.lines().find(|line| line.contains(label)).expect(summary);
    line.split_whitespace().next().unwrap().replace(',', "").parse().unwrap()
}

#[track_caller]
fn assert_summary_is_true(summary: &str, bank: &Db, store: &Db) {
    assert_eq!(figure(summary, "golden records"), store.count("client") as f64);
    assert_eq!(
        figure(summary, "clients of the bank"),
        bank.count("client WHERE final_id IS NOT NULL") as f64
    );
    assert_eq!(store.count("client_links"), 600);
    assert!(figure(summary, "pairwise F1") >= 0.9, "{summary}");
}

#[test]
fn the_demo_needs_no_server_and_runs_twice() {
    let dir = tempdir().unwrap();
    let folder = dir.path().join("onefold-demo");
    demo(dir.path(), &["--once", "--seed", "5"]).succeeds();
    let (bank, store) = (sqlite(&folder.join("bank.db")), sqlite(&folder.join("onefold.db")));
    store.run("CREATE TABLE client_notes (note TEXT); INSERT INTO client_notes VALUES ('mine')");
    fs::write(folder.join("notes.txt"), "mine").unwrap();

    let summary = demo(dir.path(), &["--once"]).succeeds();

    assert_summary_is_true(&summary, &bank, &store);
    assert_eq!(store.count("client_notes"), 1);
    assert!(folder.join("notes.txt").exists());
    Process::spawn(&folder, &["run", "--once"]).succeeds();
}

#[test]
fn the_sample_applications_keep_writing_until_the_demo_is_stopped() {
    let dir = tempdir().unwrap();
    let running = demo(dir.path(), &[]);
    until("the first story ends", || running.output().contains("is retired") || running.status().is_some());
    assert!(demo(dir.path(), &["--once"]).fails().contains("another demo"));
    let output = running.output();
    let link = output.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    assert!(Api::at("", "client").get(link).header("set-cookie").contains("HttpOnly"));

    running.signal(Signal::TERM);

    let commentary = running.succeeds();
    for outcome in ["the same as the bank's", "has the address", "and the bank's keeps", "is retired"] {
        assert!(commentary.contains(outcome), "{commentary}");
    }
    // It could not have the store if the demo had left its services running.
    Process::spawn(&dir.path().join("onefold-demo"), &["run", "--once"]).succeeds();
}

#[test]
fn the_demo_replaces_no_config_and_no_table_of_the_users() {
    let dir = tempdir().unwrap();
    let (config, options) = (dir.path().join("onefold.toml"), ["--once", "--dir", "."]);
    let store = sqlite(&dir.path().join("onefold.db"));
    store.run("CREATE TABLE client (name TEXT); INSERT INTO client VALUES ('mine')");
    assert!(demo(dir.path(), &options).fails().contains("did not make"));
    assert_eq!(store.column("SELECT name FROM client"), ["mine"]);

    store.run("DROP TABLE client");
    demo(dir.path(), &options).succeeds();
    let edited = fs::read_to_string(&config).unwrap() + "# mine\n";
    fs::write(&config, &edited).unwrap();

    assert!(demo(dir.path(), &options).fails().contains("onefold.toml"));
    assert_eq!(fs::read_to_string(&config).unwrap(), edited);
}

/// The demo's queues have fixed names, so it needs a broker of its own.
fn the_demo_runs_twice_on_real_servers(world: World) {
    world.bank.db.run("DROP TABLE client, address");
    world.lender.db.run("DROP TABLE client");
    let broker = world.broker_url.as_ref().unwrap();
    let options = [
        "--once",
        "--bank",
        &world.bank.url,
        "--lender",
        &world.lender.url,
        "--store",
        &world.store_url,
        "--broker",
        broker,
    ];

    for _ in 0..2 {
        assert_summary_is_true(&demo(world.dir(), &options).succeeds(), &world.bank.db, &world.store);
    }
}

fn the_demo_refuses_a_database_with_someone_elses_clients(world: World) {
    for (option, source) in [("--bank", &world.bank), ("--lender", &world.lender)] {
        source.insert(1, &crate::harness::people::olga());
        assert!(demo(world.dir(), &["--once", option, &source.url]).fails().contains("did not make"));
        assert_eq!(source.db.count("client"), 1);
    }
}

//! TLS to every kind of server, under a private authority.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Db, Process, shared_version};

/// Servers of this test's own, which hold a certificate for 127.0.0.1.
struct Servers(TempDir);

impl Servers {
    fn script(&self, args: &[&str]) -> std::process::Output {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/servers"));
        command.args(args).env("ONEFOLD_TEST_SERVERS", self.0.path()).env("ONEFOLD_TEST_TLS", "1");
        command.output().unwrap()
    }

    fn url(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name).join("url")).unwrap().trim().into()
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.script(&["remove"]);
    }
}

fn config(dir: &Path, [mariadb, postgres, rabbitmq]: [String; 3]) {
    let source = |name, url| {
        format!(
            "[sources.{name}]\nentity = 'party'\nurl = '{url}'\ntable = 'client'\nkey = 'id'\ncapture = 'log'\n\
             backref = 'golden_id'\nfields.name = 'name'\n"
        )
    };
    let head =
        format!("store = '{postgres}'\nbroker = '{rabbitmq}'\nentities.party.fields.name = 'person_name'\n");
    fs::write(dir.join("onefold.toml"), head + &source("bank", &mariadb) + &source("lender", &postgres))
        .unwrap();
}

#[test]
fn every_server_is_verified_against_a_private_authority() {
    let (servers, dir) = (Servers(TempDir::new().unwrap()), TempDir::new().unwrap());
    let names @ [bank, lender, broker] = ["mariadb", "postgres", "rabbitmq"].map(shared_version);
    let started = servers.script(&["start", bank, lender, broker]);
    assert!(started.status.success(), "{}", String::from_utf8_lossy(&started.stderr));
    let sources = [bank, lender].map(|name| Db::new(&servers.url(name)));
    for source in &sources {
        source.run("CREATE TABLE client (id INT PRIMARY KEY, name TEXT, golden_id BIGINT)");
        source.run("INSERT INTO client VALUES (1, 'Orla Vintner', NULL)");
    }
    sources[0].run("SET GLOBAL require_secure_transport = ON");
    for name in names {
        fs::copy(servers.0.path().join(name).join("ca.pem"), dir.path().join(format!("{name}.pem"))).unwrap();
    }
    let url = |name: &str, authority: &str| format!("{}?sslrootcert={authority}.pem", servers.url(name));
    let onefold = |args: &[&str]| Process::spawn(dir.path(), args);

    let strangers = names.map(|name| url(name, if name == bank { lender } else { bank }));
    let misnamed = names.map(|name| url(name, name).replace("127.0.0.1", "localhost"));
    let missing = names.map(|name| url(name, "absent"));
    for (urls, cause) in
        [(strangers, "UnknownIssuer"), (misnamed, "not valid for name"), (missing, "absent.pem")]
    {
        config(dir.path(), urls);
        let doctor = onefold(&["doctor"]);
        doctor.fails();
        assert_eq!(doctor.output().matches(cause).count(), 4, "{}", doctor.output());
        assert!(onefold(&["run", "--once"]).fails().contains(cause));
    }

    // The server insists on TLS, and this user on the server's own way to sign in.
    sources[0].run(match sources[0].is_mariadb() {
        true => {
            "INSTALL SONAME 'auth_ed25519'; CREATE USER curve IDENTIFIED VIA ed25519 USING PASSWORD('secret')"
        }
        false => "CREATE USER curve IDENTIFIED WITH caching_sha2_password BY 'secret'",
    });
    sources[0].run("GRANT ALL ON *.* TO curve");
    let preferred = servers.url(bank).replace("root@", "curve:secret@") + "?sslmode=prefer";
    config(dir.path(), [preferred, url(lender, lender), url(broker, broker)]);
    onefold(&["doctor"]).succeeds();

    config(dir.path(), names.map(|name| url(name, name)));
    onefold(&["doctor"]).succeeds();
    onefold(&["run", "--once"]).succeeds();
    assert!(sources.iter().all(|source| source.count("client WHERE golden_id > 0") == 1));
}

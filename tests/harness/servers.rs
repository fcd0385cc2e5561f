//! The servers that `scripts/test` started, and those that one test starts for itself.

use std::process::Command;

use tempfile::TempDir;

fn variable(server: &str) -> String {
    format!("ONEFOLD_TEST_{}", server.to_uppercase())
}

/// The URL of a server that all tests share.
pub fn admin_url(server: &str) -> String {
    let variable = variable(server);
    std::env::var(&variable).unwrap_or_else(|_| {
        panic!(
            "this test needs {server}, and {variable} is not set. Run scripts/test, or first \
             `eval \"$(scripts/servers start)\"`"
        )
    })
}

/// The name in `scripts/servers` of the shared server of this kind.
pub fn shared_version(kind: &'static str) -> &'static str {
    let shared = admin_url(kind);
    let stands_in = |name: &&str| std::env::var(variable(name)).is_ok_and(|url| url == shared);
    ["postgres18", "mysql8", "mysql9", "rabbitmq4"].into_iter().find(stands_in).unwrap_or(kind)
}

pub struct OwnServer {
    /// Its name in `scripts/servers`.
    name: &'static str,
    folder: TempDir,
    pub url: String,
}

impl OwnServer {
    /// Starts a server of the same version as the shared one of its kind, or the version that is named.
    pub fn new(kind: &'static str) -> Self {
        Self::start_new(kind, None)
    }

    /// Starts another node of this RabbitMQ's cluster.
    pub fn add_node(&self) -> Self {
        Self::start_new("rabbitmq", Some(self))
    }

    fn start_new(kind: &'static str, seed: Option<&Self>) -> Self {
        let name = if kind.starts_with("mysql") { kind } else { shared_version(kind) };
        let mut server = Self { name, folder: TempDir::new().unwrap(), url: String::new() };
        let joins = seed.map(|seed| ("ONEFOLD_TEST_JOIN", seed.folder.path()));
        succeed(server.script().args(["start", name]).envs(joins));
        server.url =
            std::fs::read_to_string(server.folder.path().join(name).join("url")).unwrap().trim().into();
        server
    }

    /// The default server that it stands in for.
    pub fn kind(&self) -> &str {
        if self.name.starts_with("mysql") { "mariadb" } else { self.name.trim_end_matches(char::is_numeric) }
    }

    pub fn start(&self) {
        self.must("start");
    }

    pub fn stop(&self) {
        self.must("stop");
    }

    pub fn kill(&self) {
        self.must("kill");
    }

    /// Kills it, and deletes its data.
    pub fn wipe(&self) {
        self.must("wipe");
    }

    pub fn rabbitmqctl(&self, args: &[&str]) -> String {
        succeed(self.script().args(["ctl", self.name]).args(args))
    }

    fn must(&self, action: &str) {
        succeed(self.script().args([action, self.name]));
    }

    fn script(&self) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/servers"));
        command.env("ONEFOLD_TEST_SERVERS", self.folder.path());
        command
    }
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        _ = self.script().arg("remove").status();
    }
}

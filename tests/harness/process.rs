//! A run of the `onefold` binary. It ends with its test, and a failed test prints its log.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::until;

pub struct Process {
    /// Its arguments.
    pub name: String,
    child: RefCell<Child>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(dir: &Path, args: &[&str]) -> Self {
        Self::spawn_program(Path::new(env!("CARGO_BIN_EXE_onefold")), dir, args)
    }

    pub fn spawn_program(program: &Path, dir: &Path, args: &[&str]) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let mut command = Command::new(program);
        command.args(args).current_dir(dir).stdin(Stdio::null()).env_remove("RUST_LOG");
        command.env("ONEFOLD_LISTEN", "127.0.0.1:0");
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command
            .spawn()
            .unwrap_or_else(|cause| panic!("{}: {cause}. Use scripts/test", program.display()));
        Self { name: args.join(" "), child: RefCell::new(child), stdout, stderr }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// The log's warnings and errors.
    pub fn complaints(&self) -> Vec<String> {
        self.log()
            .lines()
            .filter(|line| line.contains("WARN") || line.contains("ERROR"))
            .map(Into::into)
            .collect()
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.child.borrow_mut().try_wait().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        assert_eq!(self.status(), None, "`onefold {}` has ended already", self.name);
        kill_process(Pid::from_child(&self.child.borrow()), signal).unwrap();
    }

    /// The most memory that it has held, in bytes.
    pub fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.borrow().id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    }

    #[track_caller]
    fn end(&self) -> ExitStatus {
        until(&format!("`onefold {}` ends", self.name), || self.status().is_some());
        self.status().unwrap()
    }

    /// Waits for a clean exit, and returns standard output.
    #[track_caller]
    pub fn succeeds(&self) -> String {
        let status = self.end();
        assert!(status.success(), "`onefold {}` ended with {status}", self.name);
        self.output()
    }

    /// Waits for an exit with an error, which a panic is not, and returns standard error.
    #[track_caller]
    pub fn fails(&self) -> String {
        let status = self.end();
        assert!(matches!(status.code(), Some(1 | 2)), "`onefold {}` ended with {status}", self.name);
        self.log()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.get_mut().kill();
        _ = self.child.get_mut().wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- onefold {}\n{}", self.name, lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

//! Runs `onefold run` and `onefold wait` as child processes.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Services {
    log: File,
    log_path: PathBuf,
    child: Option<Child>,
}

pub struct Waiter {
    config: PathBuf,
}

impl Services {
    /// Opens the log. Its lock keeps a second demo out of the folder.
    pub fn new(dir: &Path) -> Result<Self> {
        let log_path = dir.join("onefold-demo.log");
        let log = OpenOptions::new().create(true).append(true).open(&log_path);
        let log = log.with_context(|| format!("cannot write {}", log_path.display()))?;
        match log.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another demo is running in {}. Stop it, or name another folder with --dir",
                    dir.display()
                )
            }
            locked => locked?,
        }
        Ok(Self { log, log_path, child: None })
    }

    pub fn start(&mut self, config: &Path, address: SocketAddr) -> Result<Waiter> {
        let mut command = onefold(config)?;
        self.child = Some(
            command
                .args(["run", "--listen", &address.to_string()])
                .stdout(Stdio::null())
                .stderr(self.log.try_clone()?)
                .spawn()?,
        );
        Ok(Waiter { config: config.into() })
    }

    /// Does some work, and fails with the end of the log if the services stop first.
    pub async fn watch(&mut self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let child = self.child.as_mut().context("the services have not been started")?;
        let status = tokio::select! {
            status = child.wait() => status?,
            outcome = work => return outcome,
        };
        let log = fs::read_to_string(&self.log_path)?;
        let lines: Vec<&str> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(5)..].join("\n");
        Err(anyhow!("`onefold run` ended ({status}). {} ends:\n{tail}", self.log_path.display()))
    }

    pub async fn stop(self) -> Result<()> {
        let Some(mut child) = self.child else { return Ok(()) };
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process(pid, Signal::TERM)?;
        }
        let stopped = tokio::time::timeout(STOP_TIMEOUT, child.wait()).await;
        stopped.context("`onefold run` did not stop when asked, and was killed")??;
        Ok(())
    }
}

impl Waiter {
    pub async fn token(&self) -> Result<String> {
        let create = ["token", "create", "--role", "admin", "--name", "demo", "--expires-in", "1d"];
        let output = onefold(&self.config)?.args(create).output().await?;
        ensure!(
            output.status.success(),
            "`onefold token` failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    /// Returns once all that the sources have committed is consolidated and written back.
    pub async fn wait(&self) -> Result<()> {
        let status = onefold(&self.config)?.args(["wait", "--timeout", "30m"]).status().await?;
        ensure!(status.success(), "`onefold wait` failed ({status})");
        Ok(())
    }
}

fn onefold(config: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--config").arg(config).stdin(Stdio::null()).kill_on_drop(true);
    Ok(command)
}

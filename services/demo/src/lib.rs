//! `onefold demo`: a generated bank and mortgage lender, consolidated while their applications write.
//!
//! The demo knows Onefold only as a user does. It writes a config file, runs the binary, and reads
//! the results with SQL. The end-to-end tests share its generator and its SQL client.

mod applications;
mod config;
pub mod database;
pub mod generate;
mod legacy;
mod ownership;
mod services;
pub mod summary;

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Places;
use crate::database::Database;
use crate::generate::Generator;
use crate::ownership::Role;
use crate::services::Services;

/// Consolidates a sample bank and mortgage lender. Needs no server.
#[derive(Clone, clap::Args)]
pub struct DemoArgs {
    /// Stop after the summary
    #[arg(long)]
    once: bool,
    /// The folder for onefold.toml, the log and the SQLite files
    #[arg(long, value_name = "DIR", default_value = "onefold-demo")]
    dir: PathBuf,
    /// How many client rows the bank and the lender hold together
    #[arg(long, value_name = "N", default_value_t = 5000)]
    #[arg(value_parser = clap::value_parser!(u32).range(10..=5_000_000))]
    clients: u32,
    /// The same seed gives the same clients
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Where to serve the console. If that is taken, a free port is used
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8420", env = "ONEFOLD_LISTEN")]
    listen: SocketAddr,
    /// The bank's database, such as mysql://root@localhost/bank [default: bank.db in DIR]
    #[arg(long, value_name = "URL")]
    bank: Option<String>,
    /// The lender's database, such as postgres://localhost/mortgage [default: mortgage.db in DIR]
    #[arg(long, value_name = "URL")]
    lender: Option<String>,
    /// The golden store, such as postgres://localhost/golden [default: onefold.db in DIR]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// RabbitMQ, such as amqp://localhost/%2f [default: in-process]
    #[arg(long, value_name = "URL")]
    broker: Option<String>,
}

impl std::fmt::Debug for DemoArgs {
    /// Leaves out the URLs, which may hold passwords.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DemoArgs").field("dir", &self.dir).finish_non_exhaustive()
    }
}

/// The demo's own connections.
struct Databases {
    bank: Database,
    lender: Database,
    store: Database,
}

impl DemoArgs {
    pub async fn run(self) -> Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        fs::create_dir_all(&self.dir).with_context(|| format!("cannot make {}", self.dir.display()))?;
        config::check_ownership(&self.dir)?;
        let mut services = Services::new(&self.dir)?;
        let outcome = tokio::select! {
            // Ctrl-C reaches the services too, and their exit is then no fault.
            biased;
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            outcome = self.show(&mut services) => outcome,
        };
        let stopped = services.stop().await;
        outcome.and(stopped)
    }

    async fn show(&self, services: &mut Services) -> Result<()> {
        let places = Places::new(self)?;
        let mut databases = prepare(&places).await?;
        let config = config::write(&self.dir, &places)?;

        println!("Making a bank and a mortgage lender with {} client rows...", summary::count(self.clients));
        let mut generator = Generator::new(self.seed);
        let truth = legacy::fill(&mut databases, &mut generator, self.clients as usize).await?;
        summary::before(&places, &truth);

        println!("\nRunning: onefold --config {} run", config.display());
        let started = Instant::now();
        let free = TcpListener::bind(self.listen).or_else(|_| TcpListener::bind((self.listen.ip(), 0)));
        let address = free
            .and_then(|port| port.local_addr())
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let waiter = services.start(&config, address)?;
        services
            .watch(async {
                waiter.wait().await?;
                summary::after(&mut databases, &truth, started.elapsed()).await?;
                println!("\nThe config, the log and any SQLite files are in {}.", self.dir.display());
                if self.once {
                    return Ok(());
                }
                let token = waiter.token().await?;
                let host = match address.ip().is_unspecified() {
                    true => format!("localhost:{}", address.port()),
                    false => address.to_string(),
                };
                println!("\nThe console, for a day: http://{host}/sign-in?token={token}");
                applications::keep_writing(databases, generator, &truth, &waiter).await
            })
            .await
    }
}

/// Connects, and clears what an earlier run left. No table is touched until all three have passed.
async fn prepare(places: &Places) -> Result<Databases> {
    let urls = [&places.bank.url, &places.lender.url, &places.store.url];
    ensure!(urls.iter().all_unique(), "the bank, the lender and the store each need a database of their own");
    let mut databases = Databases {
        bank: Role::Bank.open(&places.bank).await?,
        lender: Role::Lender.open(&places.lender).await?,
        store: Role::Store.open(&places.store).await?,
    };
    Role::Bank.claim(&mut databases.bank).await?;
    Role::Lender.claim(&mut databases.lender).await?;
    Role::Store.claim(&mut databases.store).await?;
    Ok(databases)
}

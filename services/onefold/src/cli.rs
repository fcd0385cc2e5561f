//! The commands and their options.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};
use onefold_model::Config;

use crate::logs::LogFormat;

/// Consolidates duplicated records from legacy databases into a golden store, and writes the ids back.
#[derive(Parser)]
#[command(name = "onefold", version)]
pub struct Cli {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = "onefold.toml", env = "ONEFOLD_CONFIG")]
    pub config: PathBuf,

    /// How logs are written to standard error. ONEFOLD_LOG sets their level
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", env = "ONEFOLD_LOG_FORMAT")]
    pub log_format: LogFormat,

    /// Where a service serves /healthz, /readyz and /metrics, such as 127.0.0.1:9420
    #[arg(long, global = true, value_name = "ADDRESS", env = "ONEFOLD_MONITOR")]
    pub monitor: Option<SocketAddr>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Consolidate a sample bank and mortgage lender, with no server
    Demo(onefold_demo::DemoArgs),
    /// Read the databases, and write a first onefold.toml
    Init(onefold_setup::InitArgs),
    /// Check the config against every server, and list each fault with what mends it
    Doctor(onefold_setup::DoctorArgs),
    /// Run all services in one process
    Run {
        /// Catch up, write back, and exit
        #[arg(long)]
        once: bool,
        /// Rehearse: write nothing to any source
        #[arg(long)]
        no_write: bool,
        #[command(flatten)]
        address: Address,
    },
    /// Publish the changes of these sources, or of all
    Agent {
        #[arg(value_name = "SOURCE")]
        sources: Vec<String>,
    },
    /// Keep the golden records of these entities, or of all
    Transformer {
        #[arg(value_name = "ENTITY")]
        entities: Vec<String>,
    },
    /// Write golden ids back into these sources, or into all
    Subscriber {
        #[arg(value_name = "SOURCE")]
        sources: Vec<String>,
    },
    /// Serve the HTTP API and the console
    Api(Address),
    /// Create, list or revoke the API's tokens
    #[command(subcommand)]
    Token(crate::tokens::Action),
    /// Wait until all that the sources have committed is in the golden store and written back
    Wait {
        /// Give up, and exit 1, after this long
        #[arg(long, default_value = "60s", value_parser = duration)]
        timeout: Duration,
    },
    /// Show each source's state, lag, rows and parked items
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Have the running agents compare these sources, or all, with the store now
    Resync {
        #[arg(value_name = "SOURCE")]
        sources: Vec<String>,
    },
    /// Compare the sources, the store, a fresh resolve and the back-references, and exit 1 on any difference
    Verify(crate::verify::Args),
    /// List, show, replay or discard parked items
    #[command(subcommand)]
    Failed(crate::failed::Action),
    /// Remove a party's data from everything that Onefold stores
    Erase(crate::erase::Args),
    #[command(flatten)]
    Steward(crate::stewards::Command),
    /// Show why records are one, and where each golden value came from
    Explain {
        entity: String,
        /// A golden id, live or merged
        id: i64,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Train a new model, and show what merges and splits
    Train {
        /// By default, every entity
        #[arg(value_name = "ENTITY")]
        entities: Vec<String>,
        /// Only show it
        #[arg(long)]
        dry_run: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove the slots, triggers and tables that Onefold put into a source
    Detach {
        source: String,
        /// First put back the values that it overwrote, unless they have been edited since
        #[arg(long)]
        restore: bool,
    },
    /// Run a warehouse job, or list its runs
    #[command(subcommand)]
    Job(onefold_warehouse::JobCommand),
    /// Write the DDL and jobs of a Data Vault or a star schema, or a page of documents
    #[command(subcommand)]
    Generate(onefold_warehouse::GenerateCommand),
    /// Clean one value
    Clean(onefold_dedupe::CleanArgs),
    /// Describe each column of a file or a source
    Profile(onefold_dedupe::ProfileArgs),
    /// Find the duplicates in files, with no config or server
    Dedupe(onefold_dedupe::DedupeArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man { folder: PathBuf },
}

#[derive(clap::Args)]
pub struct Address {
    /// Serve the API here, whatever the config says. Port 0 takes a free one
    #[arg(long, value_name = "IP:PORT", env = "ONEFOLD_LISTEN")]
    listen: Option<SocketAddr>,
}

impl Address {
    pub fn applied_to(self, config: Config) -> Config {
        Config { listen: self.listen.unwrap_or(config.listen), ..config }
    }
}

/// A bare number is in seconds.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}

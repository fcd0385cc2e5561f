//! The `onefold` binary: the command line, and the wiring of the services.

mod cli;
mod detach;
mod erase;
mod failed;
mod logs;
mod manual;
mod matching;
mod pages;
mod profile;
mod restore;
mod services;
mod shown;
mod status;
mod stewards;
mod tokens;
mod verify;
mod wait;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use cli::{Cli, Command};
use onefold_model::Config;
use onefold_store::Store;
use onefold_warehouse::Project;
use services::Services;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    pages::use_sparingly();
    // These two try what an agent would do, and print the findings that it would log.
    if !matches!(cli.command, Command::Init(_) | Command::Doctor(_)) {
        logs::start(cli.log_format);
    }
    // The drivers bring two providers between them, and rustls will not choose.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match dispatch(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("onefold: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(cli: Cli) -> Result<()> {
    let config = || Config::load(&cli.config);
    let project = || anyhow::Ok(Project::new(config()?, &cli.config)?);
    let services = |config| Services::new(config).monitored_on(cli.monitor);
    match cli.command {
        Command::Demo(args) => block_on(args.run()),
        Command::Init(args) => block_on(args.run(&cli.config)),
        Command::Doctor(args) => block_on(args.run(&cli.config, onefold_agent::rehearse)),
        Command::Run { once, no_write, address } => {
            let project = project()?;
            let all = services(address.applied_to(project.config.clone())).run_all(once, no_write);
            block_on(beside_jobs(all, (!once && !no_write).then_some(project)))
        }
        Command::Api(address) => block_on(services(address.applied_to(config()?)).run_api()),
        Command::Token(action) => block_on(tokens::command(&config()?, action)),
        Command::Steward(command) => block_on(stewards::command(&config()?, command)),
        Command::Agent { sources } => block_on(services(config()?).run_agents(&sources)),
        Command::Transformer { entities } => {
            let project = project()?;
            block_on(beside_jobs(services(project.config.clone()).run_transformers(&entities), Some(project)))
        }
        Command::Subscriber { sources } => block_on(services(config()?).run_subscribers(&sources)),
        Command::Wait { timeout } => block_on(wait::command(&config()?, timeout)),
        Command::Resync { sources } => block_on(wait::resync(&config()?, &sources)),
        Command::Detach { source, restore } => block_on(detach::command(&config()?, &source, restore)),
        Command::Status { json } => {
            let config = config()?;
            block_on(status::command(&config, &Store::new(config.store.clone()), json))
        }
        Command::Verify(args) => block_on(verify::command(config()?, args)),
        Command::Erase(args) => block_on(erase::command(config()?, args)),
        Command::Failed(action) => block_on(failed::command(&config()?, action)),
        Command::Explain { entity, id, json } => block_on(matching::explain(&config()?, &entity, id, json)),
        Command::Train { entities, dry_run, json } => {
            block_on(matching::train(&config()?, &entities, dry_run, json))
        }
        Command::Job(command) => block_on(command.run(project()?)),
        Command::Generate(command) => block_on(command.run(project()?)),
        Command::Clean(args) => args.run(),
        Command::Profile(args) if profile::is_file(&args, &cli.config) => args.run(),
        Command::Profile(args) => block_on(profile::source(&config()?, &args)),
        Command::Dedupe(args) => args.run(),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::pages(&folder),
    }
}

/// Follows the project's schedules for as long as the services run.
async fn beside_jobs(services: impl Future<Output = Result<()>>, project: Option<Project>) -> Result<()> {
    let Some(project) = project else { return services.await };
    tokio::select! {
        outcome = services => outcome,
        never = onefold_warehouse::schedule(&project) => match never {},
    }
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // lapin's threads panic if the runtime ends while they connect, which would bury the real outcome.
    std::panic::set_hook(Box::new(|_| ()));
    // Nothing that is still running has been committed, so a long resolve need not be waited for.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}

//! `onefold doctor`: every fault at once, and where a guarantee is weaker.

mod push;
mod store;

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use onefold_legacy::inspect::{self, Review};
use onefold_model::{
    Config, Database, DeliverySource, Entity, Fault, FaultKind, Origin, SecretUrl, Source, TlsMode,
};
use serde::Serialize;

/// Sources often share a server, which may allow few connections.
const SOURCES_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What was found about one server, source or file.
#[derive(Serialize)]
struct Check {
    subject: String,
    faults: Vec<Finding>,
    warnings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    message: String,
    /// What mends it, if a statement can.
    statement: Option<String>,
}

impl Finding {
    /// A fault's text ends with its statement, as the services print it.
    fn new(text: &str) -> Self {
        let statement = text.split_once("Run: ").or(text.split_once("run: "));
        Self { message: text.to_owned(), statement: statement.map(|(_, statement)| statement.to_owned()) }
    }
}

impl Check {
    fn new(subject: String, review: Review) -> Self {
        let finding = |fault: &Fault| match fault.kind {
            FaultKind::Outage => Finding::new(&format!(
                "it cannot be reached: {}. Check the host and the port, and that it is running",
                fault.message()
            )),
            _ => Finding::new(fault.message()),
        };
        let warnings = review.warnings.iter().map(|warning| Finding::new(warning)).collect();
        Self { subject, faults: review.faults.iter().map(finding).collect(), warnings }
    }
}

impl DoctorArgs {
    /// `rehearse` reads a delivery as its agent would.
    pub async fn run(self, file: &Path, rehearse: impl AsyncFn(DeliverySource) -> Review) -> Result<()> {
        let checks = match Config::load(file) {
            Ok(config) => examine(&config, &rehearse).await,
            Err(error) => vec![Check::new("config".to_owned(), outcome(Err(Fault::setup(error))))],
        };
        let faults: usize = checks.iter().map(|check| check.faults.len()).sum();
        let mut out = std::io::stdout().lock();
        if self.json {
            writeln!(out, "{:#}", serde_json::json!({ "ok": faults == 0, "checks": checks }))?;
        } else {
            print(&mut out, &checks)?;
        }
        ensure!(faults == 0, "doctor found {faults} {}", if faults == 1 { "fault" } else { "faults" });
        Ok(())
    }
}

fn print(out: &mut impl Write, checks: &[Check]) -> std::io::Result<()> {
    for check in checks {
        writeln!(out, "{:5}  {}", if check.faults.is_empty() { "ok" } else { "FAULT" }, check.subject)?;
        for (label, findings) in [("fault", &check.faults), ("warning", &check.warnings)] {
            for Finding { message, statement } in findings {
                let statement = statement.as_deref().unwrap_or_default();
                writeln!(out, "       {label}: {}", message.trim_end_matches(statement).trim_end())?;
                if !statement.is_empty() {
                    writeln!(out, "           {statement}")?;
                }
            }
        }
    }
    Ok(())
}

fn outcome(outcome: onefold_model::Result<()>) -> Review {
    Review { faults: outcome.err().into_iter().collect(), warnings: Vec::new() }
}

async fn examine(config: &Config, rehearse: &impl AsyncFn(DeliverySource) -> Review) -> Vec<Check> {
    let store = async {
        let mut review = store::review(config).await;
        review.warnings.extend(url_of(&config.store).and_then(exposure));
        Check::new(format!("store at {}", config.store), review)
    };
    let brokers = futures::future::join_all(config.brokers.iter().map(broker));
    let sources = stream::iter(&config.sources).map(|item| served_source(config, item));
    let sources = sources.buffered(SOURCES_AT_ONCE).collect::<Vec<_>>();
    let (store, brokers, mut sources) = futures::join!(store, brokers, sources);
    // Reading a delivery holds this task, which would run out the servers' time to answer.
    for (source, check) in config.sources.iter().zip(&mut sources) {
        if let Origin::Delivery(delivery) = &source.origin {
            let review = rehearse(source.with_origin(delivery.clone())).await;
            *check = Some(Check::new(format!("source {}", source.name), review));
        }
    }
    let entities = config.entities.iter().map(|item| entity(config, item));
    [store].into_iter().chain(brokers).chain(entities).chain(sources.into_iter().flatten()).collect()
}

async fn broker(node: &SecretUrl) -> Check {
    let mut review = outcome(onefold_bus::check_node(node).await);
    review.warnings.extend(exposure(node));
    Check::new(format!("broker at {node}"), review)
}

fn entity(config: &Config, entity: &Entity) -> Check {
    let dictionaries = entity.dictionaries.as_deref().map(onefold_files::read_dictionaries).transpose();
    let mut review = outcome(dictionaries.map(drop).map_err(Fault::setup));
    let mapped = || config.sources_of(&entity.name).flat_map(|source| &source.fields);
    for field in entity.fields.iter().filter(|field| mapped().all(|mapping| mapping.field != field.name)) {
        review.warnings.push(format!("no source maps the field `{}`", field.name));
    }
    Check::new(format!("entity {}", entity.name), review)
}

/// `None` for a delivery, which has no server.
async fn served_source(config: &Config, source: &Source) -> Option<Check> {
    match &source.origin {
        Origin::Table(table) => {
            let mut review = inspect::review(&source.with_origin(table.clone())).await;
            review.warnings.extend(url_of(&table.database).and_then(exposure));
            Some(Check::new(format!("source {} at {}", source.name, table.database), review))
        }
        Origin::Push(push) => {
            let review = push::review(&source.with_origin(push.clone()), &config.brokers).await;
            Some(Check::new(format!("source {}", source.name), review))
        }
        Origin::Delivery(_) => None,
    }
}

fn url_of(database: &Database) -> Option<&SecretUrl> {
    match database {
        Database::Postgres(url) | Database::Mysql(url) | Database::SqlServer(url) => Some(url),
        Database::Sqlite(_) => None,
    }
}

/// A warning if the traffic leaves this machine without verified TLS.
fn exposure(url: &SecretUrl) -> Option<String> {
    let remedy = match url.expose().scheme() {
        "amqp" => "Write amqps://",
        _ => "Add sslmode=verify-full to the URL",
    };
    let weakness = match url.tls().mode {
        _ if url.is_local() => return None,
        Some(TlsMode::VerifyFull) => return None,
        Some(TlsMode::Require | TlsMode::VerifyCa) => "TLS does not check who the server is",
        _ => "nothing requires TLS, so personal data may cross the network in the clear",
    };
    Some(format!("{weakness}. {remedy}, with sslrootcert=FILE for a private authority"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_remote_servers_without_verified_tls_are_warned_of() {
        for (url, is_exposed) in [
            ("postgres://db.invalid/x", true),
            ("mysql://db.invalid/x?sslmode=require", true),
            ("amqp://mq.invalid", true),
            ("amqps://mq.invalid", false),
            ("postgres://db.invalid/x?sslmode=verify-full", false),
            ("mysql://127.0.0.1/x", false),
            ("postgres://[::1]/x", false),
        ] {
            assert_eq!(exposure(&SecretUrl::parse(url).unwrap()).is_some(), is_exposed, "{url}");
        }
    }
}

//! `onefold wait` and `onefold resync`.

use std::time::Duration;

use anyhow::bail;
use onefold_model::{Config, Result};
use onefold_operate::status;
use onefold_operate::wait::until_quiet;
use onefold_store::{RequestKind, Store};

use crate::services::chosen_sources;

pub async fn command(config: &Config, timeout: Duration) -> anyhow::Result<()> {
    within(config, timeout, until_quiet(config, &Store::new(config.store.clone()))).await
}

/// Gives up on work that waits for the services, and says what they are waiting for.
pub async fn within<T, E: Into<anyhow::Error>>(
    config: &Config,
    timeout: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> anyhow::Result<T> {
    if let Ok(outcome) = tokio::time::timeout(timeout, work).await {
        return outcome.map_err(Into::into);
    }
    let store = Store::new(config.store.clone());
    let reasons = match tokio::time::timeout(Duration::from_secs(2), status::gather(config, &store)).await {
        Ok(Ok(status)) => status.obstacles().join("; "),
        Ok(Err(fault)) => fault.to_string(),
        Err(_) => "the store does not answer".to_owned(),
    };
    let reasons = if reasons.is_empty() { "work is still under way" } else { &reasons };
    bail!("timed out after {}: {reasons}", humantime::format_duration(timeout))
}

pub async fn resync(config: &Config, names: &[String]) -> anyhow::Result<()> {
    let sources = chosen_sources(config, names)?;
    let mut session = Store::new(config.store.clone()).connect().await?;
    for source in sources {
        session.ask(&source.name, RequestKind::Sweep).await?;
        println!("Asked the agent of {} to sweep. `onefold wait` returns when it has.", source.name);
    }
    Ok(())
}

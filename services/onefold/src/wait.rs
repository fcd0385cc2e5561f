//! `onefold wait` and `onefold resync`: requests to the running agents.

use std::time::Duration;

use anyhow::bail;
use onefold_model::{Config, Result};
use onefold_runtime::patiently;
use onefold_store::{RequestKind, Session, Store};

use crate::services::chosen_sources;
use crate::status;

const CHECK_EVERY: Duration = Duration::from_millis(20);

pub async fn command(config: &Config, timeout: Duration) -> anyhow::Result<()> {
    let store = Store::new(config.store.clone());
    if let Ok(outcome) = tokio::time::timeout(timeout, until_quiet(config, &store)).await {
        return Ok(outcome?);
    }
    let reasons = match tokio::time::timeout(Duration::from_secs(2), status::gather(config, &store)).await {
        Ok(Ok(status)) => status.obstacles().join("; "),
        Ok(Err(fault)) => fault.to_string(),
        Err(_) => "the store does not answer".to_owned(),
    };
    let reasons = if reasons.is_empty() { "work is still under way" } else { &reasons };
    bail!("timed out after {}: {reasons}", humantime::format_duration(timeout))
}

/// A change in one source can move an id in another. So first every agent's answer must be
/// committed, and only then is it known which messages must leave the outbox.
pub async fn until_quiet(config: &Config, store: &Store) -> Result<()> {
    patiently(|| async {
        let mut session = store.connect().await?;
        until_answered(config, &mut session).await?;
        for entity in &config.entities {
            while session.golden_count(&entity.name).await?.is_none() {
                tokio::time::sleep(CHECK_EVERY).await;
            }
            let end = session.backlogs(&entity.name).await?.iter().map(|backlog| backlog.last).max();
            while session.backlogs(&entity.name).await?.iter().any(|backlog| Some(backlog.first) <= end) {
                tokio::time::sleep(CHECK_EVERY).await;
            }
        }
        Ok(())
    })
    .await
}

/// Earlier requests, such as a resync, are waited for too.
async fn until_answered(config: &Config, session: &mut Session) -> Result<()> {
    let mut last = 0;
    for source in &config.sources {
        last = session.ask(&source.name, RequestKind::CatchUp).await?;
    }
    while session.requests().await?.iter().any(|open| open.id <= last && config.source(&open.source).is_ok())
    {
        tokio::time::sleep(CHECK_EVERY).await;
    }
    Ok(())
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

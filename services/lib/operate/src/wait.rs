//! Requests to the running services, and waiting for their answers.

use std::time::{Duration, Instant};

use onefold_model::{Config, Result, Source};
use onefold_runtime::patiently;
use onefold_store::{Addressee, Order, RequestKind, Session, Store, Unsent};

const CHECK_EVERY: Duration = Duration::from_millis(20);

/// A change in one source can move an id in another. So first every agent's answer must be
/// committed, and only then is it known which messages must leave the outbox.
pub async fn until_quiet(config: &Config, store: &Store) -> Result<()> {
    // Written values and new rows come back as changes, and a second round takes those in.
    let writes_values =
        config.sources.iter().any(|source| source.creates_rows() || !source.written_fields().is_empty());
    let rounds = [Some(RequestKind::CatchUp), writes_values.then_some(RequestKind::Flush)];
    patiently(|| async {
        let mut session = store.connect().await?;
        for kind in rounds.into_iter().flatten() {
            until_answered(config, &mut session, kind).await?;
            until_sent(config, &mut session).await?;
        }
        Ok(())
    })
    .await
}

async fn until_sent(config: &Config, session: &mut Session) -> Result<()> {
    for entity in &config.entities {
        while session.golden_count(&entity.name).await?.is_none() {
            tokio::time::sleep(CHECK_EVERY).await;
        }
        let unsent = session.unsent(&entity.name, Addressee::Anyone).await?;
        until_gone(&unsent, session, Duration::MAX).await?;
    }
    Ok(())
}

/// Gives false on a timeout.
pub async fn until_gone(unsent: &Unsent<'_>, session: &mut Session, timeout: Duration) -> Result<bool> {
    let start = Instant::now();
    while unsent.first(session).await?.is_some() {
        if start.elapsed() >= timeout {
            return Ok(false);
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
    Ok(true)
}

/// Earlier requests, such as a resync, are waited for too.
async fn until_answered(config: &Config, session: &mut Session, kind: RequestKind) -> Result<()> {
    let mut last = 0;
    for source in &config.sources {
        last = session.ask(&source.name, kind).await?;
    }
    while session.requests().await?.iter().any(|open| open.id <= last && config.source(&open.source).is_ok())
    {
        tokio::time::sleep(CHECK_EVERY).await;
    }
    Ok(())
}

/// Waits for one agent's answer and, if asked to, for the ids then due to its source. Gives false on a timeout.
pub async fn for_source(
    session: &mut Session,
    source: &Source,
    kind: RequestKind,
    awaits_ids: bool,
    timeout: Duration,
) -> Result<bool> {
    let (start, request) = (Instant::now(), session.ask(&source.name, kind).await?);
    while session.requests().await?.iter().any(|open| open.id == request) {
        if start.elapsed() >= timeout {
            return Ok(false);
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
    if !awaits_ids {
        return Ok(true);
    }
    let unsent = session.unsent(&source.entity, Addressee::Source(&source.name)).await?;
    until_gone(&unsent, session, timeout.saturating_sub(start.elapsed())).await
}

/// Returns once the entity's transformer has committed these orders.
pub async fn carry_out(session: &mut Session, entity: &str, orders: &[Order]) -> Result<()> {
    let mut requests = Vec::new();
    for &order in orders {
        requests.push(session.order(entity, order).await?);
    }
    while session.orders(entity).await?.iter().any(|(open, _)| requests.binary_search(open).is_ok()) {
        tokio::time::sleep(CHECK_EVERY).await;
    }
    Ok(())
}

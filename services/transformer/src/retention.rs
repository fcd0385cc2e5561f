//! Deletes history and parked items once they are older than the config allows.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use onefold_model::{Micros, Result, Retention};
use onefold_runtime::{Retry, now};
use onefold_store::{Lease, Session};

use crate::settings::Settings;

const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(3600);

pub async fn run(settings: Arc<Settings>, lease: Lease) -> Result<Infallible> {
    let Retention { history, parked } = settings.retention;
    let Some(shortest) = history.into_iter().chain(parked).min() else { return std::future::pending().await };
    let retry = Retry::running();
    loop {
        tokio::time::sleep((shortest / 10).clamp(SHORTEST_GAP, LONGEST_GAP)).await;
        retry.run(|| async { expire(&settings, &mut lease.connect().await?).await }).await?;
    }
}

pub async fn expire(settings: &Settings, session: &mut Session) -> Result<()> {
    let ago = |age: Duration| now() - age.as_micros() as Micros;
    if let Some(age) = settings.retention.history
        && let versions @ 1.. = session.expire_history(&settings.entity.name, ago(age)).await?
    {
        tracing::info!(versions, "deleted history that is past its retention");
    }
    if let Some(age) = settings.retention.parked
        && let items @ 1.. = session.expire_parked(ago(age)).await?
    {
        tracing::warn!(items, "deleted parked items that are past their retention");
    }
    Ok(())
}

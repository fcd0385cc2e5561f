//! Publishes the outbox. It runs beside the commits, so a broker that blocks does not stop them.

use std::convert::Infallible;
use std::sync::Arc;

use onefold_bus::{Bus, Route};
use onefold_model::{Result, limits};
use onefold_runtime::Retry;
use onefold_store::Lease;
use tokio::sync::Notify;

use crate::json_events;
use crate::settings::Settings;

pub async fn run(
    settings: Arc<Settings>,
    lease: Lease,
    bus: Arc<dyn Bus>,
    committed: Arc<Notify>,
) -> Result<Infallible> {
    let retry = Retry::running();
    retry.forever(|| relay(&settings, &lease, bus.as_ref(), &committed, &retry)).await
}

async fn relay(
    settings: &Settings,
    lease: &Lease,
    bus: &dyn Bus,
    committed: &Notify,
    retry: &Retry,
) -> Result<Infallible> {
    let entity = &settings.entity.name;
    let routes: Vec<Route> =
        settings.written_sources().map(|source| Route::backrefs(entity, source)).collect();
    let mut publisher = bus.publisher(&routes).await?;
    let mut session = lease.connect().await?;
    session.relax_durability().await?;
    let mut last = 0;
    loop {
        let envelopes = session.outbox(entity, None, last).await?;
        if envelopes.is_empty() {
            retry.succeeded();
            committed.notified().await;
            continue;
        }
        let mut events = Vec::new();
        for envelope in envelopes {
            let route = envelope
                .source
                .as_ref()
                .map_or_else(|| Route::events(entity), |source| Route::backrefs(entity, source));
            if settings.json_events && envelope.source.is_none() {
                publisher
                    .send(&Route::json_events(entity), json_events::encode(&envelope.body)?.into())
                    .await?;
            }
            // Only values for a source can be this large, and its subscriber finds them in the outbox.
            if envelope.body.len() < limits::MESSAGE_BYTES {
                publisher.send(&route, envelope.body).await?;
            }
            events.extend(envelope.source.is_none().then_some(envelope.sequence));
            last = envelope.sequence;
        }
        publisher.flush().await?;
        session.delivered(entity, &events).await?;
    }
}

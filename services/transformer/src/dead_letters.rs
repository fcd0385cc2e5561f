//! Parks the messages that the broker has given up on.

use std::convert::Infallible;
use std::sync::Arc;

use onefold_bus::{Bus, Delivery, Queue};
use onefold_model::{Origin, Result};
use onefold_runtime::Retry;
use onefold_store::{Lease, Parked, Stage};

use crate::intake::{decode, sender};
use crate::push;
use crate::settings::Settings;

pub async fn run(settings: Arc<Settings>, lease: Lease, bus: Arc<dyn Bus>) -> Result<Infallible> {
    let retry = Retry::running();
    retry.forever(|| drain(&settings, &lease, bus.as_ref(), &retry)).await
}

async fn drain(settings: &Settings, lease: &Lease, bus: &dyn Bus, retry: &Retry) -> Result<Infallible> {
    let mut consumer = bus.consumer(&Queue::dead_letters(&settings.entity.name)).await?;
    loop {
        retry.succeeded();
        let letters = consumer.receive().await?;
        let mut session = lease.connect().await?;
        // An agent's batch is missed as a gap, and its rows are read again.
        for letter in letters.iter().filter(|letter| decode(&letter.body).is_none()) {
            for item in items(settings, letter) {
                session.park(&item).await?;
            }
        }
        consumer.acknowledge().await?;
    }
}

/// Pushed rows are parked each under its key, by which an erasure finds them.
fn items(settings: &Settings, letter: &Delivery) -> Vec<Parked> {
    let item = |key: Option<String>, raw: &[u8]| Parked {
        source: sender(letter).to_owned(),
        stage: Stage::Message,
        key: key.unwrap_or_default(),
        reason: "the broker gave up on it: it expired, or passed a limit of the queue".to_owned(),
        remedy: "Replay it. Publish with no expiration, and set no such policy on Onefold's queues"
            .to_owned(),
        raw: raw.to_vec(),
    };
    let source = settings.sources.iter().find(|source| source.name == sender(letter));
    match source.map(|source| (source, &source.origin)) {
        Some((source, Origin::Push(origin))) => {
            let source = source.with_origin(origin.clone());
            push::rows(&letter.body).into_iter().map(|raw| item(push::key_of(&source, raw), raw)).collect()
        }
        _ => vec![item(None, &letter.body)],
    }
}

//! The agent: publishes a legacy store's changes.

mod bookmark;
mod delivery;
mod feed;
mod follower;
mod ledger;
mod push;
mod schedule;
mod survey;
mod sweep;

use std::convert::Infallible;
use std::sync::Arc;

pub use delivery::rehearse;
use follower::Follower;
use onefold_bus::Bus;
use onefold_legacy::Reader;
use onefold_model::{Origin, Result, Source, TableSource};
use onefold_runtime::{Retry, unless_away};
use onefold_store::{Lease, Role, Store};
pub use survey::{Mismatch, Sighting, Survey, survey};

/// Follows one source for ever. It returns only a mistake in the set-up.
pub async fn run(source: Source, store: Store, bus: Arc<dyn Bus>) -> Result<Infallible> {
    match &source.origin {
        Origin::Table(table) => follow_table(source.with_origin(table.clone()), store, bus).await,
        Origin::Delivery(delivery) => {
            let source = &Arc::new(source.with_origin(delivery.clone()));
            serve(&source.name, &store, |lease, retry| delivery::follow(source, bus.as_ref(), lease, retry))
                .await
        }
        Origin::Push(_) => {
            serve(&source.name, &store, |lease, retry| push::answer(&source, bus.as_ref(), lease, retry))
                .await
        }
    }
}

async fn follow_table(source: TableSource, store: Store, bus: Arc<dyn Bus>) -> Result<Infallible> {
    unless_away(Reader::open(&source).await)?;
    let (source, bus) = (&source, bus.as_ref());
    let attempt = |lease, retry| async move { Follower::start(source, bus, &lease).await?.run(&retry).await };
    tokio::select! {
        outcome = serve(&source.name, &store, attempt) => outcome,
        never = onefold_legacy::limit_wal(source) => Ok(never),
    }
}

/// The lease is kept through an outage of the source or the broker, so that `status` can name it.
async fn serve<F>(source: &str, store: &Store, attempt: impl Fn(Lease, Retry) -> F) -> Result<Infallible>
where
    F: Future<Output = Result<Infallible>>,
{
    let (retry, attempt) = (&Retry::default(), &attempt);
    let term = |lease: Lease| retry.forever(move || attempt(lease.clone(), retry.clone()));
    store.serve(Role::Agent(source), retry, term).await
}

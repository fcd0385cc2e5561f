//! The agent: publishes a legacy store's changes.

mod bookmark;
mod feed;
mod follower;
mod ledger;
mod schedule;
mod sweep;

use std::convert::Infallible;
use std::sync::Arc;

use follower::Follower;
use onefold_bus::Bus;
use onefold_legacy::Reader;
use onefold_model::{Origin, Result, Source, TableSource};
use onefold_runtime::{Retry, unless_away};
use onefold_store::{Lease, Role, Store};

/// Follows one source for ever. It returns only a mistake in the set-up.
pub async fn run(source: Source, store: Store, bus: Arc<dyn Bus>) -> Result<Infallible> {
    match &source.origin {
        Origin::Table(table) => follow_table(source.with_origin(table.clone()), store, bus).await,
    }
}

async fn follow_table(source: TableSource, store: Store, bus: Arc<dyn Bus>) -> Result<Infallible> {
    unless_away(Reader::open(&source).await)?;
    let (source, bus, retry) = (&source, bus.as_ref(), &Retry::default());
    let attempt = |lease: Lease| async move { Follower::start(source, bus, &lease).await?.run(retry).await };
    // The lease is kept through an outage of the source or the broker, so that `status` can name it.
    let serve =
        store.serve(Role::Agent(&source.name), retry, |lease| retry.forever(move || attempt(lease.clone())));
    tokio::select! {
        outcome = serve => outcome,
        never = onefold_legacy::limit_wal(source) => Ok(never),
    }
}

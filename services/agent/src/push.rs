//! The agent of a source whose rows go straight from applications to the transformer's queue.
//!
//! It only puts markers into that queue. The queue keeps its order, so a marker is committed after
//! every row that the broker had confirmed before it.

use std::convert::Infallible;

use onefold_bus::{Bus, Route};
use onefold_model::{Result, Source};
use onefold_runtime::Retry;
use onefold_store::Lease;

use crate::bookmark::Bookmark;
use crate::feed::Feed;
use crate::follower::CHECK_EVERY;

pub async fn answer(source: &Source, bus: &dyn Bus, lease: Lease, retry: Retry) -> Result<Infallible> {
    let route = Route::changes(&source.entity, &source.name);
    let publisher = bus.publisher(std::slice::from_ref(&route)).await?;
    let mut store = lease.connect().await?;
    let mut feed = Feed::new(source, route, publisher, &store.begin_epoch(source, &lease).await?);
    feed.open_batch().loaded = true;
    retry.succeeded();
    tracing::info!(capture = "push", "following");
    let mut answered = Vec::new();
    loop {
        let requests = store.requests().await?.into_iter().filter(|request| request.source == source.name);
        let open: Vec<i64> = requests.map(|request| request.id).collect();
        open.iter().filter(|id| !answered.contains(*id)).for_each(|&id| feed.open_batch().answers.push(id));
        answered = open;
        feed.reach(&Bookmark::default()).await?;
        tokio::time::sleep(CHECK_EVERY).await;
        feed.committed(&store.progress_of(source).await?).await?;
        lease.set_behind_since(feed.waiting_since());
    }
}

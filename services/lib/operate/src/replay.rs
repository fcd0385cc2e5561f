//! Tries parked items again.

use std::collections::HashSet;
use std::time::Duration;

use onefold_model::{Config, Result, Source};
use onefold_store::{Order, ParkedItem, RequestKind, Session, Stage, Store};

use crate::wait::{carry_out, for_source};

/// Gives the ids of those that stay parked. An item of a source that the config lacks is among them.
pub async fn replay(config: &Config, store: &Store, items: &[ParkedItem]) -> Result<Vec<i64>> {
    let mut session = store.connect().await?;
    for source in &config.sources {
        let (mut messages, mut rows) = (Vec::new(), HashSet::new());
        for item in items.iter().filter(|item| item.source == source.name) {
            if item.stage == Stage::Message.name() {
                messages.push(Order::Replay(item.id));
            } else {
                rows.insert(item.id);
            }
        }
        carry_out(&mut session, &source.entity, &messages).await?;
        if !rows.is_empty() {
            reread(&mut session, source, &rows).await?;
        }
    }
    let parked: HashSet<i64> = session.parked().await?.iter().map(|item| item.id).collect();
    Ok(items.iter().map(|item| item.id).filter(|id| parked.contains(id)).collect())
}

/// A row is not replayed from its old bytes. A sweep takes it as it is now, and writes today's id.
/// Whatever that does not park again has gone through.
async fn reread(session: &mut Session, source: &Source, ids: &HashSet<i64>) -> Result<()> {
    // Failures that are still on their way must not pass for this attempt's.
    for_source(session, source, RequestKind::Flush, true, Duration::MAX).await?;
    let mut items = session.parked().await?;
    items.retain(|item| ids.contains(&item.id));
    let is_value =
        |item: &&ParkedItem| [Stage::Value, Stage::Create].iter().any(|stage| item.stage == stage.name());
    let orders: Vec<Order> = items.iter().filter(is_value).map(|item| Order::Replay(item.id)).collect();
    carry_out(session, &source.entity, &orders).await?;
    for_source(session, source, RequestKind::Sweep, true, Duration::MAX).await?;
    for item in &items {
        session.unpark(item).await?;
    }
    Ok(())
}

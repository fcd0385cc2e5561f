//! Has an entity's transformer erase parties.

use onefold_model::{Config, Fault, FaultKind, GoldenId, Result};
use onefold_store::{Order, RequestKind, Store};
use serde::Serialize;

use crate::wait::carry_out;

#[derive(Debug, Serialize)]
pub struct Erased {
    /// The live id that the given one led to, or else the given one.
    pub id: GoldenId,
    /// How many of its rows the sources still hold. They are not read again.
    pub suppressed_rows: usize,
}

/// Takes live, merged and departed ids, and ones that are erased already. If any was never given out, the
/// fault is `Refused` and nothing is erased.
pub async fn erase(store: &Store, entity: &str, ids: &[GoldenId]) -> Result<Vec<Erased>> {
    let (mut session, mut parties) = (store.connect().await?, Vec::new());
    for &id in ids {
        if !session.knows_id(entity, id).await? {
            let message = format!("no {entity} has ever had the id {id}. Look it up in {entity}_links");
            return Err(Fault::new(FaultKind::Refused, message));
        }
        parties.push(session.live_id(entity, id).await?.unwrap_or(id));
    }
    let orders: Vec<Order> = parties.iter().copied().map(Order::Erase).collect();
    carry_out(&mut session, entity, &orders).await?;
    let mut erased = Vec::new();
    for id in parties {
        let rows = session.suppressed_under(entity, id).await?;
        erased.push(Erased { id, suppressed_rows: rows.iter().filter(|(_, is_held)| *is_held).count() });
    }
    session.overwrite_deleted().await?;
    Ok(erased)
}

/// Has the rows of erased parties read again, as new ones. Gives their number.
pub async fn lift(config: &Config, store: &Store, entity: &str, ids: &[GoldenId]) -> Result<usize> {
    let (mut session, mut rows) = (store.connect().await?, 0);
    for &id in ids {
        rows += session.suppressed_under(entity, id).await?.len();
    }
    if rows > 0 {
        let orders: Vec<Order> = ids.iter().copied().map(Order::Lift).collect();
        carry_out(&mut session, entity, &orders).await?;
        for source in config.sources_of(entity) {
            session.ask(&source.name, RequestKind::Sweep).await?;
        }
    }
    Ok(rows)
}

//! Questions about an entity, answered from a snapshot of the store. They need no running service.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use onefold_model::{Config, Fault, GoldenId, Result};
use onefold_resolve::Explanation;
use onefold_store::{EntityState, Session, Store};
use serde::Serialize;
use tokio::task::block_in_place;

use crate::memory::Memory;
use crate::settings::Settings;

async fn snapshot(
    config: &Config,
    entity: &str,
    store: &Store,
) -> Result<(Arc<Settings>, Session, EntityState)> {
    let settings = Arc::new(Settings::new(config, entity, false)?);
    let mut session = store.connect().await?;
    session.freeze().await?;
    let state = session.entity_state(entity).await?.filter(|state| state.model.is_some());
    let unloaded =
        || Fault::setup(format!("`{entity}` has no golden records yet. Load them with `onefold run --once`"));
    Ok((settings, session, state.ok_or_else(unloaded)?))
}

/// A merged id is explained by the record that it leads to. A pair's score depends only on its two
/// records and the model, so only the one cluster is read.
pub async fn explain(config: &Config, entity: &str, id: GoldenId, store: &Store) -> Result<Explanation> {
    let (settings, mut session, state) = snapshot(config, entity, store).await?;
    if state.settings != settings.hash {
        let remedy = "Restart the transformer, or run `onefold run --once`";
        return Err(Fault::setup(format!("the config of `{entity}` has changed since it was resolved"))
            .advise(remedy));
    }
    let unknown =
        || Fault::setup(format!("no {entity} has the id {id}. Find a row's id in the table {entity}_links"));
    let live = session.live_id(entity, id).await?.ok_or_else(unknown)?;
    Memory::read(settings, &mut session, &state, Some(live)).await?.resolver.explain(live).ok_or_else(unknown)
}

/// What a new model would do to the stored records.
#[derive(Serialize)]
pub struct Preview {
    pub entity: String,
    pub records: usize,
    pub golden_before: usize,
    pub golden_after: usize,
    /// Each id afterwards, with the ids that its records hold now.
    pub merges: Vec<Regrouping>,
    /// Each id now, with the ids that its records hold afterwards.
    pub splits: Vec<Regrouping>,
}

#[derive(Serialize)]
pub struct Regrouping {
    pub id: GoldenId,
    pub ids: BTreeSet<GoldenId>,
}

pub async fn preview(config: &Config, entity: &str, store: &Store) -> Result<Preview> {
    let (settings, mut session, state) = snapshot(config, entity, store).await?;
    let Memory { mut resolver, goldens, .. } = Memory::read(settings, &mut session, &state, None).await?;
    drop(session);
    let before: Vec<_> =
        resolver.records().filter_map(|record| Some((record, resolver.record(record).id()?))).collect();
    block_in_place(|| {
        let model = resolver.train();
        resolver.set_model(model);
        resolver.resolve();
    });
    let moves: Vec<_> =
        before.iter().filter_map(|&(record, old)| Some((old, resolver.record(record).id()?))).collect();
    Ok(Preview {
        entity: entity.to_owned(),
        records: resolver.len(),
        golden_before: goldens as usize,
        golden_after: resolver.golden_ids().count(),
        merges: fanning_out(moves.iter().map(|&(old, new)| (new, old))),
        splits: fanning_out(moves.iter().copied()),
    })
}

/// The ids on the left that are paired with several on the right.
fn fanning_out(pairs: impl Iterator<Item = (GoldenId, GoldenId)> + Clone) -> Vec<Regrouping> {
    let moved = pairs.clone().filter(|(left, right)| left != right);
    let mut groups: BTreeMap<_, _> = moved.map(|(left, _)| (left, BTreeSet::new())).collect();
    for (left, right) in pairs {
        if let Some(ids) = groups.get_mut(&left) {
            ids.insert(right);
        }
    }
    groups.into_iter().filter(|(_, ids)| ids.len() > 1).map(|(id, ids)| Regrouping { id, ids }).collect()
}

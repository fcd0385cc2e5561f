//! Steps over ids that others hold and the store does not know: it was restored from a backup, or
//! is new and follows an earlier one. Such an id is no evidence of anything. It is only never given out.

use std::time::Duration;

use futures::future::join_all;
use onefold_model::{GoldenId, Result, Source};
use onefold_store::{EntityState, Lease, Session};
use tokio::sync::watch;

use crate::memory::Memory;
use crate::settings::Settings;

/// A number further ahead of the next id is junk, and following it could overflow a legacy column.
const REACH: GoldenId = 100_000_000;

/// Left unused when some holder of ids cannot be asked, beside one id for every four parties.
const MARGIN: GoldenId = 100_000;

/// How much longer than the loading of the records a source may take to answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// Each source's highest id, or `None` if it did not answer. A first load reads every row anyway.
pub async fn ask_sources(
    settings: &Settings,
    stored: &EntityState,
    has_loaded: watch::Receiver<bool>,
) -> Vec<Option<GoldenId>> {
    let asked = settings.sources.iter().filter(|source| source.takes_backrefs() && stored.model.is_some());
    let mut answers = Vec::new();
    for source in asked.filter_map(Source::as_table) {
        let mut has_loaded = has_loaded.clone();
        answers.push(async move {
            let deadline = async {
                let _ = has_loaded.wait_for(|&is_done| is_done).await.map(drop);
                tokio::time::sleep(PATIENCE).await;
            };
            tokio::select! {
                highest = onefold_legacy::highest_backref(&source, stored.next_id + REACH) => highest.ok(),
                () = deadline => None,
            }
        });
    }
    join_all(answers).await
}

pub async fn skip(
    memory: &mut Memory,
    held: Vec<Option<GoldenId>>,
    session: &mut Session,
    lease: &Lease,
) -> Result<()> {
    let (entity, margin) = (memory.settings.entity.name.clone(), MARGIN + memory.goldens / 4);
    if let Some(&highest) = held.iter().flatten().max().filter(|&&id| id >= memory.resolver.next_id()) {
        tracing::warn!(
            highest,
            "legacy rows hold ids that the store does not know; if it was restored, run `onefold verify --repair`"
        );
        memory.resolver.skip_ids_to(highest);
    }
    let after_margin = memory.resolver.next_id() - 1 + margin;
    session.begin().await?;
    // New applications hold ids too, and cannot be asked.
    if session.is_a_new_copy(&entity).await? && memory.is_resolved {
        tracing::warn!("the store was restored or moved, so the next {margin} ids are left unused");
        memory.resolver.skip_ids_to(after_margin);
    }
    let (next_id, goldens) = memory.totals();
    session.save_counts(&entity, next_id, goldens).await?;
    session.commit(lease).await?;
    if held.contains(&None) {
        tracing::info!("a source cannot say which ids it holds, so the next {margin} are left unused");
        memory.resolver.skip_ids_to(after_margin);
        memory.expects_foreign_ids = true;
    }
    Ok(())
}

/// Takes note of the ids in a batch of rows.
pub fn heed(memory: &mut Memory, held: &[GoldenId]) {
    if memory.expects_foreign_ids || !memory.is_resolved {
        let most = memory.resolver.next_id() + REACH;
        memory.resolver.skip_ids_to(held.iter().copied().filter(|&id| id <= most).max().unwrap_or(0));
    }
}

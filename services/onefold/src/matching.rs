//! `onefold explain` and `onefold train`.

use std::io::Write;

use anyhow::Result;
use onefold_model::{Config, GoldenId};
use onefold_operate::wait::carry_out;
use onefold_store::{Order, Store};
use onefold_transformer::{Preview, Regrouping};

use crate::services::{Services, chosen_entities};

/// How many merges, and how many splits, are printed as text.
const EXAMPLES: usize = 20;

pub async fn explain(config: &Config, entity: &str, id: GoldenId, json: bool) -> Result<()> {
    let explanation =
        onefold_transformer::explain(config, entity, id, &Store::new(config.store.clone())).await?;
    let text = if json { serde_json::to_string_pretty(&explanation)? } else { explanation.to_string() };
    Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
}

pub async fn train(config: &Config, names: &[String], dry_run: bool, json: bool) -> Result<()> {
    let (store, mut previews, mut out) = (Store::new(config.store.clone()), Vec::new(), std::io::stdout());
    for entity in chosen_entities(config, names)? {
        let preview = onefold_transformer::preview(config, entity, &store).await?;
        if !dry_run {
            let work = async { Ok(carry_out(&mut store.connect().await?, entity, &[Order::Train]).await?) };
            Services::new(config.clone()).with_transformer(entity, work).await?;
        }
        if !json {
            print(&mut out, &preview, dry_run)?;
        }
        previews.push(preview);
    }
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&previews)?)?;
    }
    Ok(())
}

fn print(out: &mut impl Write, preview: &Preview, dry_run: bool) -> std::io::Result<()> {
    let Preview { entity, records, golden_before, golden_after, merges, splits } = preview;
    writeln!(
        out,
        "{entity}: a model trained on {records} records gives {golden_after} golden records, from {golden_before}."
    )?;
    let list = |change: &Regrouping| change.ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
    writeln!(out, "{} merges, {} splits", merges.len(), splits.len())?;
    for merge in merges.iter().take(EXAMPLES) {
        writeln!(out, "  merge {} into {}", list(merge), merge.id)?;
    }
    for split in splits.iter().take(EXAMPLES) {
        writeln!(out, "  split {} into {}", split.id, list(split))?;
    }
    if merges.len().max(splits.len()) > EXAMPLES {
        writeln!(out, "  ... --json lists them all")?;
    }
    writeln!(out, "{}", if dry_run { "Nothing was changed." } else { "The new model is in use." })
}

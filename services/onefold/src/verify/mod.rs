//! `onefold verify`: the sources against the store, and the store against a fresh resolve.

mod difference;
mod source;

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use difference::Difference;
use onefold_model::Config;
use onefold_operate::wait::{carry_out, until_quiet};
use onefold_store::{Order, RequestKind, Store};
use onefold_transformer::Flaw;
use serde::Serialize;

use crate::cli::duration;
use crate::services::{Services, chosen_entities};
use crate::wait;

#[derive(clap::Args)]
pub struct Args {
    /// By default, every entity
    #[arg(value_name = "ENTITY")]
    entities: Vec<String>,
    /// Mend the differences, and compare again
    #[arg(long)]
    repair: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// How long to wait for the services to catch up, or to repair
    #[arg(long, default_value = "10m", value_parser = duration)]
    timeout: Duration,
}

#[derive(Default, Serialize)]
struct Verdict {
    /// What a repair set out to mend.
    #[serde(skip_serializing_if = "Option::is_none")]
    before_repair: Option<Vec<Difference>>,
    differences: Vec<Difference>,
    sources: Vec<source::Summary>,
}

pub async fn command(config: Config, args: Args) -> Result<()> {
    let store = Store::new(config.store.clone());
    let mut verdict = compare(&config, &store, &args).await?;
    if args.repair && !verdict.differences.is_empty() {
        let mending = wait::within(&config, args.timeout, mend(&config, &store, &verdict.differences));
        // Stand-ins last through the second look, so that it knows a change in flight from a difference.
        let repair = async {
            mending.await?;
            compare(&config, &store, &args).await
        };
        let after = Services::new(config.clone()).standing_in(repair).await?;
        verdict = Verdict { before_repair: Some(verdict.differences), ..after };
    }
    let mut out = BufWriter::new(std::io::stdout());
    if args.json {
        serde_json::to_writer_pretty(&mut out, &verdict)?;
        writeln!(out)?;
    } else {
        verdict.print(&mut out)?;
    }
    out.flush()?;
    let remedy =
        if args.repair { "outlasted the repair" } else { "found. `onefold verify --repair` mends them" };
    ensure!(verdict.differences.is_empty(), "differences: {} {remedy}", verdict.differences.len());
    Ok(())
}

async fn compare(config: &Config, store: &Store, args: &Args) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    for entity in chosen_entities(config, &args.entities)? {
        let flaws = onefold_transformer::audit(config, entity, store).await?;
        let is_comparable = !matches!(flaws[..], [Flaw::Unresolved | Flaw::Outdated]);
        verdict.differences.extend(flaws.into_iter().map(|flaw| Difference::in_store(entity, flaw)));
        for source in config.sources_of(entity).filter(|_| is_comparable) {
            let (summary, differences) = source::compare(source, store, args.timeout).await?;
            verdict.sources.push(summary);
            verdict.differences.extend(differences);
        }
    }
    Ok(verdict)
}

/// The store first, since a sweep trusts it. Any of its sources may hold what a damaged store has lost.
async fn mend(config: &Config, store: &Store, differences: &[Difference]) -> onefold_model::Result<()> {
    let (internal, external): (Vec<_>, Vec<_>) = differences.iter().partition(|found| found.is_internal);
    let entities: BTreeSet<&str> = internal.iter().map(|found| found.entity.as_str()).collect();
    let mut sources: BTreeSet<&str> = external.iter().filter_map(|found| found.source.as_deref()).collect();
    let mut session = store.connect().await?;
    for entity in entities {
        carry_out(&mut session, entity, &[Order::Mend]).await?;
        sources.extend(config.sources_of(entity).map(|source| source.name.as_str()));
    }
    for source in sources {
        session.ask(source, RequestKind::Sweep).await?;
    }
    until_quiet(config, store).await
}

impl Verdict {
    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        if let Some(found) = &self.before_repair {
            found.iter().try_for_each(|difference| writeln!(out, "{difference}"))?;
            writeln!(out, "\nAfter the repair:")?;
        }
        self.differences.iter().try_for_each(|difference| writeln!(out, "{difference}"))?;
        for source::Summary { source, is_compared, rows, in_flight, parked, erased, note } in &self.sources {
            match is_compared {
                true => write!(
                    out,
                    "{source}: {rows} rows compared, {in_flight} in flight, {parked} parked, {erased} erased"
                )?,
                false => write!(out, "{source}: not compared")?,
            }
            writeln!(out, "{}", note.as_ref().map(|note| format!("; {note}")).unwrap_or_default())?;
        }
        if self.differences.is_empty() { writeln!(out, "No differences.") } else { Ok(()) }
    }
}

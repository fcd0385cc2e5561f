//! `onefold failed`: the parked items.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use onefold_model::{Config, Micros};
use onefold_store::{Act, ParkedItem, Store};
use serde_json::{Value, json};

use crate::cli::duration;
use crate::services::Services;
use crate::shown::{printable, time};
use crate::stewards::actor;
use crate::wait::within;

#[derive(Subcommand)]
pub enum Action {
    /// List parked items, oldest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one item, with its raw bytes
    Show {
        id: i64,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Print the raw bytes alone
        #[arg(long, conflicts_with = "json")]
        raw: bool,
    },
    /// Try items again. What fails again stays parked
    Replay {
        #[command(flatten)]
        choice: Choice,
        /// Give up, and exit 1, after this long
        #[arg(long, default_value = "10m", value_parser = duration)]
        timeout: Duration,
    },
    /// Give up on items
    Discard(Choice),
}

#[derive(Args)]
pub struct Filter {
    /// Only this source's
    #[arg(long)]
    source: Option<String>,
    /// Only those whose reason holds this text
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only this stage's
    #[arg(long, value_parser = ["read", "message", "write", "value", "create"])]
    stage: Option<String>,
    /// Only those that last failed since then: an age such as 2h, or a time such as 2026-03-01T12:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Micros>,
    /// Only those that last failed before then
    #[arg(long, value_name = "TIME", value_parser = moment)]
    before: Option<Micros>,
}

#[derive(Args)]
pub struct Choice {
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<i64>,
    /// Every item that passes the filters
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

/// A date or a time with no offset is in UTC, as the listed times are.
fn moment(text: &str) -> Result<Micros, &'static str> {
    if let Ok(age) = duration(text) {
        return Ok(onefold_runtime::now().saturating_sub(age.as_micros().try_into().unwrap_or(Micros::MAX)));
    }
    let in_utc = |_| jiff::tz::Offset::UTC.to_timestamp(text.parse()?);
    let time = text.parse::<jiff::Timestamp>().or_else(in_utc);
    time.map(|time| time.as_microsecond())
        .map_err(|_| "write an age such as 2h, or a time such as 2026-03-01T12:00Z")
}

impl Filter {
    fn passes(&self, item: &ParkedItem) -> bool {
        self.source.as_ref().is_none_or(|source| *source == item.source)
            && self.stage.as_ref().is_none_or(|stage| *stage == item.stage)
            && self
                .reason
                .as_ref()
                .is_none_or(|text| item.reason.to_lowercase().contains(&text.to_lowercase()))
            && self.since.is_none_or(|since| since <= item.last_at)
            && self.before.is_none_or(|before| item.last_at < before)
    }
}

impl Choice {
    /// An id that is no longer parked is passed over, so that a repeated command is harmless.
    fn among(&self, mut items: Vec<ParkedItem>) -> Vec<ParkedItem> {
        for id in self.ids.iter().filter(|&&id| items.iter().all(|item| item.id != id)) {
            eprintln!("onefold: nothing is parked under the id {id}");
        }
        items.retain(|item| (self.all || self.ids.contains(&item.id)) && self.filter.passes(item));
        items
    }
}

pub async fn command(config: &Config, action: Action) -> Result<()> {
    let store = Store::new(config.store.clone());
    let mut session = store.connect().await?;
    let (mut items, mut out) = (session.parked().await?, std::io::stdout());
    match action {
        Action::List { filter, json } => {
            items.retain(|item| filter.passes(item));
            if json {
                writeln!(out, "{:#}", items.iter().map(described).collect::<Value>())?
            } else {
                list(&mut out, &items)?
            }
        }
        Action::Show { id, json, raw } => {
            let item = items.iter().find(|item| item.id == id);
            let item = item
                .with_context(|| format!("nothing is parked under the id {id}. See `onefold failed list`"))?;
            let bytes = session.parked_bytes(id).await?;
            if raw { out.write_all(&bytes)? } else { show(&mut out, item, &bytes, json)? }
        }
        Action::Replay { choice, timeout } => {
            let items = choice.among(items);
            session.record_parked_act(config, Act::now(actor(), "replay", &[]), &items).await?;
            let work = within(config, timeout, onefold_operate::replay(config, &store, &items));
            let left = if items.is_empty() {
                0
            } else {
                Services::new(config.clone()).standing_in(work).await?.len()
            };
            writeln!(out, "{} went through, and {left} stay parked.", items.len() - left)?;
        }
        Action::Discard(choice) => {
            let items = choice.among(items);
            session.record_parked_act(config, Act::now(actor(), "discard", &[]), &items).await?;
            for item in &items {
                session.discard(item).await?;
            }
            writeln!(out, "Discarded {}.", items.len())?;
        }
    }
    Ok(())
}

fn described(item: &ParkedItem) -> Value {
    json!(onefold_api::ListedItem::from(item.clone()))
}

fn list(out: &mut impl Write, items: &[ParkedItem]) -> std::io::Result<()> {
    if items.is_empty() {
        return writeln!(out, "Nothing is parked.");
    }
    writeln!(
        out,
        "{:>6}  {:12}  {:7}  {:12}  ATTEMPTS  {:20}  REASON",
        "ID", "SOURCE", "STAGE", "KEY", "LAST FAILED"
    )?;
    for ParkedItem { id, source, stage, key, reason, attempts, last_at, .. } in items {
        let [source, key, reason] = [source, key, reason].map(|text| printable(text));
        writeln!(
            out,
            "{id:>6}  {source:12}  {stage:7}  {key:12}  {attempts:>8}  {}  {reason}",
            time(*last_at)
        )?;
    }
    Ok(())
}

fn show(out: &mut impl Write, item: &ParkedItem, bytes: &[u8], json: bool) -> std::io::Result<()> {
    let mut shown = described(item);
    shown["raw"] = String::from_utf8_lossy(bytes).into();
    if json {
        return writeln!(out, "{shown:#}");
    }
    for name in ["id", "source", "stage", "key", "reason", "remedy", "attempts", "first_at", "last_at", "raw"]
    {
        writeln!(
            out,
            "{name:9} {}",
            shown[name].as_str().map_or_else(|| shown[name].to_string(), printable)
        )?;
    }
    Ok(())
}

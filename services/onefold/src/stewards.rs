//! The stewards' commands. They reach the transformer through the store, so they work with either bus.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use itertools::Itertools;
use onefold_api::Entry;
use onefold_calls::{
    Call, Change, Done, Doubt, Fields, Pair, Question, Queue, RecordName, Reply, Set, Split, Undo, decode,
    encode,
};
use onefold_model::{Config, Entity, GoldenId};
use onefold_store::{AuditFilter, CallState, Store};
use serde::de::DeserializeOwned;

use crate::services::Services;
use crate::shown::printable;

#[derive(Subcommand)]
pub enum Command {
    /// List the doubtful pairs, most valuable first
    Review {
        /// Needed if the config has several
        entity: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Decide that two golden records are one party
    Merge(PairArgs),
    /// Decide that two golden records are not one party
    KeepApart(PairArgs),
    /// Take records out of a golden record, and keep them apart from the rest
    Split {
        entity: String,
        id: GoldenId,
        /// Such as bank:17
        #[arg(value_name = "SOURCE:KEY", required = true, value_parser = record_name)]
        records: Vec<RecordName>,
        #[command(flatten)]
        remarks: Remarks,
    },
    /// Fix golden values, whatever the sources say
    Set {
        entity: String,
        id: GoldenId,
        /// With nothing after the =, the field is emptied
        #[arg(value_name = "FIELD=VALUE", required = true, value_parser = assignment)]
        values: Vec<(String, Option<String>)>,
        #[command(flatten)]
        remarks: Remarks,
    },
    /// Withdraw a decision
    Undo {
        entity: String,
        /// Its number, from `onefold audit`
        decision: i64,
        #[command(flatten)]
        remarks: Remarks,
    },
    /// List who did what, newest first
    Audit {
        /// Needed if the config has several
        entity: Option<String>,
        /// Only what was done to this golden id
        id: Option<GoldenId>,
        #[command(flatten)]
        listing: Listing,
    },
}

#[derive(Args)]
pub struct PairArgs {
    entity: String,
    id: GoldenId,
    other_id: GoldenId,
    /// The stamp from `onefold review`. The decision is refused if either record has changed since
    #[arg(long, value_name = "STAMP")]
    seen: Option<String>,
    #[command(flatten)]
    remarks: Remarks,
}

#[derive(Args)]
pub struct Remarks {
    /// Why, for the audit trail
    #[arg(long)]
    note: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Listing {
    /// Show at most this many
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn record_name(text: &str) -> Result<RecordName, &'static str> {
    let (source, key) = text.split_once(':').ok_or("write a source, a colon and a key, as in bank:17")?;
    Ok(RecordName { source: source.into(), key: key.into() })
}

fn assignment(text: &str) -> Result<(String, Option<String>), &'static str> {
    let (field, value) = text.split_once('=').ok_or("write a field, = and a value, as in phone=602481937")?;
    Ok((field.into(), Some(value.into())))
}

/// As the audit trail names whoever runs a command.
pub fn actor() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    user.map_or_else(|| "command line".to_owned(), |user| format!("{user} (command line)"))
}

fn chosen<'a>(config: &'a Config, name: Option<&str>) -> Result<&'a Entity> {
    match (name, &config.entities[..]) {
        (Some(name), _) => Ok(config.entity(name)?),
        (None, [only]) => Ok(only),
        (None, all) => bail!("name an entity: {}", all.iter().map(|entity| &entity.name).join(", ")),
    }
}

async fn call<T: DeserializeOwned>(config: &Config, entity: &Entity, call: Call) -> Result<T> {
    let mut session = Store::new(config.store.clone()).connect().await?;
    let id = session.leave_call(&entity.name, &encode(&call)).await?;
    let answered = async {
        loop {
            match session.call_state(id).await? {
                CallState::Waiting => tokio::time::sleep(Duration::from_millis(20)).await,
                CallState::Answered(reply) => return Ok(reply),
                CallState::Gone => bail!("the request was dropped. See `onefold audit`, and try again"),
            }
        }
    };
    let services = Services::new(config.clone());
    let reply = tokio::select! {
        reply = services.with_transformer(&entity.name, answered) => reply,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted. `onefold audit` shows what was decided")),
    };
    // A call that is left behind would be carried out by the next transformer.
    Store::new(config.store.clone()).connect().await?.end_call(id).await?;
    Ok(decode::<Reply<T>>(&reply?)??)
}

pub async fn command(config: &Config, command: Command) -> Result<()> {
    let pair = |PairArgs { entity, id, other_id, seen, remarks }, change: fn(Pair) -> Change| {
        (entity, remarks.json, change(Pair { ids: [id, other_id], seen, note: remarks.note }))
    };
    let (entity, json, change) = match command {
        Command::Review { entity, listing } => {
            return review(config, chosen(config, entity.as_deref())?, listing).await;
        }
        Command::Audit { entity, id, listing } => {
            return audit(config, chosen(config, entity.as_deref())?, id, listing).await;
        }
        Command::Merge(args) => pair(args, Change::Merge),
        Command::KeepApart(args) => pair(args, Change::KeepApart),
        Command::Split { entity, id, records, remarks: Remarks { note, json } } => {
            (entity, json, Change::Split(Split { id, records, seen: None, note }))
        }
        Command::Set { entity, id, values, remarks: Remarks { note, json } } => (
            entity,
            json,
            Change::Set(Set { id, fields: Fields(values.into_iter().collect()), seen: None, note }),
        ),
        Command::Undo { entity, decision, remarks: Remarks { note, json } } => {
            (entity, json, Change::Undo(Undo { decision, note }))
        }
    };
    let is_undo = matches!(change, Change::Undo(_));
    let done: Done = call(config, config.entity(&entity)?, Call::Change { actor: actor(), change }).await?;
    let (ids, mut out) = (done.ids.iter().join(" and "), std::io::stdout());
    match done.decision {
        _ if json => writeln!(out, "{}", serde_json::to_string_pretty(&done)?)?,
        Some(number) if !is_undo => {
            writeln!(out, "Done: see {entity} {ids}. To take it back: onefold undo {entity} {number}")?
        }
        _ if ids.is_empty() => writeln!(out, "Undone.")?,
        _ => writeln!(out, "Undone: see {entity} {ids}.")?,
    }
    Ok(())
}

async fn review(config: &Config, entity: &Entity, Listing { limit, json }: Listing) -> Result<()> {
    let question = Question::Review { skip: 0, limit: limit as usize };
    let (queue, mut out): (Queue, _) = (call(config, entity, Call::Ask(question)).await?, std::io::stdout());
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&queue)?)?);
    }
    queue.items.iter().try_for_each(|doubt| print_doubt(&mut out, entity, doubt))?;
    Ok(writeln!(out, "Shown {} of {} doubtful pairs.", queue.items.len(), queue.total)?)
}

fn print_doubt(out: &mut impl Write, entity: &Entity, doubt: &Doubt) -> std::io::Result<()> {
    let Doubt { ids: [a, b], seen, probability, records, .. } = doubt;
    writeln!(out, "{} {a} and {b}: {:.0}% likely to be one", entity.name, 100.0 * probability)?;
    let mut rows =
        vec![(' ', "", records.each_ref().map(|record| format!("{}:{}", record.source, record.key)))];
    for name in entity.fields.iter().map(|field| field.name.as_str()) {
        let [ours, theirs] = records.each_ref().map(|record| record.cleaned.get(name));
        let mark = if ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs) { '*' } else { ' ' };
        rows.push((
            mark,
            name,
            records
                .each_ref()
                .map(|record| record.fields.get(name).unwrap_or("-").chars().take(60).collect()),
        ));
    }
    let name_width = rows.iter().map(|row| row.1.chars().count()).max().unwrap_or(0);
    let width = rows.iter().map(|row| row.2[0].chars().count()).max().unwrap_or(0);
    for (mark, name, [ours, theirs]) in rows {
        writeln!(out, "  {mark} {name:name_width$}  {:width$}  {}", printable(&ours), printable(&theirs))?;
    }
    writeln!(out, "  onefold merge|keep-apart {} {a} {b} --seen {seen}\n", entity.name)
}

async fn audit(
    config: &Config,
    entity: &Entity,
    id: Option<GoldenId>,
    Listing { limit, json }: Listing,
) -> Result<()> {
    let (mut session, mut out) = (Store::new(config.store.clone()).connect().await?, std::io::stdout());
    let filter = AuditFilter { ids: id.as_slice(), ..AuditFilter::default() };
    let entries = session
        .audit_trail(&entity.name, filter, limit as usize)
        .await?
        .into_iter()
        .map(Entry::from)
        .collect_vec();
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&entries)?)?);
    }
    writeln!(out, "{:>6}  {:20}  {:10}  {:8}  {:16}  BY", "NUMBER", "AT", "ACTION", "IN FORCE", "IDS")?;
    for Entry { number, at, actor, action, ids, detail, note, in_force } in entries {
        let words = [actor, detail, note]
            .iter()
            .filter(|text| !text.is_empty())
            .map(|text| printable(text))
            .join("; ");
        let (ids, in_force) = (ids.iter().join(", "), if in_force { "yes" } else { "" });
        writeln!(out, "{number:>6}  {at:.19}Z  {action:10}  {in_force:8}  {ids:16}  {words}")?;
    }
    Ok(())
}

//! `onefold erase`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use onefold_model::{Config, GoldenId};
use onefold_operate::Erased;
use onefold_store::{Act, Addressee, Store};

use crate::cli::duration;
use crate::services::Services;
use crate::stewards::actor;
use crate::wait::within;

/// How long a stand-in stays for the event to reach the broker.
const EVENT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    entity: String,
    /// Golden ids: live, merged or departed
    #[arg(value_name = "ID", required = true)]
    ids: Vec<GoldenId>,
    /// Instead, have the rows of these erased ids read again, as new parties
    #[arg(long)]
    lift: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Give up waiting, and exit 1, after this long
    #[arg(long, default_value = "10m", value_parser = duration)]
    timeout: Duration,
}

pub async fn command(config: Config, args: Args) -> Result<()> {
    let (store, Args { entity, ids, lift, json, timeout }) = (Store::new(config.store.clone()), args);
    config.entity(&entity)?;
    let (services, mut out) = (Services::new(config.clone()), std::io::stdout());
    if lift {
        let work = within(&config, timeout, onefold_operate::lift(&config, &store, &entity, &ids));
        let rows = services.with_transformer(&entity, work).await?;
        return Ok(match json {
            true => writeln!(out, "{:#}", serde_json::json!({ "lifted_rows": rows })),
            false => writeln!(out, "{rows} rows will be read again. `onefold wait` returns when they are."),
        }?);
    }
    let work = async {
        let mut session = store.connect().await?;
        for &id in &ids {
            if session.knows_id(&entity, id).await? {
                session.record_act(&entity, &Act::now(actor(), "erase", &[id])).await?;
            }
        }
        let erased = within(&config, timeout, onefold_operate::erase(&store, &entity, &ids)).await?;
        await_event(&store, &entity).await.context("it is erased, but its event may not have been sent")?;
        Ok(erased)
    };
    let erased = services.with_transformer(&entity, work).await?;
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&erased)?)?);
    }
    for Erased { id, suppressed_rows } in erased {
        match suppressed_rows {
            0 => writeln!(out, "Erased {entity} {id}.")?,
            rows => writeln!(
                out,
                "Erased {entity} {id}. The sources still hold {rows} of its rows, which are now ignored."
            )?,
        }
    }
    Ok(())
}

async fn await_event(store: &Store, entity: &str) -> Result<()> {
    let mut session = store.connect().await?;
    let events = session.unsent(entity, Addressee::Events).await?;
    if !onefold_operate::wait::until_gone(&events, &mut session, EVENT_PATIENCE).await? {
        eprintln!("onefold: the event waits in the store, until the transformer can give it to the broker");
    }
    Ok(())
}

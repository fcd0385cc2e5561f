//! `onefold detach SOURCE`: the way back.

use anyhow::{Result, bail};
use onefold_model::{Config, FaultKind};
use onefold_store::{Role, Store};

pub async fn command(config: &Config, name: &str, restores: bool) -> Result<()> {
    let mut removed = Vec::new();
    if let Some(source) = config.source(name)?.as_table() {
        let store = Store::new(config.store.clone());
        refuse_while_running(&store, name).await?;
        if restores {
            crate::restore::run(&source, &store).await?;
        }
        let outcome = onefold_legacy::detach(&source, &mut removed).await;
        removed.iter().for_each(|object| println!("removed {object}"));
        if let Err(fault) = &outcome
            && fault.kind == FaultKind::Busy
        {
            bail!(
                "{fault}. Another session keeps a table locked. Run this again once its transaction has ended"
            );
        }
        outcome?;
    }
    if removed.is_empty() && !restores {
        println!("source {name} holds nothing that Onefold put there");
    }
    Ok(())
}

/// The way back must stay open when the store is gone for good.
async fn refuse_while_running(store: &Store, name: &str) -> Result<()> {
    let mut session = match store.connect().await {
        Err(fault) if fault.kind != FaultKind::Busy => {
            tracing::warn!("cannot tell whether the source's services are running: {fault}");
            return Ok(());
        }
        session => session?,
    };
    for role in [Role::Agent(name), Role::Subscriber(name)] {
        if store.is_running(&mut session, role).await? {
            bail!("{role} is running, and would put everything back. Stop it first");
        }
    }
    Ok(())
}

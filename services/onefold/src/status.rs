//! `onefold status`.

use std::io::Write;

use onefold_model::Config;
use onefold_store::Store;

pub async fn command(config: &Config, store: &Store, json: bool) -> anyhow::Result<()> {
    let (status, mut out) = (onefold_operate::status::gather(config, store).await?, std::io::stdout());
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&status)?)?
    } else {
        status.print(&mut out)?
    }
    Ok(())
}

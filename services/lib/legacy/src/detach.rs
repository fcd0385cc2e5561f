//! Leaves a source as it was found.

use onefold_model::{Database, Result, TableSource};

use crate::{links, pgoutput, trigger};

/// Removes what any capture mode put there, not only today's. Each thing is named in `removed` as it
/// goes, so that a failure halfway can say what is gone.
pub async fn detach(source: &TableSource, removed: &mut Vec<String>) -> Result<()> {
    if matches!(source.origin.database, Database::Postgres(_)) {
        pgoutput::detach(source, removed).await?;
    }
    trigger::detach(source, removed).await?;
    if links::remove_links(source).await? {
        removed.extend(source.origin.link_table.iter().map(|table| format!("its entries in table {table}")));
    }
    Ok(())
}

//! `onefold detach --restore`: puts back the values that golden ones replaced.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use onefold_legacy::ValueWriter;
use onefold_model::TableSource;
use onefold_proto::RowWrite;
use onefold_store::{Departure, Store, WrittenCell};

use crate::shown::printable;

const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub async fn run(source: &TableSource, store: &Store) -> Result<()> {
    let (mut session, mut written) = (store.connect().await?, Vec::new());
    if session.entity_state(&source.entity).await?.is_some() {
        let note = |name: &str, key: &str, mut cells: Vec<WrittenCell>, left: Option<Departure>| {
            cells.retain(|cell| name == source.name && cell.is_written());
            written.extend((!cells.is_empty()).then(|| (key.to_owned(), cells, left)));
        };
        session.each_written(&source.entity, note).await?;
        session.forget_position(&source.entity, &source.name).await?;
    }
    let mut writer = ValueWriter::open(source).await?;
    let total: usize = written.iter().map(|(_, cells, _)| cells.len()).sum();
    // The key of a row that has gone may be another's by now.
    let gone = written.iter().filter_map(|(key, _, left)| Some((key.as_str(), left.as_ref()?.id)));
    let reused = writer.holding_other_ids(&gone.collect::<Vec<_>>()).await?;
    // Field by field, so that an edit of one does not keep the others from being restored.
    let mut by_field = BTreeMap::<String, Vec<RowWrite>>::new();
    for (key, cells, _) in written.into_iter().filter(|(key, ..)| !reused.contains(key)) {
        for cell in cells {
            let row = RowWrite { key: key.clone(), cells: vec![cell.write(cell.original.clone())] };
            by_field.entry(cell.field).or_default().push(row);
        }
    }
    let (mut restored, mut failed) = (0, 0);
    for (field, mut rows) in by_field {
        let mut since = None;
        while !rows.is_empty() && since.is_none_or(|since: Instant| since.elapsed() < LOCK_PATIENCE) {
            if since.is_some() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            let applied = writer.write(rows).await?;
            for (row, fault) in &applied.refused {
                eprintln!("onefold: the {field} of row {}: {fault}", printable(&row.key));
            }
            (restored, failed, rows) =
                (restored + applied.done.len(), failed + applied.refused.len(), applied.locked);
            since.get_or_insert_with(Instant::now);
        }
        failed += rows.len();
    }
    println!(
        "restored {restored} values, and left {} that were edited or deleted since",
        total - restored - failed
    );
    ensure!(failed == 0, "{failed} values are refused or locked, so nothing is removed yet. Run it again");
    Ok(())
}

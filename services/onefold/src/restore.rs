//! `onefold detach --restore`: puts back the values that golden ones replaced.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use onefold_legacy::ValueWriter;
use onefold_model::TableSource;
use onefold_proto::RowWrite;
use onefold_store::{Store, WrittenCell};

use crate::shown::printable;

const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub async fn run(source: &TableSource, store: &Store) -> Result<()> {
    // Field by field, so that an edit of one does not keep the others from being restored.
    let (mut session, mut by_field) = (store.connect().await?, BTreeMap::<String, Vec<RowWrite>>::new());
    let note = |name: &str, key: &str, cells: Vec<WrittenCell>| {
        let is_written = |cell: &&WrittenCell| cell.current != cell.original || !cell.sent.is_empty();
        for cell in cells.iter().filter(|_| name == source.name).filter(is_written) {
            let row = RowWrite { key: key.to_owned(), cells: vec![cell.write(cell.original.clone())] };
            by_field.entry(cell.field.clone()).or_default().push(row);
        }
    };
    if session.entity_state(&source.entity).await?.is_some() {
        session.each_written(&source.entity, note).await?;
        session.forget_position(&source.entity, &source.name).await?;
    }
    let (mut writer, total) =
        (ValueWriter::open(source).await?, by_field.values().map(Vec::len).sum::<usize>());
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

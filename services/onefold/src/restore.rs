//! `onefold detach --restore`: puts back the values that golden ones replaced.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use onefold_legacy::{Reader, ValueWriter};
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
    let gone = written.iter().filter_map(|(key, _, left)| Some((key.clone(), (*left)?))).collect();
    let outside = still_there(source, &gone).await?;
    written.retain(|(key, _, left)| left.is_none() || outside.contains(key));
    // Field by field, so that an edit of one does not keep the others from being restored.
    let mut by_field = BTreeMap::<String, Vec<RowWrite>>::new();
    for (key, cells, _) in written {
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

/// The keys of the rows that have only left the source's `where`.
async fn still_there(source: &TableSource, gone: &BTreeMap<String, Departure>) -> Result<HashSet<String>> {
    let mut unfiltered = source.clone();
    unfiltered.origin.filter = None;
    let (mut reader, keys) = (Reader::open(&unfiltered).await?, Vec::from_iter(gone.keys().cloned()));
    let (mut rest, mut found) = (&keys[..], HashSet::new());
    while !rest.is_empty() {
        for rows in reader.read(&mut rest).await?.1 {
            for (row, key) in rows.keys().take(rows.grid.len()).enumerate() {
                let held = rows.backrefs.get(row).copied().unwrap_or(0);
                let is_same = gone.get(key).is_some_and(|left| left.is_of(held, rows.hash(source, row)));
                found.extend(is_same.then(|| key.to_owned()));
            }
        }
    }
    Ok(found)
}

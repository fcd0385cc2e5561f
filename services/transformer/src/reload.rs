//! Brings the stored records back into a resolver. One thread reads them while another takes them in.

use std::sync::mpsc;

use onefold_model::{Fault, GoldenId, Grid, Micros, Result};
use onefold_resolve::{Link, Resolver};
use onefold_store::{EntityState, Session, StoredLink};

use crate::settings::Settings;

const BATCH_BYTES: usize = 512 << 10;

struct Batch {
    /// The key, then the stored values.
    texts: Grid,
    times: Vec<Option<Micros>>,
    rows: Vec<(usize, Option<Link>)>,
}

pub fn link(stored: StoredLink) -> Link {
    Link { id: stored.id, former: stored.former.to_vec() }
}

/// Every record, or only those of one golden id.
pub async fn records(
    mut resolver: Resolver,
    (settings, sources, stored): (&Settings, &[String], &EntityState),
    session: &mut Session,
    only: Option<GoldenId>,
) -> Result<Resolver> {
    let (columns, count) = (settings.columns_in(&stored.fields), stored.fields.len());
    let (sender, batches) = mpsc::sync_channel::<Batch>(4);
    let taker = tokio::task::spawn_blocking(move || {
        for Batch { texts, times, rows } in batches {
            let cell = |row: usize, field: usize| Some((rows[row].0, texts.get(row, 1 + columns[field]?)?));
            let (values, mut changed_at) = (resolver.intern(rows.len(), cell), Vec::new());
            resolver
                .warm_keys(rows.iter().enumerate().map(|(row, &(source, _))| (source, texts.text(row, 0))));
            for (row, (source, link)) in rows.into_iter().enumerate() {
                changed_at.clear();
                changed_at.extend(columns.iter().map(|&column| times[row * count + column?]));
                resolver.restore_record(source, texts.text(row, 0), (&values, row), &changed_at, link);
            }
        }
        resolver
    });
    let empty = || Batch { texts: Grid::new(1 + count), times: Vec::new(), rows: Vec::new() };
    let mut batch = empty();
    let reading = session.each_record(&settings.entity.name, only, |record, stored_link| {
        let Some(source) = sources.iter().position(|name| name == record.source) else { return };
        batch.texts.push(Some(record.key));
        for field in 0..count {
            batch.texts.push(record.values.get(field).copied().flatten());
            batch.times.push(record.changed_at.get(field).copied().flatten());
        }
        batch.rows.push((source, stored_link.map(link)));
        if batch.texts.bytes() >= BATCH_BYTES {
            // If the other thread has failed, it holds the fault.
            let _ = sender.send(std::mem::replace(&mut batch, empty()));
        }
    });
    reading.await?;
    let _ = sender.send(batch);
    drop(sender);
    taker.await.map_err(Fault::outage)
}

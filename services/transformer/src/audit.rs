//! Checks that the store's links and golden values follow from its records, and prepares their repair.

use std::sync::Arc;

use foldhash::HashSet;
use onefold_model::{Config, GoldenId, Result};
use onefold_resolve::{RecordId, Resolver};
use onefold_store::{Cell, ColumnKind, Session, Store};
use tokio::task::block_in_place;

use crate::memory::Memory;
use crate::settings::Settings;
use crate::staged::Staged;

pub enum Flaw {
    /// Nothing else can be checked until the first load is resolved.
    Unresolved,
    /// Nor while the store follows an earlier config.
    Outdated,
    /// The record's values are not those that its hash was made from.
    Record {
        source: String,
        key: String,
    },
    /// `wanted` is `None` if the record belongs under a new id.
    Link {
        source: String,
        key: String,
        stored: Option<GoldenId>,
        wanted: Option<GoldenId>,
    },
    StrayLink {
        source: String,
        key: String,
    },
    Values {
        id: GoldenId,
        columns: Vec<String>,
    },
    MissingGolden(GoldenId),
    StrayGolden(GoldenId),
    Redirect(GoldenId),
    /// Names a count that the store keeps.
    Count(String),
}

/// It reads one snapshot, so no change is ever half seen.
pub async fn audit(config: &Config, entity: &str, store: &Store) -> Result<Vec<Flaw>> {
    let settings = Arc::new(Settings::new(config, entity, false)?);
    let mut session = store.connect().await?;
    session.freeze().await?;
    let state = match session.entity_state(entity).await?.filter(|state| state.model.is_some()) {
        None => return Ok(vec![Flaw::Unresolved]),
        Some(state) if state.settings != settings.hash => return Ok(vec![Flaw::Outdated]),
        Some(state) => state,
    };
    let mut memory = Memory::read(settings, &mut session, &state, None).await?;
    let mut flaws = wrong_counts(&memory, &mut session).await?;
    for record in damaged_records(&memory, &mut session).await? {
        let (source, key) = name_of(&memory, record);
        flaws.push(Flaw::Record { source, key });
    }
    flaws.extend(wrong_goldens(&memory, &mut session).await?);
    let strays = session.stray_links(entity).await?;
    flaws.extend(strays.into_iter().map(|(source, key)| Flaw::StrayLink { source, key }));
    flaws.extend(session.broken_redirects(entity).await?.into_iter().map(Flaw::Redirect));
    drop(session);
    flaws.extend(block_in_place(|| wrong_links(&mut memory)));
    Ok(flaws)
}

/// Has the next commit resolve every record, and rewrite each row that is wrong.
pub async fn stage_repair(memory: &mut Memory, session: &mut Session) -> Result<Staged> {
    let mut staged = Staged::default();
    if !memory.is_resolved {
        return Ok(staged);
    }
    staged.written.extend(damaged_records(memory, session).await?.into_iter().map(|record| (record, false)));
    for flaw in wrong_goldens(memory, session).await? {
        let (Flaw::Values { id, .. } | Flaw::StrayGolden(id)) = flaw else { continue };
        staged.doubtful.push(id);
        // A row is written when its digest differs.
        memory.versions.slot(id).iter_mut().for_each(|version| version.digest = Some(0));
    }
    block_in_place(|| forget_comparisons(&mut memory.resolver));
    Ok(staged)
}

fn forget_comparisons(resolver: &mut Resolver) {
    resolver.set_model(resolver.model().clone());
}

fn name_of(memory: &Memory, record: RecordId) -> (String, String) {
    let view = memory.resolver.record(record);
    (memory.sources[view.source()].clone(), view.key().to_owned())
}

async fn wrong_counts(memory: &Memory, session: &mut Session) -> Result<Vec<Flaw>> {
    let (entity, resolver, mut wrong) = (&memory.settings.entity.name, &memory.resolver, Vec::new());
    let (progress, mut records) = (session.progress(entity).await?, vec![0; memory.sources.len()]);
    resolver.records().for_each(|record| records[resolver.record(record).source()] += 1);
    for (source, count) in memory.sources.iter().zip(records) {
        if progress.get(source).is_some_and(|progress| progress.loaded && progress.records != count) {
            wrong.push(format!("the number of rows of {source}"));
        }
    }
    if session.golden_count(entity).await? != Some(memory.goldens) {
        wrong.push("the number of golden records".to_owned());
    }
    if memory.versions.ids().any(|id| id >= resolver.next_id()) {
        wrong.push("the next id".to_owned());
    }
    Ok(wrong.into_iter().map(Flaw::Count).collect())
}

/// A sweep trusts the hashes, and so would never find these.
async fn damaged_records(memory: &Memory, session: &mut Session) -> Result<Vec<RecordId>> {
    let (Memory { settings, resolver, journal, .. }, mut damaged) = (memory, Vec::new());
    let hash_of = |record| journal.row_hash(settings, resolver, record);
    for (source, name) in memory.sources.iter().enumerate() {
        let check = |key: &str, hash, _| {
            damaged.extend(resolver.find(source, key).filter(|&record| hash_of(record) != hash));
            Ok(())
        };
        session.each_hash(&settings.entity.name, name, check).await?;
    }
    Ok(damaged)
}

/// Compares the golden table's cells with what the stored links give.
async fn wrong_goldens(memory: &Memory, session: &mut Session) -> Result<Vec<Flaw>> {
    let (columns, resolver) = (&memory.settings.columns, &memory.resolver);
    let (mut flaws, mut cells) = (Vec::new(), Vec::new());
    let check = |id, stored: &[Option<&str>]| {
        resolver.warm_parties([id]);
        let Some(golden) = resolver.golden(id) else { return flaws.push(Flaw::StrayGolden(id)) };
        columns.fill(&golden, &mut cells);
        let all = columns.layout.columns.iter().zip(&cells).zip(stored);
        let wrong = all.filter(|((column, cell), stored)| !reads_as(**cell, column.kind, **stored));
        let columns: Vec<String> = wrong.map(|((column, _), _)| column.name.clone()).collect();
        if !columns.is_empty() {
            flaws.push(Flaw::Values { id, columns });
        }
    };
    session.each_golden(&columns.layout, check).await?;
    let has_row = |id: &GoldenId| memory.versions.get(*id).is_some_and(|version| version.digest.is_some());
    flaws.extend(resolver.golden_ids().filter(|id| !has_row(id)).map(Flaw::MissingGolden));
    Ok(flaws)
}

/// Whether the database would give this cell back as that text.
fn reads_as(cell: Cell, kind: ColumnKind, stored: Option<&str>) -> bool {
    let Some(stored) = stored else { return matches!(cell, Cell::Null) };
    match cell {
        Cell::Null | Cell::Date(_) | Cell::Number(_) | Cell::Time(..) => false,
        Cell::Int(number) => stored.parse() == Ok(number),
        Cell::Flag(flag) => matches!(stored, "true" | "1") == flag,
        Cell::Text(text) if text == stored => true,
        // SQLite keeps a decimal as a float, and prints 15 of its digits.
        Cell::Text(text) => match (kind, text.parse::<f64>(), stored.parse::<f64>()) {
            (ColumnKind::Number, Ok(a), Ok(b)) => a == b || (a - b).abs() <= a.abs() * 1e-14,
            _ => false,
        },
    }
}

fn wrong_links(memory: &mut Memory) -> Vec<Flaw> {
    let resolver = &mut memory.resolver;
    let before: Vec<_> = resolver.records().map(|record| (record, resolver.record(record).id())).collect();
    let first_new = resolver.next_id();
    forget_comparisons(resolver);
    let relinked: HashSet<RecordId> = resolver.resolve().relinked.into_iter().collect();
    let flaw = |(record, stored): (RecordId, Option<GoldenId>)| {
        let fresh = memory.resolver.record(record).id();
        (fresh != stored).then(|| {
            let (source, key) = name_of(memory, record);
            Flaw::Link { source, key, stored, wanted: fresh.filter(|&id| id < first_new) }
        })
    };
    before.into_iter().filter(|(record, _)| relinked.contains(record)).filter_map(flaw).collect()
}

//! Feeds the files to the engine. One thread reads while another stages.

use std::fmt::Write;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context, bail, ensure};
use onefold_files::{Entry, Malformed, Row};
use onefold_model::Grid;
use onefold_resolve::Resolver;

use super::plan::{Column, Input};
use crate::terminal::{counted, shown};

const BATCH_BYTES: usize = 1 << 19;
const LISTED: usize = 10;

#[derive(Default)]
pub(super) struct Loaded {
    /// With their sources.
    pub rejected: Vec<(usize, Malformed)>,
    /// Rows that repeat an earlier one, key and all.
    pub repeats: usize,
}

struct Batch {
    /// The key, then the fields' values.
    cells: Grid,
    lines: Vec<u64>,
}

pub(super) fn load(
    mut inputs: Vec<Input>,
    resolver: &mut Resolver,
    skip_bad_rows: bool,
) -> anyhow::Result<Loaded> {
    let mut loaded = Loaded::default();
    for (source, input) in inputs.iter_mut().enumerate() {
        let path = input.path.display().to_string();
        let rejected = std::thread::scope(|scope| {
            let (sender, batches) = sync_channel(4);
            let reading = scope.spawn(move || read(input, &sender, skip_bad_rows));
            for batch in batches {
                loaded.repeats += stage(&batch, source, resolver)?;
            }
            reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        loaded.rejected.extend(rejected.context(path)?.into_iter().map(|row| (source, row)));
    }
    // JSON Lines and XML show only now that a column is not there.
    for field in 0..inputs[0].columns.len() {
        let holders = || {
            inputs.iter().filter_map(|input| {
                Some((input, &input.reader.header()[input.columns[field].as_ref()?.position]))
            })
        };
        if let Some((input, name)) = holders().next()
            && holders().all(|(input, name)| input.reader.unseen_columns().any(|unseen| unseen == name))
        {
            bail!("{}: no row has a value called `{name}`; check its spelling", input.path.display());
        }
    }
    ensure!(!resolver.is_empty(), "{}: there are no rows below the header", inputs[0].path.display());
    Ok(loaded)
}

/// Gives the number of rows that were mere repeats.
fn stage(batch: &Batch, source: usize, resolver: &mut Resolver) -> anyhow::Result<usize> {
    let values =
        resolver.intern(batch.lines.len(), |row, field| Some((source, batch.cells.get(row, field + 1)?)));
    resolver.warm_keys((0..batch.lines.len()).map(|row| (source, batch.cells.text(row, 0))));
    let mut repeats = 0;
    for (row, line) in batch.lines.iter().enumerate() {
        let (key, before) = (batch.cells.text(row, 0), resolver.len());
        let (_, changed) = resolver.put_interned(source, key, (&values, row), None);
        if resolver.len() == before {
            ensure!(
                !changed,
                "line {line}: an earlier row has the key `{}` too; --key must name a column that differs on every row",
                shown(key)
            );
            repeats += 1;
        }
    }
    Ok(repeats)
}

/// Sends the rows, and gives back those that could not be read.
fn read(
    input: &mut Input,
    sender: &SyncSender<Batch>,
    skip_bad_rows: bool,
) -> anyhow::Result<Vec<Malformed>> {
    let empty = || Batch { cells: Grid::new(1 + input.columns.len()), lines: Vec::new() };
    let (mut batch, mut rejected, mut count) = (empty(), Vec::new(), 0);
    let mut take = |entry: Result<&Row, Malformed>| {
        if let Err(malformed) = entry.and_then(|row| batch.add(row, input.key, &input.columns)) {
            count += 1;
            rejected.extend((skip_bad_rows || count <= LISTED).then_some(malformed));
        }
        // If staging has stopped, its own error is the one reported.
        if batch.cells.bytes() < BATCH_BYTES {
            Ok(())
        } else {
            sender.send(std::mem::replace(&mut batch, empty()))
        }
    };
    for entry in std::mem::take(&mut input.sample) {
        take(entry.as_ref().map_err(Malformed::clone))?;
    }
    while let Some(entry) = input.reader.next_row()? {
        take(match entry {
            Entry::Row(row) => Ok(row),
            Entry::Malformed(malformed) => Err(malformed),
        })?;
    }
    sender.send(batch)?;
    if count > 0 && !skip_bad_rows {
        let mut message = format!(
            "{} cannot be read. Mend the file, or go on without them with --skip-bad-rows.",
            counted(count, "row")
        );
        rejected.iter().try_for_each(|row| write!(message, "\n  {row}"))?;
        bail!(message);
    }
    Ok(rejected)
}

impl Batch {
    fn add(&mut self, row: &Row, key: usize, columns: &[Option<Column>]) -> Result<(), Malformed> {
        let Some(key) = row.get(key).filter(|key| !key.trim().is_empty()) else {
            let raw = row.cells().collect::<Vec<_>>().join("\t").into_bytes();
            return Err(Malformed { line: row.line(), raw, problem: "has no key".to_owned() });
        };
        self.lines.push(row.line());
        self.push(key);
        for column in columns {
            let value = column.as_ref().and_then(|column| row.get(column.position)).unwrap_or_default();
            let reread = column
                .as_ref()
                .and_then(|column| Some(column.date_reader.as_ref()?.clean(column.kind, value)));
            self.push(
                reread.as_ref().filter(|date| !date.value.is_empty()).map_or(value, |date| &date.value),
            );
        }
        Ok(())
    }

    fn push(&mut self, text: &str) {
        self.cells.push(Some(text).filter(|text| !text.is_empty()));
    }
}

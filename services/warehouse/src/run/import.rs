//! Streams a table, a query or a file into a working table.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use itertools::Itertools;
use onefold_files::{Entry, Marks, Options, Reader, Row, has_doubtful_point, is_total, matching, position};
use onefold_model::{Fault, Result};
use onefold_resolve::clean::Cleaner;
use onefold_sql::quoted;
use onefold_store::{Cell, Sheet};
use smallvec::SmallVec;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::rejects::Rejects;
use super::sql;
use super::step::Work;
use crate::connection::{Columns, Connection};
use crate::job::{Column, Import, Origin};
use crate::kind::{Kind, plain_name};
use crate::template::Template;

/// One batch is filled while one waits and one is written.
const BATCH_BYTES: usize = 1 << 20;

struct Batch {
    rows: Sheet,
    row_count: u64,
    rejects: Sheet,
    reject_count: u64,
}

impl Batch {
    fn new(for_copy: bool) -> Self {
        Self { rows: Sheet::new(for_copy), row_count: 0, rejects: Sheet::new(for_copy), reject_count: 0 }
    }
}

/// Sorts rows into good and rejected ones.
struct Sorter {
    /// Each with its place in the input.
    columns: Vec<(Column, usize)>,
    cleaner: Cleaner,
    rejects: Rejects,
    batch: Batch,
}

impl Sorter {
    /// Also makes the table.
    async fn new(work: &mut Work<'_>, stated: &[Column], found: Columns) -> Result<Self> {
        let header = found.iter().map(|(name, _)| name.clone()).collect_vec();
        let placed =
            |column: &Column| Ok((column.clone(), position(&header, &column.from).map_err(Fault::setup)?));
        let as_found =
            |(from, kind): (String, Kind)| Column { name: plain_name(&from), from, kind, required: false };
        let columns: Vec<(Column, usize)> = match stated {
            [] => found.into_iter().map(as_found).zip(0..).collect(),
            _ => stated.iter().map(placed).collect::<Result<_>>()?,
        };
        if let Some(name) = columns.iter().map(|(column, _)| &column.name).duplicates().next() {
            return Err(Fault::setup(format!("more than one column is called `{name}`; rename all but one")));
        }
        let list = columns
            .iter()
            .map(|(column, _)| format!("{} {}", quoted(&column.name), column.kind.sql()))
            .join(", ");
        work.working.run(&format!("{} ({list})", sql::create(work))).await?;
        let batch = Batch::new(work.working.is_postgres());
        Ok(Self { columns, cleaner: work.scope.cleaner.clone(), rejects: work.rejects.clone(), batch })
    }

    fn names(&self) -> Vec<String> {
        self.columns.iter().map(|(column, _)| column.name.clone()).collect()
    }

    fn sort<'a>(&mut self, line: u64, cell: impl Fn(usize) -> Option<&'a str>) {
        let (mut values, mut fault) = (SmallVec::<[Option<Cow<str>>; 24]>::new(), None);
        for (column, at) in &self.columns {
            match cell(*at).map_or(Ok(None), |text| column.kind.read(text, &self.cleaner)) {
                Ok(None) if column.required => fault = Some(format!("{}: missing", column.name)),
                Ok(value) => values.push(value),
                Err(why) => fault = Some(format!("{}: {why}", column.name)),
            }
        }
        if let Some(reason) = fault {
            return self.reject_cells(line, &reason, cell);
        }
        self.batch.rows.push(values.iter().map(|value| Cell::from(value.as_deref())));
        self.batch.row_count += 1;
    }

    fn reject_cells<'a>(&mut self, line: u64, reason: &str, cell: impl Fn(usize) -> Option<&'a str>) {
        let content: serde_json::Value =
            self.columns.iter().map(|(column, at)| (&column.name, cell(*at))).collect();
        self.reject(line, reason, &content.to_string());
    }

    fn reject(&mut self, line: u64, reason: &str, content: &str) {
        self.rejects.push(&mut self.batch.rejects, line, reason, content);
        self.batch.reject_count += 1;
    }

    fn full_batch(&mut self) -> Option<Batch> {
        let (size, for_copy) =
            (self.batch.rows.size() + self.batch.rejects.size(), self.batch.rows.is_for_copy());
        (size >= BATCH_BYTES).then(|| std::mem::replace(&mut self.batch, Batch::new(for_copy)))
    }
}

/// Gives the number of good rows.
pub async fn import(work: &mut Work<'_>, Import { origin, columns }: &Import) -> Result<u64> {
    let (sender, batches) = channel(1);
    match origin {
        Origin::File { path, format, encoding, sheet } => {
            let file = newest(work, path)?;
            let expected = columns.iter().map(|column| column.from.clone()).collect();
            let options =
                Options { format: format.clone(), encoding: *encoding, sheet: sheet.clone(), expected };
            let reader = Reader::open(&file, &options).map_err(|why| Fault::setup(why).at(file.display()))?;
            let header = reader.header().iter().map(|name| (name.clone(), Kind::Text)).collect();
            let sorter =
                Sorter::new(work, columns, header).await.map_err(|fault| fault.at(file.display()))?;
            let names = sorter.names();
            let reading = tokio::task::spawn_blocking(move || {
                read_file(reader, sorter, &sender).map_err(|fault| fault.at(file.display()))
            });
            let read = async { reading.await.map_err(Fault::setup)? };
            Ok(tokio::try_join!(write(work, &names, batches), read)?.0)
        }
        Origin::Table(database, text) | Origin::Query(database, text) => {
            let mut source = Connection::to_read(database).await?;
            let query = match origin {
                Origin::Table(..) => format!("SELECT * FROM {}", source.table(&work.scope.path(text))),
                _ => work.scope.written(text, &source),
            };
            let (found, mut grids) = source.read(&query).await?;
            let mut sorter = Sorter::new(work, columns, found).await?;
            let names = sorter.names();
            let read = async move {
                let mut lines = 1..;
                while let Some(grid) = grids.try_next().await? {
                    for (row, line) in (0..grid.len()).zip(&mut lines) {
                        sorter.sort(line, |column| grid.get(row, column));
                    }
                    if let Some(batch) = sorter.full_batch() {
                        sender.send(batch).await.map_err(Fault::outage)?;
                    }
                }
                sender.send(sorter.batch).await.map_err(Fault::outage)
            };
            Ok(tokio::try_join!(write(work, &names, batches), read)?.0)
        }
    }
}

/// Of the files that a pattern matches, the one modified last.
fn newest(work: &Work, path: &Template) -> Result<PathBuf> {
    let folder = glob::Pattern::escape(&work.project.folder.to_string_lossy());
    let pattern =
        Path::new(&folder).join(path.fill(|hole| glob::Pattern::escape(&work.scope.text(hole.text()))));
    let files = matching(&pattern.to_string_lossy())?.into_iter();
    let newest = files.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file))).max();
    let missing = || {
        Fault::setup(format!(
            "there is no file {}",
            work.project.folder.join(work.scope.path(path)).display()
        ))
    };
    Ok(newest.ok_or_else(missing)?.1)
}

fn read_file(mut reader: Reader, mut sorter: Sorter, sender: &Sender<Batch>) -> Result<()> {
    let numbers =
        sorter.columns.iter().filter(|(column, _)| matches!(column.kind, Kind::Decimal | Kind::Float));
    let mut marks = numbers.map(|(_, at)| (*at, Marks::default())).collect_vec();
    let integers =
        sorter.columns.iter().filter(|(column, _)| column.kind == Kind::Integer).cloned().collect_vec();
    let doubtful = |row: &Row| {
        integers.iter().find(|(_, at)| !row.is_number(*at) && row.get(*at).is_some_and(has_doubtful_point))
    };
    while let Some(entry) = reader.next_row().map_err(Fault::setup)? {
        match entry {
            Entry::Malformed(row) => {
                sorter.reject(row.line, &row.problem, &String::from_utf8_lossy(&row.raw))
            }
            Entry::Row(row) if is_total(row.cells()) => {
                sorter.reject_cells(row.line(), "it is a total of other rows", |column| row.get(column));
            }
            Entry::Row(row) if let Some((column, _)) = doubtful(row) => {
                let reason =
                    format!("{}: its point could part thousands or decimals; write it without", column.name);
                sorter.reject_cells(row.line(), &reason, |column| row.get(column));
            }
            Entry::Row(row) => {
                let written = marks.iter_mut().filter(|(at, _)| !row.is_number(*at));
                written.for_each(|(at, marks)| marks.note(row.get(*at).unwrap_or_default()));
                sorter.sort(row.line(), |column| row.get(column));
            }
        }
        if let Some(batch) = sorter.full_batch() {
            sender.blocking_send(batch).map_err(Fault::outage)?;
        }
    }
    if let Some((at, _)) = marks.iter().find(|(_, marks)| marks.has_thousands_points()) {
        let name = &reader.header()[*at];
        return Err(Fault::setup(format!(
            "`{name}` has points between thousands, as in 15.000; export it without"
        )));
    }
    if let Some(name) = reader.unseen_columns().next().filter(|_| sorter.batch.row_count > 0) {
        return Err(Fault::setup(format!("no row has `{name}`; correct the column's name")));
    }
    sender.blocking_send(sorter.batch).map_err(Fault::outage)
}

async fn write(work: &mut Work<'_>, names: &[String], mut batches: Receiver<Batch>) -> Result<u64> {
    let (db, mut rows) = (work.working.db()?, 0);
    while let Some(batch) = batches.recv().await {
        batch.rows.append_to(db, &work.table, names).await?;
        Rejects::append(db, batch.rejects).await?;
        (rows, work.rejects.count) = (rows + batch.row_count, work.rejects.count + batch.reject_count);
        work.bar.set_position(rows);
    }
    Ok(rows)
}

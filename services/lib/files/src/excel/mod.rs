//! Workbooks. A sheet's reader borrows its workbook, so both live on a thread that hands rows over.

mod book;
mod cell;
mod xlsx;

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use book::Book;
use onefold_model::UnknownName;

use crate::header::{self, SAMPLE_ROWS, loose_name};
use crate::{Error, LONGEST_ROW, Opened, Options, Row, Rows, Step};

const BATCH_BYTES: usize = 4 << 20;

/// Rows that are not blank. An empty batch is the end.
type Batch = Result<VecDeque<Row>, Error>;

struct Excel {
    batches: Receiver<Batch>,
    batch: VecDeque<Row>,
    ended: bool,
}

pub(crate) fn open(mut bytes: impl Read + Seek + Send + 'static, options: &Options) -> Opened {
    if bytes.seek(SeekFrom::End(0))? == 0 {
        return Err(Error::Empty);
    }
    let (sender, batches) = sync_channel(4);
    let thread_options = options.clone();
    std::thread::Builder::new().name("workbook".to_owned()).spawn(move || {
        let end = send_rows(bytes, &thread_options, &sender).map(|()| VecDeque::new());
        // The reader may have been dropped, and then nobody needs to know.
        let _ = sender.send(end);
    })?;
    let mut excel = Excel { batches, batch: VecDeque::new(), ended: false };
    excel.receive()?;
    let sample = excel.batch.make_contiguous();
    let width = sample.iter().map(Row::width).max().unwrap_or(0);
    sample.iter_mut().for_each(|row| row.resize(width));
    let at = header::find(sample, &options.expected).ok_or(Error::Empty)?;
    let names = header::names(&sample[at], &sample[at + 1..]);
    excel.batch.drain(..=at);
    Ok((names, Box::new(excel)))
}

/// A workbook's visible sheets.
pub fn sheet_names(path: &std::path::Path) -> Result<Vec<String>, Error> {
    let sheets = Book::open(File::open(path)?)?.sheets;
    Ok(sheets.into_iter().filter(|sheet| sheet.is_shown).map(|sheet| sheet.name).collect())
}

impl Excel {
    fn receive(&mut self) -> Result<(), Error> {
        self.batch = self.batches.recv().map_err(|_| damaged("its reader gave up"))??;
        self.ended = self.batch.is_empty();
        Ok(())
    }
}

impl Rows for Excel {
    fn read(&mut self, row: &mut Row) -> Result<Step, Error> {
        if self.batch.is_empty() && !self.ended {
            self.receive()?;
        }
        let Some(next) = self.batch.pop_front() else { return Ok(Step::End) };
        *row = next;
        Ok(Step::Filled)
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::Workbook(cause.to_string())
}

fn send_rows(bytes: impl Read + Seek, options: &Options, sender: &SyncSender<Batch>) -> Result<(), Error> {
    let mut book = Book::open(bytes)?;
    let sheet = choose_sheet(&mut book, options)?;
    each_batch(&mut book, sheet, |batch| sender.send(Ok(batch)).is_ok())
}

fn choose_sheet(book: &mut Book<impl Read + Seek>, options: &Options) -> Result<usize, Error> {
    if let Some(wanted) = &options.sheet {
        let names = || book.sheets.iter().map(|sheet| sheet.name.as_str());
        let found = names()
            .position(|name| name == wanted)
            .or_else(|| names().position(|name| loose_name(name) == loose_name(wanted)));
        return Ok(found.ok_or_else(|| UnknownName::new("sheet", wanted, names()))?);
    }
    let mut best: Option<(usize, usize)> = None;
    for sheet in 0..book.sheets.len() {
        if !book.sheets[sheet].is_shown {
            continue;
        }
        each_batch(book, sheet, |rows| {
            let matches = rows
                .iter()
                .map(|row| header::count_expected(row.cells(), &options.expected))
                .max()
                .unwrap_or(0);
            if best.is_none_or(|(most, _)| matches > most) {
                best = Some((matches, sheet));
            }
            false
        })?;
        if best.is_some_and(|(matches, _)| matches == options.expected.len()) {
            break;
        }
    }
    best.map(|(_, sheet)| sheet).ok_or(Error::Empty)
}

/// Hands over the sheet's rows for as long as `take` returns true.
fn each_batch(
    book: &mut Book<impl Read + Seek>,
    sheet: usize,
    mut take: impl FnMut(VecDeque<Row>) -> bool,
) -> Result<(), Error> {
    let (mut batch, mut row) = (VecDeque::new(), Row::default());
    let (mut wanted, mut bytes) = (true, 0);
    book.each_cell(sheet, |cell| {
        let (line, column) = (u64::from(cell.row) + 1, cell.column as usize);
        if row.line() != line {
            batch.extend((!row.is_blank()).then(|| row.clone()));
            bytes += row.bytes();
            row.start(line);
            if batch.len() == SAMPLE_ROWS || bytes > BATCH_BYTES && !batch.is_empty() {
                (wanted, bytes) = (take(std::mem::take(&mut batch)), 0);
            }
        }
        if column >= crate::keyed::MOST_COLUMNS || column < row.width() {
            return Err(damaged("a cell is out of order, or beyond the last column"));
        }
        row.resize(column);
        row.push_as(cell.text.trim(), cell.is_number);
        if row.bytes() > LONGEST_ROW { Err(Error::too_long(line)) } else { Ok(wanted) }
    })?;
    batch.extend((!row.is_blank()).then_some(row));
    if wanted && !batch.is_empty() {
        take(batch);
    }
    Ok(())
}

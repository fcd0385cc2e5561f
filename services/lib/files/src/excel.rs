//! Workbooks. A sheet's reader borrows its workbook, so both live on a thread that hands rows over.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use calamine::{Data, DataType, Reader, SheetType, SheetVisible, Sheets};
use onefold_model::UnknownName;

use crate::header::{self, SAMPLE_ROWS, loose_name};
use crate::{Error, Opened, Options, Row, Rows, Step};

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
    let file = File::open(path)?;
    let workbook = calamine::open_workbook_auto_from_rs(&file).map_err(damaged)?;
    Ok(workbook.sheets_metadata().iter().filter(is_shown).map(|sheet| sheet.name.clone()).collect())
}

fn is_shown(sheet: &&calamine::Sheet) -> bool {
    sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet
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

/// The library takes a copy of its input for each kind of workbook that it tries.
#[derive(Clone)]
struct Shared<'a>(&'a RefCell<dyn Input + 'a>);

trait Input: Read + Seek {}

impl<T: Read + Seek> Input for T {}

impl Read for Shared<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}

impl Seek for Shared<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.borrow_mut().seek(to)
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::Workbook(cause.to_string())
}

fn send_rows(bytes: impl Read + Seek, options: &Options, sender: &SyncSender<Batch>) -> Result<(), Error> {
    let bytes = RefCell::new(bytes);
    let mut workbook = calamine::open_workbook_auto_from_rs(Shared(&bytes)).map_err(damaged)?;
    let sheet = choose_sheet(&mut workbook, options)?;
    each_batch(&mut workbook, &sheet, |batch| sender.send(Ok(batch)).is_ok())
}

fn choose_sheet(workbook: &mut Sheets<impl Read + Seek>, options: &Options) -> Result<String, Error> {
    let sheets = workbook.sheets_metadata().to_vec();
    let names = || sheets.iter().map(|sheet| sheet.name.as_str());
    if let Some(wanted) = &options.sheet {
        let found = names()
            .find(|name| name == wanted)
            .or_else(|| names().find(|name| loose_name(name) == loose_name(wanted)));
        return Ok(found.ok_or_else(|| UnknownName::new("sheet", wanted, names()))?.to_owned());
    }
    let mut best: Option<(usize, &str)> = None;
    for sheet in sheets.iter().filter(is_shown) {
        each_batch(workbook, &sheet.name, |rows| {
            let matches = rows
                .iter()
                .map(|row| header::count_expected(row.cells(), &options.expected))
                .max()
                .unwrap_or(0);
            if best.is_none_or(|(most, _)| matches > most) {
                best = Some((matches, &sheet.name));
            }
            false
        })?;
        if best.is_some_and(|(matches, _)| matches == options.expected.len()) {
            break;
        }
    }
    best.map(|(_, name)| name.to_owned()).ok_or(Error::Empty)
}

/// Hands over the sheet's rows for as long as `take` returns true.
fn each_batch(
    workbook: &mut Sheets<impl Read + Seek>,
    sheet: &str,
    mut take: impl FnMut(VecDeque<Row>) -> bool,
) -> Result<(), Error> {
    let (mut batch, mut row) = (VecDeque::new(), Row::default());
    let mut wanted = true;
    each_cell(workbook, sheet, |(number, column), (text, is_number)| {
        if row.line() != u64::from(number) + 1 {
            batch.extend((!row.is_blank()).then(|| row.clone()));
            row.start(u64::from(number) + 1);
            if batch.len() == SAMPLE_ROWS {
                wanted = take(std::mem::take(&mut batch));
            }
        }
        row.resize(row.width().max(column as usize));
        row.push_as(text.trim(), is_number);
        wanted
    })?;
    batch.extend((!row.is_blank()).then_some(row));
    if wanted && !batch.is_empty() {
        take(batch);
    }
    Ok(())
}

/// Gives each cell's text, and whether it is a number. Only xlsx streams.
/// The older and rarer formats are read a sheet at a time.
fn each_cell(
    workbook: &mut Sheets<impl Read + Seek>,
    sheet: &str,
    mut take: impl FnMut((u32, u32), (&str, bool)) -> bool,
) -> Result<(), Error> {
    let Sheets::Xlsx(xlsx) = workbook else {
        let range = workbook.worksheet_range(sheet).map_err(damaged)?;
        let (top, left) = range.start().unwrap_or((0, 0));
        range.used_cells().all(|(row, column, cell)| {
            take((top + row as u32, left + column as u32), (&text(cell.clone(), ""), cell.is_float()))
        });
        return Ok(());
    };
    let mut cells = xlsx.worksheet_cells_reader(sheet).map_err(damaged)?;
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
        let text = text(cell.get_value().clone().into(), format.map_or("", |format| &format.format_code));
        if cell.get_position().1 as usize >= crate::keyed::MOST_COLUMNS {
            return Err(damaged("a cell lies beyond the last column"));
        }
        if !text.is_empty() && !take(cell.get_position(), (&text, cell.get_value().is_float())) {
            break;
        }
    }
    Ok(())
}

/// A cell as a database would print it: ISO dates, and numbers with a decimal point.
fn text(cell: Data, format: &str) -> String {
    match cell {
        Data::String(text) => text,
        // The format 00000 is how a sheet keeps a code's leading zeros.
        Data::Float(number) if number.fract() == 0.0 => {
            let width = if format.bytes().all(|digit| digit == b'0') { format.len() } else { 0 };
            format!("{number:0width$}")
        }
        // A sheet shows 15 digits. The rest is noise from binary fractions.
        Data::Float(number) => format!("{number:.14e}").parse().unwrap_or(number).to_string(),
        Data::DateTime(moment) if moment.is_datetime() => match moment.to_ymd_hms_milli() {
            (.., hour, minute, second, _) if moment.as_f64() < 1.0 && moment.as_f64() > 0.0 => {
                format!("{hour:02}:{minute:02}:{second:02}")
            }
            (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => other.to_string(),
    }
}

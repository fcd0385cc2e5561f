//! A workbook of any format. Only xlsx streams: the older and rarer ones are read a sheet at a time.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom};
use std::rc::Rc;

use calamine::{DataType, Reader, SheetType, SheetVisible, Sheets};

use super::cell::{Cell, text};
use super::damaged;
use super::xlsx::Xlsx;
use crate::Error;

pub struct Sheet {
    pub name: String,
    /// False for a chart too.
    pub is_shown: bool,
}

pub struct Book<R> {
    pub sheets: Vec<Sheet>,
    format: Format<Shared<R>>,
}

enum Format<R> {
    Xlsx(Box<Xlsx<R>>),
    Other(Box<Sheets<R>>),
}

impl<R: Read + Seek> Book<R> {
    pub fn open(input: R) -> Result<Self, Error> {
        let input = Shared(Rc::new(RefCell::new(input)));
        if let Some((xlsx, sheets)) = Xlsx::open(input.clone())? {
            return Ok(Self { sheets, format: Format::Xlsx(xlsx.into()) });
        }
        let other = calamine::open_workbook_auto_from_rs(input).map_err(damaged)?;
        let sheets = other.sheets_metadata().iter().map(|sheet| Sheet {
            name: sheet.name.clone(),
            is_shown: sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
        });
        Ok(Self { sheets: sheets.collect(), format: Format::Other(other.into()) })
    }

    /// Hands over a sheet's cells, row by row, for as long as `take` returns true.
    pub fn each_cell(
        &mut self,
        sheet: usize,
        mut take: impl FnMut(Cell) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let range = match &mut self.format {
            Format::Xlsx(xlsx) => return xlsx.each_cell(sheet, take),
            Format::Other(other) => other.worksheet_range(&self.sheets[sheet].name).map_err(damaged)?,
        };
        let (top, left) = range.start().unwrap_or((0, 0));
        for (row, column, value) in range.used_cells() {
            let (row, column) = (top + row as u32, left + column as u32);
            if !take(Cell { row, column, text: &text(value, 0), is_number: value.is_float() })? {
                break;
            }
        }
        Ok(())
    }
}

/// Each format that is tried takes a copy of the input.
struct Shared<R>(Rc<RefCell<R>>);

impl<R> Clone for Shared<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R: Read> Read for Shared<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}

impl<R: Seek> Seek for Shared<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.borrow_mut().seek(to)
    }
}

//! Streams a tabular file as a header and rows of text, however it was saved.
//!
//! A malformed row is handed over alone and reading goes on. An [`Error`] means that the rest of the
//! file cannot be known, so a caller must not take the rows so far for all of them.

mod delimited;
mod dictionaries;
mod error;
mod excel;
mod fixed;
mod formulas;
mod header;
mod json_lines;
mod keyed;
mod lines;
mod listing;
mod options;
mod reports;
mod row;
#[cfg(test)]
mod tests;
mod xml;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

pub use dictionaries::{DictionariesError, read_dictionaries};
pub use error::Error;
pub use excel::sheet_names;
pub use formulas::needs_guard;
pub use header::{loose_name, position};
pub use json_lines::json_cells;
pub use listing::matching;
pub use onefold_model::{Encoding, FixedColumn, Format};
pub use options::Options;
pub use reports::{Marks, has_doubtful_point, is_total};
pub use row::{Entry, Malformed, Row};

/// A longer row is taken for damage, such as a quote that never closes.
pub const LONGEST_ROW: usize = 32 << 20;

/// What a format does with the [`Row`] that it is given.
enum Step {
    Filled,
    Malformed(Malformed),
    End,
}

trait Rows: Send {
    fn read(&mut self, row: &mut Row) -> Result<Step, Error>;

    fn is_unseen(&self, _column: usize) -> bool {
        false
    }
}

type Opened = Result<(Vec<String>, Box<dyn Rows>), Error>;

pub struct Reader {
    header: Vec<String>,
    rows: Box<dyn Rows>,
    row: Row,
}

impl Reader {
    /// Unless `options` state the format, it goes by the file's extension.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        Self::new(File::open(path)?, &Options { format: Some(options.format_of(path)), ..options.clone() })
    }

    /// Reads CSV unless `options` state another format.
    pub fn new(input: impl Read + Seek + Send + 'static, options: &Options) -> Result<Self, Error> {
        let (header, rows) = match options.format.as_ref().unwrap_or(&Format::Delimited) {
            Format::Delimited => delimited::open(options.decode(input), options),
            Format::JsonLines => json_lines::open(options.decode(input), options),
            Format::Xml => xml::open(options.decode(input), options),
            Format::Fixed(columns) => fixed::open(options.decode(input), columns),
            Format::Excel => excel::open(input, options),
        }?;
        Ok(Self { header, rows, row: Row::default() })
    }

    /// Every row has a cell for each of these names.
    pub fn header(&self) -> &[String] {
        &self.header
    }

    /// Finds a column whatever its letter case, spacing and punctuation: `first_name` finds "First Name".
    pub fn column(&self, name: &str) -> Result<usize, Error> {
        header::position(&self.header, name)
    }

    /// The next row that is not empty, or `None` at the file's proper end.
    pub fn next_row(&mut self) -> Result<Option<Entry<'_>>, Error> {
        loop {
            match self.rows.read(&mut self.row)? {
                Step::Filled if self.row.is_blank() => {}
                // Files that were joined end to end repeat their header.
                Step::Filled if self.header.len() > 1 && self.row.cells().eq(&self.header) => {}
                Step::Filled => {
                    self.row.resize(self.header.len());
                    return Ok(Some(Entry::Row(&self.row)));
                }
                Step::Malformed(malformed) => return Ok(Some(Entry::Malformed(malformed))),
                Step::End => return Ok(None),
            }
        }
    }

    /// JSON Lines and XML have no header, so their expected columns are taken on trust. These are the
    /// ones that no row has had so far.
    pub fn unseen_columns(&self) -> impl Iterator<Item = &str> {
        let names = self.header.iter().enumerate();
        names.filter(|(column, _)| self.rows.is_unseen(*column)).map(|(_, name)| name.as_str())
    }
}

//! Reads a delivery to its end, before any of it is believed.

use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::FileExt;
use std::path::Path;

use onefold_files::{Entry, Error, Format, Marks, Options, Reader, Row, is_total};
use onefold_legacy::{Rejected, mapping};
use onefold_model::{DeliverySource, Result, content_hash};
use xxhash_rust::xxh3::xxh3_64;

use super::spool::Spool;
use super::{MOST_BAD_ROWS, Refusal};
use crate::ledger::{ANY, no_room};

/// How much of a bad row is parked.
const RAW_BYTES: usize = 8 << 10;

pub struct Contents {
    /// The key, then the fields. A row past a limit is there by its key alone, with the hash `ANY`.
    pub rows: Spool,
    pub rejected: Vec<Rejected>,
    /// A hash of each row whose key cannot be known.
    pub nameless: Vec<u64>,
    /// `None` in a format that shows for itself where it ends.
    pub ends_its_line: Option<bool>,
    /// For each field, how its numbers are written.
    marks: Vec<Marks>,
    /// The fields in which a point parts thousands.
    grouped: Vec<usize>,
}

/// `path` only tells the format.
fn options(source: &DeliverySource, path: &Path) -> Options {
    let delivery = &source.origin;
    let expected = delivery.key.iter().chain(source.mapped_columns()).cloned().collect();
    let (format, sheet) = (delivery.format.clone(), delivery.sheet.clone());
    let mut options = Options { format, encoding: delivery.encoding, sheet, expected };
    options.format = Some(options.format_of(path));
    options
}

/// Each column that the header lacks, where `read` stops at the first. It leaves the file rewound.
pub fn unknown_columns(source: &DeliverySource, mut file: &File, path: &Path) -> Vec<Refusal> {
    let options = options(source, path);
    let reader = file.try_clone().ok().and_then(|file| Reader::new(file, &options).ok());
    let errors = options.expected.iter().filter_map(|name| reader.as_ref()?.column(name).err());
    errors.chain(file.rewind().err().map(Error::from)).map(refusal).collect()
}

/// Only a whole column shows what its points mean, so such a file is read twice.
pub fn read(source: &DeliverySource, mut file: File, path: &Path) -> Result<Result<Contents, Refusal>> {
    let options = options(source, path);
    let first = read_once(source, file.try_clone().map_err(no_room)?, &options, Vec::new())?;
    let marks = first.iter().flat_map(|contents| &contents.marks).enumerate();
    let grouped: Vec<usize> =
        marks.filter(|(_, marks)| marks.has_thousands_points()).map(|(at, _)| at).collect();
    if grouped.is_empty() {
        return Ok(first);
    }
    drop(first);
    file.rewind().map_err(no_room)?;
    read_once(source, file, &options, grouped)
}

fn read_once(
    source: &DeliverySource,
    file: File,
    options: &Options,
    grouped: Vec<usize>,
) -> Result<Result<Contents, Refusal>> {
    let mut contents = Contents {
        rows: Spool::new(1 + source.fields.len()),
        rejected: Vec::new(),
        nameless: Vec::new(),
        ends_its_line: matches!(options.format, Some(Format::Delimited | Format::Fixed(_)))
            .then(|| ends_its_line(&file)),
        marks: vec![Marks::default(); source.fields.len()],
        grouped,
    };
    match contents.fill(source, file, options) {
        Ok(()) => Ok(Ok(contents)),
        Err(Stop::Refused(refusal)) => Ok(Err(refusal)),
        Err(Stop::NoRoom(cause)) => Err(no_room(cause)),
    }
}

/// The zero is the other half of a line end in UTF-16, and 0x1a is the end mark of old programs.
fn ends_its_line(file: &File) -> bool {
    let mut end = [0; 2];
    let read = file.metadata().and_then(|found| file.read_exact_at(&mut end, found.len().saturating_sub(2)));
    read.is_ok() && matches!(end, [_, b'\n' | b'\r' | 0x1a] | [b'\n' | b'\r', 0])
}

enum Stop {
    Refused(Refusal),
    NoRoom(std::io::Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(refusal(error))
    }
}

fn refusal(error: Error) -> Refusal {
    match error {
        Error::Unknown(name) => {
            Refusal::new(name, "Deliver it with that name, or correct the config").in_the_config()
        }
        error => Refusal::new(error, "Deliver it again"),
    }
}

impl Contents {
    fn fill(&mut self, source: &DeliverySource, file: File, options: &Options) -> Result<(), Stop> {
        let mut reader = Reader::new(file, options)?;
        let columns =
            options.expected.iter().map(|name| reader.column(name)).collect::<Result<Vec<_>, _>>()?;
        let (key, mapped) = columns.split_at(source.origin.key.len());
        while let Some(entry) = reader.next_row()? {
            match entry {
                Entry::Row(row) => self.add(source, row, key, mapped).map_err(Stop::NoRoom)?,
                Entry::Malformed(row) => self.add_nameless(row.line, &row.problem, row.raw),
            }
            if self.rejected.len() > MOST_BAD_ROWS {
                return Err(Stop::Refused(Refusal::for_bad_rows(&self.rejected[0])));
            }
        }
        // A renamed column would otherwise empty its field in every row.
        let is_needed = |name: &&str| columns.iter().any(|&column| reader.header()[column] == *name);
        if let Some(name) = reader.unseen_columns().find(is_needed) {
            let remedy = "Give it in at least one row, even if empty, or correct the config";
            return Err(Stop::Refused(Refusal::new(format!("no row has `{name}`"), remedy).in_the_config()));
        }
        Ok(())
    }

    fn add(
        &mut self,
        source: &DeliverySource,
        row: &Row,
        key: &[usize],
        mapped: &[usize],
    ) -> std::io::Result<()> {
        let raw = || serde_json::Value::from_iter(row.cells()).to_string().into_bytes();
        if is_total(row.cells()) {
            let remedy =
                "Leave it out of the file. If it is a record, give it a value that is no number".to_owned();
            self.rejected.push(Rejected {
                remedy,
                ..bad_row(row.line(), "seems to be a total of other rows", &raw())
            });
            return Ok(());
        }
        let Some(key) = mapping::key(key.iter().map(|&column| row.get(column))) else {
            self.add_nameless(
                row.line(),
                &format!("has no key in `{}`", source.origin.key.join("`, `")),
                raw(),
            );
            return Ok(());
        };
        let mut values = mapping::values(source, mapped.iter().map(|&column| row.get(column)));
        for &field in &source.origin.numbers {
            let input: usize = source.fields[..field].iter().map(|mapping| mapping.inputs.len()).sum();
            let is_text = mapped.get(input).is_some_and(|&column| !row.is_number(column));
            let Some(number) = values[field].as_mut().filter(|_| is_text) else { continue };
            self.marks[field].note(number);
            if self.grouped.contains(&field) {
                *number = number.replace('.', "").into();
            }
        }
        let names = source.fields.iter().map(|mapping| mapping.field.as_str());
        let (mut key, mut hash) = (key, content_hash(names.zip(values.iter().map(Option::as_deref))));
        if let Some(rejected) = Rejected::if_past_a_limit(source, &key, &values) {
            values.fill(None);
            (key, hash) = (rejected.key.clone(), ANY);
            self.rejected
                .push(Rejected { reason: format!("line {}: {}", row.line(), rejected.reason), ..rejected });
        }
        self.rows.add(
            row.line(),
            hash,
            [Some(&key[..])].into_iter().chain(values.iter().map(Option::as_deref)),
        )
    }

    fn add_nameless(&mut self, line: u64, problem: &str, raw: Vec<u8>) {
        self.nameless.push(xxh3_64(&raw));
        self.rejected.push(bad_row(line, problem, &raw));
    }
}

pub fn bad_row(line: u64, problem: &str, raw: &[u8]) -> Rejected {
    Rejected {
        key: format!("line {line}"),
        reason: format!("line {line}: {problem}"),
        remedy: "Correct the row, and deliver the file again".to_owned(),
        raw: raw[..raw.len().min(RAW_BYTES)].to_vec(),
    }
}

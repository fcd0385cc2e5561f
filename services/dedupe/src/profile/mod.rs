//! `onefold profile`: what each column of a table holds.

mod column;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use onefold_files::{Entry, Options};
use onefold_model::FieldType;
use onefold_resolve::clean::Cleaner;
use serde::Serialize;

use crate::dedupe::Declared;
use crate::input::{self, CleaningArgs, FileArgs};
use crate::{infer_types, terminal};
use column::{ColumnProfile, Tally};

/// Types are inferred from this many rows.
const SAMPLE_ROWS: usize = 1000;
const LISTED_MALFORMED: usize = 10;

/// Shows nulls, patterns, top values, fillers and invalid values for each column.
#[derive(Debug, clap::Args)]
pub struct ProfileArgs {
    /// A CSV, TSV, Excel, JSON Lines or XML file, or a source in the config
    #[arg(value_name = "FILE|SOURCE")]
    pub target: PathBuf,
    /// Checks a file's column as this type, in place of the inferred one
    #[arg(long = "field", value_name = "COLUMN=TYPE")]
    fields: Vec<Declared>,
    #[command(flatten)]
    cleaning: CleaningArgs,
    #[command(flatten)]
    file: FileArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl ProfileArgs {
    /// Profiles `target` as a file.
    pub fn run(self) -> anyhow::Result<()> {
        self.run_to(&mut std::io::stdout())
    }

    pub fn run_to(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let types: Vec<_> = self.fields.iter().map(|field| (field.column.as_str(), field.kind)).collect();
        let options = self.file.options(self.fields.iter().map(|field| field.column.clone()).collect());
        profile_file(&self.target, &options, self.cleaning.cleaner()?, &types)?.print(out, self.json)
    }
}

/// Profiles a file. A column that `types` does not name gets the inferred type.
pub fn profile_file(
    path: &Path,
    options: &Options,
    cleaner: Cleaner,
    types: &[(&str, FieldType)],
) -> anyhow::Result<Profile> {
    let progress = terminal::progress();
    let mut reader = input::open(path, options, &progress)?;
    let mut columns: Vec<_> = reader.header().iter().map(|name| (name.clone(), None)).collect();
    let in_file = || path.display().to_string();
    for &(name, kind) in types {
        columns[reader.column(name).with_context(in_file)?].1 = Some(kind);
    }
    let mut profiler = Profiler::new(cleaner, columns);
    while let Some(entry) = reader.next_row().with_context(in_file)? {
        match entry {
            Entry::Row(row) => profiler.add_row(row.cells().map(Some)),
            Entry::Malformed(malformed) => profiler.add_malformed(malformed.to_string()),
        }
    }
    Ok(profiler.finish())
}

/// Takes any number of rows in bounded memory.
pub struct Profiler {
    cleaner: Cleaner,
    columns: Vec<Tally>,
    rows: usize,
    malformed: MalformedRows,
}

#[derive(Debug, Serialize)]
pub struct Profile {
    rows: usize,
    malformed: MalformedRows,
    columns: Vec<ColumnProfile>,
}

#[derive(Debug, Default, Serialize)]
struct MalformedRows {
    count: usize,
    first: Vec<String>,
}

impl Profiler {
    /// Takes each column's name, and its type if that is known.
    pub fn new(cleaner: Cleaner, columns: impl IntoIterator<Item = (String, Option<FieldType>)>) -> Self {
        let columns = columns.into_iter().map(|(name, kind)| Tally::new(name, kind)).collect();
        Self { cleaner, columns, rows: 0, malformed: MalformedRows::default() }
    }

    pub fn add_row<'a>(&mut self, values: impl IntoIterator<Item = Option<&'a str>>) {
        self.rows += 1;
        for (column, value) in self.columns.iter_mut().zip(values) {
            column.add(value, &self.cleaner);
        }
        if self.rows == SAMPLE_ROWS {
            self.infer();
        }
    }

    /// Counts a row that could not be read.
    pub fn add_malformed(&mut self, problem: String) {
        self.malformed.count += 1;
        if self.malformed.first.len() < LISTED_MALFORMED {
            self.malformed.first.push(problem);
        }
    }

    pub fn finish(mut self) -> Profile {
        self.infer();
        let columns =
            self.columns.into_iter().map(|column| column.finish(self.rows, &self.cleaner)).collect();
        Profile { rows: self.rows, malformed: self.malformed, columns }
    }

    fn infer(&mut self) {
        if self.columns.iter().all(|column| column.kind.is_some()) {
            return;
        }
        let samples: Vec<_> =
            self.columns.iter().map(|column| (column.name.as_str(), column.sample())).collect();
        let guesses = infer_types(&self.cleaner, &samples);
        for (column, guess) in self.columns.iter_mut().zip(guesses) {
            column.kind.get_or_insert(guess.kind);
        }
    }
}

impl Profile {
    pub fn print(&self, out: &mut dyn Write, json: bool) -> anyhow::Result<()> {
        Ok(if json {
            writeln!(out, "{}", serde_json::to_string_pretty(self)?)
        } else {
            write!(out, "{self}")
        }?)
    }
}

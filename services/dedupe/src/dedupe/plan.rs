//! Opens the files, and decides which of their columns fills which field.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use indicatif::ProgressBar;
use onefold_files::{Entry, Error, Malformed, Reader, Row, loose_name};
use onefold_model::{Entity, Field, FieldType};
use onefold_resolve::clean::Cleaner;

use super::{DedupeArgs, dates};
use crate::terminal::shown;
use crate::{Guess, infer_types, input};

/// Types and the order of dates are judged from this many rows of each file.
const SAMPLE_ROWS: usize = 2000;

/// `COLUMN=TYPE` on the command line.
#[derive(Debug, Clone)]
pub(crate) struct Declared {
    pub column: String,
    pub kind: FieldType,
}

impl FromStr for Declared {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (column, kind) = text.rsplit_once('=').ok_or("write COLUMN=TYPE, as in surname=family_name")?;
        Ok(Self { column: column.to_owned(), kind: kind.trim().parse().map_err(|error| format!("{error}"))? })
    }
}

pub(super) struct Plan {
    pub entity: Entity,
    pub inputs: Vec<Input>,
    /// What the user should know about how the files were read.
    pub notes: Vec<String>,
}

pub(super) struct Input {
    pub name: String,
    pub path: PathBuf,
    pub reader: Reader,
    /// The first rows, already taken from `reader`.
    pub sample: Vec<Result<Row, Malformed>>,
    pub key: usize,
    /// For each field, its column in this file.
    pub columns: Vec<Option<Column>>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub position: usize,
    pub kind: FieldType,
    /// For dates that are not in the region's order: a cleaner that reads them rightly.
    pub date_reader: Option<Cleaner>,
}

impl Plan {
    pub fn new(args: &DedupeArgs, cleaner: &Cleaner, progress: &ProgressBar) -> anyhow::Result<Self> {
        let entity = Entity::new("record", cleaner.region(), Vec::new());
        let mut plan = Self { entity, inputs: Vec::new(), notes: Vec::new() };
        for path in &args.files {
            let mut input = Input::open(path, args, progress)?;
            plan.add_columns(&mut input, args, cleaner).with_context(|| path.display().to_string())?;
            plan.inputs.push(input);
        }
        for Declared { column, .. } in &args.fields {
            let mut found = plan
                .inputs
                .iter()
                .map(|input| input.reader.column(column).with_context(|| input.path.display().to_string()));
            if !found.clone().any(|position| position.is_ok()) {
                found.next().transpose()?;
            }
        }
        ensure!(
            plan.entity.fields.iter().any(|field| field.matched),
            "no column was recognised as one to match on; name some, as in --field surname=family_name"
        );
        for input in &mut plan.inputs {
            input.columns.resize(plan.entity.fields.len(), None);
            let (path, header) = (input.path.display(), shown(&input.reader.header().join(", ")));
            ensure!(
                input.columns.iter().any(Option::is_some),
                "{path}: has none of the columns to match on, but only: {header}"
            );
        }
        Ok(plan)
    }

    fn add_columns(&mut self, input: &mut Input, args: &DedupeArgs, cleaner: &Cleaner) -> anyhow::Result<()> {
        let chosen =
            if args.fields.is_empty() { input.inferred(cleaner) } else { input.declared(&args.fields)? };
        let names: Vec<_> = chosen.iter().map(|(name, ..)| loose_name(name)).collect();
        for (name, position, Guess { kind, matched }) in chosen {
            input.columns.resize(self.entity.fields.len(), None);
            let mut free =
                self.entity.fields.iter().enumerate().filter(|(field, _)| input.columns[*field].is_none());
            // One file's "surname" is another's "last_name".
            let is_counterpart = |field: &Field| {
                use FieldType::{Boolean, Category, Date, Id, Number, Text};
                let says_what_it_holds = !matches!(kind, Boolean | Category | Date | Id | Number | Text);
                says_what_it_holds
                    && (field.kind, field.matched) == (kind, matched)
                    && !names.contains(&loose_name(&field.name))
            };
            let same_name = free.clone().find(|(_, field)| loose_name(&field.name) == loose_name(&name));
            let field =
                same_name.or_else(|| free.find(|(_, field)| is_counterpart(field))).map(|(field, _)| field);
            let field = field.unwrap_or_else(|| {
                self.entity.fields.push(Field { matched, ..Field::new(name.as_str(), kind) });
                input.columns.push(None);
                self.entity.fields.len() - 1
            });
            let kind = self.entity.fields[field].kind;
            let values: Vec<_> =
                input.rows().filter_map(|row| Some((row.line(), row.get(position)?))).collect();
            let reading =
                dates::settle(cleaner, kind, &values).with_context(|| format!("column `{name}`"))?;
            if let Some((_, order)) = &reading {
                self.notes.push(format!(
                    "{}: the dates in `{name}` were read {order}, as their values show.",
                    input.name
                ));
            }
            input.columns[field] =
                Some(Column { position, kind, date_reader: reading.map(|(reader, _)| reader) });
        }
        Ok(())
    }
}

impl Input {
    fn open(path: &Path, args: &DedupeArgs, progress: &ProgressBar) -> anyhow::Result<Self> {
        ensure!(
            args.files.iter().filter(|other| *other == path).count() == 1,
            "{} is named twice",
            path.display()
        );
        let expected =
            args.keys.iter().chain(args.fields.iter().map(|field| &field.column)).cloned().collect();
        let mut reader = input::open(path, &args.file.options(expected), progress)?;
        let in_file = || path.display().to_string();
        let mut sample = Vec::new();
        while sample.len() < SAMPLE_ROWS
            && let Some(entry) = reader.next_row().with_context(in_file)?
        {
            sample.push(match entry {
                Entry::Row(row) => Ok(row.clone()),
                Entry::Malformed(malformed) => Err(malformed),
            });
        }
        let key = match args.keys.iter().find_map(|key| present(&reader, key).transpose()) {
            Some(key) => key.with_context(in_file)?,
            None => {
                let known = reader
                    .header()
                    .iter()
                    .filter(|name| reader.unseen_columns().all(|unseen| unseen != *name));
                bail!(
                    "{}: {}",
                    in_file(),
                    onefold_model::UnknownName::new("column", &args.keys[0], known.map(String::as_str))
                );
            }
        };
        let shares_stem = args.files.iter().filter(|other| other.file_stem() == path.file_stem()).count() > 1;
        let name = path
            .file_stem()
            .filter(|_| !shares_stem)
            .unwrap_or(path.as_os_str())
            .to_string_lossy()
            .into_owned();
        Ok(Self { name, path: path.to_owned(), reader, sample, key, columns: Vec::new() })
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.sample.iter().flatten()
    }

    fn inferred(&self, cleaner: &Cleaner) -> Vec<(String, usize, Guess)> {
        let header = self.reader.header();
        let is_there =
            |position: usize| self.reader.unseen_columns().all(|unseen| unseen != header[position]);
        // A table that starts in column B has a margin, with neither a name nor values.
        let is_margin = |position: usize| {
            header[position] == format!("column {}", position + 1)
                && self.rows().all(|row| row.get(position).is_none())
        };
        let positions = || {
            (0..header.len())
                .filter(|&position| position != self.key && is_there(position) && !is_margin(position))
        };
        let sample = |position: usize| {
            (header[position].as_str(), self.rows().filter_map(|row| row.get(position)).collect())
        };
        let mut guesses = infer_types(cleaner, &positions().map(sample).collect::<Vec<_>>());
        // As text, a carried column loses none of its values to a wrong guess.
        guesses.iter_mut().filter(|guess| !guess.matched).for_each(|guess| guess.kind = FieldType::Text);
        positions()
            .zip(guesses)
            .map(|(position, guess)| (header[position].clone(), position, guess))
            .collect()
    }

    fn declared(&self, fields: &[Declared]) -> anyhow::Result<Vec<(String, usize, Guess)>> {
        let mut chosen: Vec<(String, usize, Guess)> = Vec::new();
        for Declared { column, kind } in fields {
            match self.reader.column(column) {
                Ok(position) if chosen.iter().any(|(_, taken, _)| *taken == position) => {
                    bail!("--field names `{column}` twice")
                }
                Ok(position) => chosen.push((column.clone(), position, Guess { kind: *kind, matched: true })),
                // Another file may have it.
                Err(Error::Unknown(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(chosen)
    }
}

/// The column's position, if the file has shown that it has one of this name.
fn present(reader: &Reader, name: &str) -> Result<Option<usize>, Error> {
    match reader.column(name) {
        Ok(position) => {
            Ok(reader.unseen_columns().all(|unseen| unseen != reader.header()[position]).then_some(position))
        }
        Err(Error::Unknown(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

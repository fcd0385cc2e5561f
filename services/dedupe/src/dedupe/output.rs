//! The CSV files of the result.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, ensure};
use onefold_files::Malformed;
use onefold_files::needs_guard;
use onefold_model::{FieldType, GoldenId};
use onefold_resolve::clean::part_names;
use onefold_resolve::{RecordId, warming};
use rayon::prelude::*;

use super::Resolved;

const LINKS: &str = "links.csv";
const GOLDEN: &str = "golden.csv";
const REVIEW: &str = "review.csv";
const REJECTED: &str = "rejected.csv";
const REPORT: &str = "report.html";

/// Rows are formatted in parallel, this many to a task and a few tasks at a time.
const CHUNK: usize = 4096;

pub(super) struct Folder(PathBuf);

/// What was learnt on the way.
pub(super) struct Written {
    /// How many parties have each number of records, and the first of them.
    pub cluster_sizes: BTreeMap<usize, (usize, GoldenId)>,
    pub guarded_keys: usize,
}

/// CSV text in which no cell can run as a formula.
struct Sheet(csv::Writer<Vec<u8>>);

impl Sheet {
    fn new() -> Self {
        Self(csv::Writer::from_writer(Vec::new()))
    }

    fn cell(&mut self, text: &str) -> csv::Result<()> {
        if needs_guard(text) { self.0.write_field(format!("'{text}")) } else { self.0.write_field(text) }
    }

    fn number(&mut self, number: impl itoa::Integer) -> csv::Result<()> {
        self.0.write_field(itoa::Buffer::new().format(number))
    }

    fn end_row(&mut self) -> csv::Result<()> {
        self.0.write_record(None::<&[u8]>)
    }
}

impl Folder {
    pub fn prepare<'a>(path: &Path, inputs: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))?;
        let outputs: Vec<_> = [LINKS, GOLDEN, REVIEW, REJECTED, REPORT]
            .iter()
            .filter_map(|name| path.join(name).canonicalize().ok())
            .collect();
        for input in inputs {
            let is_output = input.canonicalize().is_ok_and(|input| outputs.contains(&input));
            ensure!(!is_output, "the result would overwrite {}; choose another --out", input.display());
        }
        Ok(Self(path.to_owned()))
    }

    pub fn write_tables(
        &self,
        resolved: &Resolved,
        rejected: &[(usize, Malformed)],
    ) -> anyhow::Result<Written> {
        // Side by side, so that one is formatted while the other waits for the disk.
        let (links, golden) = rayon::join(|| self.write_links(resolved), || self.write_golden(resolved));
        let (guarded_keys, cluster_sizes) = (links?, golden?);
        self.write_review(resolved)?;
        if !rejected.is_empty() {
            self.write_table(
                REJECTED,
                ["source", "line", "problem", "row"],
                rejected,
                |sheet, (source, row)| {
                    sheet.cell(&resolved.sources[*source].name)?;
                    sheet.number(row.line)?;
                    sheet.cell(&row.problem)?;
                    sheet.cell(&String::from_utf8_lossy(&row.raw))
                },
            )?;
        } else if fs::read(self.0.join(REJECTED))
            .is_ok_and(|earlier| earlier.starts_with(b"source,line,problem,row"))
        {
            fs::remove_file(self.0.join(REJECTED))?;
        }
        Ok(Written { cluster_sizes, guarded_keys })
    }

    pub fn write_report(&self, html: &str) -> anyhow::Result<()> {
        self.replace(REPORT, |file| Ok(file.write_all(html.as_bytes())?))
    }

    fn write_links(&self, Resolved { resolver, sources, .. }: &Resolved) -> anyhow::Result<usize> {
        let (records, guarded): (Vec<RecordId>, _) = (resolver.records().collect(), AtomicUsize::new(0));
        self.write_table(LINKS, ["source", "key", "id"], &records, |sheet, &record| {
            let record = resolver.record(record);
            if needs_guard(record.key()) {
                guarded.fetch_add(1, Relaxed);
            }
            sheet.cell(&sources[record.source()].name)?;
            sheet.cell(record.key())?;
            sheet.number(record.id().unwrap_or_default())
        })?;
        Ok(guarded.into_inner())
    }

    fn write_golden(
        &self,
        Resolved { resolver, entity, .. }: &Resolved,
    ) -> anyhow::Result<BTreeMap<usize, (usize, GoldenId)>> {
        let parts = |kind| {
            if matches!(kind, FieldType::PersonName | FieldType::Address) { part_names(kind) } else { &[] }
        };
        let mut header = vec!["id".to_owned()];
        for field in &entity.fields {
            header.push(field.name.clone());
            header.extend(parts(field.kind).iter().map(|part| format!("{}_{part}", field.name)));
        }
        header.push("records".to_owned());
        let parties: Vec<_> = resolver.golden_ids().map(|id| (id, AtomicUsize::new(0))).collect();
        let warm = |few: &[(GoldenId, _)]| resolver.warm_parties(few.iter().map(|party| party.0));
        self.write_warmed(GOLDEN, header, &parties, warm, |sheet, (id, size)| {
            let golden = resolver.golden(*id);
            sheet.number(*id)?;
            for (position, field) in entity.fields.iter().enumerate() {
                let value = golden.as_ref().and_then(|golden| golden.value(position));
                sheet.cell(value.map_or("", |value| value.text()))?;
                parts(field.kind).iter().try_for_each(|part| {
                    sheet.cell(value.and_then(|value| value.part(part)).unwrap_or(""))
                })?;
            }
            size.store(golden.map_or(0, |golden| golden.members().len()), Relaxed);
            sheet.number(size.load(Relaxed))
        })?;
        let mut sizes = BTreeMap::new();
        parties.into_iter().for_each(|(id, size)| sizes.entry(size.into_inner()).or_insert((0, id)).0 += 1);
        Ok(sizes)
    }

    fn write_review(&self, Resolved { resolver, entity, sources, doubts }: &Resolved) -> anyhow::Result<()> {
        let names =
            ["source", "key", "id"].into_iter().chain(entity.fields.iter().map(|field| field.name.as_str()));
        let header = ["probability".to_owned()]
            .into_iter()
            .chain(names.flat_map(|name| [format!("{name}_a"), format!("{name}_b")]));
        self.write_table(REVIEW, header, doubts, |sheet, doubt| {
            let pair = [doubt.a, doubt.b].map(|record| resolver.record(record));
            sheet.cell(&format!("{:.3}", doubt.probability))?;
            pair.iter().try_for_each(|record| sheet.cell(&sources[record.source()].name))?;
            pair.iter().try_for_each(|record| sheet.cell(record.key()))?;
            pair.iter().try_for_each(|record| sheet.number(record.id().unwrap_or_default()))?;
            (0..entity.fields.len()).try_for_each(|field| {
                pair.iter().try_for_each(|record| sheet.cell(record.value(field).unwrap_or("")))
            })
        })
    }

    fn write_table<T: Sync>(
        &self,
        name: &str,
        header: impl IntoIterator<Item = impl Into<String>>,
        items: &[T],
        row: impl Fn(&mut Sheet, &T) -> csv::Result<()> + Sync,
    ) -> anyhow::Result<()> {
        self.write_warmed(name, header, items, |_| {}, row)
    }

    /// `warm` is given a few items before their rows are written.
    fn write_warmed<T: Sync>(
        &self,
        name: &str,
        header: impl IntoIterator<Item = impl Into<String>>,
        items: &[T],
        warm: impl Fn(&[T]) + Sync,
        row: impl Fn(&mut Sheet, &T) -> csv::Result<()> + Sync,
    ) -> anyhow::Result<()> {
        let format = |chunk: &[T]| -> anyhow::Result<Vec<u8>> {
            let mut sheet = Sheet::new();
            warming(chunk, &warm)
                .try_for_each(|item| row(&mut sheet, item).and_then(|()| sheet.end_row()))?;
            Ok(sheet.0.into_inner()?)
        };
        self.replace(name, |file| {
            let mut sheet = Sheet::new();
            distinct(header).iter().try_for_each(|name| sheet.cell(name)).and_then(|()| sheet.end_row())?;
            file.write_all(&sheet.0.into_inner()?)?;
            for wave in items.chunks(CHUNK * 8 * rayon::current_num_threads()) {
                for text in wave.par_chunks(CHUNK).map(format).collect::<Vec<_>>() {
                    file.write_all(&text?)?;
                }
            }
            Ok(())
        })
    }

    /// A file appears whole or not at all, even if the disk fills.
    fn replace(&self, name: &str, write: impl FnOnce(&mut File) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let (path, partial) = (self.0.join(name), self.0.join(format!(".{name}.part")));
        let write_whole = || {
            write(&mut File::create(&partial)?)?;
            anyhow::Ok(fs::rename(&partial, &path)?)
        };
        write_whole()
            .inspect_err(|_| drop(fs::remove_file(&partial)))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A user's column called `id` becomes `id_2`.
fn distinct(header: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for name in header.into_iter().map(Into::into) {
        let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        names.extend(
            candidates.find(|candidate| !names.iter().any(|taken| taken.eq_ignore_ascii_case(candidate))),
        );
    }
    names
}

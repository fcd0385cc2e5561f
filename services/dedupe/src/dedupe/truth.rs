//! Scores the result against known groups.

use std::hash::Hash;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use compact_str::CompactString;
use foldhash::HashMap;
use indicatif::ProgressBar;
use onefold_files::{Entry, Options, Reader};
use onefold_resolve::{RecordId, Resolver, Source};
use serde::Serialize;

use super::DedupeArgs;
use crate::input;
use crate::terminal::shown;

const GROUP_COLUMNS: [&str; 7] =
    ["entity", "entity_id", "cluster", "cluster_id", "group", "truth", "true_id"];

/// The true group of each labelled record.
pub(super) struct Truth(HashMap<RecordId, u32>);

/// Over pairs of labelled records.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Score {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    pub labelled: usize,
}

impl Truth {
    pub fn read(
        path: &Path,
        args: &DedupeArgs,
        sources: &[Source],
        resolver: &Resolver,
    ) -> anyhow::Result<Self> {
        let options = Options { format: None, sheet: None, ..args.file.options(Vec::new()) };
        let reader = input::open(path, &options, &ProgressBar::hidden())?;
        Self::from_rows(reader, &args.keys, sources, resolver).with_context(|| path.display().to_string())
    }

    fn from_rows(
        mut reader: Reader,
        keys: &[String],
        sources: &[Source],
        resolver: &Resolver,
    ) -> anyhow::Result<Self> {
        let mut key_names = ["key"].into_iter().chain(keys.iter().map(String::as_str));
        let key = key_names.find_map(|name| reader.column(name).ok()).unwrap_or(0);
        let source = reader.column("source").ok();
        let others: Vec<_> =
            (0..reader.header().len()).filter(|&column| column != key && Some(column) != source).collect();
        let named = GROUP_COLUMNS.iter().find_map(|name| reader.column(name).ok());
        let Some(group) = named.or((others.len() == 1).then(|| others[0])) else {
            bail!("needs a column of keys and a column `entity` with each key's true group");
        };
        let (mut truth, mut groups) = (HashMap::default(), HashMap::<CompactString, u32>::default());
        while let Some(entry) = reader.next_row()? {
            let row = match entry {
                Entry::Row(row) => row,
                Entry::Malformed(malformed) => bail!(malformed),
            };
            let (Some(key), Some(group), line) = (row.get(key), row.get(group), row.line()) else { continue };
            let named = source.and_then(|column| {
                sources.iter().position(|source| Some(source.name.as_str()) == row.get(column))
            });
            let mut found = named
                .map_or(0..sources.len(), |source| source..source + 1)
                .filter_map(|source| resolver.find(source, key));
            let Some(record) = found.next() else {
                bail!("line {line}: no record has the key `{}`", shown(key))
            };
            ensure!(
                found.next().is_none(),
                "line {line}: several files have the key `{}`; add a column `source` with the file's name, less its extension",
                shown(key)
            );
            let next = groups.len() as u32;
            let group = *groups.entry(group.into()).or_insert(next);
            ensure!(
                *truth.entry(record).or_insert(group) == group,
                "line {line}: the key `{}` is in two groups",
                shown(key)
            );
        }
        ensure!(!truth.is_empty(), "gives no record a group");
        Ok(Self(truth))
    }

    pub fn score(&self, resolver: &Resolver) -> Score {
        let labels = || self.0.iter().map(|(&record, &group)| (resolver.record(record).id(), group));
        let (found, actual, correct) =
            (pairs(labels().map(|(id, _)| id)), pairs(labels().map(|(_, group)| group)), pairs(labels()));
        // With no pairs to find, or none found, there is no error of that kind.
        let ratio = |part: u64, whole: u64| if whole == 0 { 1.0 } else { part as f64 / whole as f64 };
        Score {
            precision: ratio(correct, found),
            recall: ratio(correct, actual),
            f1: ratio(2 * correct, found + actual),
            labelled: self.0.len(),
        }
    }
}

fn pairs<T: Eq + Hash>(groups: impl Iterator<Item = T>) -> u64 {
    let mut sizes = HashMap::<T, u64>::default();
    groups.for_each(|group| *sizes.entry(group).or_default() += 1);
    sizes.values().map(|size| size * (size - 1) / 2).sum()
}

//! `onefold dedupe`: the engine on files, with no config or server.

mod dates;
mod load;
mod output;
mod plan;
mod summary;
mod truth;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use indicatif::ProgressBar;
use onefold_model::Entity;
use onefold_resolve::clean::Cleaner;
use onefold_resolve::{Doubt, Resolver, Source};

use crate::input::{CleaningArgs, FileArgs};
use crate::{report, terminal};
use output::Folder;
pub(crate) use plan::Declared;
use plan::Plan;
pub(crate) use summary::Summary;
use truth::Truth;

/// Finds the records in files that are one party.
#[derive(Debug, clap::Args)]
pub struct DedupeArgs {
    /// CSV, TSV, Excel, JSON Lines or XML files
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The column that names each row. Repeat it if the files call it differently
    #[arg(long = "key", value_name = "COLUMN", required = true)]
    keys: Vec<String>,
    /// A column to match on, and its type [default: inferred for every column]
    #[arg(long = "field", value_name = "COLUMN=TYPE")]
    fields: Vec<Declared>,
    /// The folder for links.csv, golden.csv, review.csv and report.html
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A file of each key's true group, for precision, recall and F1
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    /// Go on without the rows that cannot be read, and list them in rejected.csv
    #[arg(long)]
    skip_bad_rows: bool,
    #[command(flatten)]
    cleaning: CleaningArgs,
    #[command(flatten)]
    file: FileArgs,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

/// What the engine made of the files.
pub(crate) struct Resolved {
    pub entity: Entity,
    pub sources: Vec<Source>,
    pub resolver: Resolver,
    pub doubts: Vec<Doubt>,
}

impl DedupeArgs {
    pub fn run(self) -> anyhow::Result<()> {
        self.run_to(&mut std::io::stdout())
    }

    pub fn run_to(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let summary = self.dedupe(&terminal::progress())?;
        Ok(if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&summary)?)
        } else {
            write!(out, "{summary}")
        }?)
    }

    fn dedupe(&self, progress: &ProgressBar) -> anyhow::Result<Summary> {
        let started = Instant::now();
        let dictionaries = self.cleaning.dictionaries()?;
        let Plan { entity, inputs, notes } =
            Plan::new(self, &Cleaner::new(self.cleaning.region, &dictionaries), progress)?;
        let folder = Folder::prepare(&self.out, self.files.iter().chain(&self.truth))?;
        let sources: Vec<_> =
            inputs.iter().map(|input| Source { name: input.name.clone(), region: entity.region }).collect();
        let mut resolver = Resolver::new(&entity, &sources, &dictionaries);
        let loaded = load::load(inputs, &mut resolver, self.skip_bad_rows)?;
        let truth =
            self.truth.as_ref().map(|path| Truth::read(path, self, &sources, &resolver)).transpose()?;

        // The engine reports no progress of its own, so the bar moves by each stage's usual share.
        let stage = |name, percent| {
            progress.set_length(100);
            progress.set_position(percent);
            progress.set_message(name);
        };
        stage("Training", 20);
        let model = resolver.train();
        resolver.set_model(model);
        stage("Matching", 55);
        let capped_blocks = resolver.resolve().capped;
        stage("Writing", 85);
        let resolved = Resolved { doubts: resolver.doubts(), entity, sources, resolver };
        let written = folder.write_tables(&resolved, &loaded.rejected)?;
        let mut summary = Summary::new(&resolved, &self.out, written, &loaded, notes);
        (summary.inferred, summary.capped_blocks) = (self.fields.is_empty(), capped_blocks);
        summary.score = truth.map(|truth| truth.score(&resolved.resolver));
        folder.write_report(&report::html(&resolved, &summary))?;
        // The process is about to end, which frees it sooner.
        std::mem::forget(resolved);
        summary.seconds = started.elapsed().as_secs_f64();
        Ok(summary)
    }
}

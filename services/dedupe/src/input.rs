//! The options that say how to read files and values.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;
use indicatif::ProgressBar;
use onefold_files::{Encoding, Format, Options, Reader};
use onefold_model::Region;
use onefold_resolve::clean::{Cleaner, Dictionaries};

#[derive(Debug, clap::Args)]
pub(crate) struct CleaningArgs {
    /// How to read phones, ids, dates and addresses: CZ, SK, FI, DE, GB, US, AU or neutral
    #[arg(long, default_value = "neutral")]
    pub region: Region,
    /// A folder of word lists that extend the built-in ones
    #[arg(long, value_name = "DIR")]
    dictionaries: Option<PathBuf>,
}

impl CleaningArgs {
    pub fn dictionaries(&self) -> anyhow::Result<Dictionaries> {
        Ok(self
            .dictionaries
            .as_deref()
            .map(onefold_files::read_dictionaries)
            .transpose()?
            .unwrap_or_default())
    }

    pub fn cleaner(&self) -> anyhow::Result<Cleaner> {
        Ok(Cleaner::new(self.region, &self.dictionaries()?))
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct FileArgs {
    /// csv, tsv, xlsx, jsonl or xml [default: by the file's extension]
    #[arg(long)]
    format: Option<Format>,
    /// The text's encoding, such as windows-1250 [default: UTF-8]
    #[arg(long)]
    encoding: Option<Encoding>,
    /// The sheet of a workbook [default: the first that has the columns]
    #[arg(long)]
    sheet: Option<String>,
}

impl FileArgs {
    pub fn options(&self, expected: Vec<String>) -> Options {
        let (format, sheet) = (self.format.clone(), self.sheet.clone());
        Options { format, encoding: self.encoding.unwrap_or_default(), sheet, expected }
    }
}

/// Opens a file whose bytes move `progress` as they are read.
pub(crate) fn open(path: &Path, options: &Options, progress: &ProgressBar) -> anyhow::Result<Reader> {
    let open = || {
        let file = File::open(path)?;
        progress.inc_length(file.metadata()?.len());
        Reader::new(
            progress.wrap_read(file),
            &Options { format: Some(options.format_of(path)), ..options.clone() },
        )
    };
    open().with_context(|| path.display().to_string())
}

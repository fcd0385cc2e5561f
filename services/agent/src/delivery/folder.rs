//! Watches the files that a pattern names.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use glob::Pattern;
use onefold_files::matching;
use onefold_model::{Micros, Result};

/// A file as it was at one moment. The newer of two is the greater.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting {
    pub modified: Micros,
    pub path: PathBuf,
    /// Unlike `modified`, a copy cannot carry this over from the original.
    pub arrived: Micros,
    length: u64,
}

impl Sighting {
    fn of(path: PathBuf) -> Option<Self> {
        let file = path.metadata().ok().filter(|found| found.is_file())?;
        let micros =
            |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000).saturating_add(nanos / 1_000);
        let (modified, arrived) =
            (micros(file.mtime(), file.mtime_nsec()), micros(file.ctime(), file.ctime_nsec()));
        Some(Self { modified, path, arrived, length: file.len() })
    }

    pub fn is_current(&self) -> bool {
        Self::of(self.path.clone()).as_ref() == Some(self)
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

pub struct Folder {
    pattern: Pattern,
    settle: Duration,
    /// Newest first.
    pub files: Vec<Sighting>,
    unchanged_since: Instant,
    next_look: Instant,
}

impl Folder {
    pub fn new(pattern: Pattern, settle: Duration) -> Self {
        Self {
            pattern,
            settle,
            files: Vec::new(),
            unchanged_since: Instant::now(),
            next_look: Instant::now(),
        }
    }

    /// Gives whether anything has changed. Unless it is urgent, looking takes a hundredth of the time at most.
    pub fn look(&mut self, is_urgent: bool) -> Result<bool> {
        let start = Instant::now();
        if !is_urgent && start < self.next_look {
            return Ok(false);
        }
        let mut files: Vec<Sighting> =
            matching(self.pattern.as_str())?.into_iter().filter_map(Sighting::of).collect();
        files.sort_unstable_by(|a, b| b.cmp(a));
        self.next_look = start + start.elapsed() * 100;
        let has_changed = files != self.files;
        if has_changed {
            (self.files, self.unchanged_since) = (files, Instant::now());
        }
        Ok(has_changed)
    }

    /// By this process's clock, which need not agree with a file server's.
    pub fn has_settled(&self) -> bool {
        self.files.is_empty() || self.unchanged_since.elapsed() >= self.settle
    }
}

//! Sources that are not databases: deliveries, and rows that applications push.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::{Encoding, Format, Source};

pub type DeliverySource = Source<Delivery>;
pub type PushSource = Source<Push>;

/// All of a source's rows at once. The newest complete delivery is the truth.
#[derive(Debug, Clone)]
pub struct Delivery {
    pub supply: Supply,
    pub key: Vec<String>,
    /// `None` goes by the file's extension.
    pub format: Option<Format>,
    pub encoding: Encoding,
    pub sheet: Option<String>,
    pub max_deletes: MaxDeletes,
    /// The positions of the source's fields that are numbers.
    pub numbers: Vec<usize>,
}

#[derive(Debug, Clone)]
pub enum Supply {
    Files {
        /// With its folder.
        pattern: glob::Pattern,
        /// How long the files must rest unchanged before they are read.
        settle: Duration,
    },
    Command(Program),
}

/// Prints as its name alone, since the arguments may hold a password.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
    pub timeout: Duration,
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl DeliverySource {
    /// Changes whenever the same files would be read differently.
    pub fn fingerprint(&self) -> u64 {
        let Delivery { supply, key, format, encoding, sheet, .. } = &self.origin;
        let place = match supply {
            Supply::Files { pattern, .. } => pattern.as_str().into(),
            Supply::Command(program) => program.path.to_string_lossy(),
        };
        let reading = (place, key, format, encoding, sheet, &self.fields, &self.nulls);
        xxhash_rust::xxh3::xxh3_64(format!("{reading:?}").as_bytes())
    }
}

/// How many of the stored rows one delivery may drop.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MaxDeletes {
    Percent(f64),
    Rows(u64),
}

impl MaxDeletes {
    pub fn allows(self, dropped: usize, stored: usize) -> bool {
        match self {
            Self::Percent(share) => dropped as f64 * 100.0 <= share * stored as f64,
            Self::Rows(rows) => dropped as u64 <= rows,
        }
    }
}

impl FromStr for MaxDeletes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.strip_suffix('%') {
            Some(share) => {
                share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Rows),
        };
        limit.ok_or("write a share from \"0%\" to \"100%\", or a number of rows")
    }
}

impl fmt::Display for MaxDeletes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(share) => write!(f, "{share}%"),
            Self::Rows(rows) => rows.fmt(f),
        }
    }
}

/// JSON rows that applications publish.
#[derive(Debug, Clone)]
pub struct Push {
    pub key: Vec<String>,
    /// Rises with each change of a row.
    pub version_column: String,
}

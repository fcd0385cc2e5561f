//! Feeds arbitrary bytes to each of Onefold's decoders. `scripts/fuzz` runs these under libFuzzer.
//!
//! A decoder may refuse its input, and must never panic. Each function gives `Some` if the input was
//! understood, which shows that the seeds reach past the first check.

mod jobs;
mod logs;
mod tables;
mod texts;

pub use jobs::jobs;
pub use logs::{binlog, pgoutput};
pub use tables::{files, workbook};
pub use texts::{calls, cleaning, config, dictionaries, keys, messages};

pub type Target = fn(&[u8]) -> Option<()>;

pub const TARGETS: [(&str, Target); 11] = [
    ("binlog", binlog),
    ("calls", calls),
    ("cleaning", cleaning),
    ("config", config),
    ("dictionaries", dictionaries),
    ("files", files),
    ("jobs", jobs),
    ("keys", keys),
    ("messages", messages),
    ("pgoutput", pgoutput),
    ("workbook", workbook),
];

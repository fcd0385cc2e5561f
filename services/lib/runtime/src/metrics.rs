//! What this process has counted, in Prometheus's text format.
//!
//! A label's value is always a name from the config, so it holds no personal data and needs no escaping.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub static ROWS_PUBLISHED: Metric =
    Metric::new("rows_published_total", "source", "Rows and deletes that the agent has sent.");
pub static ROWS_STORED: Metric =
    Metric::new("rows_stored_total", "source", "Rows and deletes that the transformer has committed.");
pub static COMMITS: Metric = Metric::new("commits_total", "entity", "The transformer's commits.");
pub static COMMIT_SECONDS: Metric =
    Metric::new("commit_seconds_total", "entity", "Time spent resolving and committing.");
pub static IDS_WRITTEN: Metric =
    Metric::new("ids_written_total", "source", "Golden ids that the subscriber has written, or found right.");
pub static RETAINED_WAL: Metric =
    Metric::new("retained_wal_bytes", "source", "WAL that the source's replication slot holds.");

/// A number for each source, or for each entity.
pub struct Metric {
    name: &'static str,
    label: &'static str,
    help: &'static str,
    values: Mutex<BTreeMap<String, f64>>,
}

impl Metric {
    const fn new(name: &'static str, label: &'static str, help: &'static str) -> Self {
        Self { name, label, help, values: Mutex::new(BTreeMap::new()) }
    }

    fn values(&self) -> MutexGuard<'_, BTreeMap<String, f64>> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, subject: &str, amount: f64) {
        *self.values().entry(subject.to_owned()).or_default() += amount;
    }

    /// `None` if it is not known.
    pub fn set(&self, subject: &str, value: Option<f64>) {
        match value {
            Some(value) => self.values().insert(subject.to_owned(), value),
            None => self.values().remove(subject),
        };
    }
}

pub fn write_all(out: &mut String) {
    for metric in [&ROWS_PUBLISHED, &ROWS_STORED, &COMMITS, &COMMIT_SECONDS, &IDS_WRITTEN, &RETAINED_WAL] {
        let values = metric.values();
        let samples =
            values.iter().map(|(subject, &value)| (format!("{}=\"{subject}\"", metric.label), value));
        write(out, metric.name, metric.help, samples);
    }
}

/// Each sample is its labels and its value. A name that ends in `_total` is a counter's.
pub fn write(out: &mut String, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    // A `String` takes any write.
    let _ = writeln!(out, "# HELP onefold_{name} {help}\n# TYPE onefold_{name} {kind}");
    for (labels, value) in samples {
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let _ = writeln!(out, "onefold_{name}{labels} {value}");
    }
}

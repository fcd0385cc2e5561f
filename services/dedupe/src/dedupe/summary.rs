//! What `dedupe` prints.

use std::fmt;
use std::path::{Path, PathBuf};

use onefold_model::{FieldType, GoldenId, Region};
use serde::Serialize;

use super::Resolved;
use super::load::Loaded;
use super::output::Written;
use super::truth::Score;
use crate::terminal::{Count, counted, shown};

#[derive(Debug, Serialize)]
pub(crate) struct Summary {
    pub records: usize,
    pub golden_records: usize,
    pub duplicates: usize,
    pub review_pairs: usize,
    pub rejected_rows: usize,
    /// Values shared by too many records to compare them all with each other.
    pub capped_blocks: usize,
    pub region: Region,
    pub inferred: bool,
    pub fields: Vec<FieldSummary>,
    pub cluster_sizes: Vec<ClusterSize>,
    #[serde(flatten)]
    pub score: Option<Score>,
    pub notes: Vec<String>,
    pub seconds: f64,
    #[serde(skip)]
    out: PathBuf,
}

#[derive(Debug, Serialize)]
pub(crate) struct FieldSummary {
    column: String,
    #[serde(rename = "type")]
    kind: FieldType,
    matched: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct ClusterSize {
    pub records: usize,
    pub clusters: usize,
    pub example: GoldenId,
}

impl Summary {
    pub(super) fn new(
        resolved: &Resolved,
        out: &Path,
        written: Written,
        loaded: &Loaded,
        mut notes: Vec<String>,
    ) -> Self {
        let remarks = [
            (loaded.rejected.len(), "row", "could not be read: see rejected.csv."),
            (loaded.repeats, "row", "repeated an earlier one, key and all, and counted once."),
            (
                written.guarded_keys,
                "key",
                "would run as a formula in a spreadsheet: to join on one, take off its first apostrophe.",
            ),
        ];
        let remarks = remarks.into_iter().filter(|(count, ..)| *count > 0);
        notes.extend(remarks.map(|(count, noun, remark)| format!("{} {remark}", counted(count, noun))));
        let size = |(records, (clusters, example))| ClusterSize { records, clusters, example };
        let cluster_sizes: Vec<_> = written.cluster_sizes.into_iter().map(size).collect();
        let (records, golden_records) =
            (resolved.resolver.len(), cluster_sizes.iter().map(|size| size.clusters).sum());
        let fields = resolved.entity.fields.iter();
        Self {
            records,
            golden_records,
            duplicates: records - golden_records,
            review_pairs: resolved.doubts.len(),
            rejected_rows: loaded.rejected.len(),
            capped_blocks: 0,
            region: resolved.entity.region,
            inferred: false,
            fields: fields
                .map(|field| FieldSummary {
                    column: field.name.clone(),
                    kind: field.kind,
                    matched: field.matched,
                })
                .collect(),
            cluster_sizes,
            score: None,
            notes,
            seconds: 0.0,
            out: out.to_owned(),
        }
    }

    fn write_inferred(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Inferred types, in region {}. To change them, pass your own:", self.region)?;
        for field in self.fields.iter().filter(|field| field.matched) {
            let option = format!("{}={}", shown(&field.column), field.kind);
            match option.chars().all(|letter| letter.is_alphanumeric() || "_=.-".contains(letter)) {
                true => writeln!(f, "  --field {option}")?,
                false => writeln!(f, "  --field '{}'", option.replace('\'', r"'\''"))?,
            }
        }
        let carried = self.fields.iter().filter(|field| !field.matched);
        let carried: Vec<_> = carried.map(|field| shown(&field.column)).collect();
        if !carried.is_empty() {
            writeln!(f, "Carried, but not matched on: {}", carried.join(", "))?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.inferred {
            self.write_inferred(f)?;
        }
        let (records, golden) =
            (counted(self.records, "record"), counted(self.golden_records, "golden record"));
        writeln!(f, "{records} became {golden} in {:.1} s.", self.seconds)?;
        writeln!(
            f,
            "{} merged, {} to review.",
            counted(self.duplicates, "duplicate"),
            counted(self.review_pairs, "pair")
        )?;
        if let Some(Score { precision, recall, f1, labelled }) = self.score {
            writeln!(
                f,
                "Precision {precision:.4}, recall {recall:.4}, F1 {f1:.4}, over pairs of {} labelled records.",
                Count(labelled)
            )?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        writeln!(f, "Wrote links.csv, golden.csv, review.csv and report.html to {}", self.out.display())
    }
}

//! Readiness and metrics. They need no token, and so name no server and no row.

use std::sync::Arc;
use std::time::{Duration, Instant};

use onefold_model::Config;
use onefold_runtime::metrics::{self, write};
use onefold_store::Store;
use tokio::sync::Mutex;

use crate::status::{self, EntityStatus, SourceStatus, Status};

/// However many ask, the store is read no more often than this.
const STATUS_LASTS: Duration = Duration::from_secs(1);
const STORE_PATIENCE: Duration = Duration::from_secs(3);

pub struct Monitor {
    config: Arc<Config>,
    store: Store,
    roles: Vec<String>,
    /// When the store was last asked, and what it said.
    last: Mutex<Option<(Instant, Option<Arc<Status>>)>>,
}

impl Monitor {
    /// The process is ready while the store answers and each of `roles`, as `Role` prints them, has a holder
    /// that waits for nothing. So a standby is ready.
    pub fn new(config: Arc<Config>, store: Store, roles: Vec<String>) -> Self {
        Self { config, store, roles, last: Mutex::default() }
    }

    /// Why the process is not ready.
    pub async fn obstacle(&self) -> Option<String> {
        let Some(status) = self.status().await else { return Some("the store does not answer\n".to_owned()) };
        let role = self.roles.iter().find(|role| !status.working.contains(role))?;
        Some(format!("{role} is waiting. See `onefold status`\n"))
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self) -> String {
        let (status, mut out) = (self.status().await, String::new());
        write(
            &mut out,
            "store_up",
            "Whether the store answers.",
            [(String::new(), f64::from(status.is_some()))],
        );
        if let Some(status) = status {
            write_lag(&mut out, &status);
            write_counts(&mut out, &status);
        }
        metrics::write_all(&mut out);
        out
    }

    async fn status(&self) -> Option<Arc<Status>> {
        let mut last = self.last.lock().await;
        if let Some((_, status)) = last.as_ref().filter(|(time, _)| time.elapsed() < STATUS_LASTS) {
            return status.clone();
        }
        let answer = tokio::time::timeout(STORE_PATIENCE, status::gather(&self.config, &self.store)).await;
        let status = answer.ok().and_then(Result::ok).map(Arc::new);
        *last = Some((Instant::now(), status.clone()));
        status
    }
}

fn write_lag(out: &mut String, status: &Status) {
    let mut samples = Vec::new();
    for SourceStatus { source, ingest_lag_seconds, write_back_lag_seconds, .. } in &status.sources {
        let labels = |stage| format!("stage=\"{stage}\",source=\"{source}\"");
        samples.extend(ingest_lag_seconds.map(|seconds| (labels("ingest"), seconds)));
        samples.push((labels("write_back"), *write_back_lag_seconds));
    }
    for EntityStatus { entity, events_lag_seconds, .. } in &status.entities {
        samples.push((format!("stage=\"events\",entity=\"{entity}\""), *events_lag_seconds));
    }
    write(out, "lag_seconds", "The age of the oldest work that a stage has not finished.", samples);
}

fn write_counts(out: &mut String, status: &Status) {
    let each = |count: fn(&SourceStatus) -> i64| {
        status
            .sources
            .iter()
            .map(move |status| (format!("source=\"{}\"", status.source), count(status) as f64))
    };
    let is_up = each(|status| i64::from(status.waiting_for.is_empty()));
    write(out, "source_up", "Whether all of the source's services run, and wait for nothing.", is_up);
    write(out, "rows", "Source rows in the store.", each(|status| status.rows));
    write(
        out,
        "unwritten_ids",
        "Golden ids that are still to be written back.",
        each(|status| status.unwritten),
    );
    let unknown = ("source=\"\"".to_owned(), status.parked_without_source as f64);
    write(
        out,
        "parked_items",
        "Items that wait for an operator.",
        each(|status| status.parked).chain([unknown]),
    );
    let goldens = |status: &EntityStatus| {
        Some((format!("entity=\"{}\"", status.entity), status.golden_records? as f64))
    };
    write(out, "golden_records", "Live golden records.", status.entities.iter().filter_map(goldens));
}

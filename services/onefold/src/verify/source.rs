//! One source against the store, told apart from the changes that are on their way.
//!
//! A row differs only if it looks the same, in the source and in the store, before and after the running
//! services have caught up.

use std::time::Duration;

use anyhow::Result;
use onefold_agent::{Mismatch, Survey, survey};
use onefold_model::{Capture, Origin, Source};
use onefold_operate::wait;
use onefold_store::{RequestKind, Role, Session, Store};
use serde::Serialize;

use super::difference::Difference;

#[derive(Serialize)]
pub struct Summary {
    pub source: String,
    pub is_compared: bool,
    pub rows: usize,
    /// Rows that differed only for as long as a change was on its way.
    pub in_flight: usize,
    /// Rows that are malformed or past a limit, or whose database refuses their id.
    pub parked: usize,
    /// Rows of erased parties, which the store rightly lacks.
    pub erased: usize,
    pub note: Option<String>,
}

struct Comparison<'a> {
    source: &'a Source,
    session: Session,
    has_subscriber: bool,
    timeout: Duration,
    summary: Summary,
    open: Survey,
}

pub async fn compare(
    source: &Source,
    store: &Store,
    timeout: Duration,
) -> Result<(Summary, Vec<Difference>)> {
    let (name, mut session) = (&source.name, store.connect().await?);
    let mut open = survey(source, &mut session, None).await?;
    let summary = Summary {
        source: name.clone(),
        is_compared: open.obstacle.is_none(),
        rows: open.rows,
        in_flight: 0,
        parked: open.unusable,
        erased: open.erased,
        note: open.obstacle.take(),
    };
    let mut stopped = None;
    for role in [Role::Transformer(&source.entity), Role::Agent(name)] {
        stopped = store.report(&mut session, role).await?.map_or(Some(role), |_| stopped);
    }
    let has_subscriber = store.report(&mut session, Role::Subscriber(name)).await?.is_some();
    let mut comparison = Comparison { source, session, has_subscriber, timeout, summary, open };
    let mut mismatches = match stopped.filter(|_| !comparison.open.sightings.is_empty()) {
        None => comparison.lasting().await?,
        Some(role) => {
            let role = role.to_string().replace('.', " ");
            comparison.summary.note = Some(format!("{role} is not running, so later changes differ too"));
            comparison.take(|_| true)
        }
    };
    let refused = comparison.session.refused_writes(name).await?;
    let is_parked = |(key, mismatch): &mut (String, Mismatch)| matches!(mismatch, Mismatch::Backref { wanted, .. } if refused.includes(key, *wanted));
    comparison.summary.parked += mismatches.extract_if(.., is_parked).count();
    let differences = mismatches.into_iter().map(|(key, found)| Difference::in_source(source, key, found));
    Ok((comparison.summary, differences.collect()))
}

impl Comparison<'_> {
    /// A sweep would mend what the detector has missed, and so hide it. It is asked for only where it is
    /// the usual way for such a change to arrive.
    async fn lasting(&mut self) -> Result<Vec<(String, Mismatch)>> {
        // Twice, so that a row that keeps switching between two states is not taken for a still one.
        let is_current = self.sift(RequestKind::Flush).await? && self.sift(RequestKind::Flush).await?;
        let source = self.source;
        let mut lasting = self.take(|mismatch| !is_current || is_for_the_detector(source, mismatch));
        self.sift(RequestKind::CatchUp).await?;
        lasting.extend(self.take(|_| true));
        Ok(lasting)
    }

    /// Keeps the rows that nothing touches while the services catch up. Gives false if they do not.
    async fn sift(&mut self, kind: RequestKind) -> Result<bool> {
        if self.open.sightings.is_empty() {
            return Ok(true);
        }
        let (source, session) = (self.source, &mut self.session);
        if !wait::for_source(session, source, kind, self.has_subscriber, self.timeout).await? {
            let timeout = humantime::format_duration(self.timeout);
            self.summary.note =
                Some(format!("its services did not catch up in {timeout}. See `onefold status`"));
            return Ok(false);
        }
        let (later, before) = (survey(source, session, Some(&self.open)).await?, self.open.sightings.len());
        self.open.sightings.retain(|key, sighting| later.sightings.get(key) == Some(sighting));
        self.summary.in_flight += before - self.open.sightings.len();
        Ok(true)
    }

    fn take(&mut self, is_wanted: impl Fn(Mismatch) -> bool) -> Vec<(String, Mismatch)> {
        let taken = self.open.sightings.extract_if(.., |_, sighting| is_wanted(sighting.mismatch));
        taken.map(|(key, sighting)| (key, sighting.mismatch)).collect()
    }
}

/// An audit column shows no delete, of the row or of a joined one. Other agents know what they cannot see.
fn is_for_the_detector(source: &Source, mismatch: Mismatch) -> bool {
    let Origin::Table(table) = &source.origin else { return false };
    table.capture == Capture::Audit
        && match mismatch {
            Mismatch::Backref { .. } => true,
            Mismatch::Missing | Mismatch::Changed => table.joins.is_empty(),
            Mismatch::Gone | Mismatch::StrayEntry => false,
        }
}

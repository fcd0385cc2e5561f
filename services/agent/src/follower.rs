//! Follows a source for one epoch: takes keys from the detector and the sweeps, reads their rows, and
//! publishes them. There is one reader, so a later batch always holds a later state of a row.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use foldhash::HashSet;
use onefold_bus::{Bus, Route};
use onefold_legacy::{Detected, Detector, Reader, Scan, detector};
use onefold_model::{Micros, Result, TableSource};
use onefold_proto::ChangeBatch;
use onefold_runtime::{Retry, crash_point, now, paced};
use onefold_store::{Lease, RequestKind, Session};
use tokio::time::{Instant, sleep_until};

use crate::bookmark::Bookmark;
use crate::feed::Feed;
use crate::schedule::{Pace, Schedule};
use crate::sweep::{Finding, Sweep};

/// How often the store is asked for requests, and for what it has committed.
pub const CHECK_EVERY: Duration = Duration::from_millis(200);

const BACKREFS_AT_ONCE: usize = 5_000;

const IDLE_AFTER: Duration = Duration::from_secs(3);
const IDLE_CHECK_EVERY: Duration = Duration::from_millis(500);

/// With every batch committed, only the end of the epoch could be news.
const IDLE_PROGRESS_EVERY: Duration = Duration::from_secs(2);

pub struct Follower<'a> {
    source: &'a TableSource,
    lease: &'a Lease,
    store: Session,
    reader: Reader,
    detector: Box<dyn Detector>,
    feed: Feed,
    bookmark: Bookmark,
    schedule: Schedule,
    sweep: Option<Sweep>,
    is_store_empty: bool,
    /// The last request whose keys have been read again.
    last_reread: i64,
    detector_behind_since: Option<Micros>,
    progress_due: Instant,
}

impl<'a> Follower<'a> {
    pub async fn start(source: &'a TableSource, bus: &dyn Bus, lease: &'a Lease) -> Result<Self> {
        let reader = Reader::open(source).await?;
        let route = Route::changes(&source.entity, &source.name);
        let publisher = bus.publisher(std::slice::from_ref(&route)).await?;
        let mut store = lease.connect().await?;
        let start = store.begin_epoch(source, lease).await?;
        crash_point("after_new_epoch").await;
        let bookmark = Bookmark::resume(&start.position, source);
        let detector = detector(source, &bookmark.detector).await?;
        let mut schedule = Schedule::new(source.sweep_every, detector.sees_everything());
        if bookmark.owes_sweep {
            schedule.owe_sweep();
        }
        Ok(Self {
            source,
            lease,
            store,
            reader,
            detector,
            feed: Feed::new(source, route, publisher, &start),
            bookmark,
            schedule,
            sweep: None,
            is_store_empty: start.records == 0,
            last_reread: 0,
            detector_behind_since: None,
            progress_due: Instant::now(),
        })
    }

    pub async fn run(mut self, retry: &Retry) -> Result<Infallible> {
        // The detector notes its position first, and whatever changes during the load lies after it.
        self.check_store().await?;
        let first = self.detector.take().await?;
        if let Some(reason) = first.sweep.filter(|_| !self.bookmark.detector.is_empty()) {
            tracing::warn!(reason, "there is a gap after the saved position; a sweep will make up for it");
        }
        if self.is_store_empty && self.schedule.owes_sweep() {
            self.load(first, retry).await?;
        } else {
            // With no position, a detector may name rows that changed before anything was known of them.
            self.publish(first, self.bookmark.is_loading && self.bookmark.detector.is_empty()).await?;
        }
        retry.succeeded();
        tracing::info!(capture = %self.source.origin.capture, "following");
        let mut next_check = Instant::now() + paced(CHECK_EVERY);
        loop {
            self.settle().await?;
            tokio::select! {
                ready = self.detector.ready() => ready?,
                finding = next_finding(&mut self.sweep) => self.take_finding(finding?).await?,
                () = sleep_until(next_check) => {
                    self.check_store().await?;
                    let is_idle = self.feed.silence() > IDLE_AFTER && !self.schedule.has_requests();
                    next_check = Instant::now() + paced(if is_idle { IDLE_CHECK_EVERY } else { CHECK_EVERY });
                }
            }
            let detected = self.detector.take().await?;
            self.publish(detected, false).await?;
        }
    }

    /// A sweep against an empty store, in which every row differs and so is published as it is read.
    async fn load(&mut self, first: Detected, retry: &Retry) -> Result<()> {
        tracing::info!("the first load begins");
        self.lease.set_behind_since(Some(now()));
        let (start, mut scan, mut count) = (Instant::now(), Scan::default(), 0);
        self.bookmark.detector.clone_from(&first.position);
        self.schedule.start(Pace::Full);
        while let Some(page) = self.reader.scan(&mut scan).await? {
            for rows in page {
                count += rows.grid.len();
                self.feed.add_rows(rows, true).await?;
            }
            self.feed.reach(&self.bookmark).await?;
            retry.succeeded();
        }
        tracing::info!(rows = count, took = ?start.elapsed(), "every row has been read");
        self.end_sweep(start.elapsed());
        self.publish(Detected { sweep: None, ..first }, false).await
    }

    async fn publish(&mut self, detected: Detected, first_load: bool) -> Result<()> {
        let mut keys = detected.keys;
        let mut joined = BTreeMap::<usize, Vec<String>>::new();
        detected.joined.into_iter().for_each(|(join, value)| joined.entry(join).or_default().push(value));
        for (join, values) in joined {
            // Even with no owner, the store must hear of it before the source can let it go.
            self.feed.open_batch();
            keys.extend(self.reader.owners(join, &distinct(values)).await?);
        }
        // Before the rows, which are read later and so know better.
        for backrefs in detected.backrefs.chunks(BACKREFS_AT_ONCE) {
            let (backref_keys, backref_ids) = backrefs.iter().cloned().unzip();
            self.feed.add(ChangeBatch { backref_keys, backref_ids, ..ChangeBatch::default() }).await?;
        }
        self.publish_keys(distinct(keys), first_load).await?;
        if let Some(reason) = detected.sweep {
            if !self.schedule.owes_sweep() {
                tracing::info!(reason, "a sweep is due");
            }
            self.schedule.owe_sweep();
        }
        if detected.reached_goal {
            self.schedule.detector_caught_up();
        }
        self.bookmark.detector = detected.position;
        self.detector_behind_since = detected.behind_since;
        Ok(())
    }

    /// A key is deleted only if it was asked for and did not come back, byte for byte.
    async fn publish_keys(&mut self, keys: Vec<String>, first_load: bool) -> Result<()> {
        let mut rest = &keys[..];
        let since = now();
        while !rest.is_empty() {
            // A slow store or broker can hold this loop up for long, and that must show as lag.
            self.report_lag(Some(since));
            let (asked, batches) = self.reader.read(&mut rest).await?;
            let found: HashSet<&str> = batches.iter().flat_map(|rows| rows.keys()).collect();
            let deleted: Vec<String> =
                asked.iter().filter(|key| !found.contains(key.as_str())).cloned().collect();
            drop(found);
            if batches.is_empty() {
                self.feed.add(ChangeBatch::default()).await?;
            }
            for rows in batches {
                self.feed.add_rows(rows, first_load).await?;
            }
            self.feed.open_batch().deleted = deleted;
        }
        Ok(())
    }

    async fn take_finding(&mut self, finding: Finding) -> Result<()> {
        match finding {
            Finding::Reader(reader) => self.reader = *reader,
            Finding::Keys(keys) => self.publish_keys(keys, self.bookmark.is_loading).await?,
            Finding::Rejected(rows) => self.feed.add_rows(rows, false).await?,
            Finding::ErasedAndGone(erased_and_gone) => {
                self.feed.add(ChangeBatch { erased_and_gone, ..ChangeBatch::default() }).await?;
                // A key that was reused since the scan passed it has been ignored.
                self.schedule.owe_sweep();
            }
            Finding::Ended(cost) => self.end_sweep(cost),
        }
        Ok(())
    }

    fn end_sweep(&mut self, cost: Duration) {
        self.sweep = None;
        self.schedule.end(cost);
        if std::mem::take(&mut self.bookmark.is_loading) || self.bookmark.owes_sweep {
            self.feed.open_batch().loaded = true;
        }
    }

    /// Answers the requests that are met, sends what is held, and starts a sweep if one is due.
    async fn settle(&mut self) -> Result<()> {
        let answers = self.schedule.take_answers();
        if !answers.is_empty() {
            self.feed.open_batch().answers.extend(answers);
        }
        let due = self.schedule.due();
        if due.is_some() && self.feed.sequence() == 0 {
            // Its commit shows that the transformer has made the tables that the sweep reads.
            self.feed.open_batch();
        }
        self.bookmark.owes_sweep = self.schedule.owes_sweep();
        self.feed.reach(&self.bookmark).await?;
        self.report_lag(None);
        if let Some(pace) = due {
            self.schedule.start(pace);
            self.sweep =
                Some(Sweep::start(self.source.clone(), self.lease.clone(), self.feed.sequence(), pace));
        }
        Ok(())
    }

    async fn check_store(&mut self) -> Result<()> {
        let mut requests = self.store.requests().await?;
        requests.retain(|request| request.source == self.source.name);
        for request in &requests {
            if request.kind == RequestKind::Reread && request.id > self.last_reread {
                self.last_reread = request.id;
                let keys = self.store.keys_to_reread(request.id).await?;
                self.publish_keys(distinct(keys), self.bookmark.is_loading).await?;
            }
        }
        if self.schedule.note(&requests) {
            self.detector.set_goal().await?;
        }
        if self.feed.waiting_since().is_none() && Instant::now() < self.progress_due {
            return Ok(());
        }
        self.progress_due = Instant::now() + paced(IDLE_PROGRESS_EVERY);
        let progress = self.store.progress_of(self.source).await?;
        self.feed.committed(&progress).await?;
        self.detector.stored(&Bookmark::resume(&progress.position, self.source).detector).await?;
        self.report_lag(None);
        Ok(())
    }

    fn report_lag(&self, reading_since: Option<Micros>) {
        let unsent_since = reading_since.into_iter().chain(self.detector_behind_since).min();
        self.lease.set_behind_until(unsent_since.is_none().then(|| self.feed.sequence()));
        self.lease.set_behind_since(self.feed.waiting_since().into_iter().chain(unsent_since).min());
    }
}

async fn next_finding(sweep: &mut Option<Sweep>) -> Result<Finding> {
    match sweep {
        Some(sweep) => sweep.next().await,
        None => std::future::pending().await,
    }
}

/// In order, so that the database reads neighbouring rows together.
pub fn distinct(mut keys: Vec<String>) -> Vec<String> {
    keys.sort_unstable_by(|a, b| onefold_model::key::order(a, b));
    keys.dedup();
    keys
}

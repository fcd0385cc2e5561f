//! Follows a source that arrives whole, as a file or as a program's output.
//!
//! A delivery is read to its end and compared with the store before anything is published, so one
//! that is refused changes nothing. The comparison waits until the agent's earlier batches are
//! committed, and is made again at every start: a crash half way leaves nothing to repair.

mod command;
mod contents;
mod difference;
mod folder;
mod rehearsal;
mod spool;
mod survey;

use std::convert::Infallible;
use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use onefold_bus::{Bus, Route};
use onefold_legacy::{Rejected, Rows};
use onefold_model::{DeliverySource, Fault, Micros, Program, Result, Supply};
use onefold_runtime::{Retry, now};
use onefold_store::{Lease, Session};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use self::difference::Difference;
use self::folder::{Folder, Sighting};
pub use self::rehearsal::rehearse;
pub(crate) use self::survey::suspects;
use crate::bookmark::Bookmark;
use crate::feed::Feed;
use crate::follower::CHECK_EVERY;
use crate::ledger::{ANY, Entry, Ledger, no_room};
use crate::schedule::Schedule;

/// More bad rows than this mean a wrong format, encoding or key.
const MOST_BAD_ROWS: usize = 1_000;

/// How many harmless bad rows are remembered.
const MOST_HARMLESS: usize = 100;

const RERUN_A_FAILED_COMMAND_AFTER: Duration = Duration::from_secs(60);

/// Why a whole delivery is parked.
struct Refusal {
    reason: String,
    remedy: String,
    raw: Vec<u8>,
    /// Until a delivery has proved the config right, this is taken for a mistake in it.
    blames_the_config: bool,
}

impl Refusal {
    fn new(reason: impl Display, remedy: &str) -> Self {
        Self {
            reason: reason.to_string(),
            remedy: remedy.to_owned(),
            raw: Vec::new(),
            blames_the_config: false,
        }
    }

    fn in_the_config(self) -> Self {
        Self { blames_the_config: true, ..self }
    }

    fn for_bad_rows(first: &Rejected) -> Self {
        let reason = format!("it has more than {MOST_BAD_ROWS} bad rows, such as {}", first.reason);
        Self::new(reason, "Check `format`, `encoding` and `key`, or deliver it again").in_the_config()
    }
}

/// The last delivery that was applied under this config. It is the bookmark's position.
#[derive(Default, Serialize, Deserialize)]
struct Applied {
    file: String,
    modified: Micros,
    at: Micros,
    ends_its_line: bool,
    /// Unreadable rows that came with no stored row missing, such as a closing line, and so hide none.
    harmless: Vec<u64>,
}

impl Applied {
    /// Taking the applied file away must not bring back an older one.
    fn supersedes(&self, file: &Sighting) -> bool {
        let name = file.path.to_string_lossy();
        name != self.file
            && (file.modified, &*name) < (self.modified, &self.file[..])
            && file.arrived < self.at
    }
}

struct Receiver<'a> {
    source: &'a Arc<DeliverySource>,
    lease: Lease,
    store: Session,
    feed: Feed,
    bookmark: Bookmark,
    applied: Option<Applied>,
    schedule: Schedule,
    folder: Option<Folder>,
    /// The store's count of this source's rows, if it has committed every batch.
    stored: Option<usize>,
    is_starting: bool,
    /// Since when the store has lagged behind the newest delivery.
    behind_since: Option<Micros>,
    rerun_at: Option<Instant>,
}

pub async fn follow(
    source: &Arc<DeliverySource>,
    bus: &dyn Bus,
    lease: Lease,
    retry: Retry,
) -> Result<Infallible> {
    let mut receiver = Receiver::start(source, bus, lease).await?;
    loop {
        receiver.check().await?;
        if !receiver.is_starting {
            retry.succeeded();
        }
        receiver.settle().await?;
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

impl<'a> Receiver<'a> {
    async fn start(source: &'a Arc<DeliverySource>, bus: &dyn Bus, lease: Lease) -> Result<Self> {
        let mut folder = match &source.origin.supply {
            Supply::Files { pattern, settle } => Some(Folder::new(pattern.clone(), *settle)),
            Supply::Command(_) => None,
        };
        folder.as_mut().map(|folder| block_in_place(|| folder.look(true))).transpose()?;
        let route = Route::changes(&source.entity, &source.name);
        let publisher = bus.publisher(std::slice::from_ref(&route)).await?;
        let mut store = lease.connect().await?;
        let start = store.begin_epoch(source, &lease).await?;
        let bookmark = Bookmark::of_delivery(&start.position, source);
        let mut feed = Feed::new(source, route, publisher, &start);
        if start.records > 0 {
            // Its commit shows that the transformer has brought the store up to this config.
            feed.open_batch();
            feed.reach(&bookmark).await?;
        }
        let mut schedule = Schedule::new(source.sweep_every, folder.is_some());
        schedule.owe_sweep();
        let applied = serde_json::from_str(&bookmark.detector).ok();
        Ok(Self {
            source,
            lease,
            store,
            feed,
            bookmark,
            applied,
            schedule,
            folder,
            stored: None,
            is_starting: true,
            behind_since: None,
            rerun_at: None,
        })
    }

    /// Looks at the store, and then at the folder, so that a request covers the files that came before it.
    async fn check(&mut self) -> Result<()> {
        let mut requests = self.store.requests().await?;
        requests.retain(|request| request.source == self.source.name);
        let is_asked = self.schedule.note(&requests);
        let progress = self.store.progress_of(self.source).await?;
        self.feed.committed(&progress).await?;
        self.stored = (progress.sequence >= self.feed.sequence()).then_some(progress.records as usize);
        if let Some(folder) = &mut self.folder
            && block_in_place(|| folder.look(is_asked || self.schedule.due().is_some()))?
        {
            self.schedule.owe_sweep();
            self.behind_since.get_or_insert_with(now);
        }
        if self.rerun_at.take_if(|time| *time <= Instant::now()).is_some() {
            self.schedule.owe_sweep();
        }
        self.schedule.detector_caught_up();
        self.lease.set_behind_since(self.feed.waiting_since().into_iter().chain(self.behind_since).min());
        Ok(())
    }

    /// Takes a delivery if one is due, and answers the requests that are met.
    async fn settle(&mut self) -> Result<()> {
        let has_settled = self.folder.as_ref().is_none_or(Folder::has_settled);
        if let (Some(pace), Some(stored), true) = (self.schedule.due(), self.stored, has_settled) {
            let start = Instant::now();
            self.schedule.start(pace);
            let is_current = match &self.source.origin.supply {
                Supply::Files { .. } => self.take_newest_file(stored).await?,
                Supply::Command(program) => self.take_output(program, stored).await?,
            };
            self.behind_since = if is_current { None } else { self.behind_since.or(Some(now())) };
            self.schedule.end(start.elapsed());
            if std::mem::take(&mut self.is_starting) {
                self.feed.open_batch().loaded = true;
            }
        }
        self.schedule.take_answers().into_iter().for_each(|id| self.feed.open_batch().answers.push(id));
        self.feed.reach(&self.bookmark).await
    }

    /// Gives false if the newest was parked.
    async fn take_newest_file(&mut self, stored: usize) -> Result<bool> {
        let files = self.folder.iter().flat_map(|folder| &folder.files);
        let is_superseded =
            |file: &&Sighting| self.applied.as_ref().is_some_and(|last| last.supersedes(file));
        let files: Vec<Sighting> = files.filter(|file| !is_superseded(file)).cloned().collect();
        if files.is_empty() && self.applied.is_none() && self.is_starting {
            tracing::warn!("no file matches `file` yet");
        }
        for (place, file) in files.iter().enumerate() {
            let difference = match File::open(&file.path) {
                Ok(opened) => self.compare(opened, &file.path, stored).await?,
                Err(cause) => Err(Refusal::new(cause, "Let Onefold's user read it").in_the_config()),
            };
            if !file.is_current() {
                return Err(Fault::outage(format!("{} changed while it was read", file.name())));
            }
            let path = file.path.to_string_lossy().into_owned();
            let applied = Applied { file: path, modified: file.modified, ..Applied::default() };
            if self.apply(&file.name(), difference, applied).await? {
                return Ok(place == 0);
            }
        }
        Ok(files.is_empty())
    }

    async fn take_output(&mut self, program: &Program, stored: usize) -> Result<bool> {
        let difference = match command::output(program).await? {
            Ok(output) => self.compare(output, Path::new(""), stored).await?,
            Err(refusal) => Err(refusal),
        };
        let name = format!("the output of {}", program.path.display());
        let is_applied = self.apply(&name, difference, Applied::default()).await?;
        self.rerun_at = (!is_applied).then(|| Instant::now() + RERUN_A_FAILED_COMMAND_AFTER);
        Ok(is_applied)
    }

    async fn compare(
        &mut self,
        file: File,
        path: &Path,
        stored: usize,
    ) -> Result<Result<Difference, Refusal>> {
        compare(self.source, &mut self.store, file, path, stored, self.applied.as_ref()).await
    }

    /// Publishes the difference, or parks the delivery and gives false.
    async fn apply(
        &mut self,
        name: &str,
        difference: Result<Difference, Refusal>,
        mut applied: Applied,
    ) -> Result<bool> {
        let mut difference = match difference {
            Ok(difference) => difference,
            Err(refusal) => return self.refuse(name, refusal).await.map(|()| false),
        };
        let last = self.applied.take();
        applied.at = now();
        applied.ends_its_line = difference.contents.ends_its_line == Some(true);
        applied.harmless = match difference.withhold_deletes(last.as_ref()) {
            true => last.as_ref().map(|last| last.harmless.clone()).unwrap_or_default(),
            false => difference.contents.nameless.iter().rev().take(MOST_HARMLESS).copied().collect(),
        };
        let rejected = std::mem::take(&mut difference.contents.rejected);
        let (rows, deleted, parked) =
            (difference.contents.rows.rows, difference.dropped.rows, rejected.len());
        let changed = difference.publish(self.source, &mut self.feed, last.is_none()).await?;
        if changed + deleted > 0 || self.is_starting {
            tracing::info!(rows, changed, deleted, parked, "took {name}");
        }
        self.park(
            rejected.into_iter().map(|row| Rejected { reason: format!("{name}: {}", row.reason), ..row }),
        )
        .await?;
        // A file's position must be saved even if no row has changed.
        if self.folder.is_some() || last.is_none() {
            self.feed.open_batch();
        }
        self.bookmark.detector = serde_json::json!(applied).to_string();
        self.applied = Some(applied);
        Ok(true)
    }

    async fn refuse(&mut self, name: &str, refusal: Refusal) -> Result<()> {
        let Refusal { reason, remedy, raw, blames_the_config } = refusal;
        if blames_the_config && self.is_starting && self.applied.is_none() {
            return Err(Fault::setup(reason).advise(remedy).at(name));
        }
        // The reason is not logged, since it may quote a row that was taken for the header.
        tracing::warn!("{name} is parked, and changes nothing");
        self.park([Rejected { key: name.to_owned(), reason: format!("{name}: {reason}"), remedy, raw }]).await
    }

    async fn park(&mut self, items: impl IntoIterator<Item = Rejected>) -> Result<()> {
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            self.feed
                .add_rows(Rows { rejected: items.by_ref().take(50).collect(), ..Rows::default() }, false)
                .await?;
        }
        Ok(())
    }
}

/// `stored` is the number of the source's stored records.
async fn compare(
    source: &Arc<DeliverySource>,
    store: &mut Session,
    file: File,
    path: &Path,
    stored: usize,
    last: Option<&Applied>,
) -> Result<Result<Difference, Refusal>> {
    let (owned, path) = (source.clone(), PathBuf::from(path));
    let contents = match blocking(move || contents::read(&owned, file, &path)).await? {
        Ok(contents) => contents,
        Err(refusal) => return Ok(Err(refusal)),
    };
    // Both sides of a partition are in memory at once.
    let size = stored + contents.rows.rows;
    let mut ledger = Ledger::new(size);
    let erased = store.suppressed(&source.entity, Some(&source.name)).await?;
    if stored > 0 {
        let note = |key: &str, hash, _| ledger.add(key, Entry { hash, id: ANY }).map_err(no_room);
        store.each_hash(&source.entity, &source.name, note).await?;
    }
    let name = source.name.clone();
    let difference =
        blocking(move || Difference::find(&name, contents, ledger, erased, size).map_err(no_room)).await?;
    Ok(difference.refusal(source, stored, last).map_or(Ok(difference), Err))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::outage)?
}

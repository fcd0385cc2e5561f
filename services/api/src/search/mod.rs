//! Search. The index is built when it is first needed, and follows the change feed before each use.
//! It only names ids, whose records are then read from the store.

mod index;

use std::sync::Arc;
use std::time::Duration;

use index::Words;
use itertools::Itertools;
use onefold_model::{FieldType, GoldenId, Result};
use onefold_resolve::clean::fold;
use tokio::sync::MutexGuard;
use tokio::task::block_in_place;

use crate::desk::Desk;
use crate::problem::{Answer, Problem};

pub const QUERY_CHARS: usize = 200;
/// Only the best results can be paged through.
const RESULTS: usize = 10_000;
const CATCH_UP_EVERY: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 5_000;
/// Dead entries or unread changes beyond this many, and beyond the live records, call for a new index.
const SLACK: usize = 50_000;

/// Every step leaves it usable, since a request may be cancelled between any two.
#[derive(Default)]
pub struct Index {
    words: Words,
    /// How far it has followed the feed. `None` before it is started.
    position: Option<i64>,
    /// Until it is built: the last id that it has read.
    read_to: Option<GoldenId>,
}

pub struct Hits {
    /// Best first.
    pub ids: Vec<GoldenId>,
    pub total: usize,
}

impl Desk {
    /// From now on, keeps it up to date, so that no search need wait for it.
    pub fn prepare_index(&self) {
        self.index_wanted.notify_one();
    }

    pub async fn keep_index(self: Arc<Self>) {
        self.index_wanted.notified().await;
        loop {
            // A fault shows in the next search.
            let _ = self.catch_up_when_quiet().await;
            tokio::time::sleep(CATCH_UP_EVERY).await;
        }
    }

    /// Ids that are on their way to the legacy rows go first.
    async fn catch_up_when_quiet(&self) -> Result<()> {
        let backlogs = stored!(self.app, backlogs(&self.entity.name));
        if backlogs.iter().all(|backlog| backlog.items < AT_ONCE as i64) {
            drop(self.current_index().await?);
        }
        Ok(())
    }

    async fn current_index(&self) -> Result<MutexGuard<'_, Index>> {
        self.prepare_index();
        let (mut index, Self { app, entity, .. }) = (self.index.lock().await, self);
        let end = stored!(app, feed_end(&entity.name));
        let most = SLACK.max(index.words.live());
        // An end before the position means that the store was restored.
        let is_near = index.position.is_some_and(|position| (0..=most as i64).contains(&(end - position)));
        if !is_near || index.words.dead() > most {
            *index = Index { words: Words::default(), position: Some(end), read_to: Some(0) };
        }
        while let Some(after) = index.read_to {
            let ids = stored!(app, golden_ids_after(entity, after, AT_ONCE));
            self.reread(&mut index.words, &ids).await?;
            index.read_to = ids.last().copied();
        }
        while let Some(position) = index.position.filter(|&position| position < end) {
            let entries = stored!(app, feed(&entity.name, position, AT_ONCE));
            self.reread(&mut index.words, &entries.iter().map(|entry| entry.change.id()).collect_vec())
                .await?;
            index.position = Some(entries.last().map_or(end, |entry| entry.position));
        }
        Ok(index)
    }

    async fn reread(&self, words: &mut Words, ids: &[GoldenId]) -> Result<()> {
        ids.iter().for_each(|&id| words.remove(id));
        let fields = &self.entity.fields;
        stored!(
            self.app,
            each_to_search(&self.entity, ids, |id, values, places| words.put(fields, id, values, places))
        );
        Ok(())
    }

    /// The query as it was typed, and with its digits read as each kind of code that the entity has.
    fn phrasings(&self, query: &str) -> Vec<String> {
        use FieldType::*;
        let (coded, words): (Vec<_>, Vec<_>) =
            query.split_whitespace().partition(|piece| piece.bytes().any(|byte| byte.is_ascii_digit()));
        let kinds = self.entity.fields.iter().map(|field| field.kind);
        let kinds = kinds
            .filter(|kind| matches!(kind, Phone | NationalId | CompanyId | Id | BirthDate | Date | Postcode));
        let codes =
            kinds.map(|kind| self.cleaner.clean(kind, &coded.join(" "))).filter(|code| code.is_valid());
        let phrasings = codes.map(|code| format!("{} {}", words.join(" "), code.value));
        phrasings.chain([query.to_owned()]).map(|phrasing| fold(&phrasing).into()).unique().collect()
    }

    /// A golden id or a legacy key comes first, and then the records that have the words.
    pub async fn search(&self, query: &str) -> Answer<Hits> {
        if query.chars().count() > QUERY_CHARS {
            return Err(Problem::bad_request(format!("a search has at most {QUERY_CHARS} characters")));
        }
        let (query, mut ids) = (query.trim().replace('\0', " "), Vec::new());
        if let Ok(id) = query.parse() {
            ids.extend(stored!(self.app, live_id(&self.entity.name, id)));
        }
        ids.extend(stored!(self.app, ids_with_key(&self.entity, &query)));
        let index = self.current_index().await?;
        block_in_place(|| {
            let mut found =
                self.phrasings(&query).iter().flat_map(|phrasing| index.words.find(phrasing)).collect_vec();
            found.sort_unstable_by_key(|&(score, id)| (id, score));
            found.dedup_by_key(|found| found.1);
            found.retain(|found| !ids.contains(&found.1));
            let mut ids = ids.into_iter().unique().collect_vec();
            let total = ids.len() + found.len();
            ids.extend(found.into_iter().k_smallest_relaxed(RESULTS).map(|found| found.1));
            Ok(Hits { ids, total })
        })
    }

    /// The other golden records that have one of this one's addresses, ascending.
    pub async fn neighbours(&self, id: GoldenId) -> Answer<Vec<GoldenId>> {
        let mut addresses = Vec::new();
        stored!(
            self.app,
            each_to_search(&self.entity, &[id], |_, _, places| addresses.extend_from_slice(places))
        );
        if addresses.is_empty() {
            return Ok(Vec::new());
        }
        let index = self.current_index().await?;
        let all = addresses.into_iter().flat_map(|address| index.words.at_address(address));
        Ok(all.filter(|&other| other != id).sorted_unstable().dedup().collect())
    }
}

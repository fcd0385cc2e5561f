//! One entity, as the API and the console reach it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use onefold_bus::Bytes;
use onefold_calls::{Call, Change, Done, Question, Reply, decode, encode};
use onefold_model::{Entity, Fault, GoldenId, Result};
use onefold_resolve::clean::Cleaner;
use onefold_store::GoldenRow;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;

use crate::App;
use crate::console::Survey;
use crate::guard::Caller;
use crate::problem::{Answer, Problem};
use crate::search::Index;

/// How long a transformer that is not listening is waited for, in case it is starting or taking over.
const ABSENCE: Duration = Duration::from_secs(3);
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

pub struct Desk {
    pub app: Arc<App>,
    pub entity: Entity,
    /// The entity's name, as a part of a URL.
    pub slug: String,
    pub cleaner: Cleaner,
    pub index: tokio::sync::Mutex<Index>,
    pub index_wanted: tokio::sync::Notify,
    pub survey: tokio::sync::Mutex<Option<Arc<Survey>>>,
}

pub enum Found {
    Live(GoldenRow),
    MergedInto(GoldenId),
}

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Desk {
    pub fn new(app: &Arc<App>, entity: &Entity) -> Result<Self> {
        let dictionaries = entity.dictionaries.as_deref().map(onefold_files::read_dictionaries);
        let cleaner =
            Cleaner::new(entity.region, &dictionaries.transpose().map_err(Fault::setup)?.unwrap_or_default());
        Ok(Self {
            app: app.clone(),
            entity: entity.clone(),
            slug: escaped(&entity.name),
            cleaner,
            index: Default::default(),
            index_wanted: Default::default(),
            survey: Default::default(),
        })
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> Answer<T> {
        let (request, start, name) = (Bytes::from(encode(&call)), Instant::now(), &self.entity.name);
        let late =
            |_| Problem::unavailable("the transformer has not answered in 20 s. A change may still be made");
        loop {
            match tokio::time::timeout(REPLY_TIMEOUT, self.app.bus.call(name, request.clone()))
                .await
                .map_err(late)??
            {
                Some(reply) => return Ok(decode::<Reply<T>>(&reply)??),
                None if start.elapsed() < ABSENCE => tokio::time::sleep(Duration::from_millis(100)).await,
                None => {
                    let detail =
                        format!("the transformer of {name} is stopped or still loading. Nothing was changed");
                    return Err(Problem::unavailable(detail));
                }
            }
        }
    }

    pub async fn ask<T: DeserializeOwned>(&self, question: Question) -> Answer<T> {
        self.call(Call::Ask(question)).await
    }

    pub async fn change(&self, caller: &Caller, change: Change) -> Answer<Done> {
        self.call(Call::Change { actor: caller.actor(), change }).await
    }

    pub async fn find(&self, id: GoldenId) -> Answer<Found> {
        if let Some(golden) = stored!(self.app, golden(&self.entity, id)) {
            return Ok(Found::Live(golden));
        }
        match stored!(self.app, retirement(&self.entity, id)) {
            Some(Some(live)) => Ok(Found::MergedInto(live)),
            Some(None) => Err(Problem::not_found(format!("{} {id} has been deleted", self.entity.name))),
            None => Err(self.unknown(id)),
        }
    }

    /// For an id that a change has just given, and that the next may have merged already.
    pub async fn follow(&self, mut id: GoldenId) -> Answer<GoldenRow> {
        loop {
            match self.find(id).await? {
                Found::Live(golden) => return Ok(golden),
                Found::MergedInto(live) => id = live,
            }
        }
    }

    pub fn unknown(&self, id: GoldenId) -> Problem {
        Problem::not_found(format!("no {} has the id {id}", self.entity.name))
    }

    /// Those of the ids that are live, in the order given.
    pub async fn goldens(&self, ids: &[GoldenId]) -> Answer<Vec<GoldenRow>> {
        let mut goldens = stored!(self.app, goldens(&self.entity, ids));
        goldens.sort_by_cached_key(|golden| ids.iter().position(|&id| id == golden.id));
        Ok(goldens)
    }
}

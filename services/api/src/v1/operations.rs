//! Parked items and erasure.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use onefold_model::{GoldenId, Result};
use onefold_store::{Act, ParkedItem};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Page;
use crate::App;
use crate::desk::Desk;
use crate::guard::Caller;
use crate::input::{Cursor, Limit, Path, Query};
use crate::problem::{Answer, Problem};

const PATIENCE: Duration = Duration::from_secs(50);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// Only this source's.
    source: Option<String>,
    after: Option<Cursor>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Parked")]
pub struct Item {
    id: i64,
    source: String,
    /// read, message, write, value or create.
    stage: String,
    key: String,
    reason: String,
    remedy: String,
    attempts: i64,
    #[schemars(extend("format" = "date-time"))]
    first_at: String,
    #[schemars(extend("format" = "date-time"))]
    last_at: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ParkedWithBytes")]
pub struct Whole {
    #[serde(flatten)]
    item: Item,
    /// Its bytes, read as UTF-8.
    raw: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Replayed {
    /// False if it failed again, and stays parked.
    went_through: bool,
}

impl From<ParkedItem> for Item {
    fn from(
        ParkedItem { id, source, stage, key, reason, remedy, attempts, first_at, last_at }: ParkedItem,
    ) -> Self {
        let [first_at, last_at] = [first_at, last_at].map(onefold_model::time_text);
        Self { id, source, stage, key, reason, remedy, attempts, first_at, last_at }
    }
}

/// The work goes on if the caller hangs up or is given up on.
async fn patiently<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Answer<T> {
    let late = |_| {
        Problem::unavailable("the services have not finished in 50 s, and will go on. See `onefold status`")
    };
    let ended = tokio::time::timeout(PATIENCE, tokio::spawn(work)).await.map_err(late)?;
    Ok(ended.map_err(onefold_model::Fault::outage)??)
}

impl App {
    pub(crate) async fn parked_item(&self, id: i64) -> Answer<ParkedItem> {
        let item =
            stored!(self, parked_after(None, id.saturating_sub(1), 1)).pop().filter(|item| item.id == id);
        item.ok_or_else(|| Problem::not_found(format!("nothing is parked under the id {id}")))
    }

    /// Gives how many stay parked.
    pub(crate) async fn replay(self: &Arc<Self>, caller: &Caller, items: Vec<ParkedItem>) -> Answer<usize> {
        stored!(self, record_parked_act(&self.config, Act::now(caller.actor(), "replay", &[]), &items));
        let app = self.clone();
        Ok(patiently(async move { onefold_operate::replay(&app.config, &app.store, &items).await })
            .await?
            .len())
    }

    pub(crate) async fn discard(&self, caller: &Caller, item: ParkedItem) -> Answer<()> {
        stored!(
            self,
            record_parked_act(
                &self.config,
                Act::now(caller.actor(), "discard", &[]),
                std::slice::from_ref(&item)
            )
        );
        stored!(self, discard(&item));
        Ok(())
    }
}

impl Desk {
    /// Gives its number in the audit trail.
    pub async fn erase(&self, caller: &Caller, id: GoldenId) -> Answer<i64> {
        let (store, entity) = (self.app.store.clone(), self.entity.name.clone());
        if !stored!(self.app, knows_id(&entity, id)) {
            return Err(self.unknown(id));
        }
        let number = stored!(self.app, record_act(&entity, &Act::now(caller.actor(), "erase", &[id])));
        patiently(async move { onefold_operate::erase(&store, &entity, &[id]).await }).await?;
        Ok(number)
    }
}

pub async fn list(
    State(app): State<Arc<App>>,
    Query(Listing { source, after, limit }): Query<Listing>,
) -> Answer<Json<Page<Item>>> {
    let source = source.map(|source| source.replace('\0', " "));
    let sources = source.as_deref().map(|source| [source]);
    let items = stored!(
        app,
        parked_after(sources.as_ref().map(|one| &one[..]), after.map_or(0, |cursor| cursor.0), limit.0 + 1)
    );
    Ok(Json(Page::of(items.into_iter().map(Item::from).collect(), limit.0, |item| item.id)))
}

pub async fn show(State(app): State<Arc<App>>, Path(id): Path<i64>) -> Answer<Json<Whole>> {
    let item = app.parked_item(id).await?.into();
    Ok(Json(Whole { item, raw: String::from_utf8_lossy(&stored!(app, parked_bytes(id))).into() }))
}

pub async fn replay(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<i64>,
) -> Answer<Json<Replayed>> {
    Ok(Json(Replayed { went_through: app.replay(&caller, vec![app.parked_item(id).await?]).await? == 0 }))
}

pub async fn discard(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<i64>,
) -> Answer<StatusCode> {
    app.discard(&caller, app.parked_item(id).await?).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn erase(
    State(desk): State<Arc<Desk>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<GoldenId>,
) -> Answer<StatusCode> {
    desk.erase(&caller, id).await.map(|_| StatusCode::NO_CONTENT)
}

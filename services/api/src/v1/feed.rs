//! The change feed, in pages and as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use itertools::Itertools;
use onefold_model::GoldenId;
use onefold_store::{FeedChange, FeedEntry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Golden;
use crate::desk::Desk;
use crate::guard::{Secret, bearer};
use crate::input::{Cursor, Paging, Query};
use crate::problem::{Answer, Problem};

const POLL_EVERY: Duration = Duration::from_millis(200);
const EVENTS_AT_ONCE: usize = 500;

#[derive(Serialize, JsonSchema)]
pub struct Changes {
    items: Vec<Changed>,
    /// Pass it as `after`, now or later.
    next: i64,
    /// The position of the last change so far.
    end: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct Changed {
    position: i64,
    #[schemars(extend("format" = "date-time"))]
    at: String,
    r#type: Kind,
    id: GoldenId,
    merged_into: Option<GoldenId>,
    /// For `changed`: the record as it is now, or null if a later change has retired it.
    record: Option<Golden>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Kind {
    Changed,
    Merged,
    Deleted,
    Erased,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The last position that was handled. By default, only new changes are sent.
    after: Option<Cursor>,
}

async fn read(desk: &Desk, after: i64, limit: usize) -> Answer<Vec<Changed>> {
    let entries = stored!(desk.app, feed(&desk.entity.name, after, limit));
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let goldens = stored!(
        desk.app,
        goldens(&desk.entity, &entries.iter().map(|entry| entry.change.id()).collect_vec())
    );
    let changed = |FeedEntry { position, at, change }| {
        let live = |id| goldens.binary_search_by_key(&id, |golden| golden.id).ok();
        let (r#type, merged_into, record) = match change {
            FeedChange::Touched(id) => {
                (Kind::Changed, None, live(id).map(|at| desk.shown(goldens[at].clone())))
            }
            FeedChange::Erased { .. } => (Kind::Erased, None, None),
            FeedChange::Retired(_, None) => (Kind::Deleted, None, None),
            FeedChange::Retired(_, into) => (Kind::Merged, into, None),
        };
        Changed { position, at: onefold_model::time_text(at), r#type, id: change.id(), merged_into, record }
    };
    Ok(entries.into_iter().map(changed).collect())
}

/// A reader that is past the end would otherwise miss changes without knowing.
async fn end_after(desk: &Desk, after: i64) -> Answer<i64> {
    let end = stored!(desk.app, feed_end(&desk.entity.name));
    if after > end {
        let detail =
            format!("the feed ends at {end}. If the store was restored or rebuilt, start again from 0");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    Ok(end)
}

pub async fn page(State(desk): State<Arc<Desk>>, Query(paging): Query<Paging>) -> Answer<Json<Changes>> {
    let after = paging.after().unwrap_or(0);
    let items = read(&desk, after, paging.limit.0).await?;
    let next = items.last().map_or(after, |item| item.position);
    Ok(Json(Changes { end: end_after(&desk, next).await?, items, next }))
}

/// It ends on a fault, and when its token does. The client then resumes with `Last-Event-ID`.
pub async fn events(
    State(desk): State<Arc<Desk>>,
    Query(start): Query<Start>,
    headers: HeaderMap,
) -> Answer<Response> {
    let unreadable = || Problem::bad_request("Last-Event-ID must be the id of an event");
    let resumed = headers
        .get("last-event-id")
        .map(|value| value.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(unreadable));
    let after: Option<i64> = resumed.transpose()?.or(start.after.map(|cursor| cursor.0));
    let end = end_after(&desk, after.unwrap_or(0)).await?;
    let crowded =
        |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "100 streams are open. Read the feed in pages");
    let permit = desk.app.streams.clone().try_acquire_owned().map_err(crowded)?;

    let after = after.unwrap_or(end);
    let state = (desk.clone(), bearer(&headers)?.to_owned(), permit, after);
    let batches = stream::unfold(state, |(desk, token, permit, after)| async move {
        loop {
            desk.app.identify(Secret::Token(&token)).await.ok()?;
            let items = read(&desk, after, EVENTS_AT_ONCE).await.ok()?;
            match items.last().map(|item| item.position) {
                Some(last) => return Some((stream::iter(items), (desk, token, permit, last))),
                None => tokio::time::sleep(POLL_EVERY).await,
            }
        }
    });
    let event = |item: Changed| {
        Event::default().id(item.position.to_string()).data(serde_json::json!(item).to_string())
    };
    // An id with no data is no event, but lets a client that is cut off before the first one resume.
    let events = stream::iter([Event::default().id(after.to_string())]).chain(batches.flatten().map(event));
    Ok(Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response())
}

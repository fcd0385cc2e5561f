//! Every operation of the API, once. The router and the OpenAPI document are both made from this list,
//! so no route can be undocumented or unguarded.

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, delete, get, patch, post};
use onefold_calls::{Change, Done, Matches, NewRecord, Pair, Party, Sample, Set, Split, Undo};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::App;
use crate::desk::Desk;
use crate::guard::guard;
use crate::input::Paging;
use crate::openapi::{Document, Operation};
use crate::tokens::Role::{Admin, Reader, Steward, Writer};
use crate::v1::{Golden, Page, feed, operations, reads, stewards, writes};

type Route<S> = (Operation, MethodRouter<Arc<S>>);

const IF_MATCH: &str = "The `ETag` that was read. The request is refused if the record has changed since.";
const MERGED: &str = "The id has been merged. Do not cache this: a split gives an id back";

fn reading() -> Vec<Route<Desk>> {
    let reader = |name, route, summary| Operation::new(name, Reader, route, summary);
    vec![
        (
            reader("search", "GET ", "Search, allowing for accents and typing errors")
                .query::<reads::Search>()
                .gives::<Page<Golden>>(200, "Best first"),
            get(reads::search),
        ),
        (
            reader("get", "GET /{id}", "Read a golden record, now or as of a time")
                .query::<reads::AsOf>()
                .gives::<Golden>(200, "The record")
                .or_empty(308, MERGED),
            get(reads::get),
        ),
        (
            reader(
                "get_by_source",
                "GET /by-source/{source}/{*key}",
                "Read the golden record of a source's row",
            )
            .gives::<Golden>(200, "The record"),
            get(reads::by_source),
        ),
        (
            reader("history", "GET /{id}/history", "List the versions that an id has had")
                .query::<Paging>()
                .gives::<Page<reads::Version>>(200, "Newest first"),
            get(reads::history),
        ),
        (
            reader(
                "provenance",
                "GET /{id}/provenance",
                "Show where each value came from, and why the records are one",
            )
            .gives::<Party>(200, "The party")
            .or_empty(308, MERGED),
            get(reads::provenance),
        ),
        (
            reader("neighbours", "GET /{id}/neighbours", "List the other records at its addresses")
                .query::<Paging>()
                .gives::<Page<Golden>>(200, "By id"),
            get(reads::neighbours),
        ),
        (
            reader("changes", "GET /changes", "Read the change feed")
                .query::<Paging>()
                .gives::<feed::Changes>(200, "In order")
                .refuses(409),
            get(feed::page),
        ),
        (
            reader("stream_changes", "GET /changes/stream", "Follow the change feed as server-sent events")
                .query::<feed::Start>()
                .header("Last-Event-ID", "The last position that was handled. It outranks `after`.")
                .streams("Each event's id is its position, and its data is an item of the feed")
                .refuses(409),
            get(feed::events),
        ),
        (
            reader(
                "match",
                "POST /match",
                "Find the parties that these values may belong to. Stores nothing",
            )
            .body::<Sample>()
            .gives::<Matches>(200, "At most 20"),
            post(writes::matches),
        ),
        (
            reader("clean", "POST /clean", "Put values into their standard form. Stores nothing")
                .body::<writes::Given>()
                .gives::<writes::CleanedFields>(200, "Invalid values too"),
            post(writes::clean),
        ),
    ]
}

fn writing() -> Vec<Route<Desk>> {
    let writer = |name, route, summary| Operation::new(name, Writer, route, summary).refuses(409);
    vec![
        (
            writer("create", "POST ", "Add a record, which joins a golden record or founds one")
                .header("Idempotency-Key", "A repeat with the same key and token adds nothing.")
                .body::<NewRecord>()
                .gives::<Golden>(200, "The record that it joined")
                .gives::<Golden>(201, "The record that it founded"),
            post(writes::create),
        ),
        (
            writer("edit", "PATCH /{id}", "Set golden values, or remove them with null")
                .header("If-Match", IF_MATCH)
                .body::<writes::Given>()
                .gives::<Golden>(200, "The record")
                .refuses(412),
            patch(writes::edit),
        ),
        (
            writer("delete", "DELETE /{id}", "Remove the records and edits that came through the API")
                .header("If-Match", IF_MATCH)
                .gives::<Golden>(200, "What the sources' rows still give")
                .or_empty(204, "Nothing is left")
                .refuses(412),
            delete(writes::delete),
        ),
    ]
}

fn decision<T>(
    name: &'static str,
    route: &'static str,
    summary: &'static str,
    change: fn(T) -> Change,
) -> Route<Desk>
where
    T: DeserializeOwned + JsonSchema + Send + 'static,
{
    let operation =
        Operation::new(name, Steward, route, summary).body::<T>().gives::<Done>(200, "It is committed");
    (operation.refuses(404).refuses(409), stewards::decide(change))
}

fn stewarding() -> Vec<Route<Desk>> {
    vec![
        (
            Operation::new("review", Steward, "GET /review", "List the doubtful pairs")
                .query::<Paging>()
                .gives::<stewards::Review>(200, "The queue"),
            get(stewards::review),
        ),
        decision::<Pair>("merge", "POST /merge", "Decide that two parties are one", Change::Merge),
        decision::<Pair>(
            "keep_apart",
            "POST /keep-apart",
            "Decide that two parties are not one",
            Change::KeepApart,
        ),
        decision::<Split>("split", "POST /split", "Take records out of a party", Change::Split),
        decision::<Set>("set", "POST /set", "Fix golden values, whatever the sources say", Change::Set),
        decision::<Undo>("undo", "POST /undo", "Withdraw a decision", Change::Undo),
        (
            Operation::new("audit", Steward, "GET /audit", "List who did what")
                .query::<stewards::Trail>()
                .gives::<Page<stewards::Entry>>(200, "Newest first"),
            get(stewards::audit),
        ),
    ]
}

fn erasing() -> Vec<Route<Desk>> {
    let erase =
        Operation::new("erase", Admin, "POST /{id}/erase", "Remove a party from all that Onefold stores");
    vec![(erase.or_empty(204, "It is erased"), post(operations::erase))]
}

/// No entity's name starts with `_`.
fn operating() -> Vec<Route<App>> {
    let admin = |name, route, summary| Operation::new(name, Admin, route, summary);
    vec![
        (
            admin("list_parked", "GET /_parked", "List the parked items")
                .query::<operations::Listing>()
                .gives::<Page<operations::Item>>(200, "Oldest first"),
            get(operations::list),
        ),
        (
            admin("get_parked", "GET /_parked/{item}", "Read a parked item")
                .gives::<operations::Whole>(200, "With its bytes"),
            get(operations::show),
        ),
        (
            admin("replay_parked", "POST /_parked/{item}/replay", "Try an item again")
                .gives::<operations::Replayed>(200, "It has been tried"),
            post(operations::replay),
        ),
        (
            admin("discard_parked", "DELETE /_parked/{item}", "Give up on an item")
                .or_empty(204, "It is gone"),
            delete(operations::discard),
        ),
    ]
}

fn mount<S: Send + Sync + 'static>(
    (app, state): (&Arc<App>, &Arc<S>),
    base: &str,
    routes: Vec<Route<S>>,
) -> (Router, Vec<Operation>) {
    let (mut router, mut operations) = (Router::new(), Vec::new());
    for (operation, handler) in routes {
        let guarded = handler.route_layer(from_fn_with_state((app.clone(), operation.role), guard));
        router = router.route(&format!("{base}{}", operation.path), guarded);
        operations.push(operation);
    }
    (router.with_state(state.clone()), operations)
}

pub fn router(app: &Arc<App>, desks: &[Arc<Desk>]) -> Router {
    let (mut router, mut document) = (Router::new(), Document::default());
    for desk in desks {
        let (base, routes) = (format!("/v1/{}", desk.slug), [reading(), writing(), stewarding(), erasing()]);
        let (mounted, operations) = mount((app, desk), &base, routes.into_iter().flatten().collect());
        document.add(&base, Some(desk), &operations);
        router = router.merge(mounted);
    }
    let (mounted, operations) = mount((app, app), "/v1", operating());
    document.add("/v1", None, &operations);
    let json = axum::body::Bytes::from(document.finish().to_string());
    router.merge(mounted).route("/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], json)))
}

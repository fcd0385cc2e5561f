//! The review queue, decisions, and the audit trail.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{MethodRouter, post};
use axum::{Extension, Json};
use onefold_calls::{Change, Doubt, Question, Queue};
use onefold_model::GoldenId;
use onefold_store::{Act, AuditEntry, AuditFilter};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Page;
use crate::desk::Desk;
use crate::guard::Caller;
use crate::input::{Body, Cursor, Limit, Paging, Query};
use crate::problem::Answer;

#[derive(Serialize, JsonSchema)]
pub struct Review {
    total: usize,
    /// Most valuable first: by the probability, times the records that a merge would unite.
    items: Vec<Doubt>,
    /// Pass it as `after` for the next page. Null on the last.
    next: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trail {
    /// Only what was done to this golden id.
    pub id: Option<GoldenId>,
    pub after: Option<Cursor>,
    #[serde(default)]
    pub limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub struct Entry {
    pub number: i64,
    #[schemars(extend("format" = "date-time"))]
    pub at: String,
    pub actor: String,
    /// create, edit, delete, merge, keep_apart, split, set, undo, erase, replay or discard.
    pub action: String,
    /// The golden ids concerned, as they were then.
    pub ids: Vec<GoldenId>,
    pub detail: String,
    pub note: String,
    /// Whether it is a decision that stands, and so can be undone.
    pub in_force: bool,
}

impl From<AuditEntry> for Entry {
    fn from(AuditEntry { number, act, stands }: AuditEntry) -> Self {
        let Act { at, actor, action, ids, detail, note } = act;
        Self { number, at: onefold_model::time_text(at), actor, action, ids, detail, note, in_force: stands }
    }
}

pub async fn review(State(desk): State<Arc<Desk>>, Query(paging): Query<Paging>) -> Answer<Json<Review>> {
    let skip = paging.after().unwrap_or(0) as usize;
    let Queue { total, items } = desk.ask(Question::Review { skip, limit: paging.limit.0 }).await?;
    Ok(Json(Review { total, next: Some(skip + items.len()).filter(|&next| next < total), items }))
}

pub fn decide<T: DeserializeOwned + Send + 'static>(change: fn(T) -> Change) -> MethodRouter<Arc<Desk>> {
    post(
        move |State(desk): State<Arc<Desk>>,
              Extension(caller): Extension<Caller>,
              Body(decision): Body<T>| async move {
            desk.change(&caller, change(decision)).await.map(Json)
        },
    )
}

pub async fn audit(State(desk): State<Arc<Desk>>, Query(trail): Query<Trail>) -> Answer<Json<Page<Entry>>> {
    let filter =
        AuditFilter { ids: trail.id.as_slice(), numbers: &[], before: trail.after.map(|cursor| cursor.0) };
    let entries = stored!(desk.app, audit_trail(&desk.entity.name, filter, trail.limit.0 + 1));
    Ok(Json(Page::of(entries.into_iter().map(Entry::from).collect(), trail.limit.0, |entry| entry.number)))
}

//! What an application does before it saves a record, and when it does.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use onefold_calls::{Change, Done, Fields, Matches, NewRecord, Question, Sample};
use onefold_model::GoldenId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::desk::Desk;
use crate::guard::Caller;
use crate::input::{Body, Path};
use crate::problem::Answer;
use crate::tokens::hash;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Given {
    fields: Fields,
}

#[derive(Serialize, JsonSchema)]
pub struct CleanedFields {
    fields: BTreeMap<String, CleanedValue>,
}

#[derive(Serialize, JsonSchema)]
pub struct CleanedValue {
    /// The standard form. If it is not valid, only tidied.
    value: String,
    valid: bool,
    parts: BTreeMap<&'static str, String>,
    /// Why it is not valid.
    reason: Option<&'static str>,
}

pub async fn matches(State(desk): State<Arc<Desk>>, Body(sample): Body<Sample>) -> Answer<Json<Matches>> {
    Ok(Json(desk.ask(Question::Match(sample)).await?))
}

pub async fn clean(State(desk): State<Arc<Desk>>, Body(given): Body<Given>) -> Answer<Json<CleanedFields>> {
    let clean = |(field, raw): (usize, Option<&str>)| {
        let field = &desk.entity.fields[field];
        let cleaned = desk.cleaner.clean(field.kind, raw.unwrap_or_default());
        let parts = cleaned.parts().map(|(name, text)| (name, text.to_owned())).collect();
        let (valid, reason) = (cleaned.is_valid(), cleaned.status.reason());
        (field.name.clone(), CleanedValue { value: cleaned.value.into(), valid, parts, reason })
    };
    Ok(Json(CleanedFields { fields: given.fields.placed(&desk.entity)?.into_iter().map(clean).collect() }))
}

pub async fn create(
    State(desk): State<Arc<Desk>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Body(record): Body<NewRecord>,
) -> Answer<Response> {
    // The record's key is made from the header, so a repeat finds its record for as long as that lives.
    let repeatable = headers.get("idempotency-key").filter(|key| !key.is_empty());
    let own_key = match repeatable {
        Some(key) => hex::encode(&hash(&format!("{} {}", caller.token, hex::encode(key.as_bytes())))[..12]),
        None => hex::encode(rand::random::<[u8; 12]>()),
    };
    let is_idempotent = repeatable.is_some();
    let Done { decision, ids } =
        desk.change(&caller, Change::Create { record, own_key, is_idempotent }).await?;
    let golden = desk.follow(ids.first().copied().unwrap_or_default()).await?;
    let is_founded = golden.links.len() == 1 && (decision.is_some() || is_idempotent);
    let status = if is_founded { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, [(header::LOCATION, format!("/v1/{}/{}", desk.slug, golden.id))], desk.tagged(golden))
        .into_response())
}

/// The versions that `If-Match` allows. A tag that is no version matches none.
fn allowed_versions(headers: &HeaderMap) -> Option<Vec<i64>> {
    let values = headers.get_all(header::IF_MATCH).iter().map(|value| value.to_str().unwrap_or_default());
    let tags: Vec<&str> = values.flat_map(|value| value.split(',')).map(str::trim).collect();
    // A proxy that compresses makes tags weak.
    let version = |tag: &&str| tag.trim_start_matches("W/").trim_matches('"').parse().ok();
    (!tags.is_empty() && tags != ["*"]).then(|| tags.iter().filter_map(version).collect())
}

async fn remainder(desk: &Desk, Done { ids, .. }: Done) -> Answer<Response> {
    Ok(match ids.first() {
        Some(&id) => desk.tagged(desk.follow(id).await?).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

pub async fn edit(
    State(desk): State<Arc<Desk>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<GoldenId>,
    headers: HeaderMap,
    Body(Given { fields }): Body<Given>,
) -> Answer<Response> {
    remainder(
        &desk,
        desk.change(&caller, Change::Edit { id, versions: allowed_versions(&headers), fields }).await?,
    )
    .await
}

pub async fn delete(
    State(desk): State<Arc<Desk>>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<GoldenId>,
    headers: HeaderMap,
) -> Answer<Response> {
    remainder(&desk, desk.change(&caller, Change::Delete { id, versions: allowed_versions(&headers) }).await?)
        .await
}

//! Finding golden records, and their past.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use onefold_calls::{Party, Question, Values};
use onefold_model::{GoldenId, UnknownName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Golden, Page, Tagged};
use crate::desk::{Desk, Found};
use crate::input::{Cursor, Limit, Paging, Path, Query};
use crate::problem::{Answer, Problem};
use crate::search::QUERY_CHARS;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AsOf {
    /// Give the values that this id had at that time, such as 2026-03-01T12:00:00Z.
    #[schemars(extend("format" = "date-time"))]
    as_of: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// Words, a phone, a date, a golden id or a legacy key. Without it, all records are listed by id.
    #[serde(default)]
    #[schemars(length(max = QUERY_CHARS))]
    pub q: String,
    pub after: Option<Cursor>,
    #[serde(default)]
    pub limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub struct Version {
    pub version: i64,
    #[schemars(extend("format" = "date-time"))]
    pub valid_from: String,
    /// Null for the current version.
    #[schemars(extend("format" = "date-time"))]
    pub valid_to: Option<String>,
    pub fields: Values,
}

fn moved(desk: &Desk, live: GoldenId, ending: &str) -> Response {
    Redirect::permanent(&format!("/v1/{}/{live}{ending}", desk.slug)).into_response()
}

pub async fn get(
    State(desk): State<Arc<Desk>>,
    Path(id): Path<GoldenId>,
    Query(query): Query<AsOf>,
) -> Answer<Response> {
    if let Some(time) = query.as_of {
        let unreadable =
            |_| Problem::bad_request("write `as_of` as in 2026-03-01T12:00:00Z, and a + in it as %2B");
        let version = stored!(desk.app, version_at(&desk.entity, id, time.parse().map_err(unreadable)?));
        let none = || Problem::not_found(format!("no {} had the id {id} at that time", desk.entity.name));
        return Ok(desk.tagged(version.ok_or_else(none)?).into_response());
    }
    Ok(match desk.find(id).await? {
        Found::Live(golden) => desk.tagged(golden).into_response(),
        Found::MergedInto(live) => moved(&desk, live, ""),
    })
}

pub async fn by_source(
    State(desk): State<Arc<Desk>>,
    Path((source, key)): Path<(String, String)>,
) -> Answer<Tagged> {
    // No name or key holds NUL, and PostgreSQL refuses to look for it.
    let golden = match source.contains('\0') || key.contains('\0') {
        true => None,
        false => stored!(desk.app, golden_by_key(&desk.entity, &source, &key)),
    };
    let missing = || {
        let known = || desk.app.config.sources_of(&desk.entity.name).map(|source| source.name.as_str());
        match source == onefold_model::API_SOURCE || known().any(|name| name == source) {
            true => {
                Problem::not_found(format!("{source} has no row with this key, or it has not arrived yet"))
            }
            false => Problem::not_found(UnknownName::new("source", &source, known())),
        }
    };
    Ok(desk.tagged(golden.ok_or_else(missing)?))
}

impl Desk {
    async fn slice(
        &self,
        ids: &[GoldenId],
        after: Option<Cursor>,
        Limit(limit): Limit,
    ) -> Answer<Page<Golden>> {
        let start = after.map_or(0, |cursor| cursor.0 as usize).min(ids.len());
        let end = (start + limit).min(ids.len());
        let items = self.goldens(&ids[start..end]).await?.into_iter().map(|row| self.shown(row)).collect();
        Ok(Page { items, next: (end < ids.len()).then_some(end as i64) })
    }

    /// With the number of results, if there is a query.
    pub async fn results(
        &self,
        Search { q, after, limit }: &Search,
    ) -> Answer<(Page<Golden>, Option<usize>)> {
        if q.trim().is_empty() && q.chars().count() <= QUERY_CHARS {
            let ids = stored!(
                self.app,
                golden_ids_after(&self.entity, after.map_or(0, |cursor| cursor.0), limit.0 + 1)
            );
            let Page { items, next } = Page::of(ids, limit.0, |&id| id);
            return Ok((Page { next, ..self.slice(&items, None, *limit).await? }, None));
        }
        let hits = self.search(q).await?;
        Ok((self.slice(&hits.ids, *after, *limit).await?, Some(hits.total)))
    }
}

pub async fn search(
    State(desk): State<Arc<Desk>>,
    Query(search): Query<Search>,
) -> Answer<Json<Page<Golden>>> {
    Ok(Json(desk.results(&search).await?.0))
}

pub async fn neighbours(
    State(desk): State<Arc<Desk>>,
    Path(id): Path<GoldenId>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<Golden>>> {
    let ids = desk.neighbours(desk.follow(id).await?.id).await?;
    Ok(Json(desk.slice(&ids, paging.after, paging.limit).await?))
}

pub async fn history(
    State(desk): State<Arc<Desk>>,
    Path(id): Path<GoldenId>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<Version>>> {
    let rows =
        stored!(desk.app, versions(&desk.entity, id, paging.after().unwrap_or(i64::MAX), paging.limit.0 + 1));
    if rows.is_empty() && stored!(desk.app, versions(&desk.entity, id, i64::MAX, 1)).is_empty() {
        return Err(desk.unknown(id));
    }
    let versions = rows.into_iter().map(|row| Version {
        version: row.version,
        valid_from: row.valid_from,
        valid_to: row.valid_to,
        fields: Values::new(&desk.entity, row.values),
    });
    Ok(Json(Page::of(versions.collect(), paging.limit.0, |version| version.version)))
}

pub async fn provenance(State(desk): State<Arc<Desk>>, Path(id): Path<GoldenId>) -> Answer<Response> {
    Ok(match desk.find(id).await? {
        Found::Live(_) => Json(desk.ask::<Party>(Question::Describe(id)).await?).into_response(),
        Found::MergedInto(live) => moved(&desk, live, "/provenance"),
    })
}

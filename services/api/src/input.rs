//! Reads requests. Whatever cannot be read becomes a problem document.

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::problem::{Answer, Problem};

const PAGE: usize = 50;
const LONGEST_PAGE: usize = 1_000;

/// A JSON object.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        let bytes = crate::body::read(request).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start();
        if !json.starts_with(b"{") {
            return Err(Problem::bad_request("the body must be a JSON object, in UTF-8"));
        }
        serde_json::from_slice(json).map(Self).map_err(|cause| match cause.is_data() {
            true => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause),
            false => Problem::bad_request(format!("the body is not JSON: {cause}")),
        })
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| Problem::bad_request(rejection.body_text()))
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Problem::not_found(rejection.body_text()))
    }
}

/// The most items in a page. By default 50.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
#[schemars(inline, extend("minimum" = 1, "maximum" = LONGEST_PAGE))]
pub struct Limit(pub usize);

impl Default for Limit {
    fn default() -> Self {
        Self(PAGE)
    }
}

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        let is_allowed = (1..=LONGEST_PAGE).contains(&limit);
        is_allowed.then_some(Self(limit)).ok_or_else(|| format!("a page has 1 to {LONGEST_PAGE} items"))
    }
}

/// The previous page's `next`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
#[schemars(inline, extend("minimum" = 0, "maximum" = i64::MAX))]
pub struct Cursor(pub i64);

impl TryFrom<i64> for Cursor {
    type Error = &'static str;

    fn try_from(cursor: i64) -> Result<Self, &'static str> {
        (cursor >= 0)
            .then_some(Self(cursor))
            .ok_or("pass the previous page's `next`, which is never negative")
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    pub after: Option<Cursor>,
    #[serde(default)]
    pub limit: Limit,
}

impl Paging {
    pub fn after(&self) -> Option<i64> {
        self.after.map(|cursor| cursor.0)
    }
}

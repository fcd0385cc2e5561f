//! Errors, as RFC 9457 problem documents.

use std::sync::atomic::{AtomicI64, Ordering};

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use onefold_calls::{Ground, Refusal};
use onefold_model::Fault;
use schemars::JsonSchema;
use serde::Serialize;

pub type Answer<T> = Result<T, Problem>;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    r#type: &'static str,
    pub title: &'static str,
    pub status: u16,
    /// The cause and the remedy.
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), detail: detail.to_string() }
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { ground, message }: Refusal) -> Self {
        let status = match ground {
            Ground::Unknown => StatusCode::NOT_FOUND,
            Ground::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Ground::Conflict => StatusCode::CONFLICT,
            Ground::Changed => StatusCode::PRECONDITION_FAILED,
            Ground::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, message)
    }
}

/// The fault names servers, so it goes to the log and not to the caller: once in 10 s, however many ask.
impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        static LOGGED: AtomicI64 = AtomicI64::new(0);
        let period = onefold_runtime::now() / 10_000_000;
        if LOGGED.swap(period, Ordering::Relaxed) != period {
            tracing::warn!("a request failed: {fault}");
        }
        Self::unavailable(
            "a server is away, or Onefold is still starting; its log says which. \
             A change may or may not have been made. Try again",
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.code();
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(&self)).into_response();
        // For the console, which shows it as a page.
        response.extensions_mut().insert(self);
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

pub async fn no_route() -> Problem {
    Problem::not_found("there is no such route, or no such entity. /openapi.json lists them all")
}

pub async fn no_method() -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method. See the Allow header")
}

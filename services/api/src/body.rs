//! A request's body. A route may answer without reading it, and the connection must then still serve the next.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures::TryStreamExt;

use crate::problem::{Answer, Problem};

const BYTES: usize = 2 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Unread(Arc<Mutex<Option<Body>>>);

impl Unread {
    fn take(&self) -> Option<Body> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

fn is_too_large(body: &Body) -> bool {
    body.size_hint().lower() > BYTES as u64
}

pub async fn read(request: Request) -> Answer<Bytes> {
    let too_large =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "a request's body must be whole, and at most 2 MiB");
    let body = request.extensions().get().and_then(Unread::take).unwrap_or_default();
    if is_too_large(&body) {
        return Err(too_large());
    }
    let read = tokio::time::timeout(TIMEOUT, axum::body::to_bytes(body, BYTES)).await;
    read.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took over 30 s"))?
        .map_err(|_| too_large())
}

/// Over an unread body, hyper ends the connection unannounced, which fails the client's next request.
pub async fn hold(mut request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let awaits_consent = request.headers().contains_key(header::EXPECT);
    let unread = Unread(Arc::new(Mutex::new(Some(std::mem::take(request.body_mut())))));
    request.extensions_mut().insert(unread.clone());
    let mut response = next.run(request).await;
    let is_read = match unread.take() {
        Some(body) => !awaits_consent && !is_too_large(&body) && pass_over(body).await,
        None => !matches!(response.status(), StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT),
    };
    if !is_read {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Whether it ended within the limits. None of it is kept, since its sender may be a stranger.
async fn pass_over(body: Body) -> bool {
    let chunks = body.into_data_stream().map_err(drop);
    let room = chunks.try_fold(BYTES, async |room, chunk| room.checked_sub(chunk.len()).ok_or(()));
    matches!(tokio::time::timeout(TIMEOUT, room).await, Ok(Ok(_)))
}

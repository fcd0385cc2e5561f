//! `/healthz`, `/readyz` and `/metrics`, beside the API or on an address of their own.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use onefold_model::{Fault, Result};
use onefold_operate::monitor::Monitor;

use crate::server::{self, WhenTaken};

const OK: &str = "ok\n";

pub async fn run(address: SocketAddr, monitor: Monitor) -> Result<Infallible> {
    let listener = server::bind(address, WhenTaken::Fail, "Give --monitor another address").await?;
    tracing::info!(
        "serving /healthz, /readyz and /metrics on {}",
        listener.local_addr().map_err(Fault::setup)?
    );
    Ok(server::serve(listener, router(monitor)).await)
}

pub(crate) fn router(monitor: Monitor) -> Router {
    Router::new()
        .route("/healthz", get(OK))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(Arc::new(monitor))
}

async fn readiness(State(monitor): State<Arc<Monitor>>) -> (StatusCode, String) {
    let obstacle = monitor.obstacle().await;
    obstacle.map_or((StatusCode::OK, OK.to_owned()), |text| (StatusCode::SERVICE_UNAVAILABLE, text))
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], monitor.metrics().await)
}

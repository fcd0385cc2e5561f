//! The HTTP API and the stewards' console.
//!
//! Golden records, their history and the change feed are read from the store. Whatever needs the model,
//! and every change, is a call to the entity's transformer, so that one writer orders all.

#[macro_use]
mod pool;

mod body;
mod console;
mod desk;
mod guard;
mod input;
mod openapi;
pub mod probes;
mod problem;
mod routes;
mod search;
mod server;
pub mod tokens;
mod v1;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use desk::Desk;
use guard::Limiter;
use onefold_bus::Bus;
use onefold_model::{Config, Fault, Result};
use onefold_operate::monitor::Monitor;
use onefold_store::Store;
use pool::Pool;
pub use server::WhenTaken;
use tokio::sync::Semaphore;
pub use v1::operations::Item as ListedItem;
pub use v1::stewards::Entry;

/// How many clients may follow change feeds as server-sent events.
const STREAMS: usize = 100;

struct App {
    config: Arc<Config>,
    store: Store,
    bus: Arc<dyn Bus>,
    pool: Pool,
    limiter: Limiter,
    streams: Arc<Semaphore>,
}

/// Serves for ever. It returns only a mistake in the set-up.
pub async fn run(
    config: Arc<Config>,
    store: Store,
    bus: Arc<dyn Bus>,
    monitor: Monitor,
    when_taken: WhenTaken,
) -> Result<Infallible> {
    let (pool, limiter) = (Pool::new(store.clone()), Limiter::new(config.rate_limit));
    let app = Arc::new(App { config, store, bus, pool, limiter, streams: Arc::new(Semaphore::new(STREAMS)) });
    let desks = app.config.entities.iter().map(|entity| Desk::new(&app, entity).map(Arc::new));
    let desks = desks.collect::<Result<Vec<_>>>()?;
    let mut keepers = tokio::task::JoinSet::new();
    for desk in &desks {
        keepers.spawn(desk.clone().keep_index());
        // A process with other work spends no memory on search until someone may want it.
        if matches!(when_taken, WhenTaken::Fail) {
            desk.prepare_index();
        }
    }
    let router = Router::new()
        .merge(routes::router(&app, &desks))
        .merge(console::router(&app, &desks))
        .merge(probes::router(monitor))
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::no_method)
        .layer(axum::middleware::map_response(protect));
    let remedy = "Set another `listen` under [api] in the config";
    let listener = server::bind(app.config.listen, when_taken, remedy).await?;
    tracing::info!("listening on http://{}", listener.local_addr().map_err(Fault::setup)?);
    if !app.config.listen.ip().is_loopback() {
        tracing::warn!("the API is plain HTTP. Let other hosts reach it only through a proxy that adds TLS");
    }
    Ok(server::serve(listener, router).await)
}

/// Answers hold personal data, and a redirect may be turned round by a split: so nothing is cached.
async fn protect(mut response: Response) -> Response {
    let policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                  form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

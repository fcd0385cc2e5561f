//! Accepts connections. `axum::serve` would set no limit on their number, or on a request that never ends.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use onefold_model::{Fault, Result};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracing::Instrument;

/// Half of the usual limit on open files, which the other services need too. Further clients wait.
const CONNECTIONS: usize = 512;
/// For a request's headers, and so also for an idle connection.
const IDLE: Duration = Duration::from_secs(75);

/// What to do if another process has the address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WhenTaken {
    Fail,
    /// For a process with other work to do, which may be the standby of the one that has it.
    Wait,
}

pub async fn bind(address: SocketAddr, when_taken: WhenTaken, remedy: &'static str) -> Result<TcpListener> {
    let mut has_warned = false;
    loop {
        match TcpListener::bind(address).await {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse && when_taken == WhenTaken::Wait => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("{address} is in use, so the API will start once it is free. {remedy}");
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            bound => {
                return bound.map_err(|cause| {
                    Fault::setup(format!("cannot listen on {address}: {cause}")).advise(remedy)
                });
            }
        }
    }
}

pub async fn serve(listener: TcpListener, router: Router) -> Infallible {
    let router = router.layer(axum::middleware::from_fn(crate::body::hold));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    let connection = http1::Builder::new()
                        .timer(TokioTimer::new())
                        .header_read_timeout(IDLE)
                        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
                    connections.spawn(connection.in_current_span());
                }
                // The client has gone, or files have run out for now.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
        }
    }
}

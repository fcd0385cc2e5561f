//! Serves a monitor: one GET for each connection, which is all that probes and scrapers need.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Monitor;

const CONNECTIONS: usize = 128;
const HEAD_BYTES: usize = 16 << 10;
const HEADERS: usize = 100;
const CONNECTION_LASTS: Duration = Duration::from_secs(10);

impl Monitor {
    pub async fn serve(self, listener: TcpListener) -> Infallible {
        let (monitor, mut open) = (Arc::new(self), JoinSet::new());
        loop {
            while open.len() >= CONNECTIONS {
                open.join_next().await;
            }
            let Ok((stream, _)) = listener.accept().await else {
                // The process may be out of file descriptors for a moment.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            open.spawn(timeout(CONNECTION_LASTS, exchange(monitor.clone(), stream)));
        }
    }
}

async fn exchange(monitor: Arc<Monitor>, mut stream: TcpStream) -> io::Result<()> {
    let request = read_request(&mut stream).await?;
    let (status, body) = match request.as_ref().map(|(method, path)| (method.as_str(), path)) {
        Some(("GET" | "HEAD", path)) => {
            monitor.answer(path).await.unwrap_or((404, "ask for /healthz, /readyz or /metrics\n".to_owned()))
        }
        Some(_) => (405, "use GET\n".to_owned()),
        None => (400, "this is not an HTTP request, or its head is too large\n".to_owned()),
    };
    let sent = if request.is_some_and(|(method, _)| method == "HEAD") { "" } else { &body };
    let response = format!(
        "HTTP/1.1 {status} \r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n{sent}",
        body.len()
    );
    stream.write_all(response.as_bytes()).await?;
    stream.shutdown().await
}

/// The method, and the path without its query.
async fn read_request(stream: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    while head.len() < HEAD_BYTES && stream.read_buf(&mut head).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&head) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request.method.map(str::to_owned).zip(path.map(str::to_owned)));
            }
            Err(_) => break,
        }
    }
    Ok(None)
}

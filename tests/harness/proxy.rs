//! A TCP proxy that makes a shared server unreachable for one test.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

use super::RUNTIME;

pub struct Proxy {
    /// Bound but not listening: it keeps the port while connections are refused.
    port: TcpSocket,
    server: SocketAddr,
    forwarding: Option<JoinHandle<()>>,
    hang_ups: Arc<AtomicUsize>,
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

impl Proxy {
    /// Stands in front of the URL's server, and points the URL at itself.
    pub fn intercept(url: &mut String) -> Self {
        let mut parsed = Url::parse(url).unwrap();
        let server = parsed.socket_addrs(|| None).unwrap()[0];
        let port = bind(([127, 0, 0, 1], 0).into());
        let mut proxy = Self { port, server, forwarding: None, hang_ups: Arc::default() };
        parsed.set_port(Some(proxy.address().port())).unwrap();
        *url = parsed.into();
        proxy.restore();
        proxy
    }

    pub fn address(&self) -> SocketAddr {
        self.port.local_addr().unwrap()
    }

    /// Drops every connection, and refuses new ones.
    pub fn cut(&mut self) {
        if let Some(task) = self.forwarding.take() {
            task.abort();
            _ = RUNTIME.block_on(task);
        }
    }

    pub fn restore(&mut self) {
        self.hang_up_after(u64::MAX);
    }

    /// Drops every connection, and each new one once the server has sent this many bytes on it.
    pub fn hang_up_after(&mut self, bytes: u64) {
        self.cut();
        let _runtime = RUNTIME.enter();
        let listener = bind(self.address()).listen(128).unwrap();
        let (server, hang_ups) = (self.server, self.hang_ups.clone());
        self.forwarding = Some(RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(client, server, bytes, hang_ups.clone()));
            }
        }));
    }

    pub fn hang_ups(&self) -> usize {
        self.hang_ups.load(SeqCst)
    }
}

async fn forward(
    mut client: TcpStream,
    server: SocketAddr,
    limit: u64,
    hang_ups: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (from_server, mut to_server)) = (client.split(), server.split());
    let mut from_server = from_server.take(limit);
    tokio::select! {
        sent = io::copy(&mut from_client, &mut to_server) => sent.map(drop)?,
        received = io::copy(&mut from_server, &mut to_client) => if received? == limit {
            hang_ups.fetch_add(1, SeqCst);
        },
    }
    to_client.shutdown().await
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

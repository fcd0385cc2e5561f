//! A TCP proxy that makes a shared server unreachable for one test.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

use super::RUNTIME;

pub struct Proxy {
    /// Bound but not listening: it keeps the port while connections are refused.
    port: TcpSocket,
    server: SocketAddr,
    forwarding: Option<JoinHandle<()>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    hang_ups: AtomicUsize,
    trap: Mutex<Option<(&'static str, Moment)>>,
    silence: Notify,
}

/// When a connection is dropped. The client cannot tell one from the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    BeforeRequest,
    BeforeReply,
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
        let mut proxy = Self { port, server, forwarding: None, shared: Arc::default() };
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
        let (server, shared) = (self.server, self.shared.clone());
        self.forwarding = Some(RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(client, server, bytes, shared.clone()));
            }
        }));
    }

    /// Drops the next connection on which a client sends this text.
    pub fn hang_up_on(&self, text: &'static str, moment: Moment) {
        *self.shared.trap.lock().unwrap() = Some((text, moment));
    }

    /// Leaves the connections that there are open, and carries nothing more on them. New ones work.
    pub fn fall_silent(&self) {
        self.shared.silence.notify_waiters();
    }

    pub fn hang_ups(&self) -> usize {
        self.shared.hang_ups.load(SeqCst)
    }
}

async fn forward(
    mut client: TcpStream,
    server: SocketAddr,
    limit: u64,
    shared: Arc<Shared>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (from_server, mut to_server)) = (client.split(), server.split());
    let mut from_server = from_server.take(limit);
    let hangs_up = tokio::select! {
        trapped = send_until_trapped(&mut from_client, &mut to_server, &shared) => match trapped? {
            Some(Moment::BeforeReply) => {
                _ = from_server.read_u8().await;
                true
            }
            trapped => trapped.is_some(),
        },
        received = io::copy(&mut from_server, &mut to_client) => received? == limit,
        () = shared.silence.notified() => std::future::pending().await,
    };
    shared.hang_ups.fetch_add(hangs_up.into(), SeqCst);
    to_client.shutdown().await
}

async fn send_until_trapped(
    client: &mut ReadHalf<'_>,
    server: &mut WriteHalf<'_>,
    shared: &Shared,
) -> io::Result<Option<Moment>> {
    let mut bytes = Vec::with_capacity(64 << 10);
    while client.read_buf(&mut bytes).await? > 0 {
        let is_sent = |(text, _): &mut (&str, Moment)| String::from_utf8_lossy(&bytes).contains(*text);
        let trapped = shared.trap.lock().unwrap().take_if(is_sent).map(|(_, moment)| moment);
        if trapped != Some(Moment::BeforeRequest) {
            server.write_all(&bytes).await?;
        }
        if trapped.is_some() {
            return Ok(trapped);
        }
        bytes.clear();
    }
    Ok(None)
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

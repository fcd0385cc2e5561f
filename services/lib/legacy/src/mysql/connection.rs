//! Opens a connection as its URL says, and asks the server what one is doing.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, Error, IoError, Opts, OptsBuilder, SslOpts};
use onefold_model::{Fault, Result, SecretUrl, Tls, TlsMode};
use tokio::time::timeout;

use super::faults::fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(30);
const ACCESS_DENIED: u16 = 1045;

/// The protocol's own limit. The driver would apply the server's `max_allowed_packet` to the log too,
/// whose events outgrow it: an update holds its row twice.
const LARGEST_PACKET: usize = 1 << 30;

/// The servers that turned TLS down. Each new offer would be an aborted connection in their logs.
fn plain_servers() -> MutexGuard<'static, BTreeSet<String>> {
    static SERVERS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    SERVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub async fn open(url: &SecretUrl) -> Result<Conn> {
    let (tls, options) = (url.tls(), Opts::from_url(url.without_tls().as_str()).map_err(Fault::setup)?);
    tls.check_files()?;
    let plain = OptsBuilder::from_opts(options)
        .prefer_socket(false)
        .tcp_keepalive(Some(KEEPALIVE))
        .max_allowed_packet(Some(LARGEST_PACKET));
    let open = async {
        match tls.mode {
            None | Some(TlsMode::Disable) => sign_in(plain).await,
            Some(TlsMode::Prefer) => {
                preferring_tls(url.to_string(), plain.clone().ssl_opts(settings(tls)), plain).await
            }
            Some(_) => sign_in(plain.ssl_opts(settings(tls))).await,
        }
    };
    timeout(CONNECT_TIMEOUT, open).await.map_err(|_| Fault::outage("no answer"))?.map_err(fault)
}

/// The driver cuts a final zero byte off MariaDB's ed25519 challenge, so a right password is denied once in
/// 256 times. More attempts would hasten the locking of an account whose password is wrong.
async fn sign_in(options: OptsBuilder) -> mysql_async::Result<Conn> {
    match Conn::new(options.clone()).await {
        Err(Error::Server(error)) if error.code == ACCESS_DENIED => Conn::new(options).await,
        outcome => outcome,
    }
}

fn settings(tls: Tls) -> SslOpts {
    let identity = tls.identity.map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
    SslOpts::default()
        .with_danger_accept_invalid_certs(tls.mode != Some(TlsMode::VerifyFull))
        .with_root_certs(tls.ca.into_iter().map(Into::into).collect())
        .with_client_identity(identity)
}

/// The driver has no such mode. An old server may offer only versions of TLS that are obsolete.
async fn preferring_tls(
    server: String,
    secure: OptsBuilder,
    plain: OptsBuilder,
) -> mysql_async::Result<Conn> {
    if !plain_servers().contains(&server) {
        match sign_in(secure).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) => {}
            Err(Error::Io(IoError::Io(cause))) if cause.kind() == ErrorKind::InvalidData => {}
            outcome => return outcome,
        }
    }
    let outcome = sign_in(plain).await;
    match outcome {
        Ok(_) => plain_servers().insert(server),
        Err(_) => plain_servers().remove(&server),
    };
    outcome
}

/// A server that refuses to say, as when it is full, is at least there.
pub async fn is_at_work(options: &Opts, id: u32) -> bool {
    let sql = format!(
        "SELECT id FROM information_schema.processlist WHERE id = {id} AND id <> CONNECTION_ID() AND command = 'Query'"
    );
    let ask = async { Conn::new(options.clone()).await?.query_first::<u64, _>(sql).await };
    matches!(timeout(CONNECT_TIMEOUT, ask).await, Ok(Ok(Some(_)) | Err(Error::Server(_))))
}

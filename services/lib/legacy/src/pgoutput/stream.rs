//! The replication connection.

use std::time::Duration;

use onefold_model::{Database, Fault, Result, TableSource};
use percent_encoding::percent_decode_str;
use pgwire_replication::{Lsn, PgWireError, ReplicationClient, ReplicationConfig, SslMode, TlsConfig};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::detect::own_name;
use crate::server;

/// The log's values are written as text by these settings, which must be those of the reader's session.
pub const TEXT_SETTINGS: [(&str, &str); 4] =
    [("DateStyle", "ISO,MDY"), ("TimeZone", "UTC"), ("extra_float_digits", "2"), ("bytea_output", "hex")];

/// Each holds a whole row.
const BUFFERED_EVENTS: usize = 1024;
const REPORT_EVERY: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn follow(source: &TableSource, slot: &str, lsn: u64) -> Result<ReplicationClient> {
    let start = async {
        let config = config(source, slot)?.with_start_lsn(Lsn(lsn));
        let mut client = ReplicationClient::connect(config).await.map_err(fault)?;
        let started = tokio::time::timeout(CONNECT_TIMEOUT, client.wait_started()).await;
        started.map_err(|_| Fault::outage("no answer"))?.map_err(fault)?;
        Ok(client)
    };
    start.await.map_err(|fault: Fault| fault.at(server::place(source)))
}

/// By way of sqlx, so that the environment and the password file count for both connections.
fn config(source: &TableSource, slot: &str) -> Result<ReplicationConfig> {
    let Database::Postgres(url) = &source.origin.database else {
        return Err(Fault::setup("only PostgreSQL has replication slots"));
    };
    let options = PgConnectOptions::from_url(url.expose()).map_err(onefold_sql::fault)?;
    let resolved = options.clone().host("localhost").username("onefold").to_url_lossy();
    let password = percent_decode_str(resolved.password().unwrap_or_default()).decode_utf8_lossy();
    let host = match options.get_socket() {
        Some(folder) => folder.display().to_string(),
        None => options.get_host().trim_matches(['[', ']']).to_owned(),
    };
    let file = |name: &str| {
        let (_, value) = resolved.query_pairs().find(|(key, _)| key == name)?;
        Some(value.strip_prefix("file: ")?.into())
    };
    let tls = TlsConfig {
        mode: match options.get_ssl_mode() {
            PgSslMode::Disable => SslMode::Disable,
            PgSslMode::Allow | PgSslMode::Prefer => SslMode::Prefer,
            PgSslMode::Require => SslMode::Require,
            PgSslMode::VerifyCa => SslMode::VerifyCa,
            PgSslMode::VerifyFull => SslMode::VerifyFull,
        },
        ca_pem_path: file("sslrootcert"),
        sni_hostname: Some(host.clone()),
        client_cert_pem_path: file("sslcert"),
        client_key_pem_path: file("sslkey"),
    };
    let (user, settings) =
        (options.get_username(), TEXT_SETTINGS.map(|(name, value)| format!("-c {name}={value}")));
    let database = options.get_database().unwrap_or(user);
    Ok(ReplicationConfig::new(host, user, password, database, slot, own_name(source))
        .with_port(options.get_port())
        .with_tls(tls)
        .with_application_name("onefold")
        .with_options(settings.join(" "))
        .with_buffer_size(BUFFERED_EVENTS)
        .with_status_interval(REPORT_EVERY)
        .with_wakeup_interval(REPORT_EVERY))
}

/// The driver gives a server's code only at the end of its text.
fn code(text: &str) -> &str {
    text.rsplit_once("(SQLSTATE ").map_or("", |(_, code)| code.trim_end_matches(')'))
}

pub fn is_unencodable(error: &PgWireError) -> bool {
    matches!(error, PgWireError::Server(text) if matches!(code(text), "22021" | "22P05"))
}

pub fn fault(error: PgWireError) -> Fault {
    match error {
        PgWireError::Auth(_) => Fault::setup(error),
        PgWireError::Tls(cause) => Fault::tls(cause),
        PgWireError::Server(text) if code(&text).starts_with("28") || code(&text) == "42501" => {
            Fault::setup(text)
        }
        PgWireError::Server(text) => Fault::outage(text),
        _ => Fault::outage(error),
    }
}

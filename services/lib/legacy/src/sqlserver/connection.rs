//! A TDS connection that takes batches of statements, and gives rows of text.

use std::time::Duration;

use futures::TryStreamExt;
use itertools::Itertools;
use onefold_model::{Fault, Grid, Result, SecretUrl, TlsMode, read_pem};
use percent_encoding::percent_decode_str;
use tiberius::error::Error;
use tiberius::{AuthMethod, Client, ColumnData, Config, EncryptionLevel};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::faults::fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Far above any statement's time, so that only a server that has vanished reaches it.
const SILENCE_LIMIT: Duration = Duration::from_secs(300);

pub struct Connection(pub(super) Client<Compat<TcpStream>>);

impl Connection {
    pub async fn open(url: &SecretUrl) -> Result<Self> {
        let mut config = config(url)?;
        let open = async {
            match connect(config.clone()).await {
                // An availability group's listener, or a gateway, names the server to talk to.
                Err(Error::Routing { host, port }) => {
                    config.host(host.split('\\').next().unwrap_or_default());
                    config.port(port);
                    connect(config).await
                }
                outcome => outcome,
            }
        };
        let opened = tokio::time::timeout(CONNECT_TIMEOUT, open).await;
        opened.map_err(|_| Fault::outage("no answer"))?.map_err(|error| match error {
            // The driver gives a server's refusal to encrypt no error of its own.
            Error::Protocol(cause) => Fault::setup(format!("the handshake failed ({cause})"))
                .advise("Check the port. For a server that has no TLS, add sslmode=disable to the URL"),
            Error::Server(_) => {
                fault(error).advise("Check the user, the password and the database in its URL")
            }
            error => fault(error),
        })
    }

    /// Gives the last result that has rows, since an application's triggers may add results of their own.
    pub async fn run(&mut self, sql: &str, most_bytes: usize) -> Result<Grid> {
        let mut rows = self.0.simple_query(sql).await.map_err(fault)?.into_row_stream();
        let (mut grid, mut result) = (Grid::default(), None);
        while let Some(row) = rows.try_next().await.map_err(fault)? {
            if result.replace(row.result_index()) != Some(row.result_index()) {
                grid = Grid::new(row.len());
            } else if grid.bytes() >= most_bytes {
                continue;
            }
            row.cells().try_for_each(|(_, cell)| push(&mut grid, cell))?;
        }
        Ok(grid)
    }
}

async fn connect(config: Config) -> tiberius::Result<Connection> {
    let socket = TcpStream::connect(config.get_addr()).await?;
    socket.set_nodelay(true)?;
    Client::connect(config, socket.compat_write()).await.map(Connection)
}

fn config(secret: &SecretUrl) -> Result<Config> {
    let (url, tls, mut config) = (secret.expose(), secret.tls(), Config::new());
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    config.host(url.host_str().unwrap_or_default());
    config.port(url.port().unwrap_or(1433));
    config.database(decoded(url.path().trim_start_matches('/')));
    config.authentication(AuthMethod::sql_server(
        decoded(url.username()),
        decoded(url.password().unwrap_or_default()),
    ));
    config.application_name("onefold");
    config.command_timeout(Some(SILENCE_LIMIT));
    // SQL Server stores half a surrogate pair without complaint, and one would fail a whole page.
    config.lossy_utf16_decoding(true);
    tls.check_files()?;
    config.encryption(match tls.mode {
        Some(TlsMode::Disable) => EncryptionLevel::NotSupported,
        _ => EncryptionLevel::Required,
    });
    match (tls.mode, &tls.ca) {
        (Some(TlsMode::VerifyFull), Some(file)) => config.trust_cert_ca_bundle(read_pem(file)?),
        (Some(TlsMode::VerifyFull), None) => {}
        _ => config.trust_cert(),
    }
    if let Some((certificate, key)) = tls.identity {
        config.client_certificate(certificate, key);
    }
    Ok(config)
}

/// The dialect has the server turn every other type into text.
pub(super) fn push(grid: &mut Grid, cell: &ColumnData) -> Result<()> {
    let mut integer = |value: Option<i64>| {
        let mut digits = itoa::Buffer::new();
        grid.push(value.map(|value| digits.format(value)));
    };
    match cell {
        ColumnData::Bit(value) => integer(value.map(i64::from)),
        ColumnData::U8(value) => integer(value.map(i64::from)),
        ColumnData::I16(value) => integer(value.map(i64::from)),
        ColumnData::I32(value) => integer(value.map(i64::from)),
        ColumnData::I64(value) => integer(*value),
        ColumnData::String(text) => grid.push(text.as_deref()),
        ColumnData::F32(value) => grid.push(value.map(|value| value.to_string()).as_deref()),
        ColumnData::F64(value) => grid.push(value.map(|value| value.to_string()).as_deref()),
        ColumnData::Binary(bytes) => {
            let hex = |bytes: &[u8]| format!("{:02x}", bytes.iter().format(""));
            grid.push(bytes.as_deref().map(hex).as_deref());
        }
        _ => return Err(Fault::setup("it sent a value of a type that was not asked for")),
    }
    Ok(())
}

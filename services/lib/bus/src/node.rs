//! Connects to one RabbitMQ node, and checks it for `doctor`.

use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::FieldTable;
use lapin::uri::AMQPUri;
use lapin::{Connection, ConnectionProperties, ErrorKind, ExchangeKind};
use onefold_model::{Fault, Result, SecretUrl, read_pem};

use crate::rabbit::{CONNECT_TIMEOUT, fault};
use crate::route::{EXCHANGES, Queue};

const HEARTBEAT_SECONDS: u16 = 15;

fn uri(node: &SecretUrl) -> Result<AMQPUri> {
    // The parser's message may quote the URL, and its password with it.
    let mut uri: AMQPUri =
        node.without_tls().as_str().parse().map_err(|_| Fault::setup("not an AMQP URL"))?;
    uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
    if uri.vhost.is_empty() {
        uri.vhost = "/".to_owned();
    }
    Ok(uri)
}

pub(crate) async fn connect(node: &SecretUrl) -> Result<Connection> {
    let files = node.tls();
    let mut tls =
        OwnedTLSConfig { cert_chain: files.ca.as_deref().map(read_pem).transpose()?, identity: None };
    if let Some((certificate, key)) = &files.identity {
        tls.identity =
            Some(OwnedIdentity::PKCS8 { pem: read_pem(certificate)?.into(), key: read_pem(key)?.into() });
    }
    let properties = ConnectionProperties::default().with_connection_name("onefold".into());
    let runtime = lapin::runtime::default_runtime().map_err(fault)?;
    Connection::connect_uri_with_config(uri(node)?, properties, tls, runtime).await.map_err(fault)
}

/// Checks the login, its rights and the exchanges, and changes nothing.
pub async fn check_node(node: &SecretUrl) -> Result<()> {
    let check = async {
        let connection = connect(node).await?;
        let outcome =
            async { check_rights(&connection, &uri(node)?).await.and(check_exchanges(&connection).await) };
        let outcome = outcome.await;
        let _ = connection.close(200, "checked".into()).await;
        outcome
    };
    tokio::time::timeout(CONNECT_TIMEOUT, check).await.unwrap_or_else(|_| Err(Fault::outage("no answer")))
}

/// Only looks.
pub async fn has_queue(node: &SecretUrl, queue: &Queue) -> Result<bool> {
    let look = async {
        let connection = connect(node).await?;
        let channel = connection.create_channel().await.map_err(fault)?;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let found =
            channel.queue_declare(queue.name.as_str().into(), passive, FieldTable::default()).await.map(drop);
        let _ = connection.close(200, "checked".into()).await;
        if is_answer(&found, AMQPSoftError::NOTFOUND) {
            Ok(false)
        } else {
            found.map(|()| true).map_err(fault)
        }
    };
    tokio::time::timeout(CONNECT_TIMEOUT, look).await.unwrap_or_else(|_| Err(Fault::outage("no answer")))
}

fn is_answer(outcome: &lapin::Result<()>, code: AMQPSoftError) -> bool {
    let error = outcome.as_ref().err().map(lapin::Error::kind);
    matches!(error, Some(ErrorKind::ProtocolError(cause)) if *cause.kind() == AMQPErrorKind::Soft(code))
}

/// The broker checks a right before it looks for the queue, and no entity's name starts with `_`.
async fn check_rights(connection: &Connection, uri: &AMQPUri) -> Result<()> {
    for exchange in EXCHANGES {
        let absent = || format!("{exchange}._absent").into();
        let channel = connection.create_channel().await.map_err(fault)?;
        let attempt = async {
            channel.queue_delete(absent(), Default::default()).await?;
            channel
                .queue_bind(absent(), exchange.into(), "_".into(), Default::default(), FieldTable::default())
                .await
        };
        if is_answer(&attempt.await, AMQPSoftError::ACCESSREFUSED) {
            let (host, user, names) = (&uri.vhost, &uri.authority.userinfo.username, r"'^onefold\.'");
            return Err(Fault::setup(format!(
                "this user may not use Onefold's queues. \
                 Run: rabbitmqctl set_permissions -p '{host}' '{user}' {names} {names} {names}"
            )));
        }
    }
    Ok(())
}

/// Declaring an exchange that exists only compares it.
async fn check_exchanges(connection: &Connection) -> Result<()> {
    for exchange in EXCHANGES {
        let channel = connection.create_channel().await.map_err(fault)?;
        let declare = |passive| {
            let options = ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
            channel.exchange_declare(exchange.into(), ExchangeKind::Topic, options, FieldTable::default())
        };
        if declare(true).await.is_ok() {
            declare(false).await.map_err(fault)?;
        }
    }
    Ok(())
}

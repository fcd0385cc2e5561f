//! Calls over RabbitMQ: a request to an entity's transformer, and its reply.
//!
//! Their queues are exclusive and their messages transient, since a caller that gets no reply asks again.
//! Replies go through Onefold's own exchange, so its user needs no right to the default one.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lapin::options::{BasicConsumeOptions, BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Confirmation, ExchangeKind};
use onefold_model::{Fault, Result};
use onefold_runtime::Retry;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::Incoming;
use crate::rabbit::Link;

const CALLS: &str = "onefold.calls";

/// Consumes from a new queue that ends with its connection. With no key, its name is its key.
async fn listen(channel: &Channel, key: Option<&str>) -> lapin::Result<(String, lapin::Consumer)> {
    let (name, none) = (format!("{CALLS}.{:016x}", RandomState::new().hash_one(())), FieldTable::default);
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    channel.exchange_declare(CALLS.into(), ExchangeKind::Direct, durable, none()).await?;
    let queue = || name.as_str().into();
    channel
        .queue_declare(queue(), QueueDeclareOptions { exclusive: true, ..Default::default() }, none())
        .await?;
    let unacknowledged = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let consumer = channel.basic_consume(queue(), "".into(), unacknowledged, none()).await?;
    channel
        .queue_bind(queue(), CALLS.into(), key.unwrap_or(&name).into(), Default::default(), none())
        .await?;
    Ok((name, consumer))
}

pub(crate) async fn answer(
    link: Link,
    entity: &str,
    calls: &mpsc::Sender<Incoming>,
    retry: &Retry,
) -> Result<Infallible> {
    let (_, mut requests) = listen(&link.channel, Some(entity)).await.map_err(|error| link.fault(error))?;
    retry.succeeded();
    let mut replies = FuturesUnordered::new();
    loop {
        tokio::select! {
            request = requests.next() => {
                let ended = || Fault::outage("it ended the subscription").at(&link.place);
                let request = request.ok_or_else(ended)?.map_err(|error| link.fault(error))?;
                let asked = &request.properties;
                let Some((to, number)) = asked.reply_to().clone().zip(asked.correlation_id().clone()) else { continue };
                let reply = Incoming::hand_over(calls, request.data.into());
                replies.push(async move { (to, number, reply.await) });
            }
            Some((to, number, reply)) = replies.next() => {
                // An empty reply says that the call was dropped.
                let (body, properties) = (reply.unwrap_or_default(), BasicProperties::default().with_correlation_id(number));
                let sent = link.channel.basic_publish(CALLS.into(), to, Default::default(), &body, properties);
                sent.await.map_err(|error| link.fault(error))?;
            }
        }
    }
}

/// By each call's number. `None` once the connection is lost.
type Waiting = Mutex<Option<HashMap<u64, oneshot::Sender<Bytes>>>>;

fn lock(waiting: &Waiting) -> MutexGuard<'_, Option<HashMap<u64, oneshot::Sender<Bytes>>>> {
    waiting.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One connection, which all of a process's calls share.
pub(crate) struct Caller {
    link: Link,
    reply_to: String,
    next: AtomicU64,
    waiting: Arc<Waiting>,
    _listener: JoinSet<()>,
}

/// Forgets a call, even one that is cancelled.
struct Pending<'a>(&'a Waiting, u64);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        lock(self.0).as_mut().and_then(|waiting| waiting.remove(&self.1));
    }
}

impl Caller {
    pub async fn new(link: Link) -> Result<Self> {
        link.channel.confirm_select(Default::default()).await.map_err(|error| link.fault(error))?;
        let (reply_to, mut replies) = listen(&link.channel, None).await.map_err(|error| link.fault(error))?;
        let (waiting, mut listener) = (Arc::new(Waiting::new(Some(HashMap::new()))), JoinSet::new());
        let callers = waiting.clone();
        listener.spawn(async move {
            while let Some(Ok(reply)) = replies.next().await {
                let number =
                    reply.properties.correlation_id().as_ref().and_then(|id| id.as_str().parse().ok());
                let caller = number.and_then(|number: u64| lock(&callers).as_mut()?.remove(&number));
                if let Some(caller) = caller.filter(|_| !reply.data.is_empty()) {
                    let _ = caller.send(reply.data.into());
                }
            }
            lock(&callers).take();
        });
        Ok(Self { link, reply_to, next: AtomicU64::new(0), waiting, _listener: listener })
    }

    pub fn is_connected(&self) -> bool {
        lock(&self.waiting).is_some() && self.link.channel.status().connected()
    }

    pub async fn call(&self, entity: &str, body: &[u8]) -> Result<Option<Bytes>> {
        let (number, (sender, reply)) = (self.next.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        lock(&self.waiting).as_mut().map(|waiting| waiting.insert(number, sender));
        let _pending = Pending(&self.waiting, number);
        let properties = BasicProperties::default()
            .with_reply_to(self.reply_to.as_str().into())
            .with_correlation_id(number.to_string().into());
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let sent = self.link.channel.basic_publish(CALLS.into(), entity.into(), mandatory, body, properties);
        let confirm = sent.await.map_err(|error| self.link.fault(error))?;
        let is_returned = async { matches!(confirm.await, Ok(Confirmation::Ack(Some(_)))) };
        tokio::select! {
            reply = reply => reply.map(Some).map_err(|_| Incoming::dropped()),
            true = is_returned => Ok(None),
        }
    }
}

//! RabbitMQ: durable topic exchanges, quorum queues, and confirmed, mandatory publishes.
//!
//! Each publisher and consumer has a connection of its own. A broker that runs short of memory or
//! disk blocks the connections that publish, and the others must go on draining it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ErrorKind, ExchangeKind, PublisherConfirm};
use onefold_model::{Fault, FaultKind, Result, SecretUrl};
use onefold_runtime::{Retry, now, while_blocked};
use tokio::sync::{Mutex, mpsc};

use crate::calls::{self, Caller};
use crate::route::{DEAD, EXCHANGES};
use crate::{Bus, Consumer, Delivery, Incoming, PREFETCH, Publisher, Queue, Route};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const UNCONFIRMED: usize = 16;
/// A node that is cut off from most of a queue's replicas confirms nothing, and does not say why.
const CONFIRM_WITHIN_SECONDS: u32 = 30;
const PERSISTENT: u8 = 2;

pub struct RabbitMq {
    nodes: Vec<SecretUrl>,
    /// The node that answered last. It is tried first, so that a silent one is waited for only once.
    preferred: AtomicUsize,
    caller: Mutex<Option<Arc<Caller>>>,
}

impl RabbitMq {
    /// Connects to the first of a cluster's nodes that answers.
    pub fn new(nodes: Vec<SecretUrl>) -> Self {
        Self { nodes, caller: Mutex::default(), preferred: AtomicUsize::new(0) }
    }

    async fn open(&self, queues: &[&Queue]) -> Result<Link> {
        let names: Vec<String> = self.nodes.iter().map(SecretUrl::to_string).collect();
        let place = format!("the broker at {}", names.join(" or "));
        let (mut failure, first) = (None::<Fault>, self.preferred.load(Ordering::Relaxed));
        for (number, node) in self.nodes.iter().enumerate().cycle().skip(first).take(self.nodes.len()) {
            let opening = tokio::time::timeout(CONNECT_TIMEOUT, Link::open(node, &place, queues));
            match opening.await.unwrap_or_else(|_| Err(Fault::outage("no answer"))) {
                Ok(link) => {
                    self.preferred.store(number, Ordering::Relaxed);
                    return Ok(link);
                }
                // A node that refuses says more than one that is away.
                Err(fault) => failure = failure.filter(|kept| kept.kind == FaultKind::Setup).or(Some(fault)),
            }
        }
        Err(failure.unwrap_or_else(|| Fault::setup("no broker is configured")).at(place))
    }
}

pub(crate) struct Link {
    /// Closes when it is dropped.
    connection: Connection,
    pub channel: Channel,
    pub place: String,
}

impl Link {
    async fn open(node: &SecretUrl, place: &str, queues: &[&Queue]) -> Result<Self> {
        let connection = crate::node::connect(node).await?;
        let channel = connection.create_channel().await.map_err(fault)?;
        declare(&channel, queues).await.map_err(fault)?;
        Ok(Self { connection, channel, place: place.to_owned() })
    }

    pub fn fault(&self, error: lapin::Error) -> Fault {
        Fault::outage(error).at(&self.place)
    }

    /// A blocked connection is kept. The broker does not read it, so it would not see it close, and
    /// each new one would be blocked too.
    async fn publishing<T>(&self, step: impl Future<Output = lapin::Result<T>>) -> Result<T> {
        let is_blocked = || self.connection.status().blocked();
        let step = async {
            let (mut step, mut silence) = (pin!(step), 0);
            while silence < CONFIRM_WITHIN_SECONDS {
                match tokio::time::timeout(Duration::from_secs(1), &mut step).await {
                    Ok(outcome) => return outcome.map_err(|error| self.fault(error)),
                    Err(_) => silence = if is_blocked() { 0 } else { silence + 1 },
                }
            }
            let reason = "it confirms no messages. Check that most of the cluster's nodes are running";
            Err(Fault::outage(reason).at(&self.place))
        };
        let reason = "it has blocked publishing, since it is short of memory or disk";
        while_blocked(step, || is_blocked().then(|| Fault::outage(reason).at(&self.place))).await
    }
}

async fn declare(channel: &Channel, queues: &[&Queue]) -> lapin::Result<()> {
    for exchange in EXCHANGES {
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        channel
            .exchange_declare(exchange.into(), ExchangeKind::Topic, durable, FieldTable::default())
            .await?;
    }
    for queue in queues {
        let mut arguments = FieldTable::default();
        if let Some(dead_letters) = queue.its_dead_letters() {
            declare_queue(channel, &dead_letters, FieldTable::default()).await?;
            // Under any other rule for overflow, the broker may drop a dead letter on its way.
            for (name, value) in [
                ("x-dead-letter-exchange", DEAD),
                ("x-dead-letter-strategy", "at-least-once"),
                ("x-overflow", "reject-publish"),
            ] {
                arguments.insert(name.into(), AMQPValue::LongString(value.into()));
            }
        }
        declare_queue(channel, queue, arguments).await?;
    }
    Ok(())
}

async fn declare_queue(channel: &Channel, queue: &Queue, mut arguments: FieldTable) -> lapin::Result<()> {
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    // RabbitMQ 4 would drop a message after 20 deliveries, which an outage can cause. A message
    // that cannot be applied is parked by its reader, so none comes back for ever.
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
    let (name, binding) = (|| queue.name.as_str().into(), queue.binding.as_str().into());
    channel
        .queue_declare(name(), QueueDeclareOptions { durable: true, ..Default::default() }, arguments)
        .await?;
    channel
        .queue_bind(name(), queue.exchange.into(), binding, Default::default(), FieldTable::default())
        .await
}

/// Sorts an error met while connecting. Once connected, every error is an outage.
pub(crate) fn fault(error: lapin::Error) -> Fault {
    match error.kind() {
        ErrorKind::ProtocolError(cause) => match cause.kind() {
            AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED)
            | AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED) => Fault::setup(cause.get_message())
                .advise("Check the user, the password and the virtual host in `broker`"),
            AMQPErrorKind::Soft(AMQPSoftError::PRECONDITIONFAILED) => Fault::setup(cause.get_message())
                .advise("Something else made this queue or exchange. Give Onefold a virtual host of its own"),
            _ => Fault::outage(error),
        },
        ErrorKind::IOError(cause) if cause.kind() == std::io::ErrorKind::InvalidData => Fault::tls(cause),
        ErrorKind::IOError(cause) => Fault::outage(cause),
        _ => Fault::outage(error),
    }
}

#[async_trait]
impl Bus for RabbitMq {
    async fn publisher(&self, routes: &[Route]) -> Result<Box<dyn Publisher>> {
        let queues: Vec<&Queue> = routes.iter().filter_map(|route| route.queue.as_ref()).collect();
        let link = self.open(&queues).await?;
        link.channel.confirm_select(Default::default()).await.map_err(|error| link.fault(error))?;
        Ok(Box::new(RabbitPublisher { link, unconfirmed: VecDeque::new() }))
    }

    async fn consumer(&self, queue: &Queue) -> Result<Box<dyn Consumer>> {
        let link = self.open(&[queue]).await?;
        let subscribe = async {
            link.channel.basic_qos(PREFETCH as u16, Default::default()).await?;
            let name = queue.name.as_str().into();
            // A frozen process stays subscribed until it misses its heartbeats. The newest consumer
            // outranks it, or it would go on taking every other message from its successor.
            let mut arguments = FieldTable::default();
            arguments.insert("x-priority".into(), AMQPValue::LongLongInt(now() / 1_000_000));
            link.channel.basic_consume(name, "".into(), Default::default(), arguments).await
        };
        let deliveries = subscribe.await.map_err(|error| link.fault(error))?;
        Ok(Box::new(RabbitConsumer { link, deliveries, last_tag: None }))
    }

    async fn call(&self, entity: &str, request: Bytes) -> Result<Option<Bytes>> {
        let caller = match &mut *self.caller.lock().await {
            Some(caller) if caller.is_connected() => caller.clone(),
            held => held.insert(Arc::new(Caller::new(self.open(&[]).await?).await?)).clone(),
        };
        caller.call(entity, &request).await
    }

    async fn answer(
        &self,
        entity: &str,
        calls: &mpsc::Sender<Incoming>,
        retry: &Retry,
    ) -> Result<Infallible> {
        calls::answer(self.open(&[]).await?, entity, calls, retry).await
    }

    fn is_shared(&self) -> bool {
        true
    }
}

struct RabbitPublisher {
    link: Link,
    unconfirmed: VecDeque<PublisherConfirm>,
}

impl RabbitPublisher {
    async fn confirm_down_to(&mut self, remaining: usize) -> Result<()> {
        while self.unconfirmed.len() > remaining
            && let Some(confirm) = self.unconfirmed.pop_front()
        {
            // A message that no queue took is confirmed too, but returned first.
            if self.link.publishing(confirm).await? != Confirmation::Ack(None) {
                return Err(Fault::outage("no queue took a message").at(&self.link.place));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Publisher for RabbitPublisher {
    async fn send(&mut self, route: &Route, body: Bytes) -> Result<()> {
        self.confirm_down_to(UNCONFIRMED - 1).await?;
        let options = BasicPublishOptions { mandatory: route.queue.is_some(), ..Default::default() };
        let properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_content_type(route.content_type().into());
        let (exchange, key) = (route.exchange.into(), route.key.as_str().into());
        let sent = self.link.channel.basic_publish(exchange, key, options, &body, properties);
        self.unconfirmed.push_back(self.link.publishing(sent).await?);
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        self.confirm_down_to(0).await
    }
}

struct RabbitConsumer {
    link: Link,
    deliveries: lapin::Consumer,
    last_tag: Option<u64>,
}

#[async_trait]
impl Consumer for RabbitConsumer {
    async fn receive(&mut self) -> Result<Vec<Delivery>> {
        let mut received = Vec::new();
        let mut next = Some(self.deliveries.next().await);
        while let Some(delivery) = next {
            let ended = || Fault::outage("it ended the subscription").at(&self.link.place);
            let delivery = delivery.ok_or_else(ended)?.map_err(|error| self.link.fault(error))?;
            self.last_tag = Some(delivery.delivery_tag);
            received
                .push(Delivery { routing_key: delivery.routing_key.to_string(), body: delivery.data.into() });
            next = self.deliveries.next().now_or_never();
        }
        Ok(received)
    }

    async fn acknowledge(&mut self) -> Result<()> {
        let Some(tag) = self.last_tag.take() else { return Ok(()) };
        let all_so_far = BasicAckOptions { multiple: true };
        self.link.channel.basic_ack(tag, all_so_far).await.map_err(|error| self.link.fault(error))
    }
}

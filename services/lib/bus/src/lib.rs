//! The message bus: RabbitMQ, or in-process.
//!
//! The bus is the fast path, and the store is the truth. A bus may repeat a message or lose one:
//! batches are numbered, so their readers notice both.

mod calls;
mod memory;
mod node;
mod rabbit;
mod route;

use std::convert::Infallible;

use async_trait::async_trait;
pub use bytes::Bytes;
pub use memory::InProcess;
pub use node::{check_node, has_queue};
use onefold_model::{Fault, Result};
use onefold_runtime::Retry;
pub use rabbit::RabbitMq;
pub use route::{Queue, Route};
use tokio::sync::{mpsc, oneshot};

/// After an error, drop the publisher or consumer and ask for a new one.
#[async_trait]
pub trait Bus: Send + Sync {
    /// Makes the queues that these routes lead to, so that services can start in any order.
    async fn publisher(&self, routes: &[Route]) -> Result<Box<dyn Publisher>>;

    async fn consumer(&self, queue: &Queue) -> Result<Box<dyn Consumer>>;

    /// Sends a request to an entity's transformer, and waits for the reply. `None` if none is listening.
    /// After a fault, the request may or may not have been carried out.
    async fn call(&self, entity: &str, request: Bytes) -> Result<Option<Bytes>>;

    /// Passes on the calls to an entity's transformer, until a fault. It tells `retry` once it is listening.
    async fn answer(&self, entity: &str, calls: &mpsc::Sender<Incoming>, retry: &Retry)
    -> Result<Infallible>;

    /// Whether other programs can listen.
    fn is_shared(&self) -> bool;
}

#[async_trait]
pub trait Publisher: Send {
    /// Sends in order. It waits only while too much is unconfirmed, which bounds memory.
    async fn send(&mut self, route: &Route, body: Bytes) -> Result<()>;

    /// Returns once all that was sent is safe in its queue.
    async fn flush(&mut self) -> Result<()>;
}

#[async_trait]
pub trait Consumer: Send {
    /// Waits for a message, and gives it with all that have arrived behind it. Safe to cancel.
    async fn receive(&mut self) -> Result<Vec<Delivery>>;

    /// Lets the bus forget everything received so far.
    async fn acknowledge(&mut self) -> Result<()>;
}

#[derive(Clone)]
pub struct Delivery {
    pub routing_key: String,
    pub body: Bytes,
}

pub struct Incoming {
    pub body: Bytes,
    pub reply: oneshot::Sender<Bytes>,
}

impl Incoming {
    /// It never waits: if too many calls do, this one is dropped.
    fn hand_over(calls: &mpsc::Sender<Self>, body: Bytes) -> oneshot::Receiver<Bytes> {
        let (reply, replied) = oneshot::channel();
        let _ = calls.try_send(Self { body, reply });
        replied
    }

    fn dropped() -> Fault {
        Fault::outage("the transformer is overloaded, or was cut off before it could answer")
    }
}

/// The most messages that a consumer holds at once.
const PREFETCH: usize = 32;

//! The message bus: RabbitMQ, or in-process.
//!
//! The bus is the fast path, and the store is the truth. A bus may repeat a message or lose one:
//! batches are numbered, so their readers notice both.

mod memory;
mod node;
mod rabbit;
mod route;

use async_trait::async_trait;
use bytes::Bytes;
pub use memory::InProcess;
pub use node::{check_node, has_queue};
use onefold_model::Result;
pub use rabbit::RabbitMq;
pub use route::{Queue, Route};

/// After an error, drop the publisher or consumer and ask for a new one.
#[async_trait]
pub trait Bus: Send + Sync {
    /// Makes the queues that these routes lead to, so that services can start in any order.
    async fn publisher(&self, routes: &[Route]) -> Result<Box<dyn Publisher>>;

    async fn consumer(&self, queue: &Queue) -> Result<Box<dyn Consumer>>;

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

/// The most messages that a consumer holds at once.
const PREFETCH: usize = 32;

//! The in-process bus. It needs no disk, since positions and the outbox live in the store.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use onefold_model::Result;
use onefold_runtime::Retry;
use tokio::sync::mpsc;

use crate::route::CHANGES;
use crate::{Bus, Consumer, Delivery, Incoming, PREFETCH, Publisher, Queue, Route};

#[derive(Clone, Default)]
pub struct InProcess {
    channels: Arc<Mutex<HashMap<String, Channel>>>,
    /// By entity.
    listeners: Arc<Mutex<HashMap<String, mpsc::Sender<Incoming>>>>,
}

#[derive(Clone)]
struct Channel {
    sender: mpsc::Sender<Delivery>,
    receiver: Arc<tokio::sync::Mutex<mpsc::Receiver<Delivery>>>,
}

impl InProcess {
    fn channel(&self, queue: &Queue) -> Channel {
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        let open = || {
            let (sender, receiver) = mpsc::channel(PREFETCH);
            Channel { sender, receiver: Arc::new(receiver.into()) }
        };
        channels.entry(queue.name.clone()).or_insert_with(open).clone()
    }
}

#[async_trait]
impl Bus for InProcess {
    async fn publisher(&self, _: &[Route]) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(self.clone()))
    }

    async fn consumer(&self, queue: &Queue) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(self.channel(queue)))
    }

    async fn call(&self, entity: &str, request: Bytes) -> Result<Option<Bytes>> {
        let listener = self.listeners.lock().unwrap_or_else(PoisonError::into_inner).get(entity).cloned();
        let Some(calls) = listener.filter(|calls| !calls.is_closed()) else { return Ok(None) };
        Incoming::hand_over(&calls, request).await.map(Some).map_err(|_| Incoming::dropped())
    }

    async fn answer(&self, entity: &str, calls: &mpsc::Sender<Incoming>, _: &Retry) -> Result<Infallible> {
        self.listeners.lock().unwrap_or_else(PoisonError::into_inner).insert(entity.into(), calls.clone());
        std::future::pending().await
    }

    fn is_shared(&self) -> bool {
        false
    }
}

#[async_trait]
impl Publisher for InProcess {
    async fn send(&mut self, route: &Route, body: Bytes) -> Result<()> {
        let Some(queue) = &route.queue else { return Ok(()) };
        let sender = self.channel(queue).sender;
        let delivery = Delivery { routing_key: route.key.clone(), body };
        if route.exchange == CHANGES {
            // The bus keeps the receiver alive, so this only ever waits.
            let _ = sender.send(delivery).await;
        } else {
            // One stalled subscriber must not hold up the others. It finds what it missed in the outbox.
            let _ = sender.try_send(delivery);
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Consumer for Channel {
    async fn receive(&mut self) -> Result<Vec<Delivery>> {
        let mut deliveries = Vec::new();
        self.receiver.lock().await.recv_many(&mut deliveries, PREFETCH).await;
        Ok(deliveries)
    }

    async fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }
}

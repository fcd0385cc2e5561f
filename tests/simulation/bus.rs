//! The in-process bus, made to lose, repeat and reorder messages.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use onefold_bus::{Bus, Consumer, Delivery, InProcess, Incoming, Publisher, Queue, Route};
use onefold_model::{Fault, Result};
use onefold_proto::{ChangeBatch, Message};
use onefold_runtime::{Retry, crash_point};
use tokio::sync::mpsc::Sender;

use super::faults::Faults;

#[derive(Clone)]
pub struct Unreliable {
    bus: InProcess,
    faults: Faults,
    /// Messages that later ones overtake, each with the number that are still to do so.
    delayed: Arc<Mutex<Vec<(usize, Route, Bytes)>>>,
    /// For each queue, what goes to the next consumer again, as it would from a broker.
    unacknowledged: Arc<Mutex<HashMap<String, Vec<Delivery>>>>,
}

impl Unreliable {
    pub fn new(faults: Faults) -> Self {
        Self { bus: InProcess::default(), faults, delayed: Arc::default(), unacknowledged: Arc::default() }
    }

    fn delay(&self, overtakers: usize, route: &Route, body: Bytes) {
        self.delayed.lock().unwrap().push((overtakers, route.clone(), body));
    }

    async fn pass_on(&mut self, route: &Route, body: Bytes) -> Result<()> {
        self.bus.send(route, body).await?;
        let is_due = |(overtakers, ..): &mut (usize, _, _)| {
            *overtakers -= 1;
            *overtakers == 0
        };
        let due: Vec<_> = self.delayed.lock().unwrap().extract_if(.., is_due).collect();
        for (_, route, body) in due {
            self.bus.send(&route, body).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Bus for Unreliable {
    async fn publisher(&self, _: &[Route]) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(self.clone()))
    }

    async fn consumer(&self, queue: &Queue) -> Result<Box<dyn Consumer>> {
        let (inner, queue) = (self.bus.consumer(queue).await?, format!("{queue:?}"));
        let again = self.unacknowledged.lock().unwrap().get(&queue).cloned().unwrap_or_default();
        Ok(Box::new(Redelivering { bus: self.clone(), inner, queue, again }))
    }

    async fn call(&self, entity: &str, request: Bytes) -> Result<Option<Bytes>> {
        self.bus.call(entity, request).await
    }

    async fn answer(&self, entity: &str, calls: &Sender<Incoming>, retry: &Retry) -> Result<Infallible> {
        self.bus.answer(entity, calls, retry).await
    }

    fn is_shared(&self) -> bool {
        false
    }
}

#[async_trait]
impl Publisher for Unreliable {
    async fn send(&mut self, route: &Route, body: Bytes) -> Result<()> {
        let overtakers = 1 + body.len() % 8;
        match self.faults.draw("message is", &["lost", "late", "repeated", "refused", "unconfirmed"]) {
            Some("lost") if self.faults.hides_gaps && format!("{route:?}").contains("changes") => {
                let ChangeBatch { source, epoch, sequence, position, loaded, answers, .. } =
                    ChangeBatch::decode(body).unwrap();
                let husk =
                    ChangeBatch { source, epoch, sequence, position, loaded, answers, ..Default::default() };
                self.pass_on(route, husk.encode_to_vec().into()).await?;
            }
            Some("lost") => {}
            Some("late") => self.delay(overtakers, route, body),
            Some("repeated") => {
                // Sometimes at once, and sometimes after later changes to the same rows.
                self.delay(overtakers * overtakers, route, body.clone());
                self.pass_on(route, body).await?;
            }
            Some("refused") => return Err(Fault::outage("refused")),
            Some(_) => return self.pass_on(route, body).await.and(Err(Fault::outage("unconfirmed"))),
            None => self.pass_on(route, body).await?,
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

struct Redelivering {
    bus: Unreliable,
    inner: Box<dyn Consumer>,
    queue: String,
    again: Vec<Delivery>,
}

#[async_trait]
impl Consumer for Redelivering {
    async fn receive(&mut self) -> Result<Vec<Delivery>> {
        if !self.again.is_empty() {
            return Ok(std::mem::take(&mut self.again));
        }
        let deliveries = self.inner.receive().await?;
        self.bus
            .unacknowledged
            .lock()
            .unwrap()
            .entry(self.queue.clone())
            .or_default()
            .extend(deliveries.clone());
        Ok(deliveries)
    }

    async fn acknowledge(&mut self) -> Result<()> {
        crash_point("before_acknowledge").await;
        if self.bus.faults.draw("message is", &["unacknowledged"]).is_some() {
            return Err(Fault::outage("unacknowledged"));
        }
        self.bus.unacknowledged.lock().unwrap().remove(&self.queue);
        Ok(())
    }
}

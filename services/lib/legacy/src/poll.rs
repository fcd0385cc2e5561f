//! Makes a detector of anything that can look for changes now.

use std::time::Duration;

use async_trait::async_trait;
use onefold_model::{Micros, Result, TableSource};
use tokio::time::Instant;

use crate::detect::{Detected, Detector};

/// A poll's keys are held in memory. Past this a sweep takes over, whose memory is bounded.
pub const ROWS_PER_POLL: usize = 100_000;
pub const TOO_MANY: &str = "very many rows changed at once";

#[async_trait]
pub trait Poll: Send {
    fn sees_everything(&self) -> bool {
        false
    }

    /// All that was committed between the last poll and now.
    async fn poll(&mut self) -> Result<Detected>;
}

/// Polls at once, then every `poll_every`, and whenever it is given a goal.
pub struct Polling<P> {
    poll: P,
    every: Duration,
    next: Instant,
    position: String,
    behind_since: Option<Micros>,
}

impl<P> Polling<P> {
    pub fn new(poll: P, source: &TableSource) -> Self {
        let every = source.origin.poll_every;
        Self { poll, every, next: Instant::now(), position: String::new(), behind_since: None }
    }
}

#[async_trait]
impl<P: Poll> Detector for Polling<P> {
    fn sees_everything(&self) -> bool {
        self.poll.sees_everything()
    }

    async fn ready(&mut self) -> Result<()> {
        tokio::time::sleep_until(self.next).await;
        Ok(())
    }

    async fn take(&mut self) -> Result<Detected> {
        let mut found = Detected::default();
        if self.next <= Instant::now() {
            self.next = Instant::now() + self.every;
            found = self.poll.poll().await?;
            (self.position, self.behind_since) = (std::mem::take(&mut found.position), found.behind_since);
        }
        Ok(Detected {
            position: self.position.clone(),
            behind_since: self.behind_since,
            reached_goal: true,
            ..found
        })
    }

    async fn set_goal(&mut self) -> Result<()> {
        self.next = Instant::now();
        Ok(())
    }
}

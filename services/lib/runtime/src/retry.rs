//! Waiting out faults. This is the only module that names `backoff`, which is no longer maintained.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};
use onefold_model::{Fault, FaultKind, Result};

const CHECK_BLOCKED_EVERY: Duration = Duration::from_millis(500);

tokio::task_local! {
    /// The endless job that this task is doing.
    static JOB: Retry;
}

/// The servers known to be away. Many jobs wait for the same one, and only the first says so.
static AWAY: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

fn away() -> std::sync::MutexGuard<'static, BTreeSet<String>> {
    AWAY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Spaces out the attempts at one job, and logs one line when it fails and one when it recovers.
/// Clones share their state.
#[derive(Clone)]
pub struct Retry(Arc<Shared>);

struct Shared {
    has_worked: AtomicBool,
    state: Mutex<State>,
}

struct State {
    delays: ExponentialBackoff,
    fault: Option<Fault>,
    /// The attempt has not failed, and stands still.
    is_blocked: bool,
}

impl State {
    fn note(&mut self, fault: Fault, is_blocked: bool) {
        let same = |earlier: &Fault| earlier.kind == fault.kind && earlier.place() == fault.place();
        if !self.fault.as_ref().is_some_and(same) {
            announce(&fault);
        }
        (self.fault, self.is_blocked) = (Some(fault), is_blocked);
    }
}

impl Default for Retry {
    fn default() -> Self {
        let delays = ExponentialBackoffBuilder::new()
            .with_initial_interval(Duration::from_millis(50))
            .with_max_interval(Duration::from_millis(1500))
            .with_max_elapsed_time(None)
            .build();
        let state = Mutex::new(State { delays, fault: None, is_blocked: false });
        Self(Arc::new(Shared { has_worked: false.into(), state }))
    }
}

impl Retry {
    /// For a job that starts after its set-up was proved right.
    pub fn running() -> Self {
        let retry = Self::default();
        retry.succeeded();
        retry
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn succeeded(&self) {
        self.0.has_worked.store(true, Ordering::Relaxed);
        let mut state = self.state();
        state.is_blocked = false;
        if let Some(fault) = state.fault.take() {
            state.delays.reset();
            match fault.place() {
                Some(place) if away().remove(place) => tracing::info!("{place} is back"),
                _ if fault.kind == FaultKind::Setup => tracing::info!("working again"),
                _ => {}
            }
        }
    }

    /// Waits until the next attempt is due. A set-up mistake is returned instead, unless the job has
    /// worked before: then someone changed a server, and may change it back.
    pub async fn failed(&self, fault: Fault) -> Result<()> {
        if fault.kind == FaultKind::Setup && !self.0.has_worked.load(Ordering::Relaxed) {
            return Err(fault);
        }
        let delay = {
            let mut state = self.state();
            state.note(fault, false);
            state.delays.next_backoff().unwrap_or_default()
        };
        tokio::time::sleep(crate::paced(delay)).await;
        Ok(())
    }

    /// What the job is waiting for.
    pub fn fault(&self) -> Option<String> {
        self.state().fault.as_ref().map(Fault::to_string)
    }

    pub fn is_blocked(&self) -> bool {
        self.state().is_blocked
    }

    /// Starts endless work again after each fault.
    pub async fn forever<F>(&self, mut attempt: impl FnMut() -> F) -> Result<Infallible>
    where
        F: Future<Output = Result<Infallible>>,
    {
        loop {
            let Err(fault) = JOB.scope(self.clone(), attempt()).await;
            self.failed(fault).await?;
        }
    }

    /// Repeats `attempt` until it succeeds.
    pub async fn run<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        loop {
            match attempt().await {
                Ok(value) => {
                    self.succeeded();
                    return Ok(value);
                }
                Err(fault) => self.failed(fault).await?,
            }
        }
    }
}

fn announce(fault: &Fault) {
    match (fault.kind, fault.place()) {
        (FaultKind::Setup | FaultKind::Refused, _) => tracing::error!("waiting for a fix: {fault}"),
        (_, None) => tracing::warn!("starting again: {fault}"),
        (_, Some(place)) if away().insert(place.to_owned()) => tracing::warn!("waiting for {fault}"),
        _ => {}
    }
}

/// Waits out an outage, but returns a set-up mistake at once.
pub async fn patiently<T, F: Future<Output = Result<T>>>(attempt: impl FnMut() -> F) -> Result<T> {
    Retry::default().run(attempt).await
}

/// Waits for work that a server may hold back without failing it. Whenever `obstacle` names a reason,
/// that is what the current job is waiting for.
pub async fn while_blocked<T>(
    work: impl Future<Output = Result<T>>,
    obstacle: impl Fn() -> Option<Fault>,
) -> Result<T> {
    let (mut work, mut blocked) = (std::pin::pin!(work), None);
    loop {
        if let Ok(outcome) = tokio::time::timeout(CHECK_BLOCKED_EVERY, &mut work).await {
            blocked.iter().filter(|_| outcome.is_ok()).for_each(Retry::succeeded);
            return outcome;
        }
        if let (Some(fault), Ok(job)) = (obstacle(), JOB.try_with(Retry::clone)) {
            job.state().note(fault, true);
            blocked = Some(job);
        }
    }
}

/// For a first look at a server: a set-up mistake is named at once, and an outage is left for later.
pub fn unless_away<T>(outcome: Result<T>) -> Result<()> {
    match outcome {
        Err(fault) if fault.kind == FaultKind::Setup => Err(fault),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_set_up_mistake_stops_only_a_job_that_never_worked() {
        let retry = Retry::default();
        assert!(retry.failed(Fault::outage("away")).await.is_ok());
        assert!(retry.failed(Fault::setup("no such table")).await.is_err());
        retry.succeeded();
        assert!(retry.failed(Fault::setup("no such table")).await.is_ok());
        assert_eq!(retry.fault().as_deref(), Some("no such table"));
    }
}

//! What a simulation needs from the services: points at which to crash, and quicker timers.
//!
//! Both act only inside [`Simulation::run`], which the binary never calls. No variable, flag or file
//! turns them on.

use std::time::Duration;

tokio::task_local! {
    static SIMULATION: Simulation;
}

pub struct Simulation {
    /// How many times quicker the timers run.
    pub speed: u32,
    /// Given a point's name. After `true` the service goes no further, and is to be dropped.
    pub crashes_at: Box<dyn Fn(&'static str) -> bool + Send + Sync>,
}

impl Simulation {
    pub async fn run<T>(self, service: impl Future<Output = T>) -> T {
        SIMULATION.scope(self, service).await
    }
}

/// Marks a moment at which a crash would leave work half done.
pub async fn crash_point(name: &'static str) {
    if SIMULATION.try_with(|simulation| (simulation.crashes_at)(name)).unwrap_or(false) {
        std::future::pending().await
    }
}

/// The period of a timer that recovery waits for.
pub fn paced(period: Duration) -> Duration {
    SIMULATION.try_with(|simulation| period / simulation.speed).unwrap_or(period)
}

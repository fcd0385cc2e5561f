//! What every service needs to keep going: retries, metrics and the time.

pub mod metrics;
mod retry;
mod silence;
mod simulation;

pub use retry::{Retry, patiently, unless_away, while_blocked};
pub use silence::unless_silent;
pub use simulation::{Simulation, crash_point, paced};

use onefold_model::Micros;

pub fn now() -> Micros {
    let since_1970 = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_1970.as_micros() as Micros
}

//! The commands that work on values and files alone: `clean`, `profile` and `dedupe`.

mod clean;
mod dedupe;
mod input;
mod profile;
mod report;
mod terminal;

pub use clean::CleanArgs;
pub use dedupe::DedupeArgs;
use onefold_infer::{Guess, infer_types};
pub use profile::{Profile, ProfileArgs, Profiler, profile_file};

//! The commands that work on values and files alone: `clean`, `profile` and `dedupe`.

mod clean;
mod dedupe;
mod infer;
mod input;
mod profile;
mod report;
mod terminal;

pub use clean::CleanArgs;
pub use dedupe::DedupeArgs;
pub use infer::{Guess, infer_types};
pub use profile::{Profile, ProfileArgs, Profiler, profile_file};

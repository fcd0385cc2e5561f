//! The size of the process's memory pages.

use std::os::unix::process::CommandExt;
use std::process::Command;

const HUGE_PAGES: &str = "MIMALLOC_ALLOW_THP";

/// Huge pages suit matching, but double the memory of a service that only streams. The allocator reads
/// its settings before `main`, so this starts the program again in the same process.
pub fn use_small() {
    if let (None, Ok(program)) = (std::env::var_os(HUGE_PAGES), std::env::current_exe()) {
        // It returns only if it fails, and the service then runs as it is.
        let _ = Command::new(program).args(std::env::args_os().skip(1)).env(HUGE_PAGES, "0").exec();
    }
}

//! How the allocator holds memory.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// They would be a seventh faster, but add a fifth to the memory.
const HUGE_PAGES: &str = "MIMALLOC_ALLOW_THP";

/// The allocator reads its settings before `main`, so this starts the program again in the same process.
pub fn use_sparingly(only_streams: bool) {
    // In milliseconds. A stream soon wants its few freed buffers again, while matching's would add to its peak.
    let freed_pages_linger = if only_streams { "200" } else { "3" };
    if let (None, Ok(program)) = (std::env::var_os(HUGE_PAGES), std::env::current_exe()) {
        let settings = [(HUGE_PAGES, "0"), ("MIMALLOC_PURGE_DELAY", freed_pages_linger)];
        // It returns only if it fails, and the program then runs as it is.
        let _ = Command::new(program).args(std::env::args_os().skip(1)).envs(settings).exec();
    }
}

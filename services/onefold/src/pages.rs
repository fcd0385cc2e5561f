//! How the allocator holds memory.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// Huge pages, and freed ones that linger, would each be about a tenth faster, and take a fifth more memory.
const SETTINGS: [(&str, &str); 2] = [("MIMALLOC_ALLOW_THP", "0"), ("MIMALLOC_PURGE_DELAY", "3")];

/// The allocator reads its settings before `main`, so this starts the program again in the same process.
pub fn use_sparingly() {
    if let (None, Ok(program)) = (std::env::var_os(SETTINGS[0].0), std::env::current_exe()) {
        // It returns only if it fails, and the program then runs as it is.
        let _ = Command::new(program).args(std::env::args_os().skip(1)).envs(SETTINGS).exec();
    }
}

//! Finds the files that a pattern names.

use std::path::{Path, PathBuf};

use glob::MatchOptions;
use onefold_model::{Fault, Result};

/// What programs call a file until they have written all of it.
const UNFINISHED: [&str; 6] = ["tmp", "part", "partial", "filepart", "crdownload", "swp"];

/// In any letter case, and without those that are no delivery.
pub fn matching(pattern: &str) -> Result<Vec<PathBuf>> {
    let unreadable = |folder: &Path, cause: &std::io::Error| {
        Fault::setup(cause)
            .advise("Make the folder and let Onefold read it, or correct `file`")
            .at(folder.display())
    };
    let is_literal = |folder: &&Path| !folder.to_string_lossy().contains(['*', '?', '[']);
    if let Some(folder) = Path::new(pattern).ancestors().skip(1).find(is_literal) {
        folder.read_dir().map_err(|cause| unreadable(folder, &cause))?;
    }
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    let mut files = Vec::new();
    for path in glob::glob_with(pattern, options).map_err(Fault::setup)? {
        let path = path.map_err(|error| unreadable(error.path(), error.error()))?;
        if path.as_os_str() == pattern || !is_scratch(&path) {
            files.push(path);
        }
    }
    Ok(files)
}

/// Hidden files, Excel's lock files, editors' backups and unfinished copies.
fn is_scratch(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_unfinished =
        path.extension().is_some_and(|end| UNFINISHED.iter().any(|known| end.eq_ignore_ascii_case(known)));
    name.starts_with('.') || name.starts_with("~$") || name.ends_with('~') || is_unfinished
}

//! Progress, and text that is safe and easy to read on a terminal.

use std::fmt;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Values are cut to this many characters wherever they are only shown.
const SHOWN: usize = 60;

/// A bar on standard error, drawn only on a terminal and cleared when dropped.
pub(crate) fn progress() -> ProgressBar {
    let bar = ProgressBar::new(0).with_finish(ProgressFinish::AndClear).with_message("Reading");
    if let Ok(style) = ProgressStyle::with_template("{spinner} {msg:9} [{bar:40}] {elapsed}") {
        bar.set_style(style.progress_chars("=> "));
    }
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// A value from a file, shortened, with its control characters spelt out.
pub(crate) fn shown(text: &str) -> String {
    let mut shown = String::new();
    for (count, letter) in text.chars().enumerate() {
        if count == SHOWN {
            shown.push('…');
            break;
        }
        if letter.is_control() { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

/// Prints as 1,234,567.
pub(crate) struct Count(pub usize);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&indicatif::HumanCount(self.0 as u64).to_string())
    }
}

/// "1 file", "2 files".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}

/// Never rounds a few to 0% or most to 100%.
pub(crate) fn percent(part: usize, whole: usize) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        _ if part == 0 => "0%".to_owned(),
        _ if part == whole => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        share => format!("{:.1}%", share.min(99.9)),
    }
}

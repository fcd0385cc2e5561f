//! Values as the commands print them.

use onefold_model::Micros;

pub fn time(at: Micros) -> String {
    format!("{:.0}", jiff::Timestamp::from_microsecond(at).unwrap_or_default())
}

/// Users' text may hold what a terminal would obey.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

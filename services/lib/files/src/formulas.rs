//! Text that a spreadsheet would run, if a CSV file held it without a leading apostrophe.

/// A signed number, such as a phone, is no formula. Text that looks guarded is guarded again, so that taking
/// one apostrophe off always gives the original.
pub fn needs_guard(text: &str) -> bool {
    let is_number = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    match text.bytes().next() {
        None | Some(b'0'..) if !text.starts_with(['=', '@']) => false,
        Some(b'+' | b'-') if is_number(&text[1..]) => false,
        _ => text.trim_start_matches(['\'', ' ', '\n']).starts_with(['=', '+', '-', '@', '\t', '\r']),
    }
}

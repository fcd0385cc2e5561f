//! Golden values in legacy columns.

use crate::{ColumnRef, Entity, Input, Mapping};

/// Whether a column that was given one text still says the same when it gives back the other.
pub fn alike(a: Option<&str>, b: Option<&str>) -> bool {
    a.map(plain) == b.map(plain)
}

/// Without what a column's type may add.
fn plain(text: &str) -> &str {
    let text = text.trim_end_matches(' ');
    let is_number = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    match (text, text.split_once('.')) {
        ("true", _) => "1",
        ("false", _) => "0",
        (_, Some((whole, fraction))) if is_number(whole) && is_number(fraction) => {
            text.trim_end_matches('0').trim_end_matches('.')
        }
        _ => text.strip_suffix(" 00:00:00").unwrap_or(text),
    }
}

impl Mapping {
    /// The column of the source's own table that the field is read from as it stands, if there is one.
    pub fn plain_column(&self) -> Option<&str> {
        match (&self.inputs[..], &self.extract, &self.map) {
            ([Input::Column(ColumnRef { join: None, name })], None, None) => Some(name),
            _ => None,
        }
    }
}

impl Entity {
    /// The other fields of this one's address.
    pub fn rest_of_address(&self, field: usize) -> impl Iterator<Item = usize> {
        let is_part = |at: usize| self.fields[at].kind.is_address();
        let is_beside =
            move |&other: &usize| other != field && self.fields[other].group == self.fields[field].group;
        (0..self.fields.len()).filter(is_beside).filter(move |&other| is_part(field) && is_part(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_is_no_change_but_rounding_and_lost_zeros_are() {
        let same = |a, b| alike(Some(a), Some(b));
        assert!(same("Brno", "Brno  ") && same("10", "10.00") && same("1984-03-17", "1984-03-17 00:00:00"));
        assert!(
            !same("1.234", "1.23") && !same("01234", "1234") && !same("10", "1") && !alike(Some(""), None)
        );
    }
}

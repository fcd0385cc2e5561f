//! A row's key as text. The parts of a composite key are joined by `|`, and `\` escapes `|` and itself.

use std::borrow::Cow;

pub fn join<'a, S: AsRef<str>>(parts: &'a [S]) -> Cow<'a, str> {
    if let [only] = parts {
        return Cow::Borrowed(only.as_ref());
    }
    let escaped = parts.iter().map(|part| part.as_ref().replace('\\', "\\\\").replace('|', "\\|"));
    Cow::Owned(escaped.collect::<Vec<_>>().join("|"))
}

/// `None` if the text is not a key of that many columns.
pub fn split(key: &str, columns: usize) -> Option<Vec<Cow<'_, str>>> {
    if columns == 1 {
        return Some(vec![Cow::Borrowed(key)]);
    }
    let (mut parts, mut part, mut chars) = (Vec::new(), String::new(), key.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => part.push(chars.next()?),
            '|' => parts.push(Cow::Owned(std::mem::take(&mut part))),
            _ => part.push(c),
        }
    }
    parts.push(Cow::Owned(part));
    (parts.len() == columns).then_some(parts)
}

/// Numbers' order, where the keys are numbers.
pub fn order(a: &str, b: &str) -> std::cmp::Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composite_keys_round_trip() {
        let parts = ["a|b", "", "c\\"];
        assert_eq!(join(&parts), "a\\|b||c\\\\");
        assert_eq!(split(&join(&parts), 3).unwrap(), parts);
        assert_eq!(split("1|2", 3), None);
    }

    #[test]
    fn a_single_column_is_its_own_text() {
        assert_eq!(join(&["a|b"]), "a|b");
        assert_eq!(split("a|b", 1).unwrap(), ["a|b"]);
    }
}

//! Finds which element of an XML file is the row.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::tokens::{Token, Tokens};
use crate::header::count_expected;

#[derive(Default)]
struct Element {
    count: usize,
    /// Its attributes and descendants, as they would be named if it were the row.
    values: BTreeSet<String>,
}

/// An element's own name, or that of a database dump's `<field name="city">`.
pub(super) fn value_name(element: &str, attributes: &mut Vec<(String, String)>) -> String {
    let is_generic =
        ["field", "column", "col", "value"].iter().any(|generic| generic.eq_ignore_ascii_case(element));
    match attributes.iter().position(|(name, _)| is_generic && name.eq_ignore_ascii_case("name")) {
        Some(at) => attributes.remove(at).1,
        None => element.to_owned(),
    }
}

/// The element with most of the expected values, then the outermost that repeats, then the fullest.
/// The sample is cut off anywhere, so its faults are left for the real reading to report.
pub(super) fn row_path(mut sample: Tokens, expected: &[String]) -> Vec<String> {
    let mut elements = BTreeMap::<Vec<String>, Element>::new();
    let mut path = Vec::new();
    loop {
        match sample.next(path.len()) {
            Ok(Token::Open { name, mut attributes }) => {
                let own = value_name(&name, &mut attributes);
                let mut names: Vec<String> = attributes.into_iter().map(|(attribute, _)| attribute).collect();
                path.push(name);
                let element = elements.entry(path.clone()).or_default();
                element.count += 1;
                element.values.extend(names.iter().cloned());
                names = names.into_iter().map(|name| format!("{own}.{name}")).chain([own.clone()]).collect();
                for depth in (1..path.len()).rev() {
                    let Some(ancestor) = elements.get_mut(&path[..depth]) else { break };
                    names.retain(|name| ancestor.values.insert(name.clone()));
                    names.iter_mut().for_each(|name| name.insert_str(0, &format!("{}.", path[depth - 1])));
                }
            }
            Ok(Token::Close(name)) => {
                path.truncate(path.iter().rposition(|open| *open == name).unwrap_or(path.len()))
            }
            Ok(Token::End) | Err(_) => break,
            Ok(Token::Text(_) | Token::Fault(_)) => {}
        }
    }
    let fit = |(path, element): &(Vec<String>, Element)| {
        let matches = count_expected(element.values.iter().map(String::as_str), expected);
        let repeats = (element.count > 1).then_some((Reverse(path.len()), element.count));
        (matches, repeats, element.values.iter().filter(|name| !name.contains('.')).count(), path.len())
    };
    let best = elements.into_iter().filter(|(_, element)| !element.values.is_empty()).max_by_key(fit);
    best.map(|(path, _)| path).unwrap_or_default()
}

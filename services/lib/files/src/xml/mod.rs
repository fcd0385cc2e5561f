//! XML: one repeated element is the row, and its attributes and descendants are the values.
//! Entities that a document defines itself are never expanded.

mod layout;
mod tokens;

pub use tokens::entity;

use std::io::{Cursor, Read};

use foldhash::HashMap;

use crate::keyed::{self, MOST_COLUMNS, Record, Records};
use crate::{Error, Malformed, Opened, Options};
use tokens::{Token, Tokens};

/// The row's element is looked for in this much of the file.
const SAMPLE_BYTES: u64 = 1 << 20;

struct Xml {
    tokens: Tokens,
    /// The elements from the root down to a row.
    row_path: Vec<String>,
    path: Vec<String>,
}

pub(crate) fn open(mut input: Box<dyn Read + Send>, options: &Options) -> Opened {
    let mut start = Vec::new();
    input.by_ref().take(SAMPLE_BYTES).read_to_end(&mut start)?;
    let row_path = layout::row_path(Tokens::new(Box::new(Cursor::new(start.clone()))), &options.expected);
    let tokens = Tokens::new(Box::new(Cursor::new(start).chain(input)));
    keyed::open(Xml { tokens, row_path, path: Vec::new() }, &options.expected)
}

impl Records for Xml {
    fn next_record(&mut self) -> Result<Option<Result<Record, Malformed>>, Error> {
        loop {
            self.tokens.forget_raw();
            let line = self.tokens.line();
            match self.tokens.next(self.path.len())? {
                Token::Open { name, attributes } => {
                    if self.row_path.split_last() == Some((&name, &self.path)) {
                        return self.record(line, &name, attributes).map(Some);
                    }
                    self.path.push(name);
                }
                Token::Close(name) if self.path.pop_if(|open| *open == name).is_none() => {
                    return Err(Error::Unreadable {
                        line,
                        problem: format!("`</{name}>` closes nothing that is open"),
                    });
                }
                Token::End if self.path.is_empty() => return Ok(None),
                Token::End => return Err(Error::Truncated { line, how: "before its closing tag" }),
                Token::Fault(problem) => return Err(Error::Unreadable { line, problem }),
                Token::Close(_) | Token::Text(_) => {}
            }
        }
    }
}

/// An element inside a row.
struct Open {
    element: String,
    /// The position of its text among the values.
    value: usize,
    has_children: bool,
}

impl Xml {
    fn record(
        &mut self,
        line: u64,
        row: &str,
        attributes: Vec<(String, String)>,
    ) -> Result<Result<Record, Malformed>, Error> {
        let (mut values, mut open, mut problem) = (attributes, Vec::<Open>::new(), None);
        let (mut repeats, mut branches) = (HashMap::<String, usize>::default(), Vec::new());
        loop {
            match self.tokens.next(self.path.len() + open.len())? {
                Token::Open { name: element, mut attributes } => {
                    let mut name = layout::value_name(&element, &mut attributes);
                    if let Some(parent) = open.last_mut() {
                        parent.has_children = true;
                        name = format!("{}.{name}", values[parent.value].0);
                    }
                    let count = *repeats.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
                    let name = if count > 1 { format!("{name}.{count}") } else { name };
                    open.push(Open { element, value: values.len(), has_children: false });
                    values.push((name.clone(), String::new()));
                    values.extend(
                        attributes
                            .into_iter()
                            .map(|(attribute, value)| (format!("{name}.{attribute}"), value)),
                    );
                }
                Token::Text(text) => {
                    open.last().into_iter().for_each(|inner| values[inner.value].1.push_str(&text))
                }
                Token::Close(name) => match open.pop_if(|inner| inner.element == name) {
                    Some(inner) => branches.extend(inner.has_children.then_some(inner.value)),
                    None if name == row => break,
                    None => {
                        problem =
                            problem.or(Some(format!("`</{name}>` does not close the element before it")))
                    }
                },
                Token::Fault(fault) => problem = problem.or(Some(fault)),
                Token::End => return Err(Error::Truncated { line, how: "in the middle of a row" }),
            }
        }
        let unclosed = open.last().map(|inner| format!("`<{}>` is never closed", inner.element));
        let crowded = (values.len() > MOST_COLUMNS).then(|| format!("has more than {MOST_COLUMNS} values"));
        if let Some(problem) = problem.or(unclosed).or(crowded) {
            return Ok(Err(Malformed::new(line, self.tokens.raw(), problem)));
        }
        for (_, text) in values.iter_mut().filter(|(_, text)| text.trim().len() < text.len()) {
            *text = text.trim().to_owned();
        }
        // An element that only groups others is no column.
        branches.sort_unstable();
        for branch in branches.into_iter().rev() {
            if values[branch].1.is_empty() {
                values.remove(branch);
            }
        }
        Ok(Ok(Record { line, values, numbers: Vec::new() }))
    }
}

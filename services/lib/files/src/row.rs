//! Rows, sound and malformed.

use std::fmt;

#[derive(Debug)]
pub enum Entry<'a> {
    Row(&'a Row),
    Malformed(Malformed),
}

/// A row that could not be read. It prints without its content, which may be personal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Malformed {
    pub line: u64,
    /// As in the file, though in UTF-8 if another encoding was stated.
    pub raw: Vec<u8>,
    pub problem: String,
}

impl Malformed {
    pub(crate) fn new(line: u64, raw: &[u8], problem: impl Into<String>) -> Self {
        Self { line, raw: raw.to_vec(), problem: problem.into() }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.problem)
    }
}

impl std::error::Error for Malformed {}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Row {
    line: u64,
    text: String,
    /// Where each cell ends in `text`.
    ends: Vec<usize>,
    numbers: Vec<usize>,
}

impl Row {
    /// Where the row starts, counted from 1. In a workbook, the row's number.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// `None` for an empty cell.
    pub fn get(&self, column: usize) -> Option<&str> {
        let end = *self.ends.get(column)?;
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        (start < end).then(|| &self.text[start..end])
    }

    /// Whether the file holds the cell as a number and not as text, so that its point is the decimal one.
    pub fn is_number(&self, column: usize) -> bool {
        self.numbers.binary_search(&column).is_ok()
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|column| self.get(column).unwrap_or(""))
    }

    pub(crate) fn width(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }

    /// The width without the empty cells at the end.
    pub(crate) fn extent(&self) -> usize {
        self.ends
            .iter()
            .position(|&end| end == self.text.len())
            .filter(|_| !self.text.is_empty())
            .map_or(0, |last| last + 1)
    }

    pub(crate) fn is_blank(&self) -> bool {
        is_padding(&self.text)
    }

    pub(crate) fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.ends.clear();
        self.numbers.clear();
    }

    /// Adds to the cell that the next `push` ends.
    pub(crate) fn append(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub(crate) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len());
    }

    pub(crate) fn push_as(&mut self, text: &str, is_number: bool) {
        self.numbers.extend(is_number.then_some(self.ends.len()));
        self.push(text);
    }

    pub(crate) fn resize(&mut self, width: usize) {
        self.ends.resize(width, self.text.len());
    }
}

/// Spaces, the Ctrl-Z that old programs end a file with, or the fence around text pasted from Markdown.
pub(crate) fn is_padding(line: &str) -> bool {
    let fence = line
        .strip_prefix("```")
        .is_some_and(|format| format.is_empty() || format.parse::<crate::Format>().is_ok());
    fence || line.chars().all(|letter| letter.is_whitespace() || letter == '\u{1a}')
}

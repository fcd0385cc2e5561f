//! CSV and TSV.
//!
//! CSV libraries let a quote that never closes swallow the rows after it. Here such a row is reported
//! alone, and reading goes on at the next line, which takes a splitter that can back up.

use std::io::Read;

use crate::error::NOT_TEXT;
use crate::header::{self, SAMPLE_ROWS};
use crate::lines::{Line, Lines};
use crate::{Error, LONGEST_ROW, Malformed, Opened, Options, Row, Rows, Step};

const SEPARATORS: [u8; 4] = [b'|', b'\t', b';', b','];
const BAD_QUOTE: &str = "a quote is out of place; quote the whole value, and double the quotes inside it";

struct Delimited {
    lines: Lines,
    separator: u8,
    /// How many cells a row may have. Exports differ on whether a separator follows the last value.
    widths: [usize; 3],
}

/// One row's lines, from `first` to `last`.
struct Record {
    first: Line,
    last: Line,
    lines: u64,
    problem: Option<Problem>,
}

#[derive(PartialEq)]
enum Problem {
    NotText,
    BadQuote,
    OpenAtEnd,
}

/// The first rows as one separator splits them, with where each ends and how many lines lead up to there.
#[derive(Default)]
struct Sample {
    rows: Vec<Row>,
    ends: Vec<(Line, u64)>,
    first_not_text: Option<u64>,
}

pub(crate) fn open(input: Box<dyn Read + Send>, options: &Options) -> Opened {
    let mut lines = Lines::new(input);
    let stated = stated_separator(&mut lines)?;
    let mut samples = Vec::new();
    for separator in stated.map_or(SEPARATORS.to_vec(), |separator| vec![separator]) {
        samples.push((separator, Sample::take(&mut lines, separator)?));
    }
    let best = samples.into_iter().max_by_key(|(_, sample)| sample.fit(&options.expected));
    let (separator, sample) = best.ok_or(Error::Empty)?;
    let found = header::find(&sample.rows, &options.expected);
    // An undecodable line above the header may have been the header, unless the expected names say otherwise.
    let is_sure = |at: usize| header::count_expected(sample.rows[at].cells(), &options.expected) > 0;
    if let Some(line) = sample
        .first_not_text
        .filter(|&line| found.is_none_or(|at| line < sample.rows[at].line() && !is_sure(at)))
    {
        return Err(Error::Unreadable { line, problem: NOT_TEXT.to_owned() });
    }
    let at = found.ok_or(Error::Empty)?;
    let (head, below) = (&sample.rows[at], &sample.rows[at + 1..]);
    let names = header::names(head, below);
    let padded = below.iter().filter(|row| row.extent() <= names.len() && row.width() >= names.len());
    let usual =
        header::commonest(padded.map(Row::width)).filter(|&(_, count)| count > 1 && count * 2 > below.len());
    let widths = [head.width(), names.len(), usual.map_or(names.len(), |(width, _)| width)];
    lines.consume(sample.ends[at].0, sample.ends[at].1);
    Ok((names, Box::new(Delimited { lines, separator, widths })))
}

/// Excel's `sep=;` on the first line.
fn stated_separator(lines: &mut Lines) -> Result<Option<u8>, Error> {
    let Some(line) = lines.peek(0)? else { return Ok(None) };
    let (&[b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator]
    | &[b'"', b's', b'e', b'p', b'=', separator, b'"']) = lines.bytes(0, line.end)
    else {
        return Ok(None);
    };
    lines.consume(line, 1);
    Ok(Some(separator).filter(u8::is_ascii))
}

impl Sample {
    fn take(lines: &mut Lines, separator: u8) -> Result<Self, Error> {
        let (mut sample, mut row) = (Self::default(), Row::default());
        let (mut start, mut count) = (0, 0);
        while sample.rows.len() < SAMPLE_ROWS && start < LONGEST_ROW {
            row.start(lines.number + count);
            let Some(record) = split(lines, start, separator, &mut row)? else { break };
            let (last, taken) =
                if record.problem.is_some() { (record.first, 1) } else { (record.last, record.lines) };
            (start, count) = (last.next, count + taken);
            if record.problem == Some(Problem::NotText) {
                sample.first_not_text.get_or_insert(row.line());
            } else if record.problem.is_none() && !row.is_blank() {
                sample.rows.push(row.clone());
                sample.ends.push((last, count));
            }
        }
        Ok(sample)
    }

    /// The right separator shows the expected names, and splits the most rows evenly.
    fn fit(&self, expected: &[String]) -> (usize, usize, usize) {
        let matches = self.rows.iter().map(|row| header::count_expected(row.cells(), expected)).max();
        let (width, count) =
            header::commonest(self.rows.iter().map(Row::width).filter(|&width| width > 1)).unwrap_or((0, 0));
        (matches.unwrap_or(0), count, width)
    }
}

/// Splits the row that starts at `start` into `row`. Spaces around a value go, unless they are in quotes.
fn split(lines: &mut Lines, start: usize, separator: u8, row: &mut Row) -> Result<Option<Record>, Error> {
    let Some(first) = lines.peek(start)? else { return Ok(None) };
    let mut record = Record { first, last: first, lines: 1, problem: None };
    let mut quoted = false;
    record.problem = loop {
        let line = record.last;
        let Ok(text) = str::from_utf8(lines.bytes(line.start, line.end)) else {
            break Some(Problem::NotText);
        };
        match split_line(text, separator, quoted, row) {
            Ok(false) => break None,
            Ok(true) if line.next - start <= LONGEST_ROW => quoted = true,
            _ => break Some(Problem::BadQuote),
        }
        row.append("\n");
        let Some(next) = lines.peek(line.next)? else { break Some(Problem::OpenAtEnd) };
        (record.last, record.lines) = (next, record.lines + 1);
    };
    Ok(Some(record))
}

/// Whether the line ends inside quotes. It is an error for text to follow a closing quote.
fn split_line(mut rest: &str, separator: u8, mut quoted: bool, row: &mut Row) -> Result<bool, ()> {
    let spaces = |text: &str| text.bytes().take_while(|&byte| byte == b' ' && byte != separator).count();
    loop {
        if !quoted {
            rest = &rest[spaces(rest)..];
            let Some(inner) = rest.strip_prefix('"') else {
                let end = rest.bytes().position(|byte| byte == separator);
                row.push(rest[..end.unwrap_or(rest.len())].trim_ascii_end());
                let Some(end) = end else { return Ok(false) };
                rest = &rest[end + 1..];
                continue;
            };
            (rest, quoted) = (inner, true);
        }
        let Some((text, after)) = rest.split_once('"') else {
            row.append(rest);
            return Ok(true);
        };
        row.append(text);
        if let Some(after) = after.strip_prefix('"') {
            row.append("\"");
            rest = after;
            continue;
        }
        row.push("");
        let after = &after[spaces(after)..];
        match after.bytes().next() {
            None => return Ok(false),
            Some(byte) if byte == separator => (rest, quoted) = (&after[1..], false),
            Some(_) => return Err(()),
        }
    }
}

impl Rows for Delimited {
    fn read(&mut self, row: &mut Row) -> Result<Step, Error> {
        let line = self.lines.number;
        row.start(line);
        let Some(record) = split(&mut self.lines, 0, self.separator, row)? else { return Ok(Step::End) };
        let columns = self.widths[1];
        let fits = self.widths.contains(&row.width()) && (row.width() == columns || row.extent() <= columns);
        let problem = match record.problem {
            None if fits || row.is_blank() => {
                self.lines.consume(record.last, record.lines);
                return Ok(Step::Filled);
            }
            None if record.last.is_unterminated() && row.width() < columns => {
                return Err(Error::Truncated { line, how: "in the middle of a row" });
            }
            None if row.width() < columns => format!(
                "has only {} of the header's {columns} values; add the missing ones, even if empty",
                row.width()
            ),
            None => format!(
                "has {} values, but the header has {columns}; quote a value that holds the separator",
                row.width()
            ),
            Some(Problem::OpenAtEnd) if !self.is_followed_by_a_row(record.first)? => {
                return Err(Error::Truncated { line, how: "inside a quoted value" });
            }
            Some(Problem::NotText)
                if record.first.is_unterminated() && self.ends_inside_a_letter(record.first) =>
            {
                return Err(Error::Truncated { line, how: "in the middle of a letter" });
            }
            Some(Problem::NotText) => NOT_TEXT.to_owned(),
            Some(Problem::BadQuote | Problem::OpenAtEnd) => BAD_QUOTE.to_owned(),
        };
        // Lines that closed their quotes properly are one row, unless the second is a row by itself.
        let whole =
            record.problem.is_none() && record.lines > 1 && !self.is_followed_by_a_row(record.first)?;
        let (last, count) = if whole { (record.last, record.lines) } else { (record.first, 1) };
        let malformed = Malformed::new(line, self.lines.bytes(0, last.end), problem);
        self.lines.consume(last, count);
        Ok(Step::Malformed(malformed))
    }
}

impl Delimited {
    /// Tells a stray quote from a value that runs over several lines.
    fn is_followed_by_a_row(&mut self, line: Line) -> Result<bool, Error> {
        let mut row = Row::default();
        let next = split(&mut self.lines, line.next, self.separator, &mut row)?;
        Ok(next.is_some_and(|record| record.problem.is_none()) && self.widths.contains(&row.width()))
    }

    fn ends_inside_a_letter(&self, line: Line) -> bool {
        str::from_utf8(self.lines.bytes(line.start, line.end)).is_err_and(|error| error.error_len().is_none())
    }
}

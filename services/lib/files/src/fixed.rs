//! Fixed-width files.

use std::io::Read;

use crate::error::NOT_TEXT;
use crate::header::{self, SAMPLE_ROWS, loose_name};
use crate::lines::Lines;
use crate::{Error, FixedColumn, Malformed, Opened, Row, Rows, Step};

struct Fixed {
    lines: Lines,
    columns: Vec<FixedColumn>,
    /// The length of every line, if the file keeps to one.
    length: Option<usize>,
    /// Whether lines keep their trailing spaces, so that a short one has lost something.
    padded: bool,
    /// Where each character of the current line starts, and where the last one ends.
    offsets: Vec<usize>,
}

pub(crate) fn open(input: Box<dyn Read + Send>, columns: &[FixedColumn]) -> Opened {
    if let Some(column) = columns.iter().find(|column| column.first == 0 || column.last < column.first) {
        return Err(Error::BadSpan(column.name.clone()));
    }
    let mut fixed = Fixed {
        lines: Lines::new(input),
        columns: columns.to_vec(),
        length: None,
        padded: false,
        offsets: Vec::new(),
    };
    let (mut shapes, mut header_end, mut start) = (Vec::new(), None, 0);
    for count in 1..=SAMPLE_ROWS as u64 {
        let Some(line) = fixed.lines.peek(start)? else { break };
        let text = String::from_utf8_lossy(fixed.lines.bytes(line.start, line.end));
        let words = loose_name(&text);
        if header_end.is_none()
            && columns.len() > 1
            && columns.iter().all(|column| words.contains(&loose_name(&column.name)))
        {
            let mut row = Row::default();
            cut(&text, columns, &mut fixed.offsets, &mut row);
            if row.cells().zip(columns).all(|(cell, column)| loose_name(cell) == loose_name(&column.name)) {
                header_end = Some((line, count));
                shapes.clear();
            }
        } else if !text.trim().is_empty() {
            shapes.push((text.chars().count(), text.ends_with(' ')));
        }
        start = line.next;
    }
    match header_end {
        Some((line, count)) => fixed.lines.consume(line, count),
        None if shapes.is_empty() && fixed.lines.peek(start)?.is_none() => return Err(Error::Empty),
        None => {}
    }
    let usual = header::commonest(shapes.iter().map(|(length, _)| *length));
    fixed.length =
        usual.filter(|(_, count)| *count > 1 && count * 3 >= shapes.len() * 2).map(|(length, _)| length);
    fixed.padded =
        shapes.iter().any(|&(length, ends_in_space)| ends_in_space && Some(length) == fixed.length);
    Ok((columns.iter().map(|column| column.name.clone()).collect(), Box::new(fixed)))
}

/// Fills `row`, and gives the line's length in characters.
fn cut(text: &str, columns: &[FixedColumn], offsets: &mut Vec<usize>, row: &mut Row) -> usize {
    offsets.clear();
    let is_ascii = text.is_ascii();
    if !is_ascii {
        offsets.extend(text.char_indices().map(|(at, _)| at));
    }
    let offset = |character: usize| match is_ascii {
        true => character.min(text.len()),
        false => offsets.get(character).copied().unwrap_or(text.len()),
    };
    for column in columns {
        row.push(text[offset(column.first - 1)..offset(column.last)].trim_matches([' ', '\0']));
    }
    if is_ascii { text.len() } else { offsets.len() }
}

impl Rows for Fixed {
    fn read(&mut self, row: &mut Row) -> Result<Step, Error> {
        let number = self.lines.number;
        let Some(line) = self.lines.peek(0)? else { return Ok(Step::End) };
        let raw = self.lines.bytes(0, line.end);
        row.start(number);
        let step = match str::from_utf8(raw) {
            Err(_) => Step::Malformed(Malformed::new(number, raw, NOT_TEXT)),
            Ok(text) => {
                let found = cut(text, &self.columns, &mut self.offsets, row);
                let reach = self.columns.iter().map(|column| column.last).max().unwrap_or(0);
                let length = self.length.filter(|_| !row.is_blank());
                let is_short = length.is_some_and(|length| found < length);
                let is_long = length.is_some_and(|length| {
                    found > length && text.trim_end().chars().count() > length.max(reach)
                });
                if is_short && line.is_unterminated() && (self.padded || found < reach) {
                    return Err(Error::Truncated { line: number, how: "in the middle of a row" });
                }
                // Where trailing spaces are stripped, a line may be short, but not by most of its length.
                let lacks_most = length.is_some_and(|length| found * 2 < length);
                match length.filter(|_| is_long || (is_short && (self.padded || lacks_most))) {
                    Some(length) => {
                        let problem = format!("has {found} characters, but the other lines have {length}");
                        Step::Malformed(Malformed::new(number, raw, problem))
                    }
                    None => Step::Filled,
                }
            }
        };
        self.lines.consume(line, 1);
        Ok(step)
    }
}

//! Lines of a stream, with look-ahead. A line ends in LF, CRLF or CR.

use std::io::Read;

use crate::{Error, LONGEST_ROW};

const CHUNK: usize = 1 << 16;

/// A line, by its offsets from the first byte not yet consumed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Line {
    pub start: usize,
    pub end: usize,
    /// Where the next line starts.
    pub next: usize,
}

impl Line {
    /// Only a file's last line can lack its line end.
    pub fn is_unterminated(self) -> bool {
        self.end == self.next
    }
}

pub(crate) struct Lines {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    consumed: usize,
    at_end: bool,
    /// The number of the first line not yet consumed.
    pub number: u64,
}

impl Lines {
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        Self { input, buffer: Vec::new(), consumed: 0, at_end: false, number: 1 }
    }

    /// The line that starts at `start`, which is 0 or an earlier line's `next`.
    pub fn peek(&mut self, start: usize) -> Result<Option<Line>, Error> {
        let mut searched = start;
        loop {
            let held = &self.buffer[self.consumed..];
            match memchr::memchr2(b'\n', b'\r', &held[searched..]).map(|found| searched + found) {
                Some(end) if end + 1 < held.len() || held[end] == b'\n' || self.at_end => {
                    let next = end + 1 + usize::from(held[end..].starts_with(b"\r\n"));
                    return Ok(Some(Line { start, end, next }));
                }
                // A CR whose LF may be in the next chunk.
                Some(end) => searched = end,
                None if self.at_end => {
                    return Ok((start < held.len()).then_some(Line {
                        start,
                        end: held.len(),
                        next: held.len(),
                    }));
                }
                None if held.len() - start > LONGEST_ROW => return Err(Error::too_long(self.number)),
                None => searched = held.len(),
            }
            self.fill()?;
        }
    }

    pub fn bytes(&self, start: usize, end: usize) -> &[u8] {
        &self.buffer[self.consumed + start..self.consumed + end]
    }

    /// Moves past `count` lines, of which `last` is the last.
    pub fn consume(&mut self, last: Line, count: u64) {
        self.consumed += last.next;
        self.number += count;
    }

    fn fill(&mut self) -> Result<(), Error> {
        self.buffer.drain(..self.consumed);
        self.consumed = 0;
        self.at_end = self.input.by_ref().take(CHUNK as u64).read_to_end(&mut self.buffer)? < CHUNK;
        Ok(())
    }
}

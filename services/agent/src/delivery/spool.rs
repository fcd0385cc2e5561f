//! Rows of text, kept in a nameless temporary file.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

const BUFFER: usize = 256 << 10;

pub struct Spool {
    file: BufWriter<SpooledTempFile>,
    width: usize,
    pub rows: usize,
}

impl Spool {
    pub fn new(width: usize) -> Self {
        Self { file: BufWriter::with_capacity(BUFFER, SpooledTempFile::new(BUFFER)), width, rows: 0 }
    }

    /// A row is its line and hash, each cell's length plus one (0 for none), and the cells' text.
    pub fn add<'a>(
        &mut self,
        line: u64,
        hash: i64,
        cells: impl Iterator<Item = Option<&'a str>> + Clone,
    ) -> io::Result<()> {
        self.rows += 1;
        self.file.write_all(&line.to_le_bytes())?;
        self.file.write_all(&hash.to_le_bytes())?;
        for cell in cells.clone() {
            self.file.write_all(&cell.map_or(0, |text| text.len() as u32 + 1).to_le_bytes())?;
        }
        cells.flatten().try_for_each(|text| self.file.write_all(text.as_bytes()))
    }

    pub fn replay(&mut self) -> io::Result<Replay<'_>> {
        self.file.flush()?;
        self.file.get_mut().rewind()?;
        let input = BufReader::with_capacity(BUFFER, self.file.get_mut());
        Ok(Replay { input, left: self.rows, lengths: vec![[0; 4]; self.width], text: Vec::new() })
    }
}

pub struct Replay<'a> {
    input: BufReader<&'a mut SpooledTempFile>,
    left: usize,
    lengths: Vec<[u8; 4]>,
    text: Vec<u8>,
}

pub struct Spooled<'a> {
    pub line: u64,
    pub hash: i64,
    lengths: &'a [[u8; 4]],
    text: &'a str,
}

impl Replay<'_> {
    pub fn next_row(&mut self) -> io::Result<Option<Spooled<'_>>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let mut head = [[0; 8]; 2];
        self.input.read_exact(head.as_flattened_mut())?;
        self.input.read_exact(self.lengths.as_flattened_mut())?;
        self.text.resize(self.lengths.iter().filter_map(length).sum(), 0);
        self.input.read_exact(&mut self.text)?;
        let text = str::from_utf8(&self.text).map_err(io::Error::other)?;
        let (line, hash) = (u64::from_le_bytes(head[0]), i64::from_le_bytes(head[1]));
        Ok(Some(Spooled { line, hash, lengths: &self.lengths, text }))
    }
}

fn length(bytes: &[u8; 4]) -> Option<usize> {
    (u32::from_le_bytes(*bytes) as usize).checked_sub(1)
}

impl<'a> Spooled<'a> {
    pub fn cells(&self) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
        let mut rest = self.text;
        self.lengths.iter().map(move |bytes| {
            let cell;
            (cell, rest) = rest.split_at_checked(length(bytes)?)?;
            Some(cell)
        })
    }

    pub fn key(&self) -> &'a str {
        self.cells().next().flatten().unwrap_or_default()
    }
}

//! The table of texts that cells refer to by number. It is as large as the data, so it waits in a nameless file.

use std::io::{BufWriter, Read, Seek, SeekFrom, Write};

use foldhash::HashMap;
use quick_xml::events::Event;
use tempfile::SpooledTempFile;

use super::part::Part;
use crate::Error;
use crate::excel::damaged;

/// A page holds this many texts, each ended by a NUL, which XML cannot hold.
const PAGE_TEXTS: usize = 16;
const SPOOLED_BYTES: usize = 1 << 20;
const CACHED_BYTES: usize = 8 << 20;

pub struct Texts {
    file: SpooledTempFile,
    count: usize,
    /// Where each page starts, and then where the last one ends.
    bounds: Vec<u64>,
    cache: HashMap<usize, Page>,
    cached_bytes: usize,
}

struct Page {
    text: String,
    ends: [u32; PAGE_TEXTS],
}

impl Texts {
    pub fn read(mut part: Option<Part>) -> Result<Self, Error> {
        let mut file = BufWriter::with_capacity(64 << 10, SpooledTempFile::new(SPOOLED_BYTES));
        let (mut text, mut count, mut bounds, mut end) = (String::new(), 0, Vec::new(), 0);
        while let Some(part) = &mut part
            && let Some(event) = part.next()?
        {
            match event {
                Event::Start(tag) if tag.local_name().into_inner() == "si" => part.text(&mut text)?,
                Event::Empty(tag) if tag.local_name().into_inner() == "si" => text.clear(),
                _ => continue,
            }
            bounds.extend((count % PAGE_TEXTS == 0).then_some(end));
            text.retain(|letter| letter != '\0');
            text.push('\0');
            file.write_all(text.as_bytes())?;
            (count, end) = (count + 1, end + text.len() as u64);
        }
        bounds.push(end);
        let file = file.into_inner().map_err(|error| error.into_error())?;
        Ok(Self { file, count, bounds, cache: HashMap::default(), cached_bytes: 0 })
    }

    pub fn get(&mut self, number: usize) -> Result<&str, Error> {
        if number >= self.count {
            return Err(damaged("a cell refers to a text that is missing"));
        }
        let (page, place) = (number / PAGE_TEXTS, number % PAGE_TEXTS);
        if !self.cache.contains_key(&page) {
            self.load(page)?;
        }
        let Page { text, ends } = &self.cache[&page];
        let start = place.checked_sub(1).map_or(0, |before| ends[before] + 1);
        Ok(&text[start as usize..ends[place] as usize])
    }

    fn load(&mut self, page: usize) -> Result<(), Error> {
        let mut bytes = vec![0; (self.bounds[page + 1] - self.bounds[page]) as usize];
        self.file.seek(SeekFrom::Start(self.bounds[page]))?;
        self.file.read_exact(&mut bytes)?;
        let mut ends = [0; PAGE_TEXTS];
        ends.iter_mut().zip(memchr::memchr_iter(0, &bytes)).for_each(|(end, at)| *end = at as u32);
        if self.cached_bytes > CACHED_BYTES {
            self.cache.clear();
            self.cached_bytes = 0;
        }
        self.cached_bytes += bytes.len() + size_of::<Page>();
        self.cache.insert(page, Page { text: String::from_utf8(bytes).map_err(damaged)?, ends });
        Ok(())
    }
}

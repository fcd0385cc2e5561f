//! The table of texts that cells refer to by number. It is as large as the data, so only its start is kept in
//! memory. Texts are numbered as they first appear, so those that recur are there.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use quick_xml::events::Event;

use super::part::Part;
use crate::Error;
use crate::excel::damaged;

const KEPT_BYTES: usize = 24 << 20;
const PAGE_TEXTS: usize = 8;

#[derive(Default)]
pub struct Texts {
    kept: String,
    /// Of each text in `kept`.
    ends: Vec<u32>,
    rest: Option<Spilled>,
}

/// Pages of texts in a nameless file. Each text ends with a NUL, which XML cannot hold.
struct Spilled {
    file: BufWriter<File>,
    count: usize,
    /// Where each page starts, and then where the last one ends.
    bounds: Vec<u64>,
    /// The number and the bytes of the page that was read last.
    page: (Option<usize>, Vec<u8>),
}

impl Texts {
    pub fn read(mut part: Option<Part>) -> Result<Self, Error> {
        let (mut texts, mut text) = (Self::default(), String::new());
        while let Some(part) = &mut part
            && let Some(event) = part.next()?
        {
            match event {
                Event::Start(tag) if tag.local_name().into_inner() == "si" => part.text(&mut text)?,
                Event::Empty(tag) if tag.local_name().into_inner() == "si" => text.clear(),
                _ => continue,
            }
            texts.push(&text)?;
        }
        texts.rest.iter_mut().try_for_each(|rest| rest.file.flush())?;
        Ok(texts)
    }

    fn push(&mut self, text: &str) -> Result<(), Error> {
        if self.rest.is_none() && self.kept.len() + 4 * self.ends.len() + text.len() > KEPT_BYTES {
            let file = BufWriter::with_capacity(64 << 10, tempfile::tempfile()?);
            self.rest = Some(Spilled { file, count: 0, bounds: vec![0], page: Default::default() });
        }
        let Some(rest) = &mut self.rest else {
            self.kept.push_str(text);
            self.ends.push(self.kept.len() as u32);
            return Ok(());
        };
        rest.push(text)
    }

    pub fn get(&mut self, number: usize) -> Result<&str, Error> {
        if let Some(&end) = self.ends.get(number) {
            let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
            return Ok(&self.kept[start as usize..end as usize]);
        }
        match &mut self.rest {
            Some(rest) if number - self.ends.len() < rest.count => rest.get(number - self.ends.len()),
            _ => Err(damaged("a cell refers to a text that is missing")),
        }
    }
}

impl Spilled {
    fn push(&mut self, text: &str) -> Result<(), Error> {
        let text = text.replace('\0', "") + "\0";
        self.file.write_all(text.as_bytes())?;
        let end = self.bounds[self.bounds.len() - 1] + text.len() as u64;
        self.bounds.truncate(self.count / PAGE_TEXTS + 1);
        self.bounds.push(end);
        self.count += 1;
        Ok(())
    }

    fn get(&mut self, number: usize) -> Result<&str, Error> {
        let (page, (held, bytes)) = (number / PAGE_TEXTS, &mut self.page);
        if *held != Some(page) {
            bytes.resize((self.bounds[page + 1] - self.bounds[page]) as usize, 0);
            self.file.get_ref().read_exact_at(bytes, self.bounds[page])?;
            *held = Some(page);
        }
        let text = bytes.split(|&byte| byte == 0).nth(number % PAGE_TEXTS);
        str::from_utf8(text.unwrap_or_default()).map_err(damaged)
    }
}

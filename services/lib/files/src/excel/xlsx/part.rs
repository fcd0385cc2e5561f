//! Streams one XML file of the package.

use std::io::{self, BufRead, BufReader, Read, Seek, Take};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use zip::ZipArchive;

use crate::excel::damaged;
use crate::{Error, LONGEST_ROW};

/// For the lists of sheets and styles, which are held in memory.
const MOST_ELEMENTS: usize = 2_000_000;

pub struct Part<'a> {
    parser: Reader<Take<BufReader<Box<dyn Read + 'a>>>>,
    buffer: Vec<u8>,
    depth: usize,
}

impl<'a> Part<'a> {
    pub fn open(archive: &'a mut ZipArchive<impl Read + Seek>, path: &str) -> Result<Option<Self>, Error> {
        let is_wanted = |name: &str| name.replace('\\', "/").eq_ignore_ascii_case(path);
        let Some(index) = archive.file_names().position(|name| name.is_ok_and(|name| is_wanted(&name)))
        else {
            return Ok(None);
        };
        let file: Box<dyn Read> = Box::new(archive.by_index(index).map_err(damaged)?);
        let parser = Reader::from_reader(BufReader::with_capacity(64 << 10, file).take(0));
        Ok(Some(Self { parser, buffer: Vec::new(), depth: 0 }))
    }

    /// `None` at the root element's end, once the part's checksum is known to be right.
    pub fn next(&mut self) -> Result<Option<Event<'_>>, Error> {
        self.buffer.clear();
        self.parser.get_mut().set_limit(LONGEST_ROW as u64);
        let event = self.parser.read_event_into(&mut self.buffer).map_err(damaged)?;
        match event {
            Event::Start(_) if self.depth == crate::keyed::DEEPEST => {
                return Err(damaged("it is nested too deeply"));
            }
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth = self.depth.saturating_sub(1),
            Event::Eof => return Err(damaged("a part breaks off")),
            _ => {}
        }
        if self.depth == 0 && matches!(event, Event::End(_) | Event::Empty(_)) {
            io::copy(self.parser.get_mut(), &mut io::sink()).map_err(damaged)?;
            return Ok(None);
        }
        Ok(Some(event))
    }

    /// Gives each element's name, the name of the root's child that it is in, and its tag.
    pub fn each_element(
        mut self,
        mut take: impl FnMut(&str, &str, &BytesStart) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut section = String::new();
        for _ in 0..MOST_ELEMENTS {
            let is_section = self.depth == 1;
            let Some(event) = self.next()? else { return Ok(()) };
            if let Event::Start(tag) | Event::Empty(tag) = event {
                let name = tag.local_name().into_inner();
                if is_section {
                    name.clone_into(&mut section);
                }
                take(name, &section, &tag)?;
            }
        }
        Err(damaged("it has too many sheets, names or styles"))
    }

    /// After a start tag, reads to its end. Gives the value, or the runs of text without their phonetic guides.
    pub fn text(&mut self, text: &mut String) -> Result<(), Error> {
        let (depth, mut is_text, mut is_guide) = (self.depth, false, false);
        text.clear();
        self.take_digits(text);
        while self.depth >= depth
            && let Some(event) = self.next()?
        {
            match event {
                Event::Start(tag) => match tag.local_name().into_inner() {
                    "v" | "t" => is_text = !is_guide,
                    // Some programs write an inline text's value too.
                    "is" => text.clear(),
                    "rPh" => is_guide = true,
                    _ => {}
                },
                Event::End(tag) => {
                    is_text = false;
                    is_guide &= tag.local_name().into_inner() != "rPh";
                }
                Event::Text(piece) if is_text => text.push_str(&piece.xml10_content()),
                Event::CData(piece) if is_text => text.push_str(&piece.xml10_content()),
                Event::GeneralRef(reference) if is_text => {
                    text.push_str(
                        &crate::xml::entity(&reference).ok_or_else(|| damaged("an unknown entity"))?,
                    );
                }
                _ => {}
            }
            if text.len() > LONGEST_ROW {
                return Err(damaged("a cell is too long"));
            }
        }
        Ok(())
    }

    /// Most cells hold only a whole number, for which the parser would take three steps.
    fn take_digits(&mut self, text: &mut String) {
        let Some(rest) = self.parser.get_ref().get_ref().buffer().strip_prefix(b"<v>") else { return };
        let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        if rest.starts_with(b"</v>") {
            text.extend(digits.iter().copied().map(char::from));
            let length = "<v></v>".len() + digits.len();
            self.parser.stream().consume(length);
        }
    }
}

/// By its name without a prefix.
pub fn attribute(tag: &BytesStart, name: &str) -> Result<Option<String>, Error> {
    for attribute in tag.attributes() {
        let attribute = attribute.map_err(damaged)?;
        if attribute.key.local_name().into_inner() == name {
            return Ok(Some(
                attribute.normalized_value(XmlVersion::Implicit1_0).map_err(damaged)?.into_owned(),
            ));
        }
    }
    Ok(None)
}

//! An XML stream as tags and text, with its line number and the bytes of the current row.

use std::io::{self, BufRead, BufReader, Read};

use quick_xml::XmlVersion;
use quick_xml::errors::Error as XmlError;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

use crate::error::NOT_TEXT;
use crate::keyed::DEEPEST;
use crate::{Error, LONGEST_ROW};

pub(super) enum Token {
    Open {
        name: String,
        attributes: Vec<(String, String)>,
    },
    Close(String),
    Text(String),
    /// Damage that can be read past.
    Fault(String),
    End,
}

pub(super) struct Tokens {
    parser: quick_xml::Reader<Recorder>,
    buffer: Vec<u8>,
    /// A fault in a tag's attributes, to follow the tag itself.
    pending: Option<String>,
}

impl Tokens {
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        let mut parser = quick_xml::Reader::from_reader(Recorder {
            input: BufReader::new(input),
            raw: Vec::new(),
            line: 1,
        });
        let config = parser.config_mut();
        (config.expand_empty_elements, config.allow_dangling_amp) = (true, true);
        // The caller matches tags itself, so that a mismatch spoils one row only.
        (config.check_end_names, config.allow_unmatched_ends) = (false, true);
        Self { parser, buffer: Vec::new(), pending: None }
    }

    pub fn line(&self) -> u64 {
        self.parser.get_ref().line
    }

    pub fn raw(&self) -> &[u8] {
        &self.parser.get_ref().raw
    }

    pub fn forget_raw(&mut self) {
        self.parser.get_mut().raw.clear();
    }

    pub fn next(&mut self, depth: usize) -> Result<Token, Error> {
        let line = self.line();
        if depth > DEEPEST {
            return Err(Error::Unreadable {
                line,
                problem: format!("elements are nested more than {DEEPEST} deep"),
            });
        }
        if let Some(fault) = self.pending.take() {
            return Ok(Token::Fault(fault));
        }
        self.buffer.clear();
        Ok(match self.parser.read_event_into(&mut self.buffer) {
            Ok(Event::Start(tag)) => {
                let attributes = attributes(&tag).unwrap_or_else(|| {
                    self.pending = Some("an attribute is malformed".to_owned());
                    Vec::new()
                });
                Token::Open { name: tag.local_name().into_inner().to_owned(), attributes }
            }
            Ok(Event::End(tag)) => Token::Close(tag.local_name().into_inner().to_owned()),
            Ok(Event::Text(text)) => Token::Text(text.xml10_content().into_owned()),
            Ok(Event::CData(text)) => Token::Text(text.xml10_content().into_owned()),
            Ok(Event::GeneralRef(reference)) => resolve(&reference),
            Ok(Event::Eof) => Token::End,
            Ok(_) => Token::Text(String::new()),
            Err(_) if self.parser.get_ref().raw.len() > LONGEST_ROW => return Err(Error::too_long(line)),
            Err(XmlError::Io(error)) => return Err(io::Error::new(error.kind(), error).into()),
            Err(XmlError::Encoding(_)) => {
                return Err(Error::Unreadable { line, problem: NOT_TEXT.to_owned() });
            }
            Err(_) if self.parser.get_mut().fill_buf()?.is_empty() => {
                return Err(Error::Truncated { line, how: "in the middle of a tag" });
            }
            Err(error) => return Err(Error::Unreadable { line, problem: error.to_string() }),
        })
    }
}

fn attributes(tag: &BytesStart) -> Option<Vec<(String, String)>> {
    let mut found = Vec::new();
    for attribute in tag.attributes() {
        let attribute = attribute.ok()?;
        let name = attribute.key.into_inner();
        if !["xmlns", "xsi:", "xml:"].iter().any(|prefix| name.starts_with(prefix)) {
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
            found.push((attribute.key.local_name().into_inner().to_owned(), value.into_owned()));
        }
    }
    Some(found)
}

pub fn entity(reference: &BytesRef) -> Option<String> {
    let letter = reference.resolve_char_ref().ok().flatten().map(String::from);
    letter.or_else(|| resolve_predefined_entity(reference).map(String::from))
}

fn resolve(reference: &BytesRef) -> Token {
    match entity(reference) {
        Some(text) => Token::Text(text),
        None => {
            Token::Fault("holds an entity that XML does not define; write the character itself".to_owned())
        }
    }
}

/// Keeps what the parser consumes, and counts its lines.
struct Recorder {
    input: BufReader<Box<dyn Read + Send>>,
    raw: Vec<u8>,
    line: u64,
}

impl BufRead for Recorder {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.raw.len() > LONGEST_ROW {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.input.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        let consumed = &self.input.buffer()[..count];
        self.line += consumed.iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.raw.extend_from_slice(consumed);
        self.input.consume(count);
    }
}

impl Read for Recorder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

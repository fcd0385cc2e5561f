//! JSON Lines: one object a line. Numbers keep their digits, and an array stays JSON text.

use std::fmt;
use std::io::Read;

use serde::de::{Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::NOT_TEXT;
use crate::keyed::{self, DEEPEST, Record, Records};
use crate::lines::Lines;
use crate::row::is_padding;
use crate::{Error, Malformed, Opened, Options};

struct JsonLines(Lines);

pub(crate) fn open(input: Box<dyn Read + Send>, options: &Options) -> Opened {
    keyed::open(JsonLines(Lines::new(input)), &options.expected)
}

impl Records for JsonLines {
    fn next_record(&mut self) -> Result<Option<Result<Record, Malformed>>, Error> {
        while let Some(found) = self.0.peek(0)? {
            let (line, raw) = (self.0.number, self.0.bytes(0, found.end));
            let mut record = Record { line, ..Record::default() };
            let record = match flatten(raw, "", 0, &mut record) {
                Ok(()) => Some(Ok(record)),
                Err(_) if str::from_utf8(raw).is_ok_and(is_padding) => None,
                Err(_) if line == 1 && raw.starts_with(b"[") => {
                    let problem = "a JSON array, not JSON Lines; convert it with `jq -c '.[]'`".to_owned();
                    return Err(Error::Unreadable { line, problem });
                }
                Err(error) if error.is_eof() && found.is_unterminated() => {
                    return Err(Error::Truncated { line, how: "in the middle of an object" });
                }
                Err(_) if str::from_utf8(raw).is_err() => Some(Err(Malformed::new(line, raw, NOT_TEXT))),
                Err(error) => {
                    // The parser's own message can quote the value, which may be personal.
                    let problem = format!(
                        "not a JSON object (character {}); write one a line, nested at most {DEEPEST} deep",
                        error.column()
                    );
                    Some(Err(Malformed::new(line, raw, problem)))
                }
            };
            self.0.consume(found, 1);
            if record.is_some() {
                return Ok(record);
            }
        }
        Ok(None)
    }
}

/// One JSON object's values, named and written as in JSON Lines. `null` is empty.
pub fn json_cells(json: &[u8]) -> Option<Vec<(String, String)>> {
    let mut record = Record::default();
    flatten(json, "", 0, &mut record).ok().map(|()| record.values)
}

fn flatten(json: &[u8], prefix: &str, depth: usize, record: &mut Record) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    parser.deserialize_map(Object { prefix, depth, record })?;
    parser.end()
}

struct Object<'a> {
    prefix: &'a str,
    depth: usize,
    record: &'a mut Record,
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some((mut name, value)) = object.next_entry::<String, &RawValue>()? {
            name.insert_str(0, self.prefix);
            let json = value.get();
            match json.bytes().next() {
                Some(b'{') if self.depth >= DEEPEST => return Err(A::Error::custom("too deep")),
                Some(b'{') => flatten(json.as_bytes(), &(name + "."), self.depth + 1, self.record)
                    .map_err(A::Error::custom)?,
                Some(b'"') => {
                    self.record.values.push((name, serde_json::from_str(json).map_err(A::Error::custom)?))
                }
                Some(b'n') => self.record.values.push((name, String::new())),
                first => {
                    let is_number = matches!(first, Some(b'-' | b'0'..=b'9'));
                    self.record.numbers.extend(is_number.then_some(self.record.values.len()));
                    self.record.values.push((name, json.to_owned()));
                }
            }
        }
        Ok(())
    }
}

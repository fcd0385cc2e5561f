//! Makes a table of records that name their own values, as in JSON Lines and XML.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::header::loose_name;
use crate::{Error, LONGEST_ROW, Malformed, Opened, Row, Rows, Step};

/// The header is the names in this many records, and the expected ones.
const HEADER_RECORDS: usize = 1000;
pub(crate) const MOST_COLUMNS: usize = 16_384;
pub(crate) const DEEPEST: usize = 64;

#[derive(Default)]
pub(crate) struct Record {
    pub line: u64,
    /// Nested names are joined with full stops.
    pub values: Vec<(String, String)>,
    /// The places of the values that are numbers and not text, in order.
    pub numbers: Vec<usize>,
}

pub(crate) trait Records: Send + 'static {
    fn next_record(&mut self) -> Result<Option<Result<Record, Malformed>>, Error>;
}

struct Keyed<R> {
    records: R,
    ahead: VecDeque<Result<Result<Record, Malformed>, Error>>,
    exact: HashMap<String, usize>,
    loose: HashMap<String, usize>,
    seen: Vec<bool>,
}

pub(crate) fn open(records: impl Records, expected: &[String]) -> Opened {
    let mut keyed = Keyed {
        records,
        ahead: VecDeque::new(),
        exact: HashMap::default(),
        loose: HashMap::default(),
        seen: Vec::new(),
    };
    let (mut header, mut bytes) = (Vec::new(), 0);
    while keyed.ahead.len() < HEADER_RECORDS
        && bytes < LONGEST_ROW
        && keyed.ahead.back().is_none_or(Result::is_ok)
    {
        let Some(next) = keyed.records.next_record().transpose() else { break };
        match &next {
            Ok(Ok(record)) => {
                for (name, value) in &record.values {
                    keyed.add_column(&mut header, name, &record.values);
                    bytes += value.len();
                }
                if header.len() > MOST_COLUMNS {
                    let problem = format!("the records have more than {MOST_COLUMNS} different names");
                    return Err(Error::Unreadable { line: record.line, problem });
                }
            }
            Ok(Err(malformed)) => bytes += malformed.raw.len(),
            Err(_) => {}
        }
        keyed.ahead.push_back(next);
    }
    if header.is_empty() {
        match keyed.ahead.pop_front() {
            None => return Err(Error::Empty),
            Some(Err(error)) => return Err(error),
            Some(Ok(Err(first))) => {
                return Err(Error::Unreadable { line: first.line, problem: first.problem });
            }
            Some(Ok(Ok(_))) => {}
        }
    }
    expected.iter().for_each(|name| keyed.add_column(&mut header, name, &[]));
    keyed.seen.resize(header.len(), false);
    Ok((header, Box::new(keyed)))
}

impl<R> Keyed<R> {
    /// Two spellings of a name are one column, unless one record has both.
    fn add_column(&mut self, header: &mut Vec<String>, name: &str, record: &[(String, String)]) {
        if self.exact.contains_key(name) {
            return;
        }
        let alike = self.loose.get(&loose_name(name)).copied();
        let column = alike
            .filter(|&column| record.iter().all(|(other, _)| *other != header[column]))
            .unwrap_or_else(|| {
                header.push(name.trim().to_owned());
                header.len() - 1
            });
        self.exact.insert(name.to_owned(), column);
        self.loose.entry(loose_name(name)).or_insert(column);
    }
}

impl<R: Records> Rows for Keyed<R> {
    fn read(&mut self, row: &mut Row) -> Result<Step, Error> {
        let record =
            match self.ahead.pop_front().or_else(|| self.records.next_record().transpose()).transpose()? {
                None => return Ok(Step::End),
                Some(Err(malformed)) => return Ok(Step::Malformed(malformed)),
                Some(Ok(record)) => record,
            };
        let mut cells = vec![("", false); self.seen.len()];
        for (place, (name, value)) in record.values.iter().enumerate() {
            if let Some(&column) = self.exact.get(name).or_else(|| self.loose.get(&loose_name(name))) {
                (cells[column], self.seen[column]) =
                    ((value.as_str(), record.numbers.binary_search(&place).is_ok()), true);
            }
        }
        row.start(record.line);
        cells.into_iter().for_each(|(text, is_number)| row.push_as(text, is_number));
        Ok(Step::Filled)
    }

    fn is_unseen(&self, column: usize) -> bool {
        !self.seen[column]
    }
}

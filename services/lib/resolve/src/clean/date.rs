//! Dates as people, databases and spreadsheets write them.

use compact_str::{CompactString, format_compact};
use onefold_model::Region;
use smallvec::SmallVec;

use super::Cleaned;
use super::lexicon::{Lexicon, List};
use super::text::is_digits;

/// Why 3/2/1980 is invalid in the neutral region.
pub const AMBIGUOUS_DATE: &str = "the day and the month could be either way round, so it needs a region";

/// Cleaning has no clock, so two-digit years turn at a fixed point: up to these they are 20xx.
const LAST_SHORT_BIRTH_YEAR: u32 = 26;
const LAST_SHORT_YEAR: u32 = 49;
const BIRTH_YEARS: std::ops::Range<u32> = 1000..2050;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Day {
    pub year: u32,
    pub month: u32,
    pub day: u32,
}

impl Day {
    pub fn exists(self) -> bool {
        let leap =
            self.year.is_multiple_of(4) && (!self.year.is_multiple_of(100) || self.year.is_multiple_of(400));
        let days = match self.month {
            2 => 28 + u32::from(leap),
            4 | 6 | 9 | 11 => 30,
            1..=12 => 31,
            _ => 0,
        };
        (1..=9999).contains(&self.year) && (1..=days).contains(&self.day)
    }

    pub fn iso(self) -> CompactString {
        let digit = |number: u32, place: u32| b'0' + (number / place % 10) as u8;
        let Self { year: y, month: m, day: d } = self;
        let text = [
            digit(y, 1000),
            digit(y, 100),
            digit(y, 10),
            digit(y, 1),
            b'-',
            digit(m, 10),
            digit(m, 1),
            b'-',
            digit(d, 10),
            digit(d, 1),
        ];
        CompactString::from_utf8(text).unwrap_or_default()
    }

    /// The zero, first and last days of databases and spreadsheets. 1970-01-01 is a real birthday.
    fn is_filler(self) -> bool {
        matches!(
            (self.year, self.month, self.day),
            (0, 0, 0)
                | (0 | 1 | 1000 | 1753 | 1900, 1, 1)
                | (1900, 1, 0)
                | (1899, 12, 30 | 31)
                | (1111, 11, 11)
                | (9999, _, _)
                | (2999 | 4712, 12, 31)
        )
    }
}

#[derive(Clone, Copy)]
enum Piece {
    Number { value: u32, digits: usize },
    Month(u32),
}

struct Reader {
    region: Region,
    birth: bool,
}

pub(super) fn clean(lexicon: &Lexicon, text: &str, birth: bool) -> Cleaned {
    let reader = Reader { region: lexicon.region, birth };
    let written = without_time(text.trim_start_matches('\''));
    let read = match written.split_once(['.', ',']).unwrap_or((written, "0")) {
        (whole, fraction) if is_digits(whole) && is_digits(fraction) && whole.len() > 4 => {
            reader.unbroken(whole)
        }
        ("0", "0") => return Cleaned::filler(),
        _ => pieces(lexicon, written).and_then(|pieces| reader.in_pieces(&pieces, written.contains('.'))),
    };
    match read {
        None => Cleaned::invalid(text, "not a whole date"),
        Some((day, _)) if day.is_filler() => Cleaned::filler(),
        Some((day, _)) if !day.exists() => Cleaned::invalid(day.iso(), "no such day"),
        Some((day, Sure::No)) => Cleaned::invalid(day.iso(), AMBIGUOUS_DATE),
        Some((day, _)) if birth && !BIRTH_YEARS.contains(&day.year) => {
            Cleaned::invalid(day.iso(), "not a year that anyone was born in")
        }
        Some((day, _)) => Cleaned::valid(day.iso()),
    }
}

/// Cuts off a time of day and its zone. The day stays as written, whatever the zone.
fn without_time(text: &str) -> &str {
    let Some(colon) = text.find(':') else {
        return match text.as_bytes() {
            [_, _, _, _, _, _, _, _, b'T', ..] if text.is_char_boundary(8) && is_digits(&text[..8]) => {
                &text[..8]
            }
            _ => text.trim_end_matches('Z'),
        };
    };
    // "Sun Feb 3 00:00:00 UTC 1980" has its year after the time.
    if text.rsplit(' ').next().is_some_and(|last| last.len() == 4 && is_digits(last)) {
        return text;
    }
    text[..colon]
        .trim_end_matches(|letter: char| letter.is_ascii_digit())
        .trim_end_matches(['T', ' ', ',', '+', '-'])
}

/// The numbers and month names. Weekdays, ordinal endings and small words are passed over.
fn pieces(lexicon: &Lexicon, text: &str) -> Option<SmallVec<[Piece; 4]>> {
    let mut pieces = SmallVec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let end = match first {
            '0'..='9' => rest.find(|letter: char| !letter.is_ascii_digit() && letter != ':'),
            _ if first.is_alphabetic() => rest.find(|letter: char| !letter.is_alphabetic()),
            _ => Some(first.len_utf8()),
        };
        let (run, after) = rest.split_at(end.unwrap_or(rest.len()));
        if is_digits(run) {
            pieces.push(Piece::Number {
                value: run.parse().ok().filter(|_| run.len() <= 4)?,
                digits: run.len(),
            });
        } else if first.is_alphabetic() {
            match lexicon.list(List::Months).standard(run)?.parse() {
                Ok(month) => pieces.push(Piece::Month(month)),
                Err(_passed_over) => {}
            }
        }
        rest = after;
    }
    Some(pieces)
}

#[derive(Clone, Copy)]
enum Sure {
    Yes,
    No,
}

impl Reader {
    fn year(&self, value: u32, digits: usize) -> Option<u32> {
        let last = if self.birth { LAST_SHORT_BIRTH_YEAR } else { LAST_SHORT_YEAR };
        match digits {
            2 if value <= last => Some(2000 + value),
            2 => Some(1900 + value),
            4 => Some(value),
            _ => None,
        }
    }

    fn in_pieces(&self, pieces: &[Piece], dotted: bool) -> Option<(Day, Sure)> {
        use Piece::{Month, Number};
        let day = match *pieces {
            [Number { value: 0, .. }, Number { value: 0, .. }, Number { value: 0, .. }] => {
                Day { year: 0, month: 0, day: 0 }
            }
            [
                Number { value: year, digits: 4 },
                Number { value: month, digits: 1 | 2 } | Month(month),
                Number { value: day, digits: 1 | 2 },
            ] => Day { year, month, day },
            [Number { value: day, digits: 1 | 2 }, Month(month), Number { value, digits }]
            | [Month(month), Number { value: day, digits: 1 | 2 }, Number { value, digits }] => {
                Day { year: self.year(value, digits)?, month, day }
            }
            [
                Number { value: year @ 32.., digits: 2 },
                Number { value: month, digits: 2 },
                Number { value: day, digits: 2 },
            ] => Day { year: self.year(year, 2)?, month, day },
            [
                Number { value: first, digits: 1 | 2 },
                Number { value: second, digits: 1 | 2 },
                Number { value, digits },
            ] => {
                return Some(self.year_last(first, second, self.year(value, digits)?, dotted));
            }
            _ => return None,
        };
        Some((day, Sure::Yes))
    }

    /// The region's order, unless only the other one gives a day.
    fn year_last(&self, first: u32, second: u32, year: u32, dotted: bool) -> (Day, Sure) {
        let (day_first, month_first) =
            (Day { year, month: second, day: first }, Day { year, month: first, day: second });
        let (usual, other) =
            if self.region == Region::Us { (month_first, day_first) } else { (day_first, month_first) };
        match (usual.exists(), other.exists()) {
            (false, true) => (other, Sure::Yes),
            (true, true) if self.region == Region::Neutral && !dotted && first != second => (usual, Sure::No),
            _ => (usual, Sure::Yes),
        }
    }

    /// Digits with no separator: 19800203, 03021980, 030280, or a spreadsheet's count of days.
    fn unbroken(&self, digits: &str) -> Option<(Day, Sure)> {
        let number = |from: usize, to: usize| digits[from..to].parse::<u32>().unwrap_or(0);
        if digits.bytes().all(|digit| digit == b'0') {
            return Some((Day { year: 0, month: 0, day: 0 }, Sure::Yes));
        }
        let year_first = |width| {
            let (month, day) = (number(width, width + 2), number(width + 2, width + 4));
            Some((Day { year: self.year(number(0, width), width)?, month, day }, Sure::Yes))
        };
        let year_last = |width| {
            Some(self.year_last(number(0, 2), number(2, 4), self.year(number(4, 4 + width), width)?, false))
        };
        let plausible = |(day, _): &(Day, Sure)| day.exists() && (1500..2200).contains(&day.year);
        match digits.len() {
            5 => Some((spreadsheet_day(number(0, 5))?, Sure::Yes)),
            6 => year_last(2).filter(plausible).or(year_first(2).filter(plausible)),
            7 => self.unbroken(&format_compact!("0{digits}")).filter(plausible),
            8 => year_first(4).filter(plausible).or(year_last(4).filter(plausible)).or(year_first(4)),
            14 => year_first(4),
            _ => None,
        }
    }
}

fn spreadsheet_day(serial: u32) -> Option<Day> {
    let days = jiff::Span::new().try_days(serial).ok()?;
    let date = jiff::civil::date(1899, 12, 30).checked_add(days).ok().filter(|date| date.year() < 2100)?;
    Some(Day { year: date.year() as u32, month: date.month() as u32, day: date.day() as u32 })
}

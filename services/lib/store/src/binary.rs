//! PostgreSQL's binary COPY format, which the server neither scans nor parses.

use jiff::civil::{Date, date};
use onefold_sql::POSTGRES_EPOCH;

use crate::Cell;

pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

const EPOCH: Date = date(2000, 1, 1);

pub fn write_row<'a>(bytes: &mut Vec<u8>, row: impl IntoIterator<Item = Cell<'a>>) {
    let start = bytes.len();
    bytes.extend_from_slice(&[0, 0]);
    let count = row.into_iter().map(|cell| write_cell(bytes, cell)).fold(0_u16, |count, ()| count + 1);
    bytes[start..start + 2].copy_from_slice(&count.to_be_bytes());
}

/// The cells of all rows, end to end. `width` is their number in a row.
pub fn cells(bytes: &[u8], width: usize) -> Option<Vec<Option<&[u8]>>> {
    let (mut rest, mut cells) = (bytes.strip_prefix(HEADER)?, Vec::new());
    while !rest.is_empty() {
        rest = rest.get(2..)?;
        for _ in 0..width {
            let (length, after) = rest.split_first_chunk()?;
            let length = usize::try_from(i32::from_be_bytes(*length)).ok();
            let cell;
            (cell, rest) = after.split_at_checked(length.unwrap_or(0))?;
            cells.push(length.map(|_| cell));
        }
    }
    Some(cells)
}

fn write_cell(bytes: &mut Vec<u8>, cell: Cell) {
    let mut put = |value: Option<&[u8]>| {
        bytes.extend_from_slice(&value.map_or(-1, |value| value.len() as i32).to_be_bytes());
        bytes.extend_from_slice(value.unwrap_or_default());
    };
    match cell {
        Cell::Null => put(None),
        Cell::Int(value) => put(Some(&value.to_be_bytes())),
        Cell::Flag(value) => put(Some(&[value.into()])),
        Cell::Text(text) => put(Some(text.as_bytes())),
        Cell::Time(at, _) => put(Some(&(at - POSTGRES_EPOCH).to_be_bytes())),
        Cell::Date(text) => {
            let days = |day: Date| ((day.duration_since(EPOCH).as_hours() / 24) as i32).to_be_bytes();
            put(text.parse().ok().map(days).as_ref().map(|days| &days[..]));
        }
        Cell::Number(text) => put(Some(&numeric(text))),
    }
}

/// From a plain decimal. It is digits in base 10,000, after their count, the first one's power, the sign and the scale.
fn numeric(text: &str) -> Vec<u8> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (sign, whole) = whole.strip_prefix('-').map_or((0, whole), |whole| (0x4000, whole));
    let [before, after] = [whole, fraction].map(|digits| digits.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let digit = |four: &[u8]| four.iter().fold(0, |sum, byte| 10 * sum + i16::from(byte & 15));
    let head = [(padded.len() / 4) as i16, (before / 4) as i16 - 1, sign, fraction.len() as i16];
    head.into_iter().chain(padded.as_bytes().chunks(4).map(digit)).flat_map(i16::to_be_bytes).collect()
}

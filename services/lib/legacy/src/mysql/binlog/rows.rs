//! Cuts row events into their columns' bytes. Each function gives `None` for what it cannot read.
//!
//! Only key columns are ever decoded, in `keys`. The driver's own decoder is ten times slower, and
//! misreads some integers at the server's default row metadata.

use std::borrow::Cow;
use std::io::Read;

use super::bytes::{Bytes, bit};

/// An event is at most 1 GiB before it is compressed.
const INFLATED_LIMIT: u64 = 1 << 30;

pub mod column_type {
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const LONGLONG: u8 = 8;
    pub const INT24: u8 = 9;
    pub const DATE: u8 = 10;
    pub const VARCHAR: u8 = 15;
    pub const DATETIME2: u8 = 18;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const STRING: u8 = 254;
}
use column_type::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub kind: u8,
    pub metadata: [u8; 2],
    size: Size,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Size {
    Fixed(usize),
    /// Behind a length of this many bytes.
    Counted(usize),
}

pub struct TableMap<'a> {
    pub id: u64,
    pub schema: &'a [u8],
    pub name: &'a [u8],
    rest: Bytes<'a>,
}

impl<'a> TableMap<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut rest = Bytes(body);
        let (id, _flags) = (rest.uint(6)?, rest.take(2)?);
        let (schema, _, name, _) = (rest.counted(1)?, rest.take(1)?, rest.counted(1)?, rest.take(1)?);
        Some(Self { id, schema, name, rest })
    }

    pub fn layouts(&self) -> Option<Vec<Layout>> {
        let mut rest = self.rest;
        let kinds = rest.packed().and_then(|count| rest.take(count))?;
        let mut metadata = Bytes(rest.packed().and_then(|count| rest.take(count))?);
        kinds.iter().map(|&kind| layout(kind, &mut metadata)).collect()
    }
}

fn layout(mut kind: u8, all_metadata: &mut Bytes) -> Option<Layout> {
    let length = match kind {
        // FLOAT, DOUBLE, the times with fractions, and the types that are stored as a BLOB.
        4 | 5 | 17..=19 | 140 | 242 | JSON | 249..=252 | 255 => 1,
        VARCHAR | 16 | 141 | DECIMAL | 247 | 248 | 253 | STRING => 2,
        _ => 0,
    };
    let metadata @ [first, second] = (all_metadata.uint(length)? as u16).to_le_bytes();
    let (first, second) = (usize::from(first), usize::from(second));
    let counted = |longest: usize| Size::Counted(if longest > 255 { 2 } else { 1 });
    let size = match kind {
        TINY | 13 => Size::Fixed(1),
        SHORT => Size::Fixed(2),
        INT24 | DATE | 11 | 14 => Size::Fixed(3),
        LONG | 4 | 7 => Size::Fixed(4),
        LONGLONG | 5 | 12 => Size::Fixed(8),
        17 => Size::Fixed(4 + first.div_ceil(2)),
        DATETIME2 => Size::Fixed(5 + first.div_ceil(2)),
        19 => Size::Fixed(3 + first.div_ceil(2)),
        16 => Size::Fixed(second + first.div_ceil(8)),
        DECIMAL => Size::Fixed(decimal_bytes(first.checked_sub(second)?) + decimal_bytes(second)),
        VARCHAR | 141 | 253 => counted(first | second << 8),
        140 | 242 | JSON | 249..=252 | 255 => Size::Counted(first),
        // ENUM and SET pass for STRING, with their real type in the metadata.
        STRING if matches!(first, 247 | 248) => {
            kind = metadata[0];
            Size::Fixed(second)
        }
        // The high bits of a CHAR's length are folded into its real type.
        STRING => counted(second | ((first & 0x30) ^ 0x30) << 4),
        _ => return None,
    };
    Some(Layout { kind, metadata, size })
}

/// Nine digits take four bytes.
pub fn decimal_bytes(digits: usize) -> usize {
    digits / 9 * 4 + (digits % 9).div_ceil(2)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell<'a> {
    /// Left out of a minimal image.
    Absent,
    Null,
    Value(&'a [u8]),
}

/// How a kind of row event is laid out.
#[derive(Clone, Copy)]
pub struct Form {
    is_update: bool,
    has_extra_header: bool,
    is_compressed: bool,
    has_partial_json: bool,
}

impl Form {
    pub fn of(event_type: u8) -> Option<Self> {
        matches!(event_type, 23..=25 | 30..=32 | 39 | 166..=171).then_some(Self {
            is_update: matches!(event_type, 24 | 31 | 39 | 167 | 170),
            has_extra_header: matches!(event_type, 30..=32 | 39 | 169..=171),
            is_compressed: event_type >= 166,
            has_partial_json: event_type == 39,
        })
    }
}

pub fn table_id(body: &[u8]) -> Option<u64> {
    Bytes(body).uint(6)
}

/// Calls `take` with each row's image, and for an update with the image after it too.
pub fn each_row(
    body: &[u8],
    form: Form,
    layouts: &[Layout],
    mut take: impl FnMut(&[Cell], Option<&[Cell]>) -> Option<()>,
) -> Option<()> {
    let mut rest = Bytes(body);
    rest.take(8)?;
    if form.has_extra_header {
        let length = rest.uint(2)?.checked_sub(2)?;
        rest.take(length as usize)?;
    }
    let bitmap = rest.packed().filter(|&columns| columns == layouts.len())?.div_ceil(8);
    let present = rest.take(bitmap)?;
    let present_after = if form.is_update { Some(rest.take(bitmap)?) } else { None };
    let images = if form.is_compressed { Cow::Owned(inflate(rest.0)?) } else { Cow::Borrowed(rest.0) };
    let (mut rest, mut before, mut after) = (Bytes(&images), Vec::new(), Vec::new());
    while !rest.0.is_empty() {
        let remaining = rest.0.len();
        image(&mut rest, layouts, present, &mut before)?;
        if let Some(present) = present_after {
            if form.has_partial_json && rest.packed()? & 1 == 1 {
                rest.take(layouts.iter().filter(|layout| layout.kind == JSON).count().div_ceil(8))?;
            }
            image(&mut rest, layouts, present, &mut after)?;
        }
        (rest.0.len() < remaining).then_some(())?;
        take(&before, present_after.map(|_| &after[..]))?;
    }
    Some(())
}

fn image<'a>(
    rest: &mut Bytes<'a>,
    layouts: &[Layout],
    present: &[u8],
    cells: &mut Vec<Cell<'a>>,
) -> Option<()> {
    let count = (0..layouts.len()).filter(|&column| bit(present, column)).count();
    let (nulls, mut seen) = (rest.take(count.div_ceil(8))?, 0);
    cells.clear();
    for (column, layout) in layouts.iter().enumerate() {
        if !bit(present, column) {
            cells.push(Cell::Absent);
            continue;
        }
        cells.push(match layout.size {
            _ if bit(nulls, seen) => Cell::Null,
            Size::Fixed(size) => Cell::Value(rest.take(size)?),
            Size::Counted(width) => Cell::Value(rest.counted(width)?),
        });
        seen += 1;
    }
    Some(())
}

/// MariaDB's compressed form: a byte that gives the width of the length, the length, then zlib.
pub fn inflate(compressed: &[u8]) -> Option<Vec<u8>> {
    let mut rest = Bytes(compressed);
    let width = rest.uint(1)? & 7;
    rest.take(width as usize)?;
    let mut inflated = Vec::new();
    flate2::read::ZlibDecoder::new(rest.0).take(INFLATED_LIMIT).read_to_end(&mut inflated).ok()?;
    Some(inflated)
}

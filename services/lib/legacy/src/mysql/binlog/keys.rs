//! Decodes a key column's bytes into the text that the reader would select for it.

use super::bytes::{Bytes, big_endian, little_endian};
use super::rows::column_type::*;
use super::rows::{Layout, decimal_bytes};
use crate::shape::{Class, Column};

#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    Text(String),
    /// An expression for the server to evaluate, since only it knows its character sets.
    Sql(String),
}

/// Whether `decode` can read such a column.
pub fn is_readable(column: &Column) -> bool {
    match column.class {
        Class::Integer | Class::Date | Class::LocalTime => true,
        Class::Decimal => column.sql_type.starts_with("decimal"),
        Class::Text => column.sql_type.contains("char"),
        Class::Binary => column.sql_type.contains("binary"),
        Class::Other => column.sql_type == "uuid",
        Class::Instant => false,
    }
}

/// `None` if the log's type is not the column's, as in events from before a schema change.
pub fn decode(bytes: &[u8], layout: Layout, column: &Column) -> Option<Part> {
    let text = match (column.class, layout.kind) {
        // The log does not say whether an integer is signed.
        (Class::Integer, TINY | SHORT | INT24 | LONG | LONGLONG) if column.sql_type.contains("unsigned") => {
            itoa::Buffer::new().format(little_endian(bytes)).to_owned()
        }
        (Class::Integer, TINY | SHORT | INT24 | LONG | LONGLONG) => {
            let unused = 64 - 8 * bytes.len();
            itoa::Buffer::new().format(little_endian(bytes).cast_signed() << unused >> unused).to_owned()
        }
        (Class::Decimal, DECIMAL) => decimal(bytes, layout.metadata[0].into(), layout.metadata[1].into())?,
        (Class::Text, VARCHAR | STRING) => return text(bytes, column.charset.as_deref()?),
        (Class::Binary, VARCHAR) => hex::encode(bytes),
        // The log leaves out the padding.
        (Class::Binary, STRING) => {
            format!("{:0<1$}", hex::encode(bytes), 2 * usize::from(layout.metadata[1]))
        }
        (Class::Other, STRING) if column.sql_type == "uuid" => {
            let digits = format!("{:0<32}", hex::encode(bytes));
            [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
        }
        (Class::Date, DATE) => {
            let packed = little_endian(bytes);
            format!("{:04}-{:02}-{:02}", packed >> 9, packed >> 5 & 15, packed & 31)
        }
        (Class::LocalTime, DATETIME2) => datetime(bytes, layout.metadata[0].into())?,
        _ => return None,
    };
    Some(Part::Text(text))
}

fn text(bytes: &[u8], charset: &str) -> Option<Part> {
    let extends_ascii = charset.starts_with("latin") || charset.starts_with("cp") || charset == "ascii";
    if charset.starts_with("utf8") || extends_ascii && bytes.is_ascii() {
        return String::from_utf8(bytes.to_vec()).ok().map(Part::Text);
    }
    Some(Part::Sql(format!("CONVERT(X'{}' USING {charset})", hex::encode(bytes))))
}

fn decimal(bytes: &[u8], precision: usize, scale: usize) -> Option<String> {
    let is_negative = bytes.first()? & 0x80 == 0;
    let mut magnitude: Vec<u8> = bytes.iter().map(|&byte| if is_negative { !byte } else { byte }).collect();
    magnitude[0] ^= 0x80;
    let mut rest = Bytes(&magnitude);
    let mut digits = |groups: &mut dyn Iterator<Item = usize>| {
        let group = |digits| Some(format!("{:0digits$}", big_endian(rest.take(decimal_bytes(digits))?)));
        groups.filter(|&digits| digits > 0).map(group).collect::<Option<String>>()
    };
    let whole = precision.checked_sub(scale)?;
    let whole = digits(&mut [whole % 9].into_iter().chain(std::iter::repeat_n(9, whole / 9)))?;
    let fraction = digits(&mut std::iter::repeat_n(9, scale / 9).chain([scale % 9]))?;
    let (sign, point) = (if is_negative { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{:0>1}{point}{fraction}", whole.trim_start_matches('0')))
}

fn datetime(bytes: &[u8], digits: usize) -> Option<String> {
    let (whole, fraction) = bytes.split_at_checked(5)?;
    let packed = big_endian(whole) & ((1 << 39) - 1);
    let (months, day) = (packed >> 22, packed >> 17 & 31);
    let (hour, minute, second) = (packed >> 12 & 31, packed >> 6 & 63, packed & 63);
    let text = format!("{:04}-{:02}-{day:02} {hour:02}:{minute:02}:{second:02}", months / 13, months % 13);
    let fraction = format!("{:01$}", big_endian(fraction), 2 * fraction.len());
    Some(if digits == 0 { text } else { format!("{text}.{}", fraction.get(..digits)?) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_every_digit_and_their_sign() {
        assert_eq!(decimal(&[0x81, 0x0d, 0xfb, 0x38, 0xd2, 0x04, 0xd2], 14, 4).unwrap(), "1234567890.1234");
        assert_eq!(decimal(&[0x7e, 0xf2, 0x04, 0xc7, 0x2d, 0xfb, 0x2d], 14, 4).unwrap(), "-1234567890.1234");
        assert_eq!(decimal(&[0x80, 0x07], 4, 2).unwrap(), "0.07");
        assert_eq!(decimal(&[0x80], 14, 4), None);
    }
}

//! The values of audit columns.

use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned, civil};
use onefold_model::Micros;

use crate::shape::{Class, Column};

/// A count since 1970 is in seconds below this, in milliseconds below a thousand times it, and
/// otherwise in microseconds. In seconds it is the year 5138, and in milliseconds 1973.
const SECONDS_END: i64 = 100_000_000_000;

/// `None` for what is no time, and for the first days of 1970, which stand for "never".
pub fn parse(text: &str, zone: &TimeZone) -> Option<Micros> {
    let micros = match text.parse::<f64>() {
        Ok(count) if count < SECONDS_END as f64 => (count * 1e6).round() as i64,
        Ok(count) if count < SECONDS_END as f64 * 1e3 => (count * 1e3) as i64,
        Ok(count) => count as i64,
        Err(_) if has_offset(text) => text.parse::<Timestamp>().ok()?.as_microsecond(),
        Err(_) => zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok()?.as_microsecond(),
    };
    (micros > 2 * 86_400 * 1_000_000).then_some(micros)
}

fn has_offset(text: &str) -> bool {
    text.get("2000-01-01".len()..).is_some_and(|time| time.contains(['Z', '+', '-']))
}

/// For a column that counts from 1970, in any of the three units.
pub fn counted_since(expression: &str, since: &Zoned) -> String {
    let seconds = since.timestamp().as_second();
    let range =
        |unit: i64| format!("({expression} BETWEEN {} AND {})", seconds * unit, SECONDS_END * unit - 1);
    format!("({} OR {} OR {})", range(1), range(1_000), range(1_000_000))
}

/// The condition for the types that every database compares alike.
pub fn since(expression: &str, column: &Column, since: &Zoned) -> Option<String> {
    match column.class {
        Class::Integer | Class::Decimal => Some(counted_since(expression, since)),
        Class::Date => Some(format!("{expression} >= '{}'", since.date())),
        Class::LocalTime => Some(format!("{expression} >= '{}'", since.strftime("%F %T"))),
        Class::Instant => Some(format!("{expression} >= '{}'", since.timestamp())),
        Class::Text | Class::Binary | Class::Other => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        for text in [
            "2024-06-01 12:00:00",
            "2024-06-01T10:00:00Z",
            "2024-06-01 10:00:00+00",
            "2024-06-01 05:00:00.000-05:00",
            "1717236000",
            "1717236000.000000",
            "1717236000000",
            "1717236000000000",
        ] {
            assert_eq!(parse(text, &zone), Some(1_717_236_000_000_000), "{text}");
        }
    }

    #[test]
    fn placeholders_are_no_time() {
        for text in ["0", "1970-01-01 00:00:01", "0000-00-00 00:00:00", "1900-01-01", "soon", "NaN"] {
            assert_eq!(parse(text, &TimeZone::UTC), None, "{text}");
        }
    }
}

//! A cell's text.

use calamine::Data;

/// One that is not empty. Its row and column count from 0.
pub struct Cell<'a> {
    pub row: u32,
    pub column: u32,
    pub text: &'a str,
    pub is_number: bool,
}

/// A value as a database would print it: ISO dates, and numbers with a decimal point.
/// A whole number is padded with zeros to `digits`.
pub fn text(value: &Data, digits: usize) -> String {
    match *value {
        Data::Float(number) if number.fract() == 0.0 => format!("{number:0digits$}"),
        // A sheet shows 15 digits. The rest is noise from binary fractions.
        Data::Float(number) => format!("{number:.14e}").parse().unwrap_or(number).to_string(),
        Data::DateTime(moment) if moment.is_datetime() => match moment.to_ymd_hms_milli() {
            (.., hour, minute, second, _) if moment.as_f64() < 1.0 && moment.as_f64() > 0.0 => {
                format!("{hour:02}:{minute:02}:{second:02}")
            }
            (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        _ => value.to_string(),
    }
}

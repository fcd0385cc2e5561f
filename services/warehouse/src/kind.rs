//! The types of columns and parameters, and each value's one spelling.

use std::borrow::Cow;
use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use onefold_model::{FieldType, UnknownName};
use onefold_resolve::clean::Cleaner;
use onefold_store::ColumnKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Integer,
    Decimal,
    Float,
    Boolean,
    Date,
    Timestamp,
    /// Spelt in UTC, without an offset.
    Instant,
}

/// Each kind's names, in any database. The first is its name in a job.
const NAMES: [(Kind, &[&str]); 8] = [
    (Kind::Text, &["text", "string", "varchar", "nvarchar", "varchar2", "char", "character varying"]),
    (Kind::Integer, &["integer", "int", "bigint", "smallint", "tinyint", "int2", "int4", "int8"]),
    (Kind::Decimal, &["decimal", "numeric", "number", "num", "money", "smallmoney"]),
    (Kind::Float, &["float", "real", "double", "double precision", "float4", "float8"]),
    (Kind::Boolean, &["boolean", "bool"]),
    (Kind::Date, &["date"]),
    (
        Kind::Timestamp,
        &["timestamp", "datetime", "datetime2", "smalldatetime", "timestamp without time zone"],
    ),
    (Kind::Instant, &["timestamptz", "datetimeoffset", "timestamp with time zone"]),
];

/// Ignores a size, as in `decimal(12, 2)`.
impl FromStr for Kind {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        let name = text.split('(').next().unwrap_or_default().trim().to_lowercase();
        let found = NAMES.iter().find(|(_, names)| names.contains(&&*name));
        found
            .map(|found| found.0)
            .ok_or_else(|| UnknownName::new("type", text, NAMES.map(|(_, names)| names[0])))
    }
}

impl Kind {
    /// A database's type. What has no kind travels as text.
    pub fn of(sql_type: &str) -> Self {
        sql_type.parse().unwrap_or(Self::Text)
    }

    pub fn of_field(field: FieldType) -> Self {
        match ColumnKind::of(field) {
            ColumnKind::Text => Self::Text,
            ColumnKind::Date => Self::Date,
            ColumnKind::Number => Self::Decimal,
            ColumnKind::Flag => Self::Boolean,
            ColumnKind::Id => Self::Integer,
        }
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].1[0]
    }

    /// For PostgreSQL and SQLite.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Integer => "bigint",
            Self::Decimal => "numeric",
            Self::Float => "double precision",
            _ => self.name(),
        }
    }

    /// SQLite keeps times as text, and a cast would cut one down to its year.
    pub fn cast(self, expression: &str, on_postgres: bool) -> String {
        match self {
            Self::Date | Self::Timestamp | Self::Instant if !on_postgres => format!("({expression})"),
            _ => format!("CAST({expression} AS {})", self.sql()),
        }
    }

    /// The value as every database reads it, `None` for a missing one, or why it is not of this kind.
    pub fn read<'a>(self, text: &'a str, cleaner: &Cleaner) -> Result<Option<Cow<'a, str>>, &'static str> {
        let owned = |text: String| Ok(Some(Cow::Owned(text)));
        match self {
            Self::Text if text.contains('\0') => Err("holds a NUL character"),
            Self::Text => Ok(Some(text.into())),
            Self::Integer if text.parse::<i64>().is_ok() => Ok(Some(text.into())),
            Self::Decimal if is_plain_decimal(text) => Ok(Some(text.into())),
            Self::Date if is_iso_date(text) => Ok(Some(text.into())),
            Self::Float if text.parse::<f64>().is_ok() => Ok(Some(text.into())),
            Self::Boolean if matches!(text, "0" | "1") => Ok(Some(text.into())),
            _ if text.trim().is_empty() => Ok(None),
            Self::Date | Self::Timestamp | Self::Instant if text.starts_with("0000-00-00") => Ok(None),
            Self::Integer => {
                let number = cleaned(cleaner, FieldType::Number, text)?;
                number.parse::<i64>().map_or(Err("not a whole number of 64 bits"), |_| owned(number))
            }
            Self::Decimal | Self::Float => owned(cleaned(cleaner, FieldType::Number, text)?),
            Self::Boolean => {
                owned(u8::from(cleaned(cleaner, FieldType::Boolean, text)? == "true").to_string())
            }
            Self::Date => owned(day(cleaner, text)?.to_string()),
            Self::Timestamp | Self::Instant => owned(moment(cleaner, text)?.to_string().replace('T', " ")),
        }
    }
}

fn is_plain_decimal(text: &str) -> bool {
    let digits =
        |text: &str| (1..=1_000).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.strip_prefix('-').unwrap_or(text);
    text.split_once('.').map_or_else(|| digits(text), |(whole, fraction)| digits(whole) && digits(fraction))
}

fn is_iso_date(text: &str) -> bool {
    matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _])
        && text.parse::<Date>().is_ok_and(|date| date.year() > 0)
}

fn cleaned(cleaner: &Cleaner, kind: FieldType, text: &str) -> Result<String, &'static str> {
    let cleaned = cleaner.clean(kind, text);
    cleaned.status.reason().map_or_else(|| Ok(cleaned.value.to_string()), Err)
}

fn day(cleaner: &Cleaner, text: &str) -> Result<Date, &'static str> {
    let plain = text.parse().ok().filter(|date: &Date| date.year() > 0);
    plain.map_or_else(|| cleaned(cleaner, FieldType::Date, text)?.parse().map_err(|_| "no such day"), Ok)
}

/// A time with an offset is moved to UTC.
fn moment(cleaner: &Cleaner, text: &str) -> Result<DateTime, &'static str> {
    const NO_TIME: &str = "not a date and time; write it as 2026-01-31 14:30:00";
    let text = text.trim().replace(" +", "+").replace(" -", "-");
    if let Ok(pieces) = Pieces::parse(&text) {
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let offset = pieces.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
        let moved = local.checked_sub(jiff::SignedDuration::from(offset)).ok();
        return moved.filter(|moment| moment.year() > 0).ok_or(NO_TIME);
    }
    let Some(colon) = text.find(':') else { return Ok(day(cleaner, &text)?.into()) };
    let (date, time) = text.split_at(text[..colon].rfind(' ').ok_or(NO_TIME)?);
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    let time = formats.iter().find_map(|format| Time::strptime(format, time.trim()).ok());
    Ok(day(cleaner, date)?.to_datetime(time.ok_or(NO_TIME)?))
}

/// A name that needs no quotes in most SQL: "First Name" becomes `first_name`.
pub fn plain_name(name: &str) -> String {
    name.trim().to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "_")
}

#[cfg(test)]
mod tests {
    use onefold_model::Region;
    use onefold_resolve::clean::Dictionaries;

    use super::*;

    #[test]
    fn values_get_one_spelling_or_are_refused() {
        let cleaner = Cleaner::new(Region::Cz, &Dictionaries::default());
        for (kind, text, expected) in [
            (Kind::Decimal, "1 598,50", Some("1598.5")),
            (Kind::Integer, "1.5", None),
            (Kind::Integer, "9223372036854775808", None),
            (Kind::Date, "3. 2. 1980", Some("1980-02-03")),
            (Kind::Date, "99991231", Some("9999-12-31")),
            (Kind::Date, "2026-02-30", None),
            (Kind::Boolean, "Yes", Some("1")),
            (Kind::Instant, "2026-01-01 00:30:00.5000000 +01:00", Some("2025-12-31 23:30:00.5")),
            (Kind::Timestamp, "31.1.2026 2:05 PM", Some("2026-01-31 14:05:00")),
            (Kind::Text, "a\0b", None),
        ] {
            assert_eq!(kind.read(text, &cleaner).ok().flatten().as_deref(), expected, "{text}");
        }
    }
}

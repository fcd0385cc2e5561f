//! Small changes that wait, to reach PostgreSQL as one statement. For them a round trip is most of the cost,
//! and the driver cannot pipeline.

use std::fmt::Write;

use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgTypeInfo};
use sqlx::{Arguments, Encode, Postgres, Type};

/// Each sequence of statements is planned once, so there must be few of them.
const MOST_STEPS: usize = 24;
const MOST_PARAMETERS: usize = 10_000;

#[derive(Default)]
pub(crate) struct Deferred {
    steps: Vec<String>,
    pub arguments: PgArguments,
}

impl Deferred {
    pub fn is_full(&self) -> bool {
        self.steps.len() >= MOST_STEPS || self.arguments.len() >= MOST_PARAMETERS
    }

    /// Call it before the statement's arguments are added.
    pub fn push(&mut self, sql: &str) {
        let returning = if sql.starts_with("SELECT") { "" } else { " RETURNING 1" };
        self.steps.push(shifted(sql, self.arguments.len()) + returning);
    }

    /// A query for the last step's number of rows. Its `CASE` runs the steps in order.
    pub fn take(&mut self) -> Option<(String, PgArguments)> {
        let Self { steps, arguments } = std::mem::take(self);
        let (last, mut sql) = (steps.len().checked_sub(1)?, String::new());
        for (number, step) in steps.iter().enumerate() {
            let _ = write!(sql, "{} s{number} AS ({step})", if number == 0 { "WITH" } else { "," });
        }
        sql += " SELECT CASE WHEN false THEN 0";
        for number in 0..last {
            let _ = write!(sql, " WHEN (SELECT count(*) FROM s{number}) < 0 THEN 0");
        }
        Some((format!("{sql} ELSE (SELECT count(*) FROM s{last}) END"), arguments))
    }
}

/// With the number of each parameter raised.
fn shifted(sql: &str, by: usize) -> String {
    let mut shifted = String::with_capacity(sql.len() + 32);
    for (position, piece) in sql.split_inclusive('"').enumerate() {
        let is_name = position % 2 == 1;
        let mut parts = piece.split(|letter| letter == '$' && !is_name);
        shifted.extend(parts.next());
        for part in parts {
            let (digits, rest) = part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
            let _ = write!(shifted, "${}{rest}", digits.parse().unwrap_or(0) + by);
        }
    }
    shifted
}

/// A value in PostgreSQL's binary form, of whichever type its column has.
pub(crate) struct Encoded<'a>(pub &'a [u8]);

impl Type<Postgres> for Encoded<'_> {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(0))
    }
}

impl Encode<'_, Postgres> for Encoded<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(self.0);
        Ok(IsNull::No)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_no_parameter() {
        let sql = r#"UPDATE "a$1""$2" SET "b" = $1::date WHERE c = ANY($10)"#;
        assert_eq!(super::shifted(sql, 9), r#"UPDATE "a$1""$2" SET "b" = $10::date WHERE c = ANY($19)"#);
    }
}

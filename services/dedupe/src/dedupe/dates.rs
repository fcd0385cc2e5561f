//! One value cannot say whether 3/2/1980 is in February, but a whole column usually can.

use anyhow::bail;
use onefold_model::{FieldType, Region};
use onefold_resolve::clean::{AMBIGUOUS_DATE, AMBIGUOUS_NUMBER, Cleaner, Dictionaries, Status};

use crate::terminal::shown;

/// If a column's dates are not in the region's order: a cleaner that reads them, and their order.
/// It is an error for values to stay ambiguous, unless they are strays. `values` come with their lines.
pub(super) fn settle(
    cleaner: &Cleaner,
    kind: FieldType,
    values: &[(u64, &str)],
) -> anyhow::Result<Option<(Cleaner, &'static str)>> {
    if matches!(kind, FieldType::Date | FieldType::BirthDate) {
        let pairs = || values.iter().filter_map(|(_, value)| day_and_month(value));
        let day_first = pairs().filter(|pair| matches!(pair, (13..=31, 1..=12))).count();
        let month_first = pairs().filter(|pair| matches!(pair, (1..=12, 13..=31))).count();
        // Beside a few dates in one order, typing errors can make one in the other.
        let clearly = |these: usize, those: usize| these > 10 * those && these * 5 >= pairs().count();
        let is_dotted = values.iter().all(|(_, value)| day_and_month(value).is_none() || value.contains('.'));
        let read_as = |region, order| Ok(Some((Cleaner::new(region, &Dictionaries::default()), order)));
        match cleaner.region() {
            Region::Us if clearly(day_first, month_first) => return read_as(Region::Gb, "day first"),
            Region::Us => {}
            Region::Neutral if clearly(day_first, month_first) && !is_dotted => {
                return read_as(Region::Gb, "day first");
            }
            _ if clearly(month_first, day_first) => return read_as(Region::Us, "month first"),
            _ => {}
        }
    } else if kind != FieldType::Number {
        return Ok(None);
    }
    let doubt = |&(line, value): &(u64, &str)| match cleaner.clean(kind, value).status {
        Status::Invalid(why @ (AMBIGUOUS_DATE | AMBIGUOUS_NUMBER)) => Some((line, shown(value), why)),
        _ => None,
    };
    let doubts: Vec<_> = values.iter().filter_map(doubt).collect();
    if let Some((line, value, why)) = doubts.first().filter(|_| doubts.len() * 100 > values.len()) {
        bail!("line {line}: in `{value}` {why}; add one, such as --region US or --region DE");
    }
    Ok(None)
}

/// The first two numbers of a date that ends in its year.
fn day_and_month(value: &str) -> Option<(u8, u8)> {
    let mut pieces = value.split(['/', '.', '-']).map(str::trim);
    let mut number = || pieces.next().filter(|piece| piece.len() <= 2)?.parse().ok();
    Some((number()?, number()?))
}

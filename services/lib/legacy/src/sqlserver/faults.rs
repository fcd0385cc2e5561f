//! Sorts tiberius's errors by what happens next.

use onefold_model::{Fault, FaultKind};
use tiberius::error::{Error, IoErrorKind};

/// What Babelfish sends for an error that SQL Server has no number for, such as an unknown name.
const UNNUMBERED: u32 = 33_557_097;

pub fn fault(error: Error) -> Fault {
    match error {
        Error::Server(cause) => {
            Fault::from_server(kind(cause.code(), cause.class()), cause.code(), cause.message())
        }
        // The rest is advice for the driver's programmers.
        Error::Tls(cause) => Fault::tls(cause.split(" To connect anyway").next().unwrap_or_default()),
        Error::Io { kind: IoErrorKind::InvalidData, message } => Fault::tls(message),
        Error::Io { message, .. } => Fault::outage(message),
        error => Fault::outage(error),
    }
}

fn kind(number: u32, severity: u8) -> FaultKind {
    match (number, severity) {
        // A deadlock, a lock timeout, and a snapshot that met a later change.
        (1205 | 1222 | 3960 | 3961, _) => FaultKind::Busy,
        // A duplicate key, a trigger's rollback, and whatever a trigger chooses to raise.
        (2601 | 2627 | 3609 | 3616, _) => FaultKind::Refused,
        // The database is starting, being restored, failing over or throttled.
        (596 | 601 | 921..=924 | 927 | 942 | 952 | 976 | 983 | 6005 | 18401, _)
        | (10928 | 10929 | 40197 | 40501 | 40613 | 49918..=49920, _) => FaultKind::Outage,
        (UNNUMBERED, _) => FaultKind::Setup,
        (50_000.., _) => FaultKind::Refused,
        (_, 17..) => FaultKind::Outage,
        // Syntax and rights; then names, types and collations that do not fit, and a read-only database.
        (_, ..=15)
        | (206..=209 | 257 | 297 | 300 | 306 | 402 | 446 | 448 | 451 | 468 | 529 | 8116 | 8117, _)
        | (1088 | 1934 | 2714 | 2760 | 3906 | 3952 | 4104 | 4121 | 4406 | 8197 | 15151 | 22100..=22199, _) => {
            FaultKind::Setup
        }
        // Bad data and constraints. Their text may quote a row.
        _ => FaultKind::Refused,
    }
}

//! Sorts sqlx's errors by what happens next.

use onefold_model::{Fault, FaultKind};
use sqlx::Error;
use sqlx::postgres::PgDatabaseError;

const SEES_ALL_ROWS: &str = "Hidden rows would pass for deleted ones. Run: ALTER ROLE <user> BYPASSRLS";

pub fn fault(error: Error) -> Fault {
    match &error {
        Error::Database(cause) => {
            let code = cause.code().unwrap_or_default();
            let kind = match cause.try_downcast_ref::<PgDatabaseError>() {
                // It shares its code with a missing grant.
                Some(cause) if cause.routine() == Some("check_enable_rls") => {
                    return Fault::setup(cause.message()).prescribe(SEES_ALL_ROWS);
                }
                Some(_) => postgres_kind(&code),
                None => sqlite_kind(code.parse().unwrap_or(0)),
            };
            Fault::from_server(kind, code, cause.message())
        }
        Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => Fault::tls(cause),
        Error::Io(cause) => Fault::outage(cause),
        Error::Tls(cause) => Fault::tls(cause),
        Error::Configuration(_) | Error::ColumnDecode { .. } => Fault::setup(error),
        _ => Fault::outage(error),
    }
}

fn postgres_kind(sqlstate: &str) -> FaultKind {
    match (sqlstate.get(..2).unwrap_or_default(), sqlstate) {
        ("40", _) | (_, "55P03" | "55006") => FaultKind::Busy,
        ("08" | "25" | "53" | "57" | "58" | "72" | "XX", _) => FaultKind::Outage,
        ("0A" | "28" | "3D" | "3F" | "42" | "55", _) => FaultKind::Setup,
        // Bad data, constraints, and whatever code a trigger chooses to raise.
        _ => FaultKind::Refused,
    }
}

fn sqlite_kind(extended_code: i32) -> FaultKind {
    match extended_code & 0xff {
        // BUSY, LOCKED
        5 | 6 => FaultKind::Busy,
        // TOOBIG, CONSTRAINT, MISMATCH
        18..=20 => FaultKind::Refused,
        // ERROR, PERM, READONLY, CORRUPT, CANTOPEN, AUTH, NOTADB
        1 | 3 | 8 | 11 | 14 | 23 | 26 => FaultKind::Setup,
        _ => FaultKind::Outage,
    }
}

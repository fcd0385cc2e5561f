//! Sorts MySQL's and MariaDB's errors by what happens next.

use mysql_async::{DriverError, Error, IoError};
use onefold_model::{Fault, FaultKind};

pub fn fault(error: Error) -> Fault {
    match error {
        Error::Server(error) => {
            Fault::from_server(kind(error.code, &error.state), error.code, &error.message)
        }
        Error::Io(IoError::Io(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => Fault::tls(cause),
        Error::Io(IoError::Io(cause)) => Fault::outage(cause),
        Error::Io(cause) => Fault::tls(cause),
        Error::Url(cause) => Fault::setup(cause),
        Error::Driver(
            cause @ (DriverError::UnknownAuthPlugin { .. }
            | DriverError::CleartextPluginDisabled
            | DriverError::MysqlOldPasswordDisabled
            | DriverError::NoKeyFound
            | DriverError::NoClientSslFlagFromServer),
        ) => Fault::setup(cause),
        // Its text would be the packet, and so a row.
        Error::Driver(DriverError::UnexpectedPacket { .. }) => Fault::outage("an unexpected packet"),
        other => Fault::outage(other),
    }
}

fn kind(code: u16, sqlstate: &str) -> FaultKind {
    match (code, sqlstate.get(..2).unwrap_or_default()) {
        // A lock wait timed out, a deadlock, a row changed since it was read, NOWAIT.
        (1205 | 1213 | 1020 | 3572, _) => FaultKind::Busy,
        // Too many connections for this user, or its hourly quota is spent.
        (1203 | 1226, _) => FaultKind::Outage,
        // A host that may not connect, a locked account, an expired password, TLS that is required, a
        // broken view, an ambiguous column, a generated column, clashing collations.
        (1130 | 3118 | 4151 | 1820 | 1862 | 3159 | 1356 | 1052 | 1906 | 3105 | 1267, _) => FaultKind::Setup,
        // A way to sign in that the driver lacks.
        (1251, _) => FaultKind::Setup,
        // A statement in the application's trigger finds too many rows or none. A column is left empty.
        (1172 | 1329 | 1364, _) => FaultKind::Refused,
        // A trigger that only an administrator may make, since the binary log is on.
        (1419, _) | (_, "28" | "3D" | "42") => FaultKind::Setup,
        // A value out of range or cut short, a check, and what a trigger signals.
        (1264 | 1265 | 1366 | 3819 | 4025 | 1643 | 1644, _) | (_, "21" | "22" | "23" | "44" | "45") => {
            FaultKind::Refused
        }
        _ => FaultKind::Outage,
    }
}

//! The server's errors and warnings, by what can be done about them.

use std::io;

use mysql_async::{DriverError, Error, IoError};
use outgate_connector::{ConnectorError, ErrorKind};
use outgate_sql::address::{Address, invalid};

pub const DUPLICATE_KEY: u16 = 1062;
pub const NO_SUCH_THREAD: u16 = 1094;
pub const NO_SUCH_TABLE: u16 = 1146;
/// What a server says during a failover.
const READ_ONLY: u16 = 1290;
const RAISED_BY_TRIGGER: u16 = 1644;

pub fn code(error: &Error) -> Option<u16> {
    match error {
        Error::Server(refusal) => Some(refusal.code),
        _ => None,
    }
}

pub fn failure(error: Error) -> ConnectorError {
    match error {
        Error::Server(refusal) if refusal.code == RAISED_BY_TRIGGER => {
            refused_rows(refusal.code, &refusal.message, "the request")
        }
        Error::Server(refusal) => {
            let message = format!("MySQL refused the request: {} (error {}).", refusal.message, refusal.code);
            ConnectorError::new(kind(refusal.code), message)
        }
        Error::Io(_) | Error::Driver(DriverError::ConnectionClosed) => {
            ConnectorError::new(ErrorKind::Unreachable, format!("Talking to MySQL failed: {error}."))
        }
        _ => ConnectorError::new(ErrorKind::Refused, format!("Talking to MySQL failed: {error}.")),
    }
}

/// An error or a warning about the rows at `place`. The server's own words may quote them.
pub fn refused_rows(code: u16, said: &str, place: &str) -> ConnectorError {
    let (kind, why) = match (kind(code), code) {
        (_, DUPLICATE_KEY) => (ErrorKind::BadValue, "it repeats a unique key"),
        (_, 1451 | 1452) => (ErrorKind::BadValue, "it breaks a foreign key"),
        (_, 3819 | 4025) => (ErrorKind::BadValue, "it breaks a check constraint"),
        (_, 1264) => (ErrorKind::BadValue, "it is outside the range of the column's type"),
        (_, 1265 | 1406) => (ErrorKind::BadValue, "it would be cut"),
        (_, 1048 | 1263 | 1292 | 1300 | 1301 | 1366 | 3140) => {
            (ErrorKind::BadValue, "it cannot be stored as it is")
        }
        (_, 1526) => (ErrorKind::BadValue, "no partition takes it"),
        (_, 1114) => (ErrorKind::Refused, "the table is full"),
        (ErrorKind::Refused, _) => (ErrorKind::Refused, "the server or a trigger objected"),
        (kind, _) => (kind, said),
    };
    ConnectorError::new(kind, format!("MySQL refused {place}: {why} (error {code}).")).with_detail(said)
}

fn kind(code: u16) -> ErrorKind {
    match code {
        1045 | 1130 | 1698 | 1862 | 3118 | 4151 => ErrorKind::SignInRefused,
        1044 | 1095 | 1142 | 1143 | 1227 => ErrorKind::PermissionDenied,
        1049 | NO_SUCH_TABLE => ErrorKind::NotFound,
        1040 | 1203 | 1205 | 1213 | 1226 | READ_ONLY | 1792 | 1836 | 3058 => ErrorKind::Busy,
        1053 | 1158..=1161 | 1317 | 1927 | 4031 => ErrorKind::Unreachable,
        _ => ErrorKind::Refused,
    }
}

pub fn not_connected(address: &Address, error: Error) -> ConnectorError {
    let message = format!("MySQL at {}:{} cannot be reached: {error}.", address.host, address.port);
    match &error {
        Error::Server(_) => failure(error),
        // A certificate that is not trusted comes as invalid data, and will not mend by itself.
        Error::Io(IoError::Io(io)) if io.kind() != io::ErrorKind::InvalidData => {
            ConnectorError::new(ErrorKind::Unreachable, message)
        }
        Error::Driver(DriverError::ConnectionClosed) => ConnectorError::new(ErrorKind::Unreachable, message),
        _ => invalid(message).with_remedy("Check the connection's port, sslmode and caCertificate."),
    }
}

//! The server's errors, by what can be done about them.

use std::error::Error as _;
use std::io;

use outgate_connector::{ConnectorError, ErrorKind};
use outgate_sql::address::{Address, invalid};
use tokio_postgres::Error;
use tokio_postgres::error::DbError;

/// The classes of SQLSTATE whose messages quote names at most, never values.
const IMPERSONAL: [&str; 13] = ["08", "0A", "25", "28", "3D", "3F", "40", "42", "53", "54", "55", "57", "58"];

pub fn failure(error: Error) -> ConnectorError {
    failure_at(error, None)
}

/// `place` names the rows that were being stored.
pub fn failure_at(error: Error, place: Option<String>) -> ConnectorError {
    let Some(refusal) = error.as_db_error() else {
        let kind = if is_broken_link(&error) { ErrorKind::Unreachable } else { ErrorKind::Refused };
        return ConnectorError::new(kind, format!("Talking to PostgreSQL failed: {}.", cause(&error)));
    };
    let code = refusal.code().code();
    let what = place.unwrap_or_else(|| "the request".to_owned());
    let is_raised = refusal.routine() == Some("exec_stmt_raise");
    let why = if IMPERSONAL.iter().any(|class| code.starts_with(class)) && !is_raised {
        refusal.message().to_owned()
    } else {
        reason(refusal, is_raised)
    };
    let detail = [Some(refusal.message()), refusal.detail()].into_iter().flatten().collect::<Vec<_>>();
    ConnectorError::new(kind(code), format!("PostgreSQL refused {what}: {why} (SQLSTATE {code})."))
        .with_detail(detail.join(". "))
}

fn reason(refusal: &DbError, is_raised: bool) -> String {
    match (refusal.constraint(), refusal.column()) {
        _ if is_raised => "a trigger or function raised an error".to_owned(),
        (Some(constraint), _) => format!("it breaks the constraint \"{constraint}\""),
        (None, Some(column)) => format!("the column \"{column}\" needs a value"),
        _ if refusal.routine() == Some("ExecFindPartition") => "no partition takes it".to_owned(),
        _ => "a value cannot be stored".to_owned(),
    }
}

fn kind(code: &str) -> ErrorKind {
    match (code.get(..2).unwrap_or_default(), code) {
        (_, "42501") => ErrorKind::PermissionDenied,
        (_, "42P01" | "3D000" | "3F000") => ErrorKind::NotFound,
        (_, "25006" | "55P03" | "53300" | "53200") | ("40", _) => ErrorKind::Busy,
        (_, "57P01" | "57P02" | "57P03" | "57P05" | "25P03") | ("08", _) => ErrorKind::Unreachable,
        ("28", _) => ErrorKind::SignInRefused,
        ("22" | "23", _) => ErrorKind::BadValue,
        _ => ErrorKind::Refused,
    }
}

pub fn not_connected(address: &Address, error: Error) -> ConnectorError {
    let (host, port) = (&address.host, address.port);
    if let Some(refusal) = error.as_db_error() {
        // A pooler gives all its errors the code of a broken connection.
        let kind = match refusal.message() {
            message if message.contains("authentication failed") => ErrorKind::SignInRefused,
            _ => kind(refusal.code().code()),
        };
        let message = format!("PostgreSQL at {host}:{port} refused the connection: {}.", refusal.message());
        return ConnectorError::new(kind, message);
    }
    let message = format!("PostgreSQL at {host}:{port} cannot be reached: {}.", cause(&error));
    if is_broken_link(&error) {
        return ConnectorError::new(ErrorKind::Unreachable, message);
    }
    invalid(message).with_remedy("Check the connection's password, sslmode and caCertificate.")
}

/// A certificate that is not trusted comes as invalid data, and will not mend by itself.
fn is_broken_link(error: &Error) -> bool {
    let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    error.is_closed() || io.is_some_and(|io| io.kind() != io::ErrorKind::InvalidData)
}

fn cause(error: &Error) -> String {
    error.source().map_or_else(|| error.to_string(), |source| format!("{error}: {source}"))
}

//! Failures of SSH and SFTP, in Outgate's terms.

use std::fmt::Display;

use outgate_connector::{ConnectorError, ErrorKind, Result};
use russh_sftp::client::error::Error;
use russh_sftp::protocol::StatusCode;

/// A server's own words, made fit for a log.
pub fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(200).collect::<String>())
}

pub fn unreachable(why: impl Display) -> ConnectorError {
    ConnectorError::new(ErrorKind::Unreachable, format!("The connection to the SFTP server failed: {why}."))
}

pub fn has_status(error: &Error, code: StatusCode) -> bool {
    matches!(error, Error::Status(status) if status.status_code == code)
}

/// `action` is a verb, and `path` its object.
pub fn explain(error: Error, action: &str, path: &str) -> ConnectorError {
    let status = match error {
        Error::Status(status) => status,
        Error::Timeout => return unreachable(format_args!("it did not {action} {path} in time")),
        _ => return unreachable(format_args!("it broke off while it was to {action} {path}")),
    };
    let message = format!("The SFTP server did not {action} {path}: {}.", quoted(&status.error_message));
    let of_kind = |kind| ConnectorError::new(kind, message);
    match status.status_code {
        StatusCode::PermissionDenied => of_kind(ErrorKind::PermissionDenied),
        // Something was removed while it was in use.
        StatusCode::NoSuchFile => of_kind(ErrorKind::Busy),
        StatusCode::NoConnection | StatusCode::ConnectionLost => of_kind(ErrorKind::Unreachable),
        // OpenSSH's word for a name that is too long.
        StatusCode::BadMessage => of_kind(ErrorKind::Refused)
            .with_remedy("Check that the server allows such a name, and so long a one."),
        _ => of_kind(ErrorKind::Refused).with_remedy("Check the server's free space, quota and log."),
    }
}

pub trait Answer<T> {
    fn or_explain(self, action: &str, path: &str) -> Result<T>;

    /// Takes "no such file" for an answer.
    fn if_present(self, action: &str, path: &str) -> Result<Option<T>>;
}

impl<T> Answer<T> for Result<T, Error> {
    fn or_explain(self, action: &str, path: &str) -> Result<T> {
        self.map_err(|error| explain(error, action, path))
    }

    fn if_present(self, action: &str, path: &str) -> Result<Option<T>> {
        match self {
            Err(error) if has_status(&error, StatusCode::NoSuchFile) => Ok(None),
            other => other.map(Some).or_explain(action, path),
        }
    }
}

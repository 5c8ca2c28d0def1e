use outgate_model::error::Problem;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The destination cannot be reached, or the connection to it broke. A commit may or may not have landed.
    Unreachable,
    /// It is overloaded, or a lock was not had in time.
    Busy,
    /// What arrived was not what was sent.
    Corrupted,
    /// The receipt was not the expected one: another worker got there first.
    ReceiptMoved,
    InvalidConfiguration,
    /// A path or an address lies outside what the connection may reach.
    OutOfBounds,
    /// The server did not prove itself with the key that the connection pins.
    HostKeyMismatch,
    SignInRefused,
    PermissionDenied,
    NotFound,
    AlreadyExists,
    /// The object is no longer at the version that was listed or previewed.
    Conflict,
    /// Another export has claimed the table, or it holds someone else's rows.
    TableTaken,
    /// The table does not fit the data.
    Mismatch,
    /// One value cannot be stored exactly.
    BadValue,
    /// Outgate's own copy of the data cannot be read.
    SourceUnreadable,
    /// Outgate's own disk or bucket has a fault that may pass.
    StorageFailed,
    /// The destination refused, for a reason of its own that the message gives.
    Refused,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    Retry,
    NeedsOperator,
}

impl ErrorKind {
    /// The error's name in reports, whether trying again can help, and what to do if nothing better is known.
    fn rule(self) -> (&'static str, Recovery, &'static str) {
        use Recovery::*;
        match self {
            Self::Unreachable => ("DestinationUnreachable", Retry, "Check that it is up, and its address."),
            Self::Busy => ("DestinationBusy", Retry, "Run again when it is less busy."),
            Self::Corrupted => {
                ("ChecksumMismatch", Retry, "Run again; if it recurs, check disks and network.")
            }
            Self::ReceiptMoved => ("ReceiptMoved", Retry, "Run again."),
            Self::InvalidConfiguration => {
                ("InvalidConfiguration", NeedsOperator, "Correct the configuration.")
            }
            Self::OutOfBounds => {
                ("OutOfBounds", NeedsOperator, "Choose a place that the connection may reach.")
            }
            Self::HostKeyMismatch => ("HostKeyMismatch", NeedsOperator, "Check the key with its owner."),
            Self::SignInRefused => {
                ("SignInRefused", NeedsOperator, "Check the connection's user and secret.")
            }
            Self::PermissionDenied => {
                ("DestinationPermissionDenied", NeedsOperator, "Grant that to the connection's account.")
            }
            Self::NotFound => ("DestinationNotFound", NeedsOperator, "Create it, or correct its name."),
            Self::AlreadyExists => {
                ("ObjectAlreadyExists", NeedsOperator, "Remove it, or set onExisting to OVERWRITE.")
            }
            Self::Conflict => ("ObjectChanged", Retry, "Run again once nothing is writing to it."),
            Self::TableTaken => ("TableTaken", NeedsOperator, "Export into another table."),
            Self::Mismatch => ("TableMismatch", NeedsOperator, "Change the table, or the data in a query."),
            Self::BadValue => ("ValueNotStorable", NeedsOperator, "Correct the value, or widen the column."),
            Self::SourceUnreadable => ("FileUnreadable", NeedsOperator, "Replace or delete that file."),
            Self::StorageFailed => ("StorageFailed", Retry, "Tell the operator, then run again."),
            Self::Refused => ("DestinationRefused", NeedsOperator, "Remove the cause, then run again."),
        }
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message} {}", self.remedy())]
pub struct ConnectorError {
    pub kind: ErrorKind,
    /// The cause, as whole sentences. It reaches logs and the audit chain: no secret, and no row's value.
    pub message: String,
    remedy: Option<String>,
    /// Text that may quote a row's value, such as a server's own message. Shown only to readers of the data.
    pub detail: Option<String>,
    /// The destination's answer is one that it gives before it changes anything.
    pub was_turned_away: bool,
}

impl ConnectorError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), remedy: None, detail: None, was_turned_away: false }
    }

    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.detail = Some(detail.into());
        self
    }

    pub fn name(&self) -> &'static str {
        self.kind.rule().0
    }

    pub fn recovery(&self) -> Recovery {
        self.kind.rule().1
    }

    pub fn remedy(&self) -> &str {
        self.remedy.as_deref().unwrap_or(self.kind.rule().2)
    }
}

impl From<ConnectorError> for Problem {
    fn from(error: ConnectorError) -> Self {
        Problem::new(&error.message, error.remedy())
    }
}

//! Why an attempt ended without finishing its job.

use outgate_connector::{ConnectorError, ErrorKind, Recovery};
use outgate_lake::LakeError;
use outgate_model::decision::Decision;
use outgate_model::error::{ErrorBody, ErrorCode, Problem};
use outgate_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("The gate denied the export.")]
    Denied(Box<Decision>),
    #[error(transparent)]
    Connector(#[from] ConnectorError),
    /// A lasting fault. `detail` may quote a row's value.
    #[error("{body}")]
    Refused { body: Box<ErrorBody>, detail: Option<String> },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("It was canceled.")]
    Canceled,
    #[error("Another worker has taken the job over.")]
    LeaseLost,
    #[error("Its worker was shut down.")]
    ShutDown,
}

impl Failure {
    pub fn refused(name: &str, description: impl Into<String>) -> Self {
        ErrorBody::new(ErrorCode::FailedPrecondition, name, description).into()
    }

    /// All the problems together.
    pub fn problems(name: &str, problems: &[Problem]) -> Self {
        let description = problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n");
        ErrorBody::new(ErrorCode::FailedPrecondition, name, description).with("problems", problems).into()
    }

    pub fn wrong_destination() -> Self {
        Self::refused(
            "WrongConnectionType",
            "The connection no longer takes this kind of export. Choose another.",
        )
    }

    pub fn is_passing(&self) -> bool {
        match self {
            Self::Connector(error) => error.recovery() == Recovery::Retry,
            Self::Store(error) => !matches!(error, StoreError::Damaged(_)),
            _ => false,
        }
    }

    pub fn body(&self) -> ErrorBody {
        match self {
            Self::Denied(_) => ErrorBody::new(ErrorCode::PermissionDenied, "ExportDenied", self.to_string()),
            Self::Connector(error) => {
                ErrorBody::new(ErrorCode::FailedPrecondition, error.name(), error.to_string().trim_end())
            }
            Self::Refused { body, .. } => (**body).clone(),
            Self::Store(error) => ErrorBody::new(ErrorCode::Internal, "StoreFailed", error.to_string()),
            Self::Canceled | Self::LeaseLost | Self::ShutDown => {
                ErrorBody::new(ErrorCode::Conflict, "Interrupted", self.to_string())
            }
        }
    }

    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Connector(ConnectorError { detail, .. }) | Self::Refused { detail, .. } => {
                detail.as_deref()
            }
            _ => None,
        }
    }
}

impl From<ErrorBody> for Failure {
    fn from(body: ErrorBody) -> Self {
        Self::Refused { body: Box::new(body), detail: None }
    }
}

impl From<LakeError> for Failure {
    fn from(error: LakeError) -> Self {
        unreadable(error).into()
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Connector(error) => error.into(),
            other => Problem::new(other.to_string(), ""),
        }
    }
}

/// The lake's messages carry their own remedies.
pub(crate) fn unreadable(error: LakeError) -> ConnectorError {
    let kind = if error.is_passing() { ErrorKind::StorageFailed } else { ErrorKind::SourceUnreadable };
    let mut unreadable = ConnectorError::new(kind, error.to_string()).with_remedy("");
    unreadable.detail = error.detail().map(str::to_owned);
    unreadable
}

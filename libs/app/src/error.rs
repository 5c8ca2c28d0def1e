//! Why a use case did not do what was asked.

use outgate_connector::ConnectorError;
use outgate_engine::Failure;
use outgate_lake::LakeError;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind;
use outgate_store::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user lacks a right. It is audited, even where the reply says only that nothing was found.
    #[error("{0}")]
    Denied(Box<ErrorBody>),
    #[error("{0}")]
    Refused(Box<ErrorBody>),
    /// A fault of the server's. Its text is for the log.
    #[error("{0}")]
    Internal(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub fn internal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Internal(cause.into())
    }

    /// What the user is told. A fault's cause goes to the log, under the id that the reply gives.
    pub fn into_body(self) -> ErrorBody {
        match self {
            Self::Denied(body) | Self::Refused(body) => *body,
            Self::Internal(cause) => {
                let description = "The server failed. Its log has the cause, under this errorInstanceId.";
                let body = ErrorBody::new(ErrorCode::Internal, "Internal", description);
                tracing::error!(error_instance_id = %body.error_instance_id, %cause, "A request failed");
                body
            }
        }
    }
}

pub(crate) fn invalid(name: &str, description: impl Into<String>) -> ErrorBody {
    ErrorBody::new(ErrorCode::InvalidArgument, name, description)
}

pub(crate) fn conflict(name: &str, description: impl Into<String>) -> ErrorBody {
    ErrorBody::new(ErrorCode::Conflict, name, description)
}

pub(crate) fn not_found(name: &str, description: impl Into<String>) -> ErrorBody {
    ErrorBody::new(ErrorCode::NotFound, name, description)
}

/// For the reason that a person gives for a request or a decision.
pub(crate) fn check_reason(reason: &str) -> Result<()> {
    const MOST_CHARACTERS: usize = 2000;
    if !reason.trim().is_empty() && reason.chars().count() <= MOST_CHARACTERS {
        return Ok(());
    }
    Err(invalid("InvalidReason", format!("Give a reason, of at most {MOST_CHARACTERS} characters.")).into())
}

/// For an option of Foundry's that Outgate does not honour.
pub(crate) fn unsupported(option: &str, remedy: &str) -> ErrorBody {
    invalid("UnsupportedOption", format!("Outgate does not support {option}. {remedy}"))
        .with("option", option)
}

/// The same for a resource that is hidden as for one that does not exist.
pub(crate) fn no_such(kind: Option<ResourceKind>, rid: &Rid) -> ErrorBody {
    let noun = match kind {
        Some(ResourceKind::Stream) => "dataset",
        Some(kind) => kind.as_str(),
        None => "resource",
    };
    let description = format!(
        "There is no {} {rid} that you may see. Check the id, or ask an owner for access.",
        kind.map_or(noun, ResourceKind::as_str)
    );
    not_found(&format!("{}NotFound", capitalized(noun)), description).with(&format!("{noun}Rid"), rid)
}

pub(crate) fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

impl From<ErrorBody> for Error {
    fn from(body: ErrorBody) -> Self {
        Self::Refused(Box::new(body))
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        if error.is_bad_text() {
            return invalid("InvalidText", "The request has a NUL character. Remove it.").into();
        }
        Self::internal(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Store(error) => error.into(),
            other => other.body().into(),
        }
    }
}

impl From<ConnectorError> for Error {
    fn from(error: ConnectorError) -> Self {
        Failure::from(error).into()
    }
}

/// It leaves out the detail, which may quote a value.
impl From<LakeError> for Error {
    fn from(error: LakeError) -> Self {
        if error.is_bad_data() {
            invalid("FileUnreadable", error.to_string()).into()
        } else {
            Self::internal(error)
        }
    }
}

/// Each id of a request becomes a key of its audit event.
pub(crate) fn check_id_count(count: usize) -> Result<()> {
    const MAX_IDS: usize = 10_000;
    if count <= MAX_IDS {
        return Ok(());
    }
    Err(invalid("TooManyIds", format!("A request names {MAX_IDS} ids at most. Name fewer at a time.")).into())
}

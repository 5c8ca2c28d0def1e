//! Turns the SDK's errors into kinds and remedies.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use outgate_connector::{ConnectorError, ErrorKind};

pub fn has_status<E>(error: &SdkError<E, HttpResponse>, status: u16) -> bool {
    error.raw_response().is_some_and(|response| response.status().as_u16() == status)
}

fn is_passing(error: &CredentialsError) -> bool {
    matches!(error, CredentialsError::ProviderTimedOut(_) | CredentialsError::ProviderError(_))
}

/// `action` completes "Could not …".
pub fn explain<E>(action: &str, error: SdkError<E, HttpResponse>) -> ConnectorError
where
    E: Error + ProvideErrorMetadata + 'static,
{
    let causes = || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&cause| cause.source());
    // A body that could not be read, or a refused address.
    if let Some(ours) = causes().find_map(|cause| cause.downcast_ref::<ConnectorError>()) {
        return ours.clone();
    }
    let failed = |kind, why: &str| {
        ConnectorError::new(kind, format!("Could not {action}: {}.", why.trim_end_matches('.')))
    };
    let root_cause = causes().last().map(ToString::to_string).unwrap_or_default();
    match &error {
        SdkError::ServiceError(answer) => {
            let (status, code) = (answer.raw().status().as_u16(), error.code());
            let said: Vec<_> = code.into_iter().chain(error.message()).collect();
            let why = format!("the store answered {status} {}", said.join(": "));
            let kind = classify(status, code.unwrap_or_default());
            let mut explained = failed(kind, why.trim_end());
            explained.was_turned_away = matches!((status, code), (503, Some("SlowDown")) | (409 | 429, _));
            match answer.raw().headers().get("x-amz-bucket-region") {
                Some(region) if kind == ErrorKind::InvalidConfiguration => {
                    explained.with_remedy(format!("Set region to {region}."))
                }
                _ if kind == ErrorKind::Refused && why.to_lowercase().contains("checksum") => {
                    explained.with_remedy("If this store takes no checksums, set sendChecksums to false.")
                }
                _ => explained,
            }
        }
        _ if causes().filter_map(|cause| cause.downcast_ref()).any(is_passing) => {
            failed(ErrorKind::Unreachable, &root_cause)
        }
        _ if causes().any(|cause| cause.is::<CredentialsError>()) => {
            failed(ErrorKind::SignInRefused, &root_cause)
                .with_remedy("Give this machine a cloud identity, or the connection an access key.")
        }
        SdkError::ConstructionFailure(_) => failed(ErrorKind::InvalidConfiguration, &root_cause),
        _ => failed(ErrorKind::Unreachable, &root_cause),
    }
}

/// The answer to a `HEAD` has a status and no code.
fn classify(status: u16, code: &str) -> ErrorKind {
    match (status, code) {
        (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") | (401, _) => {
            ErrorKind::SignInRefused
        }
        (_, "BadDigest" | "XAmzContentChecksumMismatch" | "XAmzContentSHA256Mismatch" | "InvalidPart") => {
            ErrorKind::Corrupted
        }
        (_, "AuthorizationHeaderMalformed" | "InvalidRegion" | "InvalidBucketName") | (301 | 307, _) => {
            ErrorKind::InvalidConfiguration
        }
        (_, "RequestTimeout" | "IncompleteBody") | (408 | 502 | 504, _) => ErrorKind::Unreachable,
        // The last two can come with status 200, at the end of a multipart upload.
        (
            _,
            "NoSuchUpload" | "ConditionalRequestConflict" | "OperationAborted" | "SlowDown" | "InternalError",
        )
        | (200, "" | "ServiceUnavailable")
        | (429 | 500 | 503, _) => ErrorKind::Busy,
        (_, "RequestTimeTooSkewed") => ErrorKind::Refused,
        (_, "PreconditionFailed") | (412, _) => ErrorKind::AlreadyExists,
        (403, _) => ErrorKind::PermissionDenied,
        (404, _) => ErrorKind::NotFound,
        _ => ErrorKind::Refused,
    }
}

//! The one shape in which errors reach users, in replies and in reports.

use serde::Serialize;
use serde_json::{Map, Value};
use uuid::Uuid;

crate::named_enum! {
    ErrorCode, "SCREAMING_SNAKE_CASE" {
        InvalidArgument,
        Unauthorized,
        PermissionDenied,
        NotFound,
        Conflict,
        RequestEntityTooLarge,
        TooManyRequests,
        FailedPrecondition,
        Internal,
    }
}

crate::records! {
    #[derive(thiserror::Error)]
    #[error("{error_description}")]
    pub struct ErrorBody {
        pub error_code: ErrorCode,
        pub error_name: String,
        pub error_instance_id: Uuid,
        #[schema(value_type = Object)]
        pub parameters: Map<String, Value>,
        /// The cause, then the remedy.
        pub error_description: String,
    }
}

impl ErrorCode {
    pub fn http_status(self) -> u16 {
        match self {
            Self::InvalidArgument | Self::FailedPrecondition => 400,
            Self::Unauthorized => 401,
            Self::PermissionDenied => 403,
            Self::NotFound => 404,
            Self::Conflict => 409,
            Self::RequestEntityTooLarge => 413,
            Self::TooManyRequests => 429,
            Self::Internal => 500,
        }
    }
}

impl ErrorBody {
    pub fn new(code: ErrorCode, name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            error_code: code,
            error_name: name.into(),
            error_instance_id: Uuid::new_v4(),
            parameters: Map::new(),
            error_description: description.into(),
        }
    }

    pub fn with(mut self, parameter: &str, value: impl Serialize) -> Self {
        self.parameters.insert(parameter.to_owned(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}

crate::records! {
    /// Something that would stop an export, other than the gate.
    pub struct Problem {
        pub description: String,
        pub remedy: String,
    }
}

impl Problem {
    pub fn new(description: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { description: description.into(), remedy: remedy.into() }
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{} {}", self.description, self.remedy).trim_end())
    }
}

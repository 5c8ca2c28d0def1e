use std::io;

/// Messages name files, rows and columns, and never a row's value: see [`LakeError::detail`].
#[derive(Debug, thiserror::Error)]
pub enum LakeError {
    #[error(
        "Outgate could not {action}: {source}. Check the free space and permissions of its data directory, and its bucket if it has one."
    )]
    Storage { action: String, source: io::Error },
    #[error(
        "The stored bytes of {what} no longer have the {check} that they were uploaded with. Restore the data \
         directory from a backup, or upload the file again."
    )]
    Corrupt { what: String, check: &'static str },
    #[error("The file `{file}` cannot be read: {problem}.")]
    File { file: String, problem: String },
    #[error(
        "The file `{file}` is damaged, or is not valid {format}. Replace it with a sound copy, or delete it from \
         the dataset."
    )]
    Damaged { file: String, format: &'static str, detail: String },
    #[error("{place}, column `{column}`: {problem}.")]
    Value { place: String, column: String, problem: String, detail: Option<String> },
    #[error("The schema cannot be used: {0}.")]
    Schema(String),
    #[error("The settings cannot be used: {0}.")]
    Settings(String),
    #[error("The table has no column `{0}`. Names are case-sensitive; check the dataset's schema.")]
    UnknownColumn(String),
    #[error("Outgate was asked to read {0}. This is a fault in Outgate; please report it.")]
    OutOfBounds(String),
    #[error("The read was stopped before it finished. Run it again.")]
    Stopped,
}

impl LakeError {
    /// Text that may quote a value, and so is only for those who may read the data.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Damaged { detail, .. } => Some(detail),
            Self::Value { detail, .. } => detail.as_deref(),
            _ => None,
        }
    }

    /// Whether the user's files or schema are at fault, so that trying again cannot help.
    pub fn is_bad_data(&self) -> bool {
        !matches!(self, Self::Storage { .. } | Self::Corrupt { .. } | Self::OutOfBounds(_) | Self::Stopped)
    }

    /// Whether a disk or a bucket failed in a way that may mend.
    pub fn is_passing(&self) -> bool {
        use io::ErrorKind::{InvalidData, NotFound, PermissionDenied, UnexpectedEof};
        matches!(self, Self::Storage { source, .. } if !matches!(source.kind(), NotFound | PermissionDenied | InvalidData | UnexpectedEof))
    }

    pub(crate) fn storage(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Storage { action: action.into(), source }
    }

    pub(crate) fn file(file: &str, problem: impl Into<String>) -> Self {
        Self::File { file: file.to_owned(), problem: problem.into() }
    }
}

/// Why a value cannot be given a type, before it is known where the value lies.
#[derive(Debug)]
pub(crate) struct Misfit {
    pub problem: String,
    pub detail: Option<String>,
}

impl Misfit {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), detail: None }
    }

    pub fn quoting(mut self, value: &str) -> Self {
        self.detail = Some(format!("The value is `{}`.", &value[..value.floor_char_boundary(200)]));
        self
    }

    pub fn at(self, place: String, column: &str) -> LakeError {
        LakeError::Value { place, column: column.to_owned(), problem: self.problem, detail: self.detail }
    }
}

impl From<arrow::error::ArrowError> for Misfit {
    fn from(error: arrow::error::ArrowError) -> Self {
        let problem =
            "the value does not fit the column's type. Correct it, or put a schema that can hold it";
        Self { problem: problem.to_owned(), detail: Some(error.to_string()) }
    }
}

/// Converts `rows` rows at once. Only if that fails does it look for the first row that is to blame.
pub(crate) fn locate<T>(
    rows: usize,
    convert: impl Fn(std::ops::Range<usize>) -> Result<T, Misfit>,
) -> Result<T, (usize, Misfit)> {
    convert(0..rows).map_err(|misfit| {
        (0..rows).find_map(|row| Some((row, convert(row..row + 1).err()?))).unwrap_or((0, misfit))
    })
}

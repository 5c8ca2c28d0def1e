//! What a page's function asks to have sent.

use outgate_app::{Download, Result};
use outgate_wire::builds::Build;
use serde_json::Value;

pub(crate) enum Answer {
    /// A template that extends the layout, and its values.
    Page(&'static str, Value),
    /// A template that is shown under the form that was sent.
    Part(&'static str, Value),
    /// To another page or, without a path, back to the one that the form was on.
    Go {
        path: Option<String>,
        notice: Option<String>,
    },
    File(String, Download),
}

pub(crate) fn page(template: &'static str, values: Value) -> Result<Answer> {
    Ok(Answer::Page(template, values))
}

pub(crate) fn part(template: &'static str, values: Value) -> Result<Answer> {
    Ok(Answer::Part(template, values))
}

pub(crate) fn go(path: impl Into<String>, notice: impl Into<String>) -> Result<Answer> {
    Ok(Answer::Go { path: Some(path.into()), notice: Some(notice.into()) })
}

/// Back to the same page, once something has been done.
pub(crate) fn done<T>(outcome: Result<T>, notice: impl Into<String>) -> Result<Answer> {
    outcome.map(|_| Answer::Go { path: None, notice: Some(notice.into()) })
}

pub(crate) fn to_build(build: Result<Build>) -> Result<Answer> {
    Ok(Answer::Go { path: Some(format!("/builds/{}", build?.rid)), notice: None })
}

pub(crate) fn with_warnings(notice: &str, warnings: &[String]) -> String {
    warnings.iter().fold(notice.to_owned(), |text, warning| format!("{text} {warning}"))
}

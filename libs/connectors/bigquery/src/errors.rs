//! Turns BigQuery's reasons into kinds and remedies.

use google_cloud_bigquery_v2::model::ErrorProto;
use outgate_connector::{ConnectorError, ErrorKind};
use outgate_google::Refusal;

/// A permission, or how the names of some start, and the narrowest role that has it.
const ROLES: [(&str, &str); 8] = [
    ("bigquery.jobs.", "roles/bigquery.jobUser on the project"),
    ("bigquery.tables.getData", "roles/bigquery.dataViewer on the dataset"),
    ("bigquery.tables.export", "roles/bigquery.dataViewer on the dataset"),
    ("bigquery.tables.get", "roles/bigquery.dataViewer on the dataset"),
    ("bigquery.tables.list", "roles/bigquery.dataViewer on the dataset"),
    ("bigquery.datasets.get", "roles/bigquery.dataViewer on the dataset"),
    ("bigquery.tables.", "roles/bigquery.dataEditor on the dataset"),
    ("storage.", "roles/storage.objectUser on the bucket"),
];

fn grant(said: &str) -> String {
    let words =
        said.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').map(|word| word.trim_end_matches('.'));
    let mut named =
        words.filter_map(|word| Some((word, ROLES.iter().find(|(start, _)| word.starts_with(start))?.1)));
    // A table that may not be queried is refused without the permission's name.
    let (permission, role) = named.next().unwrap_or(ROLES[1]);
    format!("The account lacks the permission {permission}. Grant it {role}.")
}

pub fn explain(refusal: &Refusal) -> ConnectorError {
    let said = refusal.said.to_lowercase();
    let with = |kind, remedy: &str| refusal.quoted(kind).with_remedy(remedy);
    match (refusal.reason, refusal.kind()) {
        ("quotaExceeded", _) => with(ErrorKind::Refused, "Wait for the quota to renew, or have it raised."),
        ("billingNotEnabled", _) => with(ErrorKind::Refused, "Turn on billing for the project."),
        ("responseTooLarge", _) => {
            with(ErrorKind::Refused, "Set gcsBucket, so that the result goes through GCS.")
        }
        _ if said.contains("that can be used for partition elimination") => with(
            ErrorKind::Refused,
            "The table requires a partition filter. Import it by a query that has one.",
        ),
        _ if said.contains("cannot read and write in different locations") => {
            with(ErrorKind::InvalidConfiguration, "Choose a gcsBucket in the dataset's location.")
        }
        _ if said.contains("legacy sql")
            && ["interval", "json", "range"].iter().any(|kind| said.contains(kind)) =>
        {
            with(ErrorKind::Refused, "Legacy SQL cannot read INTERVAL, JSON or RANGE. Turn useLegacySql off.")
        }
        (_, ErrorKind::PermissionDenied) => with(ErrorKind::PermissionDenied, &grant(refusal.said)),
        ("invalidQuery", _) => with(ErrorKind::Refused, "Correct the query."),
        (_, kind) => refusal.quoted(kind),
    }
}

/// Whether the job changed nothing, and the same would likely go through a little later.
pub fn is_worth_repeating(error: &ErrorProto) -> bool {
    is_rate_limit(error) || error.message.to_lowercase().contains("due to concurrent update")
}

fn is_rate_limit(error: &ErrorProto) -> bool {
    matches!(error.reason.as_str(), "rateLimitExceeded" | "jobRateLimitExceeded")
}

/// For a job that failed, which BigQuery reports inside a reply of 200.
pub fn of_job(action: &str, error: &ErrorProto) -> ConnectorError {
    let status = match error.reason.as_str() {
        _ if is_worth_repeating(error) => 429,
        "accessDenied" | "quotaExceeded" | "billingNotEnabled" | "responseTooLarge" => 403,
        "notFound" => 404,
        "backendError" | "internalError" | "jobBackendError" | "jobInternalError" | "tableUnavailable"
        | "stopped" => 503,
        _ => 400,
    };
    let mut explained = explain(&Refusal { action, status, reason: &error.reason, said: &error.message });
    explained.message = format!("Could not {action}: BigQuery's job failed with {}.", error.reason);
    // What a job says of its data may quote a value, and a query can make it say anything.
    if status == 400 || (status == 429 && !is_rate_limit(error)) {
        return explained.with_detail(&error.message);
    }
    explained.message = format!("{} {}.", explained.message, error.message.trim_end_matches('.'));
    explained
}

//! What an `apply` file holds. A list that is given is the whole list; one left out is left alone.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use outgate_model::export::ExportConfig;
use outgate_model::import::ImportConfig;
use outgate_model::query::{OutputFormat, Placement};
use outgate_model::schema::DataframeReader;
use outgate_model::stream::{Retention, StreamType};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::commands::people::EnrollmentRole;
use crate::when::When;

pub type Names = Option<Vec<String>>;

macro_rules! declared {
    ($($(#[$meta:meta])* pub struct $name:ident { $($body:tt)* })*) => {$(
        #[derive(Deserialize)]
        $(#[$meta])*
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name { $($body)* }
    )*};
}

/// Those in the folder tree.
macro_rules! resources {
    ($(pub struct $name:ident { $($body:tt)* })*) => {
        declared! {$(pub struct $name { pub name: String, #[serde(default)] pub roles: Roles, $($body)* })*}
    };
}

macro_rules! labelled {
    ($(pub struct $name:ident { $($body:tt)* })*) => {
        resources! {$(pub struct $name { pub markings: Names, pub organizations: Names, $($body)* })*}
    };
}

#[serde_with::apply(Vec => #[serde(deserialize_with = "list_or_nothing")])]
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// Where names that do not start with a slash begin.
    pub folder: Option<String>,
    pub organizations: Vec<Organization>,
    pub users: Vec<User>,
    pub groups: Vec<Group>,
    pub markings: Vec<Marking>,
    pub folders: Vec<Folder>,
    pub datasets: Vec<Dataset>,
    pub streams: Vec<Stream>,
    pub connections: Vec<Connection>,
    pub imports: Vec<Import>,
    pub queries: Vec<Query>,
    pub exports: Vec<Export>,
    pub flows: Vec<Flow>,
    pub schedules: Vec<Schedule>,
}

/// A key whose entries are all commented out is null.
fn list_or_nothing<'de, D: Deserializer<'de>, T: Deserialize<'de>>(list: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(list)?.unwrap_or_default())
}

declared! {
    pub struct Organization {
        pub name: String,
        pub description: Option<String>,
        pub administrators: Names,
        pub guests: Names,
    }

    pub struct User {
        pub name: String,
        pub organization: Option<String>,
        pub roles: Option<Vec<EnrollmentRole>>,
    }

    pub struct Group {
        pub name: String,
        pub description: Option<String>,
        pub members: Names,
        pub roles: Option<Vec<EnrollmentRole>>,
    }

    pub struct Marking {
        pub name: String,
        pub description: Option<String>,
        pub members: Names,
        pub administer: Names,
        pub r#use: Names,
        pub declassify: Names,
    }

    #[derive(Default)]
    pub struct Roles {
        pub owners: Names,
        pub editors: Names,
        pub viewers: Names,
    }

    pub struct Schema {
        pub format: DataframeReader,
        pub columns: Map<String, Value>,
        pub delimiter: Option<char>,
        pub null_marker: Option<String>,
    }

    pub struct Approval {
        pub exports_enabled: bool,
        #[serde(default)]
        pub markings: Vec<String>,
        #[serde(default)]
        pub organizations: Vec<String>,
    }
}

labelled! {
    pub struct Folder {}

    pub struct Dataset {
        pub schema: Option<Schema>,
    }

    pub struct Stream {
        pub columns: Map<String, Value>,
        #[serde(default)]
        pub key: Vec<String>,
        pub partitions: Option<u32>,
        pub stream_type: Option<StreamType>,
        pub compressed: Option<bool>,
        pub retention: Option<Retention>,
    }

    pub struct Connection {
        /// As the API has it, once variables and secrets are filled in.
        pub configuration: Value,
        pub approval: Option<Approval>,
    }
}

resources! {
    pub struct Import {
        #[serde(alias = "from")]
        pub connection: String,
        pub dataset: String,
        pub placement: Option<Placement>,
        pub config: ImportConfig,
    }

    pub struct Query {
        pub sql: String,
        #[serde(default)]
        pub inputs: BTreeMap<String, String>,
        pub output: String,
        pub placement: Placement,
        #[serde(default)]
        pub format: OutputFormat,
        #[serde(default)]
        pub gzip: bool,
        pub file_name: Option<String>,
        pub time_zone: Option<String>,
        pub time_limit_seconds: Option<u64>,
        #[serde(default)]
        pub stopped_labels: BTreeMap<String, Vec<String>>,
    }

    pub struct Export {
        #[serde(alias = "stream")]
        pub dataset: String,
        #[serde(alias = "to")]
        pub connection: String,
        pub config: ExportConfig,
    }

    pub struct Flow {
        pub steps: Vec<String>,
        #[serde(default)]
        pub archive_after_run: bool,
        pub archived: Option<bool>,
    }

    pub struct Schedule {
        pub description: Option<String>,
        #[serde(default)]
        pub run: Vec<String>,
        #[serde(default)]
        pub verify: Vec<String>,
        pub trigger: Option<When>,
        pub retries: Option<u32>,
        pub abort_on_failure: Option<bool>,
        pub paused: Option<bool>,
    }
}

/// An error gives the line, but does not quote it: it may hold a secret.
pub fn parse(text: &str) -> Result<File> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
}

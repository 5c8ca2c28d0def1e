//! From options to an export's configuration.

use anyhow::Result;
use clap::Args;
use outgate_model::connection::DestinationKind;
use outgate_model::export::{EmptyWith, ExportConfig, Guarantee, OnExisting, TableMode, WriteMethod};
use outgate_model::stream::{RecordFormat, ReplayPolicy};
use serde::Serialize;
use serde_json::json;

use crate::failure::usage;
use crate::options::{named, overlay};

const FILES: &str = "To a directory, S3, GCS or SFTP";
const TABLES: &str = "To a database";
const KAFKA: &str = "To Kafka";

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExportOptions {
    /// The folder that files go into, under the connection's own
    #[arg(long, value_name = "FOLDER", help_heading = FILES)]
    prefix: Option<String>,
    /// What happens to an object that is already there; overwrite by default
    #[arg(long, value_name = "WHAT", value_parser = named::<OnExisting>(), help_heading = FILES)]
    on_existing: Option<OnExisting>,
    /// Removes the objects that this export wrote, once their files leave the view
    #[arg(long, help_heading = FILES)]
    mirror_deletes: Option<bool>,
    /// Writes _manifest.json last
    #[arg(long, help_heading = FILES)]
    manifest: Option<bool>,

    /// TABLE, or SCHEMA.TABLE
    #[arg(long, help_heading = TABLES)]
    table: Option<String>,
    /// The table's schema; with it, a dot in --table is part of the name
    #[arg(long, help_heading = TABLES)]
    schema: Option<String>,
    /// What a run sends, and whether it empties the table first; mirror by default
    #[arg(long, value_parser = named::<TableMode>(), help_heading = TABLES)]
    mode: Option<TableMode>,
    /// A column that upsert merges on; repeatable
    #[arg(long = "key-column", value_name = "NAME", help_heading = TABLES)]
    key_columns: Option<Vec<String>>,
    /// Creates the table if it is missing
    #[arg(long, help_heading = TABLES)]
    create_table: Option<bool>,
    /// Lets mirror empty a table that has someone else's rows
    #[arg(long, help_heading = TABLES)]
    replace_existing: Option<bool>,
    /// truncate by default; delete does not block readers
    #[arg(long, value_name = "HOW", value_parser = named::<EmptyWith>(), help_heading = TABLES)]
    empty_with: Option<EmptyWith>,
    /// How rows travel; bulk by default
    #[arg(long, value_name = "HOW", value_parser = named::<WriteMethod>(), help_heading = TABLES)]
    write_method: Option<WriteMethod>,
    /// Rows in each statement of batch-insert; 1,000 by default
    #[arg(long, value_name = "N", help_heading = TABLES)]
    batch_size: Option<u32>,
    /// Connections that load at once. Above 1, a load is not all or nothing
    #[arg(long, value_name = "N", help_heading = TABLES)]
    parallelism: Option<u32>,

    /// The topic
    #[arg(long, help_heading = KAFKA)]
    topic: Option<String>,
    /// What is sent after the stream is replayed; required for a stream
    #[arg(long, value_name = "POLICY", value_parser = named::<ReplayPolicy>(), help_heading = KAFKA)]
    replay_policy: Option<ReplayPolicy>,
    /// The field that keys each record; by default, the stream's key
    #[arg(long, value_name = "NAME", help_heading = KAFKA)]
    key_field: Option<String>,
    /// How values are written; json by default
    #[arg(long, value_name = "FORMAT", value_parser = named::<RecordFormat>(), help_heading = KAFKA)]
    #[serde(rename = "format")]
    record_format: Option<RecordFormat>,

    /// For tables and topics; exactly-once by default
    #[arg(long, value_name = "GUARANTEE", value_parser = named::<Guarantee>())]
    delivery: Option<Guarantee>,
}

impl ExportOptions {
    /// What is not given stays as it is in `old`, if that is of the same kind.
    pub fn into_config(mut self, kind: DestinationKind, old: Option<&ExportConfig>) -> Result<ExportConfig> {
        if self.schema.is_none()
            && let Some((schema, table)) = self.table.as_ref().and_then(|table| table.split_once('.'))
        {
            (self.schema, self.table) = (Some(schema.to_owned()), Some(table.to_owned()));
        }
        if self.mode.is_some_and(|mode| mode != TableMode::Upsert) {
            self.key_columns.get_or_insert_default();
        }
        let base = match (old.filter(|old| old.sends() == kind), kind) {
            (Some(old), _) => json!(old),
            (None, DestinationKind::Table) if self.table.is_none() => {
                return Err(usage("The connection is a database. Name the table with --table."));
            }
            (None, DestinationKind::Stream) if self.topic.is_none() => {
                return Err(usage("The connection is Kafka. Name the topic with --topic."));
            }
            (None, _) => json!({ "type": kind }),
        };
        overlay(base, &self, &format!("an export to a connection that takes {kind}s"))
    }
}

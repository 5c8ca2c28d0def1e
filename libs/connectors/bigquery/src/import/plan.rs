//! What an import will ask of BigQuery, and the limits that can be seen before it does.

use google_cloud_bigquery_v2::model::{
    DatasetReference, JobConfigurationQuery, Table, TableFieldSchema, TableReference,
    UserDefinedFunctionResource,
};
use outgate_connector::results::{Outline, Wanted};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::import::CursorValue;
use outgate_model::parsing::{ColumnMode, ColumnType, GivenField};
use outgate_model::place::Place;
use outgate_sql::check::no_such_table;

use crate::client::{Client, fields_of};
use crate::export::types::{is_repeated, type_of};
use crate::jobs::{parameter, query};
use crate::names::{TEMPORARY, TableName, quoted};

/// BigQuery lists no more of the tables that a query reads.
const MOST_TABLES_LISTED: usize = 50;

pub struct Plan<'a> {
    client: &'a Client,
    pub wanted: Wanted<'a>,
    pub dataset: &'a str,
    pub location: String,
    pub table: Option<(TableName, Table)>,
}

fn limit(message: impl Into<String>, remedy: &str) -> ConnectorError {
    ConnectorError::new(ErrorKind::Refused, message).with_remedy(remedy)
}

/// The path of the first field that it holds for, at any depth.
fn find(
    fields: &[TableFieldSchema],
    is_wanted: &dyn Fn(&TableFieldSchema) -> bool,
) -> Option<(String, String)> {
    fields.iter().find_map(|field| match is_wanted(field) {
        true => Some((field.name.clone(), type_of(field).to_owned())),
        false => find(&field.fields, is_wanted).map(|(path, kind)| (format!("{}.{path}", field.name), kind)),
    })
}

pub fn given(fields: &[TableFieldSchema]) -> Result<Vec<GivenField>> {
    let convert = |field: &TableFieldSchema| {
        let kind = match type_of(field) {
            "INTERVAL" | "RANGE" => ColumnType::String,
            other => other.parse().map_err(|_| {
                limit(
                    format!(
                        "The column \"{}\" has the type {other}, which Outgate does not know.",
                        field.name
                    ),
                    "Cast it in a query.",
                )
            })?,
        };
        let (mode, fields) =
            (is_repeated(field).then_some(ColumnMode::Repeated), Some(given(&field.fields)?));
        Ok(GivenField { name: field.name.clone(), kind, mode, fields, description: None })
    };
    fields.iter().map(convert).collect()
}

/// A wildcard stands for every table that it matches. Temporary tables, and BigQuery's own cached results, may hold
/// the rows of any.
fn place(TableReference { dataset_id, table_id, .. }: &TableReference) -> Place {
    let table = table_id.split(['$', '@']).next().unwrap_or_default().to_lowercase();
    match table.strip_suffix('*') {
        _ if dataset_id.starts_with('_') || table.starts_with(TEMPORARY) => Place::every_table(),
        Some(start) if TEMPORARY.starts_with(start) => Place::every_table(),
        Some(start) => Place::tables_starting(dataset_id, start),
        None => Place::table(dataset_id, &table),
    }
}

fn check_table(name: &TableName, table: &Table) -> Result<()> {
    let by_query = format!("Import it by a query, such as SELECT * FROM {}.", name.sql());
    match table.r#type.as_str() {
        "VIEW" => Err(limit(format!("{name} is a view, which cannot be read as a table."), &by_query)),
        "MATERIALIZED_VIEW" => {
            Err(limit(format!("{name} is a materialized view, which cannot be read as a table."), &by_query))
        }
        "EXTERNAL" => {
            Err(limit(format!("{name} is an external table, which cannot be read as a table."), &by_query))
        }
        _ if table.require_partition_filter == Some(true) => Err(limit(
            format!("The table {name} requires a partition filter."),
            "Import it by a query that has one, such as WHERE day >= '2024-01-01'.",
        )),
        _ => Ok(()),
    }
}

impl<'a> Plan<'a> {
    pub async fn new(client: &'a Client, wanted: Wanted<'a>) -> Result<Self> {
        let dataset = client.dataset(wanted.config.dataset.as_deref())?;
        let (location, mut table) = (client.location(dataset).await?, None);
        if let Some(name) = &wanted.config.table {
            let name = client.table_name(dataset, name)?;
            let found = client.table(&name).await?.ok_or_else(|| no_such_table(&name.to_string()))?;
            check_table(&name, &found)?;
            table = Some((name, found));
        }
        Ok(Self { client, wanted, dataset, location, table })
    }

    fn is_legacy(&self) -> bool {
        self.wanted.config.use_legacy_sql == Some(true) && self.table.is_none()
    }

    /// The table, if all of it is wanted and it can be read without a query. Only a query sees rows that are still
    /// being streamed in.
    pub fn whole_table(&self) -> Option<&(TableName, Table)> {
        self.table
            .as_ref()
            .filter(|(_, table)| self.wanted.from.is_none() && table.streaming_buffer.is_none())
    }

    pub fn query(&self) -> Result<JobConfigurationQuery> {
        let (config, is_legacy, mut parameters) = (self.wanted.config, self.is_legacy(), vec![]);
        let statement = |sql: &str| sql.trim().trim_end_matches([';', ' ', '\t', '\r', '\n']).to_owned();
        let own = statement(config.query.as_deref().unwrap_or_default());
        let all = self.table.as_ref().map_or(own, |(name, _)| format!("SELECT * FROM {}", name.sql()));
        let mut sql = match self.wanted.from.zip(config.incremental_column.as_deref()) {
            None => all,
            Some((CursorValue { number, is_timestamp }, column)) => {
                let (column, value) = match (is_legacy, is_timestamp) {
                    // Legacy SQL has no parameters, and the value is a number of our own.
                    (true, _) if column.contains([']', '\n']) => {
                        return Err(limit(
                            "Legacy SQL cannot name the incremental column.",
                            "Turn useLegacySql off.",
                        ));
                    }
                    (true, true) => (format!("[{column}]"), format!("USEC_TO_TIMESTAMP({number})")),
                    (true, false) => (format!("[{column}]"), number.to_string()),
                    (false, _) => {
                        let instant =
                            chrono::DateTime::from_timestamp_micros(number).filter(|_| is_timestamp);
                        parameters.push(match instant {
                            Some(at) => parameter(
                                "outgate_cursor",
                                "TIMESTAMP",
                                at.format("%Y-%m-%d %H:%M:%S%.6f+00:00").to_string(),
                            ),
                            None => parameter("outgate_cursor", "INT64", number.to_string()),
                        });
                        (quoted(column), "@outgate_cursor".to_owned())
                    }
                };
                // On lines of its own, since it may end in a comment.
                format!("SELECT * FROM (\n{all}\n) WHERE {column} >= {value} OR {column} IS NULL")
            }
        };
        let (functions, mut resources) = (config.udf.iter().flatten(), vec![]);
        if is_legacy {
            resources.extend(functions.map(|code| UserDefinedFunctionResource::new().set_inline_code(code)));
        } else {
            sql = functions.map(|function| format!("{}\n;\n", statement(function))).chain([sql]).collect();
        }
        let dataset = DatasetReference::new()
            .set_project_id(&self.client.config.project_id)
            .set_dataset_id(self.dataset);
        Ok(query(sql, parameters)
            .set_default_dataset(dataset)
            .set_use_legacy_sql(is_legacy)
            .set_user_defined_function_resources(resources)
            .set_use_query_cache(config.use_query_cache.unwrap_or(true)))
    }

    pub async fn outline(&self) -> Result<Outline> {
        let (fields, tables) = match &self.table {
            Some((name, table)) => (fields_of(table).to_vec(), vec![name.reference()]),
            None => {
                // A cached result names no tables.
                let query = self.query()?.set_use_query_cache(false);
                let job = self.client.dry_run("check the query", self.location.clone(), query).await?;
                let found = job.statistics.and_then(|statistics| statistics.query).unwrap_or_default();
                if found.statement_type != "SELECT" {
                    let message = format!(
                        "An import runs one SELECT, and BigQuery takes this query for {:?}.",
                        found.statement_type
                    );
                    return Err(limit(message, "Give one SELECT, with any temporary functions in udf."));
                }
                (found.schema.unwrap_or_default().fields, found.referenced_tables)
            }
        };
        self.check_types(&fields)?;
        let places = if tables.len() < MOST_TABLES_LISTED {
            tables.iter().map(place).collect()
        } else {
            vec![Place::every_table()]
        };
        Ok(Outline { fields: given(&fields)?, places })
    }

    fn check_types(&self, fields: &[TableFieldSchema]) -> Result<()> {
        let of_type = |kinds: &[&str]| find(fields, &|field| kinds.contains(&type_of(field)));
        if let Some((path, kind)) = of_type(&["INTERVAL", "JSON", "RANGE"]).filter(|_| self.is_legacy()) {
            return Err(limit(
                format!("Legacy SQL cannot read the column \"{path}\", which is {kind}."),
                "Turn useLegacySql off.",
            ));
        }
        if let Some((path, _)) = of_type(&["RANGE"]).filter(|_| self.wanted.config.gcs_bucket.is_some()) {
            let message =
                format!("The column \"{path}\" is a RANGE, which BigQuery cannot extract to GCS as JSON.");
            return Err(limit(message, "Leave gcsBucket out, or cast the column to STRING in a query."));
        }
        if let Some((path, _)) =
            find(fields, &|field| field.timestamp_precision.is_some_and(|digits| digits > 6))
        {
            let message = format!("The column \"{path}\" has picoseconds, which would be lost.");
            return Err(limit(message, "Cast it to STRING in a query."));
        }
        if fields.is_empty() {
            return Err(limit("The table has no columns.", "Choose another."));
        }
        Ok(())
    }
}

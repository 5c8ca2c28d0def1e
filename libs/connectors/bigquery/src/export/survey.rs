//! The check before a row moves.

use arrow::datatypes::{Field, Schema, SchemaRef};
use google_cloud_bigquery_v2::model::TableFieldSchema;
use outgate_connector::Result;
use outgate_connector::tables::Inspection;
use outgate_lake::plain_schema;
use outgate_model::error::Problem;
use outgate_model::export::{TableExport, TableMode};
use outgate_sql::check::{self, Column, Shape};
use outgate_sql::{Holds, merge_keys};

use super::encode::bad_value;
use super::types::{Route, created, described, is_repeated, type_of};
use crate::client::{Client, fields_of};
use crate::jobs::query;
use crate::names::{TableName, is_column_name};

pub struct Survey {
    pub inspection: Inspection,
    pub plain: SchemaRef,
    /// One for each of the data's columns, if the inspection has no problem.
    pub routes: Vec<Route>,
}

/// BigQuery has no unique index, and merges on any `keys`.
pub fn shape(fields: &[TableFieldSchema], keys: &[String]) -> Shape {
    let column = |field: &TableFieldSchema| Column {
        name: field.name.clone(),
        type_name: described(field),
        holds: Holds::UNSUPPORTED,
        nullable: field.mode != "REQUIRED",
        has_default: field.default_value_expression.is_some(),
        generated: field.generated_column.is_some(),
    };
    Shape { columns: fields.iter().map(column).collect(), unique_keys: vec![keys.to_vec()] }
}

fn naming_problems(schema: &Schema) -> Vec<Problem> {
    let unusable = schema.fields().iter().map(|field| field.name()).filter(|name| !is_column_name(name));
    let problem = |name| {
        Problem::new(format!("BigQuery cannot have a column named \"{name}\"."), "Rename it in a query.")
    };
    unusable.map(problem).chain(check::names_alike(schema, str::to_lowercase)).collect()
}

impl Survey {
    pub async fn take(
        client: &Client,
        name: &TableName,
        target: &TableExport,
        schema: &Schema,
    ) -> Result<Self> {
        client.location(&name.dataset).await?;
        let (table, plain, keys) =
            (client.table(name).await?, plain_schema(schema).map_err(bad_value)?, merge_keys(target));
        let own: Vec<_> = plain.fields().iter().map(|field| created(field)).collect();
        let columns = table.as_ref().map_or(own.as_slice(), fields_of);
        let route = |field: &Field| {
            let mut route = Route::find(field, columns.iter().find(|column| column.name == *field.name())?)?;
            if keys.contains(field.name()) && !is_repeated(&route.target) {
                route.target.mode = "REQUIRED".into();
            }
            Some(route)
        };
        let shape = table.as_ref().map(|_| shape(columns, keys));
        let created_as = |field: &Field| described(&created(field));
        let mut inspection =
            check::inspect_by(&name.to_string(), target, &plain, shape.as_ref(), created_as, |field, _| {
                route(field).is_some()
            });
        let routes: Vec<_> = plain.fields().iter().filter_map(|field| route(field)).collect();
        let is_unfit_key = |column: &&TableFieldSchema| {
            keys.contains(&column.name)
                && (is_repeated(column)
                    || ["FLOAT", "RECORD", "JSON", "GEOGRAPHY"].contains(&type_of(column)))
        };
        inspection.problems.extend(columns.iter().filter(is_unfit_key).map(|column| {
            Problem::new(
                format!("BigQuery cannot merge on \"{}\", which is {}.", column.name, described(column)),
                "Choose other keyColumns.",
            )
        }));
        match &table {
            None if target.create_table => inspection.problems.extend(naming_problems(&plain)),
            None => {}
            Some(table) if table.r#type != "TABLE" => {
                inspection.problems = vec![check::not_a_table(&name.to_string())]
            }
            Some(table) if table.require_partition_filter == Some(true) => {
                let cause = format!(
                    "The table {name} requires a partition filter, so it cannot be emptied or merged into."
                );
                let problem = Problem::new(
                    cause,
                    "Use a mode that only adds rows, or turn require_partition_filter off.",
                );
                let is_needed = matches!(target.mode, TableMode::Upsert | TableMode::Mirror);
                if is_needed { &mut inspection.problems } else { &mut inspection.emptying_problems }
                    .push(problem);
            }
            // A table's own count leaves out rows that were streamed in.
            Some(_) if target.mode == TableMode::Mirror => {
                let any = query(format!("SELECT 1 FROM {} LIMIT 1", name.sql()), vec![]);
                inspection.has_rows =
                    !client.select(&format!("look into {name}"), &name.dataset, any).await?.is_empty();
            }
            Some(_) => {}
        }
        Ok(Self { inspection, plain, routes })
    }
}

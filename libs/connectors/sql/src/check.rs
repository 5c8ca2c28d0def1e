//! The check before a row moves, as far as it is the same for every database.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Schema};
use outgate_connector::tables::{ColumnListing, ColumnMapping, Emptying, Inspection, RECEIPTS_TABLE};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::error::Problem;
use outgate_model::export::{TableExport, TableMode};

use crate::dialect::merge_keys;
use crate::{Holds, Kind, fits};

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub type_name: String,
    pub holds: Holds,
    pub nullable: bool,
    /// The database fills it in when a row leaves it out.
    pub has_default: bool,
    /// Computed from other columns, so it cannot be written.
    pub generated: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub columns: Vec<Column>,
    /// The columns of each unique index that a merge can use.
    pub unique_keys: Vec<Vec<String>>,
}

impl Shape {
    pub fn listing(self) -> Vec<ColumnListing> {
        let listed = |column: Column| ColumnListing {
            name: column.name,
            data_type: column.type_name,
            nullable: column.nullable,
        };
        self.columns.into_iter().map(listed).collect()
    }

    /// The columns that the schema's fields go into, in its order. A key never takes a null.
    pub fn targets(&self, target: &TableExport, schema: &Schema) -> Vec<Column> {
        let by_name = self.by_name();
        let found = schema.fields().iter().filter_map(|field| by_name.get(field.name().as_str()).copied());
        let keys = merge_keys(target);
        found
            .map(|column| Column {
                nullable: column.nullable && !keys.contains(&column.name),
                ..column.clone()
            })
            .collect()
    }

    /// The columns to compare the schema's fields with, in its order.
    pub fn compared(&self, table: &str, schema: &Schema) -> Result<Vec<Column>> {
        let by_name = self.by_name();
        let column = |field: &Field| {
            let found =
                by_name.get(field.name().as_str()).filter(|column| fits(field.data_type(), &column.holds));
            let found = found.ok_or_else(|| column_is_gone(table, field.name()))?;
            Ok(Column { nullable: true, ..(*found).clone() })
        };
        schema.fields().iter().map(|field| column(field)).collect()
    }

    fn by_name(&self) -> HashMap<&str, &Column> {
        self.columns.iter().map(|column| (column.name.as_str(), column)).collect()
    }
}

/// Compares the data with the table, which is called `table` in messages and has no shape if it is missing.
/// `type_of` is the function that [`Dialect::create_table`](crate::Dialect::create_table) takes.
pub fn inspect(
    table: &str,
    target: &TableExport,
    schema: &Schema,
    shape: Option<&Shape>,
    type_of: impl Fn(&Kind, bool) -> String,
) -> Inspection {
    let created_as = |field: &Field| type_of(&Kind::of(field), merge_keys(target).contains(field.name()));
    inspect_by(table, target, schema, shape, created_as, |field, column| {
        // Bytes that are not tagged as a UUID may go into a column of UUIDs, but are never spelled as one in text.
        let is_bytes_into_text = Kind::of(field) == Kind::Bytes && column.holds.is_text();
        fits(if is_bytes_into_text { &DataType::Binary } else { field.data_type() }, &column.holds)
    })
}

/// As [`inspect`], for a database that has its own rules for types.
pub fn inspect_by(
    table: &str,
    target: &TableExport,
    schema: &Schema,
    shape: Option<&Shape>,
    created_as: impl Fn(&Field) -> String,
    fits: impl Fn(&Field, &Column) -> bool,
) -> Inspection {
    let mut problems = data_problems(target, schema);
    let by_name = shape.map(Shape::by_name).unwrap_or_default();
    let mut columns = Vec::new();
    for field in schema.fields() {
        let natural = created_as(field);
        let column = by_name.get(field.name().as_str()).copied();
        problems.extend(shape.and_then(|shape| column_problem(table, field, column, shape, &natural, &fits)));
        let created = (shape.is_none() && target.create_table).then_some(natural);
        columns.push(ColumnMapping {
            name: field.name().clone(),
            source_type: field.data_type().to_string(),
            target_type: column.map(|column| column.type_name.clone()).or(created),
        });
    }
    match shape {
        Some(shape) => problems.extend(table_problems(table, target, schema, shape)),
        None if target.create_table => {}
        None => problems.push(Problem::new(
            format!("The table {table} does not exist."),
            "Create it, correct its name, or set createTable.",
        )),
    }
    Inspection { exists: shape.is_some(), columns, problems, ..Inspection::default() }
}

fn data_problems(target: &TableExport, schema: &Schema) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut seen = HashSet::new();
    for name in schema.fields().iter().map(|field| field.name()) {
        if !seen.insert(name) {
            let description = format!("The data has two columns named \"{name}\".");
            problems.push(Problem::new(description, "Rename one in a query."));
        } else if name.is_empty() || name.contains('\0') {
            let description = format!("The data has a column named {name:?}, which no table can have.");
            problems.push(Problem::new(description, "Rename it in a query."));
        }
    }
    if target.mode == TableMode::Upsert && target.key_columns.is_empty() {
        problems.push(Problem::new("UPSERT has no key to merge on.", "Set keyColumns."));
    }
    for key in merge_keys(target).iter().filter(|key| !seen.is_empty() && !seen.contains(key)) {
        problems.push(Problem::new(format!("The data has no key column \"{key}\"."), "Correct keyColumns."));
    }
    problems
}

fn column_problem(
    table: &str,
    field: &Field,
    column: Option<&Column>,
    shape: &Shape,
    natural: &str,
    fits: impl Fn(&Field, &Column) -> bool,
) -> Option<Problem> {
    let (name, source) = (field.name(), field.data_type());
    let Some(column) = column else {
        let remedy = match shape.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)) {
            Some(similar) => {
                format!("Names match case-sensitively: rename it, or the table's \"{}\".", similar.name)
            }
            None => format!("Add it as {natural}, or leave it out in a query."),
        };
        return Some(Problem::new(format!("The table {table} has no column \"{name}\"."), remedy));
    };
    if column.generated {
        let description = format!("Column \"{name}\" of {table} is generated, so it cannot be written.");
        return Some(Problem::new(description, "Leave it out in a query."));
    }
    (!fits(field, column)).then(|| {
        Problem::new(
            format!(
                "Column \"{name}\" is {source} in the data, which {} in {table} cannot hold exactly.",
                column.type_name
            ),
            format!("Change the column to {natural}, or cast it in a query."),
        )
    })
}

fn table_problems(table: &str, target: &TableExport, schema: &Schema, shape: &Shape) -> Vec<Problem> {
    let sent: HashSet<_> = schema.fields().iter().map(|field| field.name()).collect();
    let lacking = |column: &&Column| {
        !(sent.is_empty()
            || sent.contains(&column.name)
            || column.nullable
            || column.has_default
            || column.generated)
    };
    let required = |column: &Column| {
        Problem::new(
            format!("Column \"{}\" of {table} needs a value, and the data has no such column.", column.name),
            "Add it in a query, or give the column a default.",
        )
    };
    let mut problems: Vec<_> = shape.columns.iter().filter(lacking).map(required).collect();
    let keys = merge_keys(target);
    if !keys.is_empty() && !shape.unique_keys.iter().any(|unique| same_columns(unique, keys)) {
        problems.push(Problem::new(
            format!(
                "The table {table} has no unique index on exactly ({}), which UPSERT needs.",
                keys.join(", ")
            ),
            "Add a primary key or a unique index on those columns, or correct keyColumns.",
        ));
    }
    problems
}

fn same_columns(these: &[String], those: &[String]) -> bool {
    these.iter().collect::<HashSet<_>>() == those.iter().collect()
}

/// Fails with every problem at once.
pub fn require_passed(inspection: &Inspection, emptying: Emptying) -> Result<()> {
    let when_emptying = inspection.emptying_problems.iter().filter(|_| emptying == Emptying::Empty);
    let problems: Vec<_> = inspection.problems.iter().chain(when_emptying).collect();
    if problems.is_empty() {
        return Ok(());
    }
    let all = |part: fn(&Problem) -> &str| problems.iter().copied().map(part).collect::<Vec<_>>().join(" ");
    Err(ConnectorError::new(ErrorKind::Mismatch, all(|problem| &problem.description))
        .with_remedy(all(|problem| &problem.remedy)))
}

/// Refuses a name that no export may write to.
pub fn require_exportable(table: &str) -> Result<()> {
    if table.is_empty() || table.contains('\0') {
        let message = format!("{table:?} cannot be the name of a table.");
        return Err(ConnectorError::new(ErrorKind::InvalidConfiguration, message));
    }
    if table.eq_ignore_ascii_case(RECEIPTS_TABLE) {
        let message =
            format!("The table {RECEIPTS_TABLE} holds the receipts of exports, and cannot be a target.");
        return Err(
            ConnectorError::new(ErrorKind::OutOfBounds, message).with_remedy("Export into another table.")
        );
    }
    Ok(())
}

pub fn schema_out_of_bounds(schema: &str) -> ConnectorError {
    ConnectorError::new(
        ErrorKind::OutOfBounds,
        format!("The connection may not reach the schema \"{schema}\"."),
    )
    .with_remedy("Choose a schema of the connection's own database, within its allowedSchemas.")
}

pub fn no_such_table(table: &str) -> ConnectorError {
    ConnectorError::new(ErrorKind::NotFound, format!("The table {table} does not exist."))
}

pub fn column_is_gone(table: &str, column: &str) -> ConnectorError {
    let message =
        format!("The table {table} no longer has a column \"{column}\" that holds what was delivered.");
    ConnectorError::new(ErrorKind::Mismatch, message)
        .with_remedy("Find out who changed it. Restore the column, then reset the export and run it.")
}

pub fn not_empty(table: &str) -> ConnectorError {
    ConnectorError::new(
        ErrorKind::TableTaken,
        format!("The table {table} has rows that this export did not write."),
    )
    .with_remedy("Set replaceExisting to replace them, or export into another table.")
}

pub fn not_a_table(table: &str) -> Problem {
    Problem::new(format!("{table} is not an ordinary table."), "Export into a table, not a view or the like.")
}

pub fn referenced(table: &str, child: &str) -> Problem {
    Problem::new(
        format!(
            "The table {table} cannot be emptied without touching {child}, which has a foreign key to it."
        ),
        "Use a mode that keeps rows, such as UPSERT, or drop that foreign key.",
    )
}

/// `on` and `account` are SQL.
pub fn lacks_privilege(privilege: &str, on: &str, account: &str) -> Problem {
    Problem::new(
        format!("The account lacks the {privilege} privilege on {on}."),
        format!("Have the owner run: GRANT {privilege} ON {on} TO {account};"),
    )
}

/// What stops `createTable` in a database whose names have at most `limit` of what `length` counts.
pub fn long_names(table: &str, schema: &Schema, limit: usize, length: fn(&str) -> usize) -> Vec<Problem> {
    let names = schema.fields().iter().map(|field| field.name().as_str()).chain([table]);
    let problem = |name| {
        Problem::new(
            format!("The name \"{name}\" is longer than the database's limit of {limit}."),
            "Shorten it.",
        )
    };
    names.filter(|name| length(name) > limit).map(problem).collect()
}

/// What stops `createTable` in a database that ignores the case of column names.
pub fn names_alike<'a>(schema: &'a Schema, fold: fn(&str) -> String) -> Vec<Problem> {
    let mut seen = HashMap::new();
    let clash = |name: &'a str| {
        let earlier = seen.insert(fold(name), name)?;
        let description =
            format!("This database cannot tell the columns \"{earlier}\" and \"{name}\" apart.");
        Some(Problem::new(description, "Rename one in a query."))
    };
    schema.fields().iter().map(|field| field.name().as_str()).filter_map(clash).collect()
}

/// Fails if a statement stored fewer rows than it was given.
pub fn require_stored(sent: u64, stored: u64) -> Result<()> {
    if stored >= sent {
        return Ok(());
    }
    let message = format!("The table kept {stored} of {sent} rows that were sent together.");
    Err(ConnectorError::new(ErrorKind::Refused, message)
        .with_remedy("Remove the trigger or rule that skips rows, or leave them out in a query."))
}

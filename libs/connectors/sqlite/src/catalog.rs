//! What the database says of its tables, and the check before a row moves. Everything here blocks.

use arrow::datatypes::Schema;
use outgate_connector::Result;
use outgate_connector::tables::{Inspection, RECEIPTS_TABLE, Receipt};
use outgate_model::error::Problem;
use outgate_model::export::TableExport;
use outgate_sql::check::{self, Column, Shape};
use outgate_sql::receipts::Book;
use outgate_sql::{Dialect, Parameter, Statement};
use rusqlite::types::Value;
use rusqlite::{Connection, MAIN_DB, Params, Row, params_from_iter};

use crate::errors::failure;
use crate::types;

pub const DIALECT: Dialect = Dialect { quote: '"', placeholder: |_| "?".to_owned() };

const TABLES: &str = "SELECT name FROM pragma_table_list \
    WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' AND name <> ? ORDER BY 1";
const TABLE: &str = "SELECT type = 'table', strict FROM pragma_table_list(?) WHERE schema = 'main'";
const COLUMNS: &str = "SELECT name, type, \"notnull\", dflt_value IS NOT NULL, pk > 0, hidden > 0 \
    FROM pragma_table_xinfo(?) ORDER BY cid";
const UNIQUE_INDEXES: &str =
    "SELECT name, origin = 'pk' FROM pragma_index_list(?) WHERE \"unique\" AND NOT partial";
const INDEXED: &str = "SELECT name FROM pragma_index_info(?)";
const CASCADES: &str = "SELECT DISTINCT t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k \
    WHERE t.type = 'table' AND k.\"table\" = ?1 COLLATE NOCASE AND t.name <> ?1 COLLATE NOCASE \
    AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT') ORDER BY 1";

fn select<T>(
    db: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    db.prepare(sql)
        .and_then(|mut statement| statement.query_map(parameters, read)?.collect())
        .map_err(failure)
}

pub fn parameters(statement: &Statement) -> impl Params {
    params_from_iter(statement.parameters.iter().map(|parameter| match parameter {
        Parameter::Text(text) => Value::Text(text.clone()),
        Parameter::Integer(number) => Value::Integer(*number),
        Parameter::Boolean(flag) => Value::Integer((*flag).into()),
    }))
}

pub fn tables(db: &Connection) -> Result<Vec<String>> {
    select(db, TABLES, [RECEIPTS_TABLE], |row| row.get(0))
}

/// Whether the table's definition may have an `ON CONFLICT` clause.
pub fn mentions_conflicts(db: &Connection, table: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ? COLLATE NOCASE AND sql LIKE '%CONFLICT%'";
    Ok(!select(db, sql, [table], |_| Ok(()))?.is_empty())
}

pub struct Table {
    pub is_ordinary: bool,
    pub shape: Shape,
}

pub fn find(db: &Connection, table: &str) -> Result<Option<Table>> {
    let found = select(db, TABLE, [table], |row| <(bool, bool)>::try_from(row))?;
    let Some(&(is_ordinary, is_strict)) = found.first() else { return Ok(None) };
    let indexes = select(db, UNIQUE_INDEXES, [table], |row| <(String, bool)>::try_from(row))?;
    let mut shape = Shape::default();
    for (index, _) in &indexes {
        let names = select(db, INDEXED, [index], |row| row.get::<_, Option<String>>(0))?;
        shape.unique_keys.extend(names.into_iter().collect::<Option<Vec<_>>>());
    }
    // A primary key without an index is the row id, which takes a fresh number in the place of a null.
    let key_is_row_id = !indexes.iter().any(|(_, is_primary)| *is_primary);
    for row in select(db, COLUMNS, [table], |row| <(String, String, bool, bool, bool, bool)>::try_from(row))?
    {
        let (name, type_name, is_required, has_default, is_key, generated) = row;
        let is_row_id = is_key && key_is_row_id;
        shape.unique_keys.extend(is_row_id.then(|| vec![name.clone()]));
        shape.columns.push(Column {
            holds: types::holds(&type_name, is_strict),
            nullable: !is_required && !is_row_id,
            has_default: has_default || is_row_id,
            name,
            type_name,
            generated,
        });
    }
    Ok(Some(Table { is_ordinary, shape }))
}

pub fn has_rows(db: &Connection, table: &str) -> Result<bool> {
    db.query_row(&format!("SELECT EXISTS (SELECT 1 FROM {})", DIALECT.name(table)), [], |row| row.get(0))
        .map_err(failure)
}

pub fn inspect(db: &Connection, target: &TableExport, schema: &Schema) -> Result<Inspection> {
    let (name, table) = (&target.table, find(db, &target.table)?);
    let mut inspection =
        check::inspect(name, target, schema, table.as_ref().map(|table| &table.shape), types::created);
    match table {
        Some(table) if !table.is_ordinary => inspection.problems.push(check::not_a_table(name)),
        Some(_) => {
            inspection.has_rows = has_rows(db, name)?;
            let children = select(db, CASCADES, [name], |row| row.get::<_, String>(0))?;
            inspection.emptying_problems =
                children.iter().map(|child| check::referenced(name, child)).collect();
        }
        None if target.create_table => {
            inspection.problems.extend(check::names_alike(schema, str::to_ascii_lowercase))
        }
        None => {}
    }
    if db.is_readonly(MAIN_DB).map_err(failure)? {
        let remedy = "Let the server's user write the file and its folder.";
        inspection.problems.push(Problem::new("The SQLite file is read-only.", remedy));
    }
    if target.parallelism.is_some_and(|parts| parts > 1) {
        inspection
            .problems
            .push(Problem::new("SQLite takes one writer at a time.", "Leave parallelism out."));
    }
    Ok(inspection)
}

/// SQLite ignores the case of a table's name, so its receipts must too.
pub fn book(table: &str) -> Book {
    Book { dialect: DIALECT, relation: RECEIPTS_TABLE.to_owned(), table: table.to_ascii_lowercase() }
}

pub fn receipts(db: &Connection, table: &str) -> Result<Vec<Receipt>> {
    if find(db, RECEIPTS_TABLE)?.is_none() {
        return Ok(Vec::new());
    }
    let statement = book(table).select();
    select(db, &statement.sql, parameters(&statement), |row| {
        Ok(Receipt {
            export: row.get::<_, String>(0)?.into(),
            part: row.get(1)?,
            sequence: row.get(2)?,
            job: row.get::<_, String>(3)?.into(),
            generation: row.get(4)?,
            end_transaction: row.get::<_, String>(5)?.into(),
            claims: row.get(6)?,
        })
    })
}

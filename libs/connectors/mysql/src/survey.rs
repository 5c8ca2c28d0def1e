//! The check before a row moves.

use arrow::datatypes::Schema;
use outgate_connector::Result;
use outgate_connector::tables::Inspection;
use outgate_model::error::Problem;
use outgate_model::export::{Guarantee, TableExport, TableMode};
use outgate_sql::check::{self, Shape, lacks_privilege};
use outgate_sql::merge_keys;

use crate::catalog::{self, DIALECT, Name, Table};
use crate::session::Session;
use crate::{receipts, types};

const NAME_CHARS: usize = 64;

pub struct Survey {
    pub inspection: Inspection,
    pub shape: Shape,
}

impl Survey {
    pub async fn take(
        session: &mut Session,
        name: &Name,
        target: &TableExport,
        schema: &Schema,
    ) -> Result<Self> {
        let table = catalog::find(session, name).await?;
        let (label, shape) = (name.to_string(), table.as_ref().map(|table| &table.shape));
        let mut inspection = check::inspect(&label, target, schema, shape, |kind, is_key| {
            types::created(kind, is_key, session.is_mariadb)
        });
        match &table {
            Some(Table { engine: None, .. }) => inspection.problems.push(check::not_a_table(&label)),
            Some(table) => {
                inspection.problems.extend(without_transactions(name, table));
                inspection.problems.extend(rival_keys(name, table, target, schema));
                check_access(session, name, table, target, &mut inspection).await?;
            }
            None if target.create_table => {
                inspection.problems.extend(creation_problems(session, name, schema).await?)
            }
            None => {}
        }
        if target.delivery == Guarantee::ExactlyOnce {
            inspection.problems.extend(receipts_problem(session, name).await?);
        }
        Ok(Self { inspection, shape: table.map(|table| table.shape).unwrap_or_default() })
    }
}

fn without_transactions(name: &Name, table: &Table) -> Option<Problem> {
    let engine = table.engine.as_ref().filter(|engine| !engine.eq_ignore_ascii_case("InnoDB"))?;
    Some(Problem::new(
        format!("The table {name} uses the {engine} engine, and only InnoDB can roll a load back."),
        format!("Run: ALTER TABLE {} ENGINE = InnoDB;", name.sql()),
    ))
}

/// `ON DUPLICATE KEY` acts on any unique index, so a clash in another would overwrite an unrelated row. An index
/// cannot clash if it has a column that the load leaves to take a null or a new number.
fn rival_keys(name: &Name, table: &Table, target: &TableExport, schema: &Schema) -> Vec<Problem> {
    let keys = merge_keys(target);
    let is_apart = |column: &String| table.never_alike.contains(column) && schema.index_of(column).is_err();
    let is_rival = |columns: &[Option<String>]| {
        let has_key = keys.iter().all(|key| columns.iter().flatten().any(|column| column == key));
        !has_key && !columns.iter().flatten().any(is_apart)
    };
    let problem = |index| {
        Problem::new(
            format!(
                "The table {name} has another unique index, {index}, on which MySQL would merge rows too."
            ),
            "Drop that index, or make its columns the keyColumns.",
        )
    };
    table
        .unique_indexes
        .iter()
        .filter(|(_, columns)| is_rival(columns))
        .map(|(index, _)| problem(index))
        .collect()
}

async fn check_access(
    session: &mut Session,
    name: &Name,
    table: &Table,
    target: &TableExport,
    inspection: &mut Inspection,
) -> Result<()> {
    let sql = name.sql();
    let mut needs = vec![("INSERT", format!("INSERT INTO {sql} () VALUES ()"))];
    let looks_for_rows = target.mode == TableMode::Mirror && !target.replace_existing;
    if looks_for_rows || target.mode == TableMode::Upsert {
        needs.push(("SELECT", format!("SELECT 1 FROM {sql}")));
    }
    if let Some(key) = table.shape.columns.iter().find(|column| merge_keys(target).contains(&column.name)) {
        needs.push(("UPDATE", format!("UPDATE {sql} SET {} = NULL", DIALECT.name(&key.name))));
    }
    for (privilege, statement) in needs {
        if !session.may(&statement).await? {
            inspection.problems.push(lacks_privilege(privilege, &sql, &session.account));
        } else if privilege == "SELECT" && looks_for_rows {
            inspection.has_rows = catalog::has_rows(session, name).await?;
        }
    }
    if target.mode.claims_table() {
        if !session.may(&format!("DELETE FROM {sql}")).await? {
            inspection.emptying_problems.push(lacks_privilege("DELETE", &sql, &session.account));
        }
        for child in catalog::referrers(session, name).await? {
            inspection.emptying_problems.push(check::referenced(&name.to_string(), &child.to_string()));
        }
    }
    Ok(())
}

async fn creation_problems(session: &mut Session, name: &Name, schema: &Schema) -> Result<Vec<Problem>> {
    let mut problems = check::long_names(&name.table, schema, NAME_CHARS, |name| name.chars().count());
    problems.extend(check::names_alike(schema, str::to_lowercase));
    if problems.is_empty() && !session.may(&format!("CREATE TABLE {} (a int)", name.sql())).await? {
        problems.push(lacks_privilege("CREATE", &name.sql(), &session.account));
    }
    Ok(problems)
}

async fn receipts_problem(session: &mut Session, name: &Name) -> Result<Option<Problem>> {
    let (book, create) = (name.book(), receipts::create_sql(session, name));
    let Some(table) = catalog::find(session, &name.receipts()).await? else {
        return Ok((!session.may(&create).await?).then(|| book.cannot_create(&create, &session.account)));
    };
    let sql = &book.relation;
    let uses = [
        format!("INSERT INTO {sql} () VALUES ()"),
        format!("UPDATE {sql} SET part = part"),
        format!("DELETE FROM {sql}"),
    ];
    for statement in uses {
        if !session.may(&statement).await? {
            return Ok(Some(book.cannot_write(&session.account)));
        }
    }
    Ok(without_transactions(&name.receipts(), &table))
}

//! What `information_schema` says of a table. It shows only what the account has some privilege on.

use std::collections::BTreeMap;

use outgate_connector::Result;
use outgate_connector::tables::RECEIPTS_TABLE;
use outgate_sql::Dialect;
use outgate_sql::check::{Column, Shape};
use outgate_sql::receipts::Book;

use crate::session::Session;
use crate::types;

pub const DIALECT: Dialect = Dialect { quote: '`', placeholder: |_| "?".to_owned() };

const TABLE: &str = "SELECT engine FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
/// MariaDB gives a default of null as the text `NULL`, and quotes any other text.
const COLUMNS: &str = "SELECT column_name, column_type, is_nullable = 'YES', \
    column_default IS NOT NULL OR extra LIKE '%auto_increment%', extra REGEXP '(VIRTUAL|STORED) GENERATED', \
    extra LIKE '%auto_increment%' OR (is_nullable = 'YES' AND extra = '' \
    AND (column_default IS NULL OR (column_default = 'NULL' AND VERSION() LIKE '%MariaDB%'))) \
    FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position";
const UNIQUE_INDEXES: &str = "SELECT index_name, IF(sub_part IS NULL, column_name, NULL) \
    FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? AND non_unique = 0";
const REFERRERS: &str = "SELECT DISTINCT constraint_schema, table_name, unique_constraint_schema, referenced_table_name \
    FROM information_schema.referential_constraints WHERE unique_constraint_schema = ? AND referenced_table_name = ?";

/// A table's name, in the one spelling that the server treats it by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    pub database: String,
    pub table: String,
}

impl Name {
    pub fn new(session: &Session, database: &str, table: &str) -> Self {
        let spelled =
            |name: &str| if session.ignores_case_of_tables { name.to_lowercase() } else { name.to_owned() };
        Self { database: spelled(database), table: spelled(table) }
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", DIALECT.name(&self.database), DIALECT.name(&self.table))
    }

    pub fn receipts(&self) -> Self {
        Self { database: self.database.clone(), table: RECEIPTS_TABLE.to_owned() }
    }

    pub fn book(&self) -> Book {
        Book { dialect: DIALECT, relation: self.receipts().sql(), table: self.table.clone() }
    }

    fn parameters(&self) -> (&str, &str) {
        (&self.database, &self.table)
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

pub struct Table {
    /// Absent for a view.
    pub engine: Option<String>,
    pub shape: Shape,
    /// The columns of each unique index by its name; `None` stands for a prefix or an expression.
    pub unique_indexes: BTreeMap<String, Vec<Option<String>>>,
    /// The columns in which no two rows clash if they are given no value.
    pub never_alike: Vec<String>,
}

pub async fn find(session: &mut Session, name: &Name) -> Result<Option<Table>> {
    let Some(engine) = session.rows::<Option<String>>(TABLE, name.parameters()).await?.pop() else {
        return Ok(None);
    };
    let (mut columns, mut never_alike) = (vec![], vec![]);
    let rows: Vec<(String, String, bool, bool, bool, bool)> =
        session.rows(COLUMNS, name.parameters()).await?;
    for (name, type_name, nullable, has_default, generated, is_never_alike) in rows {
        never_alike.extend(is_never_alike.then(|| name.clone()));
        columns.push(Column {
            holds: types::holds(&type_name),
            name,
            type_name,
            nullable,
            has_default,
            generated,
        });
    }
    let mut unique_indexes = BTreeMap::<_, Vec<_>>::new();
    for (index, column) in session.rows::<(String, Option<String>)>(UNIQUE_INDEXES, name.parameters()).await?
    {
        unique_indexes.entry(index).or_default().push(column);
    }
    let unique_keys =
        unique_indexes.values().filter_map(|columns| columns.iter().cloned().collect()).collect();
    Ok(Some(Table { engine, shape: Shape { columns, unique_keys }, unique_indexes, never_alike }))
}

/// The other tables that have a foreign key to this one.
pub async fn referrers(session: &mut Session, name: &Name) -> Result<Vec<Name>> {
    let keys: Vec<(String, String, String, String)> = session.rows(REFERRERS, name.parameters()).await?;
    let child = |(database, table, parent_database, parent): &(String, String, String, String)| {
        let child = Name::new(session, database, table);
        (Name::new(session, parent_database, parent) == *name && child != *name).then_some(child)
    };
    Ok(keys.iter().filter_map(child).collect())
}

pub async fn has_rows(session: &mut Session, name: &Name) -> Result<bool> {
    Ok(!session.rows::<u8>(&format!("SELECT 1 FROM {} LIMIT 1", name.sql()), ()).await?.is_empty())
}

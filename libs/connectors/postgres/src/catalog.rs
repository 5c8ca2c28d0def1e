//! What the system catalogs say of a table. Reading them waits for no lock on it.

use outgate_connector::Result;
use outgate_connector::tables::RECEIPTS_TABLE;
use outgate_sql::Dialect;
use outgate_sql::check::{Column, Shape};
use outgate_sql::receipts::Book;
use tokio_postgres::types::{Oid, Type};

use crate::session::{Session, get};
use crate::types;

pub const DIALECT: Dialect = Dialect { quote: '"', placeholder: |number| format!("${number}") };

const RELATION: &str = "SELECT c.oid, c.relkind::text, row_security_active(c.oid), \
    ARRAY(SELECT p FROM unnest('{SELECT,INSERT,UPDATE}'::text[]) p WHERE has_any_column_privilege(c.oid, p)) || \
    ARRAY(SELECT p FROM unnest('{DELETE,TRUNCATE}'::text[]) p WHERE has_table_privilege(c.oid, p)) \
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2";

const COLUMNS: &str = "SELECT attname::text, format_type(atttypid, atttypmod), atttypid, atttypmod, \
    NOT (attnotnull OR typnotnull), atthasdef OR attidentity <> '' OR typdefault IS NOT NULL, attgenerated <> '' \
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid \
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

const UNIQUE_KEYS: &str = "SELECT ARRAY(SELECT attname::text FROM pg_attribute \
    WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])) FROM pg_index \
    WHERE indrelid = $1 AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL";

/// Foreign keys into the table or its partitions from outside them, and whether each acts on a delete.
const REFERRERS: &str = "WITH family AS (SELECT $1 AS id UNION SELECT relid::oid FROM pg_partition_tree($1)) \
    SELECT conrelid::regclass::text, bool_or(confdeltype NOT IN ('a', 'r')) FROM pg_constraint \
    WHERE contype = 'f' AND confrelid IN (TABLE family) AND conrelid NOT IN (TABLE family) GROUP BY 1 ORDER BY 1";

const ACCOUNT: &str = "SELECT quote_ident(current_user), quote_ident(current_database()), \
    has_database_privilege(current_database(), 'TEMPORARY'), \
    has_schema_privilege(n.oid, 'USAGE'), has_schema_privilege(n.oid, 'CREATE') \
    FROM pg_namespace n WHERE nspname = $1";

/// A table's name, within what the connection may reach.
#[derive(Debug, Clone)]
pub struct Name {
    pub schema: String,
    pub table: String,
}

impl Name {
    pub fn sql(&self) -> String {
        format!("{}.{}", DIALECT.name(&self.schema), DIALECT.name(&self.table))
    }

    pub fn receipts(&self) -> Self {
        Self { schema: self.schema.clone(), table: RECEIPTS_TABLE.to_owned() }
    }

    pub fn book(&self) -> Book {
        Book { dialect: DIALECT, relation: self.receipts().sql(), table: self.table.clone() }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.schema, self.table)
    }
}

/// What the account may do in one schema. Its names are SQL.
pub struct Account {
    pub name: String,
    pub database: String,
    pub may_stage: bool,
    pub may_use_schema: bool,
    pub may_create: bool,
}

impl Account {
    /// Absent if the schema is.
    pub async fn within(session: &Session, schema: &str) -> Result<Option<Self>> {
        let Some(row) = session.row(ACCOUNT, &[(&schema, Type::TEXT)]).await? else { return Ok(None) };
        Ok(Some(Self {
            name: get(&row, 0)?,
            database: get(&row, 1)?,
            may_stage: get(&row, 2)?,
            may_use_schema: get(&row, 3)?,
            may_create: get(&row, 4)?,
        }))
    }
}

pub struct Relation {
    oid: Oid,
    kind: String,
    /// Whether row-level security applies to the account.
    pub hides_rows: bool,
    privileges: Vec<String>,
}

pub struct Referrer {
    pub table: String,
    pub cascades: bool,
}

impl Relation {
    pub async fn find(session: &Session, name: &Name) -> Result<Option<Self>> {
        let found = session.row(RELATION, &[(&name.schema, Type::TEXT), (&name.table, Type::TEXT)]).await?;
        let Some(row) = found else { return Ok(None) };
        Ok(Some(Self {
            oid: get(&row, 0)?,
            kind: get(&row, 1)?,
            hides_rows: get(&row, 2)?,
            privileges: get(&row, 3)?,
        }))
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind.as_str(), "r" | "p")
    }

    /// The table with its partitions, but without the tables that inherit from it.
    pub fn own_rows(&self, name: &Name) -> String {
        if self.kind == "p" { name.sql() } else { format!("ONLY {}", name.sql()) }
    }

    pub fn allows(&self, privilege: &str) -> bool {
        self.privileges.iter().any(|held| held == privilege)
    }

    pub async fn shape(&self, session: &Session) -> Result<Shape> {
        let table = [(&self.oid as _, Type::OID)];
        let mut columns = Vec::new();
        for row in session.rows(COLUMNS, &table).await? {
            columns.push(Column {
                name: get(&row, 0)?,
                type_name: get(&row, 1)?,
                holds: types::holds(session, get(&row, 2)?, get(&row, 3)?).await?,
                nullable: get(&row, 4)?,
                has_default: get(&row, 5)?,
                generated: get(&row, 6)?,
            });
        }
        Ok(Shape { columns, unique_keys: session.column(UNIQUE_KEYS, &table).await? })
    }

    /// The identity columns that no `UPDATE` may set.
    pub async fn fixed_identities(&self, session: &Session) -> Result<Vec<String>> {
        let sql = "SELECT attname::text FROM pg_attribute WHERE attrelid = $1 AND attidentity = 'a' AND NOT attisdropped";
        session.column(sql, &[(&self.oid, Type::OID)]).await
    }

    pub async fn referrers(&self, session: &Session) -> Result<Vec<Referrer>> {
        let rows = session.rows(REFERRERS, &[(&self.oid, Type::OID)]).await?;
        rows.iter().map(|row| Ok(Referrer { table: get(row, 0)?, cascades: get(row, 1)? })).collect()
    }
}

pub async fn has_rows(session: &Session, name: &Name, table: &Relation) -> Result<bool> {
    Ok(session.row(&format!("SELECT FROM {} LIMIT 1", table.own_rows(name)), &[]).await?.is_some())
}

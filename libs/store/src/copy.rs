//! Copies one store into another, row for row. Rows travel as JSON, which both databases can make and read, so
//! that no table needs code of its own and none can be forgotten.

use diesel::connection::{DefaultLoadingMode, SimpleConnection};
use diesel::pg::PgRowByRowLoadingMode;
use diesel::prelude::*;
use diesel::sql_query;
use diesel::sql_types::Text;

use crate::database::AnyConnection::{self, Postgres, Sqlite};
use crate::{Db, Result, Store, StoreError};

const BYTES_AT_ONCE: usize = 1 << 20;

#[derive(QueryableByName)]
struct Line {
    #[diesel(sql_type = Text)]
    text: String,
}

struct Table {
    name: String,
    /// With whether each holds bytes, which travel in hex after `\x`, as PostgreSQL writes them.
    columns: Vec<(String, bool)>,
}

/// In the order that they were made, so that each follows those that it refers to.
fn tables(of: &mut SqliteConnection) -> Result<Vec<Table>> {
    let mut texts =
        |sql: &str| sql_query(sql).load::<Line>(of).map(|lines| lines.into_iter().map(|line| line.text));
    let all = "SELECT name AS text FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB '__*' \
        AND name NOT GLOB 'sqlite_*' ORDER BY rowid";
    let mut tables = vec![];
    for name in texts(all)? {
        let columns = texts(&format!("SELECT name || ' ' || type AS text FROM pragma_table_info('{name}')"))?;
        let columns =
            columns.filter_map(|text| text.split_once(' ').map(|(name, kind)| (name.into(), kind == "BLOB")));
        tables.push(Table { columns: columns.collect(), name });
    }
    Ok(tables)
}

impl Table {
    fn listed(&self, each: impl Fn(&str, bool) -> String) -> String {
        self.columns.iter().map(|(name, is_bytes)| each(name, *is_bytes)).collect::<Vec<_>>().join(", ")
    }

    fn read(&self, from: &mut AnyConnection, mut take: impl FnMut(String) -> Result<()>) -> Result<()> {
        let (name, take) = (&self.name, |line: QueryResult<Line>| take(line?.text));
        match from {
            Postgres(from) => sql_query(format!("SELECT row_to_json(t)::text AS text FROM {name} t"))
                .load_iter::<Line, PgRowByRowLoadingMode>(from)?
                .try_for_each(take),
            Sqlite(from) => {
                let pairs = self.listed(|column, is_bytes| match is_bytes {
                    true => format!(r#"'{column}', '\x' || hex("{column}")"#),
                    false => format!(r#"'{column}', "{column}""#),
                });
                sql_query(format!("SELECT json_object({pairs}) AS text FROM {name}"))
                    .load_iter::<Line, DefaultLoadingMode>(from)?
                    .try_for_each(take)
            }
        }
    }

    fn write(&self, to: &mut AnyConnection, rows: &[String]) -> Result<()> {
        let (name, rows) = (&self.name, format!("[{}]", rows.join(",")));
        match to {
            Postgres(to) => {
                let sql = format!(
                    "INSERT INTO {name} SELECT * FROM json_populate_recordset(NULL::{name}, $1::json)"
                );
                sql_query(sql).bind::<Text, _>(rows).execute(to)?
            }
            Sqlite(to) => {
                let values = self.listed(|column, is_bytes| match is_bytes {
                    true => format!("unhex(substr(value ->> '{column}', 3))"),
                    false => format!("value ->> '{column}'"),
                });
                let sql = format!("INSERT INTO {name} SELECT {values} FROM json_each(?)");
                sql_query(sql).bind::<Text, _>(rows).execute(to)?
            }
        };
        Ok(())
    }
}

fn copy(from: &mut AnyConnection, to: &mut AnyConnection) -> Result<()> {
    let tables = match (&mut *from, &mut *to) {
        (Sqlite(one), _) | (_, Sqlite(one)) => tables(one)?,
        _ => return Err(StoreError::Open("one of the two stores must be SQLite".into())),
    };
    to.batch_execute(match to {
        Postgres(_) => "SET CONSTRAINTS ALL DEFERRED; SET LOCAL idle_in_transaction_session_timeout = 0",
        Sqlite(_) => "PRAGMA defer_foreign_keys = ON",
    })?;
    to.batch_execute("DELETE FROM head")?;
    for table in tables {
        let (mut rows, mut bytes) = (vec![], 0);
        table.read(from, |row| {
            bytes += row.len();
            rows.push(row);
            if bytes >= BYTES_AT_ONCE {
                table.write(to, &std::mem::take(&mut rows))?;
                bytes = 0;
            }
            Ok(())
        })?;
        table.write(to, &rows)?;
    }
    Ok(())
}

impl Store {
    pub fn require_empty(&self) -> Result<()> {
        self.read(require_empty)
    }

    /// Fills this empty store from one snapshot of another, which may be in use. `amend` commits with the copy.
    pub fn copy_from<E: From<StoreError>>(
        &self,
        source: &Store,
        amend: impl FnOnce(&mut Db<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.write(|to| {
            require_empty(to)?;
            source.read(|from| copy(from.conn, to.conn))?;
            amend(to)
        })?;
        if let Sqlite(file) = &mut *self.connection(|_| Ok(()))? {
            file.batch_execute("PRAGMA wal_checkpoint(TRUNCATE)").map_err(StoreError::from)?;
        }
        Ok(())
    }
}

fn require_empty(db: &mut Db<'_>) -> Result<()> {
    match db.audit_head()? {
        (0, _) => Ok(()),
        _ => Err(StoreError::Open("it is not empty. Name an empty database, or a new data directory".into())),
    }
}

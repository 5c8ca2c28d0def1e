//! Opens the database, and runs transactions on it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use diesel::backend::Backend;
use diesel::connection::{AnsiTransactionManager, SimpleConnection, TransactionManager};
use diesel::migration::MigrationSource;
use diesel::prelude::*;
use diesel::r2d2::{self, ManageConnection, Pool, PooledConnection, R2D2Connection};
use diesel::sql_types::BigInt;
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};
use outgate_model::DateTime;
use parking_lot::Mutex;

use crate::tables::head;
use crate::{Result, StoreError, Supposition, required};

const SQLITE_MIGRATIONS: EmbeddedMigrations = embed_migrations!("../../migrations/sqlite");
const POSTGRES_MIGRATIONS: EmbeddedMigrations = embed_migrations!("../../migrations/postgres");

const POOL_SIZE: u32 = 12;
/// In one statement, well within what either database takes.
pub(crate) const ROWS_AT_ONCE: usize = 1000;

#[derive(diesel::MultiConnection)]
pub(crate) enum AnyConnection {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

type Transactions = <AnyConnection as Connection>::TransactionManager;

/// Chosen up front, because `AnyConnection::establish` would take a bad URL for the name of a SQLite file.
pub(crate) enum Location {
    Postgres(String),
    Sqlite(String),
}

impl ManageConnection for Location {
    type Connection = AnyConnection;
    type Error = r2d2::Error;

    fn connect(&self) -> Result<AnyConnection, r2d2::Error> {
        let (connection, settings) = match self {
            // The timeout frees the writers' lock from a process that was paused while it held it.
            Self::Postgres(url) => (
                PgConnection::establish(url).map(AnyConnection::Postgres),
                "SET idle_in_transaction_session_timeout = '10s'; SET client_min_messages = error",
            ),
            Self::Sqlite(path) => (
                SqliteConnection::establish(path).map(AnyConnection::Sqlite),
                "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
                 PRAGMA foreign_keys = ON",
            ),
        };
        let mut connection = connection.map_err(r2d2::Error::ConnectionError)?;
        connection.batch_execute(settings).map_err(r2d2::Error::QueryError)?;
        Ok(connection)
    }

    fn is_valid(&self, connection: &mut AnyConnection) -> Result<(), r2d2::Error> {
        connection.ping().map_err(r2d2::Error::QueryError)
    }

    fn has_broken(&self, connection: &mut AnyConnection) -> bool {
        std::thread::panicking() || connection.is_broken()
    }
}

#[derive(Clone)]
pub struct Store {
    pool: Pool<Location>,
    /// Writers of one process queue here, so that they neither spin in SQLite nor drain the pool.
    turn: Arc<Mutex<()>>,
}

impl Store {
    pub fn open_sqlite(file: &Path) -> Result<Self> {
        Self::open(Location::Sqlite(file.to_string_lossy().into_owned()))
    }

    pub fn open_postgres(url: &str) -> Result<Self> {
        if !(url.starts_with("postgresql://") || url.starts_with("postgres://")) {
            return Err(StoreError::Open("the database URL must start with postgresql://".into()));
        }
        Self::open(Location::Postgres(url.to_owned()))
    }

    fn open(location: Location) -> Result<Self> {
        let mut first = location.connect().map_err(|error| StoreError::Open(error.to_string()))?;
        migrate(&mut first).map_err(|error| StoreError::Open(error.to_string()))?;
        let pool = Pool::builder()
            .max_size(POOL_SIZE)
            .min_idle(Some(1))
            .connection_timeout(Duration::from_secs(10))
            .test_on_check_out(false);
        Ok(Self { pool: pool.build(location)?, turn: Arc::default() })
    }

    /// Runs `work` on one snapshot.
    pub fn read<T, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&mut Db<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.transact(false, work)
    }

    /// Runs `work` with no other writer, and commits it durably unless it fails. Keep it short.
    pub fn write<T, E: From<StoreError>>(
        &self,
        work: impl FnOnce(&mut Db<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let _turn = self.turn.lock();
        self.transact(true, work)
    }

    /// Runs `work` while this process is not writing.
    pub fn between_writes(&self, work: impl FnOnce()) {
        let _turn = self.turn.lock();
        work();
    }

    /// One on which `first` has run. That doubles as the pool's test, which would cost a round trip of its own.
    pub(crate) fn connection(
        &self,
        first: impl Fn(&mut AnyConnection) -> QueryResult<()>,
    ) -> Result<PooledConnection<Location>> {
        let mut may_be_dead = POOL_SIZE;
        loop {
            let mut pooled = self.pool.get()?;
            let Err(error) = first(&mut pooled) else { return Ok(pooled) };
            let AnyConnection::Postgres(failed) = &mut *pooled else { return Err(error.into()) };
            // So that the pool drops it.
            AnsiTransactionManager::transaction_manager_status_mut(failed).set_in_error();
            may_be_dead = may_be_dead.checked_sub(1).ok_or(error)?;
        }
    }

    fn transact<T, E: From<StoreError>>(
        &self,
        writes: bool,
        work: impl FnOnce(&mut Db<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut pooled = self.connection(|connection| begin(connection, writes))?;
        let connection: &mut AnyConnection = &mut pooled;
        let outcome = work(&mut Db { conn: connection, now: None, supposed: None });
        if outcome.is_ok() {
            Transactions::commit_transaction(connection).map_err(StoreError::from)?;
        } else {
            // The first error is the one to report. If this fails too, the pool drops the connection.
            let _ = Transactions::rollback_transaction(connection);
        }
        outcome
    }
}

fn begin(connection: &mut AnyConnection, writes: bool) -> QueryResult<()> {
    match (connection, writes) {
        (AnyConnection::Sqlite(c), true) => {
            AnsiTransactionManager::begin_transaction_sql(c, "BEGIN IMMEDIATE")
        }
        (AnyConnection::Sqlite(c), false) => AnsiTransactionManager::begin_transaction_sql(c, "BEGIN"),
        (AnyConnection::Postgres(c), true) => AnsiTransactionManager::begin_transaction_sql(
            c,
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM head FOR UPDATE",
        ),
        (AnyConnection::Postgres(c), false) => AnsiTransactionManager::begin_transaction_sql(
            c,
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        ),
    }
}

/// Processes that start together take turns, so that each migration runs once.
fn migrate(connection: &mut AnyConnection) -> diesel::migration::Result<()> {
    match connection {
        AnyConnection::Sqlite(c) => c.immediate_transaction(|c| bring_up_to_date(c, SQLITE_MIGRATIONS)),
        AnyConnection::Postgres(c) => c.transaction(|c| {
            c.batch_execute("SELECT pg_advisory_xact_lock(hashtext('outgate migrations'))")?;
            bring_up_to_date(c, POSTGRES_MIGRATIONS)
        }),
    }
}

fn bring_up_to_date<B: Backend>(
    connection: &mut impl MigrationHarness<B>,
    migrations: EmbeddedMigrations,
) -> diesel::migration::Result<()> {
    let known = MigrationSource::<B>::migrations(&migrations)?;
    let applied = connection.applied_migrations()?;
    if let Some(newer) =
        applied.iter().find(|version| known.iter().all(|it| it.name().version() != **version))
    {
        let cause = format!(
            "a newer Outgate has given it the format {newer}. Run that version; nothing was changed."
        );
        return Err(cause.into());
    }
    connection.run_pending_migrations(migrations).map(drop)
}

/// One transaction of the store.
pub struct Db<'a> {
    pub(crate) conn: &'a mut AnyConnection,
    pub(crate) now: Option<DateTime>,
    pub(crate) supposed: Option<Supposition>,
}

impl Db<'_> {
    /// The database's clock, which all processes share. It is read once in a transaction.
    pub fn now(&mut self) -> Result<DateTime> {
        if let Some(now) = self.now {
            return Ok(now);
        }
        let micros = match self.conn {
            AnyConnection::Sqlite(_) => Utc::now().timestamp_micros(),
            AnyConnection::Postgres(c) => {
                let clock = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
                diesel::select(diesel::dsl::sql::<BigInt>(clock)).get_result(c)?
            }
        };
        Ok(*self.now.insert(time(micros)?))
    }

    /// Rises with every change that could withdraw a clearance.
    pub fn policy_epoch(&mut self) -> Result<i64> {
        Ok(head::table.select(head::policy_epoch).first(self.conn)?)
    }

    pub(crate) fn policy_changed(&mut self) -> Result<()> {
        diesel::update(head::table).set(head::policy_epoch.eq(head::policy_epoch + 1)).execute(self.conn)?;
        Ok(())
    }

    /// A number above all that were given before, to order records by.
    pub fn next_number(&mut self) -> Result<i64> {
        diesel::update(head::table).set(head::last_number.eq(head::last_number + 1)).execute(self.conn)?;
        Ok(head::table.select(head::last_number).first(self.conn)?)
    }
}

pub(crate) fn time(micros: i64) -> Result<DateTime> {
    required(DateTime::from_timestamp_micros(micros), &"a time")
}

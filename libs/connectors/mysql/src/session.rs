//! One connection, with every setting pinned that could change a value.

use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, Error, OptsBuilder, Params, Row, SslOpts, Value};
use outgate_connector::{ConnectorError, ErrorKind, Result, network};
use outgate_sql::address::{Address, TlsMode};
use outgate_sql::{LOCK_TIMEOUT, Parameter, Statement};

use crate::errors::{failure, not_connected};

/// `NO_AUTO_VALUE_ON_ZERO` keeps a 0 in an `AUTO_INCREMENT` column from becoming the next number.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, sql_notes = 1, \
    sql_safe_updates = 0, sql_select_limit = 18446744073709551615, unique_checks = 1, \
    sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'";
const FACTS: &str =
    "SELECT VERSION(), CURRENT_USER(), @@local_infile + 0, @@lower_case_table_names, @@max_allowed_packet";

pub struct Session {
    pub conn: Conn,
    pub is_mariadb: bool,
    /// As SQL.
    pub account: String,
    pub takes_local_files: bool,
    pub ignores_case_of_tables: bool,
    pub largest_statement: usize,
}

impl Session {
    pub async fn connect(address: &Address) -> Result<Self> {
        let sockets = network::resolve(&address.host, address.port).await?;
        let options = OptsBuilder::default()
            .ip_or_hostname(&address.host)
            .resolved_ips(Some(sockets.iter().map(|socket| socket.ip()).collect::<Vec<_>>()))
            .tcp_port(address.port)
            .user(Some(&address.user))
            .pass(address.password.as_ref())
            .db_name(address.database.as_ref())
            // Or the driver would move to whatever Unix socket the server names.
            .prefer_socket(false)
            .client_found_rows(true)
            .tcp_keepalive(Some(Duration::from_secs(30)));
        let connecting = async {
            let connected = match Conn::new(options.clone().ssl_opts(tls(address))).await {
                Err(Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if address.tls == TlsMode::Prefer =>
                {
                    Conn::new(options).await
                }
                outcome => outcome,
            };
            Self::set_up(connected.map_err(|error| not_connected(address, error))?).await
        };
        tokio::time::timeout(address.connect_timeout, connecting).await.map_err(|_| address.timed_out())?
    }

    async fn set_up(mut conn: Conn) -> Result<Self> {
        let seconds = LOCK_TIMEOUT.as_secs();
        let settings =
            format!("{SETTINGS}, lock_wait_timeout = {seconds}, innodb_lock_wait_timeout = {seconds}");
        conn.query_drop(settings).await.map_err(failure)?;
        let facts = conn.query_first(FACTS).await.map_err(failure)?.ok_or_else(unexpected)?;
        let (version, account, local_files, lower_case, largest_statement): (String, String, u8, u8, usize) =
            read(facts)?;
        let is_mariadb = version.contains("MariaDB");
        // MariaDB lists only 64 warnings by default. MySQL lists 1,024, and lets only administrators change that.
        if is_mariadb {
            conn.query_drop("SET max_error_count = 65535").await.map_err(failure)?;
        }
        let (user, host) = account.rsplit_once('@').ok_or_else(unexpected)?;
        Ok(Self {
            conn,
            is_mariadb,
            account: format!("'{}'@'{host}'", user.replace('\'', "''")),
            takes_local_files: local_files != 0,
            ignores_case_of_tables: lower_case != 0,
            largest_statement,
        })
    }

    pub async fn run(&mut self, sql: &str) -> Result<()> {
        self.conn.query_drop(sql).await.map_err(failure)
    }

    pub async fn rows<T: FromRow>(
        &mut self,
        sql: &str,
        parameters: impl Into<Params> + Send,
    ) -> Result<Vec<T>> {
        let rows: Vec<Row> = self.conn.exec(sql, parameters).await.map_err(failure)?;
        rows.into_iter().map(read).collect()
    }

    /// Preparing a statement checks the account's privileges for it, and runs nothing.
    pub async fn may(&mut self, sql: &str) -> Result<bool> {
        match self.conn.prep(sql).await.map_err(failure) {
            Ok(_) => Ok(true),
            Err(error) if error.kind == ErrorKind::PermissionDenied => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The options of a new table: transactions, every character, and no two different texts being equal.
    pub fn table_options(&self) -> String {
        let collation = if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        format!("ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = {collation}")
    }
}

fn tls(address: &Address) -> Option<SslOpts> {
    let options = SslOpts::default();
    match address.tls {
        TlsMode::Disable => None,
        _ if !address.checks_certificate() => Some(options.with_danger_accept_invalid_certs(true)),
        // The driver cannot be relied on to check the issuer alone, so `verify-ca` checks the host name too.
        _ => Some(
            options
                .with_disable_built_in_roots(true)
                .with_root_certs(address.authorities().iter().map(|root| root.to_vec().into()).collect()),
        ),
    }
}

pub fn read<T: FromRow>(row: Row) -> Result<T> {
    T::from_row_opt(row).map_err(|_| unexpected())
}

fn unexpected() -> ConnectorError {
    ConnectorError::new(ErrorKind::Refused, "MySQL gave an answer of an unexpected form.")
}

pub fn parameters(statement: &Statement) -> Vec<Value> {
    let value = |parameter: &Parameter| match parameter {
        Parameter::Text(text) => Value::from(text),
        Parameter::Integer(number) => Value::from(number),
        Parameter::Boolean(flag) => Value::from(flag),
    };
    statement.parameters.iter().map(value).collect()
}

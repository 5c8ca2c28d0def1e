//! How much left, by day and connection.

use diesel::prelude::*;
use diesel::sql_types::{BigInt, Text};
use outgate_model::DateTime;

use crate::{Db, Result};

#[derive(Debug, QueryableByName)]
pub struct Volume {
    /// As [`day_of`] gives it.
    #[diesel(sql_type = BigInt)]
    pub day: i64,
    #[diesel(sql_type = Text)]
    pub connection: String,
    /// Empty unless it was asked for.
    #[diesel(sql_type = Text)]
    pub export: String,
    #[diesel(sql_type = BigInt)]
    pub deliveries: i64,
    #[diesel(sql_type = BigInt)]
    pub bytes: i64,
}

/// Counted from 1970, in UTC.
pub fn day_of(time: DateTime) -> i64 {
    time.timestamp().div_euclid(86_400)
}

impl Db<'_> {
    /// Of the deliveries that have ended.
    pub fn volumes(&mut self, first_day: i64, by_export: bool) -> Result<Vec<Volume>> {
        let (export, and_export) = if by_export { ("export", ", export") } else { ("'' AS export", "") };
        let sql = format!(
            "SELECT day, connection, {export}, count(*) AS deliveries, CAST(sum(bytes) AS BIGINT) AS bytes \
             FROM deliveries WHERE day >= {first_day} GROUP BY day, connection{and_export}"
        );
        Ok(diesel::sql_query(sql).load(self.conn)?)
    }
}

//! The one transaction that swaps the receipt and moves the staged rows into the table.

use google_cloud_bigquery_v2::model::{ErrorProto, JobConfigurationQuery, QueryParameter};
use outgate_connector::tables::{Emptying, ReceiptSwap};
use outgate_connector::{ConnectorError, ErrorKind};
use outgate_sql::check::not_empty;
use outgate_sql::merge_keys;
use outgate_sql::receipts::moved;

use super::Load;
use super::encode::{ROW_NUMBER, staged_name};
use super::receipts::{book, bound};
use super::types::Route;
use crate::errors::of_job;
use crate::jobs::{parameter, query};
use crate::names::quoted;

pub const ACTION: &str = "commit the load";
const MOVED: &str = "outgate_receipt_moved";
const CLAIMED: &str = "outgate_table_claimed";
const NOT_EMPTY: &str = "outgate_table_not_empty";

/// An error ends the script, which rolls its transaction back.
fn fail_if(condition: &str, word: &str) -> String {
    format!("SELECT IF({condition}, ERROR('{word}'), 0)")
}

impl Load {
    /// The receipts were checked when the load began. These checks hold at the commit.
    fn receipt_statements(&self, swap: &ReceiptSwap, parameters: &mut Vec<QueryParameter>) -> Vec<String> {
        let receipts = book(&self.name).relation;
        parameters.extend([
            parameter("name", "STRING", self.name.table.clone()),
            parameter("export", "STRING", swap.next.export.to_string()),
        ]);
        let mut not_others = vec!["@export".to_owned()];
        for (retired, number) in swap.retired.iter().zip(1..) {
            parameters.push(parameter(&format!("retired{number}"), "STRING", retired.to_string()));
            not_others.push(format!("@retired{number}"));
        }
        let of_table = format!("FROM {receipts} WHERE table_name = @name");
        let own = format!(
            "(SELECT COALESCE(MAX(sequence), -1) {of_table} AND export_rid = @export AND part = {})",
            swap.next.part
        );
        let claims = format!(
            "EXISTS (SELECT 1 {of_table} AND claims AND part = 0 AND export_rid NOT IN ({}))",
            not_others.join(", ")
        );
        let mut statements = vec![
            format!("UPDATE {receipts} SET sequence = sequence + 1 WHERE table_name = ''"),
            fail_if(&claims, CLAIMED),
            fail_if(&format!("{own} != {}", swap.expected.unwrap_or(-1)), MOVED),
        ];
        let swaps = self
            .swaps
            .iter()
            .zip(0..)
            .map(|(statement, number)| bound(statement.clone(), &format!("s{number}"), parameters));
        statements.extend(swaps);
        statements
    }

    fn row_statement(&self) -> String {
        let (table, staging, keys) = (self.name.sql(), self.staging.sql(), merge_keys(&self.plan.target));
        let columns =
            || self.survey.routes.iter().enumerate().map(|(position, route)| (route, staged_name(position)));
        let list =
            |items: &mut dyn Iterator<Item = String>, separator| items.collect::<Vec<_>>().join(separator);
        let names = list(&mut columns().map(|(route, _)| quoted(&route.target.name)), ", ");
        let values =
            list(&mut columns().map(|(route, staged)| format!("{} AS {staged}", route.sql(&staged))), ", ");
        if keys.is_empty() {
            return format!("INSERT INTO {table} ({names}) SELECT {values} FROM {staging}");
        }
        let where_key =
            |is: bool| columns().filter(move |(route, _)| keys.contains(&route.target.name) == is);
        let equality = |side: &'static str| {
            move |(route, staged): (&Route, String)| {
                format!("{side}{} = s.{staged}", quoted(&route.target.name))
            }
        };
        let by_key = list(&mut where_key(true).map(|(_, staged)| staged), ", ");
        let latest = format!(
            "SELECT {values} FROM {staging} WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY {by_key} ORDER BY {ROW_NUMBER} DESC) = 1"
        );
        let changes = list(&mut where_key(false).map(equality("")), ", ");
        let matched = if changes.is_empty() {
            String::new()
        } else {
            format!(" WHEN MATCHED THEN UPDATE SET {changes}")
        };
        format!(
            "MERGE INTO {table} AS t USING ({latest}) AS s ON {}{matched} WHEN NOT MATCHED THEN INSERT ({names}) VALUES ({})",
            list(&mut where_key(true).map(equality("t.")), " AND "),
            list(&mut columns().map(|(_, staged)| format!("s.{staged}")), ", "),
        )
    }

    /// Absent if there is nothing to do. The table is emptied by `DELETE`, which keeps its schema and its policies.
    pub(super) fn script(&self) -> Option<JobConfigurationQuery> {
        let (table, mut parameters) = (self.name.sql(), vec![]);
        let mut statements = self
            .plan
            .receipt
            .as_ref()
            .map(|swap| self.receipt_statements(swap, &mut parameters))
            .unwrap_or_default();
        let has_columns = !self.survey.routes.is_empty();
        statements.extend(match self.plan.emptying {
            _ if !self.survey.inspection.exists && !has_columns => None,
            Emptying::Empty => Some(format!("DELETE FROM {table} WHERE TRUE")),
            Emptying::RequireEmpty => Some(fail_if(&format!("EXISTS (SELECT 1 FROM {table})"), NOT_EMPTY)),
            Emptying::Keep => None,
        });
        statements.extend(has_columns.then(|| self.row_statement()));
        let sql = format!("BEGIN TRANSACTION;\n{};\nCOMMIT TRANSACTION;", statements.join(";\n"));
        (!statements.is_empty()).then(|| query(sql, parameters))
    }

    pub(super) fn explain(&self, error: &ErrorProto) -> ConnectorError {
        // A message may go on to quote the statement.
        let said = error.message.lines().next().unwrap_or_default();
        match [MOVED, NOT_EMPTY, CLAIMED].into_iter().find(|word| said.contains(word)) {
            Some(MOVED) => moved(),
            Some(NOT_EMPTY) => not_empty(&self.name.to_string()),
            Some(CLAIMED) => ConnectorError::new(
                ErrorKind::TableTaken,
                format!("Another export has claimed the table {}.", self.name),
            ),
            _ => match of_job(ACTION, error) {
                refused if refused.detail.is_some() => {
                    refused.with_remedy("Make the table take the rows, or correct them in a query.")
                }
                other => other,
            },
        }
    }
}

//! The suite for table destinations. A connector implements [`TableStore`] and calls [`table_conformance!`].

pub mod checks;
mod export;
mod random;
pub mod receipts;
pub mod review;
pub mod transactions;
pub mod values;

use arrow::array::Array;
use arrow::datatypes::DataType;
use async_trait::async_trait;
pub use export::{Export, METHODS, batch, datum, failed, ids, pairs, rows, run_remedies, strings};
use outgate_connector::tables::TableDestination;

/// Where databases rightly differ.
#[derive(Debug, Clone, Copy)]
pub struct Abilities {
    /// Several loads can be open at once, and one connection can end another.
    pub many_writers: bool,
    pub nan: bool,
    pub infinity: bool,
    pub nul_in_text: bool,
    pub nanoseconds: bool,
}

/// An empty schema of a destination, and a way into it that does not go through the connector.
#[async_trait]
pub trait TableStore: Sync {
    fn destination(&self) -> &dyn TableDestination;
    fn abilities(&self) -> Abilities;
    fn schema(&self) -> String;

    /// Runs statements whose names are in double quotes, with the time zone at UTC. Gives the values as text.
    async fn sql(&self, statements: &str) -> Vec<Vec<Option<String>>>;

    /// Reads a column that `createTable` made for the type: bytes in hexadecimal, nested values as JSON, and
    /// intervals as `P1M2DT3.5S`.
    fn as_text(&self, column: &str, source: &DataType) -> String;

    async fn remove(&self);

    /// Whether it enforces keys, indexes and checks. If not, it runs the suite `without_constraints`.
    fn has_constraints(&self) -> bool {
        true
    }

    /// A table's name and seven columns' names, as odd as it allows.
    fn odd_names(&self) -> (&'static str, [&'static str; 7]) {
        let columns =
            ["order", "jsonData", "a \"b\"; c", "d`e", "it's \\ ? :f $1 %s", "größe 日本", "outgate_row"];
        ("Odd \"t\"; `u` -- ? $1", columns)
    }

    /// Whether the values should arrive exactly. Its own tests say what becomes of the others.
    fn holds(&self, _values: &dyn Array) -> bool {
        true
    }

    /// The rows of a query, as in `1,a 2,NULL`.
    async fn show(&self, query: &str) -> String {
        let row = |row: Vec<Option<String>>| {
            row.into_iter().map(|value| value.unwrap_or_else(|| "NULL".into())).collect::<Vec<_>>().join(",")
        };
        self.sql(query).await.into_iter().map(row).collect::<Vec<_>>().join(" ")
    }

    /// The whole of the table `t`, which has a column `i`.
    async fn contents(&self) -> String {
        self.show("SELECT * FROM t ORDER BY i").await
    }
}

/// Makes a module of one test for each function of `$from`. `$store` is evaluated anew in each, and may await.
#[macro_export]
macro_rules! table_tests {
    ($module:ident, $store:expr, $from:path: $($case:ident)*) => {
        mod $module {
            use super::*;
            use $from as cases;
            $(
                #[tokio::test]
                async fn $case() {
                    let store = $store;
                    cases::$case(&store).await;
                    $crate::tables::TableStore::remove(&store).await;
                }
            )*
        }
    };
}

#[macro_export]
macro_rules! table_conformance {
    ($module:ident, $store:expr) => {
        $crate::table_conformance!($module, $store, without_constraints {
            $crate::table_tests!(foreign_keys, $store, $crate::tables::transactions: emptying_never_cascades);
            $crate::table_tests!(rules, $store, $crate::tables::values: a_refusal_by_the_server_names_its_rows);
            $crate::table_tests!(columns, $store, $crate::tables::checks:
                every_problem_is_reported_at_once
                a_merge_needs_its_unique_index
            );
        });
    };
    ($module:ident, $store:expr, without_constraints { $($more:item)* }) => {
        mod $module {
            use super::*;
            $($more)*
            $crate::table_tests!(transactions, $store, $crate::tables::transactions:
                nothing_shows_before_the_commit
                a_dropped_load_changes_nothing
                a_failed_read_cannot_be_committed
                emptying_keeps_views_and_indexes
                a_table_with_rows_is_not_taken_for_empty
                an_empty_view_only_empties
                every_batch_size_gives_the_same_table
                a_wide_table_stays_under_the_bind_limit
                the_latest_row_wins_a_merge
            );
            $crate::table_tests!(receipts, $store, $crate::tables::receipts:
                a_receipt_moves_only_from_the_expected_one
                one_of_two_racing_workers_commits
                a_claim_keeps_others_out_until_it_is_retired
                one_of_two_racing_claims_holds
                a_load_can_do_without_receipts
                parts_and_neighbours_load_side_by_side
                a_paused_worker_is_taken_over
            );
            $crate::table_tests!(checks, $store, $crate::tables::checks:
                looking_writes_nothing
                only_ordinary_tables_within_bounds_are_targets
                names_stay_names
                exploring_finds_tables_and_columns
            );
            $crate::table_tests!(review, $store, $crate::tables::review:
                a_comparison_finds_each_kind_of_difference
                a_recall_empties_the_table_unless_another_claims_it
            );
            $crate::table_tests!(values, $store, $crate::tables::values:
                random_values_of_every_type_arrive_exactly
                what_a_database_lacks_is_refused_by_place
                lost_nanoseconds_are_counted
                large_values_arrive_whole
            );
        }
    };
}

//! The time of an import as a column, and the day of each row.

use std::sync::Arc;

use arrow::array::{AsArray, Date32Array, RecordBatch, TimestampMicrosecondArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Field, Int64Type, Schema, SchemaRef, TimeUnit};
use chrono_tz::Tz;
use outgate_engine::{Failure, Result};
use outgate_model::DateTime;
use outgate_model::import::BigqueryImport;
use outgate_model::parsing::time_zone;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

const IN_FOLDER_NAME: &AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b'=');

pub(super) struct Timing {
    /// With the added column.
    pub schema: SchemaRef,
    added: Option<DateTime>,
    time_column: Option<usize>,
    zone: Tz,
}

fn unfit(cause: String) -> Failure {
    Failure::refused("InvalidTimeColumn", cause)
}

impl Timing {
    pub fn new(config: &BigqueryImport, source: &Schema, now: DateTime) -> Result<Self> {
        let mut fields = source.fields().to_vec();
        let position = |fields: &[Arc<Field>], name: &str| {
            fields.iter().position(|field| field.name().eq_ignore_ascii_case(name))
        };
        if let Some(name) = &config.add_time {
            if position(&fields, name).is_some() {
                return Err(unfit(format!(
                    "The result has a column `{name}` already. Give `addTime` another name."
                )));
            }
            fields.push(
                Field::new(name, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), true).into(),
            );
        }
        let time_column = config.time_column.as_ref().map(|name| {
            let holds_days = |at: &usize| {
                matches!(
                    fields[*at].data_type(),
                    DataType::Timestamp(..) | DataType::Date32 | DataType::Int64
                )
            };
            let cause = format!(
                "The result has no TIMESTAMP, DATETIME, DATE or INTEGER named `{name}`. Correct `timeColumn`."
            );
            position(&fields, name).filter(holds_days).ok_or_else(|| unfit(cause))
        });
        Ok(Self {
            time_column: time_column.transpose()?,
            schema: Arc::new(Schema::new(fields)),
            added: config.add_time.as_ref().map(|_| now),
            zone: config.time_zone.as_deref().map_or(Ok(Tz::UTC), time_zone).map_err(unfit)?,
        })
    }

    pub fn is_by_day(&self) -> bool {
        self.time_column.is_some()
    }

    pub fn stamped(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(now) = self.added else { return Ok(batch) };
        let times = TimestampMicrosecondArray::from_value(now.timestamp_micros(), batch.num_rows())
            .with_timezone("UTC");
        let columns = [batch.columns(), &[Arc::new(times)]].concat();
        RecordBatch::try_new(self.schema.clone(), columns).map_err(|error| unfit(error.to_string()))
    }

    /// An integer counts seconds since 1970. A date or a local time has its own day in any zone.
    pub fn days(&self, stamped: &RecordBatch) -> Result<Option<Date32Array>> {
        let Some(column) = self.time_column.map(|position| stamped.column(position)) else { return Ok(None) };
        let (per_second, zone) = match column.data_type() {
            DataType::Date32 => return Ok(Some(column.as_primitive().clone())),
            DataType::Timestamp(_, None) => (1_000_000, Tz::UTC),
            DataType::Timestamp(..) => (1_000_000, self.zone),
            _ => (1, self.zone),
        };
        let day = |ticks: i64| {
            let instant = DateTime::from_timestamp(ticks.div_euclid(per_second), 0)
                .filter(|at| at.timestamp().abs() < 253_402_300_800);
            let cause = || {
                unfit(
                    "`timeColumn` has a number that is no time in seconds since 1970. Convert it in a query."
                        .into(),
                )
            };
            Ok::<_, Failure>(Date32Type::from_naive_date(
                instant.ok_or_else(cause)?.with_timezone(&zone).date_naive(),
            ))
        };
        let ticks = cast(column, &DataType::Int64).map_err(|error| unfit(error.to_string()))?;
        ticks.as_primitive::<Int64Type>().try_unary(day).map(Some)
    }

    /// Empty, or ending in a slash.
    pub fn folder(&self, day: Option<i32>) -> String {
        let Some(position) = self.time_column else { return String::new() };
        let day = day.and_then(|day| DateTime::from_timestamp(i64::from(day) * 86_400, 0));
        let value = day.map_or("__HIVE_DEFAULT_PARTITION__".to_owned(), |day| day.date_naive().to_string());
        format!("{}_day={value}/", utf8_percent_encode(self.schema.field(position).name(), IN_FOLDER_NAME))
    }
}

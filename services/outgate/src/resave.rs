//! The requests that would save a resource unchanged.

use outgate_wire::imports::{Import, SaveImport};
use outgate_wire::queries::{Query, SaveQuery};
use outgate_wire::schedules::{SaveSchedule, Schedule};

pub fn import(import: Import) -> SaveImport {
    SaveImport {
        display_name: import.display_name,
        parent_folder_rid: Some(import.parent_folder_rid),
        connection_rid: import.connection_rid,
        dataset_rid: import.dataset_rid,
        placement: Some(import.placement),
        config: import.config,
    }
}

/// SQL that is hidden from the caller comes out empty.
pub fn query(query: Query) -> SaveQuery {
    SaveQuery {
        display_name: query.display_name,
        parent_folder_rid: Some(query.parent_folder_rid),
        sql: query.sql.unwrap_or_default(),
        inputs: query.inputs,
        output_dataset_rid: query.output_dataset_rid,
        placement: query.placement,
        format: query.format,
        gzip: query.gzip,
        file_name: query.file_name,
        time_zone: query.time_zone,
        time_limit_seconds: Some(query.time_limit_seconds),
        stopped_labels: query.stopped_labels,
    }
}

pub fn schedule(schedule: Schedule) -> SaveSchedule {
    SaveSchedule {
        display_name: Some(schedule.display_name),
        description: schedule.description,
        parent_folder_rid: Some(schedule.parent_folder_rid),
        action: schedule.action,
        trigger: schedule.trigger,
        scope_mode: Some(schedule.scope_mode),
        task: Some(schedule.task),
    }
}

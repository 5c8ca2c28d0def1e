//! Saved SQL queries.

mod append;
mod job;
mod preview;

use std::collections::BTreeMap;

pub(crate) use job::run_job;
use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::dataset::View;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::Rid;
use outgate_model::people::Role;
use outgate_model::query::{DEFAULT_TIME_LIMIT_SECONDS, Query, check_inputs};
use outgate_model::resource::{Resource, ResourceKind};
use outgate_query::{Input, QueryError, Sql};
use outgate_store::{Db, FileQuery, required};
use outgate_wire::builds::{Build, BuildReport};
use outgate_wire::queries::{self as wire, ListQueries, SaveQuery};
use outgate_wire::{Page, Paging};

use crate::datasets::DATASET;
use crate::error::{check_id_count, invalid};
use crate::filesystem::folder_of;
use crate::paging::keyed;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

const QUERY: &[ResourceKind] = &[ResourceKind::Query];

/// It leaves out the detail, which may quote a value.
fn refusal(error: &QueryError) -> ErrorBody {
    let (code, name) = match error {
        QueryError::Sql(_) => (ErrorCode::InvalidArgument, "InvalidQuery"),
        QueryError::TooLarge | QueryError::TextTooLong { .. } => {
            (ErrorCode::FailedPrecondition, "QueryTooLarge")
        }
        QueryError::TimedOut { .. } => (ErrorCode::FailedPrecondition, "QueryTimedOut"),
        _ => (ErrorCode::FailedPrecondition, "QueryFailed"),
    };
    ErrorBody::new(code, name, error.to_string())
}

/// Long SQL takes a while, so call it outside a transaction.
fn parse(sql: &str, inputs: &BTreeMap<String, Rid>) -> Result<Sql> {
    check_inputs(inputs).map_err(|cause| invalid("InvalidQuery", cause))?;
    Ok(Sql::parse(sql, inputs.keys()).map_err(|error| refusal(&error))?)
}

fn files_of(
    db: &mut Db<'_>,
    views: BTreeMap<String, Option<View>>,
) -> outgate_store::Result<BTreeMap<String, Input>> {
    let mut inputs = BTreeMap::new();
    for (alias, view) in views {
        let input = match view {
            Some(view) => {
                Input { files: db.files(&view, FileQuery::default())?, schema: db.declared_schema(&view)? }
            }
            None => Input::default(),
        };
        inputs.insert(alias, input);
    }
    Ok(inputs)
}

/// The SQL stays out of the event, because its literals may be row values.
fn op(name: &str, category: Category, request: &SaveQuery) -> Result<Op> {
    check_id_count(request.inputs.len() + request.stopped_labels.values().flatten().count())?;
    let op = Op::new(name, category).on("outputDatasetRid", &request.output_dataset_rid);
    let op = request.inputs.values().fold(op, Op::involving);
    let op = op.with("displayName", &request.display_name).with("inputs", &request.inputs);
    if request.stopped_labels.values().all(Vec::is_empty) {
        return Ok(op);
    }
    let op = request.stopped_labels.values().flatten().fold(op, Op::involving);
    Ok(op.also(Category::ManagementMarkings).with("stoppedLabels", &request.stopped_labels))
}

impl Session<'_, '_> {
    /// Leaves out the inputs that the user may not see. The SQL's literals may be values of any of its datasets, so
    /// it is for those who may read them all.
    fn describe_query(&mut self, resource: Resource) -> Result<wire::Query> {
        let query = required(self.db.query(&resource.rid)?, &resource.rid)?;
        let (mut inputs, mut is_reader) = (BTreeMap::new(), self.can_read(&query.output_dataset_rid, None)?);
        for (alias, rid) in query.inputs {
            let view = self.db.current_view(&rid)?;
            is_reader = is_reader && self.can_read(&rid, view.as_ref())?;
            inputs.extend(self.if_visible(Some(rid))?.map(|rid| (alias, rid)));
        }
        Ok(wire::Query {
            rid: query.rid,
            parent_folder_rid: folder_of(&resource),
            display_name: resource.name,
            sql: is_reader.then_some(query.sql),
            inputs,
            output_dataset_rid: query.output_dataset_rid,
            placement: query.placement,
            format: query.format,
            gzip: query.gzip,
            file_name: query.file_name,
            time_zone: query.time_zone,
            time_limit_seconds: query.time_limit_seconds,
            stopped_labels: query.stopped_labels,
            edited_by: query.edited_by,
        })
    }

    /// Checks the query, and saves it under the user's name.
    fn save_query(&mut self, resource: Resource, request: SaveQuery) -> Result<wire::Query> {
        let query = Query {
            rid: resource.rid.clone(),
            sql: request.sql,
            inputs: request.inputs,
            output_dataset_rid: request.output_dataset_rid,
            placement: request.placement,
            format: request.format,
            gzip: request.gzip,
            file_name: request.file_name,
            time_zone: request.time_zone,
            time_limit_seconds: request.time_limit_seconds.unwrap_or(DEFAULT_TIME_LIMIT_SECONDS),
            stopped_labels: request.stopped_labels,
            edited_by: self.subject.id.clone(),
        };
        query.check().map_err(|cause| invalid("InvalidQuery", cause))?;
        self.require(&query.output_dataset_rid, DATASET, Action::Edit)?;
        for rid in query.inputs.values() {
            self.visible(rid, DATASET)?;
            let view = self.db.current_view(rid)?;
            self.require_read(rid, view.as_ref())?;
            self.require_schema_of(view.as_ref())?;
        }
        for id in query.all_stopped_labels() {
            let cause =
                format!("`stoppedLabels` has {id}, which is no marking or organization. Give its id.");
            let found = self.db.label(id)?.ok_or_else(|| invalid("InvalidQuery", cause))?;
            self.require_on_label(Role::Declassify, &found.label, "Saving a query that stops")?;
        }
        self.db.save_query(&query)?;
        self.describe_query(resource)
    }
}

impl App {
    pub fn create_query(&self, actor: &Actor, request: SaveQuery) -> Result<wire::Query> {
        parse(&request.sql, &request.inputs)?;
        self.write(actor, op("createQuery", Category::MetaDataCreate, &request)?, |s| {
            let (output, folder) =
                (s.visible(&request.output_dataset_rid, DATASET)?, request.parent_folder_rid.clone());
            let resource = s.create_beside(&output, folder, ResourceKind::Query, &request.display_name)?;
            s.save_query(resource, request)
        })
    }

    pub fn get_query(&self, actor: &Actor, rid: Rid) -> Result<wire::Query> {
        self.read(actor, Op::load("getQuery").on("queryRid", &rid), |s| {
            let resource = s.visible(&rid, QUERY)?;
            s.describe_query(resource)
        })
    }

    pub fn list_queries(
        &self,
        actor: &Actor,
        filter: ListQueries,
        paging: Paging,
    ) -> Result<Page<wire::Query>> {
        let output = filter.output_dataset_rid.as_ref();
        self.read(actor, Op::load("listQueries"), |s| {
            s.page(
                &paging,
                String::new(),
                |db, after, limit| {
                    Ok(keyed(db.queries(output, after, limit)?, |query| query.rid.to_string()))
                },
                |s, query| {
                    let resource =
                        s.can_see(&query.rid)?.then(|| s.visible(&query.rid, QUERY)).transpose()?;
                    resource.map(|resource| s.describe_query(resource)).transpose()
                },
            )
        })
    }

    pub fn replace_query(&self, actor: &Actor, rid: Rid, request: SaveQuery) -> Result<wire::Query> {
        parse(&request.sql, &request.inputs)?;
        self.write(actor, op("replaceQuery", Category::MetaDataUpdate, &request)?.on("queryRid", &rid), |s| {
            let resource = s.require(&rid, QUERY, Action::Edit)?;
            s.require_idle(&rid)?;
            let resource = s.relocate(resource, request.parent_folder_rid.clone(), &request.display_name)?;
            let saved = s.save_query(resource, request)?;
            s.refuse_schedule_loops()?;
            Ok(saved)
        })
    }

    /// Its results, their lineage and its history stay.
    pub fn delete_query(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.write(actor, Op::new("deleteQuery", Category::MetaDataDelete).on("queryRid", &rid), |s| {
            s.require(&rid, QUERY, Action::Edit)?;
            s.delete_target(&rid)
        })
    }

    pub fn run_query(&self, actor: &Actor, rid: Rid) -> Result<Build> {
        self.run_target(
            actor,
            Op::new("runQuery", Category::ManagementBuilds).on("queryRid", &rid),
            &rid,
            QUERY,
        )
    }

    pub fn list_query_builds(&self, actor: &Actor, rid: Rid, paging: Paging) -> Result<Page<BuildReport>> {
        self.history(actor, Op::load("listQueryBuilds").on("queryRid", &rid), &rid, QUERY, &paging)
    }
}

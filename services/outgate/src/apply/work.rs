//! Imports, queries, exports, flows and schedules.

use anyhow::Result;
use outgate_model::build::BuildOptions;
use outgate_model::build::Task;
use outgate_model::ids::Rid;
use outgate_model::import::ImportConfig;
use outgate_model::query::{DEFAULT_TIME_LIMIT_SECONDS, Placement};
use outgate_model::resource::ResourceKind::{
    Connection, Dataset, Export, Flow, Import, Query, Schedule, Stream,
};
use outgate_wire::builds::{BuildTarget, CreateBuild};
use outgate_wire::exports::{self, SaveExport};
use outgate_wire::flows::{self, SaveFlow};
use outgate_wire::imports::{self, SaveImport};
use outgate_wire::queries::{self, SaveQuery};
use outgate_wire::schedules::{self, SaveSchedule};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::file;
use super::pass::Pass;
use super::resources::Place;
use crate::client::{Directory, route};
use crate::commands::builds::build_of;
use crate::output::warn_all;
use crate::resave;
use crate::when::describe;

impl Pass<'_> {
    fn fetch<T: DeserializeOwned>(&self, place: &Place) -> Result<Option<T>> {
        place.rid.as_ref().map(|rid| self.api.get(&route(place.kind, rid))).transpose()
    }

    /// Saves `new` only if `show` tells it from `old`, since saving makes the caller its last editor.
    fn save<T: Serialize>(
        &mut self,
        place: &Place,
        old: Option<T>,
        new: T,
        show: impl Fn(&T) -> Value,
    ) -> Result<Rid> {
        if !self.differs(&old.as_ref().map(&show), &show(&new)) {
            return Ok(place.rid.clone().unwrap_or_else(|| place.path.as_str().into()));
        }
        let mut saved: Value = self.api.save(place.kind, place.rid.as_ref(), &new)?;
        let warnings: Option<Vec<String>> = serde_json::from_value(saved["warnings"].take())?;
        warn_all(&warnings.unwrap_or_default());
        Ok(serde_json::from_value(saved["rid"].take())?)
    }

    /// A state that is changed by one route and changed back by another.
    fn switch(&mut self, route: &str, field: &str, verb: &str, old: bool, new: Option<bool>) -> Result<()> {
        let new = new.unwrap_or(old);
        if self.differs(&json!({ field: old }), &json!({ field: new })) {
            self.api.act::<Value>(&format!("{route}/{}{verb}", if new { "" } else { "un" }))?;
        }
        Ok(())
    }

    pub fn import(&mut self, it: &file::Import) -> Result<Rid> {
        self.resource(Import, &it.name, &it.roles, |pass, place| {
            let new = SaveImport {
                display_name: place.name.clone(),
                parent_folder_rid: Some(place.folder.clone()),
                connection_rid: pass.find(&[Connection], &it.connection)?.1,
                dataset_rid: pass.find(&[Dataset], &it.dataset)?.1,
                placement: Some(it.placement.unwrap_or(Placement::Append)),
                config: it.config.clone(),
            };
            let old = pass.fetch::<imports::Import>(place)?.map(resave::import);
            pass.save(place, old, new, |it| {
                // As text, because here `false` is not the same as leaving the setting out.
                let text = |flag: Option<bool>| json!(flag.map(|on| on.to_string()));
                let mut config = json!(it.config);
                match &it.config {
                    ImportConfig::Files(files) => {
                        config["incremental"] = text(files.incremental);
                        config["header"] = text(files.parsing.header);
                    }
                    ImportConfig::Bigquery(rows) => config["useQueryCache"] = text(rows.use_query_cache),
                }
                json!({
                    "connection": it.connection_rid,
                    "dataset": it.dataset_rid,
                    "placement": it.placement,
                    "config": config,
                })
            })
        })
    }

    pub fn query(&mut self, it: &file::Query) -> Result<Rid> {
        self.resource(Query, &it.name, &it.roles, |pass, place| {
            let input =
                |(alias, name): (&String, &String)| Ok((alias.clone(), pass.find(&[Dataset], name)?.1));
            let stopped = |(alias, names): (&String, &Vec<String>)| {
                Ok((alias.clone(), pass.ids(Directory::LABELS, names)?))
            };
            let new = SaveQuery {
                display_name: place.name.clone(),
                parent_folder_rid: Some(place.folder.clone()),
                sql: it.sql.clone(),
                inputs: it.inputs.iter().map(input).collect::<Result<_>>()?,
                output_dataset_rid: pass.find(&[Dataset], &it.output)?.1,
                placement: it.placement,
                format: it.format,
                gzip: it.gzip,
                file_name: it.file_name.clone(),
                time_zone: it.time_zone.clone(),
                time_limit_seconds: it.time_limit_seconds,
                stopped_labels: it.stopped_labels.iter().map(stopped).collect::<Result<_>>()?,
            };
            let old = pass.fetch::<queries::Query>(place)?.map(resave::query);
            pass.save(place, old, new, |query| {
                let limit = query.time_limit_seconds.filter(|limit| *limit != DEFAULT_TIME_LIMIT_SECONDS);
                let mut stopped = query.stopped_labels.clone();
                stopped.values_mut().for_each(|labels| labels.sort());
                json!({
                    "sql": query.sql,
                    "inputs": query.inputs,
                    "output": query.output_dataset_rid,
                    "placement": query.placement,
                    "format": query.format,
                    "gzip": query.gzip,
                    "fileName": query.file_name,
                    "timeZone": query.time_zone,
                    "timeLimitSeconds": limit,
                    "stoppedLabels": stopped,
                })
            })
        })
    }

    pub fn export(&mut self, it: &file::Export) -> Result<Rid> {
        self.resource(Export, &it.name, &it.roles, |pass, place| {
            let new = SaveExport {
                display_name: place.name.clone(),
                parent_folder_rid: Some(place.folder.clone()),
                dataset_rid: pass.find(&[Dataset, Stream], &it.dataset)?.1,
                connection_rid: pass.find(&[Connection], &it.connection)?.1,
                config: it.config.clone(),
            };
            let old = pass.fetch::<exports::Export>(place)?.map(|old| SaveExport {
                dataset_rid: old.dataset_rid,
                connection_rid: old.connection_rid,
                config: old.config,
                ..new.clone()
            });
            pass.save(place, old, new, |it| {
                json!({ "dataset": it.dataset_rid, "connection": it.connection_rid, "config": it.config })
            })
        })
    }

    pub fn flow(&mut self, it: &file::Flow) -> Result<Rid> {
        self.resource(Flow, &it.name, &it.roles, |pass, place| {
            let request = |step_rids, archive_after_run| SaveFlow {
                display_name: place.name.clone(),
                parent_folder_rid: Some(place.folder.clone()),
                step_rids,
                archive_after_run: Some(archive_after_run),
            };
            let new = request(pass.rids(&[Import, Query, Export], &it.steps)?, it.archive_after_run);
            let old: Option<flows::Flow> = pass.fetch(place)?;
            let archived = old.as_ref().is_some_and(|old| old.archived);
            let old = old.map(|old| request(old.step_rids, old.archive_after_run));
            let show =
                |it: &SaveFlow| json!({ "steps": it.step_rids, "archiveAfterRun": it.archive_after_run });
            let rid = pass.save(place, old, new, show)?;
            pass.switch(&route(Flow, &rid), "archived", "archive", archived, it.archived)?;
            Ok(rid)
        })
    }

    pub fn schedule(&mut self, it: &file::Schedule) -> Result<Rid> {
        self.resource(Schedule, &it.name, &it.roles, |pass, place| {
            let trigger = it
                .trigger
                .as_ref()
                .map(|when| when.to_trigger(&|kinds, name| pass.find(kinds, name)))
                .transpose()?;
            if let Some(trigger) = &trigger {
                trigger.check(std::time::SystemTime::now().into()).map_err(anyhow::Error::msg)?;
            }
            let (task, names) = match (&it.run[..], &it.verify[..]) {
                (run, []) => (Task::Run, run),
                ([], verify) => (Task::Verify, verify),
                _ => anyhow::bail!("A schedule has `run` or `verify`, not both. Make it two schedules."),
            };
            let action = build_of(pass.rids(&[Export, Import, Query, Flow], names)?);
            let new = SaveSchedule {
                display_name: Some(place.name.clone()),
                description: it.description.clone(),
                parent_folder_rid: Some(place.folder.clone()),
                action: CreateBuild {
                    retry_count: it.retries,
                    abort_on_failure: it.abort_on_failure,
                    ..action
                },
                trigger,
                scope_mode: None,
                task: Some(task),
            };
            let old: Option<schedules::Schedule> = pass.fetch(place)?;
            let (paused, api) = (old.as_ref().is_some_and(|old| old.paused), pass.api);
            let rid = pass.save(place, old.map(resave::schedule), new, |schedule| {
                let (action, default) = (&schedule.action, BuildOptions::default());
                let BuildTarget::Manual { target_rids } = &action.target;
                let task = if schedule.task == Some(Task::Verify) { "verify" } else { "run" };
                json!({
                    "description": schedule.description,
                    task: target_rids,
                    "trigger": describe(schedule.trigger.as_ref(), &|id| api.name_of(id)),
                    "retries": action.retry_count.filter(|count| *count != default.retry_count),
                    "abortOnFailure": action.abort_on_failure,
                })
            })?;
            pass.switch(&route(Schedule, &rid), "paused", "pause", paused, it.paused)?;
            Ok(rid)
        })
    }
}

//! Stored previews: seeing them, applying them, and resending their items.

use outgate_engine::objects::as_previewed;
use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::build::{BuildOptions, Job, Step};
use outgate_model::change::{ObjectChange, StoredItem};
use outgate_model::error::ErrorBody;
use outgate_model::ids::Rid;
use outgate_model::label::CarriedLabel;
use outgate_model::path::without_values;
use outgate_store::required;
use outgate_wire::builds::Build;
use outgate_wire::objects::{self as wire, ObjectChangeSummary, ResendObjects};
use outgate_wire::{Page, Paging};

use crate::connections::CONNECTION;
use crate::error::{conflict, invalid, not_found};
use crate::session::{Op, Session};
use crate::{Actor, App, Error, Result};

fn missing(rid: &Rid) -> ErrorBody {
    not_found(
        "ObjectChangeNotFound",
        format!("There is no object change {rid} that you may see. Check the id."),
    )
    .with("objectChangeRid", rid)
}

impl Session<'_, '_> {
    /// A change names files and objects at both of its ends.
    pub(super) fn require_applier(&mut self, change: &ObjectChange) -> Result<()> {
        for connection in [&change.connection].into_iter().chain(&change.from) {
            self.require(&connection.rid, CONNECTION, Action::Edit)?;
        }
        change.view.as_ref().map_or(Ok(()), |view| self.require_read(&view.dataset_rid, Some(view)))
    }

    /// It checks only that the user may know of the change.
    fn find_change(&mut self, rid: &Rid) -> Result<ObjectChange> {
        let change = self.db.change(rid)?.ok_or_else(|| missing(rid))?;
        if self.can_see(&change.connection.rid)? {
            Ok(change)
        } else {
            Err(Error::Denied(Box::new(missing(rid))))
        }
    }

    fn job_of(&mut self, change: &ObjectChange) -> Result<Option<Job>> {
        let Some(rid) = &change.job_rid else { return Ok(None) };
        Ok(Some(required(self.db.job(rid)?, rid)?))
    }

    /// A job can end without a word about its items, as when it is canceled before it starts.
    fn items_of(&mut self, change: &ObjectChange) -> Result<Vec<StoredItem>> {
        let mut items = self.db.items(&change.rid)?;
        if self.job_of(change)?.is_some_and(|job| job.status.is_finished()) {
            items.iter_mut().for_each(StoredItem::close);
        }
        Ok(items)
    }

    fn summarize_change(&mut self, change: ObjectChange) -> Result<ObjectChangeSummary> {
        let job = self.job_of(&change)?;
        let dataset_rid = self.if_visible(change.view.as_ref().map(|view| view.dataset_rid.clone()))?;
        Ok(ObjectChangeSummary {
            rid: change.rid,
            kind: change.kind,
            connection_rid: change.connection.rid,
            from_connection_rid: self.if_visible(change.from.map(|from| from.rid))?,
            end_transaction_rid: dataset_rid.as_ref().and(change.view).map(|view| view.end_transaction_rid),
            dataset_rid,
            item_count: change.item_count,
            created_by: change.created_by,
            created_time: change.created_time,
            job_status: job.as_ref().map(|job| job.status),
            build_rid: job.map(|job| job.build_rid),
        })
    }

    pub(super) fn describe_change(&mut self, change: ObjectChange) -> Result<wire::ObjectChange> {
        let items = self.items_of(&change)?.into_iter().map(|stored| stored.item).collect();
        let mut labels: Vec<CarriedLabel> =
            self.db.labels_of_inputs(&change.inputs)?.distinct().into_iter().cloned().collect();
        labels.iter_mut().try_for_each(|carried| self.redact(&mut carried.path))?;
        Ok(wire::ObjectChange { summary: self.summarize_change(change)?, labels, items })
    }

    /// Queues a job for the items of the change's round. The gate is asked when it starts.
    fn submit_change(&mut self, mut change: ObjectChange) -> Result<Build> {
        for previewed in change.from.iter().chain([&change.connection]) {
            as_previewed(self.db, previewed)?;
        }
        let step = Step {
            target_rid: change.connection.rid.clone(),
            flow_rid: None,
            continuous: false,
            task: Default::default(),
        };
        let build = self.submit(&[step], BuildOptions::default(), None)?;
        change.job_rid = build.job_rids.first().cloned();
        self.db.save_change(&change)?;
        self.involve(change.data());
        self.note("type", change.kind);
        Ok(build)
    }

    /// Returns the names of those that it reopened.
    fn reopen_items(&mut self, change: &ObjectChange, names: &[String]) -> Result<Vec<String>> {
        let mut items = self.items_of(change)?;
        for name in names {
            let cause = match items.iter().map(|stored| &stored.item).find(|item| item.name == *name) {
                Some(item) if item.can_be_resent() => continue,
                Some(_) => {
                    format!("{name} was applied, or met a conflict. To change it, make a new preview.")
                }
                None => format!("The change has no item {name}. Check the name."),
            };
            return Err(invalid("ItemCannotBeResent", cause).with("name", name).into());
        }
        let mut reopened = vec![];
        for stored in &mut items {
            if stored.item.can_be_resent() && (names.is_empty() || names.contains(&stored.item.name)) {
                stored.reopen(change.round);
                reopened.push(stored.item.name.clone());
            }
            self.db.save_item(&change.rid, stored)?;
        }
        if reopened.is_empty() {
            let cause =
                "Every item was applied, or met a conflict. To try one of those again, make a new preview.";
            return Err(invalid("ItemCannotBeResent", cause).into());
        }
        Ok(reopened)
    }
}

impl App {
    pub fn get_object_change(&self, actor: &Actor, rid: Rid) -> Result<wire::ObjectChange> {
        self.read(actor, Op::load("getObjectChange").on("objectChangeRid", &rid), |s| {
            let change = s.find_change(&rid)?;
            if !s.is_enrolled(Action::Oversee) {
                s.require_applier(&change)?;
            }
            s.describe_change(change)
        })
    }

    /// Newest first.
    pub fn list_object_changes(
        &self,
        actor: &Actor,
        rid: Rid,
        paging: Paging,
    ) -> Result<Page<ObjectChangeSummary>> {
        self.read(actor, Op::load("listObjectChanges").on("connectionRid", &rid), |s| {
            s.visible(&rid, CONNECTION)?;
            s.page(
                &paging,
                i64::MAX,
                |db, before, limit| db.changes(&rid, *before, limit),
                |s, change| s.summarize_change(change).map(Some),
            )
        })
    }

    pub fn apply_object_change(&self, actor: &Actor, rid: Rid) -> Result<Build> {
        let op = Op::new("applyObjectChange", Category::ManagementBuilds).on("objectChangeRid", &rid);
        let build = self.write(actor, op, |s| {
            let change = s.find_change(&rid)?;
            s.require_applier(&change)?;
            if let Some(job) = s.job_of(&change)? {
                let cause =
                    "A preview is applied once. Resend the items that need it, or make a new preview.";
                return Err(conflict("ObjectChangeAlreadyApplied", cause)
                    .with("buildRid", job.build_rid)
                    .into());
            }
            s.submit_change(change)
        })?;
        self.wake();
        Ok(build)
    }

    /// A person's word that items may be sent again, on the conditions of the preview.
    pub fn resend_object_change(&self, actor: &Actor, rid: Rid, request: ResendObjects) -> Result<Build> {
        let op = Op::new("resendObjectChange", Category::ManagementBuilds).on("objectChangeRid", &rid);
        let build = self.write(actor, op, |s| {
            let mut change = s.find_change(&rid)?;
            s.require_applier(&change)?;
            if !s.job_of(&change)?.is_some_and(|job| job.status.is_finished()) {
                let cause =
                    "The change has not been applied, or its build is still running. Let that end first.";
                return Err(conflict("ObjectChangeNotFinished", cause).into());
            }
            change.round += 1;
            let names = s.reopen_items(&change, &request.names)?;
            s.note("names", names.iter().map(|name| without_values(name)).collect::<Vec<_>>());
            s.submit_change(change)
        })?;
        self.wake();
        Ok(build)
    }
}

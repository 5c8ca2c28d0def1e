//! What needs a user's attention, and how much has left.

use std::collections::BTreeMap;

use outgate_engine::Pinned;
use outgate_gate::Action;
use outgate_model::DateTime;
use outgate_model::ids::Rid;
use outgate_model::request::RequestStatus;
use outgate_store::day_of;
use outgate_wire::Paging;
use outgate_wire::builds::JobReport;
use outgate_wire::overview::{LaggingExport, Overview, Volume};
use outgate_wire::requests::ListRequests;

use crate::paging::keyed;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

const MOST_LISTED: usize = 20;
const DAYS: i64 = 14;
/// Each takes a decision of the gate.
const DELIVERIES_CHECKED: u64 = 200;

fn first_page() -> Paging {
    Paging { page_size: Some(MOST_LISTED), page_token: None }
}

fn start_of(day: i64) -> DateTime {
    DateTime::from_timestamp(day * 86_400, 0).unwrap_or_default()
}

impl Session<'_, '_> {
    fn failures(&mut self) -> Result<Vec<JobReport>> {
        let page = self.page(
            &first_page(),
            i64::MAX,
            |db, before, limit| Ok(keyed(db.standing_failures(*before, limit)?, |job| job.number)),
            |s, job| s.can_list_rid(&job.target_rid)?.then(|| s.job_report(job)).transpose(),
        );
        Ok(page?.data)
    }

    fn lagging(&mut self) -> Result<Vec<LaggingExport>> {
        let mut found = vec![];
        for job in self.db.unfinished_jobs()? {
            if job.continuous && self.can_see(&job.target_rid)? {
                let export = self.export(&job.target_rid)?;
                let (pinned, report) = (Pinned::current(self.db, export)?, self.job_report(job)?);
                let status = self.stream_status(&pinned, Some(&report))?;
                found.extend(status.filter(|it| it.lag > 0 || it.last_error.is_some()).map(|status| {
                    LaggingExport { rid: pinned.export.rid, lag: status.lag, last_error: status.last_error }
                }));
            }
        }
        found.sort_by_key(|export| std::cmp::Reverse(export.lag));
        found.truncate(MOST_LISTED);
        Ok(found)
    }

    fn volumes(&mut self, today: i64) -> Result<Vec<Volume>> {
        let sees_all = self.is_enrolled(Action::Oversee);
        let mut all = self.db.volumes(today - DAYS + 1, !sees_all)?;
        for job in self.db.unfinished_jobs()? {
            all.extend(self.db.delivery(&job.rid)?.map(|delivery| outgate_store::Volume {
                day: today,
                connection: delivery.connection_rid.to_string(),
                export: delivery.export_rid.to_string(),
                deliveries: 1,
                bytes: job.record.counts.bytes_written.try_into().unwrap_or(i64::MAX),
            }));
        }
        let mut sums = BTreeMap::<(i64, Rid), (u64, u64)>::new();
        for volume in all {
            let connection = Rid::from(volume.connection);
            if sees_all || (self.can_see(&connection)? && self.can_list_rid(&volume.export.into())?) {
                let (deliveries, bytes) = sums.entry((volume.day, connection)).or_default();
                *deliveries += volume.deliveries.unsigned_abs();
                *bytes += volume.bytes.unsigned_abs();
            }
        }
        let shown = |((day, connection_rid), (deliveries, bytes))| Volume {
            day: start_of(day),
            connection_rid,
            deliveries,
            bytes,
        };
        Ok(sums.into_iter().map(shown).collect())
    }
}

impl App {
    pub fn overview(&self, actor: &Actor) -> Result<Overview> {
        let pending = ListRequests { status: Some(RequestStatus::Pending), connection_rid: None };
        let requests = self.list_requests(actor, pending, first_page())?.data;
        self.read(actor, Op::load("getOverview"), |s| {
            let today = day_of(s.db.now()?);
            let deliveries_checked = if s.is_enrolled(Action::Oversee) { DELIVERIES_CHECKED } else { 0 };
            Ok(Overview {
                failures: s.failures()?,
                lagging: s.lagging()?,
                requests,
                out_of_policy: s.latest_out_of_policy(deliveries_checked as i64, MOST_LISTED)?,
                deliveries_checked,
                days: (today - DAYS + 1..=today).map(start_of).collect(),
                volumes: s.volumes(today)?,
            })
        })
    }
}

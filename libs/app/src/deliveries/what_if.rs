//! What applying or withdrawing a label would stop. The gate itself is asked, about a store that supposes the change.

use std::collections::{BTreeSet, HashMap};

use outgate_engine::{Pinned, export_facts};
use outgate_gate::Action;
use outgate_model::build::Task;
use outgate_model::decision::Denial;
use outgate_model::delivery::Departure;
use outgate_model::export::Export;
use outgate_model::ids::{PrincipalId, Rid};
use outgate_model::resource::ResourceKind::{Connection, Dataset, Folder, Stream};
use outgate_store::{DeliveryQuery, Supposition, required};
use outgate_wire::MAX_PAGE_SIZE;
use outgate_wire::deliveries::{Consequences, StoppedExport, WhatIf};

use crate::error::invalid;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

impl Session<'_, '_> {
    /// For officers and auditors, and for whoever owns what would be changed.
    fn supposition(&mut self, question: WhatIf) -> Result<Supposition> {
        let WhatIf { label_id, resource_rid, connection_rid } = question;
        let unclear = || {
            let cause = "Give resourceRid and labelId, to apply a label; or connectionRid, to withdraw labelId or all.";
            invalid("InvalidWhatIf", cause)
        };
        let (rid, kinds): (_, &[_]) = match (&resource_rid, &connection_rid) {
            (Some(rid), None) => (rid, &[Dataset, Stream, Folder, Connection]),
            (None, Some(rid)) => (rid, &[Connection]),
            _ => return Err(unclear().into()),
        };
        if self.is_enrolled(Action::Oversee) {
            self.visible(rid, kinds)
        } else {
            self.require(rid, kinds, Action::Manage)
        }?;
        let label = label_id.map(|id| self.any_label(&id)).transpose()?;
        Ok(match connection_rid {
            Some(connection) => Supposition::Withdrawn { connection, label: label.map(|label| label.id) },
            None => Supposition::Applied { resource: rid.clone(), label: label.ok_or_else(unclear)? },
        })
    }

    fn supposing<T>(&mut self, change: &Supposition, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.db.suppose(Some(change.clone()));
        let outcome = work(self);
        self.db.suppose(None);
        outcome
    }

    /// By target: the users that schedules run it as.
    fn scheduled_users(&mut self) -> Result<HashMap<Rid, BTreeSet<PrincipalId>>> {
        let mut users = HashMap::<_, BTreeSet<_>>::new();
        for schedule in self.db.schedules()?.into_iter().filter(|schedule| schedule.task == Task::Run) {
            for step in self.steps(&schedule.target_rids)? {
                users.entry(step.target_rid).or_default().insert(schedule.run_as.clone());
            }
        }
        Ok(users)
    }

    /// Why the export would be denied to those of these users who may run it today.
    fn new_denials(
        &mut self,
        change: &Supposition,
        export: &Export,
        users: BTreeSet<PrincipalId>,
    ) -> Result<Vec<Denial>> {
        let (pinned, mut found) = (Pinned::current(self.db, export.clone())?, vec![]);
        for user in users {
            let denials =
                |s: &mut Self| Ok(s.gate.decide_export(&export_facts(s.db, s.gate, &pinned, &user)?).denials);
            let mut after = self.supposing(change, denials)?;
            after.retain(|denial| !found.contains(denial));
            if !after.is_empty() && denials(self)?.is_empty() {
                found.extend(after);
            }
        }
        Ok(found)
    }

    fn add_exports(
        &mut self,
        change: &Supposition,
        to: Option<&Rid>,
        found: &mut Consequences,
    ) -> Result<()> {
        let mut scheduled = self.scheduled_users()?;
        for export in self.db.exports(None, to, "", i64::MAX)? {
            let mut users = scheduled.remove(&export.rid).unwrap_or_default();
            users.insert(export.edited_by.clone());
            let last = self.db.deliveries(
                DeliveryQuery { export: Some(&export.rid), connection: None },
                i64::MAX,
                1,
            )?;
            users.extend(last.into_iter().map(|(_, delivery)| delivery.run_as));
            let mut denials = self.new_denials(change, &export, users)?;
            found.export_count += u64::from(!denials.is_empty());
            if !denials.is_empty() && self.can_see(&export.rid)? {
                denials.iter_mut().try_for_each(|denial| self.redact(&mut denial.path))?;
                let display_name = required(self.db.resource(&export.rid)?, &export.rid)?.name;
                found.exports.push(StoppedExport { rid: export.rid, display_name, denials });
            }
        }
        found.exports.sort_by(|a, b| a.display_name.cmp(&b.display_name));
        Ok(())
    }

    fn add_deliveries(
        &mut self,
        change: &Supposition,
        to: Option<&Rid>,
        found: &mut Consequences,
    ) -> Result<()> {
        let (query, mut before) = (DeliveryQuery { export: None, connection: to }, i64::MAX);
        while let some @ [.., (last, _)] = &self.db.departures(query, before, MAX_PAGE_SIZE as i64)?[..] {
            for (_, departure) in some {
                let is_untouched = match change {
                    Supposition::Applied { resource, .. } => {
                        !self.trace(departure)?.sources.contains(resource)
                    }
                    Supposition::Withdrawn { .. } => false,
                };
                if is_untouched || matches!(departure, Departure::Sent(sent) if sent.recalled.is_some()) {
                    continue;
                }
                let after = self.supposing(change, |s| s.review(departure))?;
                if after.out_of_policy && !self.review(departure)?.out_of_policy {
                    found.delivery_count += 1;
                    let is_shown =
                        self.is_enrolled(Action::Oversee) && found.deliveries.len() < MAX_PAGE_SIZE;
                    found.deliveries.extend(is_shown.then_some(after));
                }
            }
            before = *last;
        }
        Ok(())
    }
}

impl App {
    pub fn what_if(&self, actor: &Actor, question: WhatIf) -> Result<Consequences> {
        self.read(actor, Op::load("whatIf").with("question", &question), |s| {
            let (to, mut found) = (question.connection_rid.clone(), Consequences::default());
            let change = s.supposition(question)?;
            s.add_exports(&change, to.as_ref(), &mut found)?;
            s.add_deliveries(&change, to.as_ref(), &mut found)?;
            Ok(found)
        })
    }
}

//! One person asks for a way out, and another grants it.

use outgate_gate::Action;
use outgate_model::DateTime;
use outgate_model::audit::Category;
use outgate_model::decision::Approval;
use outgate_model::ids::{ENROLLMENT, Rid};
use outgate_model::label::Label;
use outgate_model::people::{PrincipalType, Role};
use outgate_model::request::{ExportRequest, RequestStatus};
use outgate_wire::requests::{ApproveRequest, CreateRequest, ListRequests, RejectRequest, Request};
use outgate_wire::{Page, Paging};

use super::CONNECTION;
use crate::error::{check_reason, conflict, invalid, not_found};
use crate::session::{Op, Session};
use crate::{Actor, App, Error, Result};

fn op(name: &str, rid: &Rid) -> Op {
    Op::new(name, Category::ManagementConnections).on("requestRid", rid)
}

impl Session<'_, '_> {
    fn as_of_now(&mut self, request: ExportRequest) -> Result<ExportRequest> {
        let connection = self.db.connection(&request.connection_rid)?;
        Ok(request.as_of(self.db.now()?, &connection))
    }

    /// Whoever may see a connection may see its requests.
    fn visible_request(&mut self, rid: &Rid) -> Result<ExportRequest> {
        let missing = || {
            let cause = format!("There is no request {rid} that you may see. Check the id.");
            not_found("RequestNotFound", cause).with("requestRid", rid)
        };
        let request = self.db.request(rid)?.ok_or_else(missing)?;
        if !self.can_see(&request.connection_rid)? {
            return Err(Error::Denied(Box::new(missing())));
        }
        self.as_of_now(request)
    }

    fn describe_request(&mut self, request: ExportRequest) -> Result<Request> {
        let mut approvers = vec![];
        if request.status == RequestStatus::Pending {
            for officer in self.db.holders(ENROLLMENT, Role::Officer)? {
                let is_another = officer.kind == PrincipalType::User && officer.id != request.requested_by;
                let subject = self.db.subject(&officer.id)?;
                if is_another && request.label.iter().all(|label| subject.holds(Role::Declassify, &label.id))
                {
                    approvers.push(officer.name);
                }
            }
        }
        Ok(Request {
            requested_by_username: self.username(&request.requested_by)?,
            decided_by_username: request.decided_by.as_ref().map(|id| self.username(id)).transpose()?,
            approvers,
            request,
        })
    }

    fn check_expiry(&mut self, request: &ExportRequest, latest: Option<DateTime>) -> Result<()> {
        let cause = match request.expires_time {
            Some(_) if request.label.is_none() => {
                "Only a label's approval expires. Name one, or leave expiresTime out."
            }
            Some(end) if end <= self.db.now()? => "expiresTime has passed. Give a later one.",
            Some(end) if latest.is_some_and(|latest| end > latest) => {
                "An approval cannot last longer than was asked. Give an earlier expiresTime, or leave it out."
            }
            _ => return Ok(()),
        };
        Err(invalid("InvalidExpiry", cause).into())
    }

    fn request_to_answer(&mut self, rid: &Rid) -> Result<ExportRequest> {
        let request = self.visible_request(rid)?;
        self.require_enrollment(Action::Approve)?;
        if request.requested_by == self.subject.id {
            return Err(self.forbidden(
                "You made this request, so another officer must answer it. You can withdraw it.",
            ));
        }
        if let Some(label) = &request.label {
            self.require_on_label(Role::Declassify, label, "Answering a request for")?;
        }
        Ok(request)
    }

    fn close_request(
        &mut self,
        request: ExportRequest,
        status: RequestStatus,
        reason: Option<String>,
    ) -> Result<Request> {
        let cause = match request.status {
            RequestStatus::Pending => None,
            RequestStatus::Lapsed => {
                Some("The request has lapsed: its connection was changed, or its time is over.".to_owned())
            }
            other => Some(format!("The request is {other} already.")),
        };
        if let Some(cause) = cause {
            return Err(
                conflict("RequestNotPending", format!("{cause} An editor can make a new one.")).into()
            );
        }
        reason.as_deref().map(check_reason).transpose()?;
        let (decided_by, decided_time) = (Some(self.subject.id.clone()), Some(self.db.now()?));
        self.save_request(ExportRequest {
            status,
            decided_by,
            decided_time,
            decision_reason: reason,
            ..request
        })
    }

    fn save_request(&mut self, request: ExportRequest) -> Result<Request> {
        self.involve(&request.rid);
        self.involve(&request.connection_rid);
        request.label.iter().for_each(|label| self.involve(&label.id));
        self.note("request", &request);
        self.db.save_request(&request)?;
        self.describe_request(request)
    }

    fn grant_request(&mut self, request: &ExportRequest) -> Result<()> {
        let (mut connection, officer) =
            (self.connection_now(&request.connection_rid)?, self.subject.id.clone());
        if request.enables_exports && !connection.exports_enabled {
            (connection.exports_enabled, connection.enabled_by) = (true, Some(officer.clone()));
        }
        if let Some(label) = request.label.clone() {
            // It takes the place of an approval that would end sooner, and of no other.
            let outlasts = |old: &Approval| {
                old.expires_time.is_none() || request.expires_time.is_some_and(|end| old.holds_at(end))
            };
            connection.approvals.retain(|old| old.label != label || outlasts(old));
            if !connection.approvals.iter().any(|old| old.label == label) {
                connection.approvals.push(Approval {
                    label,
                    approved_by: officer,
                    approved_time: self.db.now()?,
                    expires_time: request.expires_time,
                    request_rid: Some(request.rid.clone()),
                });
            }
        }
        self.note("approvals", &connection.approvals);
        Ok(self.db.save_connection(&connection)?)
    }
}

impl App {
    pub fn create_request(&self, actor: &Actor, asked: CreateRequest) -> Result<Request> {
        let CreateRequest { connection_rid, label_id, reason, expires_time } = asked;
        let op =
            Op::new("createRequest", Category::ManagementConnections).on("connectionRid", &connection_rid);
        self.write(actor, op, |s| {
            s.require(&connection_rid, CONNECTION, Action::Edit)?;
            check_reason(&reason)?;
            let (connection, label) =
                (s.connection_now(&connection_rid)?, label_id.map(|id| s.any_label(&id)).transpose()?);
            let is_for_good = |label: &Label| {
                connection.approvals.iter().any(|it| it.label == *label && it.expires_time.is_none())
            };
            if connection.exports_enabled && label.iter().all(is_for_good) {
                return Err(conflict(
                    "AlreadyAllowed",
                    "The connection allows that already. No request is needed.",
                )
                .into());
            }
            let request = ExportRequest {
                rid: Rid::generate("request"),
                connection_rid,
                connection_revision: connection.revision,
                address: connection.config.address(),
                label,
                enables_exports: !connection.exports_enabled,
                reason,
                expires_time,
                requested_by: actor.id.clone(),
                requested_time: s.db.now()?,
                status: RequestStatus::Pending,
                decided_by: None,
                decided_time: None,
                decision_reason: None,
            };
            s.check_expiry(&request, None)?;
            s.save_request(request)
        })
    }

    pub fn get_request(&self, actor: &Actor, rid: Rid) -> Result<Request> {
        self.read(actor, Op::load("getRequest").on("requestRid", &rid), |s| {
            let request = s.visible_request(&rid)?;
            s.describe_request(request)
        })
    }

    pub fn list_requests(&self, actor: &Actor, query: ListRequests, paging: Paging) -> Result<Page<Request>> {
        self.read(actor, Op::load("listRequests"), |s| {
            s.page(
                &paging,
                i64::MAX,
                |db, before, limit| db.requests(query.connection_rid.as_ref(), *before, limit),
                |s, request| {
                    let request = s.as_of_now(request)?;
                    let is_wanted = query.status.is_none_or(|wanted| wanted == request.status);
                    (is_wanted && s.can_see(&request.connection_rid)?)
                        .then(|| s.describe_request(request))
                        .transpose()
                },
            )
        })
    }

    pub fn approve_request(&self, actor: &Actor, rid: Rid, answer: ApproveRequest) -> Result<Request> {
        let approved = self.write(actor, op("approveRequest", &rid), |s| {
            let mut request = s.request_to_answer(&rid)?;
            let asked = request.expires_time;
            request.expires_time = answer.expires_time.or(asked);
            let approved = s.close_request(request, RequestStatus::Approved, answer.reason)?;
            s.check_expiry(&approved.request, asked)?;
            s.grant_request(&approved.request).map(|()| approved)
        })?;
        self.wake();
        Ok(approved)
    }

    pub fn reject_request(&self, actor: &Actor, rid: Rid, answer: RejectRequest) -> Result<Request> {
        self.write(actor, op("rejectRequest", &rid), |s| {
            let request = s.request_to_answer(&rid)?;
            s.close_request(request, RequestStatus::Rejected, Some(answer.reason))
        })
    }

    pub fn withdraw_request(&self, actor: &Actor, rid: Rid) -> Result<Request> {
        self.write(actor, op("withdrawRequest", &rid), |s| {
            let request = s.visible_request(&rid)?;
            if request.requested_by != actor.id {
                return Err(
                    s.forbidden("Only whoever made a request can withdraw it. An officer can reject it.")
                );
            }
            s.close_request(request, RequestStatus::Withdrawn, None)
        })
    }
}

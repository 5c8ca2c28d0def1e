//! Requests for a way out.

use anyhow::Result;
use clap::Subcommand;
use outgate_model::DateTime;
use outgate_model::request::RequestStatus;
use outgate_model::resource::ResourceKind::Connection;
use outgate_wire::requests::{ApproveRequest, CreateRequest, ListRequests, RejectRequest, Request};
use serde_json::Value;

use crate::client::{Client, Directory, segment, with_query};
use crate::options::{named, time};
use crate::output::Printer;

#[derive(Subcommand)]
pub enum Command {
    /// Asks for a label to be exportable or, given none, for exports to be enabled; for the connection's editors
    Create {
        connection: String,
        /// The marking
        #[arg(long, value_name = "NAME", conflicts_with = "organization")]
        marking: Option<String>,
        /// The organization
        #[arg(long, value_name = "NAME")]
        organization: Option<String>,
        /// Why it is needed
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// When the approval ends; by default, never
        #[arg(long, value_name = "TIME", value_parser = time)]
        expires: Option<DateTime>,
    },
    /// Lists requests, newest first
    List {
        /// Only those for this connection
        #[arg(long, value_name = "NAME")]
        connection: Option<String>,
        /// Only those with this status
        #[arg(long, value_parser = named::<RequestStatus>())]
        status: Option<RequestStatus>,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// Shows a request
    Get { id: String },
    /// Approves someone else's request; for officers who hold DECLASSIFY on its label
    Approve {
        id: String,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Ends the approval sooner than was asked
        #[arg(long, value_name = "TIME", value_parser = time)]
        expires: Option<DateTime>,
    },
    /// Rejects someone else's request
    Reject {
        id: String,
        /// Why, for whoever asked
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Takes back a request of your own
    Withdraw { id: String },
}

/// Such as "the marking PII to /warehouse, until 2030-01-31 09:00:00 UTC".
fn subject(api: &Client, Request { request, .. }: &Request) -> String {
    let what = request.label.as_ref().map_or("exports".to_owned(), |label| format!("the {label}"));
    let until = request.expires_time.map(|end| format!(", until {}", end.format("%Y-%m-%d %H:%M:%S UTC")));
    format!("{what} to {}{}", api.name_of(request.connection_rid.as_str()), until.unwrap_or_default())
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let at = |id: &str, rest: &str| segment(id).map(|id| format!("requests/{id}{rest}"));
        let (verb, request): (_, Request) = match self {
            Self::Create { connection, marking, organization, reason, expires } => {
                let label = marking.map(|name| (Directory::Marking, name));
                let label = label.or(organization.map(|name| (Directory::Organization, name)));
                let label_id = label.map(|(directory, name)| api.id(&[directory], &name)).transpose()?;
                let connection_rid = api.rid(Connection, &connection)?;
                let made: Request = api.post(
                    "requests",
                    &CreateRequest { connection_rid, label_id, reason, expires_time: expires },
                )?;
                let next = match &made.approvers[..] {
                    [] => "No other officer holds DECLASSIFY on it, so nobody can approve it yet.".to_owned(),
                    names => format!(
                        "Ask {} to run: outgate request approve {}",
                        names.join(" or "),
                        made.request.rid
                    ),
                };
                return out.done(&made, format_args!("Asked to allow {}.\n{next}", subject(api, &made)));
            }
            Self::List { connection, status, limit } => {
                let connection_rid = connection.map(|name| api.rid(Connection, &name)).transpose()?;
                let found = api
                    .list_latest(&with_query("requests", &ListRequests { connection_rid, status })?, limit)?;
                let columns = [
                    ("ASKED", "/requestedTime"),
                    ("BY", "/requestedByUsername"),
                    ("LABEL", "/label/name"),
                    ("TO", "@/connectionRid"),
                    ("UNTIL", "/expiresTime"),
                    ("STATUS", "/status"),
                    ("REASON", "/reason"),
                    ("ID", "/rid"),
                ];
                return out.table(api, &found, &columns);
            }
            Self::Get { id } => return out.fields(api, &api.get::<Value>(&at(&id, "")?)?),
            Self::Approve { id, reason, expires } => (
                "Allowed",
                api.post(&at(&id, "/approve")?, &ApproveRequest { reason, expires_time: expires })?,
            ),
            Self::Reject { id, reason } => {
                ("Refused to allow", api.post(&at(&id, "/reject")?, &RejectRequest { reason })?)
            }
            Self::Withdraw { id } => ("No longer asking to allow", api.act(&at(&id, "/withdraw")?)?),
        };
        out.done(&request, format_args!("{verb} {}.", subject(api, &request)))
    }
}

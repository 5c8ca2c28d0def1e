//! What left, and taking it back.

use anyhow::Result;
use clap::{Args, Subcommand};
use outgate_model::resource::ResourceKind::{Connection, Dataset, Export, Folder, Stream};
use outgate_wire::deliveries::{Delivery, DeliveryFilter, DeliveryKind};
use serde_json::{Value, json};

use super::recalls::Recalling;
use crate::client::{Client, Directory, is_rid, segment, with_query};
use crate::failure::usage;
use crate::options::named;
use crate::output::Printer;

#[derive(Subcommand)]
pub enum Command {
    /// Lists deliveries and downloads, newest first, with who sent each and on whose approval
    List {
        #[command(flatten)]
        scope: Scope,
        /// Only this kind
        #[arg(long, value_parser = named::<DeliveryKind>())]
        kind: Option<DeliveryKind>,
        /// Only those that today's labels, approvals and rules would refuse
        #[arg(long)]
        out_of_policy: Option<bool>,
        /// Only those that were recalled or, with =false, that were not
        #[arg(long)]
        recalled: Option<bool>,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// Lists the files that one delivery wrote, removed or read rows from
    Files {
        /// The job's id, from `outgate delivery list`
        job: String,
    },
    /// Previews, and with --yes runs, a recall of each export that has such a delivery out of policy; for officers
    Recall {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        options: Recalling,
    },
}

#[derive(Args)]
pub struct Scope {
    /// Only data that carried this marking or organization then, or carries it today
    #[arg(long, value_name = "NAME")]
    marking: Option<String>,
    /// Only data from this dataset, stream, folder or connection, through lineage too
    #[arg(long, visible_alias = "from", value_name = "NAME")]
    dataset: Option<String>,
    /// Only to this connection
    #[arg(long, value_name = "NAME")]
    connection: Option<String>,
    /// Only by this export
    #[arg(long, value_name = "NAME")]
    export: Option<String>,
}

impl Scope {
    fn filter(self, api: &Client) -> Result<DeliveryFilter> {
        let rid = |kinds: &[_], name: Option<String>| match name {
            Some(name) if !is_rid(&name) => api.resource(kinds, &name).map(|found| Some(found.rid)),
            id => Ok(id.map(Into::into)),
        };
        let label = |name: String| match api.find_id(&[Directory::Marking], &name)? {
            Some(marking) => Ok(marking.into()),
            None => api.id(Directory::LABELS, &name),
        };
        let source = match &self.dataset {
            Some(name) if !is_rid(name) => api.find_resource(&[Dataset, Stream], name).ok().flatten(),
            _ => None,
        };
        Ok(DeliveryFilter {
            marking_id: self.marking.map(label).transpose()?,
            dataset_rid: match source {
                Some(data) => Some(data.rid),
                None => rid(&[Dataset, Stream, Folder, Connection], self.dataset)?,
            },
            connection_rid: rid(&[Connection], self.connection)?,
            export_rid: rid(&[Export], self.export)?,
            ..DeliveryFilter::default()
        })
    }
}

pub fn table(api: &Client, out: Printer, deliveries: &[Delivery]) -> Result<()> {
    let row = |delivery: &Delivery| {
        let policy = match (&delivery.recalled, delivery.out_of_policy) {
            (Some(_), _) => "recalled",
            (None, true) => "OUT OF POLICY",
            (None, false) => "allowed",
        };
        let counts = delivery.job_rid.as_ref().map(|_| delivery.counts);
        json!({ "it": delivery, "policy": policy, "counts": counts })
    };
    let columns = [
        ("STARTED", "/it/startedTime"),
        ("KIND", "/it/kind"),
        ("DATA", "@/it/datasetRid"),
        ("TO", "@/it/connectionRid"),
        ("TARGET", "/it/target"),
        ("BY", "/it/username"),
        ("APPROVED BY", "/it/approvedBy"),
        ("STATUS", "/it/status"),
        ("FILES", "/counts/filesWritten"),
        ("ROWS", "/counts/rowsWritten"),
        ("TODAY", "/policy"),
        ("JOB", "/it/jobRid"),
    ];
    out.for_people().table(api, &deliveries.iter().map(row).collect::<Vec<_>>(), &columns)
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        match self {
            Self::List { scope, kind, out_of_policy, recalled, limit } => {
                let filter = DeliveryFilter { kind, out_of_policy, recalled, ..scope.filter(api)? };
                let found = api.list_latest(&with_query("deliveries", &filter)?, limit)?;
                out.json(&found)?;
                table(api, out, &serde_json::from_value::<Vec<_>>(found.into())?)
            }
            Self::Files { job } => {
                let files: Vec<Value> = api.list(&format!("deliveries/{}/files", segment(&job)?))?;
                let columns = [
                    ("PATH", "/path"),
                    ("BYTES", "/sizeBytes"),
                    ("REMOVED", "/removed"),
                    ("SHA-256", "/sha256"),
                ];
                out.table(api, &files, &columns)
            }
            Self::Recall { scope, options } => recall(api, out, scope.filter(api)?, options),
        }
    }
}

fn recall(api: &Client, out: Printer, scope: DeliveryFilter, options: Recalling) -> Result<()> {
    if scope == DeliveryFilter::default() {
        return Err(usage("Say what to recall, with --marking, --dataset, --connection or --export."));
    }
    let filter = DeliveryFilter { out_of_policy: Some(true), recalled: Some(false), ..scope };
    let (mut exports, mut beyond_reach) = (vec![], vec![]);
    for delivery in api.list::<Delivery>(&with_query("deliveries", &filter)?)?.into_iter().rev() {
        let (data, user) = (api.name_of(delivery.dataset_rid.as_str()), &delivery.username);
        let time = delivery.started_time.format("%Y-%m-%d %H:%M UTC");
        match (delivery.kind, delivery.export_rid) {
            (DeliveryKind::Objects, _) => beyond_reach.push(format!(
                "{user} put {data} into objects at {} on {time}. Remove those with `outgate object delete`.",
                delivery.address
            )),
            (_, None) => {
                beyond_reach.push(format!("The download of {data} by {user} on {time} cannot be taken back."))
            }
            (_, Some(export)) if !exports.contains(&export) => exports.push(export),
            _ => {}
        }
    }
    beyond_reach.dedup();
    options.run(api, out, &exports, beyond_reach)
}

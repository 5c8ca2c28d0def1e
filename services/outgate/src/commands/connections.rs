//! Connections, and what each may receive.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use outgate_model::ids::{LabelId, Rid};
use outgate_model::resource::ResourceKind::Connection as KIND;
use outgate_wire::connections::{
    Connection, ConnectionTest, CreateConnection, Exploration, Explore, ExportSettingsUpdate,
    ReplaceConnection, UpdateExportSettings, UpdateJobLimit, UpdateSecrets,
};
use serde_json::{Value, json};

use super::connection_options::ConnectionOptions;
use super::resources::{self, Labelling, Sharing};
use crate::client::{Change, Client, Directory, collection, route, with_query};
use crate::failure::usage;
use crate::output::{Printer, warn};

#[derive(Subcommand)]
pub enum Command {
    /// Creates a connection. Exports to it are off until an officer allows them
    #[command(visible_alias = "create")]
    Add(Save),
    /// Lists connections
    List,
    /// Shows a connection, and who approved each label
    Get { name: String },
    /// Turns exports on, and makes labels exportable; for officers who hold DECLASSIFY on them
    Allow(Listing),
    /// Takes labels off its list or, given none, turns exports off; for officers
    Disallow(Listing),
    /// Limits how many jobs run against it at once; its approval stays
    Limit {
        name: String,
        /// Without it, the limit is lifted
        jobs: Option<u32>,
    },
    /// Checks that the server can reach it
    Test { name: String },
    /// Lists a database's tables, or a table's columns
    Explore {
        name: String,
        /// Only the tables of this schema
        #[arg(long, value_name = "NAME")]
        schema: Option<String>,
        /// The columns of this table
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
    },
    /// Replaces its address and options, which withdraws its approval
    Replace(Save),
    /// Replaces a password or key; its approval stays
    SetSecret {
        name: String,
        /// The new value; by default, standard input
        #[arg(long, value_name = "TEXT")]
        secret: Option<String>,
        /// Such as password or privateKey; needed if the connection has several
        #[arg(long, value_name = "NAME")]
        secret_name: Option<String>,
    },
    #[command(flatten)]
    Labelling(Labelling),
    #[command(flatten)]
    Sharing(Sharing),
}

#[derive(Args)]
pub struct Save {
    name: String,
    #[command(flatten)]
    options: Box<ConnectionOptions>,
}

#[derive(Args)]
pub struct Listing {
    name: String,
    /// A marking; repeatable
    #[arg(long, value_name = "NAME")]
    marking: Vec<String>,
    /// An organization; repeatable
    #[arg(long, value_name = "NAME")]
    organization: Vec<String>,
}

fn fetch(api: &Client, name: &str) -> Result<Connection> {
    api.get(&route(KIND, &api.rid(KIND, name)?))
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let at =
            |name: &str, rest: &str| api.rid(KIND, name).map(|rid| format!("{}/{rest}", route(KIND, &rid)));
        match self {
            Self::Add(Save { name, options }) => {
                let configuration = options.into_config()?;
                let (folder, display_name) = api.place(&name)?;
                let parent_folder_rid = folder.unwrap_or_else(Rid::root);
                let request =
                    CreateConnection { parent_folder_rid, display_name, configuration, worker: None };
                let made: Connection = api.post(collection(KIND), &request)?;
                let (path, config) = (api.name_of(made.rid.as_str()), &made.configuration);
                out.done(
                    &made,
                    format_args!(
                        "Created the {} connection {path}, to {}.",
                        config.type_name(),
                        config.address()
                    ),
                )
            }
            Self::List => {
                let columns = [
                    ("TYPE", "/configuration/type"),
                    ("EXPORTS ON", "/exportSettings/exportsEnabled"),
                    ("MARKINGS", "@/exportSettings/exportableMarkings"),
                    ("ORGANIZATIONS", "@/exportSettings/exportableOrganizations"),
                ];
                resources::list(api, out, KIND, &columns)
            }
            Self::Get { name } => show(api, out, &fetch(api, &name)?),
            Self::Allow(listing) => listing.run(api, out, Change::Add),
            Self::Disallow(listing) => listing.run(api, out, Change::Remove),
            Self::Limit { name, jobs } => {
                let limit = UpdateJobLimit { job_limit: jobs };
                api.post::<Value>(&at(&name, "updateJobLimit")?, &limit)?;
                let most = jobs.map_or("any number".to_owned(), |most| format!("at most {most}"));
                out.done(&limit, format_args!("Jobs against {name} at once: {most}."))
            }
            Self::Test { name } => {
                let test: ConnectionTest = api.act(&at(&name, "test")?)?;
                out.json(&test)?;
                test.problem.map_or_else(|| out.say("The connection works."), |problem| bail!("{problem}"))
            }
            Self::Explore { name, schema, table } => {
                let wants_columns = table.is_some();
                let found: Exploration =
                    api.get(&with_query(&at(&name, "explore")?, &Explore { schema, table })?)?;
                out.json(&found)?;
                let out = out.for_people();
                match wants_columns {
                    true => out.table(
                        api,
                        &found.columns,
                        &[("COLUMN", "/name"), ("TYPE", "/dataType"), ("NULLABLE", "/nullable")],
                    ),
                    false => out.table(api, &found.tables, &[("SCHEMA", "/schema"), ("TABLE", "/table")]),
                }
            }
            Self::Replace(Save { name, options }) => {
                let (configuration, old) = (options.into_config()?, fetch(api, &name)?);
                let request = ReplaceConnection { display_name: old.display_name, configuration };
                let new: Connection = api.put(&route(KIND, &old.rid), &request)?;
                if old.export_settings.exports_enabled && !new.export_settings.exports_enabled {
                    warn("warning: An approval is for one address, so exports are off until allowed again.");
                }
                out.done(
                    &new,
                    format_args!(
                        "{} now leads to {}.",
                        api.name_of(new.rid.as_str()),
                        new.configuration.address()
                    ),
                )
            }
            Self::SetSecret { name, secret, secret_name } => {
                set_secret(api, out, fetch(api, &name)?, secret_name, secret)
            }
            Self::Labelling(command) => command.run(api, out, KIND),
            Self::Sharing(command) => command.run(api, out, KIND),
        }
    }
}

fn show(api: &Client, out: Printer, connection: &Connection) -> Result<()> {
    out.json(connection)?;
    let (out, settings) = (out.for_people(), &connection.export_settings);
    let mut configuration = json!(connection.configuration);
    crate::secrets::each_secret(&mut configuration, &mut |secret| {
        if secret["type"] == "asSecretName" {
            *secret = "(stored)".into();
        }
    });
    let shown =
        json!({ "rid": connection.rid, "": configuration, "exportsEnabled": settings.exports_enabled });
    out.fields(api, &shown)?;
    if settings.approvals.is_empty() {
        return Ok(());
    }
    out.say("")?;
    let columns = [
        ("EXPORTABLE", "/label/name"),
        ("KIND", "/label/kind"),
        ("APPROVED BY", "@/approvedBy"),
        ("AT", "/approvedTime"),
        ("UNTIL", "/expiresTime"),
    ];
    out.table(api, &settings.approvals, &columns)
}

fn set_secret(
    api: &Client,
    out: Printer,
    mut connection: Connection,
    name: Option<String>,
    value: Option<String>,
) -> Result<()> {
    let names: Vec<_> = connection.configuration.secrets_mut().into_iter().map(|(name, _)| name).collect();
    let name = match (name, names.as_slice()) {
        (Some(name), _) => name,
        (None, [only]) => (*only).to_owned(),
        (None, []) => bail!("The connection has no secret. Give it one with `outgate connection replace`."),
        (None, _) => return Err(usage(format!("Give --secret-name: {}.", names.join(" or ")))),
    };
    let value = match value {
        Some(value) => value,
        None => std::io::read_to_string(std::io::stdin())?.trim_end_matches(['\r', '\n']).to_owned(),
    };
    if value.is_empty() {
        return Err(usage("The secret is empty. Give it on standard input, or as --secret."));
    }
    let request = UpdateSecrets { secrets: [(name.clone(), value)].into() };
    api.post::<Value>(&format!("{}/updateSecrets", route(KIND, &connection.rid)), &request)?;
    out.done(&json!({ "secretName": name }), format_args!("Replaced the {name}."))
}

impl Listing {
    fn run(self, api: &Client, out: Printer, change: Change) -> Result<()> {
        let Connection { rid, export_settings: old, .. } = fetch(api, &self.name)?;
        let changed = |mut listed: Vec<LabelId>, directory, names: &[String]| {
            let named: Vec<LabelId> = api.ids(&[directory], names)?;
            listed.retain(|id| !named.contains(id));
            listed.extend(named.into_iter().filter(|_| change == Change::Add));
            anyhow::Ok((!names.is_empty()).then_some(listed))
        };
        let names_none = self.marking.is_empty() && self.organization.is_empty();
        let export_settings = ExportSettingsUpdate {
            exports_enabled: (change == Change::Add || names_none).then_some(change == Change::Add),
            exportable_markings: changed(old.exportable_markings, Directory::Marking, &self.marking)?,
            exportable_organizations: changed(
                old.exportable_organizations,
                Directory::Organization,
                &self.organization,
            )?,
            ..ExportSettingsUpdate::default()
        };
        let route = route(KIND, &rid);
        api.post::<Value>(
            &format!("{route}/updateExportSettings"),
            &UpdateExportSettings { export_settings },
        )?;

        let new: Connection = api.get(&route)?;
        let (path, settings) = (api.name_of(rid.as_str()), &new.export_settings);
        let labels: Vec<_> =
            settings.approvals.iter().map(|approval| format!("the {}", approval.label)).collect();
        match (settings.exports_enabled, labels.is_empty()) {
            (false, _) => out.done(&new, format_args!("Exports to {path} are off.")),
            (true, true) => out.done(&new, format_args!("Exports to {path} are on, for data with no label.")),
            (true, false) => {
                out.done(&new, format_args!("Exports to {path} are on, and may carry {}.", labels.join(", ")))
            }
        }
    }
}

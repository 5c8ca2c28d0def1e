//! Connections and their secrets.

mod approvals;
mod exploring;
mod requests;

use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::connection::{Connection, ConnectionConfig, ENVIRONMENT_PREFIX, Secret};
use outgate_model::ids::Rid;
use outgate_model::label::LabelKind;
use outgate_model::resource::{Resource, ResourceKind};
use outgate_store::ResourceQuery;
use outgate_wire::connections::{
    self as wire, CreateConnection, ExportSettings, ReplaceConnection, UpdateJobLimit, UpdateSecrets, Worker,
};
use outgate_wire::{Page, Paging};

use crate::error::invalid;
use crate::filesystem::folder_of;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

pub(crate) const CONNECTION: &[ResourceKind] = &[ResourceKind::Connection];

/// A configuration as it is stored and shown, and the secrets that were taken out of it.
struct Sifted {
    config: ConnectionConfig,
    secrets: Vec<(&'static str, Secret)>,
}

fn shown(resource: Resource, connection: Connection, approvals_required: bool) -> wire::Connection {
    let listed = |kind| {
        let labels = connection.approvals.iter().map(|approval| &approval.label);
        labels.filter(|label| label.kind == kind).map(|label| label.id.clone()).collect()
    };
    wire::Connection {
        parent_folder_rid: folder_of(&resource),
        rid: resource.rid,
        display_name: resource.name,
        export_settings: ExportSettings {
            exports_enabled: connection.exports_enabled,
            export_enabled_without_markings_validation: false,
            exportable_markings: listed(LabelKind::Marking),
            exportable_organizations: listed(LabelKind::Organization),
            approvals: connection.approvals,
            approvals_required,
        },
        worker: Worker::UnknownWorker,
        job_limit: None,
        configuration: connection.config,
    }
}

impl Session<'_, '_> {
    /// Without the approvals that have expired.
    fn connection_now(&mut self, rid: &Rid) -> Result<Connection> {
        let (mut connection, now) = (self.db.connection(rid)?, self.db.now()?);
        connection.approvals.retain(|approval| approval.holds_at(now));
        Ok(connection)
    }

    fn require_officer_for(&self, what: &str) -> Result<()> {
        if self.is_enrolled(Action::Approve) {
            return Ok(());
        }
        Err(self.forbidden(format!(
            "Only an information security officer can give a connection {what}. Ask one to save it."
        )))
    }
}

impl App {
    fn describe_connection(&self, s: &mut Session<'_, '_>, resource: Resource) -> Result<wire::Connection> {
        let connection = s.connection_now(&resource.rid)?;
        let job_limit = s.db.job_limit(&resource.rid)?;
        Ok(wire::Connection { job_limit, ..shown(resource, connection, self.requires_approvals) })
    }

    fn sift(&self, s: &Session<'_, '_>, mut config: ConnectionConfig) -> Result<Sifted> {
        let malformed = |cause: String| invalid("InvalidConfiguration", cause);
        config.extract_url_password().map_err(|cause| malformed(cause.into()))?;
        let mut secrets = vec![];
        for (name, secret) in config.secrets_mut() {
            let given = std::mem::replace(secret, Secret::AsSecretName(name.into()));
            match &given {
                Secret::AsSecretName(kept) if kept == name => continue,
                Secret::AsSecretName(_) => {
                    return Err(malformed(format!(
                        "The stored secret for {name} is named {name}. Send that name, or a value."
                    ))
                    .into());
                }
                Secret::AsEnvironmentVariable(variable) => {
                    s.require_officer_for("a secret from the server's environment")?;
                    if !variable.starts_with(ENVIRONMENT_PREFIX) || variable.contains(['=', '\0']) {
                        return Err(malformed(format!(
                            "The variable for {name} must be named {ENVIRONMENT_PREFIX}…. Rename it."
                        ))
                        .into());
                    }
                }
                Secret::AsPlaintextValue(_) => {}
            }
            secrets.push((name, given));
        }
        self.engine.connectors.validate(&config).map_err(|error| invalid(error.name(), error.to_string()))?;
        Ok(Sifted { config, secrets })
    }

    fn keep_secrets(&self, s: &mut Session<'_, '_>, rid: &Rid, secrets: &[(&str, Secret)]) -> Result<()> {
        s.note("secretNames", secrets.iter().map(|(name, _)| name).collect::<Vec<_>>());
        Ok(secrets.iter().try_for_each(|(name, secret)| self.engine.vault.keep(s.db, rid, name, secret))?)
    }

    /// With exports off, and nothing exportable.
    fn save_revision(
        &self,
        s: &mut Session<'_, '_>,
        rid: &Rid,
        revision: i64,
        config: ConnectionConfig,
    ) -> Result<()> {
        if config.uses_machine_identity() {
            s.require_officer_for("the server's own cloud identity")?;
        }
        s.note("configuration", &config);
        s.note("revision", revision);
        s.db.save_connection(&Connection {
            rid: rid.clone(),
            revision,
            config,
            exports_enabled: false,
            enabled_by: None,
            approvals: vec![],
        })?;
        Ok(s.db.drop_secrets(rid)?)
    }

    pub fn create_connection(&self, actor: &Actor, request: CreateConnection) -> Result<wire::Connection> {
        let CreateConnection { parent_folder_rid: folder, display_name: name, configuration, .. } = request;
        let op = Op::new("createConnection", Category::ManagementConnections).on("parentFolderRid", &folder);
        self.write(actor, op.with("displayName", &name), |s| {
            let resource = s.create_in(&folder, ResourceKind::Connection, &name)?;
            let Sifted { mut config, secrets } = self.sift(s, configuration)?;
            if config.secrets_mut().len() > secrets.len() {
                let cause = "A new connection has no stored secret to name. Send each as asPlaintextValue.";
                return Err(invalid("InvalidConfiguration", cause).into());
            }
            self.save_revision(s, &resource.rid, 1, config)?;
            self.keep_secrets(s, &resource.rid, &secrets)?;
            self.describe_connection(s, resource)
        })
    }

    pub fn get_connection(&self, actor: &Actor, rid: Rid) -> Result<wire::Connection> {
        self.read(actor, Op::load("getConnection").on("connectionRid", &rid), |s| {
            let resource = s.visible(&rid, CONNECTION)?;
            self.describe_connection(s, resource)
        })
    }

    pub fn list_connections(&self, actor: &Actor, paging: Paging) -> Result<Page<wire::Connection>> {
        let query = ResourceQuery { kind: Some(ResourceKind::Connection), name: None };
        self.read(actor, Op::load("listConnections"), |s| {
            s.resources(query, &paging, |s, resource| self.describe_connection(s, resource))
        })
    }

    pub fn replace_connection(
        &self,
        actor: &Actor,
        rid: Rid,
        request: ReplaceConnection,
    ) -> Result<wire::Connection> {
        let op = Op::new("replaceConnection", Category::ManagementConnections).on("connectionRid", &rid);
        self.write(actor, op.with("displayName", &request.display_name), |s| {
            let resource = s.require(&rid, CONNECTION, Action::Edit)?;
            let resource = s.relocate(resource, None, &request.display_name)?;
            let (old, Sifted { config, secrets }) =
                (s.db.connection(&rid)?, self.sift(s, request.configuration)?);
            if config != old.config {
                s.note("withdrawnApprovals", &old.approvals);
                self.save_revision(s, &rid, old.revision + 1, config)?;
            }
            self.keep_secrets(s, &rid, &secrets)?;
            self.describe_connection(s, resource)
        })
    }

    /// Its approvals stay.
    pub fn update_job_limit(&self, actor: &Actor, rid: Rid, request: UpdateJobLimit) -> Result<()> {
        let op = Op::new("updateJobLimit", Category::ManagementConnections).on("connectionRid", &rid);
        self.write(actor, op.with("jobLimit", request.job_limit), |s| {
            s.require(&rid, CONNECTION, Action::Edit)?;
            if request.job_limit == Some(0) {
                return Err(invalid(
                    "InvalidJobLimit",
                    "jobLimit must be 1 or more. Leave it out for no limit.",
                )
                .into());
            }
            Ok(s.db.set_job_limit(&rid, request.job_limit)?)
        })
    }

    pub fn update_secrets(&self, actor: &Actor, rid: Rid, request: UpdateSecrets) -> Result<()> {
        let op =
            Op::new("updateSecretsForConnection", Category::ManagementConnections).on("connectionRid", &rid);
        self.write(actor, op, |s| {
            s.require(&rid, CONNECTION, Action::Edit)?;
            let known: Vec<_> =
                s.db.connection(&rid)?.config.secrets_mut().into_iter().map(|(name, _)| name).collect();
            let unknown: Vec<_> =
                request.secrets.keys().filter(|name| !known.contains(&name.as_str())).collect();
            if !unknown.is_empty() {
                let cause = format!(
                    "The connection's secrets are named: [{}]. Add another by changing its configuration.",
                    known.join(", ")
                );
                return Err(invalid("SecretNamesDoNotExist", cause)
                    .with("connectionRid", &rid)
                    .with("secretNames", unknown)
                    .into());
            }
            let secrets = request
                .secrets
                .iter()
                .map(|(name, value)| (name.as_str(), Secret::AsPlaintextValue(value.clone())));
            self.keep_secrets(s, &rid, &secrets.collect::<Vec<_>>())
        })
    }
}

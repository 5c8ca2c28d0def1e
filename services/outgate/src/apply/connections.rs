//! Connections, their secrets and their approvals.

use anyhow::{Context, Result, anyhow};
use outgate_model::connection::{ConnectionConfig, Secret};
use outgate_model::ids::{LabelId, Rid};
use outgate_model::resource::ResourceKind::Connection as KIND;
use outgate_wire::connections::{
    Connection, CreateConnection, ExportSettingsUpdate, ReplaceConnection, UpdateExportSettings,
};
use serde_json::{Value, json};

use super::difference::compare;
use super::file;
use super::pass::Pass;
use crate::client::{Directory, collection, route};
use crate::secrets::each_secret;

/// Replaces each value that is `${NAME}` with that variable of this process.
fn fill_variables(value: &mut Value) -> Result<()> {
    match value {
        Value::String(text) => {
            if let Some(name) = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
                let set = std::env::var(name).ok().filter(|value| !value.is_empty());
                *text = set.with_context(|| {
                    format!("The variable {name} is not set. Set it, or write the value in the file.")
                })?;
            }
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(fill_variables),
        Value::Object(fields) => fields.values_mut().try_for_each(fill_variables),
        _ => Ok(()),
    }
}

fn read_configuration(declared: &Value) -> Result<ConnectionConfig> {
    let (mut value, mut has_bare_secret) = (declared.clone(), false);
    fill_variables(&mut value)?;
    each_secret(&mut value, &mut |secret| match secret {
        Value::String(text) => *secret = json!(Secret::AsPlaintextValue(std::mem::take(text))),
        Value::Number(_) | Value::Bool(_) => has_bare_secret = true,
        _ => {}
    });
    anyhow::ensure!(!has_bare_secret, "A secret reads as a number or a boolean. Put it in quotes.");
    let mut configuration: ConnectionConfig = serde_json::from_value(value).context("configuration")?;
    configuration.extract_url_password().map_err(|cause| anyhow!(cause))?;
    Ok(configuration)
}

/// The server never gives a secret back, so only whether there is one can be compared.
fn without_secrets(configuration: &ConnectionConfig) -> Value {
    let mut value = json!(configuration);
    each_secret(&mut value, &mut |secret| *secret = "(secret)".into());
    value
}

/// So that `compare` sees them: here `false`, `[]` and `{}` each mean something else than a setting that is left out.
fn with_empty_settings_as_text(mut before: Value, mut after: Value) -> [Value; 2] {
    let names: Vec<_> =
        [&before, &after].iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys().cloned()).collect();
    for name in &names {
        if before[name] != after[name] && compare(&before[name], &after[name]).is_empty() {
            for setting in [&mut before[name], &mut after[name]].into_iter().filter(|it| !it.is_null()) {
                *setting = setting.to_string().into();
            }
        }
    }
    [before, after]
}

impl Pass<'_> {
    pub fn connection(&mut self, it: &file::Connection) -> Result<Rid> {
        self.resource(KIND, &it.name, &it.roles, |pass, place| {
            let mut configuration = read_configuration(&it.configuration)?;
            let old: Option<Connection> =
                place.rid.as_ref().map(|rid| pass.api.get(&route(KIND, rid))).transpose()?;
            let (before, after) = (
                old.as_ref().map(|old| without_secrets(&old.configuration)),
                without_secrets(&configuration),
            );
            let keeps_approval = before.as_ref() == Some(&after);
            let mut replaces = match before {
                Some(before) => {
                    let [before, after] = with_empty_settings_as_text(before, after);
                    pass.differs(&before, &after)
                }
                None => pass.differs(&before, &after),
            };
            if keeps_approval && pass.update_secrets && !configuration.secrets_mut().is_empty() {
                replaces =
                    pass.differs(&json!({ "secrets": "(stored)" }), &json!({ "secrets": "(declared)" }));
            }
            let display_name = place.name.clone();
            let rid = match &old {
                Some(old) if replaces => {
                    pass.api
                        .put::<Connection>(
                            &route(KIND, &old.rid),
                            &ReplaceConnection { display_name, configuration },
                        )?
                        .rid
                }
                _ => {
                    let request = CreateConnection {
                        parent_folder_rid: place.folder.clone(),
                        display_name,
                        configuration,
                        worker: None,
                    };
                    pass.create(place, collection(KIND), &request)?
                }
            };
            let old = old.map(|old| old.export_settings);
            let old = old.map(|old| {
                settings(old.exports_enabled, old.exportable_markings, old.exportable_organizations)
            });
            let none = settings(false, vec![], vec![]);
            if !keeps_approval && old.as_ref().is_some_and(|old| *old != none) {
                pass.differs(
                    &json!({ "approval": "given" }),
                    &json!({ "approval": "withdrawn, as the configuration changes" }),
                );
            }
            if let Some(approval) = &it.approval {
                pass.approve(&rid, old.filter(|_| keeps_approval).unwrap_or(none), approval)?;
            }
            pass.set_labels(rid, &it.markings, &it.organizations)
        })
    }

    fn approve(&mut self, rid: &Rid, old: ExportSettingsUpdate, it: &file::Approval) -> Result<()> {
        let markings = self.ids(&[Directory::Marking], &it.markings)?;
        let new =
            settings(it.exports_enabled, markings, self.ids(&[Directory::Organization], &it.organizations)?);
        let show = |it: &ExportSettingsUpdate| {
            let (markings, organizations) = (&it.exportable_markings, &it.exportable_organizations);
            json!({ "approval": {
                "exportsEnabled": it.exports_enabled, "markings": markings, "organizations": organizations,
            } })
        };
        if self.differs(&show(&old), &show(&new)) {
            let request = UpdateExportSettings { export_settings: new };
            self.api.post::<Value>(&format!("{}/updateExportSettings", route(KIND, rid)), &request)?;
        }
        Ok(())
    }
}

fn settings(
    enabled: bool,
    mut markings: Vec<LabelId>,
    mut organizations: Vec<LabelId>,
) -> ExportSettingsUpdate {
    for list in [&mut markings, &mut organizations] {
        list.sort();
        list.dedup();
    }
    ExportSettingsUpdate {
        exports_enabled: Some(enabled),
        exportable_markings: Some(markings),
        exportable_organizations: Some(organizations),
        ..ExportSettingsUpdate::default()
    }
}

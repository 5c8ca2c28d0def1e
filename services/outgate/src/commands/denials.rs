//! Says why the gate said no, and which commands would change that.

use outgate_model::decision::{Denial, DenialReason};
use outgate_model::label::{Label, describe_path};
use outgate_model::resource::ResourceKind;
use outgate_wire::connections::Connection;
use outgate_wire::exports::Export;

use crate::client::{Client, route};
use crate::failure::Failure;
use crate::output::{argument, quote};

pub fn of_export(api: &Client, export: &Export, denials: &[Denial]) -> anyhow::Error {
    let [name, data, connection] =
        [&export.rid, &export.dataset_rid, &export.connection_rid].map(|rid| api.word_for(rid));

    let (data_kind, verb) =
        if api.is_stream(&export.dataset_rid) { ("stream", "start") } else { ("dataset", "run") };

    let has = |reason| denials.iter().filter(move |denial| denial.reason == reason);
    let unlisted = has(DenialReason::LabelNotExportable).filter_map(|denial| denial.label.as_ref());
    let options: Vec<_> = unlisted.map(|label| format!(" --{} {}", label.kind, word(label))).collect();
    let mut commands = vec![];
    if !options.is_empty() || has(DenialReason::ExportsDisabled).next().is_some() {
        let found = api.get::<Connection>(&route(ResourceKind::Connection, &export.connection_rid));
        if found.is_ok_and(|found| found.export_settings.approvals_required) {
            let each = if options.is_empty() { &[String::new()][..] } else { &options };
            commands.extend(
                each.iter().map(|option| format!("request create {connection}{option} --reason WHY")),
            );
        } else {
            commands.push(format!("connection allow {connection}{}", options.concat()));
        }
    }
    for denial in denials {
        let user = quote(denial.username.as_deref().unwrap_or("USER"));
        commands.push(match (denial.reason, &denial.label) {
            (DenialReason::CannotReadData, Some(label)) => {
                format!("{} grant {} {user}", label.kind, word(label))
            }
            (DenialReason::CannotReadData, None) => format!("{data_kind} grant {data} {user} --role viewer"),
            (DenialReason::NotConnectionEditor, _) => {
                format!("connection grant {connection} {user} --role editor")
            }
            (DenialReason::UserDeleted, _) => format!("export update {name}"),
            (DenialReason::Recalled, _) => format!("export release {name}"),
            _ => continue,
        });
    }
    // Only the operator can change a policy rule, so running it again would be denied again.
    if has(DenialReason::Policy).next().is_none() {
        commands.push(format!("export {verb} {name}"));
    }
    commands.dedup();

    let mut text = format!("{name} may not send {data} to {connection}.");
    text.extend(denials.iter().map(reason));
    if !commands.is_empty() {
        text.push_str("\nNext:");
        text.extend(commands.iter().map(|command| format!("\n  outgate {command}")));
    }
    Failure::Denied(text).into()
}

fn word(Label { id, name, .. }: &Label) -> String {
    argument(name, id.as_str())
}

fn reason(denial: &Denial) -> String {
    let origin = match denial.path.as_slice() {
        [] => String::new(),
        path => format!(" It comes from {}.", describe_path(path)),
    };
    let ask = match denial.who_can_change.as_slice() {
        [] => String::new(),
        users => format!(" Ask {}.", users.join(" or ")),
    };
    format!("\n- {}{origin}\n  {}{ask}", denial.description, denial.remedy)
}

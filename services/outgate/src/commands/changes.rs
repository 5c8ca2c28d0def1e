//! Shows a change to objects, and follows the build that applies it.

use anyhow::{Result, anyhow};
use indicatif::HumanBytes;
use outgate_model::build::BuildStatus;
use outgate_model::change::{ObjectChangeType, ObjectItem, PlannedObject};
use outgate_model::error::ErrorBody;
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use outgate_wire::builds::Build;
use outgate_wire::objects::{ObjectChange, ResendObjects};

use super::builds::{has_ended, watch};
use super::report::conclude;
use crate::client::{Client, segment};
use crate::failure::{Failure, is_named};
use crate::output::{Format, Printer};

fn route(change: &Rid) -> Result<String> {
    Ok(format!("objectChanges/{}", segment(change.as_str())?))
}

pub fn fetch(api: &Client, change: &Rid) -> Result<ObjectChange> {
    api.get(&route(change)?)
}

/// Gives the gate's refusal its exit code.
pub fn denied(error: anyhow::Error) -> anyhow::Error {
    if is_named(&error, "ExportDenied") { Failure::Denied(error.to_string()).into() } else { error }
}

fn differences(before: &ObjectInfo, after: &PlannedObject) -> String {
    let mut fields = vec![
        ("content type", before.content_type.as_ref(), after.content_type.as_ref()),
        ("storage class", before.storage_class.as_ref(), after.storage_class.as_ref()),
    ];
    let old_names = before
        .metadata
        .keys()
        .filter(|name| !name.starts_with("outgate-") && !after.metadata.contains_key(*name));
    let names = after.metadata.keys().chain(old_names);
    fields.extend(names.map(|name| (name.as_str(), before.metadata.get(name), after.metadata.get(name))));
    let shown = |value: Option<&String>| value.map_or("(none)".to_owned(), |value| format!("{value:?}"));
    let changed = fields.into_iter().filter(|(_, old, new)| old != new);
    let changed: Vec<_> =
        changed.map(|(name, old, new)| format!("{name} {} -> {}", shown(old), shown(new))).collect();
    if changed.is_empty() { "no difference".to_owned() } else { changed.join(", ") }
}

fn effect(kind: ObjectChangeType, item: &ObjectItem) -> String {
    let generation = item.before.as_ref().map(|before| &before.generation);
    let Some(after) = &item.after else {
        return format!("delete generation {}", generation.map_or("", String::as_str));
    };
    if let (ObjectChangeType::Update, Some(before)) = (kind, &item.before) {
        return differences(before, after);
    }
    let sources: Vec<_> =
        item.file_path.iter().chain(item.sources.iter().map(|it| &it.name)).map(String::as_str).collect();
    let facts = [
        Some(HumanBytes(after.size_bytes).to_string()),
        after.content_type.clone(),
        after.crc32c.map(|crc32c| format!("CRC32C {crc32c:08x}")),
        Some(generation.map_or("new".to_owned(), |generation| format!("replaces generation {generation}"))),
    ];
    format!("{kind} {} ({})", sources.join(" + "), facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

pub fn show(out: Printer, change: &ObjectChange) -> Result<()> {
    out.json(change)?;
    let row = |item: &ObjectItem| {
        let status =
            item.reason.map_or(item.status.to_string(), |reason| format!("{} ({reason})", item.status));
        [item.name.clone(), status, effect(change.summary.kind, item)]
    };
    let rows: Vec<_> = change.items.iter().map(row).collect();
    let cells = rows.iter().map(|row| row.iter().map(String::as_str).collect());
    out.grid([vec!["OBJECT", "STATUS", "CHANGE"]].into_iter().chain(cells))?;
    change
        .labels
        .iter()
        .try_for_each(|carried| out.say(format_args!("The data carries the {}.", carried.label)))?;
    let mut causes = change.items.iter().filter_map(|item| Some((&item.name, item.description.as_ref()?)));
    causes.try_for_each(|(name, cause)| out.say(format_args!("{name}: {cause}")))
}

/// Applies a preview or, with `resend`, sends some of its items again.
pub fn send(api: &Client, out: Printer, rid: &Rid, resend: Option<ResendObjects>) -> Result<()> {
    let build: Build = match resend {
        Some(request) => api.post(&format!("{}/resend", route(rid)?), &request)?,
        None => api.act(&format!("{}/apply", route(rid)?))?,
    };
    let (report, change) = (watch(api, &build.rid, has_ended)?, fetch(api, rid)?);
    show(out, &change)?;
    if report.status != BuildStatus::Succeeded && change.items.iter().any(ObjectItem::can_be_resent) {
        out.say(format_args!("To send what did not go through again, run: outgate object resend {rid}"))?;
    }
    let is_incomplete = |error: &ErrorBody| error.error_name == "ObjectChangeIncomplete";
    match report.jobs.iter().find_map(|job| job.error.as_ref().filter(|error| is_incomplete(error))) {
        Some(error) => Err(anyhow!("{error}")),
        None => conclude(api, Printer(Format::Quiet), &report),
    }
}

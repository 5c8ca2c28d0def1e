//! Streams.

use outgate_app::{Actor, App, Result};
use outgate_model::dataset::MASTER;
use outgate_wire::streams::{GetRecords, InView, PublishRecords};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{data, no_such_page, tabs};
use crate::answer::{Answer, done, go, part};
use crate::asked::Asked;
use crate::form::unusable;
use crate::route::{Route, get, post};

const LATEST: u32 = 50;

pub(super) fn routes() -> Vec<Route> {
    vec![
        post("/streams", |app, me, it| {
            go(format!("/streams/{}", app.create_stream(me, it.body()?)?.rid), "Stream created.")
        }),
        get("/streams/{id}", show),
        get("/streams/{id}/{tab}", show),
        post("/streams/{id}/preview", preview),
        post("/streams/{id}/publish", publish),
        post("/streams/{id}/retention", |app, me, it| {
            done(app.set_stream_retention(me, it.rid(), MASTER.into(), it.body()?), "Retention saved.")
        }),
        post("/streams/{id}/replay", |app, me, it| {
            done(
                app.reset_stream(me, it.rid(), MASTER.into(), Default::default()),
                "The stream has a new, empty view.",
            )
        }),
    ]
}

fn show(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    tabs(it, "data/stream.html", app.get_stream(me, it.rid(), MASTER.into())?, |tab| match tab {
        "" => data::overview(it),
        "records" => {
            Ok(json!({ "ends": app.get_end_offsets(me, it.rid(), MASTER.into(), InView::default())? }))
        }
        "schema" | "settings" => Ok(json!({})),
        _ => Err(no_such_page()),
    })
}

fn preview(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let ends = app.get_end_offsets(me, it.rid(), MASTER.into(), InView::default())?;
    let partition = it.field("partition").unwrap_or("0");
    let end = ends.get(partition).and_then(|end| end.parse::<u64>().ok());
    let (end, partition_id) =
        end.zip(partition.parse().ok()).ok_or_else(|| unusable("Choose a partition."))?;
    let start_offset = Some(end.saturating_sub(LATEST.into()));
    let wanted = GetRecords { partition_id, limit: LATEST, start_offset, view_rid: None };
    // As text, so that no number is rounded on the way.
    let rows: Vec<Value> = (app.get_records(me, it.rid(), MASTER.into(), wanted)?.iter().rev())
        .map(|record| json!([record.offset, record.value.get()]))
        .collect();
    part(
        "data/rows.html",
        json!({ "it": { "columns": [{ "name": "Offset" }, { "name": "Record" }], "rows": rows } }),
    )
}

fn publish(app: &App, me: &Actor, it: &Asked) -> Result<Answer> {
    let lines =
        it.field("records").unwrap_or_default().lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let record = |(line, number): (&str, u32)| {
        RawValue::from_string(line.to_owned())
            .map_err(|_| unusable(format!("Line {number} is not JSON. Write one record on each line.")))
    };
    let records = PublishRecords { records: lines.map(record).collect::<Result<_>>()?, view_rid: None };
    done(app.publish_records(me, it.rid(), MASTER.into(), records), "Published.")
}

//! Stacked bars of the bytes that left, by day and connection.

use std::collections::BTreeMap;

use outgate_model::ids::Rid;
use outgate_wire::overview::Overview;
use serde_json::{Value, json};

/// The other connections share one more colour.
const COLOURS: usize = 5;

/// A part's `from` and `size` are fractions of the axis.
pub(crate) fn of(overview: &Overview) -> Value {
    let mut totals = BTreeMap::<&Rid, (u64, u64)>::new();
    for volume in &overview.volumes {
        let (bytes, deliveries) = totals.entry(&volume.connection_rid).or_default();
        (*bytes, *deliveries) = (*bytes + volume.bytes, *deliveries + volume.deliveries);
    }
    let mut ranked: Vec<_> = totals.into_iter().collect();
    ranked.sort_by_key(|(_, total)| std::cmp::Reverse(*total));
    let colour = |rid| ranked.iter().take(COLOURS).position(|(other, _)| *other == rid).unwrap_or(COLOURS);
    let stack = |day| {
        let mut stack = [0; COLOURS + 1];
        for volume in overview.volumes.iter().filter(|volume| volume.day == day) {
            stack[colour(&volume.connection_rid)] += volume.bytes;
        }
        (day, stack)
    };
    let stacks: Vec<_> = overview.days.iter().copied().map(stack).collect();
    let highest = stacks.iter().map(|(_, stack)| stack.iter().sum::<u64>()).max().unwrap_or_default();
    let top = highest.max(4).checked_next_power_of_two().unwrap_or(u64::MAX);
    let bar = |(day, stack): &(outgate_model::DateTime, [u64; COLOURS + 1])| {
        let part = |(colour, bytes): (usize, &u64)| {
            let from = stack[..colour].iter().sum::<u64>() as f64 / top as f64;
            json!({ "colour": colour, "bytes": bytes, "from": from, "size": *bytes as f64 / top as f64 })
        };
        let parts: Vec<_> = stack.iter().enumerate().filter(|(_, bytes)| **bytes > 0).map(part).collect();
        json!({ "day": day.format("%-d %b").to_string(), "parts": parts })
    };
    let mut series = vec![];
    for (place, (rid, (bytes, deliveries))) in ranked.iter().take(COLOURS).enumerate() {
        series.push(json!({ "colour": place, "rid": rid, "bytes": bytes, "deliveries": deliveries }));
    }
    let others = ranked.iter().skip(COLOURS).map(|(_, total)| *total).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    series.extend(
        others.map(|(bytes, count)| json!({ "colour": COLOURS, "bytes": bytes, "deliveries": count })),
    );
    json!({ "top": top, "bars": stacks.iter().map(bar).collect::<Vec<_>>(), "series": series })
}

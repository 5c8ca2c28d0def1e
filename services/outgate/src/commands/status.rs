//! What needs attention.

use anyhow::Result;
use outgate_wire::overview::Overview;

use super::deliveries;
use crate::client::Client;
use crate::output::Printer;

pub fn show(api: &Client, out: Printer) -> Result<()> {
    let found: Overview = api.get("overview")?;
    out.json(&found)?;
    let out = out.for_people();
    let Overview { failures, lagging, requests, out_of_policy, deliveries_checked, .. } = found;
    if failures.len() + lagging.len() + requests.len() + out_of_policy.len() == 0 {
        return out.say("Nothing needs attention.");
    }
    if !failures.is_empty() {
        out.say("Failed, and not mended since:")?;
        let columns = [
            ("ENDED", "/finishedTime"),
            ("OF", "@/targetRid"),
            ("ERROR", "/error/errorName"),
            ("BUILD", "/buildRid"),
        ];
        out.table(api, &failures, &columns)?;
    }
    if !lagging.is_empty() {
        out.say("Streaming exports that are behind:")?;
        out.table(api, &lagging, &[("EXPORT", "@/rid"), ("LAG", "/lag"), ("FAULT", "/lastError")])?;
    }
    if !requests.is_empty() {
        out.say("Requests that are waiting:")?;
        let columns = [
            ("BY", "/requestedByUsername"),
            ("LABEL", "/label/name"),
            ("TO", "@/connectionRid"),
            ("ID", "/rid"),
        ];
        out.table(api, &requests, &columns)?;
    }
    if !out_of_policy.is_empty() {
        out.say(format_args!("Out of policy, among the latest {deliveries_checked} deliveries:"))?;
        deliveries::table(api, out, &out_of_policy)?;
    }
    Ok(())
}

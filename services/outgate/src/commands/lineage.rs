//! `lineage`.

use anyhow::Result;
use clap::Args;
use outgate_model::resource::ResourceKind::{Connection, Dataset, Stream};
use outgate_wire::lineage::{Lineage, LineageWork, Linked, Side};

use crate::client::Client;
use crate::output::{Printer, warn};

#[derive(Args)]
pub struct Show {
    /// A dataset, a stream or a connection
    name: String,
}

impl Show {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let rid = api.resource(&[Dataset, Stream, Connection], &self.name)?.rid;
        let lineage: Lineage = api.get(&format!("datasets/{rid}/lineage"))?;
        out.json(&lineage)?;
        let name = |linked: &Linked| {
            linked.rid.as_ref().map_or("(hidden)".to_owned(), |rid| api.name_of(rid.as_str()))
        };
        let work = |what: &str, way: &str, work: &LineageWork| {
            let to = work
                .connection
                .as_ref()
                .map(|connection| format!(" {way} {}", name(connection)))
                .unwrap_or_default();
            let schedules: String =
                work.schedules.iter().map(|schedule| format!(", started by {}", name(schedule))).collect();
            format!("\n{what} {}{to}{schedules}", name(&work.work))
        };
        // In the order that data flows.
        let mut datasets: Vec<_> = lineage.datasets.iter().enumerate().collect();
        datasets.sort_by_key(|(_, dataset)| {
            dataset.distance as i64 * if dataset.side == Side::Upstream { -1 } else { 1 }
        });
        for (place, dataset) in datasets {
            let mut text = name(&dataset.dataset);
            if dataset.side != Side::Itself {
                text += &format!(" ({})", dataset.side.as_str().to_lowercase());
            }
            for edge in lineage.edges.iter().filter(|edge| edge.to == place) {
                text.extend(
                    lineage
                        .datasets
                        .get(edge.from)
                        .map(|input| format!("\nmade from {}", name(&input.dataset))),
                );
                text.extend(
                    edge.stopped_labels
                        .iter()
                        .map(|id| format!(", without its label {}", api.name_of(id.as_str()))),
                );
            }
            text.extend(dataset.imports.iter().map(|import| work("imported by", "from", import)));
            text.extend(dataset.queries.iter().map(|query| work("written by", "", query)));
            text.extend(dataset.exports.iter().map(|export| work("exported by", "to", export)));
            out.say(text)?;
        }
        if lineage.truncated {
            warn("warning: One side has more than 1,000 datasets. These are the nearest.");
        }
        Ok(())
    }
}

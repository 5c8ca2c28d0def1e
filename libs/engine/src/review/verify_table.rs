//! Compares a mirrored table with the view that was last committed to it.

use futures::{StreamExt, TryStreamExt};
use outgate_connector::Destination;
use outgate_connector::tables::Rows;
use outgate_lake::FileBatch;
use outgate_model::delivery::{Delivery, DeliveryStatus};
use outgate_model::export::TableExport;
use outgate_model::review::Verification;
use outgate_store::FileQuery;

use super::Site;
use crate::failure::unreadable;
use crate::tables::{open_table, read_receipts};
use crate::{Failure, Pinned, Result, Run};

/// Nothing if no load has committed.
pub(super) async fn compare(
    run: &Run,
    pinned: &Pinned,
    site: &Site,
    config: &TableExport,
) -> Result<Option<Verification>> {
    if pinned.state.unfinished.is_some() {
        let cause =
            "A load in parts is unfinished, so the table has only some of its rows. Run the export first.";
        return Err(Failure::refused("LoadUnfinished", cause));
    }
    let Destination::Tables(destination) = run.engine.open(&site.connection).await? else {
        return Err(Failure::wrong_destination());
    };
    // A receipt shows a commit whose reply was lost. An older one, as after a restore, counts for nothing.
    let receipts = read_receipts(&destination, config).await?.unwrap_or_default();
    let has_committed = |delivery: &&Delivery| {
        delivery.status == DeliveryStatus::Delivered
            || receipts.iter().any(|receipt| receipt.job == delivery.job_rid)
    };
    let Some(view) = site.deliveries.iter().find(has_committed).and_then(|last| last.view.as_ref()) else {
        return Ok(None);
    };
    run.note(|record| record.view = Some(view.clone()));
    let files = run.engine.read(|db| Ok(db.files(view, FileQuery::default())?))?;
    let table = open_table(&run.engine, view).await?;
    let rows = table.rows(&files).map_ok(|FileBatch { file, offset, batch }| Rows { file, offset, batch });
    Ok(Some(destination.compare(config, &table.schema(), rows.map_err(unreadable).boxed()).await?))
}

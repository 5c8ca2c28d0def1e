//! Reads a stream's records, which is a way out like any download.

use outgate_model::audit::Category;
use outgate_model::dataset::Input;
use outgate_model::ids::Rid;
use outgate_model::stream::{Batch, StreamView};
use outgate_records::{Unpacked, unpack};
use outgate_wire::streams::{EndOffsets, GetRecords, InView, RecordWithOffset};

use super::{no_such_view, on_stream};
use crate::error::invalid;
use crate::session::{Op, Session};
use crate::{Actor, App, Error, Result};

const MAX_RECORDS: u32 = 10_000;
const REPLY_BYTES: u64 = 8 << 20;

impl Session<'_, '_> {
    /// The view that is named, or else the present one.
    fn stream_view(&mut self, rid: &Rid, branch: &str, named: Option<&Rid>) -> Result<StreamView> {
        let (_, present) = self.stream(rid, branch, None)?;
        let Some(named) = named else { return Ok(present) };
        self.db
            .find_stream_view(rid, named)?
            .ok_or_else(|| no_such_view(named, "The stream has no such view."))
    }
}

impl App {
    pub fn get_end_offsets(
        &self,
        actor: &Actor,
        rid: Rid,
        branch: String,
        query: InView,
    ) -> Result<EndOffsets> {
        self.read(actor, on_stream(Op::load("getEndOffsetsForStream"), &rid, &branch), |s| {
            let ends = s.stream_view(&rid, &branch, query.view_rid.as_ref())?.end_offsets;
            Ok(ends
                .iter()
                .enumerate()
                .map(|(partition, end)| (partition.to_string(), end.to_string()))
                .collect())
        })
    }

    pub fn get_records(
        &self,
        actor: &Actor,
        rid: Rid,
        branch: String,
        query: GetRecords,
    ) -> Result<Vec<RecordWithOffset>> {
        let op = on_stream(Op::new("getRecordsFromStream", Category::DataLoad), &rid, &branch);
        let (partition, limit) = (query.partition_id, query.limit.min(MAX_RECORDS));
        let (view, start, batches) = self.write(actor, op.with("partitionId", partition), |s| {
            let view = s.stream_view(&rid, &branch, query.view_rid.as_ref())?;
            let decision = s.clear_download(&rid, None)?;
            let first_kept = *view.start_offsets.get(partition as usize).ok_or_else(|| {
                let cause =
                    format!("The stream's partitions are numbered from 0 to {}.", view.partitions() - 1);
                invalid("InvalidPartitionId", cause).with("partitionId", partition)
            })?;
            let start = query.start_offset.unwrap_or_default().max(first_kept);
            let batches =
                s.db.partition_batches(&rid, (view.number, partition), (start, limit), REPLY_BYTES)?;
            let end = batches.last().map_or(start, |last| last.first_offset + last.records.count);
            if !batches.is_empty() {
                s.record_download(&rid, vec![Input::whole(rid.clone())], &decision)?;
            }
            s.note("decision", decision);
            s.note("viewRid", &view.rid);
            s.note("startOffset", start);
            s.note("endOffset", end.min(start.saturating_add(limit.into())));
            Ok((view, start, batches))
        })?;
        let mut records = vec![];
        for Batch { first_offset, records: packed, .. } in batches {
            let Unpacked { bytes, spans } = unpack(&view, packed).map_err(Error::internal)?;
            let wanted = (first_offset..).zip(spans).filter(|(offset, _)| *offset >= start);
            for (offset, span) in wanted.take(limit as usize - records.len()) {
                let value = serde_json::from_slice(&bytes[span.value]).map_err(Error::internal)?;
                records.push(RecordWithOffset { offset: offset.to_string(), value });
            }
        }
        Ok(records)
    }
}

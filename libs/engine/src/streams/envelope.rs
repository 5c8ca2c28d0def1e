//! From records as JSON to records as they leave: their keys, headers and format.

use outgate_connector::streams::Records;
use outgate_gate::Clearance;
use outgate_model::stream::{RecordFormat, Span};
use outgate_proto::Record;
use outgate_proto::record::Origin;
use outgate_records::{Key, RecordError, Unpacked};
use outgate_store::StoreError;
use prost::Message;

use super::damaged;
use crate::Result;

/// `origin` is that of the first record. With no `key`, they keep those that they have.
pub(super) fn wrap(
    Unpacked { bytes, spans }: Unpacked,
    origin: Origin,
    key: Option<&Key>,
    format: RecordFormat,
    cleared: &Clearance,
) -> Result<Records> {
    let mut envelope = Record {
        json: String::new(),
        labels: crate::pass::sent_labels(cleared.decision()),
        origin: Some(origin.clone()),
    };
    let mut records = headed(origin);
    records
        .headers
        .push(("outgate.labels", serde_json::to_string(&envelope.labels).map_err(StoreError::from)?));
    if key.is_none() && format == RecordFormat::Json {
        return Ok(Records { bytes, spans, ..records });
    }
    let out = &mut records.bytes;
    out.reserve(bytes.len());
    for span in spans {
        let json = str::from_utf8(&bytes[span.value]).map_err(|_| damaged(RecordError::Damaged))?;
        let key = match key {
            Some(key) => key.of(json).map_err(damaged)?.map(|key| append(out, key.as_bytes())),
            None => span.key.map(|key| append(out, &bytes[key])),
        };
        let value = match format {
            RecordFormat::Json => append(out, json.as_bytes()),
            RecordFormat::Protobuf => append(out, &encode_next(&mut envelope, json)),
        };
        records.spans.push(Span { key, value });
    }
    Ok(records)
}

fn headed(origin: Origin) -> Records {
    match origin {
        Origin::Stream(from) => Records {
            headers: vec![
                ("outgate.stream", from.stream_rid),
                ("outgate.view", from.view_rid),
                ("outgate.partition", from.partition.to_string()),
            ],
            counter: ("outgate.offset", from.offset),
            lane: from.partition,
            ..Records::default()
        },
        Origin::Dataset(from) => Records {
            // A file's rows stay in order, and files spread over the topic.
            lane: crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, from.file.as_bytes()) as u32,
            headers: vec![
                ("outgate.dataset", from.dataset_rid),
                ("outgate.transaction", from.transaction_rid),
                ("outgate.file", from.file),
            ],
            counter: ("outgate.row", from.row),
            ..Records::default()
        },
    }
}

fn encode_next(envelope: &mut Record, json: &str) -> Vec<u8> {
    json.clone_into(&mut envelope.json);
    let encoded = envelope.encode_to_vec();
    match &mut envelope.origin {
        Some(Origin::Stream(from)) => from.offset += 1,
        Some(Origin::Dataset(from)) => from.row += 1,
        None => {}
    }
    encoded
}

fn append(out: &mut Vec<u8>, bytes: &[u8]) -> std::ops::Range<usize> {
    out.extend_from_slice(bytes);
    out.len() - bytes.len()..out.len()
}

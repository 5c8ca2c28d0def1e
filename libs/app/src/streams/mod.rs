//! Streams: making, replaying and describing them.

mod publish;
mod read;

use std::time::Duration;

use outgate_engine::Pinned;
use outgate_engine::streams::{SENDING, hold_places, status};
use outgate_gate::Action;
use outgate_model::audit::Category;
use outgate_model::build::JobStatus;
use outgate_model::dataset::MASTER;
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::Rid;
use outgate_model::resource::ResourceKind;
use outgate_model::stream::{MAX_PARTITIONS, Retention, Stream, StreamSchema, StreamStatus, StreamView};
use outgate_records::RecordError;
use outgate_store::required;
use outgate_wire::builds::JobReport;
use outgate_wire::streams::{self as wire, CreateStream, ResetStream, StreamingDataset};

use crate::error::{invalid, not_found, unsupported};
use crate::session::{Op, Session};
use crate::{Actor, App, Error, Result, blocking};

const STREAM: &[ResourceKind] = &[ResourceKind::Stream];
const RETENTION_INTERVAL: Duration = Duration::from_secs(1);

/// With the parameters that Foundry's errors have.
fn on_stream(op: Op, rid: &Rid, branch: &str) -> Op {
    op.on("datasetRid", rid).with("streamBranchName", branch)
}

impl Session<'_, '_> {
    /// The stream and its present view, if the user may see it and, given an action, take that.
    fn stream(&mut self, rid: &Rid, branch: &str, action: Option<Action>) -> Result<(Stream, StreamView)> {
        let as_stream = |body: Box<ErrorBody>| {
            let named = ErrorBody { error_name: "StreamNotFound".into(), ..*body };
            Box::new(named.with("streamBranchName", branch))
        };
        let found = match action {
            Some(action) => self.require(rid, STREAM, action),
            None => self.visible(rid, STREAM),
        };
        found.map_err(|error| match error {
            Error::Denied(body) if body.error_code == ErrorCode::NotFound => Error::Denied(as_stream(body)),
            Error::Refused(body) if body.error_code == ErrorCode::NotFound => Error::Refused(as_stream(body)),
            other => other,
        })?;
        if branch != MASTER {
            let missing = not_found("StreamNotFound", format!("A stream has only the branch {MASTER}."));
            return Err(missing.with("datasetRid", rid).with("streamBranchName", branch).into());
        }
        let stream = required(self.db.stream(rid)?, rid)?;
        let view = self.db.stream_view(rid, stream.view)?;
        Ok((stream, view))
    }

    /// Nothing for an export of a dataset.
    pub fn stream_status(
        &mut self,
        pinned: &Pinned,
        last_job: Option<&JobReport>,
    ) -> Result<Option<StreamStatus>> {
        let last_error = last_job.and_then(|job| match job.job_status {
            JobStatus::Running if job.phase.as_deref() == Some(SENDING) => None,
            JobStatus::Running | JobStatus::Waiting => {
                job.attempts.iter().rev().find_map(|attempt| attempt.error.clone())
            }
            _ => job.error.as_ref().map(|error| error.error_description.clone()),
        });
        Ok(status(self.db, pinned)?.map(|status| StreamStatus { last_error, ..status }))
    }

    fn add_view(&mut self, stream: &mut Stream, view: &StreamView) -> Result<()> {
        self.note("viewRid", &view.rid);
        self.note("partitionsCount", view.partitions());
        Ok(self.db.add_stream_view(stream, view)?)
    }
}

impl App {
    pub fn create_stream(&self, actor: &Actor, request: CreateStream) -> Result<StreamingDataset> {
        let CreateStream { name, parent_folder_rid, .. } = request;
        let op = Op::new("createStreamingDataset", Category::MetaDataCreate)
            .on("parentFolderRid", &parent_folder_rid);
        self.write(actor, op.with("name", &name), |s| {
            let rid = s.create_in(&parent_folder_rid, ResourceKind::Stream, &name)?.rid;
            if request.branch_name.is_some_and(|branch| branch != MASTER) {
                return Err(unsupported("branchName", "A stream has only the branch master.").into());
            }
            let mut stream = Stream::new(rid.clone(), request.retention.unwrap_or_default());
            let view = StreamView {
                stream_type: request.stream_type.unwrap_or_default(),
                compressed: request.compressed.unwrap_or_default(),
                ..next_view(&stream, request.schema, request.partitions_count.unwrap_or(1))?
            };
            s.add_view(&mut stream, &view)?;
            Ok(StreamingDataset { rid, name, parent_folder_rid })
        })
    }

    pub fn get_stream(&self, actor: &Actor, rid: Rid, branch: String) -> Result<wire::Stream> {
        self.read(actor, on_stream(Op::load("getStream"), &rid, &branch), |s| {
            let (stream, view) = s.stream(&rid, &branch, None)?;
            Ok(describe(&stream, view))
        })
    }

    /// A replay. Earlier views keep their records for as long as the retention says.
    pub fn reset_stream(
        &self,
        actor: &Actor,
        rid: Rid,
        branch: String,
        request: ResetStream,
    ) -> Result<wire::Stream> {
        self.write(actor, on_stream(Op::new("resetStream", Category::DataTransform), &rid, &branch), |s| {
            let (mut stream, old) = s.stream(&rid, &branch, Some(Action::Edit))?;
            let partitions = request.partitions_count.unwrap_or(old.partitions());
            let view = StreamView {
                stream_type: request.stream_type.unwrap_or(old.stream_type),
                compressed: request.compressed.unwrap_or(old.compressed),
                ..next_view(&stream, request.schema.unwrap_or(old.schema), partitions)?
            };
            hold_places(s.db, &stream)?;
            s.add_view(&mut stream, &view)?;
            Ok(describe(&stream, view))
        })
    }

    /// It can destroy records, so it is an owner's to set.
    pub fn set_stream_retention(
        &self,
        actor: &Actor,
        rid: Rid,
        branch: String,
        retention: Retention,
    ) -> Result<wire::Stream> {
        let op = on_stream(Op::new("setStreamRetention", Category::MetaDataUpdate), &rid, &branch);
        self.write(actor, op.with("retention", retention), |s| {
            let (stream, view) = s.stream(&rid, &branch, Some(Action::Manage))?;
            if retention.drop_unsent && s.db.audit_feed(&rid)?.is_some() {
                return Err(s.forbidden("That is a feed of the audit log, whose lines are never dropped unsent. Leave dropUnsent out."));
            }
            let stream = Stream { retention, ..stream };
            s.db.save_stream(&stream)?;
            Ok(describe(&stream, view))
        })
    }

    pub(crate) async fn keep_retention(self) {
        loop {
            tokio::time::sleep(RETENTION_INTERVAL).await;
            let app = self.clone();
            if let Err(error) = blocking(move || Ok(app.engine.apply_retention()?)).await {
                tracing::warn!(%error, "The streams' retention could not be applied");
            }
        }
    }
}

fn next_view(stream: &Stream, schema: StreamSchema, partitions: u32) -> Result<StreamView> {
    if !(1..=MAX_PARTITIONS).contains(&partitions) {
        let cause = format!("A stream has from 1 to {MAX_PARTITIONS} partitions.");
        return Err(invalid("InvalidPartitionsCount", cause).with("partitionsCount", partitions).into());
    }
    outgate_records::check_schema(&schema).map_err(|error| refusal(error, &stream.rid))?;
    Ok(StreamView::next(stream, schema, partitions))
}

fn describe(stream: &Stream, view: StreamView) -> wire::Stream {
    wire::Stream {
        branch_name: MASTER.to_owned(),
        partitions_count: view.partitions(),
        schema: view.schema,
        view_rid: view.rid,
        stream_type: view.stream_type,
        compressed: view.compressed,
        retention: stream.retention,
    }
}

fn refusal(error: RecordError, stream: &Rid) -> Error {
    let cause = error.to_string();
    Error::from(match error {
        RecordError::Schema(_) => {
            invalid("InvalidSchema", &cause).with("errorType", "InvalidStreamSchema").with("message", &cause)
        }
        RecordError::Mismatch { index, field, .. } => invalid("RecordDoesNotMatchStreamSchema", cause)
            .with("datasetRid", stream)
            .with("branchName", MASTER)
            .with("recordIndex", index)
            .with("field", field),
        RecordError::NotArrow | RecordError::CompressedArrow => invalid("InvalidArrowStream", cause),
        RecordError::TooLarge => ErrorBody::new(ErrorCode::RequestEntityTooLarge, "RecordTooLarge", cause),
        RecordError::Damaged => return Error::internal(error),
    })
}

fn no_such_view(view: &Rid, cause: &str) -> Error {
    not_found("ViewNotFound", cause).with("viewRid", view).into()
}

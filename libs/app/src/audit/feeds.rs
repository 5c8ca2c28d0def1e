//! Copies the log into a dataset or a stream, from where ordinary exports take it through the gate.

use std::time::Duration;

use bytes::Bytes;
use outgate_gate::Action;
use outgate_model::audit::{AuditFeed, Category};
use outgate_model::dataset::{MASTER, TransactionType};
use outgate_model::ids::Rid;
use outgate_model::label::LabelKind;
use outgate_model::resource::ResourceKind;
use outgate_model::stream::{Retention, Stream, StreamSchema, StreamView};
use outgate_store::{AuditQuery, Db, Staged, required};
use outgate_wire::audit::CreateAuditFeed;
use outgate_wire::{Page, Paging};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::LINES_AT_ONCE;
use crate::error::{invalid, not_found};
use crate::paging::page_of;
use crate::session::Op;
use crate::{Actor, App, Change, Error, Result, blocking};

const DEFAULT_INTERVAL_SECONDS: u32 = 60;
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const BYTES_AT_ONCE: usize = 8 << 20;
/// A longer line is split, so that no event is too large for a broker and holds up those after it.
const PART_BYTES: usize = 128 << 10;

/// Every record has the same key, so that a topic keeps their order.
fn stream_schema() -> Result<StreamSchema> {
    let fields = [
        ("log", "string"),
        ("sequence", "long"),
        ("part", "integer"),
        ("text", "string"),
        ("checkpoint", "string"),
    ];
    let fields = fields.map(|(name, kind)| {
        json!({ "name": name, "schema": { "nullable": name == "checkpoint", "dataType": { "type": kind } } })
    });
    serde_json::from_value(json!({ "fields": fields, "keyFieldNames": ["log"] })).map_err(Error::internal)
}

/// Consecutive lines, and a checkpoint of the last.
struct Stretch {
    lines: Vec<(i64, String)>,
    last: i64,
    checkpoint: String,
}

impl Stretch {
    fn files(&self) -> [(String, Bytes); 2] {
        let (first, last) = (self.lines.first().map_or(0, |line| line.0), self.last);
        let text: String = self.lines.iter().flat_map(|(_, line)| [line, "\n"]).collect();
        [
            (format!("log/{first:012}-{last:012}.jsonl"), text.into()),
            (format!("checkpoints/{last:012}.json"), format!("{}\n", self.checkpoint).into()),
        ]
    }

    fn records(&self) -> Vec<String> {
        let mut records = vec![];
        for (sequence, line) in &self.lines {
            let line = format!("{line}\n");
            let (mut rest, mut part) = (line.as_str(), 0);
            while !rest.is_empty() {
                let text;
                (text, rest) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
                let checkpoint = (rest.is_empty() && *sequence == self.last).then_some(&self.checkpoint);
                let record = json!({ "log": "audit", "sequence": sequence, "part": part, "text": text, "checkpoint": checkpoint });
                records.push(record.to_string());
                part += 1;
            }
        }
        records
    }
}

impl App {
    pub fn create_audit_feed(&self, actor: &Actor, request: CreateAuditFeed) -> Result<AuditFeed> {
        let op = Op::new("createAuditFeed", Category::DataCreate).also(Category::ManagementMarkings);
        self.write(actor, op.on("parentFolderRid", &request.parent_folder_rid).with("feed", &request), |s| {
            s.require_enrollment(Action::Audit)?;
            let CreateAuditFeed { name, parent_folder_rid, marking_id, is_stream, interval_seconds } =
                request;
            let interval_seconds = interval_seconds.unwrap_or(DEFAULT_INTERVAL_SECONDS);
            if interval_seconds == 0 {
                return Err(invalid("InvalidInterval", "intervalSeconds must be 1 or more.").into());
            }
            let kind = if is_stream { ResourceKind::Stream } else { ResourceKind::Dataset };
            let rid = s.create_in(&parent_folder_rid, kind, &name)?.rid;
            if is_stream {
                let mut stream = Stream::new(rid.clone(), Retention::default());
                let view = StreamView::next(&stream, stream_schema()?, 1);
                s.db.add_stream_view(&mut stream, &view)?;
            } else {
                s.db.add_branch(&rid, MASTER, None)?;
            }
            s.change_labels(&rid, Change::Add, LabelKind::Marking, &[marking_id])?;
            let feed = AuditFeed { rid, is_stream, interval_seconds, sequence: 0, next_time: s.db.now()? };
            s.db.save_audit_feed(&feed)?;
            Ok(feed)
        })
    }

    pub fn list_audit_feeds(&self, actor: &Actor, paging: Paging) -> Result<Page<AuditFeed>> {
        self.read(actor, Op::load("listAuditFeeds"), |s| {
            s.require_enrollment(Action::Audit)?;
            page_of(&paging, s.db.audit_feeds()?)
        })
    }

    /// Its dataset or stream stays, as an ordinary one.
    pub fn delete_audit_feed(&self, actor: &Actor, rid: Rid) -> Result<()> {
        self.write(actor, Op::new("deleteAuditFeed", Category::MetaDataDelete).on("datasetRid", &rid), |s| {
            s.require_enrollment(Action::Audit)?;
            let missing =
                || not_found("AuditFeedNotFound", "That is not a feed of the audit log. List the feeds.");
            s.db.audit_feed(&rid)?.ok_or_else(missing)?;
            Ok(s.db.delete_audit_feed(&rid)?)
        })
    }

    pub(crate) async fn keep_feeding(self) {
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            let app = self.clone();
            if let Err(error) = blocking(move || app.fill_feeds()).await {
                tracing::warn!(%error, "The audit log could not be copied into its feeds");
            }
        }
    }

    fn fill_feeds(&self) -> Result<()> {
        let (feeds, now) = self.engine.store.read(|db| Ok::<_, Error>((db.audit_feeds()?, db.now()?)))?;
        feeds
            .iter()
            .filter(|feed| feed.next_time <= now)
            .map(|feed| self.fill(feed))
            .fold(Ok(()), Result::and)
    }

    fn next_stretch(&self, after: i64) -> Result<Option<Stretch>> {
        let (mut lines, mut bytes, mut last) = (vec![], 0, after);
        while bytes < BYTES_AT_ONCE {
            let more = self
                .engine
                .store
                .read(|db| db.audit_lines(&AuditQuery::default(), Some(last), LINES_AT_ONCE))?;
            if more.is_empty() {
                break;
            }
            for (sequence, line) in more {
                if bytes < BYTES_AT_ONCE {
                    (bytes, last) = (bytes + line.len(), sequence);
                    lines.push((sequence, line));
                }
            }
        }
        let Some((_, line)) = lines.last() else { return Ok(None) };
        let checkpoint = serde_json::to_string(&self.sign(last, hex::encode(Sha256::digest(line))));
        Ok(Some(Stretch { checkpoint: checkpoint.map_err(Error::internal)?, lines, last }))
    }

    /// The lines and the feed's position commit together, so of several workers only one adds them.
    fn fill(&self, feed: &AuditFeed) -> Result<()> {
        let Some(stretch) = self.next_stretch(feed.sequence)? else { return Ok(()) };
        let advance = |db: &mut Db<'_>| -> Result<bool> {
            if db.audit_feed(&feed.rid)?.as_ref() != Some(feed) {
                return Ok(false);
            }
            let is_behind = db.audit_head()?.0 - stretch.last > LINES_AT_ONCE;
            let pause = Duration::from_secs(if is_behind { 0 } else { feed.interval_seconds.into() });
            let next_time = db.now()? + pause;
            db.save_audit_feed(&AuditFeed { sequence: stretch.last, next_time, ..feed.clone() })?;
            Ok(true)
        };
        if feed.is_stream {
            self.add_records(&feed.rid, &stretch, advance)
        } else {
            self.add_files(&feed.rid, &stretch, advance)
        }
    }

    fn add_records(
        &self,
        rid: &Rid,
        stretch: &Stretch,
        advance: impl Fn(&mut Db<'_>) -> Result<bool>,
    ) -> Result<()> {
        let present = |db: &mut Db<'_>| {
            let stream = required(db.stream(rid)?, rid)?;
            db.stream_view(rid, stream.view).map(|view| (stream, view))
        };
        let (_, view) = self.engine.store.read(present)?;
        let batches = outgate_records::pack_json(&view, stretch.records().iter().map(String::as_str));
        let batches = batches.map_err(Error::internal)?;
        let next_batch = self.engine.store.write(|db| {
            let (mut stream, mut view) = present(db)?;
            if advance(db)? {
                db.append_records(&mut stream, &mut view, &batches)?;
            }
            Ok::<_, Error>(stream.next_batch)
        })?;
        self.engine.streams.published(rid, next_batch);
        Ok(())
    }

    fn add_files(
        &self,
        rid: &Rid,
        stretch: &Stretch,
        advance: impl Fn(&mut Db<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut files = vec![];
        for (path, bytes) in stretch.files() {
            let blob = self.runtime.block_on(async {
                let mut writer = self.engine.lake.writer().await?;
                writer.write(bytes).await?;
                writer.finish().await
            })?;
            files.push(Staged { path, blob: Some(blob) });
        }
        let is_added = self.engine.store.write(|db| {
            if !advance(db)? {
                return Ok::<_, Error>(false);
            }
            let (branch, maker) =
                (required(db.branch(rid, MASTER)?, rid)?, required(db.resource(rid)?, rid)?.created_by);
            let open = db.open_transaction(branch, TransactionType::Append, vec![], &maker)?;
            files.iter().try_for_each(|file| db.stage(&open.rid, file))?;
            db.commit_transaction(open)?;
            Ok(true)
        })?;
        if is_added {
            self.wake();
        } else {
            self.discard(files.into_iter().filter_map(|file| file.blob));
        }
        Ok(())
    }
}

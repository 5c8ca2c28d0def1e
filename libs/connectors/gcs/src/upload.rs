//! Sends one file, in one request or in pieces. Its CRC32C goes ahead of it, and Google makes no object of
//! bytes that have another.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, stream};
use outgate_connector::files::OutgoingFile;
use outgate_connector::objects::{UploadSession, UploadState};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_google::resumable::{Piece, Progress, QUANTUM, session_uri};
use outgate_google::{Answer, parse};
use outgate_model::object::ObjectInfo;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Method, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::Bucket;
use crate::resource::{Resource, checksum_text};

/// As a condition on the generation.
pub const NO_OBJECT: &str = "0";
const PIECE: u64 = 64 * QUANTUM;

pub struct Upload<'a> {
    pub bucket: &'a Bucket,
    pub name: String,
    pub file: &'a OutgoingFile,
    pub metadata: BTreeMap<String, String>,
    pub content_type: Option<&'a str>,
    pub if_generation: Option<&'a str>,
}

impl Upload<'_> {
    fn action(&self) -> String {
        self.bucket.location.action("write", &self.name)
    }

    fn fault(&self, kind: ErrorKind, why: &str) -> ConnectorError {
        ConnectorError::new(kind, format!("Could not {}: {why}.", self.action()))
    }

    fn content_type(&self) -> &str {
        self.content_type.unwrap_or("application/octet-stream")
    }

    fn resource(&self) -> Value {
        let (name, metadata, crc32c) = (&self.name, &self.metadata, checksum_text(self.file.crc32c));
        json!({ "name": name, "contentType": self.content_type(), "metadata": metadata, "crc32c": crc32c })
    }

    fn start(&self, upload_type: &str) -> RequestBuilder {
        let request = self.bucket.api.request(Method::POST, self.bucket.location.upload_url());
        request.query(&[("uploadType", Some(upload_type)), ("ifGenerationMatch", self.if_generation)])
    }

    async fn written(&self, reply: Response) -> Answer<ObjectInfo> {
        let object = parse::<Resource>(&self.action(), reply).await?.under(&self.bucket.location.prefix);
        if (object.size_bytes, object.crc32c) != (self.file.size, Some(self.file.crc32c)) {
            return Err(self
                .fault(ErrorKind::Corrupted, "the store has kept other bytes than were sent")
                .into());
        }
        Ok(object)
    }

    pub async fn send_whole(&self) -> Answer<ObjectInfo> {
        // No file holds its own hash.
        let boundary = &self.file.sha256;
        let part = |media_type: &str| format!("--{boundary}\r\nContent-Type: {media_type}\r\n\r\n");
        let head = format!(
            "{}{}\r\n{}",
            part("application/json; charset=UTF-8"),
            self.resource(),
            part(self.content_type())
        );
        let tail = format!("\r\n--{boundary}--");
        let length = (head.len() + tail.len()) as u64 + self.file.size;
        let [head, tail] = [head, tail].map(|text| stream::iter([Ok(Bytes::from(text))]));
        let request = (self.start("multipart"))
            .header(CONTENT_TYPE, format!("multipart/related; boundary={boundary}"))
            .header(CONTENT_LENGTH, length)
            .body(Body::wrap_stream(head.chain(self.file.whole().read()).chain(tail)));
        self.written(self.bucket.api.send(&self.action(), request).await?).await
    }

    pub async fn begin(&self) -> Answer<UploadSession> {
        let request = || {
            (self.start("resumable"))
                .header("x-upload-content-type", self.content_type())
                .header("x-upload-content-length", self.file.size)
                .json(&self.resource())
        };
        let reply = self.bucket.api.send_patiently(&self.action(), request).await?;
        let uri = session_uri(&reply, &self.bucket.location.endpoint);
        Ok(UploadSession(uri.ok_or_else(|| self.fault(ErrorKind::Refused, "no upload URI came"))?))
    }

    pub async fn state(&self, session: &UploadSession) -> Answer<UploadState> {
        self.exchange(session, Piece::none(Some(self.file.size))).await
    }

    pub async fn send_piece(&self, session: &UploadSession, start: u64) -> Answer<UploadState> {
        let end = self.file.size.min(start.saturating_add(PIECE));
        if start >= end {
            return Err(self
                .fault(ErrorKind::Busy, "the store has every byte, and has not made the object")
                .into());
        }
        let body = Body::wrap_stream(self.file.span(start..end).await?.read());
        match self
            .exchange(session, Piece { start, length: end - start, body, total: Some(self.file.size) })
            .await?
        {
            UploadState::Partly { bytes_done } if bytes_done <= start => {
                Err(self.fault(ErrorKind::Busy, "the store kept nothing of a piece").into())
            }
            state => Ok(state),
        }
    }

    async fn exchange(&self, session: &UploadSession, piece: Piece) -> Answer<UploadState> {
        Ok(match piece.send(&self.bucket.api, &self.action(), &session.0).await? {
            Progress::Done(reply) => UploadState::Done(self.written(reply).await?),
            Progress::Holds(bytes_done) => UploadState::Partly { bytes_done },
            Progress::Gone => UploadState::Gone,
        })
    }
}

impl Bucket {
    /// Google's answer to a cancel is 499, and any other of 4xx says that the upload has ended already.
    pub async fn cancel(&self, session: &UploadSession) -> Result<()> {
        let request = || self.api.request(Method::DELETE, &session.0).header(CONTENT_LENGTH, 0);
        match self.api.send_patiently("cancel an upload", request).await {
            Err(fault) if !matches!(fault.status, Some(400 | 404 | 410 | 412 | 499)) => Err(fault.error),
            _ => Ok(()),
        }
    }
}

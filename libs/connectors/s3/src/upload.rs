//! Sends one file, in one request or in parts.

use std::collections::HashMap;
use std::future::ready;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use aws_sdk_s3::config::Builder;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use aws_sdk_s3::types::{ChecksumAlgorithm, ChecksumType, CompletedMultipartUpload, CompletedPart};
use futures::{StreamExt, TryStreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use outgate_connector::checked::Span;
use outgate_connector::files::OutgoingFile;
use outgate_connector::{ConnectorError, ErrorKind, Result};
use sync_wrapper::SyncStream;

use crate::errors::explain;
use crate::{Bucket, STREAMS};

/// A file up to this size is read first, so that it leaves with its headers in one write.
const SMALL: u64 = 256 << 10;

pub struct Upload<'a> {
    pub bucket: &'a Bucket,
    pub key: String,
    pub file: &'a OutgoingFile,
    pub metadata: HashMap<String, String>,
    pub content_type: Option<String>,
    pub needs: Needs,
    pub retries: Retries,
}

/// What must be at the key for a write to happen.
pub enum Needs {
    Nothing,
    FreeName,
    Version(String),
}

impl Needs {
    pub fn if_none_match(&self) -> Option<String> {
        matches!(self, Self::FreeName).then(|| "*".into())
    }

    pub fn if_match(&self) -> Option<String> {
        if let Self::Version(tag) = self { Some(tag.clone()) } else { None }
    }
}

/// Whether the request that makes an object visible is repeated after a fault.
#[derive(Clone, Copy)]
pub enum Retries {
    Usual,
    None,
}

impl Retries {
    pub fn config(self) -> Builder {
        match self {
            Self::Usual => Builder::new(),
            Self::None => Builder::new().retry_config(RetryConfig::disabled()),
        }
    }
}

/// The SDK does not hash a body that is a stream: the request's signature covers its checksum instead.
fn body(span: Span) -> ByteStream {
    ByteStream::new(SdkBody::retryable(move || {
        SdkBody::from_body_1_x(StreamBody::new(SyncStream::new(span.read().map_ok(Frame::data))))
    }))
}

impl Upload<'_> {
    /// Returns the object's entity tag.
    pub async fn send(&self) -> Result<Option<String>> {
        if self.bucket.parts.splits(self.file.size) {
            // Boxed, so that the many small puts do not carry its state.
            Box::pin(self.send_in_parts()).await
        } else {
            self.send_whole().await
        }
    }

    fn action(&self) -> String {
        self.bucket.action("write", &self.key)
    }

    fn checksum(&self, crc32c: u32) -> Option<String> {
        self.bucket.send_checksums.then(|| aws_smithy_types::base64::encode(crc32c.to_be_bytes()))
    }

    fn checksum_type(&self) -> Option<ChecksumType> {
        self.bucket.send_checksums.then_some(ChecksumType::FullObject)
    }

    pub async fn send_whole(&self) -> Result<Option<String>> {
        let (client, span, _turn) = if self.file.size <= SMALL {
            (&self.bucket.clients.quick, self.file.whole().buffered().await?, None)
        } else {
            (&self.bucket.clients.bulk, self.file.whole(), Some(self.bucket.streams.acquire().await))
        };
        let request = client
            .put_object()
            .bucket(self.bucket.name())
            .key(&self.key)
            .set_metadata(Some(self.metadata.clone()))
            .set_content_type(self.content_type.clone())
            .set_if_none_match(self.needs.if_none_match())
            .set_if_match(self.needs.if_match())
            .set_checksum_crc32_c(self.checksum(span.crc32c))
            .content_length(span.size().cast_signed())
            .body(body(span));
        let request = request.customize().config_override(self.retries.config());
        Ok(request.send().await.map_err(|error| explain(&self.action(), error))?.e_tag)
    }

    async fn send_in_parts(&self) -> Result<Option<String>> {
        // Where this cannot abort, the first error is the one to report, and `clean_up` tries again.
        let id = match self.begin().await {
            Ok(id) => id,
            Err(error) if error.kind == ErrorKind::Unreachable => {
                let _ = self.bucket.abort_all(&self.key).await;
                return Err(error);
            }
            Err(error) => return Err(error),
        };
        let outcome = self.finish(&id).await;
        if outcome.is_err() {
            let _ = self.bucket.abort(&self.key, &id).await;
        }
        outcome
    }

    /// Asks once only: a repeat after a lost reply would leave an upload that no one knows of.
    pub async fn begin(&self) -> Result<String> {
        let request = (self.bucket.clients.quick.create_multipart_upload())
            .bucket(self.bucket.name())
            .key(&self.key)
            .set_metadata(Some(self.metadata.clone()))
            .set_content_type(self.content_type.clone())
            .set_checksum_algorithm(self.bucket.send_checksums.then_some(ChecksumAlgorithm::Crc32C))
            .set_checksum_type(self.checksum_type())
            .customize()
            .config_override(Retries::None.config());
        let begun = request.send().await.map_err(|error| explain(&self.action(), error))?;
        begun.upload_id.ok_or_else(|| {
            let message = format!("Could not {}: no upload id came.", self.action());
            ConnectorError::new(ErrorKind::Refused, message)
        })
    }

    async fn finish(&self, id: &str) -> Result<Option<String>> {
        let numbered = (1..).zip(self.bucket.parts.ranges(self.file.size));
        // A part that is under way can outlive an abort. So after a failure none begins, and none is dropped.
        let has_failed = AtomicBool::new(false);
        let starting = stream::iter(numbered).take_while(|_| ready(!has_failed.load(Relaxed)));
        let sending = starting.map(|(number, range)| self.send_part(id, number, range));
        let ended = sending.buffer_unordered(STREAMS).inspect_err(|_| has_failed.store(true, Relaxed));
        let mut sent = ended.collect::<Vec<_>>().await.into_iter().collect::<Result<Vec<_>>>()?;
        sent.sort_by_key(|(_, part)| part.part_number);
        let (spans, parts): (Vec<_>, Vec<_>) = sent.into_iter().unzip();
        self.file.check_spans(&spans)?;
        self.complete(id, parts).await
    }

    pub async fn complete(&self, id: &str, parts: Vec<CompletedPart>) -> Result<Option<String>> {
        let request = (self.bucket.clients.bulk.complete_multipart_upload())
            .bucket(self.bucket.name())
            .key(&self.key)
            .upload_id(id)
            .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts)).build())
            .set_if_none_match(self.needs.if_none_match())
            .set_if_match(self.needs.if_match())
            .set_checksum_crc32_c(self.checksum(self.file.crc32c))
            .set_checksum_type(self.checksum_type());
        let request = request.customize().config_override(self.retries.config());
        Ok(request.send().await.map_err(|error| explain(&self.action(), error))?.e_tag)
    }

    /// A part is read twice, as its checksum goes ahead of it and it is too large to hold.
    pub async fn send_part(&self, id: &str, number: i32, range: Range<u64>) -> Result<(Span, CompletedPart)> {
        let _turn = self.bucket.streams.acquire().await;
        let span = self.file.span(range).await?;
        let request = (self.bucket.clients.bulk.upload_part())
            .bucket(self.bucket.name())
            .key(&self.key)
            .upload_id(id)
            .part_number(number)
            .set_checksum_crc32_c(self.checksum(span.crc32c))
            .content_length(span.size().cast_signed())
            .body(body(span.clone()));
        let tag = request.send().await.map_err(|error| explain(&self.action(), error))?.e_tag;
        let part = CompletedPart::builder().part_number(number).set_e_tag(tag);
        let part = part.set_checksum_crc32_c(self.checksum(span.crc32c)).build();
        Ok((span, part))
    }
}

//! Lists and reads objects.

use std::error::Error;

use async_trait::async_trait;
use aws_sdk_s3::operation::head_object::HeadObjectOutput;
use aws_sdk_s3::primitives::{ByteStream, DateTime};
use aws_sdk_s3::types::{self, EncodingType, ServerSideEncryption, StorageClass};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use outgate_connector::folders::changed;
use outgate_connector::sources::{FileSource, check_prefix, verified};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::object::ObjectInfo;
use percent_encoding::percent_decode_str;

use crate::Bucket;
use crate::errors::{explain, has_status};

fn instant(time: Option<DateTime>) -> Option<outgate_model::DateTime> {
    time.and_then(|time| outgate_model::DateTime::from_timestamp(time.secs(), time.subsec_nanos()))
}

/// An entity tag is the content's MD5 unless the object came in parts, or is encrypted with a key of its own.
fn md5(tag: &str, encryption: Option<&ServerSideEncryption>, class: Option<&StorageClass>) -> Option<String> {
    let digits = tag.trim_matches('"');
    let is_digest = digits.len() == 32
        && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        && encryption.is_none_or(|kind| *kind == ServerSideEncryption::Aes256)
        && class != Some(&StorageClass::ExpressOnezone);
    is_digest.then(|| digits.to_lowercase())
}

/// That of an object in parts ends in their number, and is not the content's.
fn crc32c(checksum: Option<&str>) -> Option<u32> {
    Some(u32::from_be_bytes(aws_smithy_types::base64::decode(checksum?).ok()?.try_into().ok()?))
}

pub fn described(name: &str, head: HeadObjectOutput) -> ObjectInfo {
    let generation = head.e_tag.unwrap_or_default();
    ObjectInfo {
        name: name.to_owned(),
        size_bytes: head.content_length.unwrap_or(0).unsigned_abs(),
        md5: md5(&generation, head.server_side_encryption.as_ref(), head.storage_class.as_ref()),
        generation,
        metageneration: None,
        content_type: head.content_type,
        content_encoding: head.content_encoding,
        storage_class: Some(head.storage_class.unwrap_or(StorageClass::Standard).as_str().to_owned()),
        updated_time: instant(head.last_modified),
        crc32c: crc32c(head.checksum_crc32_c.as_deref()),
        metadata: head.metadata.into_iter().flatten().collect(),
    }
}

fn chunks(action: String, body: ByteStream) -> BoxStream<'static, Result<Bytes>> {
    let next = |mut body: ByteStream| async move { body.try_next().await.map(|chunk| Some((chunk?, body))) };
    let explain = move |error: aws_sdk_s3::primitives::ByteStreamError| {
        let why = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        let kind = if why.contains("checksum") { ErrorKind::Corrupted } else { ErrorKind::Unreachable };
        ConnectorError::new(kind, format!("Could not {action}: {why}."))
    };
    stream::try_unfold(body, next).map_err(explain).boxed()
}

impl Bucket {
    /// Names come encoded, because XML cannot hold every one.
    fn listed(&self, object: types::Object, is_encoded: bool) -> Option<ObjectInfo> {
        let mut key = object.key?;
        if is_encoded {
            key = percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned();
        }
        Some(ObjectInfo {
            name: key.strip_prefix(self.location.prefix())?.to_owned(),
            size_bytes: object.size.unwrap_or(0).unsigned_abs(),
            generation: object.e_tag.unwrap_or_default(),
            storage_class: object.storage_class.map(|class| class.as_str().to_owned()),
            updated_time: instant(object.last_modified),
            ..ObjectInfo::default()
        })
    }

    async fn page(
        &self,
        prefix: &str,
        after: Option<&str>,
        token: Option<String>,
    ) -> Result<(Vec<ObjectInfo>, Option<String>)> {
        check_prefix(prefix)?;
        let full = |key: &str| format!("{}{key}", self.location.prefix());
        let request = (self.clients.quick.list_objects_v2())
            .bucket(self.name())
            .prefix(full(prefix))
            .encoding_type(EncodingType::Url)
            .set_start_after(after.map(full))
            .set_continuation_token(token);
        let page =
            request.send().await.map_err(|error| explain(&self.action("list", &full(prefix)), error))?;
        let is_encoded = page.encoding_type == Some(EncodingType::Url);
        let objects =
            page.contents.into_iter().flatten().filter_map(|object| self.listed(object, is_encoded));
        Ok((objects.collect(), page.next_continuation_token.filter(|_| page.is_truncated == Some(true))))
    }
}

#[async_trait]
impl FileSource for Bucket {
    fn list<'a>(&'a self, prefix: &'a str, after: Option<&'a str>) -> BoxStream<'a, Result<ObjectInfo>> {
        let pages = stream::try_unfold(Some(None), move |token: Option<Option<String>>| async move {
            let Some(token) = token else { return Ok::<_, ConnectorError>(None) };
            let (objects, next) = self.page(prefix, after, token).await?;
            Ok(Some((stream::iter(objects).map(Ok), next.map(Some))))
        });
        pages.try_flatten().boxed()
    }

    async fn describe(&self, key: &str) -> Result<Option<ObjectInfo>> {
        Ok(self.head(key).await?.map(|head| described(key, head)))
    }

    /// The SDK checks whichever checksum the store keeps. Without one, the entity tag may serve.
    async fn read(&self, object: &ObjectInfo) -> Result<BoxStream<'static, Result<Bytes>>> {
        let key = self.location.object_key(&object.name)?;
        let action = self.action("read", &key);
        let request =
            self.clients.bulk.get_object().bucket(self.name()).key(&key).if_match(&object.generation);
        let reply = match request.send().await {
            Err(error) if has_status(&error, 404) || has_status(&error, 412) => return Err(changed(object)),
            reply => reply.map_err(|error| explain(&action, error))?,
        };
        if reply.e_tag.as_ref().is_some_and(|tag| *tag != object.generation) {
            return Err(changed(object));
        }
        let checksums = [&reply.checksum_crc32, &reply.checksum_crc32_c, &reply.checksum_crc64_nvme];
        let md5 =
            md5(&object.generation, reply.server_side_encryption.as_ref(), reply.storage_class.as_ref());
        let md5 = md5.filter(|_| checksums.iter().all(|checksum| checksum.is_none()));
        Ok(verified(ObjectInfo { md5, crc32c: None, ..object.clone() }, chunks(action, reply.body)))
    }
}

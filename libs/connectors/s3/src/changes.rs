//! Conditional changes. S3 has no version of an object's metadata, and some stores ignore conditions, so each
//! change also looks at its objects just before it is sent.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_s3::operation::head_object::HeadObjectOutput;
use aws_sdk_s3::types::{CompletedPart, MetadataDirective, StorageClass};
use outgate_connector::files::OutgoingFile;
use outgate_connector::objects::{
    ChangeError, Changed, Intent, Located, ObjectChanges, Rewrite, Target, Update, UploadSession,
    UploadState, is_printable_ascii, refused,
};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_gate::Clearance;
use outgate_model::object::ObjectInfo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Bucket;
use crate::errors::{explain, has_status};
use crate::source::described;
use crate::upload::{Needs, Retries, Upload};

const LARGEST_COPY: u64 = 5 << 30;
/// S3 allows 2 KiB, of which the marker takes some.
const MOST_METADATA_BYTES: usize = 2048;
const IN_COPY_SOURCE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

/// For the error of the one request that decides.
fn outcome(key: &str, error: ConnectorError) -> ChangeError {
    match error.kind {
        ErrorKind::AlreadyExists | ErrorKind::NotFound => ChangeError::conflict(key),
        ErrorKind::Busy if error.was_turned_away => ChangeError::Refused(error),
        ErrorKind::Unreachable | ErrorKind::Busy => ChangeError::ReplyLost(error),
        _ => ChangeError::Refused(error),
    }
}

fn needs(target: &Target) -> Needs {
    target.replaces.clone().map_or(Needs::FreeName, Needs::Version)
}

fn check_update(object: &ObjectInfo, update: &Update) -> Result<()> {
    let is_token =
        |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.'));
    let is_header = |(name, value): (&String, &Option<String>)| {
        is_token(name)
            && value.as_deref().is_none_or(|value| is_printable_ascii(value) && value.trim() == value)
    };
    if !update.metadata.iter().all(is_header) {
        let message = "S3 keeps metadata as headers, with names in lower case and values in ASCII.";
        return Err(refused(message, "Write it so, with no space around a value."));
    }
    let metadata = update.metadata_after(object, &"m".repeat(36));
    if metadata.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MOST_METADATA_BYTES {
        return Err(refused(
            format!("{} would have more than 2 KiB of metadata.", object.name),
            "Give less.",
        ));
    }
    match &update.storage_class {
        Some(class) if !StorageClass::values().contains(&class.as_str()) => Err(refused(
            "S3 has no such storage class.",
            &format!("Give one of {}.", StorageClass::values().join(", ")),
        )),
        _ => check_copyable(object),
    }
}

fn check_copyable(object: &ObjectInfo) -> Result<()> {
    if object.size_bytes <= LARGEST_COPY {
        return Ok(());
    }
    let message =
        format!("{} is larger than 5 GiB, the most that S3 copies or updates in one request.", object.name);
    Err(refused(message, "Import it into a dataset, and upload that."))
}

fn no_compose() -> ConnectorError {
    refused("S3 cannot compose objects.", "Import them into a dataset, and join them in a query.")
}

/// What a copy gets in place of its source's.
struct Rewritten {
    content_type: Option<String>,
    metadata: BTreeMap<String, String>,
    storage_class: Option<StorageClass>,
}

impl Bucket {
    fn service(&self) -> String {
        format!("s3 {}", self.location.endpoint.as_ref().map_or("", |url| url.as_str()))
    }

    async fn as_previewed(&self, source: &Located) -> Changed<HeadObjectOutput> {
        let Located { bucket, full_name, object, .. } = source;
        let head = match self.clients.quick.head_object().bucket(bucket).key(full_name).send().await {
            Err(error) if has_status(&error, 404) => return Err(ChangeError::conflict(&object.name)),
            head => head.map_err(|error| explain(&format!("look at s3://{bucket}/{full_name}"), error))?,
        };
        let now = described(&object.name, head.clone());
        let is_same = ObjectInfo { crc32c: object.crc32c, ..now } == *object;
        if is_same { Ok(head) } else { Err(ChangeError::conflict(&object.name)) }
    }

    async fn check_target(&self, target: &Target) -> Changed<()> {
        let found = self.head(&target.key).await?.and_then(|head| head.e_tag);
        if found == target.replaces { Ok(()) } else { Err(ChangeError::conflict(&target.key)) }
    }

    fn upload_to<'a>(&'a self, target: &Target, file: &'a OutgoingFile) -> Result<Upload<'a>> {
        Ok(Upload {
            bucket: self,
            key: self.location.object_key(&target.key)?,
            file,
            metadata: target.metadata(&BTreeMap::new()).into_iter().collect(),
            content_type: target.content_type.clone(),
            needs: needs(target),
            retries: Retries::None,
        })
    }

    /// A copy that is given any header must be given all, so those of the source go with it.
    async fn rewrite(&self, source: &Located, key: &str, needs: Needs, new: Rewritten) -> Changed<Rewrite> {
        let (head, full_key) = (self.as_previewed(source).await?, self.location.object_key(key)?);
        let is_in_place = source.bucket == self.name() && source.full_name == full_key;
        #[expect(deprecated, reason = "a copy takes the parsed time, not the text that replaces it")]
        let expires = head.expires;
        let request = (self.clients.bulk.copy_object())
            .bucket(self.name())
            .key(&full_key)
            .copy_source(format!(
                "{}/{}",
                source.bucket,
                utf8_percent_encode(&source.full_name, IN_COPY_SOURCE)
            ))
            .copy_source_if_match(&source.object.generation)
            .set_if_match(needs.if_match())
            .set_if_none_match(needs.if_none_match())
            .metadata_directive(MetadataDirective::Replace)
            .set_metadata(Some(new.metadata.into_iter().collect()))
            .set_content_type(new.content_type.or(head.content_type))
            .set_storage_class(new.storage_class.or(head.storage_class.filter(|_| is_in_place)))
            .set_server_side_encryption(head.server_side_encryption.filter(|_| is_in_place))
            .set_ssekms_key_id(head.ssekms_key_id.filter(|_| is_in_place))
            .set_content_encoding(head.content_encoding)
            .set_content_disposition(head.content_disposition)
            .set_content_language(head.content_language)
            .set_expires(expires)
            .set_website_redirect_location(head.website_redirect_location.filter(|_| is_in_place))
            .set_cache_control(head.cache_control);
        let copied = request.customize().config_override(Retries::None.config()).send().await;
        let copied =
            copied.map_err(|error| outcome(key, explain(&self.action("write", &full_key), error)))?;
        let tag = copied.copy_object_result.and_then(|result| result.e_tag);
        // S3 answers 200 when a copy starts, and ends the reply early if it gives up.
        if tag.is_none() {
            let message = format!("The store did not say whether it finished writing {key}.");
            return Err(ChangeError::ReplyLost(ConnectorError::new(ErrorKind::Unreachable, message)));
        }
        Ok(Rewrite::Done(written(key, source.object.size_bytes, tag)))
    }

    async fn copy_located(&self, source: &Located, target: &Target) -> Changed<Rewrite> {
        self.admit(Intent::Copy { source, target })?;
        self.check_target(target).await?;
        let (content_type, metadata) =
            (target.content_type.clone(), target.metadata(&source.object.metadata));
        self.rewrite(
            source,
            &target.key,
            needs(target),
            Rewritten { content_type, metadata, storage_class: None },
        )
        .await
    }

    /// Nothing, if the store no longer knows the upload.
    async fn parts_held(&self, key: &str, id: &str) -> Result<Option<Vec<CompletedPart>>> {
        let request = self.clients.quick.list_parts().bucket(self.name()).key(key).upload_id(id);
        let parts = match request.into_paginator().items().send().try_collect().await {
            Err(error) if has_status(&error, 404) => return Ok(None),
            parts => parts.map_err(|error| explain(&self.action("list the parts of", key), error))?,
        };
        let in_a_row =
            parts.into_iter().zip(1..).take_while(|(part, number)| part.part_number == Some(*number));
        let completed = in_a_row.map(|(part, number)| {
            let builder = CompletedPart::builder().part_number(number).set_e_tag(part.e_tag);
            builder.set_checksum_crc32_c(part.checksum_crc32_c).build()
        });
        Ok(Some(completed.collect()))
    }
}

fn written(key: &str, size_bytes: u64, tag: Option<String>) -> ObjectInfo {
    ObjectInfo {
        name: key.to_owned(),
        size_bytes,
        generation: tag.unwrap_or_default(),
        ..ObjectInfo::default()
    }
}

#[async_trait]
impl ObjectChanges for Bucket {
    fn admit(&self, intent: Intent<'_>) -> Result<()> {
        intent.check(&self.service())?;
        match intent {
            Intent::Update { object, update } => check_update(object, update),
            Intent::Upload { target, .. } => self.location.object_key(&target.key).map(drop),
            Intent::Copy { source, target } => {
                self.location.object_key(&target.key).and(check_copyable(&source.object))
            }
            Intent::Compose { .. } => Err(no_compose()),
        }
    }

    fn locate(&self, object: &ObjectInfo) -> Result<Located> {
        let (bucket, full_name) = (self.name().to_owned(), self.location.object_key(&object.name)?);
        Ok(Located { service: self.service(), bucket, full_name, object: object.clone() })
    }

    async fn update(
        &self,
        object: &ObjectInfo,
        update: &Update,
        marker: &str,
        _: Option<&str>,
    ) -> Changed<Rewrite> {
        self.admit(Intent::Update { object, update })?;
        let new = Rewritten {
            content_type: update.content_type.clone(),
            metadata: update.metadata_after(object, marker),
            storage_class: update.storage_class.as_deref().map(StorageClass::from),
        };
        self.rewrite(&self.locate(object)?, &object.name, Needs::Nothing, new).await
    }

    async fn delete(&self, object: &ObjectInfo) -> Changed<()> {
        let located = self.locate(object)?;
        self.as_previewed(&located).await?;
        let key = &located.full_name;
        let request =
            self.clients.quick.delete_object().bucket(self.name()).key(key).if_match(&object.generation);
        let deleted = request.customize().config_override(Retries::None.config()).send().await;
        deleted.map(drop).map_err(|error| outcome(&object.name, explain(&self.action("remove", key), error)))
    }

    async fn upload(&self, _: &Clearance, target: &Target, file: &OutgoingFile) -> Changed<ObjectInfo> {
        self.admit(Intent::Upload { target, size: file.size })?;
        self.check_target(target).await?;
        let tag =
            self.upload_to(target, file)?.send_whole().await.map_err(|error| outcome(&target.key, error))?;
        Ok(written(&target.key, file.size, tag))
    }

    async fn begin_upload(
        &self,
        _: &Clearance,
        target: &Target,
        file: &OutgoingFile,
    ) -> Changed<UploadSession> {
        self.admit(Intent::Upload { target, size: file.size })?;
        self.check_target(target).await?;
        Ok(UploadSession(self.upload_to(target, file)?.begin().await?))
    }

    async fn continue_upload(
        &self,
        _: &Clearance,
        UploadSession(id): &UploadSession,
        target: &Target,
        file: &OutgoingFile,
    ) -> Changed<UploadState> {
        let upload = self.upload_to(target, file)?;
        let Some(held) = self.parts_held(&upload.key, id).await? else {
            return Ok(self
                .landed(&target.key, &target.marker)
                .await?
                .map_or(UploadState::Gone, UploadState::Done));
        };
        if let Some((number, range)) = (1..).zip(self.parts.ranges(file.size)).nth(held.len()) {
            let bytes_done = range.end;
            upload.send_part(id, number, range).await?;
            return Ok(UploadState::Partly { bytes_done });
        }
        // Not every store checks the whole against its checksum.
        file.check_spans([&file.span(0..file.size).await?])?;
        self.check_target(target).await?;
        let tag = upload.complete(id, held).await.map_err(|error| outcome(&target.key, error))?;
        Ok(UploadState::Done(written(&target.key, file.size, tag)))
    }

    async fn abandon_upload(&self, UploadSession(id): &UploadSession, target: &Target) -> Result<()> {
        self.abort(&self.location.object_key(&target.key)?, id).await
    }

    async fn copy(&self, source: &ObjectInfo, target: &Target, _: Option<&str>) -> Changed<Rewrite> {
        self.copy_located(&self.locate(source)?, target).await
    }

    async fn copy_from(
        &self,
        _: &Clearance,
        source: &Located,
        target: &Target,
        _: Option<&str>,
    ) -> Changed<Rewrite> {
        self.copy_located(source, target).await
    }

    async fn compose(&self, _: &[ObjectInfo], _: &Target) -> Changed<ObjectInfo> {
        Err(no_compose().into())
    }
}

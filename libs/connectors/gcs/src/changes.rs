//! Changes that Google makes only if an object has the generation and metageneration that were previewed.

use std::collections::BTreeMap;

use async_trait::async_trait;
use outgate_connector::files::OutgoingFile;
use outgate_connector::objects::{
    ChangeError, Changed, Intent, Located, MARKER_METADATA, ObjectChanges, Rewrite, Target, Update,
    UploadSession, UploadState, refused,
};
use outgate_connector::{ErrorKind, Result};
use outgate_gate::Clearance;
use outgate_google::{Answer, Fault, parse};
use outgate_model::object::ObjectInfo;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Bucket;
use crate::location::segment;
use crate::resource::Resource;
use crate::upload::{NO_OBJECT, Upload};

const STORAGE_CLASSES: [&str; 4] = ["STANDARD", "NEARLINE", "COLDLINE", "ARCHIVE"];
const MOST_METADATA_BYTES: usize = 8 << 10;
/// A rewrite that is given any of an object's fields keeps none of the others, so these are sent again.
const KEPT_FIELDS: [&str; 6] =
    ["contentType", "contentEncoding", "contentDisposition", "contentLanguage", "cacheControl", "customTime"];
const TOKEN_EXPIRED: u16 = 410;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RewriteReply {
    #[serde(default)]
    total_bytes_rewritten: Value,
    rewrite_token: Option<String>,
    resource: Option<Resource>,
}

/// For a request about objects that were there at the preview.
fn outcome(key: &str, fault: Fault) -> ChangeError {
    match fault.status {
        Some(404) => ChangeError::conflict(key),
        _ => write_outcome(key, fault),
    }
}

fn write_outcome(key: &str, fault: Fault) -> ChangeError {
    match fault.status {
        Some(412) if fault.error.kind != ErrorKind::Corrupted => ChangeError::conflict(key),
        _ if fault.is_in_doubt => ChangeError::ReplyLost(fault.error),
        _ => ChangeError::Refused(fault.error),
    }
}

fn if_unchanged(request: RequestBuilder, object: &ObjectInfo) -> RequestBuilder {
    let generation = Some(&object.generation);
    request.query(&[
        ("ifGenerationMatch", generation),
        ("ifMetagenerationMatch", object.metageneration.as_ref()),
    ])
}

fn generation(target: &Target) -> &str {
    target.replaces.as_deref().unwrap_or(NO_OBJECT)
}

fn check_update(object: &ObjectInfo, update: &Update) -> Result<()> {
    if update.storage_class.as_deref().is_some_and(|class| !STORAGE_CLASSES.contains(&class)) {
        let remedy = format!("Give one of {}.", STORAGE_CLASSES.join(", "));
        return Err(refused("Google has no such storage class.", &remedy));
    }
    let metadata = update.metadata_after(object, &"m".repeat(36));
    if metadata.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MOST_METADATA_BYTES {
        return Err(refused(
            format!("{} would have more than 8 KiB of metadata.", object.name),
            "Give less.",
        ));
    }
    Ok(())
}

impl Bucket {
    fn service(&self) -> String {
        format!("gcs {}", self.location.endpoint)
    }

    fn upload_to<'a>(&'a self, target: &'a Target, file: &'a OutgoingFile) -> Result<Upload<'a>> {
        self.admit(Intent::Upload { target, size: file.size })?;
        Ok(Upload {
            bucket: self,
            name: self.location.object_name(&target.key)?,
            file,
            metadata: target.metadata(&BTreeMap::new()),
            content_type: target.content_type.as_deref(),
            if_generation: Some(generation(target)),
        })
    }

    /// Sends the request that decides, once, and reads the object that it made.
    async fn write(&self, key: &str, request: RequestBuilder) -> Changed<ObjectInfo> {
        let action = self.location.action("write", &self.location.object_name(key)?);
        let written: Answer<Resource> =
            async { parse(&action, self.api.send(&action, request).await?).await }.await;
        Ok(written.map_err(|fault| outcome(key, fault))?.under(&self.location.prefix))
    }

    /// `changed` has the fields in which the new object differs. One that is rewritten in place also keeps its
    /// access list and its encryption key.
    async fn rewrite(
        &self,
        source: &Located,
        target: &Target,
        changed: Value,
        token: Option<&str>,
    ) -> Changed<Rewrite> {
        let (Located { bucket, full_name, object, .. }, name) =
            (source, self.location.object_name(&target.key)?);
        let (from, action) =
            (self.location.object_url(bucket, full_name), self.location.action("write", &name));
        let is_in_place = (bucket, full_name) == (&self.location.bucket, &name);
        let projection = [("projection", if is_in_place { "full" } else { "noAcl" })];
        let found: Map<String, Value> =
            match self.api.get(&format!("read gs://{bucket}/{full_name}"), &from, &projection).await {
                Err(fault) if fault.status == Some(404) => return Err(ChangeError::conflict(&object.name)),
                found => found.map_err(|fault| fault.error)?,
            };
        let key_version =
            found.get("kmsKeyName").and_then(Value::as_str).filter(|_| is_in_place).map(str::to_owned);
        let is_kept = |field: &str| KEPT_FIELDS.contains(&field) || (is_in_place && field == "acl");
        let mut resource: Map<_, _> = found.into_iter().filter(|(field, _)| is_kept(field)).collect();
        resource
            .extend(changed.as_object().cloned().into_iter().flatten().filter(|(_, value)| !value.is_null()));

        let url = format!("{from}/rewriteTo/b/{}/o/{}", self.location.bucket, segment(&name));
        let send = async |token: Option<&str>| -> Answer<RewriteReply> {
            let query = [
                ("ifSourceGenerationMatch", Some(object.generation.as_str())),
                ("ifSourceMetagenerationMatch", object.metageneration.as_deref()),
                ("ifGenerationMatch", Some(generation(target))),
                (
                    "destinationKmsKeyName",
                    key_version.as_deref().and_then(|key| key.split("/cryptoKeyVersions/").next()),
                ),
                ("rewriteToken", token),
            ];
            let request = self.api.request(Method::POST, &url).query(&query).json(&resource);
            parse(&action, self.api.send(&action, request).await?).await
        };
        let reply = match send(token).await {
            Err(fault) if fault.status == Some(TOKEN_EXPIRED) => send(None).await,
            reply => reply,
        };
        let RewriteReply { total_bytes_rewritten: done, rewrite_token, resource } =
            reply.map_err(|fault| outcome(&target.key, fault))?;
        match (resource, rewrite_token) {
            (Some(resource), _) => Ok(Rewrite::Done(resource.under(&self.location.prefix))),
            (None, Some(token)) => {
                let bytes_done = done.as_u64().or_else(|| done.as_str()?.parse().ok()).unwrap_or(0);
                Ok(Rewrite::Partly { token, bytes_done })
            }
            (None, None) => Err(ChangeError::ReplyLost(refused(
                format!("Could not {action}: the reply is empty."),
                "Run again.",
            ))),
        }
    }

    async fn copy_located(&self, source: &Located, target: &Target, token: Option<&str>) -> Changed<Rewrite> {
        self.admit(Intent::Copy { source, target })?;
        let changed = json!({ "contentType": target.content_type, "metadata": target.metadata(&source.object.metadata) });
        self.rewrite(source, target, changed, token).await
    }
}

#[async_trait]
impl ObjectChanges for Bucket {
    fn admit(&self, intent: Intent<'_>) -> Result<()> {
        intent.check(&self.service())?;
        match intent {
            Intent::Update { object, update } => check_update(object, update),
            Intent::Compose { sources, .. }
                if sources.windows(2).any(|two| two[0].content_encoding != two[1].content_encoding) =>
            {
                Err(refused(
                    "The sources have different content encodings.",
                    "Compose only objects that have the same.",
                ))
            }
            Intent::Upload { target, .. } | Intent::Copy { target, .. } | Intent::Compose { target, .. } => {
                self.location.object_name(&target.key).map(drop)
            }
        }
    }

    fn locate(&self, object: &ObjectInfo) -> Result<Located> {
        let (bucket, full_name) = (self.location.bucket.clone(), self.location.object_name(&object.name)?);
        Ok(Located { service: self.service(), bucket, full_name, object: object.clone() })
    }

    async fn update(
        &self,
        object: &ObjectInfo,
        update: &Update,
        marker: &str,
        token: Option<&str>,
    ) -> Changed<Rewrite> {
        self.admit(Intent::Update { object, update })?;
        let located = self.locate(object)?;
        if let Some(class) = &update.storage_class {
            let metadata = update.metadata_after(object, marker);
            let changed =
                json!({ "contentType": update.content_type, "metadata": metadata, "storageClass": class });
            let (key, replaces) = (object.name.clone(), Some(object.generation.clone()));
            let target = Target { key, replaces, content_type: None, marker: marker.to_owned() };
            return self.rewrite(&located, &target, changed, token).await;
        }
        let mut patch = json!({ "metadata": update.metadata });
        patch["metadata"][MARKER_METADATA] = marker.into();
        if let Some(content_type) = &update.content_type {
            patch["contentType"] = content_type.as_str().into();
        }
        let request =
            self.api.request(Method::PATCH, self.location.object_url(&located.bucket, &located.full_name));
        // A patch answers with the access list unless it is told not to, and that needs another permission.
        let request = if_unchanged(request, object).query(&[("projection", "noAcl")]).json(&patch);
        self.write(&object.name, request).await.map(Rewrite::Done)
    }

    /// It names no generation to delete, which in a bucket with versioning would destroy that for good.
    async fn delete(&self, object: &ObjectInfo) -> Changed<()> {
        let Located { bucket, full_name, .. } = self.locate(object)?;
        let request = if_unchanged(
            self.api.request(Method::DELETE, self.location.object_url(&bucket, &full_name)),
            object,
        );
        let deleted = self.api.send(&self.location.action("remove", &full_name), request).await;
        deleted.map(drop).map_err(|fault| outcome(&object.name, fault))
    }

    async fn upload(&self, _: &Clearance, target: &Target, file: &OutgoingFile) -> Changed<ObjectInfo> {
        self.upload_to(target, file)?.send_whole().await.map_err(|fault| write_outcome(&target.key, fault))
    }

    async fn begin_upload(
        &self,
        _: &Clearance,
        target: &Target,
        file: &OutgoingFile,
    ) -> Changed<UploadSession> {
        let begun = self.upload_to(target, file)?.begin().await;
        begun.map_err(|fault| write_outcome(&target.key, Fault { is_in_doubt: false, ..fault }))
    }

    async fn continue_upload(
        &self,
        _: &Clearance,
        session: &UploadSession,
        target: &Target,
        file: &OutgoingFile,
    ) -> Changed<UploadState> {
        let upload = self.upload_to(target, file)?;
        let state = match upload.state(session).await {
            Ok(UploadState::Partly { bytes_done }) => upload.send_piece(session, bytes_done).await,
            other => other,
        };
        state.map_err(|fault| write_outcome(&target.key, fault))
    }

    async fn abandon_upload(&self, session: &UploadSession, _: &Target) -> Result<()> {
        self.cancel(session).await
    }

    async fn copy(&self, source: &ObjectInfo, target: &Target, token: Option<&str>) -> Changed<Rewrite> {
        self.copy_located(&self.locate(source)?, target, token).await
    }

    async fn copy_from(
        &self,
        _: &Clearance,
        source: &Located,
        target: &Target,
        token: Option<&str>,
    ) -> Changed<Rewrite> {
        self.copy_located(source, target, token).await
    }

    async fn compose(&self, sources: &[ObjectInfo], target: &Target) -> Changed<ObjectInfo> {
        self.admit(Intent::Compose { sources, target })?;
        let source = |object: &ObjectInfo| {
            let name = self.location.object_name(&object.name)?;
            Ok(json!({ "name": name, "objectPreconditions": { "ifGenerationMatch": object.generation } }))
        };
        let mut destination = json!({ "metadata": target.metadata(&BTreeMap::new()) });
        let first = sources.first().cloned().unwrap_or_default();
        let fields = [
            ("contentType", target.content_type.clone().or(first.content_type)),
            ("contentEncoding", first.content_encoding),
        ];
        for (field, value) in fields.into_iter().filter_map(|(field, value)| Some((field, value?))) {
            destination[field] = value.into();
        }
        let body = json!({ "destination": destination, "sourceObjects": sources.iter().map(source).collect::<Result<Vec<_>>>()? });
        let url = self.location.object_url(&self.location.bucket, &self.location.object_name(&target.key)?);
        let request = self.api.request(Method::POST, format!("{url}/compose"));
        self.write(&target.key, request.query(&[("ifGenerationMatch", generation(target))]).json(&body)).await
    }
}

//! The arguments of a use case, taken from a request.

use actix_web::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use actix_web::{HttpRequest, web};
use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt, TryStreamExt};
use outgate_app::{Change, Error, Result};
use outgate_model::error::{ErrorBody, ErrorCode};
use outgate_model::ids::{LabelId, PrincipalId, Rid};
use outgate_wire::Paging;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use crate::openapi::Operation;

const MAX_JSON_BYTES: usize = 2 << 20;
const PAGING: [&str; 2] = ["pageSize", "pageToken"];

/// What is left of a request for the next argument to take.
pub(crate) struct Incoming {
    request: HttpRequest,
    payload: web::Payload,
    /// The variable segments of the path, still encoded.
    segments: std::vec::IntoIter<String>,
    /// `name=value`, still encoded.
    query: Vec<String>,
}

fn bad(name: &str, description: String) -> Error {
    ErrorBody::new(ErrorCode::InvalidArgument, name, description).into()
}

fn name_of(pair: &str) -> &str {
    pair.split('=').next().unwrap_or_default()
}

impl Incoming {
    /// The router decodes some escapes and not others, so segments come from the raw path.
    pub fn new(pattern: &str, request: HttpRequest, payload: web::Payload) -> Self {
        let pairs = pattern.rsplit('/').zip(request.uri().path().rsplit('/'));
        let mut segments: Vec<_> =
            pairs.filter(|(part, _)| part.starts_with('{')).map(|(_, raw)| raw.to_owned()).collect();
        segments.reverse();
        let query = request.query_string().split('&').filter(|pair| !matches!(name_of(pair), "" | "preview"));
        Self { segments: segments.into_iter(), query: query.map(str::to_owned).collect(), request, payload }
    }

    fn segment(&mut self) -> Result<String> {
        let raw = self.segments.next().ok_or_else(|| Error::internal("a route has too few variables"))?;
        let decoded = percent_decode_str(&raw).decode_utf8();
        Ok(decoded
            .map_err(|_| bad("InvalidPath", "The path is not UTF-8. Percent-encode its UTF-8 bytes.".into()))?
            .into_owned())
    }

    /// Takes the paging parameters, or all the others.
    pub fn parameters<T: DeserializeOwned>(&mut self, is_paging: bool) -> Result<T> {
        let taken: Vec<_> =
            self.query.extract_if(.., |pair| PAGING.contains(&name_of(pair)) == is_paging).collect();
        let text = taken.join("&");
        serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(text.as_bytes()))
            .map_err(|error| bad("InvalidParameter", format!("The query string cannot be used: {error}.")))
    }

    pub fn refuse_other_parameters(&self) -> Result<()> {
        let Some(name) = self.query.first().map(|pair| name_of(pair)) else { return Ok(()) };
        Err(bad("InvalidParameter", format!("This route does not take the parameter {name}. Leave it out.")))
    }

    /// Without its parameters.
    pub fn content_type(&self) -> &str {
        let value = self.request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        value.and_then(|value| value.split(';').next()).unwrap_or_default().trim()
    }

    pub fn chunks(&mut self) -> impl Stream<Item = Result<Bytes>> {
        (&mut self.payload).map_err(|error| {
            bad("BodyCutShort", format!("The body did not arrive whole: {error}. Send it again."))
        })
    }

    pub async fn bytes(&mut self, limit: usize) -> Result<Bytes> {
        let too_large = || {
            let cause = format!("The body is larger than {} MiB. Send it in several requests.", limit >> 20);
            Error::from(ErrorBody::new(ErrorCode::RequestEntityTooLarge, "RequestTooLarge", cause))
        };
        let declared =
            self.request.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        if declared.is_some_and(|length: usize| length > limit) {
            return Err(too_large());
        }
        let (mut body, mut chunks) = (BytesMut::with_capacity(declared.unwrap_or(0)), self.chunks());
        while let Some(chunk) = chunks.next().await {
            body.extend_from_slice(&chunk?);
            if body.len() > limit {
                return Err(too_large());
            }
        }
        Ok(body.freeze())
    }

    /// No body counts as `{}`.
    pub async fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        let body = self.bytes(MAX_JSON_BYTES).await?;
        parse_json(if body.is_empty() { b"{}" } else { &body })
    }
}

pub(crate) fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let malformed = |cause: String| bad("InvalidRequestBody", format!("The body cannot be used: {cause}."));
    let mut reader = serde_json::Deserializer::from_slice(body);
    let parsed =
        serde_path_to_error::deserialize(&mut reader).map_err(|error| malformed(error.to_string()))?;
    reader.end().map_err(|error| malformed(error.to_string()))?;
    Ok(parsed)
}

pub(crate) trait Extract: Sized + Send + 'static {
    async fn extract(incoming: &mut Incoming) -> Result<Self>;

    fn describe(_: &mut Operation) {}
}

/// These come from the path's variables, in order.
macro_rules! segments {
    ($($type:ty),*) => {$(
        impl Extract for $type {
            async fn extract(incoming: &mut Incoming) -> Result<Self> {
                incoming.segment().map(Self::from)
            }
        }
    )*};
}

segments!(String, Rid, PrincipalId, LabelId);

impl Extract for Change {
    async fn extract(incoming: &mut Incoming) -> Result<Self> {
        // The decoded path, which is what the router went by.
        let verb = incoming.request.match_info().as_str().rsplit('/').next().unwrap_or_default();
        Ok(if verb.starts_with("add") { Self::Add } else { Self::Remove })
    }
}

impl Extract for Paging {
    async fn extract(incoming: &mut Incoming) -> Result<Self> {
        incoming.parameters(true)
    }

    fn describe(operation: &mut Operation) {
        operation.takes_parameters::<Self>();
    }
}

/// Declares types that come from the query string.
macro_rules! from_query {
    ($($type:ty),* $(,)?) => {$(
        impl $crate::extract::Extract for $type {
            async fn extract(incoming: &mut $crate::extract::Incoming) -> outgate_app::Result<Self> {
                incoming.parameters(false)
            }

            fn describe(operation: &mut $crate::openapi::Operation) {
                operation.takes_parameters::<Self>();
            }
        }
    )*};
}

/// Declares types that come from a JSON body.
macro_rules! from_body {
    ($($type:ty),* $(,)?) => {$(
        impl $crate::extract::Extract for $type {
            async fn extract(incoming: &mut $crate::extract::Incoming) -> outgate_app::Result<Self> {
                incoming.json().await
            }

            fn describe(operation: &mut $crate::openapi::Operation) {
                operation.takes_json::<Self>();
            }
        }
    )*};
}

pub(crate) use {from_body, from_query};

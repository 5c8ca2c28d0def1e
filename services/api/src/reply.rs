//! What a use case returns, as a response.

use std::any::TypeId;

use actix_web::HttpResponse;
use actix_web::body::SizedStream;
use actix_web::http::{StatusCode, header};
use futures::TryStreamExt;
use outgate_app::{Download, Error};
use outgate_model::error::ErrorCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::openapi::Operation;

/// `How` only keeps the two implementations apart.
pub(crate) trait Reply<How>: Send + 'static {
    fn respond(self) -> HttpResponse;

    fn describe(operation: &mut Operation);
}

pub(crate) struct AsJson;
pub(crate) struct AsBytes;

fn is_empty<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<()>()
}

impl<T: Serialize + ToSchema + Send + 'static> Reply<AsJson> for T {
    fn respond(self) -> HttpResponse {
        if is_empty::<T>() { HttpResponse::NoContent().finish() } else { HttpResponse::Ok().json(self) }
    }

    fn describe(operation: &mut Operation) {
        if !is_empty::<T>() {
            operation.gives_json::<T>();
        }
    }
}

impl Reply<AsBytes> for Download {
    /// A failure part of the way through breaks the connection, so that no client takes the part for the whole.
    fn respond(self) -> HttpResponse {
        let body = self.body.map_err(Error::into_body);
        let mut response = HttpResponse::Ok();
        response.content_type(self.content_type).insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
        match self.size {
            Some(size) => response.body(SizedStream::new(size, body)),
            None => response.streaming(body),
        }
    }

    fn describe(operation: &mut Operation) {
        operation.gives_bytes();
    }
}

pub(crate) fn failure(error: Error) -> HttpResponse {
    let body = error.into_body();
    let status = StatusCode::from_u16(body.error_code.http_status());
    let mut response = HttpResponse::build(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
    if body.error_code == ErrorCode::Unauthorized {
        response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
    }
    response.json(body)
}

//! Gives each request an id, which is on its reply and on every line that it logs.

use std::time::Instant;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{HeaderName, HeaderValue};
use actix_web::middleware::Next;
use tracing::Instrument;

const HEADER: HeaderName = HeaderName::from_static("x-request-id");

/// A proxy's own id is kept, if it is plain enough for a log.
fn id_of(request: &ServiceRequest) -> String {
    let is_plain = |id: &&str| {
        (1..=64).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let given = request.headers().get(HEADER).and_then(|value| value.to_str().ok()).filter(is_plain);
    given.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned)
}

pub(crate) async fn identify(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let (id, started) = (id_of(&request), Instant::now());
    let span = tracing::warn_span!("request", id);
    let mut response = next.call(request).instrument(span.clone()).await?;
    // The route and not the path, which can hold a row's value or a secret.
    tracing::debug!(
        parent: &span,
        method = %response.request().method(),
        route = response.request().match_pattern(),
        status = response.status().as_u16(),
        millis = started.elapsed().as_millis() as u64,
        "A request was answered"
    );
    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().insert(HEADER, id);
    }
    Ok(response)
}

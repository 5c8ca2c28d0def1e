//! Google's protocol for uploads that go in pieces.

use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, HeaderName, LOCATION, RANGE};
use reqwest::{Body, Method, Response};
use url::Url;

use crate::{Answer, Api};

/// Each piece but the last is a multiple of this.
pub const QUANTUM: u64 = 256 << 10;
/// The answer to a piece that leaves an upload unfinished.
pub(crate) const INCOMPLETE: u16 = 308;
/// The answers about an upload that has expired or was canceled.
const FORGOTTEN: [u16; 3] = [404, 410, 499];

pub enum Progress {
    Done(Response),
    /// How many bytes Google has kept, which may be fewer than it was sent.
    Holds(u64),
    Gone,
}

fn header(reply: &Response, name: HeaderName) -> Option<&str> {
    reply.headers().get(name)?.to_str().ok()
}

/// From the reply that begins an upload. Data goes to the endpoint that was approved, whichever host that names.
pub fn session_uri(reply: &Response, endpoint: &Url) -> Option<String> {
    let (named, mut uri) = (Url::parse(header(reply, LOCATION)?).ok()?, endpoint.clone());
    uri.set_path(named.path());
    uri.set_query(named.query());
    Some(uri.into())
}

/// Some bytes of an upload. With none, it only asks for the upload's state.
pub struct Piece {
    pub start: u64,
    pub length: u64,
    pub body: Body,
    /// Of the whole upload, if that is known yet.
    pub total: Option<u64>,
}

impl Piece {
    pub fn none(total: Option<u64>) -> Self {
        Self { start: 0, length: 0, body: Body::from(""), total }
    }

    pub async fn send(self, api: &Api, action: &str, uri: &str) -> Answer<Progress> {
        let Self { start, length, body, total } = self;
        let span = if length == 0 { "*".to_owned() } else { format!("{start}-{}", start + length - 1) };
        let total = total.map_or("*".to_owned(), |total| total.to_string());
        let request = api.request(Method::PUT, uri).header(CONTENT_RANGE, format!("bytes {span}/{total}"));
        match api.send(action, request.header(CONTENT_LENGTH, length).body(body)).await {
            Err(fault) if fault.status.is_some_and(|status| FORGOTTEN.contains(&status)) => {
                Ok(Progress::Gone)
            }
            Ok(reply) if reply.status() == INCOMPLETE => {
                let last =
                    header(&reply, RANGE).and_then(|range| range.rsplit('-').next()?.parse::<u64>().ok());
                Ok(Progress::Holds(last.map_or(0, |last| last.saturating_add(1))))
            }
            reply => reply.map(Progress::Done),
        }
    }
}

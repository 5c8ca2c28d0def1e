//! Sends a load job's file as it is made. BigQuery begins the job when the last piece arrives.

use bytes::{Buf, Bytes};
use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_google::resumable::{Piece, Progress, QUANTUM, session_uri};
use outgate_google::{Backoff, parse};
use reqwest::Method;

use crate::client::Client;
use crate::jobs::{Job, JobId};

pub const ACTION: &str = "load the staging table";
const PIECE_BYTES: usize = 32 * QUANTUM as usize;

pub struct Upload<'a> {
    client: &'a Client,
    id: &'a JobId,
    uri: String,
    /// How many bytes BigQuery has.
    pub sent: u64,
    waiting: Vec<u8>,
}

fn broke(why: &str) -> ConnectorError {
    ConnectorError::new(ErrorKind::Busy, format!("Could not {ACTION}: {why}."))
}

impl<'a> Upload<'a> {
    pub async fn begin(client: &'a Client, id: &'a JobId, job: &Job) -> Result<Self> {
        let url = client.url_under(&["upload"], &["jobs"]);
        let request = || {
            let request = client.api.request(Method::POST, &url).query(&[("uploadType", "resumable")]);
            request.header("x-upload-content-type", "application/octet-stream").json(job)
        };
        let reply = client.api.send_patiently(ACTION, request).await.map_err(|fault| fault.error)?;
        let uri = session_uri(&reply, &client.endpoint).ok_or_else(|| broke("no upload URI came"))?;
        Ok(Self { client, id, uri, sent: 0, waiting: vec![] })
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.waiting.extend_from_slice(bytes);
        // Something is always kept back, for the piece that gives the total.
        while self.waiting.len() > PIECE_BYTES {
            let piece: Vec<u8> = self.waiting.drain(..PIECE_BYTES).collect();
            self.send(piece.into(), None).await?;
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<Job> {
        let last = Bytes::from(std::mem::take(&mut self.waiting));
        let total = self.sent + last.len() as u64;
        self.send(last, Some(total))
            .await?
            .ok_or_else(|| broke("BigQuery has every byte, and has begun no job"))
    }

    /// After a fault it first asks what has arrived, and so sends nothing twice.
    async fn send(&mut self, mut bytes: Bytes, total: Option<u64>) -> Result<Option<Job>> {
        let (api, mut backoff, mut is_in_doubt) = (&self.client.api, Backoff::default(), false);
        while !bytes.is_empty() {
            if is_in_doubt
                && total.is_some()
                && let Some(job) = self.client.find_job(ACTION, self.id).await?
            {
                self.sent += bytes.len() as u64;
                return Ok(Some(job));
            }
            let piece = match is_in_doubt {
                true => Piece::none(total),
                false => {
                    Piece { start: self.sent, length: bytes.len() as u64, body: bytes.clone().into(), total }
                }
            };
            let error = match piece.send(api, ACTION, &self.uri).await {
                Ok(Progress::Done(reply)) => match parse(ACTION, reply).await {
                    Ok(job) => {
                        self.sent += bytes.len() as u64;
                        return Ok(Some(job));
                    }
                    Err(fault) => fault.error,
                },
                Ok(Progress::Holds(held)) if (self.sent..=self.sent + bytes.len() as u64).contains(&held) => {
                    let (taken, was_a_question) = (held - self.sent, std::mem::take(&mut is_in_doubt));
                    bytes.advance(taken as usize);
                    self.sent = held;
                    if taken > 0 || was_a_question {
                        continue;
                    }
                    broke("BigQuery kept nothing of a piece")
                }
                Ok(Progress::Holds(_) | Progress::Gone) => {
                    return Err(broke("BigQuery has forgotten the unfinished upload"));
                }
                Err(fault) => fault.error,
            };
            backoff.wait_or(error).await?;
            is_in_doubt = true;
        }
        Ok(None)
    }
}

//! Reading the audit chain.

mod feeds;
pub mod proof;
mod spreadsheet;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use ed25519_dalek::Signer;
use futures::stream::{self, BoxStream, StreamExt};
use outgate_gate::Action;
use outgate_model::audit::{Category, ChainedEvent, Checkpoint};
use outgate_model::people::PrincipalType;
use outgate_store::AuditQuery;
use outgate_wire::audit::{AuditFilter, VerifiedLog, VerifyLog};
use outgate_wire::{Page, Paging};

use self::proof::{Broken, Chain, check_signature};
use crate::error::{conflict, not_found};
use crate::session::{Op, Session};
use crate::{Actor, App, Download, Error, Result, blocking};

const LINES_AT_ONCE: i64 = 500;

impl Session<'_, '_> {
    fn audit_query(&mut self, filter: AuditFilter) -> Result<AuditQuery> {
        self.require_enrollment(Action::Audit)?;
        let AuditFilter { user, resource, category, result, start_time, end_time, newest_first } = filter;
        let user = match user {
            Some(text) => {
                let active = self.db.principal_named(PrincipalType::User, &text)?;
                let deleted =
                    self.db.principals(PrincipalType::User, true)?.into_iter().find(|user| user.name == text);
                Some(active.or(deleted).map_or_else(|| text.into(), |user| user.id))
            }
            None => None,
        };
        Ok(AuditQuery {
            user,
            resource,
            category,
            result,
            start_time,
            end_time,
            newest_first: newest_first == Some(true),
        })
    }
}

fn first_key(query: &AuditQuery) -> i64 {
    if query.newest_first { i64::MAX } else { 0 }
}

impl From<Broken> for Error {
    fn from(broken: Broken) -> Self {
        conflict("AuditLogBroken", format!("The log does not verify. {broken}")).into()
    }
}

impl App {
    pub fn get_audit_event(&self, actor: &Actor, sequence: String) -> Result<ChainedEvent> {
        self.read(actor, Op::load("getAuditEvent"), |s| {
            s.require_enrollment(Action::Audit)?;
            let wanted = sequence.parse::<i64>().unwrap_or(0).max(0);
            let found = s.db.audit_lines(&AuditQuery::default(), Some(wanted - 1), 1)?.pop();
            let missing =
                || not_found("AuditEventNotFound", "The log has no event of that number. List its events.");
            let (_, line) = found.filter(|(number, _)| *number == wanted).ok_or_else(missing)?;
            serde_json::from_str(&line).map_err(Error::internal)
        })
    }

    /// The server checks its own store, so this proves less than a check made elsewhere.
    pub fn verify_audit_log(&self, actor: &Actor, request: VerifyLog) -> Result<VerifiedLog> {
        let op = Op::load("verifyAuditLog").with("checkpoint", &request.checkpoint);
        let (sequence, hash) = self.write(actor, op, |s| {
            s.require_enrollment(Action::Audit)?;
            Ok(s.db.audit_head()?)
        })?;
        let (head, kept) = (self.sign(sequence, hash), request.checkpoint.as_ref());
        check_signature(kept.unwrap_or(&head), request.public_key.as_ref().unwrap_or(&head.public_key))?;
        let (mut chain, mut after) = (Chain::to(kept.into_iter().chain([&head])), 0);
        while after < head.sequence {
            let lines = self
                .engine
                .store
                .read(|db| db.audit_lines(&AuditQuery::default(), Some(after), LINES_AT_ONCE))?;
            lines.iter().try_for_each(|(_, line)| chain.add(line.as_bytes()))?;
            after = lines.last().map_or(i64::MAX, |(sequence, _)| *sequence);
        }
        Ok(VerifiedLog { events: chain.end()?, checkpoint_sequence: kept.map(|kept| kept.sequence) })
    }

    pub fn list_audit_events(
        &self,
        actor: &Actor,
        filter: AuditFilter,
        paging: Paging,
    ) -> Result<Page<ChainedEvent>> {
        self.read(actor, Op::load("listAuditEvents"), |s| {
            let query = s.audit_query(filter)?;
            s.page(
                &paging,
                first_key(&query),
                |db, after, limit| db.audit_lines(&query, Some(*after), limit),
                |_, line| serde_json::from_str(&line).map_err(Error::internal),
            )
        })
    }

    /// The log ends with the event of this download, so a checkpoint taken just before or after it fits.
    pub fn audit_log(&self, actor: &Actor, filter: AuditFilter) -> Result<Download> {
        let write =
            |lines: Vec<String>| Ok(lines.into_iter().map(|line| line + "\n").collect::<String>().into());
        let body = self.audit_chunks(actor, filter, write)?;
        Ok(Download { content_type: "application/x-ndjson", size: None, body })
    }

    pub fn audit_log_as_csv(&self, actor: &Actor, filter: AuditFilter) -> Result<Download> {
        let rows = self.audit_chunks(actor, filter, spreadsheet::rows)?;
        let body = stream::iter([Ok(Bytes::from_static(spreadsheet::HEADER.as_bytes()))]).chain(rows).boxed();
        Ok(Download { content_type: "text/csv; charset=utf-8", size: None, body })
    }

    fn audit_chunks(
        &self,
        actor: &Actor,
        filter: AuditFilter,
        write: fn(Vec<String>) -> Result<Bytes>,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let op = Op::new("downloadAuditLog", Category::MetaDataLoad).with("filter", &filter);
        let (query, last) =
            self.write(actor, op, |s| Ok((s.audit_query(filter)?, s.db.audit_head()?.0 + 1)))?;
        let (store, first) = (self.engine.store.clone(), first_key(&query));
        let body = stream::try_unfold(first, move |after| {
            let (store, query) = (store.clone(), query.clone());
            blocking(move || {
                let mut lines =
                    store.read(|db| db.audit_lines(&query, Some(after.min(last + 1)), LINES_AT_ONCE))?;
                lines.retain(|(sequence, _)| *sequence <= last);
                let Some(next) = lines.last().map(|(sequence, _)| *sequence) else { return Ok(None) };
                Ok(Some((write(lines.into_iter().map(|(_, line)| line).collect())?, next)))
            })
        });
        Ok(body.boxed())
    }

    pub fn audit_checkpoint(&self, actor: &Actor) -> Result<Checkpoint> {
        let (sequence, hash) = self.read(actor, Op::load("getAuditCheckpoint"), |s| {
            s.require_enrollment(Action::Audit)?;
            Ok(s.db.audit_head()?)
        })?;
        Ok(self.sign(sequence, hash))
    }

    fn sign(&self, sequence: i64, hash: String) -> Checkpoint {
        let signature = self.audit_key.sign(Checkpoint::signed_text(sequence, &hash).as_bytes());
        Checkpoint {
            sequence,
            hash,
            signature: BASE64_STANDARD.encode(signature.to_bytes()),
            public_key: BASE64_STANDARD.encode(self.audit_key.verifying_key().as_bytes()),
        }
    }
}

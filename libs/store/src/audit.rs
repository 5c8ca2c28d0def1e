//! The audit chain, and its feeds.

use std::collections::BTreeSet;

use diesel::prelude::*;
use outgate_gate::{DecisionLog, ExportFacts};
use outgate_model::audit::{AuditFeed, Category, ChainedEvent, Event, Outcome};
use outgate_model::decision::Decision;
use outgate_model::ids::Rid;
use outgate_model::people::Subject;
use sha2::{Digest, Sha256};

use crate::audit_search::tags;
use crate::database::{AnyConnection, ROWS_AT_ONCE};
use crate::tables::{audit_events, audit_feeds, audit_tags, head};
use crate::{Db, Result, StoreError, json, parse_all, parse_one};

impl Db<'_> {
    pub fn audit(&mut self, event: Event) -> Result<()> {
        let (last, previous_hash) = self.audit_head()?;
        let chained = ChainedEvent { sequence: last + 1, previous_hash, time: self.now()?, event };
        let ChainedEvent { sequence, time, event, .. } = &chained;
        let (line, micros) = (json(&chained)?, time.timestamp_micros());
        let later =
            audit_events::table.filter(audit_events::late.eq(false).and(audit_events::time.gt(micros)));
        let is_late = later.select(audit_events::time).first::<i64>(self.conn).optional()?.is_some();
        diesel::insert_into(audit_events::table)
            .values((
                audit_events::sequence.eq(sequence),
                audit_events::time.eq(micros),
                audit_events::late.eq(is_late),
                audit_events::line.eq(&line),
            ))
            .execute(self.conn)?;
        let user = event.user.as_ref().map(|user| &user.id);
        let tags = BTreeSet::from_iter(tags(user, &event.resources, &event.categories, Some(event.result)));
        let rows: Vec<_> =
            tags.iter().map(|tag| (audit_tags::tag.eq(tag), audit_tags::sequence.eq(sequence))).collect();
        for rows in rows.chunks(ROWS_AT_ONCE) {
            match self.conn {
                AnyConnection::Postgres(c) => {
                    diesel::insert_into(audit_tags::table).values(rows).execute(c)?
                }
                // It keeps the statement for one row prepared, and has no round trip to save.
                AnyConnection::Sqlite(c) => {
                    let mut insert = |row| diesel::insert_into(audit_tags::table).values(row).execute(c);
                    rows.iter().map(&mut insert).sum::<QueryResult<usize>>()?
                }
            };
        }
        if event.result == Outcome::Denied && event.categories.contains(&Category::AuthorizationCheck) {
            self.tally("denials", 1)?;
        }
        let hash = hex::encode(Sha256::digest(&line));
        let moved = (head::audit_sequence.eq(sequence), head::audit_hash.eq(hash));
        diesel::update(head::table).set(moved).execute(self.conn)?;
        Ok(())
    }

    /// The last event's sequence number, and the hash of its line.
    pub fn audit_head(&mut self) -> Result<(i64, String)> {
        Ok(head::table.select((head::audit_sequence, head::audit_hash)).first(self.conn)?)
    }

    pub fn save_audit_feed(&mut self, feed: &AuditFeed) -> Result<()> {
        self.delete_audit_feed(&feed.rid)?;
        let row = (audit_feeds::rid.eq(feed.rid.as_str()), audit_feeds::body.eq(json(feed)?));
        diesel::insert_into(audit_feeds::table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn delete_audit_feed(&mut self, rid: &Rid) -> Result<()> {
        diesel::delete(audit_feeds::table.find(rid.as_str())).execute(self.conn)?;
        Ok(())
    }

    pub fn audit_feed(&mut self, rid: &Rid) -> Result<Option<AuditFeed>> {
        parse_one(audit_feeds::table.find(rid.as_str()).select(audit_feeds::body).load(self.conn))
    }

    pub fn audit_feeds(&mut self) -> Result<Vec<AuditFeed>> {
        parse_all(audit_feeds::table.order(audit_feeds::rid).select(audit_feeds::body).load(self.conn))
    }
}

fn outcome(is_allowed: bool) -> Outcome {
    if is_allowed { Outcome::Success } else { Outcome::Denied }
}

impl DecisionLog for Db<'_> {
    type Error = StoreError;

    fn record(&mut self, job: &Rid, facts: &ExportFacts, decision: &Decision) -> Result<()> {
        let user = &facts.run_as.subject;
        let event = Event::new("exportDecision", Category::AuthorizationCheck)
            .also(Category::DataExport)
            .by(&user.id, &user.name)
            .result(outcome(decision.allowed))
            .on_all([job, &facts.export, &facts.data, &facts.connection])
            .on_all(decision.labels.iter().map(|carried| &carried.label.id))
            .with("endTransactionRid", &facts.end_transaction)
            .with("connectionRevision", facts.connection_revision)
            .with("decision", decision);
        self.audit(event)
    }

    fn record_recall(&mut self, job: &Rid, export: &Rid, user: &Subject, is_allowed: bool) -> Result<()> {
        let event = Event::new("recallDecision", Category::AuthorizationCheck).also(Category::DataDelete);
        self.audit(event.by(&user.id, &user.name).result(outcome(is_allowed)).on_all([job, export]))
    }
}

//! Finds audit events. A page costs what its rarest filter matches, not what the log holds.

use std::ops::RangeInclusive;

use diesel::prelude::*;
use outgate_model::DateTime;
use outgate_model::audit::{Category, Outcome};
use outgate_model::ids::PrincipalId;

use crate::tables::{audit_events, audit_tags};
use crate::{Db, Result};

const TAGS_AT_ONCE: i64 = 500;

#[derive(Debug, Clone, Default)]
pub struct AuditQuery {
    pub user: Option<PrincipalId>,
    pub resource: Option<String>,
    pub category: Option<Category>,
    pub result: Option<Outcome>,
    pub start_time: Option<DateTime>,
    pub end_time: Option<DateTime>,
    pub newest_first: bool,
}

/// Far more than any real id has. A request can name any, and PostgreSQL indexes only a few kilobytes, and no NUL.
const MOST_TAG_BYTES: usize = 1024;

pub(crate) fn tags(
    user: Option<&PrincipalId>,
    resources: &[String],
    categories: &[Category],
    result: Option<Outcome>,
) -> Vec<String> {
    let mut tags = Vec::from_iter(user.map(|user| format!("user:{user}")));
    tags.extend(resources.iter().map(|resource| format!("resource:{}", resource.replace('\0', " "))));
    tags.extend(categories.iter().map(|category| format!("category:{category}")));
    tags.extend(result.map(|result| format!("result:{result}")));
    tags.iter_mut().for_each(|tag| tag.truncate(tag.floor_char_boundary(MOST_TAG_BYTES)));
    tags
}

impl AuditQuery {
    /// In microseconds.
    fn times(&self) -> RangeInclusive<i64> {
        let start = self.start_time.map_or(i64::MIN, |start| start.timestamp_micros());
        start..=self.end_time.map_or(i64::MAX, |end| end.timestamp_micros() - 1)
    }

    /// What is left of `range` beyond a sequence number.
    fn beyond(&self, range: &RangeInclusive<i64>, passed: i64) -> RangeInclusive<i64> {
        match self.newest_first {
            true => *range.start()..=passed.saturating_sub(1).min(*range.end()),
            false => passed.saturating_add(1).max(*range.start())..=*range.end(),
        }
    }
}

impl Db<'_> {
    /// Sequence numbers and lines, beyond `after` in the query's direction.
    pub fn audit_lines(
        &mut self,
        query: &AuditQuery,
        after: Option<i64>,
        limit: i64,
    ) -> Result<Vec<(i64, String)>> {
        let whole = self.sequences_within(query)?;
        let mut range = after.map_or(whole.clone(), |after| query.beyond(&whole, after));
        let tags =
            tags(query.user.as_ref(), query.resource.as_slice(), query.category.as_slice(), query.result);
        if tags.is_empty() {
            return self.lines(query, &range, None, limit);
        }
        let mut lines = vec![];
        while !range.is_empty() && lines.len() < limit as usize {
            let (candidates, reach) = self.tagged_with_all(query, &tags, &range)?;
            if !candidates.is_empty() {
                lines.extend(self.lines(query, &range, Some(&candidates), limit - lines.len() as i64)?);
            }
            let Some(reach) = reach else { break };
            range = query.beyond(&range, reach);
        }
        Ok(lines)
    }

    /// Sequence numbers between which all the events of the query's times lie.
    fn sequences_within(&mut self, query: &AuditQuery) -> Result<RangeInclusive<i64>> {
        use audit_events::{late, sequence, table, time};
        let (start, end) = query.times().into_inner();
        let (on_time, mut first, mut last) = (table.filter(late.eq(false)).select(sequence), 1, i64::MAX);
        // A late event follows one that has a later time, so none of them comes before this.
        if query.start_time.is_some() {
            let earliest = on_time.filter(time.ge(start)).order((time, sequence));
            first = earliest.first(self.conn).optional()?.unwrap_or(i64::MAX);
        }
        if query.end_time.is_some() {
            let latest = on_time.filter(time.le(end)).order((time.desc(), sequence.desc()));
            let of_late = table.filter(late.eq(true).and(time.between(start, end)));
            let last_late: Option<i64> = of_late.select(diesel::dsl::max(sequence)).first(self.conn)?;
            last = latest.first(self.conn).optional()?.max(last_late).unwrap_or(0);
        }
        Ok(first..=last)
    }

    /// The next events that have every tag, and how far the search got, unless that was to the end of the range.
    /// The tag whose next events reach farthest is the rarest here, so the others are only asked about those.
    fn tagged_with_all(
        &mut self,
        query: &AuditQuery,
        tags: &[String],
        range: &RangeInclusive<i64>,
    ) -> Result<(Vec<i64>, Option<i64>)> {
        use audit_tags::{sequence, table, tag};
        let mut runs = vec![];
        for wanted in tags {
            let found = table.filter(tag.eq(wanted).and(sequence.between(range.start(), range.end())));
            let found = found.select(sequence).limit(TAGS_AT_ONCE).into_boxed();
            let found = if query.newest_first { found.order(sequence.desc()) } else { found.order(sequence) };
            let run: Vec<i64> = found.load(self.conn)?;
            let reach = run.last().copied().filter(|_| run.len() == TAGS_AT_ONCE as usize);
            runs.push((wanted, run, reach));
        }
        runs.sort_by_key(|(_, _, reach)| {
            reach.map_or(i64::MAX, |at| if query.newest_first { -at } else { at })
        });
        let Some((_, mut candidates, reach)) = runs.pop() else { return Ok((vec![], None)) };
        for (other, ..) in runs.into_iter().rev() {
            let found = table.filter(tag.eq(other).and(sequence.eq_any(&candidates)));
            candidates = found.select(sequence).load(self.conn)?;
        }
        Ok((candidates, reach))
    }

    fn lines(
        &mut self,
        query: &AuditQuery,
        range: &RangeInclusive<i64>,
        among: Option<&[i64]>,
        limit: i64,
    ) -> Result<Vec<(i64, String)>> {
        use audit_events::{line, sequence, table, time};
        let (start, end) = query.times().into_inner();
        let found = table.select((sequence, line)).filter(time.between(start, end)).limit(limit).into_boxed();
        let found = match among {
            Some(among) => found.filter(sequence.eq_any(among)),
            None => found.filter(sequence.between(range.start(), range.end())),
        };
        Ok(if query.newest_first { found.order(sequence.desc()) } else { found.order(sequence) }
            .load(self.conn)?)
    }
}

//! The record of what left.

use diesel::prelude::*;
use outgate_model::build::Job;
use outgate_model::delivery::{DeliveredFile, Delivery, Departure, Download};
use outgate_model::ids::Rid;

use crate::tables::{delivered_files, deliveries, downloads};
use crate::{Db, Result, json, parse_all, parse_numbered, parse_one};

#[derive(Debug, Clone, Copy, Default)]
pub struct DeliveryQuery<'a> {
    pub export: Option<&'a Rid>,
    pub connection: Option<&'a Rid>,
}

/// A delivered file, and where it stands in its export's progress.
#[derive(Debug, Clone, PartialEq)]
pub struct FileMark {
    pub generation: i64,
    /// The place in `master` of the transaction that added the file, or of the view that lacked it.
    pub sequence: i64,
    pub file: DeliveredFile,
}

impl Db<'_> {
    pub fn save_delivery(&mut self, delivery: &Delivery) -> Result<()> {
        use deliveries::*;
        let (key, text) = (delivery.job_rid.as_str(), json(delivery)?);
        let latest = (
            body.eq(&text),
            day.eq(delivery.finished_time.map_or(0, crate::day_of)),
            bytes.eq(i64::try_from(delivery.counts.bytes_written).unwrap_or(i64::MAX)),
        );
        if diesel::update(table.find(key)).set(latest).execute(self.conn)? == 0 {
            let row = (
                job.eq(key),
                number.eq(self.next_number()?),
                export.eq(delivery.export_rid.as_str()),
                dataset.eq(delivery.dataset_rid.as_str()),
                connection.eq(delivery.connection_rid.as_str()),
                latest,
            );
            diesel::insert_into(table).values(row).execute(self.conn)?;
        }
        Ok(())
    }

    pub fn delivery(&mut self, job: &Rid) -> Result<Option<Delivery>> {
        parse_one(deliveries::table.find(job.as_str()).select(deliveries::body).load(self.conn))
    }

    /// Newest first, each with the number to go on from.
    pub fn deliveries(
        &mut self,
        query: DeliveryQuery<'_>,
        before: i64,
        limit: i64,
    ) -> Result<Vec<(i64, Delivery)>> {
        use deliveries::{body, connection, export, number, table};
        let mut found = table
            .filter(number.lt(before))
            .order(number.desc())
            .limit(limit)
            .select((number, body))
            .into_boxed();
        if let Some(rid) = query.export {
            found = found.filter(export.eq(rid.as_str()));
        }
        if let Some(rid) = query.connection {
            found = found.filter(connection.eq(rid.as_str()));
        }
        parse_numbered(found.load(self.conn))
    }

    pub fn add_download(&mut self, download: &Download) -> Result<()> {
        let row = (downloads::number.eq(self.next_number()?), downloads::body.eq(json(download)?));
        diesel::insert_into(downloads::table).values(row).execute(self.conn)?;
        Ok(())
    }

    /// Newest first, each with the number to go on from.
    pub fn downloads(&mut self, before: i64, limit: i64) -> Result<Vec<(i64, Download)>> {
        use downloads::{number, table};
        parse_numbered(table.filter(number.lt(before)).order(number.desc()).limit(limit).load(self.conn))
    }

    /// As [`deliveries`](Self::deliveries), with the downloads too unless the query names an export or a connection.
    pub fn departures(
        &mut self,
        query: DeliveryQuery<'_>,
        before: i64,
        limit: i64,
    ) -> Result<Vec<(i64, Departure)>> {
        let sent = self.deliveries(query, before, limit)?.into_iter();
        let mut all: Vec<_> = sent.map(|(number, sent)| (number, Departure::Sent(sent.into()))).collect();
        if query.export.or(query.connection).is_none() {
            let read = self.downloads(before, limit)?.into_iter();
            all.extend(read.map(|(number, read)| (number, Departure::Downloaded(read.into()))));
            all.sort_by_key(|(number, _)| -number);
            all.truncate(limit as usize);
        }
        Ok(all)
    }

    /// Replaces what an earlier attempt of the job noted for the same paths.
    pub fn mark_files(&mut self, by: &Job, marks: &[FileMark]) -> Result<()> {
        use delivered_files::*;
        for mark in marks {
            diesel::delete(table.find((by.rid.as_str(), &mark.file.path))).execute(self.conn)?;
            let row = (
                job.eq(by.rid.as_str()),
                path.eq(&mark.file.path),
                number.eq(by.number),
                export.eq(by.target_rid.as_str()),
                generation.eq(mark.generation),
                sequence.eq(mark.sequence),
                body.eq(json(&mark.file)?),
            );
            diesel::insert_into(table).values(row).execute(self.conn)?;
        }
        Ok(())
    }

    /// In the order of their paths.
    pub fn delivered_files(&mut self, by: &Rid, after_path: &str, limit: i64) -> Result<Vec<DeliveredFile>> {
        use delivered_files::{body, job, path, table};
        let found = table.filter(job.eq(by.as_str()).and(path.gt(after_path))).order(path).limit(limit);
        parse_all(found.select(body).load(self.conn))
    }

    pub fn marks_of_job(&mut self, by: &Rid) -> Result<Vec<FileMark>> {
        use delivered_files::{body, generation, job, sequence, table};
        parse_marks(table.filter(job.eq(by.as_str())).select((generation, sequence, body)).load(self.conn)?)
    }

    /// What an export did in one generation about the transactions after a place, oldest first.
    pub fn marks_after(&mut self, of: &Rid, within: i64, after: i64) -> Result<Vec<FileMark>> {
        use delivered_files::{body, export, generation, number, sequence, table};
        let found = table.filter(export.eq(of.as_str()).and(generation.eq(within)).and(sequence.gt(after)));
        parse_marks(found.order(number).select((generation, sequence, body)).load(self.conn)?)
    }

    /// The last thing that an export did to a path.
    pub fn last_mark(&mut self, of: &Rid, at: &str) -> Result<Option<FileMark>> {
        use delivered_files::{body, export, generation, number, path, sequence, table};
        let found = table.filter(export.eq(of.as_str()).and(path.eq(at))).order(number.desc()).limit(1);
        Ok(parse_marks(found.select((generation, sequence, body)).load(self.conn)?)?.pop())
    }
}

fn parse_marks(rows: Vec<(i64, i64, String)>) -> Result<Vec<FileMark>> {
    let parse = |(generation, sequence, text): (i64, i64, String)| {
        Ok(FileMark { generation, sequence, file: serde_json::from_str(&text)? })
    };
    rows.into_iter().map(parse).collect()
}

//! Streams and their views.

mod log;
mod tables;

use diesel::prelude::*;
use outgate_model::ids::Rid;
use outgate_model::stream::{Stream, StreamView};
use tables::{stream_views, streams};

use crate::{Db, Result, json, parse_all, parse_one, required};

impl Db<'_> {
    pub fn save_stream(&mut self, stream: &Stream) -> Result<()> {
        use streams::{body, rid, table};
        let (key, text) = (stream.rid.as_str(), json(stream)?);
        if diesel::update(table.find(key)).set(body.eq(&text)).execute(self.conn)? == 0 {
            diesel::insert_into(table).values((rid.eq(key), body.eq(&text))).execute(self.conn)?;
        }
        Ok(())
    }

    /// Absent for a resource that is not a stream.
    pub fn stream(&mut self, rid: &Rid) -> Result<Option<Stream>> {
        parse_one(streams::table.find(rid.as_str()).select(streams::body).load(self.conn))
    }

    pub fn streams(&mut self) -> Result<Vec<Stream>> {
        parse_all(streams::table.select(streams::body).load(self.conn))
    }

    /// Makes `view` the stream's present one.
    pub fn add_stream_view(&mut self, of: &mut Stream, view: &StreamView) -> Result<()> {
        use stream_views::*;
        of.view = view.number;
        self.save_stream(of)?;
        let row = (
            stream.eq(of.rid.as_str()),
            number.eq(view.number),
            rid.eq(view.rid.as_str()),
            body.eq(json(view)?),
        );
        diesel::insert_into(table).values(row).execute(self.conn)?;
        Ok(())
    }

    pub fn stream_view(&mut self, of: &Rid, number: i64) -> Result<StreamView> {
        let found = stream_views::table.find((of.as_str(), number)).select(stream_views::body);
        required(parse_one(found.load(self.conn))?, of)
    }

    pub fn find_stream_view(&mut self, of: &Rid, view: &Rid) -> Result<Option<StreamView>> {
        use stream_views::{body, rid, stream, table};
        let found = table.filter(stream.eq(of.as_str()).and(rid.eq(view.as_str())));
        parse_one(found.select(body).load(self.conn))
    }

    /// Oldest first.
    pub fn stream_views(&mut self, of: &Rid, from: i64) -> Result<Vec<StreamView>> {
        use stream_views::{body, number, stream, table};
        let found = table.filter(stream.eq(of.as_str()).and(number.ge(from))).order(number);
        parse_all(found.select(body).load(self.conn))
    }

    fn save_stream_view(&mut self, of: &Rid, view: &StreamView) -> Result<()> {
        let row = stream_views::table.find((of.as_str(), view.number));
        diesel::update(row).set(stream_views::body.eq(json(view)?)).execute(self.conn)?;
        Ok(())
    }
}

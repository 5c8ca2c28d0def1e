//! Tells other processes of a commit, through PostgreSQL's `NOTIFY`. They poll too, so a lost signal only delays.

use std::time::Duration;

use diesel::connection::SimpleConnection;
use diesel::prelude::*;
use diesel::sql_types::Text;
use outgate_model::ids::Rid;
use outgate_model::stream::Stream;

use crate::database::AnyConnection;
use crate::{Db, Result, Store};

/// A name, and how often a listener looks at its socket, on which Diesel cannot wait. That asks the server nothing.
pub(crate) struct Channel(&'static str, Duration);

pub(crate) const CHANGES: Channel = Channel("outgate_changes", Duration::from_millis(5));
const PUBLISHES: Channel = Channel("outgate_streams", Duration::from_millis(1));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hearing {
    Ended,
    /// SQLite has no such signal.
    Impossible,
}

impl Db<'_> {
    pub(crate) fn notify(&mut self, channel: Channel, text: &str) -> Result<()> {
        if let AnyConnection::Postgres(connection) = self.conn {
            let notify = diesel::sql_query("SELECT pg_notify($1, $2)");
            notify.bind::<Text, _>(channel.0).bind::<Text, _>(text).execute(connection)?;
        }
        Ok(())
    }

    pub(crate) fn announce_publish(&mut self, to: &Stream) -> Result<()> {
        self.notify(PUBLISHES, &format!("{} {}", to.rid, to.next_batch))
    }
}

impl Store {
    fn hear(
        &self,
        channel: Channel,
        mut go_on: impl FnMut() -> bool,
        heard: impl Fn(&str),
    ) -> Result<Hearing> {
        let listen = |connection: &mut AnyConnection| match connection {
            AnyConnection::Postgres(connection) => connection.batch_execute(&format!("LISTEN {}", channel.0)),
            AnyConnection::Sqlite(_) => Ok(()),
        };
        let AnyConnection::Postgres(connection) = &mut *self.connection(listen)? else {
            return Ok(Hearing::Impossible);
        };
        while go_on() {
            for notification in connection.notifications_iter() {
                heard(&notification?.payload);
            }
            std::thread::sleep(channel.1);
        }
        connection.batch_execute("UNLISTEN *")?;
        Ok(Hearing::Ended)
    }

    /// Calls `heard` when jobs are queued or let go, or data is committed, while `go_on` says so.
    pub fn hear_changes(&self, go_on: impl FnMut() -> bool, heard: impl Fn()) -> Result<Hearing> {
        self.hear(CHANGES, go_on, |_| heard())
    }

    /// Calls `heard` with the stream and its next batch for each publish, while `go_on` says so.
    pub fn hear_publishes(&self, go_on: impl FnMut() -> bool, heard: impl Fn(Rid, i64)) -> Result<Hearing> {
        self.hear(PUBLISHES, go_on, |text| {
            if let Some((stream, next_batch)) = text.split_once(' ') {
                heard(stream.into(), next_batch.parse().unwrap_or_default());
            }
        })
    }
}

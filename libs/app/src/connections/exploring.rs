//! Looking at a destination without writing to it.

use outgate_connector::Destination;
use outgate_engine::Failure;
use outgate_gate::Action;
use outgate_model::connection::{Connection, DestinationKind};
use outgate_model::error::Problem;
use outgate_model::ids::Rid;
use outgate_wire::connections::{ConnectionTest, Exploration, Explore, ExploredColumn, ExploredTable};

use super::CONNECTION;
use crate::error::invalid;
use crate::session::{Op, Session};
use crate::{Actor, App, Result};

impl Session<'_, '_> {
    /// An officer has to know what they approve.
    fn contactable(&mut self, rid: &Rid) -> Result<Connection> {
        if self.is_enrolled(Action::Approve) {
            self.visible(rid, CONNECTION)?;
        } else {
            self.require(rid, CONNECTION, Action::Edit)?;
        }
        Ok(self.db.connection(rid)?)
    }
}

impl App {
    pub fn test_connection(&self, actor: &Actor, rid: Rid) -> Result<ConnectionTest> {
        let connection =
            self.write(actor, Op::load("testConnection").on("connectionRid", &rid), |s| s.contactable(&rid))?;
        let checked: Result<(), Failure> = self
            .runtime
            .block_on(async { Ok(outgate_engine::check(&self.engine.open(&connection).await?).await?) });
        match checked {
            Err(Failure::Store(error)) => Err(error.into()),
            other => Ok(ConnectionTest { ok: other.is_ok(), problem: other.err().map(Problem::from) }),
        }
    }

    pub fn explore_connection(&self, actor: &Actor, rid: Rid, query: Explore) -> Result<Exploration> {
        let op = Op::load("exploreConnection").on("connectionRid", &rid).with("query", &query);
        let no_tables = || {
            invalid("ConnectionHasNoTables", "Only a database can be explored. Test this connection instead.")
        };
        let connection = self.write(actor, op, |s| {
            let connection = s.contactable(&rid)?;
            Ok(Some(connection)
                .filter(|found| found.config.receives() == DestinationKind::Table)
                .ok_or_else(no_tables)?)
        })?;
        let explore = async {
            let Destination::Tables(database) = self.engine.open(&connection).await? else {
                return Err(no_tables().into());
            };
            let (schema, mut found) = (query.schema.as_deref(), Exploration::default());
            if let Some(table) = &query.table {
                let columns = database.columns(schema, table).await?.into_iter();
                found.columns = columns
                    .map(|c| ExploredColumn { name: c.name, data_type: c.data_type, nullable: c.nullable })
                    .collect();
                return Ok(found);
            }
            if schema.is_none() {
                (found.databases, found.schemas) = (database.databases().await?, database.schemas().await?);
            }
            let tables = database.tables(schema).await?.into_iter();
            found.tables =
                tables.map(|listed| ExploredTable { schema: listed.schema, table: listed.table }).collect();
            Ok(found)
        };
        self.runtime.block_on(outgate_engine::in_time(explore))?
    }
}

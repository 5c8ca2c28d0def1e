//! The first rows of a query that is not saved.

use std::collections::BTreeMap;

use outgate_model::audit::Category;
use outgate_model::dataset::Input;
use outgate_query::{Limits, QueryError, Run};
use outgate_wire::queries::{Preview, PreviewQuery};
use tokio::sync::Semaphore;

use super::{files_of, parse, refusal};
use crate::datasets::DATASET;
use crate::error::invalid;
use crate::session::Op;
use crate::{Actor, App, Error, Result};

const DEFAULT_ROWS: usize = 100;
const MAX_ROWS: usize = 1000;
const TIME_LIMIT_SECONDS: u64 = 60;

/// Previews take no worker's slot, so this is what bounds their memory.
static AT_ONCE: Semaphore = Semaphore::const_new(4);

impl App {
    /// The rows leave through the API, so each input passes the gate as a download.
    pub fn preview_query(&self, actor: &Actor, request: PreviewQuery) -> Result<Preview> {
        let row_limit = request.row_limit.unwrap_or(DEFAULT_ROWS);
        if row_limit > MAX_ROWS {
            let cause =
                format!("`rowLimit` must be {MAX_ROWS} or less. For more, save the query and run it.");
            return Err(invalid("InvalidQuery", cause).into());
        }
        let sql = parse(&request.sql, &request.inputs)?;
        let (reads, mut read) = (sql.reads(), request.inputs);
        read.retain(|alias, _| reads.contains(alias));
        let op = read.values().fold(Op::new("previewQuery", Category::DataLoad), Op::involving);
        let views = self.write(actor, op.with("inputs", &read), |s| {
            let (mut views, mut decisions) = (BTreeMap::new(), BTreeMap::new());
            for (alias, rid) in &read {
                s.visible(rid, DATASET)?;
                let view = s.db.current_view(rid)?;
                let decision = s.clear_download(rid, view.as_ref())?;
                s.record_download(
                    rid,
                    vec![Input { view: view.clone(), ..Input::whole(rid.clone()) }],
                    &decision,
                )?;
                decisions.insert(alias, decision);
                s.require_schema_of(view.as_ref())?;
                views.insert(alias.clone(), view);
            }
            s.note("views", &views);
            s.note("decisions", decisions);
            Ok(views)
        })?;
        let inputs = self.engine.store.read(|db| files_of(db, views))?;
        let run = Run {
            lake: self.engine.lake.clone(),
            sql,
            inputs,
            limits: Limits::of_seconds(TIME_LIMIT_SECONDS),
        };
        let found = self.runtime.block_on(async {
            let _turn = AT_ONCE.acquire().await;
            run.preview(row_limit).await
        });
        let found = found.map_err(for_reader)?;
        Ok(Preview { columns: found.schema.field_schema_list, rows: found.rows, truncated: found.truncated })
    }
}

/// For a user who may download every input, so it can quote a value.
fn for_reader(error: QueryError) -> Error {
    let mut body = refusal(&error);
    body.error_description.extend(error.detail().into_iter().flat_map(|detail| [" ", detail]));
    body.into()
}

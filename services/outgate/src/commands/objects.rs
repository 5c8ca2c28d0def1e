//! The objects at a connection, and previewed changes to them.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::{Args, Subcommand};
use outgate_model::ids::Rid;
use outgate_model::object::ObjectInfo;
use outgate_model::resource::ResourceKind::{Connection, Dataset};
use outgate_wire::objects::{
    ComposeObjects, CopyObjects, DeleteObjects, ListObjects, ObjectChange, ObjectSource, PreviewObjectChange,
    ReadObject, ResendObjects, UpdateObjects, UploadFiles,
};
use serde_json::Value;

use super::changes;
use crate::client::{Client, route, segment, with_query};
use crate::failure::usage;
use crate::output::{self, Printer};

#[derive(Subcommand)]
pub enum Command {
    /// Lists a connection's objects, in the order of their names
    List {
        connection: String,
        /// What names start with
        #[arg(long, value_name = "TEXT")]
        prefix: Option<String>,
        /// A pattern for the whole name, such as '*.csv' or '**/*.csv'
        #[arg(long, value_name = "PATTERN")]
        glob: Option<String>,
        /// The most to list; all by default
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Shows what the store says of an object
    Get { connection: String, name: String },
    /// Writes an object to standard output
    Cat {
        connection: String,
        name: String,
        /// Fails unless the object is at this generation
        #[arg(long)]
        generation: Option<String>,
    },
    /// Previews a change of content type, metadata or storage class
    Update {
        #[command(flatten)]
        at: At,
        #[arg(required = true)]
        names: Vec<String>,
        /// Such as text/csv
        #[arg(long, value_name = "TYPE")]
        content_type: Option<String>,
        /// Metadata to set; repeatable
        #[arg(long, value_name = "NAME=VALUE")]
        set: Vec<String>,
        /// Metadata to remove; repeatable
        #[arg(long, value_name = "NAME")]
        unset: Vec<String>,
        /// Such as NEARLINE; it makes a new generation
        #[arg(long, value_name = "CLASS")]
        storage_class: Option<String>,
    },
    /// Previews a delete
    Delete {
        #[command(flatten)]
        at: At,
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Previews an upload of a dataset's files, through the gate
    Upload {
        #[command(flatten)]
        at: At,
        /// Paths in the dataset
        #[arg(required = true)]
        paths: Vec<String>,
        /// The dataset that has the files
        #[arg(long, value_name = "NAME")]
        dataset: String,
        #[command(flatten)]
        naming: Naming,
        /// application/octet-stream by default
        #[arg(long, value_name = "TYPE")]
        content_type: Option<String>,
    },
    /// Previews a copy to this connection; from another, it passes the gate
    Copy {
        #[command(flatten)]
        at: At,
        #[arg(required = true)]
        sources: Vec<String>,
        /// The connection that has the sources; by default, the same
        #[arg(long, value_name = "CONNECTION")]
        from: Option<String>,
        #[command(flatten)]
        naming: Naming,
    },
    /// Previews joining up to 32 objects into one; for GCS
    Compose {
        #[command(flatten)]
        at: At,
        #[arg(required = true)]
        sources: Vec<String>,
        /// The new object
        #[arg(long, value_name = "NAME")]
        to: String,
        /// By default, that of the first source
        #[arg(long, value_name = "TYPE")]
        content_type: Option<String>,
        /// Replaces an object that has the name
        #[arg(long)]
        overwrite: bool,
    },
    /// Applies a preview, once
    Apply { change: String },
    /// Sends unknown or stopped items again, on the conditions of the preview
    Resend {
        change: String,
        /// By default, all that can be
        names: Vec<String>,
    },
    /// Shows a preview, and what became of each item
    Change { change: String },
    /// Lists a connection's changes, newest first
    Changes {
        connection: String,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
}

#[derive(Args)]
pub struct At {
    connection: String,
    /// Applies the preview at once
    #[arg(long)]
    apply: bool,
}

#[derive(Args)]
pub struct Naming {
    /// The new name or, ending in a slash, a folder; by default, each keeps its name
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
    /// Replaces objects that have the names
    #[arg(long)]
    overwrite: bool,
}

impl Naming {
    fn pairs(&self, sources: Vec<String>) -> Result<Vec<ObjectSource>> {
        if sources.len() > 1 && self.to.as_ref().is_some_and(|to| !to.ends_with('/')) {
            return Err(usage("Several cannot share one name. End --to with a slash, to make it a folder."));
        }
        let name =
            |source: &str, to: &String| if to.ends_with('/') { format!("{to}{source}") } else { to.clone() };
        let pair =
            |source: String| ObjectSource { name: self.to.as_ref().map(|to| name(&source, to)), source };
        Ok(sources.into_iter().map(pair).collect())
    }
}

fn at_connection(api: &Client, name: &str, rest: &str) -> Result<String> {
    Ok(format!("{}/{rest}", route(Connection, &api.rid(Connection, name)?)))
}

fn metadata(set: Vec<String>, unset: Vec<String>) -> Result<BTreeMap<String, Option<String>>> {
    let pair = |text: String| match text.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), Some(value.to_owned()))),
        None => Err(usage("Write --set as NAME=VALUE.")),
    };
    set.into_iter().map(pair).chain(unset.into_iter().map(|name| Ok((name, None)))).collect()
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let object = |connection: &str, name: &str| {
            at_connection(api, connection, &format!("objects/{}", segment(name)?))
        };
        let (at, request) = match self {
            Self::List { connection, prefix, glob, limit } => {
                let route =
                    with_query(&at_connection(api, &connection, "objects")?, &ListObjects { prefix, glob })?;
                let objects: Vec<Value> = api.list_first(&route, limit.unwrap_or(usize::MAX))?;
                let columns = [
                    ("NAME", "/name"),
                    ("BYTES", "/sizeBytes"),
                    ("GENERATION", "/generation"),
                    ("UPDATED", "/updatedTime"),
                ];
                return out.table(api, &objects, &columns);
            }
            Self::Get { connection, name } => {
                return out.fields(api, &api.get::<ObjectInfo>(&object(&connection, &name)?)?);
            }
            Self::Cat { connection, name, generation } => {
                let route = with_query(
                    &format!("{}/content", object(&connection, &name)?),
                    &ReadObject { generation },
                )?;
                return output::copy(api.download(&route)?);
            }
            Self::Apply { change } => return changes::send(api, out, &Rid::from(change), None),
            Self::Resend { change, names } => {
                return changes::send(api, out, &Rid::from(change), Some(ResendObjects { names }));
            }
            Self::Change { change } => return changes::show(out, &changes::fetch(api, &Rid::from(change))?),
            Self::Changes { connection, limit } => {
                let columns = [
                    ("PREVIEWED", "/createdTime"),
                    ("TYPE", "/type"),
                    ("OBJECTS", "/itemCount"),
                    ("BY", "@/createdBy"),
                    ("STATUS", "/jobStatus"),
                    ("ID", "/rid"),
                ];
                return out.table(
                    api,
                    &api.list_latest(&at_connection(api, &connection, "objectChanges")?, limit)?,
                    &columns,
                );
            }
            Self::Update { at, names, content_type, set, unset, storage_class } => {
                let update =
                    UpdateObjects { names, content_type, metadata: metadata(set, unset)?, storage_class };
                (at, PreviewObjectChange::Update(update))
            }
            Self::Delete { at, names } => (at, PreviewObjectChange::Delete(DeleteObjects { names })),
            Self::Upload { at, paths, dataset, naming, content_type } => {
                let (dataset_rid, files, overwrite) =
                    (api.rid(Dataset, &dataset)?, naming.pairs(paths)?, naming.overwrite);
                (at, PreviewObjectChange::Upload(UploadFiles { dataset_rid, files, content_type, overwrite }))
            }
            Self::Copy { at, sources, from, naming } => {
                let from_connection_rid = from.map(|from| api.rid(Connection, &from)).transpose()?;
                let (objects, overwrite) = (naming.pairs(sources)?, naming.overwrite);
                (at, PreviewObjectChange::Copy(CopyObjects { from_connection_rid, objects, overwrite }))
            }
            Self::Compose { at, sources, to, content_type, overwrite } => (
                at,
                PreviewObjectChange::Compose(ComposeObjects { sources, name: to, content_type, overwrite }),
            ),
        };
        let change: ObjectChange = api
            .post(&at_connection(api, &at.connection, "objectChanges")?, &request)
            .map_err(changes::denied)?;
        if at.apply {
            return changes::send(api, out, &change.summary.rid, None);
        }
        changes::show(out, &change)?;
        out.say(format_args!(
            "Nothing has changed yet. To apply this, run: outgate object apply {}",
            change.summary.rid
        ))
    }
}

//! Datasets: their files, transactions, branches and schemas.

use anyhow::Result;
use clap::{Args, Subcommand};
use outgate_model::dataset::{MASTER, TransactionStatus, TransactionType};
use outgate_model::ids::Rid;
use outgate_model::parsing::Parsing;
use outgate_model::resource::ResourceKind::Dataset;
use outgate_model::schema::{CsvOptions, DataframeReader, DatasetSchema};
use outgate_wire::datasets::{
    Branch, CreateBranch, CreateDataset, CreateTransaction, DetectSchema, DetectedSchema, OnBranch,
    PutSchema, ReadTable, SchemaVersion, TableFormat, Transaction,
};
use serde_json::{Value, json};

use super::parse_options::ParseOptions;
use super::put::Put;
use super::resources::{self, Labelling, Sharing};
use crate::client::{Client, segment, with_query};
use crate::columns::{self, SchemaOptions};
use crate::options::{delimiter, named};
use crate::output::{self, Printer, count};

#[derive(Subcommand)]
pub enum Command {
    /// Commits local files and folders; creates the dataset if need be
    Put(Box<Put>),
    /// Creates an empty dataset
    Create { name: String },
    /// Lists datasets
    List,
    /// Shows a dataset
    Get { name: String },
    /// Lists the files of its current view
    Files(Which),
    /// Writes one file to standard output
    Cat {
        #[command(flatten)]
        which: Which,
        path: String,
    },
    /// Writes its table to standard output
    Read(Read),
    /// Commits a transaction that takes files out of the view
    Remove {
        #[command(flatten)]
        which: Which,
        #[arg(required = true)]
        paths: Vec<String>,
    },
    /// Lists its transactions, newest first
    History {
        name: String,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Aborts the transaction that a writer left open
    Abort(Which),
    /// Shows its columns
    Schema(Which),
    /// Finds the columns of its CSV and JSON Lines files, so that they can be read as a table
    DetectSchema {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        parsing: Box<ParseOptions>,
    },
    /// Declares its columns
    SetSchema(SetSchema),
    /// Lists its branches
    Branches { name: String },
    /// Creates a branch
    Branch {
        name: String,
        branch: String,
        /// The committed transaction that it starts at; by default, it starts empty
        #[arg(long, value_name = "ID")]
        from: Option<String>,
    },
    #[command(flatten)]
    Labelling(Labelling),
    #[command(flatten)]
    Sharing(Sharing),
}

#[derive(Args)]
pub struct Which {
    pub name: String,
    /// The branch; only master is exported
    #[arg(long, value_name = "NAME", default_value = MASTER)]
    pub branch: String,
}

#[derive(Args)]
pub struct Read {
    #[command(flatten)]
    which: Which,
    /// CSV, or an Arrow IPC stream
    #[arg(long, value_parser = named::<TableFormat>(), default_value = "csv")]
    format: TableFormat,
    /// A column to read; repeatable. By default, all
    #[arg(long, value_name = "NAME")]
    column: Vec<String>,
    /// The most rows to read
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

#[derive(Args)]
pub struct SetSchema {
    #[command(flatten)]
    which: Which,
    /// What the files are; json means JSON Lines
    #[arg(long, value_parser = named::<DataframeReader>())]
    format: DataframeReader,
    #[command(flatten)]
    schema: SchemaOptions,
    /// What separates CSV fields; a comma by default
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<char>,
    /// The CSV text that stands for null; by default, an empty field
    #[arg(long, value_name = "TEXT")]
    null_marker: Option<String>,
}

/// One branch of one dataset.
pub struct BranchOf<'a> {
    pub api: &'a Client,
    pub dataset: Rid,
    pub branch: String,
}

impl Which {
    fn find(self, api: &Client) -> Result<BranchOf<'_>> {
        Ok(BranchOf { api, dataset: api.rid(Dataset, &self.name)?, branch: self.branch })
    }
}

impl BranchOf<'_> {
    pub fn route(&self, rest: &str) -> Result<String> {
        with_query(
            &format!("datasets/{}/{rest}", self.dataset),
            &OnBranch { branch_name: Some(self.branch.clone()) },
        )
    }

    /// Commits what `change` does in a new transaction, or else aborts it.
    pub fn transact(
        &self,
        request: &CreateTransaction,
        change: impl FnOnce(&Rid) -> Result<()>,
    ) -> Result<Transaction> {
        let open: Transaction = self.api.post(&self.route("transactions")?, request).map_err(|error| {
            if !crate::failure::is_named(&error, "OpenTransactionAlreadyExists") {
                return error;
            }
            let (name, branch) = (self.api.word_for(&self.dataset), output::quote(&self.branch));
            anyhow::anyhow!(
                "{error}\nIf no one is still writing, run: outgate dataset abort {name} --branch {branch}"
            )
        })?;
        let end =
            |how: &str| self.api.act(&format!("datasets/{}/transactions/{}/{how}", self.dataset, open.rid));
        // If the abort fails too, the next writer is told how to finish it.
        change(&open.rid).and_then(|()| end("commit")).inspect_err(|_| drop(end("abort")))
    }

    /// With no setting, it goes by those of the last detection.
    pub fn detect(&self, settings: Parsing, keep_declared: bool) -> Result<DetectedSchema> {
        let settings = Some(settings).filter(|settings| *settings != Parsing::default());
        let request = DetectSchema { branch_name: Some(self.branch.clone()), settings, keep_declared };
        self.api.post(&format!("datasets/{}/detectSchema", self.dataset), &request)
    }

    fn remove(&self, out: Printer, paths: &[String]) -> Result<()> {
        let request = CreateTransaction { transaction_type: TransactionType::Delete, input_rids: vec![] };
        let committed = self.transact(&request, |open| {
            paths.iter().try_for_each(|path| {
                self.api.delete(&format!(
                    "datasets/{}/files/{}?transactionRid={open}",
                    self.dataset,
                    segment(path)?
                ))
            })
        })?;
        out.done(&committed, format_args!("Took {} out of the view.", count(paths.len() as u64, "file")))
    }

    fn abort(&self, out: Printer) -> Result<()> {
        let branch: Branch =
            self.api.get(&format!("datasets/{}/branches/{}", self.dataset, segment(&self.branch)?))?;
        let route = branch.transaction_rid.map(|rid| format!("datasets/{}/transactions/{rid}", self.dataset));
        match route {
            Some(route) if self.api.get::<Transaction>(&route)?.status == TransactionStatus::Open => {
                out.done(&self.api.act::<Value>(&format!("{route}/abort"))?, "Aborted the open transaction.")
            }
            _ => out.done(&Value::Null, "No transaction is open."),
        }
    }
}

pub fn create(api: &Client, name: &str, default_folder: Rid) -> Result<outgate_wire::datasets::Dataset> {
    let (folder, name) = api.place(name)?;
    api.post("datasets", &CreateDataset { parent_folder_rid: folder.unwrap_or(default_folder), name })
}

fn show_schema(api: &Client, out: Printer, version: &SchemaVersion) -> Result<()> {
    out.json(version)?;
    let rows: Vec<_> = columns::describe(&version.schema.field_schema_list).into_iter().collect();
    out.for_people().table(api, &rows, &[("COLUMN", "/0"), ("TYPE", "/1")])
}

pub fn show_detected(api: &Client, out: Printer, found: &DetectedSchema) -> Result<()> {
    found.schema.iter().try_for_each(|version| show_schema(api, out.for_people(), version))?;
    found.notes.iter().try_for_each(|note| out.say(note))
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        let route =
            |name: &str, rest: &str| api.rid(Dataset, name).map(|rid| format!("datasets/{rid}/{rest}"));
        match self {
            Self::Put(command) => command.run(api, out),
            Self::Create { name } => {
                resources::created(api, out, Dataset, &json!(create(api, &name, Rid::root())?))
            }
            Self::List => resources::list_paths(api, out, Dataset),
            Self::Get { name } => resources::describe(api, out, &api.resource(&[Dataset], &name)?),
            Self::Files(which) => {
                let files: Vec<Value> = api.list(&which.find(api)?.route("files")?)?;
                out.table(
                    api,
                    &files,
                    &[("PATH", "/path"), ("BYTES", "/sizeBytes"), ("UPDATED", "/updatedTime")],
                )
            }
            Self::Cat { which, path } => output::copy(
                api.download(&which.find(api)?.route(&format!("files/{}/content", segment(&path)?))?)?,
            ),
            Self::Read(Read { which, format, column, limit }) => {
                let query = ReadTable {
                    format: Some(format),
                    columns: column,
                    row_limit: limit,
                    ..ReadTable::default()
                };
                output::copy(api.download(&with_query(&which.find(api)?.route("readTable")?, &query)?)?)
            }
            Self::Remove { which, paths } => which.find(api)?.remove(out, &paths),
            Self::History { name, limit } => {
                let columns = [
                    ("OPENED", "/createdTime"),
                    ("BRANCH", "/branchName"),
                    ("TYPE", "/transactionType"),
                    ("STATUS", "/status"),
                    ("ID", "/rid"),
                ];
                out.table(api, &api.list_latest(&route(&name, "transactions")?, limit)?, &columns)
            }
            Self::Abort(which) => which.find(api)?.abort(out),
            Self::Schema(which) => show_schema(api, out, &api.get(&which.find(api)?.route("getSchema")?)?),
            Self::DetectSchema { which, parsing } => {
                let found = which.find(api)?.detect(parsing.read()?, false)?;
                out.json(&found)?;
                show_detected(api, out, &found)
            }
            Self::SetSchema(command) => command.run(api, out),
            Self::Branches { name } => {
                let branches: Vec<Value> = api.list(&route(&name, "branches")?)?;
                out.table(api, &branches, &[("NAME", "/name"), ("TRANSACTION", "/transactionRid")])
            }
            Self::Branch { name, branch, from } => {
                let request = CreateBranch { name: branch, transaction_rid: from.map(Rid::from) };
                let branch: Branch = api.post(&route(&name, "branches")?, &request)?;
                out.done(&branch, format_args!("Created the branch {}.", branch.name))
            }
            Self::Labelling(command) => command.run(api, out, Dataset),
            Self::Sharing(command) => command.run(api, out, Dataset),
        }
    }
}

impl SetSchema {
    fn run(self, api: &Client, out: Printer) -> Result<()> {
        let schema = self.schema.read(|field_schema_list| Ok(DatasetSchema { field_schema_list }))?;
        let csv = CsvOptions { delimiter: self.delimiter, null_marker: self.null_marker };
        let request = PutSchema {
            schema: schema.ok_or_else(columns::none_given)?,
            branch_name: Some(self.which.branch),
            end_transaction_rid: None,
            dataframe_reader: Some(self.format),
            csv: Some(csv).filter(|csv| *csv != CsvOptions::default()),
        };
        let route = format!("datasets/{}/putSchema", api.rid(Dataset, &self.which.name)?);
        show_schema(api, out, &api.put(&route, &request)?)
    }
}

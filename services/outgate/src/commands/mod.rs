//! The commands that are clients of the API.

pub mod audit;
pub mod builds;
mod changes;
mod connection_options;
mod connections;
mod datasets;
mod deliveries;
mod denials;
mod export_options;
mod exports;
mod flows;
mod import_options;
mod imports;
mod labels;
mod lineage;
mod objects;
mod parse_options;
pub mod people;
mod publish;
mod put;
mod queries;
mod query_options;
mod recalls;
mod records;
mod report;
mod requests;
mod resources;
mod schedules;
mod status;
mod streams;
mod tail;
mod treasure_data;
mod what_if;

use anyhow::Result;
use clap::Subcommand;

use crate::apply::Apply;
use crate::client::Client;
use crate::output::Printer;

#[derive(Subcommand)]
pub enum Command {
    /// Shows what needs you: failures, lagging streams, waiting requests and deliveries out of policy
    Status,
    /// Declares resources, approvals included, from a YAML file; safe to repeat
    Apply(Apply),
    /// Versioned sets of files
    #[command(subcommand)]
    Dataset(datasets::Command),
    /// Partitioned logs of records
    #[command(subcommand)]
    Stream(streams::Command),
    /// Outside systems, and what each may receive
    #[command(subcommand)]
    Connection(connections::Command),
    /// Sends a dataset or a stream to a connection, through the gate
    #[command(subcommand)]
    Export(exports::Command),
    /// Brings files, or rows of BigQuery, from a connection into a dataset, with their labels
    #[command(subcommand)]
    Import(imports::Command),
    /// Lists and reads a connection's objects, and changes them after a preview
    #[command(subcommand)]
    Object(objects::Command),
    /// Saved SQL over datasets; results inherit their labels
    #[command(subcommand)]
    Query(queries::Command),
    /// Imports, queries and exports that run in order
    #[command(subcommand)]
    Flow(flows::Command),
    /// Starts exports, imports, queries and flows at a time or on an event
    #[command(subcommand)]
    Schedule(schedules::Command),
    /// Runs of exports, imports, queries and flows, with their reports
    #[command(subcommand)]
    Build(builds::Command),
    /// Shows what is upstream and downstream of a dataset, with its exports and schedules
    Lineage(lineage::Show),
    /// Folders, which hand their roles and labels down
    #[command(subcommand)]
    Folder(resources::FolderCommand),
    /// Labels that every reader must be a member of
    #[command(subcommand)]
    Marking(labels::MarkingCommand),
    /// Labels of which a reader must belong to one
    #[command(subcommand)]
    Organization(labels::OrganizationCommand),
    /// Users, and the roles administrator, officer and auditor
    #[command(subcommand)]
    User(people::UserCommand),
    /// Groups of users and of other groups
    #[command(subcommand)]
    Group(people::GroupCommand),
    /// Bearer tokens
    #[command(subcommand)]
    Token(people::TokenCommand),
    /// Shows whose token is in use
    Whoami,
    /// The tamper-evident log of all that happened
    #[command(subcommand)]
    Audit(audit::Command),
    /// The record of what left, and where it went
    #[command(subcommand)]
    Delivery(deliveries::Command),
    /// Asks for a label to be exportable on a connection, and answers those who ask
    #[command(subcommand)]
    Request(requests::Command),
    /// Shows which exports a change would stop, and which deliveries it would put out of policy
    #[command(subcommand)]
    WhatIf(what_if::Command),
}

impl Command {
    pub fn run(self, api: &Client, out: Printer) -> Result<()> {
        match self {
            Self::Status => status::show(api, out),
            Self::Apply(command) => command.run(api, out),
            Self::Dataset(command) => command.run(api, out),
            Self::Stream(command) => command.run(api, out),
            Self::Connection(command) => command.run(api, out),
            Self::Export(command) => command.run(api, out),
            Self::Import(command) => command.run(api, out),
            Self::Object(command) => command.run(api, out),
            Self::Query(command) => command.run(api, out),
            Self::Flow(command) => command.run(api, out),
            Self::Schedule(command) => command.run(api, out),
            Self::Build(command) => command.run(api, out),
            Self::Lineage(command) => command.run(api, out),
            Self::Folder(command) => command.run(api, out),
            Self::Marking(command) => command.run(api, out),
            Self::Organization(command) => command.run(api, out),
            Self::User(command) => command.run(api, out),
            Self::Group(command) => command.run(api, out),
            Self::Token(command) => command.run(api, out),
            Self::Whoami => api.me().and_then(|me| out.done(&me, &me.username)),
            Self::Audit(command) => command.run(api, out),
            Self::Delivery(command) => command.run(api, out),
            Self::Request(command) => command.run(api, out),
            Self::WhatIf(command) => command.run(api, out),
        }
    }
}

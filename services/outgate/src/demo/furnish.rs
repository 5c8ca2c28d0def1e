//! What `demo --serve` adds to the story, so that each page of the console has something to show.

use anyhow::{Result, bail};

use super::{execute, execute_words, first_token};
use crate::client::Client;
use crate::failure::Failure;
use crate::output::{Format, Printer};

const QUIET: Printer = Printer(Format::Quiet);
const SQL: &str = "SELECT carrier, count(*) AS flights, sum(distance) AS miles FROM flights GROUP BY carrier";

pub fn furnish(admin: &Client, client: impl Fn(&str) -> Result<Client>) -> Result<()> {
    let all = |api: &Client, lines: &[&str]| lines.iter().try_for_each(|line| execute(api, line, QUIET));
    all(
        admin,
        &[
            "user create engineer",
            "folder grant / engineer --role editor",
            "marking grant PII engineer --role member",
            "marking grant PII admin --role declassify",
            "connection add partner dir:partner",
            "connection allow partner",
            "stream create departures --column tailnum:string --column dep_delay:integer --key tailnum",
        ],
    )?;
    let engineer = &client(&first_token(admin, "engineer")?)?;
    let query = "query export miles --input flights --to warehouse --table miles --create-table --sql";
    execute_words(engineer, query.split(' ').chain([SQL]), QUIET)?;
    all(
        engineer,
        &[
            "schedule create nightly --run flights-table --cron @daily",
            "schedule create fresh-miles --run miles-to-warehouse-flow --on-update flights",
            "dataset create restored",
            "import create from-archive --from archive --dataset restored",
            "import run from-archive",
            "export create miles-to-partner --dataset miles-result --to partner",
        ],
    )?;
    match execute(engineer, "export run miles-to-partner", QUIET).map_err(anyhow::Error::downcast) {
        Err(Ok(Failure::Denied(_))) => {}
        Err(Err(error)) => return Err(error),
        _ => bail!("The gate did not deny an export that it had to."),
    }
    let request = "request create partner --marking PII --reason".split(' ');
    execute_words(engineer, request.chain(["The partner needs miles by carrier, for billing."]), QUIET)
}

//! The log, on standard error.

use std::io::{self, IsTerminal};

use anyhow::Result;
use tracing_subscriber::EnvFilter;

use crate::failure::usage;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args, Default)]
pub struct Logging {
    /// What is logged to standard error: a level, or a tracing filter; warn,outgate=info by default
    #[arg(long, value_name = "FILTER")]
    log_level: Option<String>,
    /// With json, each line is an object
    #[arg(long, default_value = "text")]
    log_format: LogFormat,
}

impl Logging {
    pub fn start(&self) -> Result<()> {
        let filter = EnvFilter::try_new(self.log_level.as_deref().unwrap_or("warn,outgate=info"));
        let filter = filter.map_err(|error| usage(format!("--log-level: {error}.")))?;
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(io::stderr)
            .log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
        }
        Ok(())
    }
}

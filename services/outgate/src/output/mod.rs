//! Everything that is printed passes through here.

mod text;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use outgate_model::DateTime;
use serde::Serialize;
use serde_json::Value;
pub use text::{argument, count, printable, quote};

use crate::client::Client;
use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
    Quiet,
}

#[derive(Clone, Copy)]
pub struct Printer(pub Format);

/// A table's columns: each a heading, and the JSON pointer of its value. With `@` before the pointer, ids are
/// shown as names.
pub type Columns = [(&'static str, &'static str)];

impl Printer {
    /// A sentence, for people alone.
    pub fn say(self, text: impl Display) -> Result<()> {
        if self.0 == Format::Text { print(&indented(text)) } else { Ok(()) }
    }

    /// A printer that is silent where this one prints JSON.
    pub fn for_people(self) -> Self {
        if self.0 == Format::Text { self } else { Self(Format::Quiet) }
    }

    /// A value, for programs alone.
    pub fn json(self, value: &impl Serialize) -> Result<()> {
        if self.0 == Format::Json { print(&lines(&serde_json::to_string_pretty(value)?)) } else { Ok(()) }
    }

    pub fn done(self, value: &impl Serialize, text: impl Display) -> Result<()> {
        self.json(value)?;
        self.say(text)
    }

    pub fn table(self, api: &Client, rows: &impl Serialize, columns: &Columns) -> Result<()> {
        if self.0 != Format::Text {
            return self.json(rows);
        }
        let rows = serde_json::to_value(rows)?;
        let headings = columns.iter().map(|(heading, _)| (*heading).to_owned()).collect();
        let cells = rows.as_array().into_iter().flatten().map(|row| {
            let column = |pointer: &str| {
                let value = row.pointer(pointer.trim_start_matches('@')).unwrap_or(&Value::Null);
                cell(&to_the_second(pointer, value), pointer.starts_with('@').then_some(api))
            };
            columns.iter().map(|(_, pointer)| column(pointer)).collect()
        });
        aligned([headings].into_iter().chain(cells).collect())
    }

    /// Text as it is, for people alone.
    pub fn grid<'a>(self, rows: impl Iterator<Item = Vec<&'a str>>) -> Result<()> {
        if self.0 != Format::Text {
            return Ok(());
        }
        aligned(rows.map(|row| row.into_iter().map(printable).collect()).collect())
    }

    /// One thing, a field to a line.
    pub fn fields(self, api: &Client, value: &impl Serialize) -> Result<()> {
        if self.0 != Format::Text {
            return self.json(value);
        }
        let row = |(key, value): (String, Value)| {
            let is_own_id = matches!(key.as_str(), "rid" | "id");
            // An id is shown as a name, so its field's name need not end in Rid.
            let key = key.strip_suffix("Rids").map(|stem| format!("{stem}s")).unwrap_or(key);
            vec![
                printable(key.trim_end_matches("Rid")),
                cell(&to_the_second(&key, &value), (!is_own_id).then_some(api)),
            ]
        };
        aligned(flatten(&serde_json::to_value(value)?).into_iter().map(row).collect())
    }
}

/// The leaves of a value, by their dotted paths. A list of plain values is one leaf.
pub fn flatten(value: &Value) -> Vec<(String, Value)> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        Value::Null => vec![],
        leaf => return vec![(String::new(), leaf.clone())],
    };
    let under = |(key, child): (String, &Value)| {
        let join = move |rest: String| {
            if rest.is_empty() || key.is_empty() { format!("{key}{rest}") } else { format!("{key}.{rest}") }
        };
        flatten(child).into_iter().map(move |(rest, leaf)| (join(rest), leaf))
    };
    children.into_iter().flat_map(under).collect()
}

/// Goes by the field, since a file's name can look like a time.
fn to_the_second(field: &str, value: &Value) -> Value {
    let is_time = ["Time", "Times", "time"].iter().any(|end| field.ends_with(end));
    match (value, value.as_str().filter(|text| is_time && text.ends_with('Z')).map(str::parse::<DateTime>)) {
        (Value::Array(items), _) => items.iter().map(|item| to_the_second(field, item)).collect(),
        (_, Some(Ok(time))) => time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true).into(),
        _ => value.clone(),
    }
}

pub fn cell(value: &Value, names: Option<&Client>) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::Array(items) => items.iter().map(|item| cell(item, names)).collect::<Vec<_>>().join(", "),
        Value::String(text) => printable(&names.map_or_else(|| text.clone(), |api| api.name_of(text))),
        other => printable(&other.to_string()),
    }
}

fn aligned(rows: Vec<Vec<String>>) -> Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    print(&table.trim_fmt())
}

fn lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Later lines are indented, so that none can pass for a message of its own.
fn indented(text: impl Display) -> String {
    lines(&text.to_string()).replace('\n', "\n  ")
}

/// A closed pipe does not stop a command that may be halfway through its changes.
fn print(text: &str) -> Result<()> {
    match write(format!("{text}\n").as_bytes()) {
        Err(error) if error.is::<Failure>() => Ok(()),
        outcome => outcome,
    }
}

/// Fails with [`Failure::OutputClosed`] once no one reads.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Failure::OutputClosed.into()),
        outcome => outcome.context("Cannot write the output"),
    }
}

/// A line of data goes to a pipe or a file exactly, and to a terminal as printable text.
pub fn data_line(line: &[u8]) -> Result<()> {
    match io::stdout().is_terminal() {
        true => print(&printable(String::from_utf8_lossy(line).trim_end_matches('\r'))),
        false => write(&[line, b"\n"].concat()),
    }
}

/// As [`data_line`], for any amount of data.
pub fn copy(data: impl Read) -> Result<()> {
    let mut data = BufReader::with_capacity(64 << 10, data);
    if io::stdout().is_terminal() {
        return data.split(b'\n').try_for_each(|line| data_line(&line.context("The download broke off")?));
    }
    loop {
        let chunk = data.fill_buf().context("The download broke off")?;
        if chunk.is_empty() {
            return Ok(());
        }
        write(chunk)?;
        let length = chunk.len();
        data.consume(length);
    }
}

/// To standard error, which has nowhere to report its own failure.
pub fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", indented(text));
}

pub fn warn_all(warnings: &[String]) {
    warnings.iter().for_each(|warning| warn(format_args!("warning: {warning}")));
}

pub const BYTES_BAR: &str = "{msg} {wide_bar} {bytes}/{total_bytes} {eta}";
pub const PERCENT_BAR: &str = "{wide_msg} {bar:30} {percent}% {elapsed}";
pub const SPINNER: &str = "{spinner} {wide_msg} {elapsed}";

/// It is drawn only on a terminal, and vanishes when dropped.
pub fn progress(template: &str, length: u64, message: &'static str) -> Result<ProgressBar> {
    let bar = ProgressBar::new(length).with_style(ProgressStyle::with_template(template)?);
    let bar = bar.with_message(message).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}

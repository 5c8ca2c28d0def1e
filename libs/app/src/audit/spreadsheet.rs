//! Audit events as CSV that a spreadsheet shows as text.

use bytes::Bytes;
use outgate_model::audit::{ChainedEvent, Event};

use crate::{Error, Result};

/// Without the byte-order mark, Excel reads the file in the machine's own encoding.
pub(super) const HEADER: &str =
    "\u{feff}sequence,time,username,userId,name,categories,result,resources,details\r\n";

pub(super) fn rows(lines: Vec<String>) -> Result<Bytes> {
    let mut out = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(vec![]);
    for line in lines {
        let ChainedEvent { sequence, time, event, .. } =
            serde_json::from_str(&line).map_err(Error::internal)?;
        let Event { user, name, categories, result, resources, details } = event;
        let (username, id) = user.map(|user| (user.username, user.id.to_string())).unwrap_or_default();
        let cells = [
            sequence.to_string(),
            time.to_rfc3339_opts(chrono::SecondsFormat::Micros, true),
            username,
            id,
            name,
            categories.iter().map(|category| category.as_str()).collect::<Vec<_>>().join(" "),
            result.to_string(),
            resources.join(" "),
            serde_json::Value::from(details).to_string(),
        ];
        out.write_record(cells.iter().map(|cell| inert(cell))).map_err(Error::internal)?;
    }
    out.into_inner().map(Bytes::from).map_err(|error| Error::internal(error.into_error()))
}

/// Puts an apostrophe before whatever would start a formula. A spreadsheet that splits at semicolons or tabs
/// starts a cell after each of those too.
fn inert(cell: &str) -> String {
    let (mut out, mut at_start) = (String::with_capacity(cell.len()), true);
    for c in cell.chars() {
        if at_start && "=+-@＝＋－＠".contains(c) {
            out.push('\'');
        }
        at_start = matches!(c, ';' | '\t' | '\r' | '\n') || (at_start && (c.is_whitespace() || c == '"'));
        out.push(c);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn no_cell_can_start_a_formula() {
        assert_eq!(["=1+1", " @SUM(A1)", "\t-2", "＋1"].map(inert), ["'=1+1", " '@SUM(A1)", "\t'-2", "'＋1"]);
        assert_eq!(inert(r#"{"name":"a;"=1"}"#), r#"{"name":"a;"'=1"}"#);
        assert_eq!(inert("2030-01-31 a=b"), "2030-01-31 a=b");
    }
}

//! Splits CSV into fields. The `csv` crate does not say which were quoted, which is what tells an empty
//! string from a null, and it takes an unclosed quote to hold the rest of the file, which loses rows.

use memchr::{memchr, memrchr2};

use super::chunks::count_lines;
use crate::MAX_COLUMNS;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Dialect {
    /// ASCII.
    pub delimiter: u8,
    /// Spaces at the start of a field are not part of it.
    pub is_padded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bare,
    Quoted,
    /// It had doubled quotes, so its text is kept apart.
    Unescaped,
}

/// The fields of some records, end to end.
pub(crate) struct Cells<'a> {
    text: &'a str,
    unescaped: String,
    spans: Vec<(u32, u32, Form)>,
}

impl<'a> Cells<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, unescaped: String::new(), spans: vec![] }
    }

    pub fn count(&self) -> usize {
        self.spans.len()
    }

    /// A field's text, and whether it was quoted.
    #[inline(always)]
    pub fn get(&self, index: usize) -> (&str, bool) {
        self.text_of(self.spans[index])
    }

    /// Of records that all have `width` fields.
    pub fn column(&self, position: usize, width: usize) -> impl Iterator<Item = (&str, bool)> {
        self.spans.chunks_exact(width).map(move |record| self.text_of(record[position]))
    }

    #[inline(always)]
    fn text_of(&self, (start, end, form): (u32, u32, Form)) -> (&str, bool) {
        let within = if form == Form::Unescaped { &self.unescaped } else { self.text };
        (&within[start as usize..end as usize], form != Form::Bare)
    }

    pub fn truncate(&mut self, count: usize) {
        self.spans.truncate(count);
        if count == 0 {
            self.unescaped.clear();
        }
    }

    fn push_quoted(&mut self, start: usize, end: usize) {
        let text = &self.text[start..end];
        if memchr(b'"', text.as_bytes()).is_none() {
            return self.spans.push((start as u32, end as u32, Form::Quoted));
        }
        let start = self.unescaped.len() as u32;
        self.unescaped.push_str(&text.replace("\"\"", "\""));
        self.spans.push((start, self.unescaped.len() as u32, Form::Unescaped));
    }
}

/// Where the quotes that open just before `from` close.
fn closing_quote(bytes: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let at = from + memchr(b'"', &bytes[from..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        from = at + 2;
    }
}

impl Dialect {
    fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// Eight bytes at a time: most fields are too short for `memchr` to pay.
    #[inline]
    fn end_of_bare_field(self, bytes: &[u8], mut at: usize) -> usize {
        const ONES: u64 = u64::from_ne_bytes([1; 8]);
        while let Some(word) = bytes[at..].first_chunk().map(|word| u64::from_le_bytes(*word)) {
            let find = |byte: u8| {
                let zero_if_equal = word ^ (ONES * u64::from(byte));
                zero_if_equal.wrapping_sub(ONES) & !zero_if_equal & (ONES << 7)
            };
            let found = find(self.delimiter) | find(b'\n') | find(b'\r');
            if found != 0 {
                return at + found.trailing_zeros() as usize / 8;
            }
            at += 8;
        }
        at + bytes[at..].iter().take_while(|byte| !self.ends_field(**byte)).count()
    }

    /// The length of the whole records at the start of `text`, without splitting them.
    pub fn end_of_records(self, text: &str) -> Option<usize> {
        // A CR at the very end may be half of a line end.
        let bytes = text.as_bytes().strip_suffix(b"\r").unwrap_or(text.as_bytes());
        let (mut at, mut end) = (0, None);
        loop {
            let quote = memchr(b'"', &bytes[at..]).map(|found| at + found);
            end = memrchr2(b'\n', b'\r', &bytes[at..quote.unwrap_or(bytes.len())])
                .map(|found| at + found + 1)
                .or(end);
            let Some(quote) = quote else { return end };
            let before = bytes[..quote].iter().rev().find(|byte| !self.is_padded || **byte != b' ');
            at = match before.is_none_or(|byte| self.ends_field(*byte)) {
                true => match closing_quote(bytes, quote + 1) {
                    Some(closing) => closing + 1,
                    None => return end,
                },
                false => quote + 1,
            };
        }
    }
}

pub(crate) struct Records {
    pub dialect: Dialect,
    /// Where the next record starts, in the text of the cells that it is read into.
    pub at: usize,
    pub line: u64,
}

impl Records {
    /// Adds the next record's fields to `cells`, and returns the line on which it starts.
    pub fn next(&mut self, cells: &mut Cells) -> Result<Option<u64>, String> {
        let (bytes, dialect, line) = (cells.text.as_bytes(), self.dialect, self.line);
        let mut at = self.at;
        if at >= bytes.len() {
            return Ok(None);
        }
        for _ in 0..MAX_COLUMNS {
            while dialect.is_padded && bytes.get(at) == Some(&b' ') {
                at += 1;
            }
            let end = if bytes.get(at) == Some(&b'"') {
                self.quoted(cells, at + 1, line)?
            } else {
                let end = dialect.end_of_bare_field(bytes, at);
                cells.spans.push((at as u32, end as u32, Form::Bare));
                end
            };
            at = end + 1;
            if bytes.get(end) != Some(&dialect.delimiter) {
                self.at = bytes.len().min(at + usize::from(bytes[end..].starts_with(b"\r\n")));
                self.line += 1;
                return Ok(Some(line));
            }
        }
        Err(format!("line {line} has more than {MAX_COLUMNS} fields. Split the table"))
    }

    /// Returns where the field ends.
    fn quoted(&mut self, cells: &mut Cells, start: usize, line: u64) -> Result<usize, String> {
        let bytes = cells.text.as_bytes();
        let closing = closing_quote(bytes, start).ok_or_else(|| {
            format!("a quote that opens in the row on line {line} is never closed. Close it, or give the whole file")
        })?;
        if memrchr2(b'\n', b'\r', &bytes[start..closing]).is_some() {
            self.line += count_lines(&cells.text[start..closing]);
        }
        if bytes.get(closing + 1).is_some_and(|byte| !self.dialect.ends_field(*byte)) {
            return Err(format!(
                "line {} has text after a closing quote. Check the delimiter, and write a quote inside a field as two \
                 quotes",
                self.line
            ));
        }
        cells.push_quoted(start, closing);
        Ok(closing + 1)
    }
}

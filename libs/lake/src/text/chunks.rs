//! A file's text, in pieces that end where rows do.

use std::io::{self, BufRead, BufReader};
use std::mem;

use encoding_rs::{Decoder, DecoderResult};
use flate2::bufread::MultiGzDecoder;
use memchr::{memchr_iter, memchr2};

use super::{MAX_ROW_BYTES, TextFile};
use crate::Result;
use crate::blob_file::BlobFile;

const BUFFER_BYTES: usize = 64 << 10;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub(crate) struct Chunk {
    pub text: String,
    pub first_line: u64,
}

pub(crate) struct Chunks<'a> {
    pub file: &'a TextFile,
    input: Box<dyn BufRead>,
    /// How many more bytes a gzip file may hold.
    allowance: u64,
    decoder: Decoder,
    /// The decoder touches all the room that it is given, so it is given this and not `text`.
    scratch: String,
    /// Decoded, and not yet handed on.
    text: String,
    line: u64,
    has_ended: bool,
}

/// A line ends in LF, CR, or both.
pub(crate) fn count_lines(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// The bytes of a blob, and whether they are unzipped on the way.
pub(crate) fn unzipped(blob: &BlobFile) -> io::Result<(Box<dyn BufRead>, bool)> {
    let mut raw = BufReader::with_capacity(BUFFER_BYTES, blob.at(0));
    Ok(match raw.fill_buf()?.starts_with(GZIP_MAGIC) {
        true => (Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(raw))), true),
        false => (Box::new(raw), false),
    })
}

pub(crate) fn too_much_unzipped(limit: u64) -> String {
    format!("it holds more than {limit} bytes once it is unzipped. Raise `maxUnzippedBytes`")
}

impl<'a> Chunks<'a> {
    pub fn open(file: &'a TextFile) -> Result<Self> {
        let (mut input, is_zipped) = unzipped(&file.blob).map_err(|error| file.blob.failure(error))?;
        let start = input.fill_buf().map_err(|error| file.unreadable(error))?;
        if start.starts_with(b"PAR1\x15") {
            return Err(file.refuse(match file.has_settings {
                true => "it is Parquet, not text. Set `format` to PARQUET",
                false => "it is Parquet, and the schema says text. Put a schema with the PARQUET reader",
            }));
        }
        if start.starts_with(b"PK\x03\x04") {
            return Err(
                file.refuse("it is a workbook or a ZIP archive, not text. Save it as CSV, or unpack it")
            );
        }
        Ok(Self {
            file,
            input,
            allowance: if is_zipped { file.max_unzipped_bytes } else { u64::MAX },
            decoder: file.encoding.new_decoder(),
            scratch: String::with_capacity(BUFFER_BYTES),
            text: String::new(),
            line: 1,
            has_ended: false,
        })
    }

    fn fill(&mut self, bytes: usize) -> Result<()> {
        while self.text.len() < bytes && !self.has_ended {
            let input = match self.input.fill_buf() {
                Err(error) if self.file.is_partial && error.kind() == io::ErrorKind::UnexpectedEof => &[],
                read => read.map_err(|error| self.file.unreadable(error))?,
            };
            self.has_ended = input.is_empty();
            self.scratch.clear();
            let is_last = self.has_ended && !self.file.is_partial;
            let (result, read) =
                self.decoder.decode_to_string_without_replacement(input, &mut self.scratch, is_last);
            self.input.consume(read);
            self.text.push_str(&self.scratch);
            if let DecoderResult::Malformed(..) = result {
                return Err(self.file.wrong_encoding(self.line + count_lines(&self.text)));
            }
            let left = self.allowance.checked_sub(read as u64);
            self.allowance =
                left.ok_or_else(|| self.file.refuse(too_much_unzipped(self.file.max_unzipped_bytes)))?;
        }
        Ok(())
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// The text that comes next, of at least `lines` lines where the file has them; and whether that is all of it.
    pub fn peek(&mut self, lines: u64) -> Result<(&str, bool)> {
        let mut bytes = 4 * BUFFER_BYTES;
        self.fill(bytes)?;
        while !self.has_ended && bytes <= MAX_ROW_BYTES && count_lines(&self.text) <= lines {
            bytes *= 2;
            self.fill(bytes.min(MAX_ROW_BYTES + 1))?;
        }
        // NUL bytes are what UTF-16 looks like when it has no byte-order mark.
        if self.line == 1 && self.text.bytes().take(2).any(|byte| byte == 0) {
            return Err(self.file.wrong_encoding(1));
        }
        Ok((&self.text, self.has_ended && !self.file.is_partial))
    }

    /// Passes over the start of what [`peek`](Self::peek) showed.
    pub fn skip(&mut self, bytes: usize) {
        self.line += count_lines(&self.text[..bytes]);
        self.text.drain(..bytes);
    }

    pub fn skip_lines(&mut self, count: u32) -> Result<()> {
        let wanted = self.line + u64::from(count);
        while self.line < wanted {
            let (mut left, line) = (wanted - self.line, self.line);
            let (text, is_all) = self.peek(1)?;
            // A CR at the very end may be half of a line end.
            let whole = text.as_bytes().strip_suffix(b"\r").filter(|_| !is_all).unwrap_or(text.as_bytes());
            let mut end = 0;
            while let Some(at) = memchr2(b'\n', b'\r', &whole[end..]).filter(|_| left > 0) {
                end += at + if whole[end + at..].starts_with(b"\r\n") { 2 } else { 1 };
                left -= 1;
            }
            match (end, self.has_ended) {
                (0, true) => return Err(self.file.refuse("`skipRows` passes over all of it. Set fewer")),
                (0, false) => return Err(self.file.too_long(line)),
                _ => self.skip(end),
            }
        }
        Ok(())
    }

    /// `end_of_rows` gives the length of the whole rows at the start of a text, if it has any.
    pub fn next(
        &mut self,
        bytes: usize,
        end_of_rows: impl Fn(&str) -> Option<usize>,
    ) -> Result<Option<Chunk>> {
        let mut wanted = bytes;
        let end = loop {
            let likely = usize::try_from(self.file.blob.size).map_or(wanted, |size| size.min(wanted));
            self.text.reserve_exact((likely + BUFFER_BYTES).saturating_sub(self.text.len()));
            self.fill(wanted)?;
            if self.has_ended && !self.file.is_partial {
                break self.text.len();
            }
            match end_of_rows(&self.text) {
                Some(end) => break end,
                None if self.has_ended => break 0,
                None if self.text.len() > MAX_ROW_BYTES => return Err(self.file.too_long(self.line)),
                None => wanted = (2 * self.text.len()).min(MAX_ROW_BYTES + 1),
            }
        };
        let rest = self.text.split_off(end);
        let chunk = Chunk { text: mem::replace(&mut self.text, rest), first_line: self.line };
        self.line += count_lines(&chunk.text);
        Ok((end > 0).then_some(chunk))
    }
}

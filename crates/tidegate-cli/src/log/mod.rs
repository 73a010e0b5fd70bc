//! Reads access logs and JSON Lines: bytes in, a request or a fault for each line out.

mod access;
mod decimal;
mod fault;
mod json;
mod lines;
mod time;

use std::io::{self, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

pub use fault::Fault;
pub use json::Fields;
pub use lines::MAX_LINE_BYTES;
pub use time::Time;

use lines::Lines;

/// One recorded request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// When it arrived.
    pub time: Time,
    /// Who sent it. Bytes, so that keys which are not UTF-8 stay distinct.
    pub key: Box<[u8]>,
    /// Its cost, if the line gives one.
    pub cost: Option<u64>,
}

/// A line that is not blank.
#[derive(Debug)]
pub struct Line {
    /// Its place in the file, counting from 1.
    pub number: u64,
    /// What it says, or why it cannot be read.
    pub request: Result<Request, Fault>,
}

/// Iterates over a log's lines, holding at most [`MAX_LINE_BYTES`] of one at a time.
pub struct Reader<R> {
    lines: Lines<BufReader<DecodeReaderBytes<R, Vec<u8>>>>,
    number: u64,
    fields: Fields,
    json_only: bool,
}

impl<R: Read> Reader<R> {
    /// Reads either format or, given the names of fields, only JSON Lines.
    pub fn new(source: R, fields: Option<Fields>) -> Self {
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);
        Self {
            lines: Lines::new(BufReader::with_capacity(64 << 10, text)),
            number: 0,
            json_only: fields.is_some(),
            fields: fields.unwrap_or_default(),
        }
    }

    fn next_line(&mut self) -> io::Result<Option<Line>> {
        while let Some(line) = self.lines.next_line()? {
            self.number += 1;
            let request = match line.map(trim) {
                Err(fault) => Err(fault),
                Ok([]) => continue,
                Ok(line @ [b'{', ..]) => json::parse(line, &self.fields),
                Ok([b'['] | [b'[', b'{', ..]) => Err(Fault::JsonArray),
                Ok(_) if self.json_only => Err(Fault::NotAnObject),
                Ok(line) => access::parse(line),
            };
            let number = self.number;
            return Ok(Some(Line { number, request }));
        }
        Ok(None)
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_line().transpose()
    }
}

/// Files joined with `cat` can have a byte order mark on any line.
fn trim(line: &[u8]) -> &[u8] {
    let unmarked = line.strip_prefix("\u{feff}".as_bytes());
    unmarked.unwrap_or(line).trim_ascii()
}

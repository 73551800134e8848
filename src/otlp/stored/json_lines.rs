//! Splits text into JSON requests, whether each takes one line or many, so that a torn one spoils only itself.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Content, StoredError, StoredRequest};
use crate::config::Signal;
use crate::otlp::json::{self, JsonError};

pub struct JsonLines {
    /// `None` once it has failed.
    reader: Option<BufReader<Content>>,
    file: String,
    limit: usize,
    lines_read: usize,
    /// A line that was read only to learn that it begins the next request.
    next_line: Option<Vec<u8>>,
    /// The rest of a line that holds several requests.
    joined: VecDeque<Box<RawValue>>,
}

impl JsonLines {
    pub fn new(reader: BufReader<Content>, file: String, limit: usize) -> Self {
        Self { reader: Some(reader), file, limit, lines_read: 0, next_line: None, joined: VecDeque::new() }
    }

    /// A line over the limit is cut just past it.
    fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.next_line.is_some() {
            return Ok(self.next_line.take());
        }
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let mut line = Vec::new();
        self.lines_read += 1;
        reader.take(self.limit as u64 + 1).read_until(b'\n', &mut line)?;
        if line.len() > self.limit && !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        Ok((!line.is_empty()).then_some(line))
    }

    fn read_request(&mut self) -> io::Result<Option<Result<StoredRequest, StoredError>>> {
        if let Some(request) = self.joined.pop_front() {
            return Ok(Some(self.parse(request.get().as_bytes(), self.lines_read)));
        }
        let mut text = loop {
            match self.read_line()? {
                None => return Ok(None),
                Some(line) if content(&line).is_empty() => {}
                Some(line) => break line,
            }
        };
        let first_line = self.lines_read;
        let outcome = self.parse(&text, first_line);
        if outcome.is_ok() || is_json(&text) {
            return Ok(Some(outcome));
        }
        if let Some(requests) = joined_requests(content(&text)) {
            self.joined = requests;
            return self.read_request();
        }

        let mut last_byte = content(&text).last().copied();
        while let Some(line) = self.read_line()? {
            if begins_request(content(&line), last_byte) {
                self.next_line = Some(line);
                break;
            }
            last_byte = content(&line).last().copied().or(last_byte);
            if text.len() <= self.limit {
                text.extend(line);
            }
        }
        Ok(Some(self.parse(&text, first_line)))
    }

    fn parse(&self, text: &[u8], first_line: usize) -> Result<StoredRequest, StoredError> {
        let place = format!("{}:{first_line}", self.file);
        if text.len() > self.limit {
            return Err(StoredError::TooLarge { place, limit: self.limit });
        }
        match json::to_protobuf(Signal::Traces, text.trim_ascii_end(), self.limit) {
            Ok(protobuf) if protobuf.is_empty() => Err(StoredError::NotTraces { place, holds: "no resourceSpans" }),
            Ok(protobuf) => Ok(StoredRequest { protobuf: protobuf.into(), place }),
            Err(JsonError::WrongSignal(signal)) => Err(StoredError::NotTraces { place, holds: signal.as_str() }),
            Err(_) if content(text).starts_with(b"[") && is_json(text) => {
                if String::from_utf8_lossy(text).contains("\"resourceSpans\"") {
                    let cause = "the requests are in an array; put each on a line, as `jq -c '.[]'` does";
                    return Err(StoredError::Format { place, cause });
                }
                Err(StoredError::NotTraces { place, holds: "an array" })
            }
            Err(JsonError::Invalid { cause, line, column }) => {
                let cause = JsonError::Invalid { cause, line: first_line + line.saturating_sub(1), column };
                Err(StoredError::Json { place, cause })
            }
            Err(cause) => Err(StoredError::Json { place, cause }),
        }
    }
}

impl Iterator for JsonLines {
    type Item = Result<StoredRequest, StoredError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_request().unwrap_or_else(|cause| {
            self.reader = None;
            Some(Err(StoredError::Io { place: format!("{}:{}", self.file, self.lines_read), cause }))
        })
    }
}

/// Any line may start with a byte-order mark, as when files were joined.
fn content(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii()
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(content(text)).is_ok()
}

/// `cat` puts files that end with no newline on one line.
fn joined_requests(line: &[u8]) -> Option<VecDeque<Box<RawValue>>> {
    let values: VecDeque<Box<RawValue>> =
        serde_json::Deserializer::from_slice(line).into_iter().collect::<Result<_, _>>().ok()?;
    values.iter().all(|value| value.get().starts_with('{')).then_some(values)
}

/// Inside a request an object can only follow `[`, `,` or `:`. A torn line may end in those too, but no inner
/// object has the key of a request.
fn begins_request(line: &[u8], byte_before: Option<u8>) -> bool {
    let Some(rest) = line.strip_prefix(b"{") else { return false };
    let keys = ["Spans", "Metrics", "Logs", "_spans", "_metrics", "_logs"];
    let key = rest.trim_ascii_start().strip_prefix(b"\"resource");
    !matches!(byte_before, Some(b'[' | b',' | b':'))
        || key.is_some_and(|key| keys.iter().any(|ending| key.starts_with(ending.as_bytes())))
}

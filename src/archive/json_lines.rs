//! Splits text into JSON requests, whether each takes one line or many or they are in an array,
//! so that a torn one spoils only itself.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Content, StoredError, StoredRequest};
use crate::config::Signal;
use crate::otlp::json::{self, JsonError, LeftOut};

const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

type Item = Result<StoredRequest, StoredError>;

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
    in_array: bool,
}

impl JsonLines {
    pub fn new(reader: BufReader<Content>, file: String, limit: usize) -> Self {
        Self {
            reader: Some(reader),
            file,
            limit,
            lines_read: 0,
            next_line: None,
            joined: VecDeque::new(),
            in_array: false,
        }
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

    fn read_request(&mut self) -> io::Result<Option<Item>> {
        if let Some(request) = self.joined.pop_front() {
            return Ok(Some(self.parse(request.get().as_bytes(), self.lines_read)));
        }
        while self.in_array || self.begin_array()? {
            if let Some(request) = self.read_element()? {
                return Ok(Some(request));
            }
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

    /// The next request of the array that is being read. Each is taken alone, since each has a time of its own, and
    /// so that an array may be of any size.
    fn read_element(&mut self) -> io::Result<Option<Item>> {
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let (mut text, mut nesting, mut first_line) = (Vec::new(), Nesting::default(), self.lines_read + 1);
        for byte in reader.bytes() {
            let byte = byte?;
            self.lines_read += usize::from(byte == b'\n');
            match byte {
                b',' | b']' if nesting.is_outside() => {
                    self.in_array = byte == b',';
                    if self.in_array && text.is_empty() {
                        continue;
                    }
                    return Ok((!text.is_empty()).then(|| self.parse(&text, first_line)));
                }
                _ if text.is_empty() && byte.is_ascii_whitespace() => first_line = self.lines_read + 1,
                _ => {
                    nesting.take(byte);
                    text.extend((text.len() <= self.limit).then_some(byte));
                }
            }
        }
        self.in_array = false;
        Ok((!text.is_empty()).then(|| self.parse(&text, first_line)))
    }

    /// Passes over what is blank, and over the bracket of an array if that comes next.
    fn begin_array(&mut self) -> io::Result<bool> {
        let Some(reader) = self.reader.as_mut().filter(|_| self.next_line.is_none()) else { return Ok(false) };
        let ahead = reader.fill_buf()?;
        let rest = ahead.strip_prefix(BYTE_ORDER_MARK).unwrap_or(ahead).trim_ascii_start();
        let Some(inside) = rest.strip_prefix(b"[") else { return Ok(false) };
        // A line of a log, such as `[INFO] started`, begins so too.
        if inside.trim_ascii_start().first().is_some_and(|first| !matches!(first, b'{' | b']')) {
            return Ok(false);
        }
        let passed = ahead.len() - inside.len();
        self.lines_read += ahead[..passed].iter().filter(|byte| **byte == b'\n').count();
        reader.consume(passed);
        Ok(true)
    }

    fn parse(&self, text: &[u8], first_line: usize) -> Item {
        let place = format!("{}:{first_line}", self.file);
        if text.len() > self.limit {
            return Err(StoredError::TooLarge { place, limit: self.limit });
        }
        let read = |signal| json::salvage(signal, text.trim_ascii_end(), self.limit).map(|read| (signal, read));
        let in_file = |cause| match cause {
            JsonError::Invalid { cause, line, column } => {
                JsonError::Invalid { cause, line: first_line + line.saturating_sub(1), column }
            }
            other => other,
        };
        let outcome = match read(Signal::Traces) {
            Err(JsonError::WrongSignal(signal)) => read(signal),
            outcome => outcome,
        };
        match outcome {
            Ok((_, (protobuf, _))) if protobuf.is_empty() => Err(StoredError::NotOtlp { place, holds: "nothing" }),
            Ok((signal, (protobuf, left_out))) => {
                let left_out = left_out.map(|it| LeftOut { first_cause: in_file(it.first_cause), ..it });
                Ok(StoredRequest { signal, protobuf: protobuf.into(), place, left_out })
            }
            Err(JsonError::NotOtlp { likely }) => Err(StoredError::NotOtlp { place, holds: likely }),
            Err(_) if !content(text).starts_with(b"{") && is_json(text) => {
                Err(StoredError::NotOtlp { place, holds: "JSON that is no object" })
            }
            Err(cause) => Err(StoredError::Json { place, cause: in_file(cause) }),
        }
    }
}

impl Iterator for JsonLines {
    type Item = Item;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_request().unwrap_or_else(|cause| {
            (self.reader, self.in_array) = (None, false);
            Some(Err(StoredError::Io { place: format!("{}:{}", self.file, self.lines_read), cause }))
        })
    }
}

/// How far inside one JSON value the bytes so far have led.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    fn is_outside(&self) -> bool {
        self.depth == 0 && !self.in_string
    }

    fn take(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.is_escaped = byte == b'\\',
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

/// Any line may start with a byte-order mark, as when files were joined.
fn content(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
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
        || rest.trim_ascii_start().starts_with(b"\"batches\"")
        || key.is_some_and(|key| keys.iter().any(|ending| key.starts_with(ending.as_bytes())))
}

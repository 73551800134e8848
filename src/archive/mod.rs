//! Reads the files and folders of stored OTLP that `replay`, `backfill` and `inspect` are given.

mod json_lines;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use walkdir::WalkDir;

use self::json_lines::JsonLines;
pub use self::timeline::{Timed, Timeline};
use crate::config::{MIB, Signal};
use crate::otlp::json::{JsonError, LeftOut};
use crate::otlp::scan::apparent_signal;

const MAX_REQUEST: usize = 256 * MIB;

/// How much of a file is looked at to tell its format.
const HEAD: u64 = 4096;

#[derive(Debug)]
pub struct StoredRequest {
    pub signal: Signal,
    /// A protobuf file's bytes are passed on unchecked.
    pub protobuf: Bytes,
    /// The file, and the line if it has lines.
    pub place: String,
    pub left_out: Option<LeftOut>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoredError {
    #[error("{place}: {cause}")]
    Io { place: String, cause: io::Error },
    #[error("{place}: the folder holds no files")]
    EmptyFolder { place: String },
    #[error("{place}: {cause}")]
    Format { place: String, cause: &'static str },
    #[error("{place}: {cause}")]
    Json { place: String, cause: JsonError },
    #[error("{place}: the request is larger than {} MiB", .limit / MIB)]
    TooLarge { place: String, limit: usize },
    /// JSON of another kind, which a caller may skip with a note.
    #[error("{place}: not OTLP: it holds {holds}")]
    NotOtlp { place: String, holds: &'static str },
}

impl StoredError {
    fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { place: path.display().to_string(), cause }
    }
}

/// The requests in a list of paths, one at a time. After an error it goes on with the next line or file.
pub struct Stored {
    files: VecDeque<Result<Listed, StoredError>>,
    current: Option<JsonLines>,
    total_bytes: u64,
    /// The size of every file begun so far.
    begun_bytes: u64,
    read_bytes: Arc<AtomicU64>,
    limit: usize,
}

#[derive(Clone)]
struct Listed {
    path: PathBuf,
    /// `None` for a pipe. A file is read only up to this size, since an exporter may be appending to it.
    size: Option<u64>,
}

impl Stored {
    /// Lists the files. Only a path that is missing, or a folder with no files, is an error here.
    pub fn open(paths: &[PathBuf]) -> Result<Self, StoredError> {
        let mut files = VecDeque::new();
        for path in paths {
            let metadata = fs::metadata(path).map_err(|cause| StoredError::io(path, cause))?;
            let before = files.len();
            if metadata.is_dir() {
                files.extend(list_folder(path));
            } else {
                files.push_back(Ok(Listed { path: path.clone(), size: metadata.is_file().then_some(metadata.len()) }));
            }
            if files.len() == before {
                return Err(StoredError::EmptyFolder { place: path.display().to_string() });
            }
        }
        Ok(Self::of(files))
    }

    fn of(files: VecDeque<Result<Listed, StoredError>>) -> Self {
        let total_bytes = files.iter().flatten().filter_map(|file| file.size).sum();
        Self { files, current: None, total_bytes, begun_bytes: 0, read_bytes: Arc::default(), limit: MAX_REQUEST }
    }

    /// The files that begin with logs, and the others. A Collector writes each signal to files of its own, which
    /// cover the same hours, so the two have to be read side by side.
    pub fn part_logs(self) -> [Self; 2] {
        let has_several = self.files.len() > 1;
        let begins_with_logs = |file: &Listed| {
            // A pipe can be read only once.
            let first = file.size.and_then(|_| Self::of([Ok(file.clone())].into()).next()?.ok());
            first.is_some_and(|request| request.signal == Signal::Logs)
        };
        let (logs, others) =
            self.files.into_iter().partition(|file| has_several && file.as_ref().is_ok_and(begins_with_logs));
        [logs, others].map(Self::of)
    }

    /// The size of all the files on disk. A pipe counts as empty.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// How much of [`Self::total_bytes`] is done.
    pub fn read_bytes(&self) -> u64 {
        self.read_bytes.load(Ordering::Relaxed).min(self.begun_bytes)
    }

    /// Returns the request of a protobuf file, or makes a JSON file the current one.
    fn begin(&mut self, Listed { path, size }: Listed) -> Result<Option<StoredRequest>, StoredError> {
        self.begun_bytes += size.unwrap_or(0);
        let failed = |cause| StoredError::io(&path, cause);
        let file = File::open(&path).map_err(failed)?.take(size.unwrap_or(u64::MAX));
        let (mut head, mut content) = peek(Counted { inner: file, count: self.read_bytes.clone() }).map_err(failed)?;
        if head.starts_with(&[0x1F, 0x8B]) {
            (head, content) = peek(MultiGzDecoder::new(content)).map_err(failed)?;
        } else if head.starts_with(&[0x28, 0xB5, 0x2F, 0xFD]) {
            (head, content) = zstd::Decoder::new(content).and_then(peek).map_err(failed)?;
        }

        let place = path.display().to_string();
        match format_of(&head) {
            Format::Json => {
                self.current = Some(JsonLines::new(BufReader::with_capacity(64 * 1024, content), place, self.limit));
                Ok(None)
            }
            Format::Protobuf => {
                let mut protobuf = Vec::new();
                content.take(self.limit as u64 + 1).read_to_end(&mut protobuf).map_err(failed)?;
                if protobuf.len() > self.limit {
                    return Err(StoredError::TooLarge { place, limit: self.limit });
                }
                let signal = apparent_signal(&protobuf).unwrap_or(Signal::Traces);
                Ok(Some(StoredRequest { signal, protobuf: protobuf.into(), place, left_out: None }))
            }
            Format::Unreadable(cause) => Err(StoredError::Format { place, cause }),
        }
    }
}

impl Iterator for Stored {
    type Item = Result<StoredRequest, StoredError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(item) = self.current.as_mut().and_then(Iterator::next) {
                return Some(item);
            }
            self.current = None;
            self.read_bytes.store(self.begun_bytes, Ordering::Relaxed);
            if let Some(item) = self.files.pop_front()?.and_then(|file| self.begin(file)).transpose() {
                return Some(item);
            }
        }
    }
}

fn list_folder(folder: &Path) -> impl Iterator<Item = Result<Listed, StoredError>> {
    // With the dot, a backup such as `spans-2026-…` sorts before the live `spans`, as it does before `spans.json`.
    let order = |entry: &walkdir::DirEntry| [entry.file_name().as_encoded_bytes(), b"."].concat();
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by(move |a, b| order(a).cmp(&order(b)));
    entries.into_iter().filter_entry(move |entry| !is_hidden(entry.path())).filter_map(move |entry| {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, path)) => metadata.is_file().then(|| Ok(Listed { path, size: Some(metadata.len()) })),
            // Editors leave dangling links as locks.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => None,
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                let cause = error.into_io_error().unwrap_or_else(|| io::Error::other("the link leads in a circle"));
                Some(Err(StoredError::io(&path, cause)))
            }
        }
    })
}

type Content = Box<dyn Read + Send>;

/// The first bytes of `reader`, and a reader that still has them.
fn peek(mut reader: impl Read + Send + 'static) -> io::Result<(Vec<u8>, Content)> {
    let mut head = Vec::new();
    reader.by_ref().take(HEAD).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(reader))))
}

enum Format {
    Json,
    Protobuf,
    Unreadable(&'static str),
}

fn format_of(head: &[u8]) -> Format {
    // A protobuf request starts with the byte of a newline, but the tags that follow never occur in text.
    let is_binary = head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace() && *byte != 0x7F);
    match head {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [b'{' | b'[', 0, ..] | [0, b'{' | b'[', 0, ..] => {
            Format::Unreadable("the file is UTF-16; save it as UTF-8")
        }
        // A crash can leave zeros among the lines.
        [b'{', ..] => Format::Json,
        [b'\n', ..] if is_binary => Format::Protobuf,
        [0, _, _, _, b'\n' | 0x28, ..] => Format::Unreadable(
            "the file holds length-prefixed requests; have the Collector write `format: json` with no `compression`",
        ),
        _ if is_binary => Format::Unreadable("the file is neither OTLP JSON nor a protobuf request"),
        _ => Format::Json,
    }
}

struct Counted<R> {
    inner: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        self.count.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}

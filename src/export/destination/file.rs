//! Appends each request to a file as one line of OTLP JSON.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::{Accepted, SendError, SetupError, blocking, rotation};
use crate::config::{Rotation, Signal};
use crate::otlp::json;

pub struct FileSender {
    path: PathBuf,
    /// Its queue is fair, so lines are written in the order in which they were sent.
    target: Arc<Mutex<Target>>,
}

enum Target {
    /// Opened anew for each line, so that it may be moved or deleted at any time.
    Regular { rotation: Option<Rotation> },
    /// A pipe, terminal or device, which cannot be synced, rotated or read back.
    Stream { writer: Box<dyn Write + Send>, is_torn: bool },
}

impl FileSender {
    pub fn new(path: &Path, rotation: Option<Rotation>) -> Result<Self, SetupError> {
        let target = Target::open(path, rotation).map_err(|cause| SetupError::File { path: path.into(), cause })?;
        Ok(Self { path: path.into(), target: Arc::new(Mutex::new(target)) })
    }

    pub async fn send(&self, signal: Signal, protobuf: Bytes) -> Result<Accepted, SendError> {
        let mut target = self.target.clone().lock_owned().await;
        let path = self.path.clone();
        blocking(move || {
            let mut line = json::from_protobuf(signal, &protobuf)?;
            line.push(b'\n');
            let outcome = target.append(&path, &line);
            outcome.map_err(|error| SendError::retryable(format!("cannot write to {}: {error}", path.display())))?;
            Ok(Accepted::default())
        })
        .await
    }
}

impl Target {
    fn open(path: &Path, rotation: Option<Rotation>) -> io::Result<Self> {
        let writer: Box<dyn Write + Send> = match path.to_str() {
            // Opening these by name fails when they are sockets, as under systemd.
            Some("/dev/stdout") => Box::new(io::stdout()),
            Some("/dev/stderr") => Box::new(io::stderr()),
            _ if fs::metadata(path).is_ok_and(|found| !found.is_file()) => {
                Box::new(OpenOptions::new().append(true).open(path)?)
            }
            _ => {
                open_locked(path)?;
                if let Some(rotation) = &rotation {
                    rotation::prune(path, rotation, Timestamp::now());
                }
                return Ok(Self::Regular { rotation });
            }
        };
        Ok(Self::Stream { writer, is_torn: false })
    }

    fn append(&mut self, path: &Path, line: &[u8]) -> io::Result<()> {
        match self {
            Self::Regular { rotation } => append_durably(path, rotation.as_ref(), line),
            Self::Stream { writer, is_torn } => {
                if std::mem::replace(is_torn, true) {
                    writer.write_all(b"\n")?;
                }
                writer.write_all(line)?;
                writer.flush()?;
                *is_torn = false;
                Ok(())
            }
        }
    }
}

fn append_durably(path: &Path, rotation: Option<&Rotation>, line: &[u8]) -> io::Result<()> {
    let mut file = open_locked(path)?;
    let mut size = file.metadata()?.len();
    if let Some(rotation) = rotation
        && size > 0
        && size + line.len() as u64 > rotation.max_size
    {
        rotation::rotate(path, rotation, Timestamp::now())?;
        file = open_locked(path)?;
        size = file.metadata()?.len();
    }
    if size == 0 {
        // A new file's name must be durable too. Some file systems cannot sync a folder.
        let _ = File::open(rotation::folder(path)).and_then(|folder| folder.sync_all());
    }

    let mut last_byte = [b'\n'];
    if size > 0 {
        file.read_exact_at(&mut last_byte, size - 1)?;
    }
    let end_of_torn_line: &[u8] = if last_byte == [b'\n'] { b"" } else { b"\n" };
    let written = file.write_all(end_of_torn_line).and_then(|()| file.write_all(line)).and_then(|()| file.sync_data());
    if written.is_err() {
        // The line will be sent again. If this fails too, the next write ends the torn line.
        let _ = file.set_len(size);
    }
    written
}

/// The file holds prompts, so it and any new folder are private to their owner.
fn open_locked(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(rotation::folder(path))?;
    let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    // Keeps out another exporter with the same path, as during a reload. Some file systems have no locks.
    let _ = file.lock();
    Ok(file)
}

//! The storage directory: opening it, reading its journal, appending to that and replacing it.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::entry::{Entry, Log, read_section};
use super::frames::{self, FORMAT_VERSION, Frame, HEADER_LEN, Header};
use crate::config::MIB;
use crate::memory::Meter;

const JOURNAL: &str = "journal";
const UNFINISHED: &str = "journal.new";
const TORN: &str = "journal.torn";
const PRIVATE: u32 = 0o600;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("storage.directory: cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("storage.directory: another evalsieve is using {0}; each process needs a directory of its own")]
    InUse(PathBuf),
    #[error(
        "storage.directory: {path} has format version {found}, and this evalsieve reads up to {FORMAT_VERSION}; \
         it was left untouched, so run the newer evalsieve that wrote it"
    )]
    Newer { path: PathBuf, found: u32 },
    #[error("storage.directory: {path} is damaged at byte {offset}, and was left untouched; {}", remedy(*.cut_at))]
    Damaged { path: PathBuf, offset: u64, cut_at: Option<u64> },
}

fn remedy(cut_at: Option<u64>) -> String {
    match cut_at {
        Some(length) => format!("copy it, then cut it with `truncate -s {length}` to start with all that came before"),
        None => "restore it from a backup, or move it away to start empty".to_owned(),
    }
}

pub struct Journal {
    path: PathBuf,
    /// Open for its lock, and to make a rename durable.
    directory: File,
    /// `None` until the first checkpoint.
    file: Option<File>,
    pub length: u64,
    pub checkpoint_length: u64,
}

fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(PRIVATE).open(path)
}

impl Journal {
    /// Locks the directory, and hands over every stored entry in order.
    pub fn open(path: &Path, mut take: impl FnMut(Entry<'_>)) -> Result<Self, StoreError> {
        let failed = |cause| StoreError::Io { path: path.into(), cause };
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let directory = File::open(path).map_err(failed)?;
        directory.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(path.into()),
            TryLockError::Error(cause) => failed(cause),
        })?;
        let mut journal = Self { path: path.into(), directory, file: None, length: 0, checkpoint_length: 0 };
        match OpenOptions::new().read(true).write(true).open(path.join(JOURNAL)) {
            Ok(file) => journal.read(file, &mut take)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(StoreError::Io { path: path.join(JOURNAL), cause }),
        }
        Ok(journal)
    }

    pub fn is_new(&self) -> bool {
        self.file.is_none()
    }

    fn read(&mut self, file: File, take: &mut impl FnMut(Entry<'_>)) -> Result<(), StoreError> {
        let path = self.path.join(JOURNAL);
        let failed = |cause| StoreError::Io { path: path.clone(), cause };
        let (size, mut reader) = (file.metadata().map_err(failed)?.len(), BufReader::new(&file));
        let mut header = Vec::new();
        reader.by_ref().take(HEADER_LEN as u64).read_to_end(&mut header).map_err(failed)?;
        let checkpoint_end = match frames::read_header(&header) {
            Header::Valid { checkpoint_end } => checkpoint_end,
            Header::Newer(found) => return Err(StoreError::Newer { path, found }),
            Header::Damaged => return Err(StoreError::Damaged { path, offset: 0, cut_at: None }),
        };
        let damaged = |offset| StoreError::Damaged {
            path: path.clone(),
            offset,
            cut_at: (offset >= checkpoint_end).then_some(offset),
        };
        let mut offset = HEADER_LEN as u64;
        while offset < size.max(checkpoint_end) {
            match frames::read_frame(&mut reader, size - offset).map_err(failed)? {
                Frame::Whole(body) => {
                    frames::sections(&body)
                        .try_for_each(|section| read_section(section, take))
                        .map_err(|_| damaged(offset))?;
                    offset += Frame::len_on_disk(&body);
                }
                Frame::Torn if offset >= checkpoint_end => {
                    self.set_aside(&file, offset).map_err(failed)?;
                    break;
                }
                Frame::Torn | Frame::Damaged => return Err(damaged(offset)),
            }
        }
        // A journal may have been copied here. If it is another user's, the next checkpoint makes it private.
        let _ = file.set_permissions(fs::Permissions::from_mode(PRIVATE));
        // A checkpoint that a crash cut short only takes room.
        let _ = fs::remove_file(self.path.join(UNFINISHED));
        (self.file, self.length, self.checkpoint_length) = (Some(file), offset, checkpoint_end);
        Ok(())
    }

    fn set_aside(&self, mut file: &File, offset: u64) -> io::Result<()> {
        let kept = self.path.join(TORN);
        file.seek(SeekFrom::Start(offset))?;
        let bytes = io::copy(&mut file, &mut create_private(&kept)?)?;
        tracing::warn!(
            "storage: the journal's last write is incomplete or damaged, as a crash leaves one that was never \
             acknowledged; its {bytes} bytes were moved to {}",
            kept.display()
        );
        file.set_len(offset)
    }

    /// Makes the sections durable, all or none. After an error it may be tried again.
    pub fn append(&mut self, sections: &[Vec<u8>]) -> io::Result<()> {
        let file = self.file.as_mut().ok_or(io::ErrorKind::NotFound)?;
        file.seek(SeekFrom::Start(self.length))?;
        match frames::write_frame(file, sections).and_then(|written| file.sync_data().map(|()| written)) {
            Ok(written) => self.length += written,
            Err(error) => return file.set_len(self.length).and(Err(error)),
        }
        Ok(())
    }

    pub fn begin_checkpoint(&self) -> io::Result<Checkpoint> {
        let path = self.path.join(UNFINISHED);
        let (file, unwritten) = (create_private(&path)?, Meter::default());
        let mut checkpoint = Checkpoint { file, path, log: Log::on(&unwritten), unwritten, length: HEADER_LEN as u64 };
        checkpoint.file.write_all(&frames::header(0))?;
        Ok(checkpoint)
    }

    /// Puts the checkpoint in the journal's place.
    pub fn replace_with(&mut self, mut checkpoint: Checkpoint) -> io::Result<()> {
        checkpoint.flush()?;
        let mut file = checkpoint.file.try_clone()?;
        file.rewind()?;
        file.write_all(&frames::header(checkpoint.length))?;
        file.sync_all()?;
        fs::rename(&checkpoint.path, self.path.join(JOURNAL))?;
        (self.file, self.length, self.checkpoint_length) = (Some(file), checkpoint.length, checkpoint.length);
        // The rename has happened, so this must not look like a failed checkpoint.
        if let Err(error) = self.directory.sync_all() {
            tracing::warn!("storage: cannot sync the directory, so a power cut may lose recent spans: {error}");
        }
        Ok(())
    }
}

pub struct Checkpoint {
    path: PathBuf,
    file: File,
    log: Log,
    unwritten: Meter,
    length: u64,
}

impl Checkpoint {
    pub fn add(&mut self, entry: Entry<'_>) -> io::Result<()> {
        self.log.add(|| entry);
        if self.unwritten.total() >= MIB { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let sections: Vec<_> = std::mem::replace(&mut self.log, Log::on(&self.unwritten)).into_sections().collect();
        self.length += frames::write_frame(&mut self.file, &sections)?;
        Ok(())
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        // After a rename there is nothing to remove.
        let _ = fs::remove_file(&self.path);
    }
}

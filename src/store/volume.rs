//! All that storage asks of a disk. Tests put one in its place that loses what was not synced.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::StoreError;

const PRIVATE: u32 = 0o600;
/// What a write past the cache must be a multiple of, on any usual disk.
pub const BLOCK: usize = 4096;

pub trait Volume: Send + Sync {
    fn names(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn VolumeFile>>;
    /// Empty, and its name is durable.
    fn create(&self, name: &str) -> io::Result<Box<dyn VolumeFile>>;
    /// Durably.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// A crash may undo it.
    fn remove(&self, name: &str) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;
}

pub trait VolumeFile: Send {
    fn size(&self) -> io::Result<u64>;
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
    fn write(&mut self, offset: u64, parts: &[&[u8]]) -> io::Result<()>;
    /// Past the system's cache if it can be, for which the bytes must lie in a [`BLOCK`] of memory as in the file's.
    fn write_uncached(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write(offset, &[bytes])
    }
    fn sync(&mut self) -> io::Result<()>;
    /// Also gives back what was reserved.
    fn cut(&mut self, size: u64) -> io::Result<()>;
    /// Takes room for writes up to this size, if it can, so that nothing else can take it first.
    fn reserve(&mut self, size: u64) -> bool;
}

/// The number in a name such as `payload-000017`.
pub fn number_in(name: &str, prefix: &str) -> Option<u32> {
    name.strip_prefix(prefix)?.parse().ok().filter(|number| numbered(prefix, *number) == name)
}

pub fn numbered(prefix: &str, number: u32) -> String {
    format!("{prefix}{number:06}")
}

pub struct Directory {
    path: PathBuf,
    /// Open for its lock, and to make names durable.
    handle: File,
}

impl Directory {
    /// Creates it if need be, and locks it.
    pub fn lock(path: &Path) -> Result<Self, StoreError> {
        let failed = |cause| StoreError::Io { path: path.into(), cause };
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let handle = File::open(path).map_err(failed)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(path.into()),
            TryLockError::Error(cause) => failed(cause),
        })?;
        Ok(Self { path: path.into(), handle })
    }

    fn sync(&self) -> io::Result<()> {
        match self.handle.sync_all() {
            // Some file systems cannot sync a folder.
            Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
            result => result,
        }
    }
}

impl Volume for Directory {
    fn names(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn VolumeFile>> {
        let file = OpenOptions::new().read(true).write(true).open(self.path.join(name))?;
        // It may have been copied here. If it is another user's, this fails, and it is replaced in time.
        if file.metadata()?.permissions().mode() & 0o777 != PRIVATE {
            let _ = file.set_permissions(fs::Permissions::from_mode(PRIVATE));
        }
        Ok(Box::new(file))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn VolumeFile>> {
        let mut options = OpenOptions::new();
        let file =
            options.read(true).write(true).create(true).truncate(true).mode(PRIVATE).open(self.path.join(name))?;
        self.sync()?;
        Ok(Box::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))?;
        self.sync()
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match fs::remove_file(self.path.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let volume = rustix::fs::fstatvfs(&self.handle)?;
        // Some network file systems report no size at all.
        Ok(if volume.f_blocks == 0 { u64::MAX } else { volume.f_bavail.saturating_mul(volume.f_frsize) })
    }
}

impl VolumeFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }

    fn write(&mut self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        let mut parts = Vec::from_iter(parts.iter().filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)));
        let mut parts = &mut parts[..];
        while !parts.is_empty() {
            match self.write_vectored(parts)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => IoSlice::advance_slices(&mut parts, written),
            }
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn cut(&mut self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    #[cfg(target_os = "linux")]
    fn reserve(&mut self, size: u64) -> bool {
        let from = self.size().unwrap_or(size).min(size);
        let reserved = rustix::fs::fallocate(&*self, rustix::fs::FallocateFlags::KEEP_SIZE, from, size - from);
        reserved != Err(rustix::io::Errno::NOSPC)
    }

    #[cfg(target_os = "linux")]
    fn write_uncached(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        use rustix::fs::{OFlags, fcntl_setfl};

        let (head, rest) = bytes.split_at(bytes.len().min((offset.wrapping_neg() % BLOCK as u64) as usize));
        let (blocks, rest_at) = (&rest[..rest.len() / BLOCK * BLOCK], offset + head.len() as u64);
        self.write_all_at(head, offset)?;
        // Not every file system can. Any other fault shows again when these bytes go through the cache.
        let is_direct = fcntl_setfl(&*self, OFlags::DIRECT).is_ok() && self.write_all_at(blocks, rest_at).is_ok();
        fcntl_setfl(&*self, OFlags::empty())?;
        let written = if is_direct { blocks.len() } else { 0 };
        self.write_all_at(&rest[written..], rest_at + written as u64)
    }

    #[cfg(not(target_os = "linux"))]
    fn reserve(&mut self, _: u64) -> bool {
        true
    }
}

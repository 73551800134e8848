//! Reads payload back for sending. No lock is held meanwhile.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use rustix::io::Errno;

use super::page_cache::CacheDemand;
use super::payload::PREFIX;
use super::volume::{Volume, VolumeFile, numbered};
use crate::engine::keeper::Keeper;
use crate::logging::warn_seldom;
use crate::route::payload::{Address, Blob, Content};

pub(super) const CHECKSUM_LEN: usize = 4;

/// It covers the blob's id too, so that no other blob can pass for it.
pub(super) fn checksum(id: Address, content: &Content) -> [u8; CHECKSUM_LEN] {
    let mut hasher = crc32fast::Hasher::new_with_initial(id.file.rotate_left(16) ^ id.offset);
    content.for_each_part(|part| hasher.update(part));
    hasher.finalize().to_le_bytes()
}

pub(super) fn read_blob(file: &dyn VolumeFile, id: Address, address: Address, length: usize) -> io::Result<Bytes> {
    let mut stored = vec![0; CHECKSUM_LEN + length];
    file.read(address.offset.into(), &mut stored)?;
    let mut stated = Bytes::from(stored);
    let bytes = stated.split_off(CHECKSUM_LEN);
    if *stated != checksum(id, &Content::Whole(bytes.clone())) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "its checksum is wrong"));
    }
    Ok(bytes)
}

/// The default is for a process without storage, where all payload is in memory.
#[derive(Clone, Default)]
pub struct PayloadReader(pub(super) Option<(Arc<dyn Volume>, Keeper, CacheDemand)>);

/// The bytes of some blobs, but for those that storage has lost.
#[derive(Default)]
pub struct Loaded(HashMap<usize, Option<Bytes>, foldhash::fast::RandomState>);

impl Loaded {
    pub fn get(&self, blob: &Arc<Blob>) -> Option<Bytes> {
        self.0.get(&Arc::as_ptr(blob).addr())?.clone()
    }
}

impl PayloadReader {
    /// It fails only for a reason that will pass, such as too many open files.
    pub async fn load(&self, blobs: &[&Arc<Blob>]) -> io::Result<Loaded> {
        let (mut loaded, mut on_disk) = (Loaded::default(), Vec::new());
        for &blob in blobs {
            let entry = loaded.0.entry(Arc::as_ptr(blob).addr());
            entry.or_insert_with(|| blob.bytes().or_else(|| on_disk.push_mut(blob.clone()).bytes()));
        }
        if !on_disk.is_empty() {
            let reader = self.clone();
            loaded.0.extend(tokio::task::spawn_blocking(move || reader.read(&on_disk)).await??.0);
        }
        Ok(loaded)
    }

    /// It blocks.
    pub fn read(&self, blobs: &[Arc<Blob>]) -> io::Result<Loaded> {
        let (mut loaded, mut latest) = (Loaded::default(), None);
        for blob in blobs {
            loaded.0.insert(Arc::as_ptr(blob).addr(), self.read_one(blob, &mut latest)?);
        }
        Ok(loaded)
    }

    fn read_one(&self, blob: &Blob, latest: &mut Option<(u32, Box<dyn VolumeFile>)>) -> io::Result<Option<Bytes>> {
        let whereabouts = || blob.residence().on_disk.as_ref().map(|stored| (stored.id, stored.address));
        loop {
            let (None, Some((id, address)), Some((volume, keeper, demand))) = (blob.bytes(), whereabouts(), &self.0)
            else {
                return Ok(blob.bytes());
            };
            demand.note_read(blob.len());
            let name = || numbered(PREFIX, address.file);
            let file = latest.take().filter(|(number, _)| *number == address.file).map(|(_, file)| Ok(file));
            let read = file
                .unwrap_or_else(|| volume.open(&name()))
                .and_then(|file| read_blob(&*latest.insert((address.file, file)).1, id, address, blob.len()));
            match read {
                Ok(bytes) => return Ok(Some(bytes)),
                // It has just moved, and its old file is gone.
                Err(_) if whereabouts() != Some((id, address)) => {}
                Err(error) if !is_damage(&error) => return Err(error),
                Err(error) => {
                    warn_seldom!("storage: the payload at byte {} of {} is lost: {error}", address.offset, name());
                    keeper.count_damage(1);
                    return Ok(None);
                }
            }
        }
    }
}

fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), NotFound | UnexpectedEof | InvalidData) || Errno::from_io_error(error) == Some(Errno::IO)
}

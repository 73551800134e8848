//! Opening a directory: finding its version, reading it into an engine, and migrating it from version 1.
//!
//! The file `journal` gives the version. In version 1 it held everything; now it is only the header, which makes an
//! earlier release refuse the directory. Until that header replaces it, a migration's files count for nothing.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::frames::{self, FORMAT_VERSION, Frame, HEADER_LEN, Header};
use super::journal::{self, Journal};
use super::payload::{self, PayloadFiles};
use super::volume::{Volume, VolumeFile, number_in, numbered};
use super::writer::Writer;
use super::{Commits, PayloadReader, StoreError};
use crate::config::{Settings, Storage};
use crate::engine::{Engine, Restoring, Seed};
use crate::format::journal::Decoder;
use crate::format::v1::journal::DecoderV1;
use crate::time::Moment;

const VERSION_FILE: &str = "journal";
const UNFINISHED: &str = "journal.new";

pub struct Opened {
    pub engine: Engine,
    pub writer: Writer,
    pub commits: Commits,
    pub reader: PayloadReader,
}

pub fn open(
    volume: Arc<dyn Volume>,
    settings: &Settings,
    storage: &Storage,
    seed: Seed,
    now: Moment,
) -> Result<Opened, StoreError> {
    let failed = |cause| StoreError::Io { path: storage.directory.clone(), cause };
    let mut restoring = Restoring::new(settings, storage, seed, now);
    let is_v1 = read_version_file(&*volume, &storage.directory, &mut restoring)?;
    if is_v1 {
        remove_numbered_files(&*volume).map_err(failed)?;
    }

    let mut files = PayloadFiles::list(volume.clone(), now.steady).map_err(failed)?;
    let mut decoder = Decoder::new(restoring.origins_meter());
    let read = Journal::read(volume.clone(), |body| decoder.decode(body, &mut files, |entry| restoring.apply(entry)));
    let (journal, damaged) = read.map_err(failed)?;
    let (engine, keeper) = restoring.finish(now);
    for number in files.end_reading() {
        tracing::error!("storage: {} is missing, and the spans in it are lost", numbered(payload::PREFIX, number));
    }
    keeper.count_damage(damaged);

    let reader = PayloadReader(Some((volume.clone(), keeper.clone(), files.cache_demand.clone())));
    let mut writer = Writer::new(keeper, volume.clone(), (journal, files), storage.max_size);
    if is_v1 {
        let stopped = |cause| StoreError::Migration { path: storage.directory.clone(), cause };
        if !writer.finish_checkpoint(now.steady) {
            let _ = remove_numbered_files(&*volume);
            return Err(stopped(writer.fault.unwrap_or_default()));
        }
        write_version_file(&*volume).map_err(|cause| stopped(cause.to_string()))?;
        tracing::info!("storage: migrated the directory to format version {FORMAT_VERSION}");
    } else if damaged > 0 {
        writer.begin_checkpoint(&[]);
    }
    let commits = Commits(Some(writer.signals.clone()));
    Ok(Opened { engine, writer, commits, reader })
}

/// Returns whether it is a journal of version 1, which has then been read.
fn read_version_file(volume: &dyn Volume, directory: &Path, restoring: &mut Restoring) -> Result<bool, StoreError> {
    let path = directory.join(VERSION_FILE);
    let failed = |cause| StoreError::Io { path: path.clone(), cause };
    let file = match volume.open(VERSION_FILE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return write_version_file(volume).map(|()| false).map_err(failed);
        }
        opened => opened.map_err(failed)?,
    };
    let size = file.size().map_err(failed)?;
    let mut header = vec![0; size.min(HEADER_LEN) as usize];
    file.read(0, &mut header).map_err(failed)?;
    let has_journals = || Ok(volume.names()?.iter().any(|name| number_in(name, journal::PREFIX).is_some()));
    match frames::read_header(&header) {
        Header::Current => Ok(false),
        Header::V1 { checkpoint_end } => read_v1(&*file, &path, checkpoint_end, restoring).map(|()| true),
        Header::Newer(found) => Err(StoreError::Newer { path, found }),
        Header::Damaged if size <= HEADER_LEN && has_journals().map_err(failed)? => {
            tracing::warn!("storage: {} was damaged, and is written again; it held only the version", path.display());
            write_version_file(volume).map(|()| false).map_err(failed)
        }
        Header::Damaged => Err(StoreError::Damaged { path, offset: 0, cut_at: None }),
    }
}

/// It will be replaced, so damage stops the migration: there would be no second look.
fn read_v1(file: &dyn VolumeFile, path: &Path, checkpoint_end: u64, into: &mut Restoring) -> Result<(), StoreError> {
    let failed = |cause| StoreError::Io { path: path.into(), cause };
    let (mut decoder, mut offset, size) =
        (DecoderV1::new(into.origins_meter()), HEADER_LEN, file.size().map_err(failed)?);
    while offset < size.max(checkpoint_end) {
        match frames::read_frame(file, offset, size).map_err(failed)? {
            (Frame::Whole(body), next) if decoder.decode(&body, |entry| into.apply(entry)).is_ok() => offset = next,
            (Frame::Torn, _) if offset >= checkpoint_end => {
                tracing::warn!("storage: the journal ends in a write that a crash cut short, which is left out");
                break;
            }
            _ => {
                let cut_at = (offset >= checkpoint_end).then_some(offset);
                return Err(StoreError::Damaged { path: path.into(), offset, cut_at });
            }
        }
    }
    Ok(())
}

fn remove_numbered_files(volume: &dyn Volume) -> io::Result<()> {
    let is_ours =
        |name: &&String| [journal::PREFIX, payload::PREFIX].iter().any(|kind| number_in(name, kind).is_some());
    volume.names()?.iter().filter(is_ours).try_for_each(|name| volume.remove(name))
}

fn write_version_file(volume: &dyn Volume) -> io::Result<()> {
    let mut file = volume.create(UNFINISHED)?;
    file.write(0, &[&frames::header(FORMAT_VERSION, 0)])?;
    file.sync()?;
    volume.rename(UNFINISHED, VERSION_FILE)
}

//! A disk in memory that can fill up and stop dead, and that after a power cut has dropped or torn what was not synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::store::volume::{BLOCK, Volume, VolumeFile};

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    names: BTreeMap<String, usize>,
    /// Since the directory was last synced.
    removed: Vec<(String, usize)>,
    files: Vec<File>,
    capacity: Option<u64>,
    /// How many more changes it takes before it stops.
    life: Option<usize>,
    uncached: u64,
}

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    /// Each with its offset; a cut has no bytes.
    unsynced: Vec<(usize, Option<Vec<u8>>)>,
    reserved: u64,
}

struct Handle(SimulatedDisk, usize);

fn apply(file: &mut Vec<u8>, offset: usize, bytes: Option<&[u8]>) {
    let Some(bytes) = bytes else { return file.resize(offset, 0) };
    file.resize(file.len().max(offset + bytes.len()), 0);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl File {
    fn taken(&self) -> u64 {
        self.reserved.max(self.bytes.len() as u64)
    }

    fn change(&mut self, offset: usize, bytes: Option<Vec<u8>>) {
        apply(&mut self.bytes, offset, bytes.as_deref());
        self.unsynced.push((offset, bytes));
    }

    fn after_power_cut(&self, rng: &mut SmallRng) -> Vec<u8> {
        let mut file = self.synced.clone();
        for (offset, bytes) in &self.unsynced {
            let mut bytes = bytes.clone();
            match (rng.random_range(0..4), &mut bytes) {
                (0, _) => continue,
                (1, Some(bytes)) => bytes.truncate(rng.random_range(0..=bytes.len())),
                // The file grew, but some of its blocks were never written.
                (2, Some(bytes)) => {
                    bytes.chunks_mut(64).filter(|_| rng.random_bool(0.3)).for_each(|block| block.fill(0))
                }
                _ => {}
            }
            apply(&mut file, *offset, bytes.as_deref());
        }
        file
    }
}

impl State {
    fn free(&self) -> u64 {
        let taken: u64 = self.names.values().map(|file| self.files[*file].taken()).sum();
        self.capacity.unwrap_or(u64::MAX).saturating_sub(taken)
    }
}

impl SimulatedDisk {
    pub fn put(&self, name: &str, bytes: Vec<u8>) {
        let state = &mut *self.0.lock();
        state.names.insert(name.into(), state.files.len());
        state.files.push(File { synced: bytes.clone(), bytes, ..File::default() });
    }

    pub fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.0.lock();
        state.names.iter().map(|(name, file)| (name.clone(), state.files[*file].bytes.clone())).collect()
    }

    /// The bytes in the files whose names start so.
    pub fn size_of(&self, prefix: &str) -> usize {
        let state = self.0.lock();
        state
            .names
            .iter()
            .filter(|(name, _)| name.starts_with(prefix))
            .map(|(_, file)| state.files[*file].bytes.len())
            .sum()
    }

    /// As a killed process leaves it.
    pub fn copy(&self) -> Self {
        self.with_files(self.contents())
    }

    pub fn after_power_cut(&self, seed: u64) -> Self {
        let (rng, state) = (&mut SmallRng::seed_from_u64(seed), self.0.lock());
        let mut names = state.names.clone();
        names.extend(state.removed.iter().filter(|_| rng.random_bool(0.5)).cloned());
        let files = names.into_iter().map(|(name, file)| (name, state.files[file].after_power_cut(rng))).collect();
        drop(state);
        self.with_files(files)
    }

    fn with_files(&self, files: BTreeMap<String, Vec<u8>>) -> Self {
        let disk = Self::default();
        files.into_iter().for_each(|(name, bytes)| disk.put(&name, bytes));
        disk.0.lock().capacity = self.0.lock().capacity;
        disk
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.0.lock().capacity = Some(bytes);
    }

    pub fn die_after(&self, changes: usize) {
        self.0.lock().life = Some(changes);
    }

    pub fn uncached(&self) -> usize {
        self.0.lock().uncached as usize
    }

    pub fn is_dead(&self) -> bool {
        self.0.lock().life == Some(0)
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.life = state.life.map(|life| life.checked_sub(1).ok_or(io::Error::other("no power"))).transpose()?;
        Ok(state)
    }
}

impl Volume for SimulatedDisk {
    fn names(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn VolumeFile>> {
        Ok(Box::new(Handle(self.clone(), *self.0.lock().names.get(name).ok_or(ErrorKind::NotFound)?)))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn VolumeFile>> {
        self.change()?.removed.clear();
        self.put(name, Vec::new());
        self.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.change()?;
        let file = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.into(), file);
        state.removed.clear();
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let state = &mut *self.change()?;
        state.removed.extend(state.names.remove_entry(name));
        Ok(())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(self.0.lock().free())
    }
}

impl VolumeFile for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.0.lock().files[self.1].bytes.len() as u64)
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let (state, offset) = (self.0.0.lock(), offset as usize);
        into.copy_from_slice(
            state.files[self.1].bytes.get(offset..offset + into.len()).ok_or(ErrorKind::UnexpectedEof)?,
        );
        Ok(())
    }

    fn write(&mut self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        let (mut state, mut bytes) = (self.0.change()?, parts.concat());
        let room = state.free().saturating_add(state.files[self.1].taken()).saturating_sub(offset);
        let fits = bytes.len() as u64 <= room;
        bytes.truncate(room.min(bytes.len() as u64) as usize);
        if !bytes.is_empty() {
            state.files[self.1].change(offset as usize, Some(bytes));
        }
        if fits { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }

    fn sync(&mut self) -> io::Result<()> {
        let file = &mut self.0.change()?.files[self.1];
        file.unsynced.drain(..).for_each(|(offset, bytes)| apply(&mut file.synced, offset, bytes.as_deref()));
        Ok(())
    }

    fn cut(&mut self, size: u64) -> io::Result<()> {
        let file = &mut self.0.change()?.files[self.1];
        file.change(size as usize, None);
        file.reserved = 0;
        Ok(())
    }

    fn reserve(&mut self, size: u64) -> bool {
        let state = &mut *self.0.0.lock();
        let fits = size.saturating_sub(state.files[self.1].taken()) <= state.free();
        if fits {
            state.files[self.1].reserved = size;
        }
        fits
    }

    fn write_uncached(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        assert_eq!(bytes.as_ptr().addr() % BLOCK, offset as usize % BLOCK);
        self.0.0.lock().uncached += bytes.len() as u64;
        self.write(offset, &[bytes])
    }
}

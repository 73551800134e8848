//! The files that hold payload: blobs one after another, each after a checksum. They are only appended to.
//!
//! A file goes when no blob in it is held any more. One that is mostly dead is *vacated* by the next checkpoint: that
//! refers to every live blob, and so each is moved as its address is asked for.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Weak};

use super::page_cache::CacheDemand;
use super::read_back::{CHECKSUM_LEN, checksum, read_blob};
use super::staging::Staging;
use super::volume::{Volume, VolumeFile, number_in, numbered};
use crate::format::journal::{Finder, Placer};
use crate::memory::{Lease, Meter};
use crate::route::payload::{Address, Blob, Content, Stored};
use crate::time::{Millis, SECOND, Steady};

pub const PREFIX: &str = "payload-";
/// Longer than a record usually takes from its first span to its delivery.
const CACHED_FOR: Millis = 10 * SECOND;
/// A file that is being filled is not deleted sooner, or a trickle of requests would make a file each.
const SHORTEST_LIFE: Millis = 2 * SECOND;

pub struct PayloadFiles {
    volume: Arc<dyn Volume>,
    files: BTreeMap<u32, PayloadFile>,
    next_number: u32,
    /// The files being filled. What has had to move will likely live long, so it is kept apart from what is new.
    filling: [Option<u32>; 2],
    pub file_size: u64,
    /// How long a file may be filled.
    pub fill_for: Millis,
    pub now: Steady,
    pub cache_demand: CacheDemand,
    staging: Staging,
    /// Placed, and not yet on disk.
    unwritten: Vec<(Address, Arc<Blob>)>,
    cached: VecDeque<(Steady, Weak<Blob>, Lease)>,
    /// While a journal is read: the blobs by their ids, and how many there were after the last purge.
    found: (HashMap<Address, Weak<Blob>, foldhash::fast::RandomState>, usize),
}

#[derive(Default)]
struct PayloadFile {
    size: u64,
    live: Meter,
    /// Open while it is being filled, or has writes to sync.
    handle: Option<Box<dyn VolumeFile>>,
    exists: bool,
    needs_sync: bool,
    /// When it was begun, or last chosen to be vacated.
    since: Steady,
    /// When the oldest blob in it was first written, or else when this process found it.
    oldest: Option<Steady>,
    is_vacating: bool,
    was_vacated: bool,
}

#[derive(Clone, Copy)]
enum Stream {
    New,
    Moved,
}

/// A file that could be vacated.
pub struct Occupancy {
    pub number: u32,
    pub size: u64,
    pub live: u64,
    pub age: Millis,
    pub age_of_oldest: Millis,
    pub was_vacated: bool,
}

fn footprint(blob: &Blob) -> usize {
    CHECKSUM_LEN + blob.len()
}

impl PayloadFiles {
    pub fn list(volume: Arc<dyn Volume>, now: Steady) -> io::Result<Self> {
        let mut files = BTreeMap::new();
        for name in volume.names()? {
            let Some(number) = number_in(&name, PREFIX) else { continue };
            let size = volume.open(&name)?.size()?;
            files.insert(
                number,
                PayloadFile { size, exists: true, since: now, oldest: Some(now), ..PayloadFile::default() },
            );
        }
        let next_number = files.last_key_value().map_or(1, |(number, _)| number + 1);
        let (filling, unwritten, cached, found) = Default::default();
        Ok(Self {
            volume,
            files,
            next_number,
            filling,
            file_size: 0,
            fill_for: Millis::MAX,
            now,
            cache_demand: CacheDemand::default(),
            staging: Staging::new(),
            unwritten,
            cached,
            found,
        })
    }

    /// The journal has been read. Returns the numbers of the files that it needs, and that are missing.
    pub fn end_reading(&mut self) -> Vec<u32> {
        self.found = Default::default();
        self.files.iter().filter(|(_, file)| !file.exists && file.live.total() > 0).map(|(number, _)| *number).collect()
    }

    pub fn size(&self) -> u64 {
        self.files.values().map(|file| file.size).sum()
    }

    /// Begins another file once the one being filled has this size.
    fn file_to_fill(&mut self, stream: Stream, full_from: u64) -> (u32, &mut PayloadFile) {
        let filling = &mut self.filling[stream as usize];
        let is_old = |file: &PayloadFile| file.size > 0 && self.now.since(file.since) >= self.fill_for;
        filling.take_if(|number| self.files[number].size >= full_from || is_old(&self.files[number]));
        let number = *filling.get_or_insert_with(|| {
            self.next_number += 1;
            self.next_number - 1
        });
        (number, self.files.entry(number).or_insert_with(|| PayloadFile { since: self.now, ..PayloadFile::default() }))
    }

    fn allot(&mut self, stream: Stream, blob: &Blob, written: Steady) -> (Address, Lease) {
        // A commit may run over a file's size, since room for that was reserved.
        let (number, file) = self.file_to_fill(stream, 2 * self.file_size);
        let address = Address { file: number, offset: file.size as u32 };
        file.size += footprint(blob) as u64;
        file.oldest = Some(file.oldest.map_or(written, |oldest| oldest.min(written)));
        (address, file.live.lease(footprint(blob)))
    }

    /// Writes blobs one after another from `start`, each with the checksum for its id.
    fn write(&mut self, start: Address, blobs: impl IntoIterator<Item = (Address, Content)>) -> io::Result<()> {
        let file = self.files.get_mut(&start.file).ok_or(io::ErrorKind::NotFound)?;
        file.needs_sync = true;
        let mut run = self.staging.run(file.open(&*self.volume, start.file)?, start.offset.into(), &self.cache_demand);
        for (id, content) in blobs {
            run.push(&checksum(id, &content))?;
            content.try_for_each_part(|part| run.push(part))?;
        }
        run.flush()
    }

    fn move_out(&mut self, blob: &Blob, id: Address, from: Address) -> io::Result<Stored> {
        let source = self.files.get_mut(&from.file).ok_or(io::ErrorKind::NotFound)?.open(&*self.volume, from.file)?;
        let bytes = read_blob(source, id, from, blob.len())?;
        let (address, _pin) = self.allot(Stream::Moved, blob, self.files[&from.file].oldest.unwrap_or(self.now));
        self.write(address, [(id, Content::Whole(bytes))])?;
        Ok(Stored { id, address, _pin })
    }

    /// Makes all that has been placed durable. After an error it may be tried again.
    pub fn flush(&mut self) -> io::Result<()> {
        let unwritten = std::mem::take(&mut self.unwritten);
        let written = unwritten.chunk_by(|a, b| a.0.file == b.0.file).try_for_each(|run| {
            let content =
                |blob: &Blob| blob.residence().in_memory.clone().expect("it is let go only once it is written");
            self.write(run[0].0, run.iter().map(|(id, blob)| (*id, content(blob))))
        });
        self.unwritten = unwritten;
        written?;
        for (number, file) in self.files.iter_mut().filter(|(_, file)| file.handle.is_some()) {
            let is_filling = self.filling.contains(&Some(*number));
            if let Some(handle) = file.handle.as_mut().filter(|_| file.needs_sync) {
                handle.sync()?;
            }
            file.needs_sync = false;
            if let Some(mut handle) = file.handle.take_if(|_| !is_filling && !file.is_vacating) {
                // It only gives back what was reserved.
                let _ = handle.cut(file.size);
            }
        }
        Ok(())
    }

    /// Frees the memory of what was flushed, but for as much of what leaves soon as fits in `room`.
    pub fn let_go(&mut self, meter: &Meter, room: usize) {
        let is_over = |(since, blob, _): &mut (Steady, Weak<Blob>, _)| {
            blob.strong_count() == 0 || self.now.since(*since) >= CACHED_FOR
        };
        while let Some((_, blob, _)) = self.cached.pop_front_if(is_over) {
            blob.upgrade().into_iter().for_each(|blob| blob.residence().in_memory = None);
        }
        for (_, blob) in self.unwritten.drain(..) {
            let bytes = crate::memory::allocated(blob.len());
            if blob.leaves_soon && meter.total() + bytes <= room {
                self.cached.push_back((self.now, Arc::downgrade(&blob), meter.lease(bytes)));
            } else {
                blob.residence().in_memory = None;
            }
        }
    }

    /// Opens the file for the next commit, and takes its room now.
    pub fn reserve(&mut self) {
        let (volume, size) = (self.volume.clone(), self.file_size);
        let (number, file) = self.file_to_fill(Stream::New, size);
        if file.handle.is_none() {
            // If this fails, so will the write, which reports it.
            let _ = file.open(&*volume, number).map(|handle| handle.reserve(size + size / 4));
        }
    }

    /// Those that nothing holds any more. They may be removed once the changes made so far are durable.
    pub fn dead(&mut self) -> Vec<u32> {
        for filling in &mut self.filling {
            filling.take_if(|number| {
                let file = &self.files[number];
                file.size > 0 && file.live.total() == 0 && self.now.since(file.since) >= SHORTEST_LIFE
            });
        }
        let is_dead =
            |(number, file): &(&u32, &PayloadFile)| file.live.total() == 0 && !self.filling.contains(&Some(**number));
        self.files.iter().filter(is_dead).map(|(number, _)| *number).collect()
    }

    pub fn remove(&mut self, number: u32) -> io::Result<()> {
        self.volume.remove(&numbered(PREFIX, number))?;
        self.files.remove(&number);
        Ok(())
    }

    pub fn occupancy(&self) -> impl Iterator<Item = Occupancy> {
        let all = self.files.iter().map(|(number, file)| Occupancy {
            number: *number,
            size: file.size,
            live: file.live.total() as u64,
            age: self.now.since(file.since),
            age_of_oldest: self.now.since(file.oldest.unwrap_or(self.now)),
            was_vacated: file.was_vacated,
        });
        all.filter(|file| (1..file.size).contains(&file.live))
    }

    /// These, and no others, are vacated from now on.
    pub fn vacate(&mut self, numbers: &[u32]) {
        for (number, file) in &mut self.files {
            file.is_vacating = numbers.contains(number);
            if file.is_vacating {
                (file.since, file.was_vacated) = (self.now, true);
            }
        }
        self.filling[Stream::New as usize].take_if(|number| numbers.contains(number));
        // A blob only ever moves to a later file, which is how a journal's reader knows its latest address.
        self.filling[Stream::Moved as usize].take_if(|filling| numbers.iter().any(|number| number >= filling));
    }
}

impl PayloadFile {
    fn open(&mut self, volume: &dyn Volume, number: u32) -> io::Result<&mut dyn VolumeFile> {
        let name = || numbered(PREFIX, number);
        let handle = match self.handle.take() {
            Some(handle) => handle,
            None if self.exists => volume.open(&name())?,
            None => volume.create(&name())?,
        };
        self.exists = true;
        Ok(&mut **self.handle.insert(handle))
    }
}

impl Placer for PayloadFiles {
    fn place(&mut self, blob: &Arc<Blob>) -> (Address, Address) {
        let known = blob.residence().on_disk.as_ref().map(|stored| (stored.id, stored.address));
        let stored = match known {
            Some((id, address)) if !self.files[&address.file].is_vacating => return (id, address),
            // What cannot be moved stays where it is, and is counted if it cannot be read when it is needed.
            Some((id, address)) => match self.move_out(blob, id, address) {
                Ok(stored) => stored,
                Err(_) => return (id, address),
            },
            None => {
                let (address, _pin) = self.allot(Stream::New, blob, self.now);
                self.unwritten.push((address, blob.clone()));
                Stored { id: address, address, _pin }
            }
        };
        let placed = (stored.id, stored.address);
        blob.residence().on_disk = Some(stored);
        placed
    }
}

impl Finder for PayloadFiles {
    fn find(&mut self, id: Address, address: Address, length: u32) -> Arc<Blob> {
        let (found, after_purge) = &mut self.found;
        if found.len() > 2 * *after_purge + 4096 {
            found.retain(|_, blob| blob.strong_count() > 0);
            *after_purge = found.len();
        }
        let known = found.entry(id).or_default();
        let blob = known.upgrade().unwrap_or_else(|| Blob::of_length(length));
        *known = Arc::downgrade(&blob);
        // No address that a journal has is given out again, though its file be gone.
        self.next_number = self.next_number.max(address.file.saturating_add(1));
        if blob.residence().on_disk.as_ref().is_none_or(|stored| stored.address < address) {
            let _pin = self.files.entry(address.file).or_default().live.lease(footprint(&blob));
            blob.residence().on_disk = Some(Stored { id, address, _pin });
        }
        blob
    }
}

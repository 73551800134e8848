//! The journal's files. Each begins a checkpoint, and once that is complete the file before it is not needed.

use std::io;
use std::sync::Arc;

use super::frames::{self, Frame};
use super::volume::{Volume, VolumeFile, number_in, numbered};
use crate::format::Unreadable;

pub const PREFIX: &str = "journal-";

pub struct Journal {
    volume: Arc<dyn Volume>,
    /// The numbers and sizes of those before the current file, oldest first.
    earlier: Vec<(u32, u64)>,
    number: u32,
    /// Made when it is first written.
    file: Option<Box<dyn VolumeFile>>,
    pub length: u64,
    reserved: u64,
}

impl Journal {
    /// Hands over the body of each frame in order. Returns also how many could not be read.
    pub fn read(
        volume: Arc<dyn Volume>,
        mut take: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> io::Result<(Self, u64)> {
        let mut numbers = Vec::from_iter(volume.names()?.iter().filter_map(|name| number_in(name, PREFIX)));
        numbers.sort_unstable();
        let mut journal = Self { volume, earlier: Vec::new(), number: 1, file: None, length: 0, reserved: 0 };
        let mut damaged = 0;
        for &number in &numbers {
            let name = numbered(PREFIX, number);
            let mut file = journal.volume.open(&name)?;
            let (mut offset, mut size) = (0, file.size()?);
            while offset < size {
                let (frame, next) = frames::read_frame(&*file, offset, size)?;
                match frame {
                    Frame::Whole(body) if take(&body).is_ok() => {}
                    Frame::Torn if numbers.last() == Some(&number) => {
                        tracing::warn!(
                            "storage: the last {} bytes of {name} are incomplete or damaged, as a crash leaves a write \
                             that was never acknowledged; they are left out",
                            size - offset
                        );
                        size = offset;
                        file.cut(size)?;
                    }
                    _ => {
                        tracing::error!(
                            "storage: bytes {offset} to {next} of {name} are damaged; their changes are lost"
                        );
                        damaged += 1;
                    }
                }
                offset = next;
            }
            // The process that wrote its end may have died before the sync, and what follows will build on it.
            file.sync()?;
            journal.earlier.extend(journal.file.replace(file).map(|_| (journal.number, journal.length)));
            (journal.number, journal.length) = (number, size);
        }
        Ok((journal, damaged))
    }

    pub fn size(&self) -> u64 {
        self.length + self.earlier.iter().map(|(_, size)| size).sum::<u64>()
    }

    /// Whether the current file alone gives the engine's state.
    pub fn is_complete(&self) -> bool {
        self.file.is_some() && self.earlier.is_empty()
    }

    /// Makes the frame durable. After an error it may be tried again.
    pub fn append(&mut self, body: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(self.volume.create(&numbered(PREFIX, self.number))?),
        };
        match frames::write_frame(&mut **file, self.length, body).and_then(|end| file.sync().map(|()| end)) {
            Ok(end) => self.length = end,
            Err(error) => {
                self.reserved = 0;
                return file.cut(self.length).and(Err(error));
            }
        }
        Ok(())
    }

    /// Keeps about this much room ahead, so that deliveries can still be noted on a volume that something has filled.
    pub fn reserve(&mut self, ahead: u64) {
        let wanted = self.length + 2 * ahead;
        if self.length + ahead > self.reserved && self.file.as_mut().is_some_and(|file| file.reserve(wanted)) {
            self.reserved = wanted;
        }
    }

    /// One that was cut short is begun again in its own file, so that there are never more than two.
    pub fn begin_checkpoint(&mut self) -> io::Result<()> {
        if self.is_complete() {
            self.file = Some(self.volume.create(&numbered(PREFIX, self.number + 1))?);
            self.earlier.push((self.number, self.length));
            (self.number, self.length, self.reserved) = (self.number + 1, 0, 0);
        }
        Ok(())
    }

    pub fn end_checkpoint(&mut self) -> io::Result<()> {
        while let Some(&(number, _)) = self.earlier.first() {
            self.volume.remove(&numbered(PREFIX, number))?;
            self.earlier.remove(0);
        }
        Ok(())
    }
}

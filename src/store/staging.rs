//! Gathers a run of blobs for a file, laid out in memory as a write past the system's cache needs it.

use std::io;

use super::page_cache::CacheDemand;
use super::volume::{BLOCK, VolumeFile};
use crate::config::MIB;

/// Each write waits for the disk, so a usual commit should be one.
const CAPACITY: usize = 2 * MIB;

pub struct Staging(Vec<u8>);

/// What is pushed is not all in the file until `flush`.
pub struct Run<'a> {
    file: &'a mut dyn VolumeFile,
    demand: &'a CacheDemand,
    /// It starts at a block of memory, and each byte has the place in its block that it will have in the file's.
    blocks: &'a mut [u8],
    offset: u64,
    length: usize,
}

impl Staging {
    pub fn new() -> Self {
        Self(vec![0; CAPACITY + BLOCK])
    }

    pub fn run<'a>(&'a mut self, file: &'a mut dyn VolumeFile, offset: u64, demand: &'a CacheDemand) -> Run<'a> {
        let first_block = self.0.as_ptr().addr().wrapping_neg() % BLOCK;
        Run { file, demand, blocks: &mut self.0[first_block..][..CAPACITY], offset, length: 0 }
    }
}

impl Run<'_> {
    fn start(&self) -> usize {
        (self.offset % BLOCK as u64) as usize
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        loop {
            let end = self.start() + self.length;
            let (fitting, rest) = bytes.split_at(bytes.len().min(CAPACITY - end));
            self.blocks[end..][..fitting.len()].copy_from_slice(fitting);
            (self.length, bytes) = (self.length + fitting.len(), rest);
            if rest.is_empty() {
                return Ok(());
            }
            self.flush()?;
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let bytes = &self.blocks[self.start()..][..self.length];
        match self.demand.takes(bytes.len()) {
            true => self.file.write(self.offset, &[bytes])?,
            false => self.file.write_uncached(self.offset, bytes)?,
        }
        self.offset += std::mem::take(&mut self.length) as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::store::volume::{Directory, Volume};

    #[test]
    fn runs_of_any_size_at_any_offset_read_back_from_a_real_file_as_they_were_pushed() {
        let (folder, rng) = (tempfile::tempdir().unwrap(), &mut SmallRng::seed_from_u64(1));
        let directory = Directory::lock(folder.path()).unwrap();
        let (mut file, reader) = (directory.create("file").unwrap(), directory.open("file").unwrap());
        let (mut staging, demand, mut offset) = (Staging::new(), CacheDemand::default(), 0);
        let sizes = [CAPACITY, 1, 0, MIB - 1, BLOCK, 200_000, 2 * CAPACITY + 7, 300, CAPACITY + 1, 131_072];
        for size in sizes {
            let mut bytes = vec![0; size];
            rng.fill(&mut bytes[..]);
            let mut run = staging.run(&mut *file, offset, &demand);
            bytes.chunks(rng.random_range(1..3 * MIB)).try_for_each(|part| run.push(part)).unwrap();
            run.flush().unwrap();
            // Read at once, so that the next run begins in a block that is cached.
            let mut found = vec![0; size];
            reader.read(offset, &mut found).unwrap();
            offset += size as u64;
            assert!(found == bytes, "{size} bytes");
            assert_eq!(reader.size().unwrap(), offset);
        }
    }
}

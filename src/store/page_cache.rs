//! Whether payload is written through the system's cache. Most is never read, and a write past the cache takes less CPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::config::MIB;

/// Less than this saves too little to be worth a wait for the disk of its own.
const LEAST_UNCACHED: usize = 128 * 1024;
/// The cache is used for as long as one byte in this many is read back.
const WRITTEN_FOR_A_BYTE_READ: usize = 8;
/// Reads come in batches, so this much may be owed though few bytes are read back.
const OWED_BY_CHANCE: usize = 4 * MIB;
/// How long a burst of reads is remembered.
const MOST_OWED: usize = 128 * MIB;

/// Bytes that are to go through the cache, for what has been read back.
#[derive(Clone, Default)]
pub struct CacheDemand(Arc<AtomicUsize>);

impl CacheDemand {
    pub fn note_read(&self, bytes: usize) {
        self.0.update(Relaxed, Relaxed, |owed| (owed + bytes * WRITTEN_FOR_A_BYTE_READ).min(MOST_OWED));
    }

    /// Whether a write of this size should go through the cache.
    pub fn takes(&self, bytes: usize) -> bool {
        self.0.update(Relaxed, Relaxed, |owed| owed.saturating_sub(bytes)) > OWED_BY_CHANCE || bytes < LEAST_UNCACHED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_used_while_much_is_read_back_and_soon_forgets_a_burst() {
        let demand = CacheDemand::default();
        let cached_of_256 = |read_for_each: usize| {
            let after_reading = |_: &u32| {
                demand.note_read(read_for_each);
                demand.takes(MIB)
            };
            (0..256).filter(after_reading).count()
        };
        assert_eq!([0, MIB / 16, MIB / 4, MIB, 0].map(cached_of_256), [0, 0, 253, 256, 123]);
        assert!(demand.takes(LEAST_UNCACHED - 1));
    }
}

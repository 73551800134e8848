//! Which payload the system may drop from its cache. Most is never read, and a write is cheaper into pages that were
//! just freed than into ones that have long been idle.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Files are given up in whole stretches. The system's largest pages are no larger.
pub const STRETCH: NonZeroU64 = NonZeroU64::new(2 << 20).unwrap();
/// Each byte that is read back keeps this many in the cache, so all stays there once an eighth is read.
const KEPT_FOR_A_BYTE_READ: u64 = 8;
/// How long a burst of reads is remembered.
const MOST_OWED: u64 = 64 * STRETCH.get();

/// Bytes that are to stay in the cache, for what has been read back.
#[derive(Clone, Default)]
pub struct CacheDemand(Arc<AtomicU64>);

impl CacheDemand {
    pub fn note_read(&self, bytes: usize) {
        let more = bytes as u64 * KEPT_FOR_A_BYTE_READ;
        self.0.update(Relaxed, Relaxed, |owed| (owed + more).min(MOST_OWED));
    }

    /// Whether the stretch that has just been written should stay.
    pub fn keeps_stretch(&self) -> bool {
        self.0.try_update(Relaxed, Relaxed, |owed| owed.checked_sub(STRETCH.get())).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_keeps_eight_times_what_is_read_back_and_soon_forgets_a_burst() {
        let demand = CacheDemand::default();
        let kept_of_128 = |read_for_each: u64| {
            let after_reading = |_: &u32| {
                demand.note_read(read_for_each as usize);
                demand.keeps_stretch()
            };
            (0..128).filter(after_reading).count()
        };
        let stretch = STRETCH.get();
        assert_eq!([0, stretch / 64, stretch / 8, stretch, 0].map(kept_of_128), [0, 16, 128, 128, 63]);
    }
}

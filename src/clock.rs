//! The real time. The core never reads it: a driver does, and passes it in.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use crate::time::{self, Millis, Moment, Steady, Wall};

pub fn now() -> Moment {
    static CLOCK: LazyLock<(Instant, Offset)> = LazyLock::new(|| (Instant::now(), Offset::default()));
    let (started, offset) = &*CLOCK;
    // In this order, a stall between the two readings cannot look like a step forward.
    let wall = SystemTime::now().into();
    offset.moment(wall, time::millis(started.elapsed()))
}

/// From the system's monotonic clock to the steady time: the furthest that the wall clock has been ahead of it.
#[derive(Default)]
struct Offset(AtomicU64);

impl Offset {
    fn moment(&self, wall: Wall, monotonic: Millis) -> Moment {
        let ahead = wall.0.saturating_sub(monotonic);
        Moment { wall, steady: Steady(monotonic + self.0.fetch_max(ahead, Relaxed).max(ahead)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{DAY, MINUTE};

    #[test]
    fn steady_time_follows_a_step_forward_and_neither_a_step_back_nor_a_stall() {
        const START: Millis = 20_000 * DAY;
        let offset = Offset::default();
        let steady = |wall, monotonic| offset.moment(Wall(wall), monotonic).steady.0 - START;
        assert_eq!(steady(START, 0), 0);
        assert_eq!(steady(START + 1, MINUTE), MINUTE, "a stall between the readings");
        assert_eq!(steady(START + 2 * MINUTE, 2 * MINUTE), 2 * MINUTE);
        assert_eq!(steady(START - 3 * DAY, 3 * MINUTE), 3 * MINUTE, "set back");
        assert_eq!(steady(START + 4 * MINUTE, 4 * MINUTE), 4 * MINUTE, "and right again");
        assert_eq!(steady(START + DAY, 5 * MINUTE), DAY, "woken from sleep");
    }
}

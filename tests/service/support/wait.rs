//! Waiting for a condition, never for a fixed time.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Long enough for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for_some(what, || holds().then_some(()));
}

#[track_caller]
pub fn wait_for_some<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, attempt)
}

#[track_caller]
pub fn wait_within<T>(patience: Duration, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < patience, "gave up waiting for {what}");
        sleep((began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(100)));
    }
}

pub fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

/// Spend starts again at UTC midnight, so a test of spend that could run into it waits until it has passed.
pub fn avoid_midnight() {
    const DAY: u64 = 86_400;
    let left = DAY - since_epoch().as_secs() % DAY;
    if left < 3 * PATIENCE.as_secs() {
        sleep(Duration::from_secs(left + 1));
    }
}

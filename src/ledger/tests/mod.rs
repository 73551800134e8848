mod contract;
mod desk;
mod faults;
mod format;
mod months;
mod valkey;

/// How many milliseconds the script takes the time to be ahead of the server's, whose own clock cannot be set.
const CLOCK_AHEAD: &str = "test:ahead";

pub(super) fn with_settable_clock(script: &str) -> String {
    let reading = "local micros = clock[1] * 1000000 + clock[2]";
    assert!(script.contains(reading));
    script.replace(reading, &format!("{reading} + 1000 * (redis.call('GET', '{CLOCK_AHEAD}') or 0)"))
}

//! Ninety days of many apps, each with five metrics and three versions at once.

use std::time::{Duration, Instant};

use super::{Rig, size, version};
use crate::config::{self, MIB};
use crate::memory::Shares;
use crate::name::Name;
use crate::quality::{HistoryCursor, Query};
use crate::time::HOUR;

/// Returns the time that all the steps took, and the longest.
#[allow(clippy::disallowed_methods)]
fn timed(mut step: impl FnMut() -> bool) -> (Duration, Duration) {
    let (mut total, mut longest, mut has_more) = (Duration::ZERO, Duration::ZERO, true);
    while has_more {
        let start = Instant::now();
        has_more = step();
        (total, longest) = (total + start.elapsed(), longest.max(start.elapsed()));
    }
    (total, longest)
}

#[test]
fn ninety_days_of_a_hundred_apps_fit_the_default_memory() {
    // The quick run has a fiftieth of the apps, in a fiftieth of the room.
    let apps = size(2, 100);
    let mut rig = Rig::with(|_| {}, Shares::of(&config::from_yaml("")).remembered * apps / 100, 1);
    let versions = ["v1", "v2", "v3"].map(version);
    for hour in 0..90 * 24 {
        rig.now += HOUR;
        // A day that is kept whole takes the same room, however many of its hours had scores.
        for app in (0..apps).filter(|_| hour >= 80 * 24 || hour % 24 == 0) {
            rig.app = Name::new(&format!("app-{app}"));
            for labels in &versions {
                let record = rig.choose(labels);
                ["a", "b", "c", "d", "e"]
                    .iter()
                    .for_each(|metric| _ = rig.take(record, metric, f64::from(hour % 7) / 7.0));
            }
        }
        if hour % 24 == 0 {
            rig.tend();
        }
    }
    let (quality, now) = (&mut rig.quality, rig.now);
    let (whole, longest) = timed(|| quality.tend(now, HOUR));
    println!(
        "{apps} apps take {} MiB; a round of upkeep {whole:.1?}, and {longest:.1?} at a time",
        quality.bytes() / MIB
    );
    assert_eq!(quality.digest(now).holdings.shed, [""; 0]);

    for (since, by, rows_an_app) in [("today", "", 5), ("91d", "", 5), ("91d", "version", 15), ("91d", "day", 5 * 91)] {
        let query = Query::parse([("since", since), ("by", by)], quality.config(), quality.zone(), now).unwrap();
        let (mut after, mut rows) = (None, 0);
        let (whole, longest) = timed(|| {
            let Some((app, found)) = quality.next_rows(&query, after.as_ref(), now) else { return false };
            std::hint::black_box(serde_json::to_vec(&found).unwrap());
            (after, rows) = (Some(app), rows + found.len());
            true
        });
        println!("since={since}&by={by}: {rows} rows as JSON in {whole:.1?}, and {longest:.1?} at a time");
        assert_eq!(rows, apps * rows_an_app);
    }
    let mut cursor = HistoryCursor::default();
    let (whole, longest) = timed(|| quality.restate(&mut cursor).is_some());
    println!("restated in {whole:.1?}, and {longest:.1?} at a time");
}

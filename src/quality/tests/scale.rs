//! Ninety days of many apps, each with five metrics and three versions at once. `benches/history.py` times the same.

use super::{Rig, size, version};
use crate::config;
use crate::memory::Shares;
use crate::name::Name;
use crate::time::HOUR;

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
    rig.tend();
    assert_eq!(rig.quality.digest(rig.now).holdings.shed, [""; 0]);
    for (by, rows_an_app) in [("", 5), ("version", 15), ("day", 5 * 91)] {
        assert_eq!(rig.rows(&format!("since=91d&by={by}")).len(), apps * rows_an_app);
    }
}

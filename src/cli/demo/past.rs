//! The scores of the weeks before today. They go straight into the history, with no spans made for them.

use super::apps::{App, Dice};
use super::judge::METRIC;
use crate::name::Name;
use crate::quality::{DecidedRecord, Lot, Quality, Reading, Score};
use crate::sampling::account::RecordId;
use crate::time::{HOUR, Millis, SECOND};
use rand::RngExt;

/// Of the requests that do not fail. Failures were judged five times as often.
const RATE: f64 = 0.02;

/// `requests` gives each app with its requests a second at a time.
pub fn play<I: Iterator<Item = (App, f64)>>(
    quality: &mut Quality,
    hours: std::ops::Range<Millis>,
    dice: &mut Dice,
    requests: impl Fn(Millis) -> I,
) {
    for now in hours.step_by(HOUR as usize) {
        for (app, each_second) in requests(now) {
            let count = each_second * (HOUR / SECOND) as f64;
            for (failed, share, rate) in [(false, 1.0 - app.failures, RATE), (true, app.failures, 5.0 * RATE)] {
                for _ in 0..(count * share * rate + dice.random::<f64>()) as usize {
                    judge(quality, &app, failed, rate, now, dice);
                }
            }
        }
        while quality.tend(now + HOUR - 1, HOUR / 2) {}
    }
    // They are no news to the log.
    quality.take_risen();
}

fn judge(quality: &mut Quality, app: &App, failed: bool, rate: f64, now: Millis, dice: &mut Dice) {
    let (request, id) = (app.request_that(failed, dice), RecordId(dice.random()));
    let record = DecidedRecord {
        id,
        tenant: 0,
        trace: id.0,
        root: dice.random(),
        app: &Name::new(app.name),
        labels: &request.labels(),
        cluster: dice.random(),
        rate,
        requests: 1.0,
        lot: Lot::Chosen,
    };
    quality.decided(&[record], now);
    let reading = Reading::Number(request.quality);
    quality.take(&Score { record: id, tenant: 0, span: None, metric: Name::new(METRIC), reading }, now);
}
